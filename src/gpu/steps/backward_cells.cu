#include "gpu/kernels/elements.h"
#include "gpu/kernels/value.h"
#include "gpu/steps/cells.h"

namespace recurra::gpu::steps {
namespace {

template <class T>
RECURRA_DEVICE T whole_grad_h(const Turn& turn, const StateRecord& state, int64_t sequence,
                              int64_t unit) {
  const Place place = turn.now.place(sequence);
  const int64_t feature = state.column + unit;
  const T from_above = load<T>(state.grad_output[0].row(place), feature) +
                       load<T>(state.grad_output[1].row(place), feature);
  return at<T>(state.grad_h.row(sequence), unit) + state.dropout.apply(place, feature, from_above);
}

template <class T>
RECURRA_DEVICE T previous_h(const Turn& turn, const StateRecord& state, int64_t sequence,
                            int64_t unit) {
  if (turn.restarts(sequence)) return 0;
  if (!turn.takes(turn.before, sequence)) return load<T>(state.h_0.row(sequence), unit);
  return at<T>(state.kept.row(turn.before.place(sequence)), unit);
}

template <class T, class Cell>
struct BackwardCells : BackwardStep {
  using V = Value<T>;
  Cell cell;

  RECURRA_DEVICE void operator()() const {
    for_each_element(product_rows, hidden_size, [&](int64_t sequence, int64_t unit) {
      maths::StepRecord<V> record{};
      maths::StepGradient<V> grad{};
      bool passes_on = false;
      if (turn.takes(turn.now, sequence)) {
        record = read(sequence, unit);
        grad = cell.backward(record);
        passes_on = !turn.restarts(sequence);
        carry(sequence, unit, grad, passes_on);
      }
      for (int gate = 0; gate < Cell::kGates; ++gate) {
        store(onward.row(sequence), gate * hidden_size + unit,
              passes_on ? of_hidden(grad, gate) : 0);
      }
      if (sequence < turn.now.rows) write_operands(turn.now.place(sequence), unit, record, grad);
    });
  }

  static RECURRA_DEVICE T of_hidden(const maths::StepGradient<V>& grad, int gate) {
    return (Cell::kSplitsSums ? grad.from_hidden : grad.from_input)[gate].number;
  }

  RECURRA_DEVICE maths::StepRecord<V> read(int64_t sequence, int64_t unit) const {
    const Place place = turn.now.place(sequence);
    maths::StepRecord<V> record{};
    for (int slot = 0; slot < Cell::kSaved; ++slot) {
      record.saved[slot] = V(at<T>(saved.row(place), slot * hidden_size + unit));
    }
    if constexpr (Cell::kReadsOutput) record.h = V(at<T>(state.kept.row(place), unit));
    if constexpr (Cell::kHasCellState) record.grad_c = V(at<T>(grad_c.row(sequence), unit));
    if (grad_unprojected) {
      record.grad_h = V(at<T>(grad_unprojected.row(sequence), unit));
    } else {
      record.grad_h = V(whole_grad_h<T>(turn, state, sequence, unit));
      record.h_prev = V(previous_h<T>(turn, state, sequence, unit));
    }
    return record;
  }

  // Updates what a sequence keeps from step to step.
  RECURRA_DEVICE void carry(int64_t sequence, int64_t unit, const maths::StepGradient<V>& grad,
                            bool passes_on) const {
    if (!grad_unprojected)
      at<T>(state.grad_h.row(sequence), unit) = passes_on ? grad.h_prev.number : 0;
    if constexpr (Cell::kHasCellState) {
      at<T>(grad_c.row(sequence), unit) = passes_on ? grad.c_prev.number : 0;
    }
    if (bias_ih_sums) add_to(bias_ih_sums.row(sequence), unit, grad.from_input);
    if (bias_hh_sums) add_to(bias_hh_sums.row(sequence), unit, grad.from_hidden);
  }

  // All loads come before any store, so that they are in flight together.
  RECURRA_DEVICE void add_to(const RowView& sums, int64_t unit,
                             const V (&terms)[maths::kMostGates]) const {
    T earlier[Cell::kGates];
    for (int gate = 0; gate < Cell::kGates; ++gate)
      earlier[gate] = at<T>(sums, gate * hidden_size + unit);
    for (int gate = 0; gate < Cell::kGates; ++gate)
      at<T>(sums, gate * hidden_size + unit) = earlier[gate] + terms[gate].number;
  }

  RECURRA_DEVICE void write_operands(const Place& place, int64_t unit,
                                     const maths::StepRecord<V>& record,
                                     const maths::StepGradient<V>& grad) const {
    T of_all_gates = 0;
    for (int gate = 0; gate < Cell::kGates; ++gate) {
      const int64_t column = gate * hidden_size + unit;
      store(grad_input_sums.row(place), column, grad.from_input[gate].number);
      if constexpr (Cell::kSplitsSums)
        store(grad_hidden_sums.row(place), column, of_hidden(grad, gate));
      of_all_gates += grad.from_input[gate].number;
    }
    store(grad_skipped.row(place), unit, of_all_gates);
    if (grad_unprojected) return store(unprojected.row(place), unit, grad.unprojected.number);
    store(state.h_prev.row(place), unit, record.h_prev.number);
  }
};

template <class T>
struct GatherProjected {
  Turn turn;
  int64_t width;
  StateRecord state;
  SequenceView grad_projected;

  RECURRA_DEVICE void operator()() const {
    for_each_element(turn.now.rows, width, [&](int64_t sequence, int64_t unit) {
      const Place place = turn.now.place(sequence);
      const bool takes = turn.takes(turn.now, sequence);
      store(state.h_prev.row(place), unit, takes ? previous_h<T>(turn, state, sequence, unit) : 0);
      store(grad_projected.row(place), unit,
            takes ? whole_grad_h<T>(turn, state, sequence, unit) : 0);
      if (takes) at<T>(state.grad_h.row(sequence), unit) = 0;
    });
  }
};

}  // namespace

void backward_step(Stream stream, const Network& network, const BackwardStep& step) {
  with_compute_type(network.dtype, [&](auto zero) {
    using T = decltype(zero);
    network.with_cell<T>([&](auto cell) {
      launch(stream, element_grid(step.product_rows, step.hidden_size),
             BackwardCells<T, decltype(cell)>{step, cell});
    });
  });
}

void gather_projected(Stream stream, const Network& network, const Turn& turn,
                      const StateRecord& state, const SequenceView& grad_projected) {
  with_compute_type(network.dtype, [&](auto zero) {
    launch(stream, element_grid(turn.now.rows, network.projection_size),
           GatherProjected<decltype(zero)>{turn, network.projection_size, state, grad_projected});
  });
}

}  // namespace recurra::gpu::steps
