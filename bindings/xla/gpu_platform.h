#pragma once

#include <optional>
#include <string>

#include "call.h"
#include "python/errors.h"
#include "xla/ffi/api/ffi.h"

namespace recurra::xla {

class GpuPlatform final : public Platform {
 public:
  GpuPlatform(recurra_device device, void* stream, bool allows_tf32,
              ::xla::ffi::ScratchAllocator& allocator)
      : device_(device),
        context_{.stream = stream,
                 .precision = allows_tf32 ? RECURRA_PRECISION_TF32 : RECURRA_PRECISION_NATIVE},
        allocator_(allocator) {}

  [[nodiscard]] recurra_device device() const override { return device_; }
  [[nodiscard]] recurra_context context() const override { return context_; }

  // XLA frees it when the handler returns, for later work on the same stream. The groups of a call
  // follow each other on that stream, so they share one.
  void* workspace(size_t bytes) override {
    if (bytes <= workspace_bytes_) return workspace_;
    const std::optional<void*> memory = allocator_.Allocate(bytes);
    if (!memory)
      throw python::OutOfMemory("no room on the GPU for a workspace of " + std::to_string(bytes) +
                                " bytes");
    workspace_bytes_ = bytes;
    return workspace_ = *memory;
  }

 private:
  recurra_device device_;
  recurra_context context_;
  ::xla::ffi::ScratchAllocator& allocator_;
  void* workspace_ = nullptr;
  size_t workspace_bytes_ = 0;
};

}  // namespace recurra::xla
