#include "rnn_network.h"

#include <nanobind/stl/string_view.h>

#include <string_view>

#include "choice.h"
#include "errors.h"

namespace recurra::python {
namespace {

recurra_direction direction(bool bidirectional) {
  return bidirectional ? RECURRA_BIDIRECTIONAL : RECURRA_FORWARD;
}

int64_t reserve_width(const nb::tuple& network) {
  const recurra_rnn_desc desc = read_network(network).desc;
  int64_t width = 0;
  check(recurra_rnn_reserve_width(&desc, &width));
  return width;
}

const char* describe_plan(std::string_view cell, int64_t input_size, int64_t hidden_size,
                          int64_t num_layers, bool bidirectional, int64_t steps, int64_t batch_size,
                          std::string_view phase, std::string_view dtype, int32_t threads) {
  const recurra_rnn_desc desc{.cell = cell_named(cell),
                              .dtype = choose<recurra_dtype>("dtype", dtype,
                                                             {{"float32", RECURRA_FLOAT32},
                                                              {"float64", RECURRA_FLOAT64},
                                                              {"float16", RECURRA_FLOAT16},
                                                              {"bfloat16", RECURRA_BFLOAT16}}),
                              .direction = direction(bidirectional),
                              .input_size = input_size,
                              .hidden_size = hidden_size,
                              .num_layers = num_layers};
  const auto pass = choose<recurra_pass>("phase", phase,
                                         {{"inference", RECURRA_PASS_INFERENCE},
                                          {"training", RECURRA_PASS_TRAINING},
                                          {"backward", RECURRA_PASS_BACKWARD}});
  const recurra_rnn_shape shape{.steps = steps, .batch_size = batch_size};
  const recurra_context context{.threads = threads};
  const char* text = nullptr;
  check(recurra_rnn_describe_plan(&desc, &shape, pass, &context, &text));
  return text;
}

}  // namespace

Network read_network(const nb::tuple& fields) {
  constexpr size_t kFields = 11;
  if (fields.size() != kFields) throw nb::value_error("a network has 11 fields");
  const auto layout = nb::cast<std::string_view>(fields[10]);
  return {.desc = {.cell = cell_named(nb::cast<std::string_view>(fields[0])),
                   .dtype = RECURRA_FLOAT32,
                   .direction = direction(nb::cast<bool>(fields[4])),
                   .input_size = nb::cast<int64_t>(fields[1]),
                   .hidden_size = nb::cast<int64_t>(fields[2]),
                   .num_layers = nb::cast<int64_t>(fields[3]),
                   .projection_size = nb::cast<int64_t>(fields[5]),
                   .skip_input = nb::cast<bool>(fields[6]),
                   .cell_min = nb::cast<double>(fields[7]),
                   .cell_max = nb::cast<double>(fields[8]),
                   .dropout = nb::cast<double>(fields[9])},
          .layout = choose<recurra_layout>("layout", layout,
                                           {{"step", RECURRA_TIME_MAJOR},
                                            {"time_major", RECURRA_TIME_MAJOR},
                                            {"batch_major", RECURRA_BATCH_MAJOR},
                                            {"packed", RECURRA_PACKED}}),
          .single_step = layout == "step"};
}

void bind_rnn_network(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("rnn_reserve_width", reserve_width, "network"_a,
             "Checks the network, and gives the size of its reserve's last axis.");
  module.def("rnn_describe_plan", describe_plan, nb::kw_only(), "cell"_a, "input_size"_a,
             "hidden_size"_a, "num_layers"_a = 1, "bidirectional"_a = false, "steps"_a,
             "batch_size"_a, "phase"_a = "inference", "dtype"_a = "float32", "threads"_a = 0,
             "The CPU planner's choice, in one line.");
}

}  // namespace recurra::python
