// Accuracy over the whole range of each activation, and values that are not finite.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "rnn/assertions.h"
#include "rnn/call.h"
#include "support/dtype.h"

namespace recurra::test {
namespace {

// One step through a single unit, which shows an activation by itself. The tanh RNN
// gives tanh(x). From h_0 = 1, and with its n gate held at 0, the GRU gives sigmoid(x).
Array activation(recurra_cell cell, recurra_dtype dtype, const std::vector<double>& x,
                 const Target& target) {
  const RnnCase test{.cell = cell,
                     .dtype = dtype,
                     .input_size = 1,
                     .hidden_size = 1,
                     .steps = 1,
                     .batch = std::ssize(x),
                     .absent = {"bias_ih", "bias_hh"},
                     .inference_only = true};
  Random unused(0);
  RnnProblem problem = draw_problem(test, unused);
  for (auto& [name, array] : problem.arguments) std::ranges::fill(array.values, name == "h_0");
  problem.arguments.at("weight_ih[0]").values[cell == RECURRA_GRU ? 1 : 0] = 1;
  problem.arguments.at("input").values = x;
  return RnnCall(test, problem, target).run(RECURRA_PASS_INFERENCE).at("output");
}

// Both signs of every size from 2^-100 to 2^100, most densely where the activations bend.
std::vector<double> every_scale(recurra_dtype dtype) {
  std::vector<double> x{0};
  const auto add = [&](double size) {
    x.insert(x.end(), {rounded(dtype, size), -rounded(dtype, size)});
  };
  for (int step = -300; step <= 300; ++step) add(std::exp2(step / 3.0));
  for (int step = 1; step <= 2000; ++step) add(step * 0.0103);
  return x;
}

TEST(RnnNumerics, TanhKeepsItsRelativeAccuracyNearZero) {
  for (const Target& target : planned_targets()) {
    for (const recurra_dtype dtype : {RECURRA_FLOAT32, RECURRA_FLOAT64}) {
      const std::vector<double> x = every_scale(dtype);
      const Array y = activation(RECURRA_RNN_TANH, dtype, x, target);
      for (size_t i = 0; i < x.size(); ++i) {
        const double exact = std::tanh(x[i]);
        ASSERT_NEAR(y.values[i], exact, 4 * epsilon(dtype) * std::abs(exact))
            << "at " << x[i] << ", " << describe(target);
        ASSERT_LE(std::abs(y.values[i]), 1) << "at " << x[i] << ", " << describe(target);
      }
    }
  }
}

TEST(RnnNumerics, SigmoidIsAccurateAndSaturates) {
  for (const Target& target : planned_targets()) {
    for (const recurra_dtype dtype : {RECURRA_FLOAT32, RECURRA_FLOAT64}) {
      const std::vector<double> x = every_scale(dtype);
      const Array y = activation(RECURRA_GRU, dtype, x, target);
      for (size_t i = 0; i < x.size(); ++i) {
        // A gate that is shut or open must not leak: over many steps a leak would add up.
        const double allowed = std::abs(x[i]) > 100 ? 1e-30 : 2 * epsilon(dtype);
        ASSERT_NEAR(y.values[i], 1 / (1 + std::exp(-x[i])), allowed)
            << "at " << x[i] << ", " << describe(target);
        ASSERT_TRUE(y.values[i] >= 0 && y.values[i] <= 1) << "at " << x[i];
      }
    }
  }
}

// ReLU copies every positive value, so this is a round trip through the compute type.
TEST(RnnNumerics, ShortFloatsKeepEveryValue) {
  for (const Target& target : planned_targets()) {
    for (const recurra_dtype dtype : {RECURRA_FLOAT16, RECURRA_BFLOAT16}) {
      std::vector<double> x{kInfinity};
      for (int step = -24 * 64; step < 16 * 64; ++step) {
        x.push_back(rounded(dtype, std::exp2(step / 64.0)));
      }
      EXPECT_EQ(activation(RECURRA_RNN_RELU, dtype, x, target).values, x) << describe(target);
    }
  }
}

// The weights' gradients mix all sequences, so they are left out.
RnnTester with_one_bad_input(RnnCase test, double value) {
  test.absent = {"grad_weights"};
  RnnProblem problem = RnnTester(test).problem();
  problem.arguments.at("input").row(2, 1)[3] = value;
  return {test, problem};
}

TEST(RnnNumerics, NanStaysInItsOwnSequence) {
  for (const recurra_cell cell : kEveryCell) {
    for (const recurra_dtype dtype : kEveryType) {
      EXPECT_TRUE(passes(with_one_bad_input(
          {.cell = cell, .dtype = dtype, .direction = RECURRA_BIDIRECTIONAL}, kNaN)));
    }
  }
  EXPECT_TRUE(passes(with_one_bad_input({.cell_min = -0.5, .cell_max = 0.5}, kNaN)));
  EXPECT_TRUE(passes(with_one_bad_input({.layers = 2, .projection = 5}, kNaN)));
}

TEST(RnnNumerics, NanDoesNotCrossAReset) {
  for (const recurra_cell cell : kEveryCell) {
    EXPECT_TRUE(passes(with_one_bad_input(
        {.cell = cell, .direction = RECURRA_BIDIRECTIONAL, .layers = 2, .resets = 1}, kNaN)));
  }
}

TEST(RnnNumerics, InfinitySaturatesTheGates) {
  for (const recurra_cell cell : kEveryCell) {
    for (const double value : {kInfinity, -kInfinity}) {
      EXPECT_TRUE(passes(with_one_bad_input(
          {.cell = cell, .direction = RECURRA_BIDIRECTIONAL, .inference_only = true}, value)));
    }
  }
}

// A mask of `probability` has about that share of zeros, and shares no pattern with `other`.
void expect_independent_masks(const Array& mask, const Array& other, double probability) {
  const auto count = static_cast<double>(mask.values.size());
  double dropped = 0;
  double both = 0;
  for (size_t i = 0; i < mask.values.size(); ++i) {
    dropped += mask.values[i] == 0 ? 1 : 0;
    both += mask.values[i] == 0 && other.values[i] == 0 ? 1 : 0;
  }
  const auto five_sigma = [&](double p) { return 5 * std::sqrt(p * (1 - p) / count); };
  EXPECT_NEAR(dropped / count, probability, five_sigma(probability));
  EXPECT_NEAR(both / count, probability * probability, five_sigma(probability * probability));
}

TEST(RnnDropout, MasksAreIndependentAcrossSeedsLayersStepsAndFeatures) {
  constexpr double kProbability = 0.3;
  constexpr int64_t kWidth = 32;
  Array seeds({4});
  seeds.values = {0, 1, 2, 0x1p32};
  const Array mask = probe_dropout(kProbability, seeds, 0, 200, kWidth);
  expect_independent_masks(mask, probe_dropout(kProbability, seeds, 1, 200, kWidth), kProbability);
  // To the next feature, the next sequence, the one before, and the next step.
  for (const int64_t shift : {int64_t{1}, kWidth, 3 * kWidth, 4 * kWidth}) {
    Array shifted = mask;
    std::ranges::rotate(shifted.values, shifted.values.begin() + shift);
    expect_independent_masks(mask, shifted, kProbability);
  }
}

TEST(RnnDropout, AMaskFollowsItsSeedIntoAnotherBatch) {
  Array three({3});
  three.values = {5, -17, 9};
  const Array batch = probe_dropout(0.5, three, 0, 9, 40);
  const Array alone = probe_dropout(0.5, Array({1}, -17), 0, 6, 21);
  for (int64_t t = 0; t < 6; ++t) {
    EXPECT_TRUE(std::equal(alone.row(t, 0), alone.row(t, 0) + 21, batch.row(t, 1))) << t;
  }
}

}  // namespace
}  // namespace recurra::test
