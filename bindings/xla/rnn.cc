#include "recurra/rnn.h"

#include <functional>
#include <vector>

#include "launch.h"
#include "python/choice.h"
#include "recurra/weights.h"

namespace recurra::xla {
namespace {

using python::check;

// The weights are one flat buffer, or else five tensors for each direction of each layer.
enum Number : size_t {
  kOutput = 1,
  kFinalH,
  kFinalC,
  kInput,
  kInitialH,
  kInitialC,
  kLengths,
  kResets,
  kDropoutSeeds,
  kFlatWeights,
  kFirstWeight,
};

recurra_direction direction_named(std::string_view name) {
  if (name == "bidirectional") return RECURRA_BIDIRECTIONAL;
  return name == "reverse" ? RECURRA_REVERSE : RECURRA_FORWARD;
}

// The checked arguments that forward and backward share.
class Problem {
 public:
  Problem(const Attributes& attributes, const Slots& slots)
      : slots_(slots),
        desc_{.cell = python::cell_named(attributes.text("cell")),
              .dtype = slots.value(is_flat() ? kFlatWeights : kFirstWeight).dtype,
              .direction = direction_named(attributes.text("direction")),
              .input_size = attributes.integer("input_size"),
              .hidden_size = attributes.integer("hidden_size"),
              .num_layers = attributes.integer("num_layers"),
              .projection_size = attributes.integer("projection_size"),
              .dropout = attributes.real("dropout")} {
    check(recurra_rnn_reserve_width(&desc_, &reserve_width_));  // It bounds num_layers too.
    weights_ = weights(&Slots::value);
    inputs_ = {
        .layout = attributes.integer("time_major") != 0 ? RECURRA_TIME_MAJOR : RECURRA_BATCH_MAJOR,
        .input = slots.value(kInput),
        .weights = weights_.data(),
        .h_0 = slots.value(kInitialH),
        .c_0 = slots.value(kInitialC),
        .lengths = slots.value(kLengths),
        .resets = slots.value(kResets),
        .dropout_seeds = slots.value(kDropoutSeeds)};
    check(recurra_rnn_check(&desc_, &inputs_, false, &shape_));
  }

  [[nodiscard]] int64_t reserve_width() const { return reserve_width_; }

  void forward(Platform& platform) const {
    const recurra_rnn_outputs outputs{.output = slots_.value(kOutput),
                                      .h_n = slots_.value(kFinalH),
                                      .c_n = slots_.value(kFinalC),
                                      .reserve = slots_.reserve()};
    const recurra_pass pass = forward_pass(outputs.reserve);
    launch(platform, std::bind_front(recurra_rnn_workspace_size, &desc_, &shape_, pass),
           std::bind_front(recurra_rnn_forward, &desc_, &inputs_, &outputs));
  }

  void backward(Platform& platform) const {
    const std::vector<recurra_rnn_weights> grad_weights = weights(&Slots::gradient);
    const recurra_rnn_gradients gradients{.reserve = slots_.reserve(),
                                          .grad_output = slots_.gradient(kOutput),
                                          .grad_h_n = slots_.gradient(kFinalH),
                                          .grad_c_n = slots_.gradient(kFinalC),
                                          .grad_input = slots_.gradient(kInput),
                                          .grad_h_0 = slots_.gradient(kInitialH),
                                          .grad_c_0 = slots_.gradient(kInitialC),
                                          .grad_weights = grad_weights.data()};
    launch(platform,
           std::bind_front(recurra_rnn_workspace_size, &desc_, &shape_, RECURRA_PASS_BACKWARD),
           std::bind_front(recurra_rnn_backward, &desc_, &inputs_, &gradients));
  }

 private:
  using Side = decltype(&Slots::value);

  [[nodiscard]] bool is_flat() const { return slots_.value(kFlatWeights).dtype != RECURRA_ABSENT; }

  // The weights, or their gradients.
  [[nodiscard]] std::vector<recurra_rnn_weights> weights(Side side) const {
    const int64_t directions = desc_.direction == RECURRA_BIDIRECTIONAL ? 2 : 1;
    std::vector<recurra_rnn_weights> entries(desc_.num_layers * directions);
    const auto get = std::bind_front(side, &slots_);
    if (const recurra_tensor flat = get(kFlatWeights); flat.dtype != RECURRA_ABSENT) {
      check(recurra_flat_views(&desc_, {RECURRA_SYSTEM_CUDNN}, &flat, entries.data()));
      return entries;
    }
    size_t number = kFirstWeight;
    for (recurra_rnn_weights& entry : entries) {
      entry = {get(number++), get(number++), get(number++), get(number++), get(number++)};
    }
    return entries;
  }

  const Slots& slots_;
  recurra_rnn_desc desc_;
  int64_t reserve_width_ = 0;
  std::vector<recurra_rnn_weights> weights_;
  recurra_rnn_inputs inputs_{};
  recurra_rnn_shape shape_{};
};

}  // namespace

constinit const Operation kRnn = Operation::of<Problem>();

}  // namespace recurra::xla
