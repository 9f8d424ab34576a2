// How data flows between the layers of a stack, and the buffers that carry it.
#pragma once

#include <algorithm>
#include <array>

#include "core/arena.h"
#include "core/rnn_problem.h"

namespace recurra {

// A training pass keeps each layer's output in the reserve. Inference lets the inner layers take
// turns at two buffers.
class ForwardStack {
 public:
  ForwardStack(Arena& arena, const Network& network, const BatchShape& shape, recurra_pass pass) {
    const Dtype dtype = compute_type(network.dtype);
    const int64_t inner = pass == RECURRA_PASS_INFERENCE ? network.num_layers - 1 : 0;
    for (int64_t turn = 0; turn < std::min<int64_t>(inner, 2); ++turn) {
      void* data = arena.take<std::byte>(shape.rows, network.output_size(), element_bytes(dtype));
      turns_[turn] = shape.dense_view(data, dtype, network.output_size());
    }
  }

  // Where a layer leaves its output, in the compute type, for the next layer or for backward.
  // Absent for the last layer in inference.
  SequenceView kept_output(const RnnForward& problem, int64_t layer) const {
    if (present(problem.outputs.reserve)) return problem.view(problem.outputs.reserve, layer);
    return layer + 1 < problem.network.num_layers ? turns_[layer % 2] : SequenceView{};
  }

  SequenceView input(const RnnForward& problem, int64_t layer) const {
    return layer == 0 ? problem.view(problem.inputs.input) : kept_output(problem, layer - 1);
  }

 private:
  std::array<SequenceView, 2> turns_{};
};

// Each direction writes its share of the gradient of a layer's input to a buffer of its own, so
// that directions run side by side. Whoever reads the gradient adds the shares.
class BackwardStack {
 public:
  using Shares = std::array<SequenceView, 2>;

  BackwardStack(Arena& arena, const Network& network, const BatchShape& shape) {
    for (int64_t turn = 0; turn < std::min<int64_t>(network.num_layers, 2); ++turn) {
      for (int64_t direction = 0; direction < network.directions(); ++direction) {
        const bool holds_input = turn == 0 && !writes_in_place(network, direction);
        const bool holds_inner = network.num_layers > 2 - turn;
        const int64_t width =
            std::max(holds_input ? network.input_size : 0, holds_inner ? network.output_size() : 0);
        // Layers of different widths use the same rows, so that they can run a few steps apart.
        const Dtype dtype = compute_type(network.dtype);
        turns_[turn][direction] = shape.dense_view(
            arena.take<std::byte>(shape.rows, width, element_bytes(dtype)), dtype, width);
      }
    }
  }

  // True if this direction's share for layer 0 goes straight to the caller's grad_input.
  static bool writes_in_place(const Network& network, int64_t direction) {
    return direction == 0 && network.dtype == compute_type(network.dtype);
  }

  // The shares of the gradient of a layer's input. Past the last layer, the caller's grad_output.
  Shares grad_input(const RnnBackward& problem, int64_t layer) const {
    const Network& network = problem.network;
    if (layer == network.num_layers) return {problem.view(problem.gradients.grad_output)};
    Shares shares{};
    for (int64_t direction = 0; direction < network.directions(); ++direction) {
      shares[direction] = layer == 0 && writes_in_place(network, direction)
                              ? problem.view(problem.gradients.grad_input)
                              : turns_[layer % 2][direction];
    }
    return shares;
  }

  static SequenceView input(const RnnBackward& problem, int64_t layer) {
    return layer == 0 ? problem.view(problem.inputs.input)
                      : problem.view(problem.gradients.reserve, layer - 1);
  }

 private:
  std::array<Shares, 2> turns_{};
};

}  // namespace recurra
