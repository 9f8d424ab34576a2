// The streams and the BLAS library, for the length of one call.
#pragma once

#include <cstddef>
#include <memory>

#include "gpu/matrix.h"
#include "gpu/options.h"

namespace recurra::gpu {

inline constexpr int kMostStreams = 4;

struct Stream {
  void* handle;
};

// result = left x right, or result += that. No size is 0, and each fits in an int.
struct Gemm {
  Matrix left, right, result;
  bool transposes_left = false;
  bool transposes_right = false;
  bool accumulates = false;
};

// The BLAS library's scratch memory, for each stream. Given its own, the library allocates nothing
// in a graph, and gives the same bits whatever runs beside it.
struct BlasWorkspace {
  BlasWorkspace() = default;
  BlasWorkspace(Arena& arena, const Device& device, int streams)
      : bytes_each(device.blas_workspace_bytes),
        memory(arena.take<std::byte>(streams * bytes_each + kAlignment)) {}

  std::byte* of(int stream) const {
    return memory + (0 - reinterpret_cast<uintptr_t>(memory)) % kAlignment + stream * bytes_each;
  }

  static constexpr int64_t kAlignment = 256;
  int64_t bytes_each = 0;
  std::byte* memory = nullptr;
};

// Makes the device current and borrows what a call needs; undoes both at its end. Stream 0 is the
// caller's.
class Session {
 public:
  Session(const Options& options, void* caller_stream, const BlasWorkspace& workspace = {});
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  Stream stream(int index) const;

  // Streams 1 to count - 1 follow what the caller's stream holds so far, until join(), when it
  // follows them.
  void fork(int count);
  void join();
  // What `later` receives from now on follows what `earlier` holds so far.
  void order(int earlier, int later);

  void multiply(int stream_index, const Gemm& product);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace recurra::gpu
