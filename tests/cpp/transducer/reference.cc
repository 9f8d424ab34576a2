#include "transducer/reference.h"

#include <algorithm>
#include <cmath>

namespace recurra::test {
namespace {

double log_of_sum(double a, double b) {
  if (std::min(a, b) == -kInfinity) return std::max(a, b);
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

class TransducerReference {
 public:
  TransducerReference(const TransducerCase& test, const Arrays& arguments, const Array& kept)
      : test_(test), given_(arguments), kept_(kept) {}

  Arrays run() {
    if (test_.operation == Operation::kLoss) {
      results_["grad_logits"] = loss(given_.at("logits"));
      return results_;
    }
    Array slope(test_.node_shape(test_.width));
    const Array joint = join(slope);
    if (test_.operation == Operation::kJoint) {
      results_["output"] = joint;
      unjoin(slope, given_.at("grad_output"));
    } else {
      unjoin(slope, unproject(joint, loss(project(joint))));
      results_.erase("mask");
    }
    return results_;
  }

 private:
  // Calls body(b, t, u, feature, index) for each element of the joint.
  template <class Body>
  void for_each_feature(const Body& body) const {
    test_.for_each_node([&](int64_t b, int64_t t, int64_t u) {
      const int64_t first = test_.row(b, t, u) * test_.width;
      for (int64_t j = 0; j < test_.width; ++j) body(b, t, u, j, first + j);
    });
  }

  // Calls body(logit index, joint index, weight index) for each product of the output layer.
  template <class Body>
  void for_each_product(const Body& body) const {
    for_each_feature([&](int64_t, int64_t, int64_t, int64_t j, int64_t index) {
      const int64_t first = index / test_.width * test_.vocabulary;
      for (int64_t v = 0; v < test_.vocabulary; ++v) body(first + v, index, v * test_.width + j);
    });
  }

  Array join(Array& slope) {
    Array joint(slope.shape, -1);
    Array& mask = results_["mask"] = Array(slope.shape);
    const Array& encoded = given_.at("encoded");
    const Array& predicted = given_.at("predicted");
    for_each_feature([&](int64_t b, int64_t t, int64_t u, int64_t j, int64_t index) {
      const double sum = encoded.row(b, t)[j] + predicted.row(b, u)[j];
      const bool is_tanh = test_.activation == RECURRA_ACTIVATION_TANH;
      const bool passes = test_.activation != RECURRA_ACTIVATION_RELU || sum > 0;
      mask.values[index] = passes ? kept_.values[index] : 0;
      const double scale = mask.values[index] / (1 - test_.dropout);
      joint.values[index] = scale * (is_tanh ? std::tanh(sum) : sum);
      slope.values[index] = is_tanh ? scale / std::pow(std::cosh(sum), 2) : scale;
    });
    return joint;
  }

  void unjoin(const Array& slope, const Array& grad) {
    Array& encoded = results_["grad_encoded"] = Array(given_.at("encoded").shape);
    Array& predicted = results_["grad_predicted"] = Array(given_.at("predicted").shape);
    for_each_feature([&](int64_t b, int64_t t, int64_t u, int64_t j, int64_t index) {
      encoded.row(b, t)[j] += slope.values[index] * grad.values[index];
      predicted.row(b, u)[j] += slope.values[index] * grad.values[index];
    });
  }

  Array project(const Array& joint) const {
    Array logits(test_.node_shape(test_.vocabulary));
    const std::vector<double>& bias = given_.at("bias").values;
    const std::vector<double>& weight = given_.at("weight").values;
    for (size_t index = 0; index < logits.values.size(); ++index) {
      logits.values[index] = bias[index % bias.size()];
    }
    for_each_product([&](int64_t logit, int64_t feature, int64_t entry) {
      logits.values[logit] += joint.values[feature] * weight[entry];
    });
    return logits;
  }

  Array unproject(const Array& joint, const Array& grad) {
    const Array& weight = given_.at("weight");
    Array grad_joint(joint.shape);
    Array& grad_weight = results_["grad_weight"] = Array(weight.shape);
    Array& grad_bias = results_["grad_bias"] = Array({test_.vocabulary});
    for (size_t index = 0; index < grad.values.size(); ++index) {
      grad_bias.values[index % grad_bias.values.size()] += grad.values[index];
    }
    for_each_product([&](int64_t logit, int64_t feature, int64_t entry) {
      grad_joint.values[feature] += grad.values[logit] * weight.values[entry];
      grad_weight.values[entry] += grad.values[logit] * joint.values[feature];
    });
    return grad_joint;
  }

  int64_t logit_index(int64_t b, int64_t t, int64_t u, int64_t token) const {
    return test_.row(b, t, u) * test_.vocabulary + token;
  }
  int64_t label(int64_t b, int64_t u) const {
    return static_cast<int64_t>(*given_.at("targets").row(b, u));
  }

  Array normalize(Array log_probs) const {
    test_.for_each_node([&](int64_t b, int64_t t, int64_t u) {
      double* row = &log_probs.values[logit_index(b, t, u, 0)];
      double total = 0;
      for (int64_t v = 0; v < test_.vocabulary; ++v) total += std::exp(row[v]);
      const double log_total = test_.normalized ? 0 : std::log(total);
      for (int64_t v = 0; v < test_.vocabulary; ++v) row[v] -= log_total;
    });
    return log_probs;
  }

  // Returns the gradient of the logits.
  Array loss(const Array& logits) {
    const Array log_probs = normalize(logits);
    Array& alpha = results_["alpha"] = Array(test_.lattice_shape(), -kInfinity);
    Array& beta = results_["beta"] = alpha;
    Array& losses = results_["losses"] = Array({test_.batch_size()});
    const auto stay = [&](int64_t b, int64_t t, int64_t u) {
      return log_probs.values[logit_index(b, t, u, test_.blank)];
    };
    const auto emit = [&](int64_t b, int64_t t, int64_t u) {
      return log_probs.values[logit_index(b, t, u, label(b, u))];
    };
    const auto after_stay = [&](int64_t b, int64_t t, int64_t u) {
      if (t + 1 < test_.frames[b]) return stay(b, t, u) + beta.row(b, t + 1)[u];
      return u == test_.labels[b] ? stay(b, t, u) : -kInfinity;
    };
    const auto after_emit = [&](int64_t b, int64_t t, int64_t u) {
      return u < test_.labels[b] ? emit(b, t, u) + beta.row(b, t)[u + 1] : -kInfinity;
    };
    test_.for_each_node([&](int64_t b, int64_t t, int64_t u) {
      double reach = t == 0 && u == 0 ? 0 : -kInfinity;
      if (t > 0) reach = alpha.row(b, t - 1)[u] + stay(b, t - 1, u);
      if (u > 0) reach = log_of_sum(reach, alpha.row(b, t)[u - 1] + emit(b, t, u - 1));
      alpha.row(b, t)[u] = reach;
      t = test_.frames[b] - 1 - t;
      u = test_.labels[b] - u;
      beta.row(b, t)[u] = log_of_sum(after_stay(b, t, u), after_emit(b, t, u));
      losses.values[b] = -beta.row(b, t)[u];
    });

    Array grad(log_probs.shape);
    test_.for_each_node([&](int64_t b, int64_t t, int64_t u) {
      const double before = alpha.row(b, t)[u] + losses.values[b];
      const double stays = std::exp(before + after_stay(b, t, u));
      const double emits = std::exp(before + after_emit(b, t, u)) * (1 + test_.fastemit_lambda);
      const int64_t first = logit_index(b, t, u, 0);
      double* row = &grad.values[first];
      for (int64_t v = 0; v < test_.vocabulary && !test_.normalized; ++v) {
        row[v] = std::exp(log_probs.values[first + v]) * (stays + emits);
      }
      row[test_.blank] -= stays;
      if (u < test_.labels[b]) row[label(b, u)] -= emits;
      const double bound = test_.clamp > 0 ? test_.clamp : kInfinity;
      const double scale = given_.at("grad_losses").values[b];
      for (int64_t v = 0; v < test_.vocabulary; ++v) {
        row[v] = std::clamp(row[v], -bound, bound) * scale;
      }
    });
    return grad;
  }

  const TransducerCase& test_;
  const Arrays& given_;
  const Array& kept_;
  Arrays results_;
};

}  // namespace

Arrays transducer_reference(const TransducerCase& test, const Arrays& arguments,
                            const Array& kept) {
  return TransducerReference(test, arguments, kept).run();
}

}  // namespace recurra::test
