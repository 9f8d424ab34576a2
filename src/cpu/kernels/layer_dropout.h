#pragma once

#include "core/rnn_problem.h"
#include "cpu/kernels/rows.h"

namespace recurra::cpu::RECURRA_ISA {

// The dropout after one layer. No mask is stored: whoever reads a row, or its gradient, applies it.
class LayerDropout {
 public:
  LayerDropout(const RnnProblem& problem, int64_t layer)
      : seeds_(problem.drops_output_of(layer) ? row_view(problem.inputs.dropout_seeds) : RowView{}),
        dropout_(problem.network.dropout),
        layer_(layer) {}

  // Returns `source`, or its masked copy in `spare`.
  template <class T>
  const T* apply(const Place& place, Range features, const T* source, T* spare) const {
    if (!seeds_) return source;
    const uint64_t key = maths::step_key(seeds_.integer(place.sequence), layer_, place.step);
    drop_row(dropout_, key, features, source, spare);
    return spare;
  }

 private:
  RowView seeds_;
  maths::Dropout dropout_;
  int64_t layer_;
};

// A layer's input, as its products should see it.
struct LayerInput {
  SequenceView view;
  LayerDropout dropout;
  int64_t width;

  LayerInput(const RnnProblem& problem, int64_t layer, const SequenceView& view)
      : view(view), dropout(problem, layer - 1), width(problem.network.layer_input_size(layer)) {}

  template <class T>
  const T* row(const Place& place, T* spare) const {
    return dropout.apply(place, {0, width}, borrow_row(view.row(place), width, spare), spare);
  }
};

}  // namespace recurra::cpu::RECURRA_ISA
