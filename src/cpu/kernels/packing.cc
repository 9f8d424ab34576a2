#include "cpu/kernels/packing.h"

#include <algorithm>

#include "cpu/kernels/rows.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

// Rows that need converting pass through the stack, this many elements at a time.
constexpr int64_t kPiece = 256;

template <class T, int Span = 1>
RECURRA_INLINE void transpose(Vector<T> (&block)[kLanes<T>]) {
  RECURRA_UNROLL
  for (int row = 0; row < kLanes<T>; ++row) {
    if ((row & Span) != 0) continue;
    const Vector<T> a = block[row];
    const Vector<T> b = block[row + Span];
    block[row] = weave<Span, 0, T>(a, b);
    block[row + Span] = weave<Span, 1, T>(a, b);
  }
  if constexpr (2 * Span < kLanes<T>) transpose<T, 2 * Span>(block);
}

// Turns `count` elements of each of a vector's worth of rows into `count` steps of a panel.
template <class T>
void transpose_rows(const T* const (&rows)[kLanes<T>], int64_t count, T* target) {
  int64_t k = 0;
  for (; k + kLanes<T> <= count; k += kLanes<T>) {
    Vector<T> block[kLanes<T>];
    RECURRA_UNROLL
    for (int row = 0; row < kLanes<T>; ++row) block[row] = load(rows[row] + k);
    transpose<T>(block);
    RECURRA_UNROLL
    for (int step = 0; step < kLanes<T>; ++step) store(block[step], target + (k + step) * kLine<T>);
  }
  for (; k < count; ++k) {
    for (int row = 0; row < kLanes<T>; ++row) target[k * kLine<T> + row] = rows[row][k];
  }
}

}  // namespace

template <class T>
void pack(const MatrixView& matrix, Range rows, Range columns, const PanelStore<T>& store) {
  // A few rows at a time, so that each panel is written in runs.
  constexpr int64_t kRun = 8;
  T spare[kRun][kPiece];
  for (int64_t k = rows.begin; k < rows.end; k += kRun) {
    const int64_t run = std::min(kRun, rows.end - k);
    for (int64_t first = 0; first < columns.size(); first += kPiece) {
      const int64_t count = std::min(kPiece, columns.size() - first);
      const T* sources[kRun];
      for (int64_t row = 0; row < run; ++row) {
        sources[row] =
            borrow_row(matrix.row(k + row).from(columns.begin + first), count, spare[row]);
      }
      for_each_line<T>(count, [&](int64_t column, int64_t size) {
        T* target = store.panel((first + column) / kLine<T>) + k * kLine<T>;
        for (int64_t row = 0; row < run; ++row) {
          Line<T>::at(sources[row] + column, size).put(target + row * kLine<T>);
        }
      });
    }
  }
}

template <class T>
void pack_transposed(const MatrixView& matrix, std::span<const int64_t> rows,
                     const PanelStore<T>& store) {
  T spare[kLanes<T>][kPiece];
  for (int64_t k = 0; k < store.depth; k += kPiece) {
    const int64_t count = std::min(kPiece, store.depth - k);
    for (int64_t column = 0; column < kLine<T>; column += kLanes<T>) {
      const T* sources[kLanes<T>];
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        const int64_t index = column + lane;
        sources[lane] =
            borrow_row(index < std::ssize(rows) ? matrix.row(rows[index]).from(k) : RowView{},
                       count, spare[lane]);
      }
      transpose_rows<T>(sources, count, store.data + k * kLine<T> + column);
    }
  }
}

template void pack(const MatrixView&, Range, Range, const PanelStore<float>&);
template void pack(const MatrixView&, Range, Range, const PanelStore<double>&);
template void pack_transposed(const MatrixView&, std::span<const int64_t>,
                              const PanelStore<float>&);
template void pack_transposed(const MatrixView&, std::span<const int64_t>,
                              const PanelStore<double>&);

}  // namespace recurra::cpu::RECURRA_ISA
