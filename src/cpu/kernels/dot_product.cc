#include <algorithm>

#include "cpu/kernels/product.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

// A tile's sums take three quarters of the registers, less one row where the operands need it.
template <class T>
constexpr int kColumns = std::min(kLanes<T>, 4);
constexpr int kMostRows = kRegisters == 16 ? 3 : 6;

// Leaves the total of each of Count vectors in the first Count lanes of the result.
template <class T, int Count, int Span = 1>
RECURRA_INLINE Vector<T> totals(const Vector<T> (&sums)[Count]) {
  if constexpr (Span == kLanes<T>) {
    return sums[0];
  } else {
    Vector<T> pairs[(Count + 1) / 2];
    RECURRA_UNROLL
    for (int index = 0; index < (Count + 1) / 2; ++index) {
      const Vector<T> a = sums[2 * index];
      const Vector<T> b = sums[std::min(2 * index + 1, Count - 1)];
      pairs[index] = weave<Span, 0, T>(a, b) + weave<Span, 1, T>(a, b);
    }
    return totals<T, (Count + 1) / 2, 2 * Span>(pairs);
  }
}

template <class T, int Height>
void multiply_rows(const DotProduct<T>& product, int64_t first_row, int64_t height) {
  if constexpr (Height > 1) {
    if (height < Height) return multiply_rows<T, Height - 1>(product, first_row, height);
  }
  const T* left[Height];
  RECURRA_UNROLL
  for (int row = 0; row < Height; ++row) left[row] = product.left[first_row + row];
  const int64_t last_column = std::ssize(product.weight_rows) - 1;
  const int64_t whole = product.depth / kLanes<T> * kLanes<T>;

  for (int64_t column = 0; column < kLine<T>; column += kColumns<T>) {
    // Columns past the last repeat it, so that the whole line is written.
    const T* weights[kColumns<T>];
    RECURRA_UNROLL
    for (int c = 0; c < kColumns<T>; ++c) {
      weights[c] = product.weights.first +
                   product.weight_rows[std::min(column + c, last_column)] * product.weights.stride;
    }
    Vector<T> sums[Height][kColumns<T>] = {};
    const auto add_terms = [&](auto fetch) RECURRA_INLINE_LAMBDA {
      Vector<T> held[Height];
      RECURRA_UNROLL
      for (int row = 0; row < Height; ++row) held[row] = fetch(left[row]);
      RECURRA_UNROLL
      for (int c = 0; c < kColumns<T>; ++c) {
        const Vector<T> factor = in_register(fetch(weights[c]));
        RECURRA_UNROLL
        for (int row = 0; row < Height; ++row) sums[row][c] += held[row] * factor;
      }
    };
    if (whole < product.depth) {
      // The row's last vector, less the lanes that the loop below covers.
      const auto covered = lanes_below<T>(kLanes<T> - product.depth % kLanes<T>);
      add_terms([&](const T* row) {
        return covered < 0 ? Vector<T>{} : load(row + product.depth - kLanes<T>);
      });
    }
    for (int64_t k = 0; k < whole; k += kLanes<T>) {
      add_terms([k](const T* row) { return load(row + k); });
    }
    RECURRA_UNROLL
    for (int row = 0; row < Height; ++row) {
      Vector<T> bias = {};
      std::memcpy(&bias, product.bias + column, kColumns<T> * sizeof(T));
      const Vector<T> result = totals<T>(sums[row]) + bias;
      std::memcpy(product.out[first_row + row] + column, &result, kColumns<T> * sizeof(T));
    }
  }
}

}  // namespace

template <class T>
void multiply(const DotProduct<T>& product) {
  for (int64_t first = 0; first < product.rows; first += kMostRows) {
    multiply_rows<T, kMostRows>(product, first, product.rows - first);
  }
}

template void multiply(const DotProduct<float>&);
template void multiply(const DotProduct<double>&);

}  // namespace recurra::cpu::RECURRA_ISA
