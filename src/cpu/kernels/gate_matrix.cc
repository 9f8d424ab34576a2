#include "cpu/kernels/gate_matrix.h"

#include "cpu/kernels/rows.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

// Calls body(panel, rows) with the source's rows for each panel of some blocks.
template <class T, class Body>
void for_each_panel(const GateMatrix<T>& matrix, Range blocks, bool backwards, const Body& body) {
  for (int64_t turn = 0; turn < blocks.size(); ++turn) {
    const int64_t block = backwards ? blocks.end - 1 - turn : blocks.begin + turn;
    const Range units = elements_of<T>({block, block + 1}, matrix.units);
    for (int64_t gate = 0; gate < matrix.gates; ++gate) {
      const int64_t first = gate * matrix.units + units.begin;
      body(block * matrix.gates + gate, Range{first, first + units.size()});
    }
  }
}

}  // namespace

template <class T>
void GateMatrix<T>::bind(const Tensor& matrix, const Tensor& bias_vector, bool prefer_in_place) {
  source = matrix_view(matrix);
  source_bias = row_view(bias_vector);
  store.depth = source ? matrix.shape[1] : 0;
  in_place = prefer_in_place && is_native<T>(source.first);
}

template <class T>
void GateMatrix<T>::prepare(Range some_blocks) const {
  for_each_panel(*this, some_blocks, false, [&](int64_t panel, Range rows) {
    T spare[kLine<T>];
    Line<T>::at(borrow_row(source_bias.from(rows.begin), rows.size(), spare), rows.size())
        .put(bias + panel * kLine<T>);
    if (!in_place) pack_transposed(source, rows, store.from(panel));
  });
}

template <class T>
void GateMatrix<T>::apply(Rows<const T> input, int64_t rows, Range some_blocks, Rows<T> out,
                          bool backwards) const {
  const int64_t first_panel = some_blocks.begin * gates;
  if (source && !in_place) {
    return multiply(Product<T>{.left = input,
                               .right = store.view().from(first_panel),
                               .out = out,
                               .rows = rows,
                               .columns = some_blocks.size() * gates * kLine<T>,
                               .depth = store.depth,
                               .bias = bias + first_panel * kLine<T>,
                               .backwards = backwards});
  }
  for_each_panel(*this, some_blocks, backwards, [&](int64_t panel, Range source_rows) {
    const Rows<T> sums = out.from(0, (panel - first_panel) * kLine<T>);
    const T* panel_bias = bias + panel * kLine<T>;
    if (source) {
      const Rows<const T> weights{native<T>(source.row(source_rows.begin)),
                                  source.row_stride / int64_t{sizeof(T)}};
      multiply(
          DotProduct<T>{input, weights, sums, rows, source_rows.size(), store.depth, panel_bias});
      return;
    }
    for (int64_t row = 0; row < rows; ++row) {
      const T* values = input[row] + source_rows.begin % units;
      (Line<T>::at(values, source_rows.size()) + Line<T>::at(panel_bias)).put(sums[row]);
    }
  });
}

template struct GateMatrix<float>;
template struct GateMatrix<double>;

}  // namespace recurra::cpu::RECURRA_ISA
