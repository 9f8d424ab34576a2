// The rows of the inference-only cells. Their options are read at run time.
#include <algorithm>
#include <limits>

#include "cpu/kernels/activations.h"
#include "cpu/kernels/cell_rows.h"
#include "maths/cell_variants.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

using maths::CellActivationKind;

template <class T>
maths::Variant<T> variant_of(const Network& network) {
  const auto activation = [](const recurra_cell_activation& given, CellActivationKind usual,
                             double clip) {
    static_assert(RECURRA_CELL_HARD_SIGMOID - RECURRA_CELL_SIGMOID ==
                  static_cast<int>(CellActivationKind::kHardSigmoid));
    return maths::CellActivation<T>{
        given.kind == RECURRA_CELL_USUAL
            ? usual
            : static_cast<CellActivationKind>(given.kind - RECURRA_CELL_SIGMOID),
        static_cast<T>(given.alpha), static_cast<T>(given.beta),
        clip > 0 ? static_cast<T>(clip) : std::numeric_limits<T>::infinity()};
  };
  const recurra_rnn_variant& variant = network.variant;
  const bool relu = network.cell == RECURRA_RNN_RELU;
  return {activation(variant.gate_activation, CellActivationKind::kSigmoid, variant.clip),
          activation(variant.candidate_activation,
                     relu ? CellActivationKind::kRelu : CellActivationKind::kTanh, variant.clip),
          activation(variant.output_activation, CellActivationKind::kTanh, 0),
          variant.coupled_gates, network.make_cell<maths::LstmCell<T>>()};
}

// A line of units, in a row whose input has `Gates` sums and whose state has `HiddenGates`.
template <class T, int Gates, int HiddenGates>
struct Units {
  const ForwardRow<T>& row;
  int64_t first;
  int64_t count;

  RECURRA_INLINE Line<T> from_input(int gate) const { return of(row.from_input, Gates, gate); }
  RECURRA_INLINE Line<T> from_hidden(int gate) const {
    return of(row.from_hidden, HiddenGates, gate);
  }
  RECURRA_INLINE Line<T> sum(int gate) const { return from_input(gate) + from_hidden(gate); }
  RECURRA_INLINE Line<T> of(const T* values, int gates = 1, int gate = 0) const {
    return Line<T>::at(values + first * gates + gate * count, count);
  }
};

// `new_h` takes the variant and a line of units.
template <class T, int Gates, int HiddenGates = Gates, class NewH>
RECURRA_INLINE void map_row(const Network& network, const ForwardRow<T>& row, const NewH& new_h) {
  const maths::Variant<T> cell = variant_of<T>(network);
  for (int64_t first = 0; first < row.units; first += kLine<T>) {
    const int64_t count = std::min(kLine<T>, row.units - first);
    new_h(cell, Units<T, Gates, HiddenGates>{row, first, count}).put(row.h + first);
  }
}

template <class T>
void rnn_row(const Network& network, const ForwardRow<T>& row) {
  map_row<T, 1>(network, row, [](const auto& cell, const auto& units) RECURRA_INLINE_LAMBDA {
    return cell.candidate(units.sum(0));
  });
}

template <class T>
void lstm_row(const Network& network, const ForwardRow<T>& row) {
  map_row<T, 4>(network, row, [&](const auto& cell, const auto& units) RECURRA_INLINE_LAMBDA {
    maths::Peepholes<Line<T>> peepholes{};
    if (network.variant.peepholes) {
      peepholes = {units.of(row.peephole, 3, 0), units.of(row.peephole, 3, 1),
                   units.of(row.peephole, 3, 2)};
    }
    const auto out =
        cell.lstm({units.sum(0), units.sum(1), units.sum(2), units.sum(3)}, units.of(row.c_prev),
                  network.variant.peepholes ? &peepholes : nullptr);
    out.c.put(row.c + units.first);
    return out.h;
  });
}

template <class T>
void reset_after_row(const Network& network, const ForwardRow<T>& row) {
  map_row<T, 3>(network, row, [&](const auto& cell, const auto& units) RECURRA_INLINE_LAMBDA {
    const Line<T> sum_n = units.from_input(2) + cell.gate(units.sum(0)) * units.from_hidden(2);
    return cell.gru(units.sum(1), sum_n, units.of(row.h_prev));
  });
}

template <class T>
void reset_before_row(const Network& network, const ForwardRow<T>& row) {
  map_row<T, 3, 2>(network, row, [&](const auto& cell, const auto& units) RECURRA_INLINE_LAMBDA {
    return cell.gate(units.sum(0)) * units.of(row.h_prev);
  });
}

template <class T>
void finish_reset_before_row(const Network& network, const ForwardRow<T>& row) {
  map_row<T, 3, 2>(network, row, [&](const auto& cell, const auto& units) RECURRA_INLINE_LAMBDA {
    return cell.gru(units.sum(1), units.from_input(2) + units.of(row.h), units.of(row.h_prev));
  });
}

}  // namespace

template <class T>
CellRows<T> CellRows<T>::of_variant(const Network& network) {
  if (network.variant.reset_before) {
    return {.forward = reset_before_row<T>, .finish = finish_reset_before_row<T>};
  }
  if (network.cell == RECURRA_GRU) return {.forward = reset_after_row<T>};
  return {.forward = network.cell == RECURRA_LSTM ? lstm_row<T> : rnn_row<T>};
}

template CellRows<float> CellRows<float>::of_variant(const Network&);
template CellRows<double> CellRows<double>::of_variant(const Network&);

}  // namespace recurra::cpu::RECURRA_ISA
