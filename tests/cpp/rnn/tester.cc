#include "rnn/tester.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <exception>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "rnn/call.h"
#include "support/dtype.h"
#include "support/text.h"

namespace recurra::test {
namespace {

constexpr std::array kPassNames{"inference", "training", "backward"};

void add_dropout_masks(RnnProblem& problem) {
  if (!problem.arguments.contains("dropout_seeds")) return;
  for (int64_t layer = 0; layer + 1 < problem.desc.num_layers; ++layer) {
    problem.arguments[indexed("dropout_scale", layer)] =
        probe_dropout(problem.desc.dropout, problem.arguments.at("dropout_seeds"), layer,
                      problem.steps, problem.directions() * problem.output_size());
  }
}

std::string planner_choice(const RnnCall& call, recurra_pass pass) {
  recurra_rnn_shape shape{};
  const char* line = "none";
  if (recurra_rnn_check(&call.desc, &call.inputs, true, &shape) == RECURRA_OK) {
    recurra_rnn_describe_plan(&call.desc, &shape, pass, &call.context, &line);
  }
  return line;
}

}  // namespace

RnnTester::RnnTester(RnnCase test) : test_(std::move(test)) {
  Random random(test_.seed);
  const double rounding_error = tolerance_of(test_.dtype).arithmetic;
  for (int attempt = 0; attempt < 100; ++attempt) {
    problem_ = draw_problem(test_, random);
    add_dropout_masks(problem_);
    expected_ = reference_rnn(problem_, !test_.inference_only);
    if (test_.inference_only || expected_.corner_distance > rounding_error) return;
  }
  throw std::runtime_error("every draw touches a corner, so shrink the case: " + describe(test_));
}

RnnTester::RnnTester(RnnCase test, RnnProblem problem)
    : test_(std::move(test)), problem_(std::move(problem)) {
  add_dropout_masks(problem_);
  expected_ = reference_rnn(problem_, !test_.inference_only);
}

std::string RnnTester::fault(const Target& target) const {
  RnnCall call(test_, problem_, target, Guard::kAfter);
  RnnCall repeat(test_, problem_, target, Guard::kBefore);
  for (const recurra_pass pass :
       {RECURRA_PASS_INFERENCE, RECURRA_PASS_TRAINING, RECURRA_PASS_BACKWARD}) {
    try {
      const Arrays results = call.run(pass);
      judge(results, repeat.run(pass), target);
    } catch (const std::exception& error) {
      return text("\n  case: ", describe(test_), "\n  target: ", describe(target),
                  "\n  plan: ", planner_choice(call, pass), "\n  ", kPassNames.at(pass), ": ",
                  error.what());
    }
    if (test_.inference_only) break;
  }
  return "";
}

void RnnTester::judge(const Arrays& results, const Arrays& repeat, const Target& target) const {
  const double rows = std::accumulate(problem_.lengths.begin(), problem_.lengths.end(), 0.0);
  std::string faults;
  for (const auto& [name, array] : results) {
    Tolerance tolerance = tolerance_of(type_of(test_, name));
    tolerance.arithmetic += kOperandEpsilons * operand_epsilon(target, test_.dtype);
    // A weight's gradient sums one term of either sign for every valid step.
    if (without_index(name) != name) tolerance.typical_term = std::sqrt(rows);
    const std::string wrong = mismatches(array, expected_.results.at(name), tolerance);
    if (!wrong.empty()) faults += text("\n   ", name, ": ", wrong);
    if (!same_bits(array, repeat.at(name))) faults += text("\n   ", name, " differs between runs");
  }
  if (!faults.empty()) throw std::runtime_error(faults);
}

Array probe_dropout(double probability, const Array& seeds, int64_t layer, int64_t steps,
                    int64_t width, const Target& target) {
  const RnnCase probe{.cell = RECURRA_RNN_RELU,
                      .input_size = 1,
                      .hidden_size = width,
                      .layers = layer + 2,
                      .dropout = probability,
                      .steps = steps,
                      .batch = seeds.shape[0],
                      .absent = {"h_0", "bias_ih", "bias_hh"},
                      .inference_only = true};
  Random unused(0);
  RnnProblem problem = draw_problem(probe, unused);
  for (auto& [name, array] : problem.arguments) std::ranges::fill(array.values, 0);
  problem.arguments["dropout_seeds"] = seeds;
  problem.arguments[indexed("bias_ih", layer)] = Array({width}, 1);
  Array& identity = problem.arguments.at(indexed("weight_ih", layer + 1));
  for (int64_t j = 0; j < width; ++j) *identity.row(j, j) = 1;

  Array scales = RnnCall(probe, problem, target).run(RECURRA_PASS_INFERENCE).at("output");
  for (double& scale : scales.values) {
    if (scale == 0) continue;
    if (!(std::abs(scale * (1 - probability) - 1) <= epsilon(RECURRA_FLOAT32))) {
      throw std::runtime_error(text("dropout of ", probability, " scales by ", scale));
    }
    scale = 1 / (1 - probability);
  }
  return scales;
}

}  // namespace recurra::test
