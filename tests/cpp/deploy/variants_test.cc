// The inference-only cells, against ONNX's equations in float64.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "rnn/assertions.h"
#include "rnn/call.h"
#include "support/refusal.h"

namespace recurra::test {
namespace {

double activate(const recurra_cell_activation& given, recurra_cell_activation_kind usual, double x,
                double clip) {
  if (clip > 0) x = std::clamp(x, -clip, clip);
  switch (given.kind == RECURRA_CELL_USUAL ? usual : given.kind) {
    case RECURRA_CELL_SIGMOID:
      return 1 / (1 + std::exp(-x));
    case RECURRA_CELL_TANH:
      return std::tanh(x);
    case RECURRA_CELL_RELU:
      return std::max(x, 0.0);
    default:
      return std::clamp(given.alpha * x + given.beta, 0.0, 1.0);
  }
}

// One sequence through one forward layer.
class VariantReference {
 public:
  VariantReference(const RnnProblem& problem, const Array& peephole, int64_t sequence)
      : arguments_(problem.arguments),
        cell_(problem.desc.cell),
        variant_(problem.desc.variant),
        size_(problem.desc.hidden_size),
        peephole_(peephole.values),
        h_(arguments_.at("h_0").row(0, sequence), arguments_.at("h_0").row(0, sequence + 1)),
        c_(size_) {}

  const std::vector<double>& step(const double* x) {
    x_ = x;
    std::vector<double> next(size_);
    std::vector<double> reset_h(size_);
    for (int64_t j = 0; cell_ == RECURRA_GRU && j < size_; ++j)
      reset_h[j] = gate(sum(0, j)) * h_[j];
    for (int64_t j = 0; j < size_; ++j) {
      if (cell_ == RECURRA_LSTM) {
        next[j] = lstm(j);
      } else {
        next[j] = cell_ == RECURRA_GRU ? gru(j, reset_h) : candidate(sum(0, j));
      }
    }
    return h_ = next;
  }

 private:
  double affine(const std::string& side, const double* values, int64_t gate, int64_t j) const {
    const Array& matrix = arguments_.at("weight_" + side + "[0]");
    double total = arguments_.at("bias_" + side + "[0]").values[gate * size_ + j];
    for (int64_t k = 0; k < matrix.shape[1]; ++k)
      total += *matrix.row(gate * size_ + j, k) * values[k];
    return total;
  }
  double sum(int64_t gate, int64_t j) const {
    return affine("ih", x_, gate, j) + affine("hh", h_.data(), gate, j);
  }
  double gate(double x) const {
    return activate(variant_.gate_activation, RECURRA_CELL_SIGMOID, x, variant_.clip);
  }
  double candidate(double x) const {
    return activate(variant_.candidate_activation,
                    cell_ == RECURRA_RNN_RELU ? RECURRA_CELL_RELU : RECURRA_CELL_TANH, x,
                    variant_.clip);
  }

  double lstm(int64_t j) {
    const auto peep = [&](int64_t index) {
      return variant_.peepholes ? peephole_[index * size_ + j] * c_[j] : 0;
    };
    const double i = gate(sum(0, j) + peep(0));
    const double f = variant_.coupled_gates ? 1 - i : gate(sum(1, j) + peep(1));
    c_[j] = f * c_[j] + i * candidate(sum(2, j));
    return gate(sum(3, j) + peep(2)) *
           activate(variant_.output_activation, RECURRA_CELL_TANH, c_[j], 0);
  }

  double gru(int64_t j, const std::vector<double>& reset_h) const {
    const double recurrent = variant_.reset_before
                                 ? affine("hh", reset_h.data(), 2, j)
                                 : gate(sum(0, j)) * affine("hh", h_.data(), 2, j);
    const double z = gate(sum(1, j));
    return (1 - z) * candidate(affine("ih", x_, 2, j) + recurrent) + z * h_[j];
  }

  const Arrays& arguments_;
  recurra_cell cell_;
  recurra_rnn_variant variant_;
  int64_t size_;
  std::vector<double> peephole_, h_, c_;
  const double* x_ = nullptr;
};

recurra_rnn_variant draw_variant(recurra_cell cell, Random& random) {
  const bool lstm = cell == RECURRA_LSTM;
  const auto activation = [&](bool exists) {
    const auto kind = static_cast<recurra_cell_activation_kind>(exists ? random.between(0, 4) : 0);
    return recurra_cell_activation{kind, 0.3, 0.4};
  };
  return {.reset_before = cell == RECURRA_GRU && random.chance(0.5),
          .peepholes = lstm && random.chance(0.5),
          .coupled_gates = lstm && random.chance(0.5),
          .clip = random.pick({0.0, 0.4}),
          .gate_activation = activation(lstm || cell == RECURRA_GRU),
          .candidate_activation = activation(true),
          .output_activation = activation(lstm)};
}

TEST(RnnVariants, RandomOptionsUnderRandomPlans) {
  for (uint64_t seed = 0; seed < 160; ++seed) {
    Random random(seed);
    const RnnCase test{.cell = kEveryCell[seed % 4],
                       .dtype = random.pick({RECURRA_FLOAT32, RECURRA_FLOAT64}),
                       .hidden_size = random.between(1, 40),
                       .steps = 3,
                       .ragged = true,
                       .absent = {"c_0"}};
    RnnProblem problem = draw_problem(test, random);
    problem.desc.variant = draw_variant(test.cell, random);
    Array peephole({3 * test.hidden_size});
    for (double& value : peephole.values) value = random.between(-8, 8) / 16.0;
    const Tensor placed(host_memory(), peephole, {test.dtype});

    Array expected({test.steps, test.batch, test.hidden_size});
    for (int64_t sequence = 0; sequence < test.batch; ++sequence) {
      VariantReference reference(problem, peephole, sequence);
      for (int64_t step = 0; step < problem.lengths[sequence]; ++step) {
        std::ranges::copy(reference.step(problem.arguments.at("input").row(step, sequence)),
                          expected.row(step, sequence));
      }
    }
    for (const Target& target : random_targets(random)) {
      if (target.memory.device.type != RECURRA_CPU) continue;
      RnnCall call(test, problem, target);
      if (problem.desc.variant.peepholes) call.weights[0].peephole = placed.view();
      ASSERT_EQ(mismatches(call.run(RECURRA_PASS_INFERENCE).at("output"), expected,
                           tolerance_of(test.dtype)),
                "")
          << "seed " << seed << ", " << describe(target);
    }
  }
}

TEST(RnnVariants, Refusals) {
  const RnnCase test{.cell = RECURRA_GRU};
  Random random(1);
  const RnnProblem problem = draw_problem(test, random);
  RnnCall call(test, problem);
  const auto with = [&](const recurra_rnn_variant& variant) {
    call.desc.variant = variant;
    const recurra_status status = call.execute();
    call.desc.variant = {};
    return status;
  };
  call.prepare(RECURRA_PASS_TRAINING);
  EXPECT_TRUE(refused(with({.reset_before = true}), RECURRA_UNSUPPORTED,
                      "reset_before is for inference only"));
  EXPECT_TRUE(refused(with({.peepholes = true}), RECURRA_BAD_VALUE, "peepholes is set"));
  EXPECT_TRUE(refused(with({.clip = -1}), RECURRA_BAD_VALUE, "clip is -1"));
  EXPECT_TRUE(call.results_unchanged());
  call.run(RECURRA_PASS_TRAINING);
  call.prepare(RECURRA_PASS_BACKWARD);
  EXPECT_TRUE(refused(with({.clip = 1}), RECURRA_UNSUPPORTED, "clip is for inference only"));
}

}  // namespace
}  // namespace recurra::test
