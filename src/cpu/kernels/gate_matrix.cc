#include "cpu/kernels/gate_matrix.h"

#include <numeric>
#include <span>
#include <utility>

#include "cpu/kernels/rows.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

// Calls body(column, rows) with each gate's rows of the source in some blocks, and their first
// column among the results.
template <class T, class Body>
void for_each_gate(const GateMatrix<T>& matrix, Range blocks, const Body& body) {
  for (int64_t block = blocks.begin; block < blocks.end; ++block) {
    const Range units = elements_of<T>({block, block + 1}, matrix.units);
    for (int64_t gate = 0; gate < matrix.gates; ++gate) {
      const int64_t first = gate * matrix.units + units.begin;
      body(units.begin * matrix.gates + gate * units.size(), Range{first, first + units.size()});
    }
  }
}

// Calls body(panel, rows) with the source's row for each column of a block's panels.
template <class T, class Body>
void for_each_panel(const GateMatrix<T>& matrix, int64_t block, const Body& body) {
  int64_t rows[kLine<T>];
  size_t count = 0;
  int64_t panel = block * matrix.gates;
  for_each_gate(matrix, {block, block + 1}, [&](int64_t, Range gate_rows) {
    if (gate_rows.size() == kLine<T>) {
      std::iota(rows, rows + kLine<T>, gate_rows.begin);
      return body(panel++, std::span<const int64_t>(rows));
    }
    for (int64_t row = gate_rows.begin; row < gate_rows.end; ++row) {
      rows[count++] = row;
      if (count == kLine<T>) body(panel++, std::span<const int64_t>(rows, std::exchange(count, 0)));
    }
  });
  if (count > 0) body(panel, std::span<const int64_t>(rows, count));
}

}  // namespace

template <class T>
void GateMatrix<T>::bind(const Tensor& matrix, const Tensor& bias_vector, bool prefer_in_place,
                         int64_t first_row) {
  source = matrix_view(matrix);
  source.first = source.row(first_row);
  source_bias = row_view(bias_vector).from(first_row);
  multiplies = present(matrix);
  store.depth = source ? matrix.shape[1] : 0;
  in_place = prefer_in_place && is_native<T>(source.first) && store.depth >= kLanes<T>;
}

template <class T>
void GateMatrix<T>::prepare(Range some_blocks) const {
  std::fill(bias + some_blocks.begin * gates * kLine<T>, bias + some_blocks.end * gates * kLine<T>,
            T{0});
  if (source_bias) {
    for_each_gate(*this, some_blocks, [&](int64_t column, Range rows) {
      T spare[kLine<T>];
      copy_row(borrow_row(source_bias.from(rows.begin), rows.size(), spare), rows.size(),
               bias + column);
    });
  }
  for (int64_t block = some_blocks.begin; !in_place && block < some_blocks.end; ++block) {
    for_each_panel(*this, block, [&](int64_t panel, std::span<const int64_t> rows) {
      pack_transposed(source, rows, store.from(panel));
    });
  }
}

template <class T>
void GateMatrix<T>::apply(Rows<const T> input, int64_t rows, Range some_blocks, Rows<T> out,
                          bool backwards) const {
  const int64_t first_column = some_blocks.begin * gates * kLine<T>;
  if (!multiplies) {
    return for_each_gate(*this, some_blocks, [&](int64_t column, Range gate_rows) {
      const int64_t count = gate_rows.size();
      for (int64_t row = 0; row < rows; ++row) {
        (Line<T>::at(input[row] + gate_rows.begin % units, count) +
         Line<T>::at(bias + column, count))
            .put(out[row] + (column - first_column), count);
      }
    });
  }
  if (!in_place) {
    const int64_t columns = gates * elements_of<T>(some_blocks, units).size();
    return multiply(Product<T>{.left = input,
                               .right = store.view().from(some_blocks.begin * gates),
                               .out = out,
                               .rows = rows,
                               .columns = round_up(columns, kLine<T>),
                               .depth = store.depth,
                               .bias = bias + first_column,
                               .backwards = backwards});
  }
  const Rows<const T> weights{native<T>(source.first), source.row_stride / int64_t{sizeof(T)}};
  for (int64_t turn = 0; turn < some_blocks.size(); ++turn) {
    const int64_t block = backwards ? some_blocks.end - 1 - turn : some_blocks.begin + turn;
    for_each_panel(*this, block, [&](int64_t panel, std::span<const int64_t> weight_rows) {
      multiply(DotProduct<T>{.left = input,
                             .weights = weights,
                             .weight_rows = weight_rows,
                             .out = out.from(0, panel * kLine<T> - first_column),
                             .rows = rows,
                             .depth = store.depth,
                             .bias = bias + panel * kLine<T>});
    });
  }
}

template struct GateMatrix<float>;
template struct GateMatrix<double>;

}  // namespace recurra::cpu::RECURRA_ISA
