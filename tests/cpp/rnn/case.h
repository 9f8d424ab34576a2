// One test of the recurrent layers, described in a few fields, and the values drawn for it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "recurra/rnn.h"
#include "rnn/reference.h"
#include "support/random.h"
#include "support/tensor.h"

namespace recurra::test {

struct RnnCase {
  // Whether an optional tensor, such as "h_0" or "grad_bias_ih[2]", is passed.
  bool has(const std::string& name) const;

  recurra_cell cell = RECURRA_LSTM;
  recurra_dtype dtype = RECURRA_FLOAT32;
  recurra_direction direction = RECURRA_FORWARD;
  int64_t input_size = 7;
  int64_t hidden_size = 19;
  int64_t layers = 1;
  int64_t projection = 0;
  bool skip_input = false;
  double cell_min = 0;
  double cell_max = 0;
  double dropout = 0;

  int64_t steps = 5;
  int64_t batch = 3;
  recurra_layout layout = RECURRA_TIME_MAJOR;
  bool ragged = false;           // draws the lengths
  std::vector<int64_t> lengths;  // or gives them
  double resets = 0;             // the share of steps that start a segment

  std::optional<Strides> strides = Strides::kDense;  // none: a pattern drawn for each tensor
  bool wide_states = false;                          // in the compute type
  recurra_dtype index_type = RECURRA_INT64;
  // Tensors to leave out. "bias_ih" stands for every layer's, and "grad_weights" for the list.
  std::vector<std::string> absent;
  bool inference_only = false;
  uint64_t seed = 1;
};

std::string describe(const RnnCase& test);

// Values that the case's types hold exactly, with NaN in the padding and no dropout masks yet.
RnnProblem draw_problem(const RnnCase& test, Random& random);

// A case that mixes every feature, at sizes around the edges of tiles.
RnnCase random_case(uint64_t seed);

// "weight_hh" for "weight_hh[3]".
std::string without_index(const std::string& name);

// The type that a tensor of this name is passed in.
recurra_dtype type_of(const RnnCase& test, const std::string& name);

}  // namespace recurra::test
