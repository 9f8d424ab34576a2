// The recurrent layers in plain float64, one sequence and one step at a time. It shares no code
// with the library, and reference_test.cc checks its backward pass by finite differences.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "recurra/rnn.h"
#include "support/array.h"

namespace recurra::test {

struct RnnProblem {
  int64_t directions() const { return desc.direction == RECURRA_BIDIRECTIONAL ? 2 : 1; }
  int64_t entries() const { return desc.num_layers * directions(); }
  int64_t output_size() const {
    return desc.projection_size > 0 ? desc.projection_size : desc.hidden_size;
  }

  recurra_rnn_desc desc{};
  int64_t steps = 0;
  std::vector<int64_t> lengths;  // one for every sequence
  // Sequences are time-major and padded. What is missing counts as zeros. With dropout,
  // "dropout_scale[layer]" holds the factor for each element of that layer's output.
  Arrays arguments;
};

// "weight_hh[3]": the tensor of one entry in the list of weights.
std::string indexed(const std::string& name, int64_t index);

struct RnnExpectation {
  Arrays results;  // "output", "h_n", "c_n", and "grad_" before each argument's name
  // The closest approach to a corner of the ReLU or the clamp. Nearer than a rounding error,
  // either derivative is right.
  double corner_distance = kInfinity;
};

RnnExpectation reference_rnn(const RnnProblem& problem, bool with_gradients);

}  // namespace recurra::test
