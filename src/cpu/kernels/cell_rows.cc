#include "cpu/kernels/cell_rows.h"

#include "cpu/kernels/activations.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

template <class T, class Cell>
void forward_row(const Network& network, const ForwardRow<T>& given) {
  using V = Line<T>;
  const Cell cell = network.make_cell<Cell>();
  const ForwardRow<T> row = given;  // a copy, which no store below can alias
  const int64_t hidden_size = network.hidden_size;
  for_each_line<T>(row.units, [&](int64_t unit, int64_t count) RECURRA_INLINE_LAMBDA {
    maths::StepInput<V> in{};
    RECURRA_UNROLL
    for (int gate = 0; gate < Cell::kGates; ++gate) {
      in.from_input[gate] = V::at(row.from_input + unit * Cell::kGates + gate * count);
      in.from_hidden[gate] = V::at(row.from_hidden + unit * Cell::kGates + gate * count);
    }
    if constexpr (Cell::kReadsHidden) in.h_prev = V::at(row.h_prev + unit);
    if constexpr (Cell::kHasCellState) in.c_prev = V::at(row.c_prev + unit);

    const maths::StepOutput<V> out = cell.forward(in);

    out.h.put(row.h + unit);
    if constexpr (Cell::kHasCellState) out.c.put(row.c + unit);
    if (row.saved == nullptr) return;
    RECURRA_UNROLL
    for (int slot = 0; slot < Cell::kSaved; ++slot) {
      out.saved[slot].stream(row.saved + slot * hidden_size + unit, count);
    }
  });
}

template <class T, class Cell>
void backward_row(const Network& network, const BackwardRow<T>& given) {
  using V = Line<T>;
  const Cell cell = network.make_cell<Cell>();
  const BackwardRow<T> row = given;
  const int64_t hidden_size = network.hidden_size;
  for_each_line<T>(row.units, [&](int64_t unit, int64_t count) RECURRA_INLINE_LAMBDA {
    maths::StepRecord<V> step{};
    RECURRA_UNROLL
    for (int slot = 0; slot < Cell::kSaved; ++slot) {
      step.saved[slot] = V::at(row.saved + slot * hidden_size + unit, count);
    }
    if constexpr (Cell::kReadsHidden) step.h_prev = V::at(row.h_prev + unit, count);
    if constexpr (Cell::kReadsOutput) step.h = V::at(row.h + unit, count);
    if constexpr (Cell::kHasCellState) step.grad_c = V::at(row.grad_c + unit);
    step.grad_h = V::at(row.grad_h + unit);

    const maths::StepGradient<V> grad = cell.backward(step);

    RECURRA_UNROLL
    for (int gate = 0; gate < Cell::kGates; ++gate) {
      const int64_t column = gate * hidden_size + unit;
      grad.from_input[gate].put(row.grad_input + column, count);
      if constexpr (Cell::kSplitsSums) grad.from_hidden[gate].put(row.grad_hidden + column, count);
    }
    if constexpr (Cell::kReadsHidden) grad.h_prev.put(row.grad_h + unit);
    if constexpr (Cell::kHasCellState) {
      grad.c_prev.put(row.grad_c + unit);
      if (row.unprojected != nullptr) grad.unprojected.put(row.unprojected + unit);
    }
  });
}

}  // namespace

template <class T>
CellRows<T> CellRows<T>::of(const Network& network) {
  if (network.variant_option() != nullptr) return of_variant(network);
  return network.with_cell<T>([]<class Cell>(const Cell&) {
    return CellRows{forward_row<T, Cell>, backward_row<T, Cell>, Cell::kReadsHidden,
                    Cell::kSplitsSums};
  });
}

template struct CellRows<float>;
template struct CellRows<double>;

}  // namespace recurra::cpu::RECURRA_ISA
