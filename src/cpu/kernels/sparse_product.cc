// Rows of `left` have their zeros in different places, so they cannot share the loads of `right` as
// in a dense tile. Instead, each multiply-add loads its own operand from a block of `right` that
// stays in L1: cores load as many vectors a cycle as they multiply.
#include "cpu/kernels/sparse_product.h"

#include <algorithm>
#include <array>
#include <bit>

namespace recurra::cpu::RECURRA_ISA {
namespace {

// Six lines by kMaskDepth are 24 KiB. The sums take at most three quarters of the registers.
constexpr int kMostLines = std::min(6, kRegisters * 3 / 4 / kVectorsPerLine);

constexpr auto kBits = [] {
  std::array<uint32_t, 32> bits{};
  for (size_t index = 0; index < bits.size(); ++index) bits[index] = 1U << index;
  return bits;
}();

// NaN is not zero. The loop vectorises.
template <class T>
RECURRA_INLINE uint64_t nonzero_bits(const T* values, int64_t count) {
  uint32_t bits = 0;
#pragma GCC unroll 1
  for (int64_t k = 0; k < count; ++k) bits |= kBits[k] & (values[k] != 0 ? ~0U : 0U);
  return bits;
}

// Marks the nonzeros of every row in one block of depth.
template <class T>
void find_nonzeros(const Product<T>& product, Range depth, uint64_t* masks) {
  const int64_t rows = product.rows;
  if (product.left_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      const T* values = product.left[row] + depth.begin;
      if (depth.size() == kMaskDepth) {
        masks[row] = nonzero_bits(values, 32) | nonzero_bits(values + 32, 32) << 32U;
        continue;
      }
      masks[row] = nonzero_bits(values, std::min<int64_t>(depth.size(), 32));
      if (depth.size() > 32) masks[row] |= nonzero_bits(values + 32, depth.size() - 32) << 32U;
    }
    return;
  }
  std::fill_n(masks, rows, 0);
  for (int64_t k = 0; k < depth.size(); ++k) {
    const T* values = product.left.first + (depth.begin + k) * product.left_stride;
    const uint64_t bit = uint64_t{1} << k;
    for (int64_t row = 0; row < rows; ++row) masks[row] |= values[row] != 0 ? bit : 0;
  }
}

// All rows, by Width panels, by one block of depth.
template <class T, int Width>
[[gnu::noinline]] void multiply_block(const Product<T>& given, const uint64_t* masks, int64_t panel,
                                      int64_t first_step) {
  using V = Line<T>;
  const Product<T> product = given;  // a copy, which no store below can alias
  const bool continues = product.accumulate || first_step > 0;
  const int64_t column = panel * kLine<T>;
  const T* right[Width];
  RECURRA_UNROLL
  for (int line = 0; line < Width; ++line) {
    right[line] = product.right.from(panel + line).data + first_step * product.right.depth_stride;
  }
  for (int64_t row = 0; row < product.rows; ++row) {
    const T* left = product.left.from(row, first_step * product.left_stride).first;
    T* out = product.out.from(row, column).first;
    V sums[Width];
    RECURRA_UNROLL
    for (V& sum : sums) sum = V(0);
    for (uint64_t mask = masks[row]; mask != 0; mask &= mask - 1) {
      const int64_t k = std::countr_zero(mask);
      const V factor(left[k * product.left_stride]);
      const int64_t step = k * product.right.depth_stride;
      RECURRA_UNROLL
      for (int line = 0; line < Width; ++line) {
        sums[line] = sums[line] + factor * V::at(right[line] + step);
      }
    }
    if (continues || product.bias != nullptr) {
      const T* addend = continues ? out : product.bias + column;
      RECURRA_UNROLL
      for (int line = 0; line < Width; ++line) {
        sums[line] = sums[line] + V::at(addend + line * kLine<T>);
      }
    }
    RECURRA_UNROLL
    for (int line = 0; line < Width; ++line) sums[line].put(out + line * kLine<T>);
  }
}

template <class T, size_t... Index>
constexpr auto blocks_by_width(std::index_sequence<Index...>) {
  return std::array{&multiply_block<T, Index + 1>...};
}

}  // namespace

template <class T>
void multiply_sparse(const Product<T>& product, uint64_t* masks) {
  static constexpr auto kBlocks = blocks_by_width<T>(std::make_index_sequence<kMostLines>());
  const auto masks_at = [&](int64_t k) { return masks + k / kMaskDepth * product.rows; };
  for (int64_t k = 0; k < product.depth; k += kMaskDepth) {
    find_nonzeros(product, {k, std::min(k + kMaskDepth, product.depth)}, masks_at(k));
  }
  const Range all{0, lines_for<T>(product.columns)};
  const int64_t strips = ceil_div(all.size(), kMostLines);
  for (int64_t strip = 0; strip < strips; ++strip) {
    const Range panels = all.part(strip, strips);
    for (int64_t k = 0; k < product.depth; k += kMaskDepth) {
      kBlocks[panels.size() - 1](product, masks_at(k), panels.begin, k);
    }
  }
}

template void multiply_sparse(const Product<float>&, uint64_t*);
template void multiply_sparse(const Product<double>&, uint64_t*);

}  // namespace recurra::cpu::RECURRA_ISA
