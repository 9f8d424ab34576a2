// Kernels that give each element of a matrix to one thread, and the reading and writing of
// elements.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/sizes.h"
#include "core/tensor.h"
#include "gpu/vendor/kernel.h"
#include "maths/half.h"

namespace recurra::gpu {

// Enough to fill any GPU, and within every limit on a grid. Kernels loop over what is left.
inline constexpr int64_t kMostBlocks = 32768;

inline unsigned blocks_for(int64_t items, int64_t items_per_block) {
  return static_cast<unsigned>(
      std::clamp<int64_t>(ceil_div(items, items_per_block), 1, kMostBlocks));
}

// Threads lie along a row. A block takes several rows if they are short.
inline Grid element_grid(int64_t rows, int64_t columns) {
  const unsigned across =
      std::bit_ceil(static_cast<unsigned>(std::min<int64_t>(columns, kBlockThreads)));
  const auto down = static_cast<unsigned>(std::clamp<int64_t>(rows, 1, kBlockThreads / across));
  const unsigned blocks_across = blocks_for(columns, across);
  const unsigned blocks_down =
      std::min<unsigned>(blocks_for(rows, down), kMostBlocks / blocks_across);
  return {dim3(blocks_across, blocks_down), dim3(across, down)};
}

// For an element_grid of any size.
template <class Body>
RECURRA_DEVICE void for_each_element(int64_t rows, int64_t columns, const Body& body) {
  const int64_t first_column = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  for (int64_t row = int64_t{blockIdx.y} * blockDim.y + threadIdx.y; row < rows;
       row += int64_t{gridDim.y} * blockDim.y) {
    for (int64_t column = first_column; column < columns;
         column += int64_t{gridDim.x} * blockDim.x) {
      body(row, column);
    }
  }
}

// An element of the compute type T.
template <class T>
RECURRA_DEVICE T& at(const RowView& row, int64_t column) {
  return reinterpret_cast<T*>(row.data)[column];
}

// An element of any type whose compute type is T, or 0 from an absent row. All threads take the
// same branch, which costs less than a kernel for each type would.
template <class T>
RECURRA_DEVICE T load(const RowView& row, int64_t column) {
  if (!row) return 0;
  const void* element = row.from(column).data;
  if constexpr (sizeof(T) == sizeof(float)) {
    if (row.dtype == RECURRA_FLOAT16)
      return static_cast<T>(*static_cast<const maths::Float16*>(element));
    if (row.dtype == RECURRA_BFLOAT16)
      return static_cast<T>(*static_cast<const maths::BFloat16*>(element));
  }
  return *static_cast<const T*>(element);
}

// Does nothing to an absent row.
template <class T>
RECURRA_DEVICE void store(const RowView& row, int64_t column, T value) {
  if (!row) return;
  void* element = row.from(column).data;
  if constexpr (sizeof(T) == sizeof(float)) {
    if (row.dtype == RECURRA_FLOAT16) {
      *static_cast<maths::Float16*>(element) = maths::Float16(value);
      return;
    }
    if (row.dtype == RECURRA_BFLOAT16) {
      *static_cast<maths::BFloat16*>(element) = maths::BFloat16(value);
      return;
    }
  }
  *static_cast<T*>(element) = value;
}

// Calls `body` with a value of the compute type of `dtype`.
template <class Body>
void with_compute_type(Dtype dtype, const Body& body) {
  if (dtype == RECURRA_FLOAT64) return body(double{});
  body(float{});
}

}  // namespace recurra::gpu
