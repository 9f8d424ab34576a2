#include <limits>

#include "gpu/kernels/elements.h"
#include "gpu/kernels/value.h"
#include "gpu/steps/cells.h"

namespace recurra::gpu::steps {
namespace {

template <class T>
RECURRA_DEVICE void publish(const Turn& turn, const NewState& state, int64_t sequence, int64_t unit,
                            T h) {
  const Place place = turn.now.place(sequence);
  store(state.operand.row(sequence), unit, h);
  store(state.kept.row(place), unit, h);
  store(state.output.row(place), unit, h);
  if (!turn.takes(turn.after, sequence)) store(state.h_n.row(sequence), unit, h);
}

template <class T, class Cell>
struct ForwardCells : ForwardStep {
  using V = Value<T>;
  Cell cell;

  RECURRA_DEVICE void operator()() const {
    for_each_element(turn.now.rows, hidden_size, [&](int64_t sequence, int64_t unit) {
      if (turn.takes(turn.now, sequence)) {
        write(sequence, unit, cell.forward(read(sequence, unit)));
      } else if (!unprojected) {
        store(state.output.row(turn.now.place(sequence)), unit, T{0});
      }
    });
  }

  RECURRA_DEVICE maths::StepInput<V> read(int64_t sequence, int64_t unit) const {
    const bool restarts = turn.restarts(sequence);
    const auto unless_restarted = [&](T value) { return restarts ? 0 : value; };
    const T poison = turn.lengths.is_sound(sequence) ? 0 : std::numeric_limits<T>::quiet_NaN();
    const RowView input_sums = from_input.row(turn.now.place(sequence));
    maths::StepInput<V> in{};
    for (int gate = 0; gate < Cell::kGates; ++gate) {
      const int64_t column = gate * hidden_size + unit;
      in.from_input[gate] =
          V(at<T>(input_sums, gate * gate_stride + unit) + at<T>(bias_ih, column) + poison);
      in.from_hidden[gate] =
          V(unless_restarted(at<T>(from_hidden.row(sequence), column)) + at<T>(bias_hh, column));
    }
    if constexpr (Cell::kHasCellState || Cell::kReadsHidden) {
      (Cell::kHasCellState ? in.c_prev : in.h_prev) =
          V(unless_restarted(at<T>(carried.row(sequence), unit)));
    }
    return in;
  }

  RECURRA_DEVICE void write(int64_t sequence, int64_t unit, const maths::StepOutput<V>& out) const {
    if constexpr (Cell::kHasCellState) {
      at<T>(carried.row(sequence), unit) = out.c.number;
      if (!turn.takes(turn.after, sequence)) store(c_n.row(sequence), unit, out.c.number);
    } else if constexpr (Cell::kReadsHidden) {
      at<T>(carried.row(sequence), unit) = out.h.number;
    }
    for (int slot = 0; saved && slot < Cell::kSaved; ++slot) {
      at<T>(saved.row(turn.now.place(sequence)), slot * hidden_size + unit) =
          out.saved[slot].number;
    }
    if (unprojected) return store(unprojected.row(sequence), unit, out.h.number);
    publish(turn, state, sequence, unit, out.h.number);
  }
};

template <class T>
struct PublishProjection {
  Turn turn;
  int64_t width;
  MatrixView projected;
  NewState state;

  RECURRA_DEVICE void operator()() const {
    for_each_element(turn.now.rows, width, [&](int64_t sequence, int64_t unit) {
      if (turn.takes(turn.now, sequence)) {
        publish(turn, state, sequence, unit, at<T>(projected.row(sequence), unit));
      } else {
        store(state.output.row(turn.now.place(sequence)), unit, T{0});
      }
    });
  }
};

}  // namespace

void forward_step(Stream stream, const Network& network, const ForwardStep& step) {
  with_compute_type(network.dtype, [&](auto zero) {
    using T = decltype(zero);
    network.with_cell<T>([&](auto cell) {
      launch(stream, element_grid(step.turn.now.rows, step.hidden_size),
             ForwardCells<T, decltype(cell)>{step, cell});
    });
  });
}

void publish_projection(Stream stream, const Network& network, const Turn& turn,
                        const MatrixView& projected, const NewState& state) {
  with_compute_type(network.dtype, [&](auto zero) {
    launch(stream, element_grid(turn.now.rows, network.projection_size),
           PublishProjection<decltype(zero)>{turn, network.projection_size, projected, state});
  });
}

}  // namespace recurra::gpu::steps
