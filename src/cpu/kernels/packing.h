// Copies matrices into the panels that `multiply` reads.
#pragma once

#include <cstdint>
#include <numeric>
#include <span>

#include "core/tensor.h"
#include "cpu/kernels/product.h"

namespace recurra::cpu::RECURRA_ISA {

// Memory for panels. Each has a spare line, so that those read side by side fall in different sets.
template <class T>
struct PanelStore {
  T* data;
  int64_t depth;

  static int64_t panel_elements(int64_t depth) { return (depth + 1) * kLine<T>; }

  T* panel(int64_t index) const { return data + index * panel_elements(depth); }
  PanelStore from(int64_t index) const { return {panel(index), depth}; }
  Panels<T> view() const { return {data, panel_elements(depth)}; }

  // Sets step `k` of the depth, across as many panels as `count` columns fill.
  void put_row(int64_t k, const T* row, int64_t count) const {
    for_each_line<T>(count, [&](int64_t column, int64_t size) {
      Line<T>::at(row + column, size).put(panel(column / kLine<T>) + k * kLine<T>);
    });
  }
};

// Packs rows `rows` of a matrix as the same steps of depth, and its columns `columns` from the
// store's first panel on.
template <class T>
void pack(const MatrixView& matrix, Range rows, Range columns, const PanelStore<T>& store);

// Makes the store's first panel from at most a line of a matrix's rows, each of which becomes a
// column. Further columns are zero.
template <class T>
void pack_transposed(const MatrixView& matrix, std::span<const int64_t> rows,
                     const PanelStore<T>& store);

template <class T>
void pack_transposed(const MatrixView& matrix, Range rows, const PanelStore<T>& store) {
  int64_t listed[kLine<T>];
  std::iota(listed, listed + kLine<T>, rows.begin);
  pack_transposed(matrix, std::span<const int64_t>(listed, listed + rows.size()), store);
}

}  // namespace recurra::cpu::RECURRA_ISA
