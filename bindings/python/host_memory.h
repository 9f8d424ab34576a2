// Host memory for workspaces and results.
//
// The first touch of fresh pages can cost as much as the arithmetic that fills them, so large
// blocks use huge pages and, once freed, are kept for reuse.
#pragma once

#include <cstddef>

namespace recurra::python {

// Owns uninitialised memory aligned to 64 bytes. Neither end of its life needs the GIL.
class HostMemory {
 public:
  enum class Use {
    kResult,
    kSparseResult,  // Rows here and there stay unwritten, and huge pages would make them resident.
    kWorkspace,     // Freed when its call ends, so it can take a far larger block than it needs.
  };

  explicit HostMemory(size_t bytes, Use use = Use::kResult);
  HostMemory(const HostMemory&) = delete;
  HostMemory& operator=(const HostMemory&) = delete;
  ~HostMemory();

  [[nodiscard]] void* data() const { return block_.data; }

  struct Block {
    void* allocation;
    void* data;
    size_t capacity;
    Use use;
  };

 private:
  Block block_;
};

void release_idle_host_memory();

}  // namespace recurra::python
