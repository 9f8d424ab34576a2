#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

#include "call.h"
#include "python/host_memory.h"

namespace recurra::xla {

class HostPlatform final : public Platform {
 public:
  // `pool_threads` is the size of XLA's own pool, or 0 if it has none. The host's devices run at
  // the same time, so each takes a share of the threads.
  HostPlatform(int64_t pool_threads, int64_t devices) {
    int64_t threads = recurra_cpu_threads();
    if (pool_threads > 0) threads = std::min(threads, pool_threads);
    threads_ = static_cast<int32_t>(std::max<int64_t>(threads / std::max<int64_t>(devices, 1), 1));
  }

  [[nodiscard]] recurra_device device() const override { return {RECURRA_CPU, 0}; }
  [[nodiscard]] recurra_context context() const override { return {.threads = threads_}; }
  void* workspace(size_t bytes) override {
    return workspace_.emplace(bytes, python::HostMemory::Use::kWorkspace).data();
  }

  // XLA takes its buffers from malloc on each call, so large ones are fresh pages. Asking for huge
  // pages makes their first touch several times cheaper.
  void prepare_result(void* data, size_t bytes) const override {
    constexpr size_t kHugePage = size_t{2} << 20;
    if (std::align(kHugePage, kHugePage, data, bytes) == nullptr) return;
    madvise(data, bytes - (bytes % kHugePage), MADV_HUGEPAGE);  // Only a hint.
  }

 private:
  int32_t threads_;
  std::optional<python::HostMemory> workspace_;
};

}  // namespace recurra::xla
