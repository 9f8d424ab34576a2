#include "transducer/tester.h"

#include <algorithm>
#include <map>

#include "support/dtype.h"
#include "support/text.h"
#include "transducer/reference.h"

namespace recurra::test {
namespace {

class TransducerCall {
 public:
  TransducerCall(const TransducerCase& test, const Arrays& arguments, const Target& target)
      : test_(test), arguments_(arguments), target_(target) {}

  Arrays run() {
    test_.operation == Operation::kJoint ? run_joint() : run_loss();
    Arrays results;
    for (const auto& [name, tensor] : read_) {
      if (!tensor.unchanged()) throw std::runtime_error(text(name, " was changed"));
    }
    for (const auto& [name, tensor] : written_) {
      if (!tensor.gaps_unchanged()) throw std::runtime_error(text(name, "'s gaps were written"));
      if (name != "reserve") results[name] = tensor.read();
    }
    return results;
  }

 private:
  Storage storage(recurra_dtype dtype, bool dense_rows) const {
    return {dtype, test_.strides, dense_rows, test_.seed % 2 == 0 ? Guard::kAfter : Guard::kBefore};
  }
  recurra_tensor input(const char* name, recurra_dtype dtype) {
    return read_.try_emplace(name, target_.memory, arguments_.at(name), storage(dtype, false))
        .first->second.view();
  }
  recurra_tensor input(const char* name) { return input(name, test_.dtype); }
  recurra_tensor integers(const char* name) {
    return input(name, test_.seed % 3 == 0 ? RECURRA_INT64 : RECURRA_INT32);
  }
  recurra_tensor result(const std::string& name, const Shape& shape, recurra_dtype dtype) {
    return written_.try_emplace(name, target_.memory, Array(shape, kNaN), storage(dtype, true))
        .first->second.view();
  }
  recurra_tensor gradient(const std::string& name) {
    return result("grad_" + name, arguments_.at(name).shape, test_.dtype);
  }
  recurra_tensor packed_ends() { return test_.packed ? integers("packed_ends") : recurra_tensor{}; }

  recurra_joint joint() {
    return {input("encoded"), input("predicted"), test_.activation, test_.dropout,
            integers("dropout_seeds")};
  }

  template <class Size, class Call, class Inputs, class Results>
  void launch(Size size, Call call, recurra_pass pass, const Inputs& inputs,
              const Results& results) const {
    call_with_workspace(
        target_, [&](auto* context, size_t* bytes) { return size(&inputs, pass, context, bytes); },
        [&](auto* context) { return call(&inputs, &results, context); });
  }

  void run_joint() {
    const Shape shape = test_.node_shape(test_.width);
    const recurra_joint_inputs inputs{joint(), integers("frame_lengths"),
                                      integers("predicted_lengths"), packed_ends(), shape[0]};
    launch(recurra_joint_workspace_size, recurra_joint_forward, RECURRA_PASS_TRAINING, inputs,
           recurra_joint_outputs{result("output", shape, test_.dtype),
                                 result("mask", shape, RECURRA_BOOL)});
    launch(
        recurra_joint_workspace_size, recurra_joint_backward, RECURRA_PASS_BACKWARD, inputs,
        recurra_joint_gradients{input("grad_output"), gradient("encoded"), gradient("predicted")});
  }

  void run_loss() {
    const Shape lattice = test_.lattice_shape();
    const recurra_dtype compute = compute_type(test_.dtype);
    recurra_rnnt_inputs inputs{.packed_ends = packed_ends(),
                               .packed_frames = lattice[1],
                               .normalized = test_.normalized,
                               .clamp = test_.clamp,
                               .targets = integers("targets"),
                               .frame_lengths = integers("frame_lengths"),
                               .target_lengths = integers("target_lengths"),
                               .blank = test_.blank,
                               .fastemit_lambda = test_.fastemit_lambda};
    recurra_rnnt_gradients gradients{
        .reserve = result(
            "reserve", {lattice[0], lattice[1], lattice[2], RECURRA_RNNT_RESERVE_WIDTH}, compute),
        .grad_losses = input("grad_losses")};
    if (test_.operation == Operation::kLoss) {
      inputs.logits = input("logits");
      gradients.grad_logits = gradient("logits");
    } else {
      inputs.joint = joint();
      inputs.weight = input("weight");
      inputs.bias = input("bias");
      gradients.grad_encoded = gradient("encoded");
      gradients.grad_predicted = gradient("predicted");
      gradients.grad_weight = gradient("weight");
      gradients.grad_bias = gradient("bias");
    }
    launch(recurra_rnnt_workspace_size, recurra_rnnt_forward, RECURRA_PASS_INFERENCE, inputs,
           recurra_rnnt_outputs{.losses = result("losses", {lattice[0]}, test_.dtype),
                                .alpha = result("alpha", lattice, compute)});
    launch(recurra_rnnt_workspace_size, recurra_rnnt_forward, RECURRA_PASS_TRAINING, inputs,
           recurra_rnnt_outputs{.losses = result("training losses", {lattice[0]}, compute),
                                .reserve = gradients.reserve,
                                .beta = result("beta", lattice, compute)});
    launch(recurra_rnnt_workspace_size, recurra_rnnt_backward, RECURRA_PASS_BACKWARD, inputs,
           gradients);
  }

  const TransducerCase& test_;
  const Arrays& arguments_;
  const Target& target_;
  std::map<std::string, Tensor> read_;
  std::map<std::string, Tensor> written_;
};

// The mask is the library's own choice. The CPU's joint tells it, and every target must agree.
Array dropout_mask(TransducerCase test, Arrays arguments) {
  Array ones(test.node_shape(test.width), 1);
  if (test.dropout == 0 || test.operation == Operation::kLoss) return ones;
  test.operation = Operation::kJoint;
  test.activation = RECURRA_ACTIVATION_NONE;
  arguments["grad_output"] = ones;
  return run_transducer(test, arguments, {}).at("mask");
}

}  // namespace

Arrays run_transducer(const TransducerCase& test, const Arrays& arguments, const Target& target) {
  return TransducerCall(test, arguments, target).run();
}

std::string transducer_fault(const TransducerCase& test, const Targets& targets) {
  const Arrays arguments = draw_arguments(test);
  const Arrays expected = transducer_reference(test, arguments, dropout_mask(test, arguments));
  for (const Target& target : targets) {
    for (const auto& [name, actual] : run_transducer(test, arguments, target)) {
      const bool is_wide = name == "alpha" || name == "beta" || name == "training losses";
      Tolerance tolerance = tolerance_of(is_wide ? compute_type(test.dtype) : test.dtype);
      if (test.operation == Operation::kFusedLoss) {
        tolerance.arithmetic += kOperandEpsilons * operand_epsilon(target, test.dtype);
      }
      if (test.dtype == RECURRA_FLOAT64 && expected.contains("losses")) {
        // No wider type holds the lattice then, so every result has the rounding of the loss.
        tolerance.arithmetic *= std::max(std::ranges::max(expected.at("losses").values), 1.0);
      }
      const std::string fault =
          mismatches(actual, expected.at(name == "training losses" ? "losses" : name), tolerance);
      if (!fault.empty())
        return text(name, ": ", fault, "\n", describe(test), "\n", describe(target));
    }
  }
  return "";
}

}  // namespace recurra::test
