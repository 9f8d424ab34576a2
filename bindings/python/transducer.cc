// The transducer on PyTorch tensors. `tensors` and `options` are in the order of the operators in
// recurra.torch._transducer.operators. None stands for an absent tensor.
#include "recurra/transducer.h"

#include <nanobind/stl/string_view.h>

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "choice.h"
#include "launch.h"
#include "rnn_network.h"

namespace recurra::python {
namespace {

// Hands out a tuple's entries in turn. Braces evaluate their initialisers in order.
class Reader {
 public:
  explicit Reader(nb::tuple items) : items_(std::move(items)) {}

  nb::object next() {
    if (index_ == items_.size()) throw nb::value_error("too few tensors or options");
    return items_[index_++];
  }

  recurra_tensor tensor(const char* name) { return describe(next(), name); }
  template <class Value>
  Value value(const char* name) {
    const nb::object item = next();
    Value result{};
    if (nb::try_cast(item, result)) return result;
    throw Refusal(RECURRA_BAD_TYPE, std::string(name) + " cannot be " + nb::repr(item).c_str());
  }
  recurra_activation activation() {
    return choose<recurra_activation>("activation", value<std::string_view>("activation"),
                                      {{"relu", RECURRA_ACTIVATION_RELU},
                                       {"tanh", RECURRA_ACTIVATION_TANH},
                                       {"none", RECURRA_ACTIVATION_NONE}});
  }

 private:
  nb::tuple items_;
  size_t index_ = 0;
};

recurra_joint read_joint(Reader& tensors, Reader& options) {
  return {.encoded = tensors.tensor("encoded"),
          .predicted = tensors.tensor("predicted"),
          .activation = options.activation(),
          .dropout = options.value<double>("dropout"),
          .dropout_seeds = tensors.tensor("dropout_seeds")};
}

recurra_joint_inputs read_joint_inputs(Reader& tensors, Reader& options) {
  return {.joint = read_joint(tensors, options),
          .encoded_lengths = tensors.tensor("the frame lengths"),
          .predicted_lengths = tensors.tensor("the predictor's lengths"),
          .packed_ends = tensors.tensor("the packed offsets"),
          .packed_rows = options.value<int64_t>("packed_rows")};
}

recurra_rnnt_inputs read_rnnt_inputs(Reader& tensors, Reader& options) {
  return {.logits = tensors.tensor("logits"),
          .packed_ends = tensors.tensor("the packed offsets"),
          .packed_frames = options.value<int64_t>("packed_frames"),
          .normalized = options.value<bool>("normalized"),
          .clamp = options.value<double>("clamp"),
          .joint = read_joint(tensors, options),
          .weight = tensors.tensor("weight"),
          .bias = tensors.tensor("bias"),
          .targets = tensors.tensor("targets"),
          .frame_lengths = tensors.tensor("the frame lengths"),
          .target_lengths = tensors.tensor("the target lengths"),
          .blank = options.value<int64_t>("blank"),
          .fastemit_lambda = options.value<double>("fastemit_lambda")};
}

double elements(const recurra_tensor& tensor) {
  double count = is_present(tensor) ? 1 : 0;
  for (int axis = 0; axis < tensor.rank; ++axis) count *= static_cast<double>(tensor.shape[axis]);
  return count;
}

// An element that is only loaded, exponentiated or stored takes about as long as this many.
constexpr double kMultiplyAddsPerElement = 16;

template <class Inputs, class Results>
void run(recurra_status (*size)(const Inputs*, recurra_pass, const recurra_context*, size_t*),
         recurra_status (*call)(const Inputs*, const Results*, const recurra_context*),
         recurra_pass pass, const Inputs& inputs, const Results& results, Launch needs,
         int32_t threads) {
  const recurra_context context{.threads = threads};
  check(size(&inputs, pass, &context, &needs.workspace_bytes));
  launch(needs, context,
         [&](const recurra_context* full) { return call(&inputs, &results, full); });
}

// Allocates each gradient like its tensor, if the next of the options asks for it.
nb::list allocate_gradients(
    Reader& options, std::initializer_list<std::pair<recurra_tensor, recurra_tensor*>> pairs) {
  Reader wanted(nb::tuple(options.next()));
  nb::list results;
  for (const auto& [model, gradient] : pairs) {
    if (!wanted.value<bool>("wanted")) continue;
    if (!is_present(model)) throw Refusal(RECURRA_BAD_VALUE, "an absent tensor has no gradient");
    results.append(allocate(*gradient = model));
  }
  return results;
}

Launch joint_needs(const recurra_tensor& output) {
  return {output.device, 0, kMultiplyAddsPerElement * elements(output)};
}

nb::list joint_forward(Reader& tensors, Reader& options, int32_t threads) {
  const recurra_joint_inputs inputs = read_joint_inputs(tensors, options);
  check(recurra_joint_check(&inputs, true));
  const recurra_tensor& encoded = inputs.joint.encoded;
  const int64_t* size = encoded.shape;
  recurra_joint_outputs outputs{
      is_present(inputs.packed_ends)
          ? dense(encoded.dtype, encoded.device, {inputs.packed_rows, size[2]})
          : dense(encoded.dtype, encoded.device,
                  {size[0], size[1], inputs.joint.predicted.shape[1], size[2]})};
  nb::list results;
  results.append(allocate(outputs.output));
  if (options.value<bool>("keep_mask")) {
    outputs.mask = outputs.output;
    outputs.mask.dtype = RECURRA_BOOL;
    results.append(allocate(outputs.mask));
  }
  run(recurra_joint_workspace_size, recurra_joint_forward, RECURRA_PASS_TRAINING, inputs, outputs,
      joint_needs(outputs.output), threads);
  return results;
}

nb::list joint_backward(Reader& tensors, Reader& options, int32_t threads) {
  const recurra_joint_inputs inputs = read_joint_inputs(tensors, options);
  check(recurra_joint_check(&inputs, false));
  recurra_joint_gradients gradients{tensors.tensor("grad_output")};
  const nb::list results =
      allocate_gradients(options, {{inputs.joint.encoded, &gradients.grad_encoded},
                                   {inputs.joint.predicted, &gradients.grad_predicted}});
  run(recurra_joint_workspace_size, recurra_joint_backward, RECURRA_PASS_BACKWARD, inputs,
      gradients, joint_needs(gradients.grad_output), threads);
  return results;
}

// [B, T, U+1], in the compute type, of checked inputs.
recurra_tensor lattice_like(const recurra_rnnt_inputs& inputs) {
  const bool fused = !is_present(inputs.logits);
  const recurra_tensor& leader = fused ? inputs.joint.encoded : inputs.logits;
  recurra_tensor lattice = dense(compute_type(leader.dtype), leader.device,
                                 {inputs.targets.shape[0], leader.shape[1],
                                  fused ? inputs.joint.predicted.shape[1] : leader.shape[2]});
  if (is_present(inputs.packed_ends)) {
    lattice.shape[1] = inputs.packed_frames;
    lattice.shape[2] = inputs.targets.shape[1] + 1;
  }
  return lattice;
}

Launch rnnt_needs(const recurra_rnnt_inputs& inputs) {
  const recurra_tensor lattice = lattice_like(inputs);
  return {lattice.device, 0,
          kMultiplyAddsPerElement * elements(inputs.logits) +
              elements(lattice) * (64 * kMultiplyAddsPerElement + elements(inputs.weight))};
}

nb::list rnnt_forward(Reader& tensors, Reader& options, int32_t threads) {
  const recurra_rnnt_inputs inputs = read_rnnt_inputs(tensors, options);
  check(recurra_rnnt_check(&inputs, true));
  const recurra_tensor lattice = lattice_like(inputs);
  recurra_rnnt_outputs outputs{.losses = lattice, .reserve = lattice};
  outputs.losses.rank = 1;
  outputs.reserve.shape[outputs.reserve.rank++] = RECURRA_RNNT_RESERVE_WIDTH;
  nb::list results;
  results.append(allocate(outputs.losses));
  results.append(allocate(outputs.reserve));
  if (options.value<bool>("keep_lattice")) {
    results.append(allocate(outputs.alpha = lattice));
    results.append(allocate(outputs.beta = lattice));
  }
  run(recurra_rnnt_workspace_size, recurra_rnnt_forward, RECURRA_PASS_TRAINING, inputs, outputs,
      rnnt_needs(inputs), threads);
  return results;
}

nb::list rnnt_backward(Reader& tensors, Reader& options, int32_t threads) {
  const recurra_rnnt_inputs inputs = read_rnnt_inputs(tensors, options);
  check(recurra_rnnt_check(&inputs, false));
  recurra_rnnt_gradients gradients{.reserve = tensors.tensor("reserve"),
                                   .grad_losses = tensors.tensor("grad_losses")};
  const nb::list results =
      allocate_gradients(options, {{inputs.logits, &gradients.grad_logits},
                                   {inputs.joint.encoded, &gradients.grad_encoded},
                                   {inputs.joint.predicted, &gradients.grad_predicted},
                                   {inputs.weight, &gradients.grad_weight},
                                   {inputs.bias, &gradients.grad_bias}});
  run(recurra_rnnt_workspace_size, recurra_rnnt_backward, RECURRA_PASS_BACKWARD, inputs, gradients,
      rnnt_needs(inputs), threads);
  return results;
}

// The options end with the fields of the recurrent layers' `Network`, or None. The tensors end with
// those layers' weights.
nb::list greedy_decode(Reader& tensors, Reader& options, int32_t threads) {
  recurra_decoder_inputs inputs{
      .encoded = tensors.tensor("encoded"),
      .encoded_lengths = tensors.tensor("the frame lengths"),
      .embedding = tensors.tensor("embedding"),
      .projection_weight = tensors.tensor("projection_weight"),
      .projection_bias = tensors.tensor("projection_bias"),
      .activation = options.activation(),
      .weight = tensors.tensor("weight"),
      .bias = tensors.tensor("bias"),
      .blank = options.value<int64_t>("blank"),
      .max_symbols_per_frame = options.value<int64_t>("max_symbols_per_frame"),
      .state = {tensors.tensor("state.predicted"), tensors.tensor("state.h"),
                tensors.tensor("state.c")},
      .start_token = options.value<int64_t>("start_token")};
  const recurra_tensor& encoded = inputs.encoded;
  double multiply_adds = elements(inputs.weight);
  recurra_rnn_desc rnn{};
  std::vector<recurra_rnn_weights> weights;
  if (const auto network = options.next(); !network.is_none()) {
    rnn = read_network(nb::tuple(network)).desc;
    rnn.dtype = encoded.dtype;
    for (int64_t layer = 0; layer < rnn.num_layers; ++layer) {
      weights.push_back({tensors.tensor("weight_ih"), tensors.tensor("weight_hh"),
                         tensors.tensor("bias_ih"), tensors.tensor("bias_hh"),
                         tensors.tensor("weight_hr")});
      multiply_adds += elements(weights.back().weight_ih) + elements(weights.back().weight_hh);
    }
    inputs.rnn = &rnn;
    inputs.rnn_weights = weights.data();
  }
  check(recurra_greedy_decode_check(&inputs, true));

  const int64_t batch_size = encoded.shape[0];
  const int64_t room = encoded.shape[1] * inputs.max_symbols_per_frame;
  nb::list results;
  const auto add = [&](recurra_dtype dtype, std::initializer_list<int64_t> shape) {
    recurra_tensor result = dense(dtype, encoded.device, shape);
    results.append(allocate(result));
    return result;
  };
  const recurra_dtype compute = compute_type(encoded.dtype);
  recurra_decoder_outputs outputs{.tokens = add(RECURRA_INT64, {batch_size, room}),
                                  .frames = add(RECURRA_INT64, {batch_size, room}),
                                  .counts = add(RECURRA_INT64, {batch_size}),
                                  .state = {add(compute, {batch_size, encoded.shape[2]})}};
  if (inputs.rnn != nullptr) {
    outputs.state.h = add(compute, {rnn.num_layers, batch_size, weights[0].weight_hh.shape[1]});
  }
  if (rnn.cell == RECURRA_LSTM) {
    outputs.state.c = add(compute, {rnn.num_layers, batch_size, rnn.hidden_size});
  }
  const recurra_context context{.threads = threads};
  Launch needs{encoded.device, 0, multiply_adds * elements(outputs.tokens)};
  check(recurra_greedy_decode_workspace_size(&inputs, &context, &needs.workspace_bytes));
  launch(needs, context, [&](const recurra_context* full) {
    return recurra_greedy_decode(&inputs, &outputs, full);
  });
  return results;
}

void joint_check(Reader& tensors, Reader& options) {
  const recurra_joint_inputs inputs = read_joint_inputs(tensors, options);
  check(recurra_joint_check(&inputs, false));
}

void rnnt_check(Reader& tensors, Reader& options) {
  const recurra_rnnt_inputs inputs = read_rnnt_inputs(tensors, options);
  check(recurra_rnnt_check(&inputs, false));
}

template <auto Function, class... Rest>
auto on_tuples(nb::tuple tensors, nb::tuple options, Rest... rest) {
  Reader tensor_reader(std::move(tensors));
  Reader option_reader(std::move(options));
  return Function(tensor_reader, option_reader, rest...);
}

}  // namespace

void bind_transducer(nb::module_& module) {
  module.def("joint_check", on_tuples<joint_check>, "Checks shapes, types and options.");
  module.def("joint_forward", on_tuples<joint_forward, int32_t>, "Gives the output and any mask.");
  module.def("joint_backward", on_tuples<joint_backward, int32_t>, "Gives the wanted gradients.");
  module.def("rnnt_check", on_tuples<rnnt_check>, "Checks shapes, types and options.");
  module.def("rnnt_forward", on_tuples<rnnt_forward, int32_t>,
             "Gives the losses, the reserve, and any alpha and beta.");
  module.def("rnnt_backward", on_tuples<rnnt_backward, int32_t>, "Gives the wanted gradients.");
  module.def("greedy_decode", on_tuples<greedy_decode, int32_t>,
             "Gives the tokens, their frames, their counts, and the fields of the state.");
}

}  // namespace recurra::python
