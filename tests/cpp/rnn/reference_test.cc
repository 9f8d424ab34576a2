// The tests' own tools: if these are wrong, nothing else means anything.
#include <gtest/gtest.h>

#include <cmath>
#include <string>

#include "rnn/assertions.h"
#include "support/dtype.h"

namespace recurra::test {
namespace {

// The number whose gradient backward computes.
double objective(const RnnProblem& problem) {
  const Arrays results = reference_rnn(problem, false).results;
  double sum = 0;
  for (const std::string name : {"output", "h_n", "c_n"}) {
    if (!problem.arguments.contains("grad_" + name)) continue;
    const Array& weights = problem.arguments.at("grad_" + name);
    for (size_t i = 0; i < weights.values.size(); ++i) {
      if (!std::isnan(weights.values[i])) sum += weights.values[i] * results.at(name).values[i];
    }
  }
  return sum;
}

void expect_finite_differences(const RnnCase& test) {
  constexpr double kNudge = 1e-6;
  RnnProblem problem = RnnTester(test).problem();
  const RnnExpectation expected = reference_rnn(problem, true);
  ASSERT_GT(expected.corner_distance, 10 * kNudge);
  for (auto& [name, array] : problem.arguments) {
    if (name.starts_with("grad_") || name.starts_with("dropout_") || name == "resets") continue;
    for (size_t i = 0; i < array.values.size(); ++i) {
      const double value = array.values[i];
      array.values[i] = value + kNudge;
      const double above = objective(problem);
      array.values[i] = value - kNudge;
      const double below = objective(problem);
      array.values[i] = value;
      ASSERT_NEAR(expected.results.at("grad_" + name).values[i], (above - below) / (2 * kNudge),
                  2e-8)
          << name << " element " << i << " of " << describe(test);
    }
  }
}

TEST(Reference, BackwardMatchesFiniteDifferences) {
  RnnCase test{.dtype = RECURRA_FLOAT64,
               .direction = RECURRA_BIDIRECTIONAL,
               .input_size = 3,
               .hidden_size = 3,
               .layers = 2,
               .dropout = 0.25,
               .steps = 4,
               .lengths = {4, 0, 3},
               .resets = 0.25};
  for (const recurra_cell cell : kEveryCell) {
    for (const bool skip_input : {false, true}) {
      test.cell = cell;
      test.skip_input = skip_input;
      expect_finite_differences(test);
    }
  }
  test.cell = RECURRA_LSTM;
  test.direction = RECURRA_REVERSE;
  test.projection = 2;
  test.cell_min = -0.375;
  test.cell_max = 0.25;
  expect_finite_differences(test);
}

TEST(Reference, RoundsToShortFloats) {
  EXPECT_EQ(rounded(RECURRA_FLOAT16, 0.1), 0.0999755859375);
  EXPECT_EQ(rounded(RECURRA_FLOAT16, -2049), -2048);
  EXPECT_EQ(rounded(RECURRA_FLOAT16, 2047.75), 2048);
  EXPECT_EQ(rounded(RECURRA_FLOAT16, 65519), 65504);
  EXPECT_EQ(rounded(RECURRA_FLOAT16, 65520), kInfinity);
  EXPECT_EQ(rounded(RECURRA_FLOAT16, 0x1.8p-24), 0x1p-23);
  EXPECT_EQ(rounded(RECURRA_FLOAT16, 0), 0);
  EXPECT_EQ(rounded(RECURRA_BFLOAT16, 0.1), 0.10009765625);
  EXPECT_EQ(rounded(RECURRA_BFLOAT16, -kInfinity), -kInfinity);
  EXPECT_TRUE(std::isnan(rounded(RECURRA_BFLOAT16, kNaN)));
}

TEST(Reference, ComparisonCatchesOneWrongElement) {
  const Tolerance tolerance = tolerance_of(RECURRA_FLOAT32);
  const auto accepts = [&](double got, double want) {
    Array expected({100}, 0.5);
    Array actual = expected;
    expected.values[37] = want;
    actual.values[37] = got;
    return mismatches(actual, expected, tolerance).empty();
  };
  EXPECT_TRUE(accepts(0.500001, 0.5));
  EXPECT_FALSE(accepts(0.50001, 0.5));
  EXPECT_FALSE(accepts(kNaN, 0.5));
  EXPECT_FALSE(accepts(0.5, kNaN));
  EXPECT_FALSE(accepts(1e38, kInfinity));
  EXPECT_FALSE(accepts(1e-10, 0));
}

}  // namespace
}  // namespace recurra::test
