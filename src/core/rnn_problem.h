// What a backend receives. Only the validator makes these, so a backend checks nothing again.
#pragma once

#include <cstdint>

#include "core/network.h"
#include "core/sizes.h"
#include "core/tensor.h"

namespace recurra {

// Where one step of one sequence is.
struct Place {
  int64_t step;
  int64_t outer;  // the step, or in a packed batch the row at which the step begins
  int64_t sequence;
};

// A row for each step of each sequence, in any layout.
struct SequenceView {
  RowView first;
  int64_t outer_stride = 0;
  int64_t sequence_stride = 0;

  constexpr explicit operator bool() const { return static_cast<bool>(first); }
  constexpr RowView row(const Place& place) const {
    return {first.data + place.outer * outer_stride + place.sequence * sequence_stride, first.dtype,
            first.stride};
  }
  constexpr SequenceView from(int64_t column) const {
    return {first.from(column), outer_stride, sequence_stride};
  }
};

struct BatchShape {
  recurra_device device;
  int64_t steps;
  int64_t batch_size;
  int64_t rows;  // steps x batch_size, or the packed rows
  bool packed;

  // Describes workspace memory that has `width` elements for each row.
  SequenceView dense_view(void* data, Dtype dtype, int64_t width) const {
    const int64_t row_bytes = width * element_bytes(dtype);
    return {{static_cast<std::byte*>(data), dtype, element_bytes(dtype)},
            packed ? row_bytes : checked_product(batch_size, row_bytes),
            row_bytes};
  }
};

struct RnnProblem {
  Network network;
  BatchShape shape;
  const recurra_rnn_inputs& inputs;

  // Views a tensor whose axes are [S], [S, width] or [L, S, width]; of the last, one layer.
  SequenceView view(const Tensor& tensor, int64_t layer = 0) const {
    if (!present(tensor)) return {};
    const int first_axis = tensor.rank == (shape.packed ? 3 : 4) ? 1 : 0;
    const int step_axis = first_axis + (inputs.layout == RECURRA_BATCH_MAJOR ? 1 : 0);
    const int batch_axis = first_axis + (inputs.layout == RECURRA_TIME_MAJOR ? 1 : 0);
    return {matrix_view(tensor, layer).first, byte_stride(tensor, step_axis),
            byte_stride(tensor, batch_axis)};
  }

  // The index of a direction of a layer among the weights and the states.
  int64_t entry(int64_t layer, int64_t direction) const {
    return layer * network.directions() + direction;
  }

  bool drops_output_of(int64_t layer) const {
    return network.dropout > 0 && present(inputs.dropout_seeds) && layer >= 0 &&
           layer < network.num_layers - 1;
  }
};

struct RnnForward : RnnProblem {
  const recurra_rnn_outputs& outputs;
  // A frozen model's weights, in the backend's own form. They stand for those in `inputs`.
  std::byte* frozen_weights = nullptr;
  // The steps that a stream took before this call.
  int64_t earlier_steps = 0;

  recurra_pass pass() const {
    return present(outputs.reserve) ? RECURRA_PASS_TRAINING : RECURRA_PASS_INFERENCE;
  }
};

struct RnnBackward : RnnProblem {
  const recurra_rnn_gradients& gradients;

  const recurra_rnn_weights& grad_weights(int64_t entry_index) const {
    static constexpr recurra_rnn_weights kNoneWanted{};
    return gradients.grad_weights == nullptr ? kNoneWanted : gradients.grad_weights[entry_index];
  }

  // Layers below this one feed no wanted gradient. It is num_layers if nothing is wanted.
  int64_t lowest_layer() const {
    if (present(gradients.grad_input) || present(gradients.grad_h_0) ||
        present(gradients.grad_c_0)) {
      return 0;
    }
    for (int64_t index = 0; index < entry(network.num_layers, 0); ++index) {
      const recurra_rnn_weights& wanted = grad_weights(index);
      if (present(wanted.weight_ih) || present(wanted.weight_hh) || present(wanted.bias_ih) ||
          present(wanted.bias_hh) || present(wanted.weight_hr)) {
        return index / network.directions();
      }
    }
    return network.num_layers;
  }
};

}  // namespace recurra
