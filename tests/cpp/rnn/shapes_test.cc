// Sizes on both sides of every tile edge, every way of dividing the work, and extreme shapes.
#include <gtest/gtest.h>

#include <cstdint>

#include "rnn/assertions.h"

namespace recurra::test {
namespace {

// The planner reads small problems' weights in place, so both kinds of kernel are forced here.
Targets packed_and_in_place() {
  Targets targets;
  for (Target target : planned_targets()) {
    for (const recurra_cpu_weights weights : {RECURRA_WEIGHTS_PACKED, RECURRA_WEIGHTS_IN_PLACE}) {
      target.context.threads = 1;
      target.context.cpu_plan.weights = weights;
      targets.push_back(target);
    }
  }
  return targets;
}

TEST(RnnTiles, HiddenSizesAroundVectorsAndPanels) {
  for (const recurra_cell cell : kEveryCell) {
    for (const int64_t hidden : {1, 3, 4, 5, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65}) {
      ASSERT_TRUE(matches_reference(
          {.cell = cell, .input_size = 66 - hidden, .hidden_size = hidden, .steps = 3, .batch = 2},
          packed_and_in_place()));
    }
  }
}

TEST(RnnTiles, EveryTileHeight) {
  for (const recurra_cell cell : {RECURRA_RNN_TANH, RECURRA_LSTM, RECURRA_GRU}) {
    for (int64_t batch = 1; batch <= 17; ++batch) {
      ASSERT_TRUE(matches_reference({.cell = cell,
                                     .hidden_size = cell == RECURRA_RNN_TANH ? 67 : 19,
                                     .steps = 2,
                                     .batch = batch},
                                    packed_and_in_place()));
    }
  }
}

// Each of the input size, the hidden size, the gate rows and the steps is the depth of a product.
TEST(RnnLarge, ProductsCutAlongTheirDepth) {
  for (const int64_t depth : {255, 256, 257, 512, 513, 1024, 1025}) {
    for (const RnnCase& test : {
             RnnCase{.cell = RECURRA_GRU, .input_size = depth, .steps = 3},
             RnnCase{.cell = RECURRA_RNN_TANH, .hidden_size = depth, .steps = 2},
             RnnCase{.hidden_size = depth / 4 + (depth % 4 == 1 ? 1 : 0), .steps = 2},
             RnnCase{.hidden_size = 5, .projection = depth, .steps = 2},
             RnnCase{.steps = depth, .batch = 1},
         }) {
      ASSERT_TRUE(matches_reference(test, packed_and_in_place()));
    }
  }
}

TEST(RnnLarge, WeightsThatArePrefetchedByBlocks) {
  ASSERT_TRUE(matches_reference({.input_size = 3, .hidden_size = 531, .steps = 2, .batch = 11},
                                packed_and_in_place()));
}

TEST(RnnPlans, EveryCell) {
  for (const recurra_cell cell : kEveryCell) {
    ASSERT_TRUE(matches_reference({.cell = cell,
                                   .direction = RECURRA_BIDIRECTIONAL,
                                   .hidden_size = 50,
                                   .layers = 2,
                                   .dropout = 0.2,
                                   .steps = 4,
                                   .batch = 9,
                                   .ragged = true,
                                   .resets = 0.15},
                                  forced_targets()));
  }
}

TEST(RnnPlans, PackedWithProjection) {
  ASSERT_TRUE(matches_reference({.dtype = RECURRA_BFLOAT16,
                                 .hidden_size = 70,
                                 .layers = 2,
                                 .projection = 35,
                                 .batch = 10,
                                 .layout = RECURRA_PACKED,
                                 .ragged = true},
                                forced_targets()));
}

TEST(RnnPlans, LessWorkThanThreads) {
  ASSERT_TRUE(matches_reference({.cell = RECURRA_GRU, .hidden_size = 2, .steps = 1, .batch = 1},
                                forced_targets()));
}

// Large enough for the planner to divide by itself.
TEST(RnnLarge, PlannersOwnChoices) {
  Targets targets;
  for (const int32_t threads : {2, 5}) {
    targets.push_back(planned_targets().front());
    targets.back().context.threads = threads;
  }
  for (const RnnCase& test : {
           RnnCase{.input_size = 60, .hidden_size = 128, .layers = 3, .steps = 70, .batch = 1},
           RnnCase{.input_size = 300, .hidden_size = 530, .steps = 6, .batch = 7},
           RnnCase{.input_size = 300, .hidden_size = 300, .layers = 2, .steps = 1, .batch = 8},
           RnnCase{.cell = RECURRA_GRU, .hidden_size = 64, .layers = 2, .steps = 30, .batch = 64},
           RnnCase{.cell = RECURRA_GRU,
                   .direction = RECURRA_BIDIRECTIONAL,
                   .hidden_size = 130,
                   .layers = 2,
                   .steps = 25,
                   .batch = 20,
                   .ragged = true},
       }) {
    ASSERT_TRUE(matches_reference(test, targets));
  }
}

TEST(RnnLarge, ManyRows) {
  const Targets best{planned_targets().front()};
  RnnCase test{.input_size = 2, .hidden_size = 8, .steps = 600, .batch = 110};
  ASSERT_TRUE(matches_reference(test, best));
  test.steps = 1;
  test.batch = 70'000;
  ASSERT_TRUE(matches_reference(test, best));
  test.cell = RECURRA_RNN_TANH;
  test.steps = 1'000'000;
  test.batch = 1;
  test.inference_only = true;
  ASSERT_TRUE(matches_reference(test, best));
}

}  // namespace
}  // namespace recurra::test
