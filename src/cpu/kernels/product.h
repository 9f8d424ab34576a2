// The matrix kernels. They know no cell.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/kernels/prefetch_list.h"
#include "cpu/kernels/simd.h"

namespace recurra::cpu::RECURRA_ISA {

// The rows of a matrix: evenly spaced, or listed one by one. A list lets ragged, reversed and
// packed batches be multiplied where they lie.
template <class T>
struct Rows {
  T* first = nullptr;
  int64_t stride = 0;
  T* const* list = nullptr;

  T* operator[](int64_t row) const { return list == nullptr ? first + row * stride : list[row]; }

  // Of evenly spaced rows.
  Rows from(int64_t row, int64_t column = 0) const {
    return {first + row * stride + column, stride};
  }
  Rows<const T> read_only() const { return {first, stride, list}; }
};

// A depth x columns matrix, cut into panels one line wide. The last panel is read in full.
template <class T>
struct Panels {
  const T* data;
  int64_t panel_stride;
  int64_t depth_stride = kLine<T>;

  Panels from(int64_t panel) const {
    return {data + panel * panel_stride, panel_stride, depth_stride};
  }
};

// out = left x right, plus the bias or the old contents. An element's bits depend on its own row
// and column only, and not on how the product is shared out among calls.
template <class T>
struct Product {
  Rows<const T> left;
  int64_t left_stride = 1;  // along the depth; with a row stride of 1, this transposes `left`
  Panels<T> right;
  Rows<T> out;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const T* bias = nullptr;  // one for each column
  bool accumulate = false;
  // Starts from the last panels. Alternating this finds the latest ones still in cache.
  bool backwards = false;
  PrefetchList* upcoming = nullptr;
};

template <class T>
void multiply(const Product<T>& product);

// out = left x weights^T + bias, with row-major weights read where they are: for so few rows that
// packing would cost more than it saves. It is one line wide, and writes the whole line.
template <class T>
struct DotProduct {
  Rows<const T> left;
  Rows<const T> weights;                 // evenly spaced
  std::span<const int64_t> weight_rows;  // one for each column, up to a line of them
  Rows<T> out;
  int64_t rows;
  int64_t depth;  // at least a vector
  const T* bias;  // a whole line
};

template <class T>
void multiply(const DotProduct<T>& product);

}  // namespace recurra::cpu::RECURRA_ISA
