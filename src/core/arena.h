#pragma once

#include <cstddef>
#include <cstdint>

#include "core/sizes.h"

namespace recurra {

// Cuts buffers from a workspace. An arena with no memory hands out null and only counts, so the
// code that lays out a workspace is also the code that sizes it.
class Arena {
 public:
  static constexpr int64_t kAlignment = 128;  // CPUs fetch cache lines in pairs

  Arena() = default;
  explicit Arena(void* memory)
      : base_(static_cast<std::byte*>(memory) +
              (0 - reinterpret_cast<uintptr_t>(memory)) % kAlignment) {}

  // The caller's workspace, which is refused if it is smaller than `needed`.
  static Arena of(const recurra_context& context, int64_t needed) {
    const size_t given = context.workspace == nullptr ? 0 : context.workspace_bytes;
    if (given < static_cast<size_t>(needed)) {
      fail(RECURRA_WORKSPACE_TOO_SMALL, "workspace has ", given, " bytes; this call needs ",
           needed);
    }
    return Arena(context.workspace);
  }

  template <class T, class... Extents>
  T* take(Extents... extents) {
    const int64_t start = used_;
    const int64_t bytes = checked_product(sizeof(T), extents...);
    used_ = checked_sum(checked_sum(start, bytes), kAlignment - 1) / kAlignment * kAlignment;
    return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + start);
  }

  int64_t used() const { return used_; }

  // With room to align the start.
  int64_t workspace_bytes() const { return checked_sum(used_, kAlignment); }

 private:
  std::byte* base_ = nullptr;
  int64_t used_ = 0;
};

// Several copies of a set of buffers. Buffers is built from an arena and a `Sizes`.
template <class Buffers, class Sizes>
class Copies {
 public:
  Copies(Arena& arena, const Sizes& sizes, int64_t count) : sizes_(sizes) {
    Arena counter;
    static_cast<void>(Buffers(counter, sizes));
    bytes_ = counter.used();
    first_ = arena.take<std::byte>(count, bytes_);
  }

  Buffers operator[](int64_t index) const {
    Arena arena(first_ + index * bytes_);
    return Buffers(arena, sizes_);
  }

 private:
  const Sizes& sizes_;
  std::byte* first_;
  int64_t bytes_;
};

}  // namespace recurra
