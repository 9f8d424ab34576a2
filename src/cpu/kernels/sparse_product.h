// A product that skips the zeros of its left side, such as a ReLU's.
#pragma once

#include <cstdint>

#include "cpu/kernels/product.h"

namespace recurra::cpu::RECURRA_ISA {

// Steps of depth in one word of the masks.
inline constexpr int64_t kMaskDepth = 64;

// Whether the sums of so many columns fill two pipes of latency 4. With fewer, dense is as fast.
template <class T>
constexpr bool sparse_pays(int64_t columns) {
  return lines_for<T>(columns) * kVectorsPerLine >= 8;
}

// As `multiply`, for evenly spaced rows of `left`, one of whose strides is 1. The rows of `out` and
// the bias are padded to whole lines. `masks` is scratch: a word for each row and kMaskDepth steps.
template <class T>
void multiply_sparse(const Product<T>& product, uint64_t* masks);

}  // namespace recurra::cpu::RECURRA_ISA
