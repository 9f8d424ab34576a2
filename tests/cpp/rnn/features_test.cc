// Every cell, type, option, layout and stride pattern, against the reference.
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "rnn/assertions.h"

namespace recurra::test {
namespace {

class RnnCell : public testing::TestWithParam<recurra_cell> {};

constexpr std::array kCellNames{"Tanh", "Relu", "Lstm", "Gru"};

INSTANTIATE_TEST_SUITE_P(Each, RnnCell, testing::ValuesIn(kEveryCell),
                         [](const auto& cell) { return kCellNames.at(cell.param); });

TEST_P(RnnCell, Types) {
  for (const recurra_dtype dtype : kEveryType) {
    for (const bool wide_states : {false, true}) {
      ASSERT_TRUE(matches_reference(
          {.cell = GetParam(), .dtype = dtype, .layers = 2, .wide_states = wide_states}));
    }
  }
}

TEST_P(RnnCell, DirectionsLayoutsLengthsAndResets) {
  for (const recurra_direction direction : kEveryDirection) {
    for (const recurra_layout layout : kEveryLayout) {
      for (const bool ragged : {false, true}) {
        ASSERT_TRUE(matches_reference({.cell = GetParam(),
                                       .direction = direction,
                                       .layers = 2,
                                       .layout = layout,
                                       .ragged = ragged,
                                       .resets = ragged == (layout == RECURRA_PACKED) ? 0 : 0.3}));
      }
    }
  }
}

TEST_P(RnnCell, ResetAtEveryStep) {
  ASSERT_TRUE(matches_reference(
      {.cell = GetParam(), .direction = RECURRA_BIDIRECTIONAL, .ragged = true, .resets = 1}));
}

TEST_P(RnnCell, DeepStack) { ASSERT_TRUE(matches_reference({.cell = GetParam(), .layers = 5})); }

// Stages of layers run a chunk apart, through buffers that layers of different widths share.
TEST(RnnStages, DeepStackUnderEveryPlan) {
  for (const recurra_dtype dtype : {RECURRA_FLOAT32, RECURRA_BFLOAT16}) {
    ASSERT_TRUE(matches_reference({.dtype = dtype,
                                   .input_size = 45,
                                   .hidden_size = 18,
                                   .layers = 5,
                                   .steps = 12,
                                   .ragged = true,
                                   .resets = 0.1},
                                  forced_targets()));
  }
}

TEST_P(RnnCell, SkipInput) {
  for (const recurra_dtype dtype : kEveryType) {
    ASSERT_TRUE(matches_reference({.cell = GetParam(),
                                   .dtype = dtype,
                                   .direction = RECURRA_BIDIRECTIONAL,
                                   .input_size = 19,
                                   .layers = 2,
                                   .skip_input = true}));
  }
}

TEST_P(RnnCell, Dropout) {
  for (const double dropout : {0.3, 1.0}) {
    ASSERT_TRUE(matches_reference({.cell = GetParam(),
                                   .direction = RECURRA_BIDIRECTIONAL,
                                   .layers = 3,
                                   .dropout = dropout,
                                   .ragged = true}));
  }
  ASSERT_TRUE(matches_reference(
      {.cell = GetParam(), .layers = 2, .dropout = 0.5, .absent = {"dropout_seeds"}}));
}

TEST_P(RnnCell, StridePatterns) {
  for (const Strides strides : {Strides::kPadded, Strides::kTransposed, Strides::kStepped,
                                Strides::kFlipped, Strides::kBroadcast}) {
    for (const int64_t steps : {1, 6}) {
      ASSERT_TRUE(matches_reference({.cell = GetParam(),
                                     .direction = RECURRA_BIDIRECTIONAL,
                                     .layers = 2,
                                     .dropout = 0.25,
                                     .steps = steps,
                                     .ragged = strides != Strides::kBroadcast,
                                     .resets = 0.2,
                                     .strides = strides}));
    }
  }
}

TEST_P(RnnCell, AbsentArguments) {
  const std::vector<std::vector<std::string>> omissions{
      {"bias_ih"},
      {"bias_hh"},
      {"bias_ih", "bias_hh"},
      {"h_0"},
      {"c_0"},
      {"output"},
      {"h_n", "c_n"},
      {"output", "h_n", "c_n"},
      {"grad_output"},
      {"grad_h_n"},
      {"grad_c_n"},
      {"grad_output", "grad_h_n", "grad_c_n"},
      {"grad_input"},
      {"grad_h_0"},
      {"grad_c_0"},
      {"grad_weights"},
      {"grad_weight_ih", "grad_bias_hh"},
      {"grad_weight_hh", "grad_bias_ih"},
      {"grad_weight_ih", "grad_weight_hh"},
      {"grad_input", "grad_h_0", "grad_c_0", "grad_weights"},
      {"grad_input", "grad_h_0", "grad_c_0", "grad_weight_ih[0]", "grad_weight_hh[0]",
       "grad_bias_ih[0]", "grad_bias_hh[0]"},
  };
  for (const std::vector<std::string>& absent : omissions) {
    ASSERT_TRUE(matches_reference(
        {.cell = GetParam(), .layers = 2, .steps = 3, .lengths = {2, 3, 0}, .absent = absent}));
  }
}

TEST_P(RnnCell, EmptySequencesPassTheirStateThrough) {
  for (const std::vector<int64_t>& lengths : {std::vector<int64_t>{3, 0, 2}, {0, 0, 0}}) {
    ASSERT_TRUE(matches_reference(
        {.cell = GetParam(), .direction = RECURRA_BIDIRECTIONAL, .layers = 2, .lengths = lengths}));
  }
}

TEST_P(RnnCell, NoStepsOrNoSequences) {
  for (const recurra_layout layout : {RECURRA_TIME_MAJOR, RECURRA_BATCH_MAJOR}) {
    RnnCase test{
        .cell = GetParam(), .direction = RECURRA_BIDIRECTIONAL, .layers = 2, .layout = layout};
    test.steps = 0;
    ASSERT_TRUE(matches_reference(test));
    test.batch = 0;
    ASSERT_TRUE(matches_reference(test));
    test.steps = 4;
    ASSERT_TRUE(matches_reference(test));
  }
}

TEST(RnnLstm, Projection) {
  for (const recurra_dtype dtype : kEveryType) {
    for (const int64_t projection : {1, 16, 33}) {
      ASSERT_TRUE(matches_reference({.dtype = dtype,
                                     .direction = RECURRA_BIDIRECTIONAL,
                                     .layers = 2,
                                     .projection = projection,
                                     .ragged = true,
                                     .resets = 0.2}));
    }
  }
}

TEST(RnnLstm, CellClamp) {
  ASSERT_TRUE(matches_reference({.layers = 2, .cell_min = -0.25, .cell_max = 0.5}));
  ASSERT_TRUE(matches_reference({.cell_min = 0, .cell_max = 0.25}));
  ASSERT_TRUE(matches_reference({.cell_min = -kInfinity, .cell_max = 0.125}));
}

// RECURRA_SWEEP sets the number of cases. A failure prints its seed, which RECURRA_SWEEP_FIRST
// takes.
TEST(RnnSweep, RandomCasesUnderRandomPlans) {
  const auto setting = [](const char* name, uint64_t otherwise) -> uint64_t {
    const char* value = std::getenv(name);
    return value != nullptr ? std::stoull(value) : otherwise;
  };
  const uint64_t first = setting("RECURRA_SWEEP_FIRST", 0);
  for (uint64_t seed = first; seed < first + setting("RECURRA_SWEEP", 300); ++seed) {
    Random plans(~seed);
    ASSERT_TRUE(matches_reference(random_case(seed), random_targets(plans)));
  }
}

}  // namespace
}  // namespace recurra::test
