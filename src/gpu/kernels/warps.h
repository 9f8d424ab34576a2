// Kernels that give each row of a matrix to one warp.
#pragma once

#include "gpu/kernels/elements.h"

namespace recurra::gpu {

inline Grid warp_grid(int64_t rows) {
  return {blocks_for(rows, kBlockThreads / 32), kBlockThreads};
}

RECURRA_DEVICE int lane_index() { return static_cast<int>(threadIdx.x) % warp_size(); }
RECURRA_DEVICE int warp_index() { return static_cast<int>(threadIdx.x) / warp_size(); }
RECURRA_DEVICE int warps_in_block() { return kBlockThreads / warp_size(); }

// For a warp_grid.
template <class Body>
RECURRA_DEVICE void for_each_warp_row(Range rows, const Body& body) {
  for (int64_t row = rows.begin + int64_t{blockIdx.x} * warps_in_block() + warp_index();
       row < rows.end; row += int64_t{gridDim.x} * warps_in_block()) {
    body(row);
  }
}

template <class Body>
RECURRA_DEVICE void for_each_lane_column(int64_t columns, const Body& body) {
  for (int64_t column = lane_index(); column < columns; column += warp_size()) body(column);
}

// Every lane gets the same bits, if `combine` is commutative.
template <class T, class Combine>
RECURRA_DEVICE T across_warp(T value, const Combine& combine) {
  for (int mask = warp_size() / 2; mask > 0; mask /= 2)
    value = combine(value, shuffle_xor(value, mask));
  return value;
}

template <class T>
RECURRA_DEVICE T warp_sum(T value) {
  return across_warp(value, [](T a, T b) { return a + b; });
}

}  // namespace recurra::gpu
