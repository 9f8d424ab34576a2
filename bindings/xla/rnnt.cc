#include <functional>

#include "launch.h"
#include "python/choice.h"
#include "recurra/transducer.h"

namespace recurra::xla {
namespace {

// The inputs have logits, or else the joint's tensors and a weight.
enum Number : size_t {
  kLosses = 1,
  kLogits,
  kEncoded,
  kPredicted,
  kWeight,
  kBias,
  kDropoutSeeds,
  kTargets,
  kFrameLengths,
  kTargetLengths,
};

recurra_activation activation_named(std::string_view name) {
  return python::choose<recurra_activation>("activation", name,
                                            {{"none", RECURRA_ACTIVATION_NONE},
                                             {"relu", RECURRA_ACTIVATION_RELU},
                                             {"tanh", RECURRA_ACTIVATION_TANH}});
}

class Problem {
 public:
  Problem(const Attributes& attributes, const Slots& slots)
      : slots_(slots),
        inputs_{.logits = slots.value(kLogits),
                .normalized = attributes.integer("normalized") != 0,
                .clamp = attributes.real("clamp"),
                .joint = {.encoded = slots.value(kEncoded),
                          .predicted = slots.value(kPredicted),
                          .activation = activation_named(attributes.text("activation")),
                          .dropout = attributes.real("dropout"),
                          .dropout_seeds = slots.value(kDropoutSeeds)},
                .weight = slots.value(kWeight),
                .bias = slots.value(kBias),
                .targets = slots.value(kTargets),
                .frame_lengths = slots.value(kFrameLengths),
                .target_lengths = slots.value(kTargetLengths),
                .blank = attributes.integer("blank"),
                .fastemit_lambda = attributes.real("fastemit_lambda")} {
    python::check(recurra_rnnt_check(&inputs_, false));
  }

  static int64_t reserve_width() { return RECURRA_RNNT_RESERVE_WIDTH; }

  void forward(Platform& platform) const {
    const recurra_rnnt_outputs outputs{.losses = slots_.value(kLosses),
                                       .reserve = slots_.reserve()};
    const recurra_pass pass = forward_pass(outputs.reserve);
    launch(platform, std::bind_front(recurra_rnnt_workspace_size, &inputs_, pass),
           std::bind_front(recurra_rnnt_forward, &inputs_, &outputs));
  }

  void backward(Platform& platform) const {
    const recurra_rnnt_gradients gradients{.reserve = slots_.reserve(),
                                           .grad_losses = slots_.gradient(kLosses),
                                           .grad_logits = slots_.gradient(kLogits),
                                           .grad_encoded = slots_.gradient(kEncoded),
                                           .grad_predicted = slots_.gradient(kPredicted),
                                           .grad_weight = slots_.gradient(kWeight),
                                           .grad_bias = slots_.gradient(kBias)};
    launch(platform, std::bind_front(recurra_rnnt_workspace_size, &inputs_, RECURRA_PASS_BACKWARD),
           std::bind_front(recurra_rnnt_backward, &inputs_, &gradients));
  }

 private:
  const Slots& slots_;
  recurra_rnnt_inputs inputs_;
};

}  // namespace

constinit const Operation kRnnt = Operation::of<Problem>();

}  // namespace recurra::xla
