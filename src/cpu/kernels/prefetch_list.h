#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/arena.h"
#include "core/tensor.h"
#include "cpu/kernels/simd.h"

namespace recurra::cpu::RECURRA_ISA {

// Lines that the work after a product will touch. The product fetches them one at a time between
// its multiply-adds, where they cost nothing; fetched together, they would stall the core.
class PrefetchList {
 public:
  explicit PrefetchList(Arena& arena) : lines_(arena.take<const std::byte*>(kCapacity)) {}

  void add(const void* first, int64_t bytes) {
    const int64_t lines = std::min(ceil_div(bytes, kLineBytes), kCapacity - count_);
    const std::byte** entries = lines_ + count_;
    for (int64_t line = 0; line < lines; ++line) {
      entries[line] = static_cast<const std::byte*>(first) + line * kLineBytes;
    }
    count_ += lines;
  }

  // Rows that are absent or not dense are passed over.
  void add(const RowView& row, Range columns) {
    if (row.stride != element_bytes(row.dtype)) return;
    add(row.from(columns.begin).data, columns.size() * row.stride);
  }

  std::span<const std::byte* const> take(int64_t most) {
    const int64_t first = taken_;
    taken_ = std::min(taken_ + most, count_);
    return {lines_ + first, lines_ + taken_};
  }

 private:
  static constexpr int64_t kCapacity = 4096;  // 256 KiB; more would push the weights out of L2

  const std::byte** lines_;
  int64_t count_ = 0;
  int64_t taken_ = 0;
};

}  // namespace recurra::cpu::RECURRA_ISA
