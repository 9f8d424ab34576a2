// Recurrent layers on PyTorch tensors. `tensors` holds the fields of recurra.torch's `Inputs`,
// then five weights for each direction of each layer. None stands for an absent tensor.
#include "recurra/rnn.h"

#include <array>
#include <string>
#include <vector>

#include "launch.h"
#include "rnn_network.h"

namespace recurra::python {
namespace {

template <class Owner>
struct Field {
  const char* name;
  recurra_tensor Owner::* member;
};

constexpr std::array<Field<recurra_rnn_inputs>, 7> kInputs{{
    {"input", &recurra_rnn_inputs::input},
    {"h_0", &recurra_rnn_inputs::h_0},
    {"c_0", &recurra_rnn_inputs::c_0},
    {"lengths", &recurra_rnn_inputs::lengths},
    {"batch_sizes", &recurra_rnn_inputs::batch_sizes},
    {"resets", &recurra_rnn_inputs::resets},
    {"dropout_seeds", &recurra_rnn_inputs::dropout_seeds},
}};

// These belong to the first entries of kInputs.
constexpr std::array kInputGradients{&recurra_rnn_gradients::grad_input,
                                     &recurra_rnn_gradients::grad_h_0,
                                     &recurra_rnn_gradients::grad_c_0};

constexpr std::array<Field<recurra_rnn_weights>, 5> kWeights{{
    {"weight_ih", &recurra_rnn_weights::weight_ih},
    {"weight_hh", &recurra_rnn_weights::weight_hh},
    {"bias_ih", &recurra_rnn_weights::bias_ih},
    {"bias_hh", &recurra_rnn_weights::bias_hh},
    {"weight_hr", &recurra_rnn_weights::weight_hr},
}};

// The checked arguments that forward and backward share.
class Call {
 public:
  Call(const nb::tuple& network, const nb::tuple& tensors, bool read_data)
      : network_(read_network(network)), inputs_{.layout = network_.layout} {
    read_weights(tensors);
    for (size_t index = 0; index < kInputs.size(); ++index) {
      inputs_.*kInputs[index].member = read(tensors[index], kInputs[index].name);
    }
    check(recurra_rnn_check(&network_.desc, &inputs_, read_data, &shape_));
  }

  nb::list forward(bool keep_reserve, int32_t threads) const {
    recurra_rnn_outputs outputs{};
    nb::list results;
    if (!network_.single_step) {
      outputs.output = inputs_.input;
      outputs.output.shape[outputs.output.rank - 1] = directions() * state_size();
      results.append(allocate(outputs.output));
    }
    results.append(allocate_state(inputs_.h_0, state_size(), outputs.h_n));
    if (desc().cell == RECURRA_LSTM) {
      results.append(allocate_state(inputs_.c_0, desc().hidden_size, outputs.c_n));
    }
    if (keep_reserve) results.append(allocate_reserve(outputs.reserve));
    run(keep_reserve ? RECURRA_PASS_TRAINING : RECURRA_PASS_INFERENCE, threads,
        [&](const recurra_context* context) {
          return recurra_rnn_forward(&desc(), &inputs_, &outputs, context);
        });
    return results;
  }

  nb::list backward(nb::handle reserve, const nb::tuple& grads, const nb::tuple& wanted,
                    int32_t threads) const {
    const size_t first_state = network_.single_step ? 0 : 1;
    const bool has_cell_state = desc().cell == RECURRA_LSTM;
    require_count("grads", grads, first_state + (has_cell_state ? 2 : 1));
    require_count("wanted", wanted, kInputs.size() + (weights_.size() * kWeights.size()));

    std::vector<recurra_rnn_weights> grad_weights(weights_.size());
    recurra_rnn_gradients gradients{.reserve = describe(reserve, "reserve"),
                                    .grad_h_n = read(grads[first_state], "grad_h_n"),
                                    .grad_weights = grad_weights.data()};
    if (!network_.single_step) gradients.grad_output = read(grads[0], "grad_output");
    if (has_cell_state) gradients.grad_c_n = read(grads[first_state + 1], "grad_c_n");

    nb::list results;
    for (size_t index = 0; index < wanted.size(); ++index) {
      if (nb::cast<bool>(wanted[index])) {
        results.append(allocate_gradient(index, gradients, grad_weights));
      }
    }
    run(RECURRA_PASS_BACKWARD, threads, [&](const recurra_context* context) {
      return recurra_rnn_backward(&desc(), &inputs_, &gradients, context);
    });
    return results;
  }

 private:
  [[nodiscard]] const recurra_rnn_desc& desc() const { return network_.desc; }
  [[nodiscard]] int64_t directions() const {
    return desc().direction == RECURRA_BIDIRECTIONAL ? 2 : 1;
  }
  [[nodiscard]] int64_t state_size() const {
    return desc().projection_size > 0 ? desc().projection_size : desc().hidden_size;
  }

  static void require_count(const char* name, const nb::tuple& items, size_t expected) {
    if (items.size() == expected) return;
    throw Refusal(RECURRA_BAD_VALUE, std::string(name) + " has " + std::to_string(items.size()) +
                                         " entries; expected " + std::to_string(expected));
  }

  void read_weights(const nb::tuple& tensors) {
    // The validator, which comes next, refuses a count of layers that wraps here.
    const size_t count = static_cast<size_t>(desc().num_layers) * directions();
    require_count("tensors", tensors, kInputs.size() + (count * kWeights.size()));
    weights_.resize(count);
    size_t index = kInputs.size();
    for (recurra_rnn_weights& weights : weights_) {
      for (const auto& [name, member] : kWeights) {
        weights.*member = describe(tensors[index++], name);
      }
    }
    inputs_.weights = weights_.data();
    if (count > 0 && is_present(weights_[0].weight_hh)) {
      network_.desc.dtype = weights_[0].weight_hh.dtype;
    }
  }

  // A single step's tensors lack the first axis, for time or layers, which the C API expects.
  recurra_tensor read(nb::handle tensor, const char* name) const {
    const recurra_tensor descriptor = describe(tensor, name);
    return network_.single_step ? with_leading_axis(descriptor) : descriptor;
  }

  nb::object allocate_like(const recurra_tensor& model, recurra_tensor& result) const {
    if (!network_.single_step) return allocate(result = model);
    result = dense(model.dtype, model.device, {model.shape[1], model.shape[2]});
    nb::object tensor = allocate(result);
    result = with_leading_axis(result);
    return tensor;
  }

  nb::object allocate_state(const recurra_tensor& initial, int64_t width,
                            recurra_tensor& result) const {
    if (is_present(initial)) return allocate_like(initial, result);
    const int64_t states = desc().num_layers * directions();
    return allocate_like(dense(desc().dtype, shape_.device, {states, shape_.batch_size, width}),
                         result);
  }

  nb::object allocate_reserve(recurra_tensor& reserve) const {
    reserve = with_leading_axis(inputs_.input);
    reserve.dtype = compute_type(desc().dtype);
    reserve.shape[0] = desc().num_layers;
    check(recurra_rnn_reserve_width(&desc(), &reserve.shape[reserve.rank - 1]));
    using enum HostMemory::Use;
    return allocate(reserve, is_present(inputs_.lengths) ? kSparseResult : kResult);
  }

  // For the tensor at `index` in the flat tuple.
  nb::object allocate_gradient(size_t index, recurra_rnn_gradients& gradients,
                               std::vector<recurra_rnn_weights>& grad_weights) const {
    if (index >= kInputs.size()) {
      const size_t entry = (index - kInputs.size()) / kWeights.size();
      const auto member = kWeights[(index - kInputs.size()) % kWeights.size()].member;
      recurra_tensor& gradient = grad_weights[entry].*member = weights_[entry].*member;
      if (is_present(gradient)) return allocate(gradient);
    } else if (index < kInputGradients.size() && is_present(inputs_.*kInputs[index].member)) {
      return allocate_like(inputs_.*kInputs[index].member, gradients.*kInputGradients[index]);
    }
    throw Refusal(RECURRA_BAD_VALUE, "wanted asks for the gradient of tensor " +
                                         std::to_string(index) + ", which has none");
  }

  template <class Pass>
  void run(recurra_pass pass, int32_t threads, const Pass& call) const {
    const recurra_context context{.threads = threads};
    Launch needs{.device = shape_.device,
                 .tf32_switch = network_.single_step ? Tf32Switch::kMatmul : Tf32Switch::kRnn};
    check(recurra_rnn_workspace_size(&desc(), &shape_, pass, &context, &needs.workspace_bytes));
    const auto real = [](int64_t count) { return static_cast<double>(count); };
    // The 64 stands for the gates' own arithmetic, which is most of a narrow layer's.
    needs.multiply_adds =
        real(shape_.steps) * real(shape_.batch_size) * real(desc().num_layers * directions()) *
        real(weights_[0].weight_hh.shape[0]) * real(desc().input_size + desc().hidden_size + 64);
    launch(needs, context, call);
  }

  Network network_;
  recurra_rnn_inputs inputs_;
  std::vector<recurra_rnn_weights> weights_;
  recurra_rnn_shape shape_{};
};

}  // namespace

void bind_rnn(nb::module_& module) {
  module.def(
      "rnn_check",
      [](const nb::tuple& network, const nb::tuple& tensors, bool read_data) {
        const Call checked(network, tensors, read_data);
      },
      "Checks the arguments; with `read_data`, the values of lengths and batch sizes too.");
  module.def(
      "rnn_forward",
      [](const nb::tuple& network, const nb::tuple& tensors, bool keep_reserve, int32_t threads) {
        return Call(network, tensors, true).forward(keep_reserve, threads);
      },
      "Gives those of the output, h_n, c_n and the reserve that the call has.");
  module.def(
      "rnn_backward",
      [](const nb::tuple& network, const nb::tuple& tensors, nb::handle reserve,
         const nb::tuple& grads, const nb::tuple& wanted, int32_t threads) {
        return Call(network, tensors, true).backward(reserve, grads, wanted, threads);
      },
      "From the gradients of forward's results, gives those of the wanted tensors.");
}

}  // namespace recurra::python
