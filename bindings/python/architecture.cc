#include "architecture.h"

#include <nanobind/stl/string_view.h>

#include <vector>

#include "choice.h"
#include "recurra/weights.h"

namespace recurra::python {
namespace {

template <class Value>
Value field(nb::handle owner, const char* name) {
  Value value{};
  if (!nb::try_cast(owner.attr(name), value)) {
    throw Refusal(RECURRA_BAD_TYPE, std::string(name) + " cannot be " +
                                        nb::repr(nb::object(owner.attr(name))).c_str());
  }
  return value;
}

recurra_cell_activation read_activation(nb::handle architecture, const char* name) {
  const nb::object given = architecture.attr(name);
  if (given.is_none()) return {};
  return {choose<recurra_cell_activation_kind>(name, field<std::string_view>(given, "kind"),
                                               {{"sigmoid", RECURRA_CELL_SIGMOID},
                                                {"tanh", RECURRA_CELL_TANH},
                                                {"relu", RECURRA_CELL_RELU},
                                                {"hard_sigmoid", RECURRA_CELL_HARD_SIGMOID}}),
          field<double>(given, "alpha"), field<double>(given, "beta")};
}

recurra_rnn_variant read_variant(nb::handle architecture) {
  return {.reset_before = field<bool>(architecture, "reset_before"),
          .peepholes = field<bool>(architecture, "peepholes"),
          .coupled_gates = field<bool>(architecture, "coupled_gates"),
          .clip = field<double>(architecture, "clip"),
          .gate_activation = read_activation(architecture, "gate_activation"),
          .candidate_activation = read_activation(architecture, "candidate_activation"),
          .output_activation = read_activation(architecture, "output_activation")};
}

recurra_system system_named(std::string_view name) {
  return choose<recurra_system>("system", name,
                                {{"torch", RECURRA_SYSTEM_CUDNN},
                                 {"cudnn", RECURRA_SYSTEM_CUDNN},
                                 {"jax", RECURRA_SYSTEM_CUDNN},
                                 {"miopen", RECURRA_SYSTEM_MIOPEN},
                                 {"onnx", RECURRA_SYSTEM_ONNX},
                                 {"keras", RECURRA_SYSTEM_KERAS},
                                 {"flax", RECURRA_SYSTEM_FLAX}});
}

const char* gate_order(std::string_view system, std::string_view cell) {
  const char* letters = nullptr;
  check(recurra_gate_order(system_named(system), cell_named(cell), &letters));
  return letters;
}

nb::tuple flat_offsets(nb::handle architecture, std::string_view system, bool bias) {
  const recurra_rnn_desc desc = read_architecture(architecture);
  const recurra_flat_layout layout{.system = system_named(system), .no_bias = !bias};
  int64_t size = 0;
  check(recurra_flat_offsets(&desc, layout, nullptr, &size));
  std::vector<recurra_flat_entry> entries(desc.num_layers *
                                          (desc.direction == RECURRA_BIDIRECTIONAL ? 2 : 1));
  check(recurra_flat_offsets(&desc, layout, entries.data(), &size));
  nb::list offsets;
  for (const auto& [weight_ih, weight_hh, bias_ih, bias_hh, weight_hr] : entries) {
    offsets.append(nb::make_tuple(weight_ih, weight_hh, bias_ih, bias_hh, weight_hr));
  }
  return nb::make_tuple(offsets, size);
}

}  // namespace

recurra_rnn_desc read_architecture(nb::handle architecture) {
  return {.cell = cell_named(field<std::string_view>(architecture, "cell")),
          .dtype = RECURRA_FLOAT32,
          .direction = choose<recurra_direction>("direction",
                                                 field<std::string_view>(architecture, "direction"),
                                                 {{"forward", RECURRA_FORWARD},
                                                  {"bidirectional", RECURRA_BIDIRECTIONAL},
                                                  {"reverse", RECURRA_REVERSE}}),
          .input_size = field<int64_t>(architecture, "input_size"),
          .hidden_size = field<int64_t>(architecture, "hidden_size"),
          .num_layers = field<int64_t>(architecture, "num_layers"),
          .projection_size = field<int64_t>(architecture, "projection_size"),
          .skip_input = field<bool>(architecture, "skip_input"),
          .cell_min = field<double>(architecture, "cell_min"),
          .cell_max = field<double>(architecture, "cell_max"),
          .variant = read_variant(architecture)};
}

void bind_architecture(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("gate_order", gate_order, "system"_a, "cell"_a,
             "A letter for each gate, in the system's order.");
  module.def("flat_offsets", flat_offsets, "architecture"_a, "system"_a, "bias"_a,
             "Where each entry's five tensors begin in a flat buffer, or -1; and its size.");
}

}  // namespace recurra::python
