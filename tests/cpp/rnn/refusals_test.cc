// Bad arguments: the status, the message, untouched results, and a next call that works.
#include <gtest/gtest.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "rnn/assertions.h"
#include "rnn/call.h"
#include "support/refusal.h"

namespace recurra::test {
namespace {

struct Mistake {
  const char* words;
  void (*make)(RnnCall& call);
};

const RnnCase& ordinary_case() {
  static const RnnCase kCase{.direction = RECURRA_BIDIRECTIONAL,
                             .input_size = 7,
                             .hidden_size = 6,
                             .layers = 2,
                             .dropout = 0.5,
                             .steps = 5,
                             .lengths = {5, 2, 4},
                             .resets = 0.1};
  return kCase;
}

void expect_refusals(recurra_status status, std::initializer_list<Mistake> mistakes,
                     recurra_pass pass = RECURRA_PASS_TRAINING,
                     const RnnCase& test = ordinary_case()) {
  const RnnTester tester(test);
  for (const Mistake& mistake : mistakes) {
    RnnCall call(test, tester.problem());
    if (pass == RECURRA_PASS_BACKWARD) call.run(RECURRA_PASS_TRAINING);
    call.prepare(pass);
    mistake.make(call);
    EXPECT_TRUE(refused(call.execute(), status, mistake.words));
    EXPECT_TRUE(call.results_unchanged()) << mistake.words;
  }
  EXPECT_EQ(tester.fault({}), "");
}

void set_entry(const recurra_tensor& integers, int64_t index, int64_t value) {
  static_cast<int64_t*>(integers.data)[index] = value;
}

TEST(RnnRefusal, Network) {
  expect_refusals(
      RECURRA_BAD_VALUE,
      {
          {"cell is 9", [](RnnCall& c) { c.desc.cell = std::bit_cast<recurra_cell>(9); }},
          {"direction is -1",
           [](RnnCall& c) { c.desc.direction = std::bit_cast<recurra_direction>(-1); }},
          {"input_size is -7", [](RnnCall& c) { c.desc.input_size = -7; }},
          {"hidden_size is 0", [](RnnCall& c) { c.desc.hidden_size = 0; }},
          {"num_layers is 0", [](RnnCall& c) { c.desc.num_layers = 0; }},
          {"projection_size is -1", [](RnnCall& c) { c.desc.projection_size = -1; }},
          {"cell_min is 1", [](RnnCall& c) { c.desc.cell_min = 1; }},
          {"cell_max, nan", [](RnnCall& c) { c.desc.cell_max = kNaN; }},
          {"skip_input needs it equal", [](RnnCall& c) { c.desc.skip_input = true; }},
          {"dropout is 1.5", [](RnnCall& c) { c.desc.dropout = 1.5; }},
          {"dropout is nan", [](RnnCall& c) { c.desc.dropout = kNaN; }},
      });
  expect_refusals(
      RECURRA_TOO_LARGE,
      {
          {"hidden_size is 16777217", [](RnnCall& c) { c.desc.hidden_size = 16777217; }},
          {"num_layers is 65537", [](RnnCall& c) { c.desc.num_layers = 65537; }},
          {"too large", [](RnnCall& c) { c.inputs.input.strides[0] = INT64_MAX / 2; }},
          {"too large", [](RnnCall& c) { c.inputs.h_0.strides[1] = INT64_MIN; }},
      });
}

TEST(RnnRefusal, OptionsOfAnotherNetwork) {
  expect_refusals(
      RECURRA_BAD_VALUE,
      {
          {"only an LSTM projects", [](RnnCall& c) { c.desc.projection_size = 2; }},
          {"cell_max is set", [](RnnCall& c) { c.desc.cell_max = 1; }},
          {"c_0 is given", [](RnnCall& c) { c.inputs.c_0 = c.inputs.h_0; }},
          {"c_n is given", [](RnnCall& c) { c.outputs.c_n = c.outputs.h_n; }},
          {"weight_hr (layer 0) is given",
           [](RnnCall& c) { c.weights[0].weight_hr = c.weights[0].weight_hh; }},
          {"weight_ih (layer 0) is given", [](RnnCall& c) { c.desc.skip_input = true; }},
      },
      RECURRA_PASS_INFERENCE, {.cell = RECURRA_GRU, .input_size = 19});
}

TEST(RnnRefusal, Shapes) {
  expect_refusals(
      RECURRA_BAD_SHAPE,
      {
          {"input is [5, 3, 6]; expected [5, 3, 7]", [](RnnCall& c) { --c.inputs.input.shape[2]; }},
          {"input is [5, 3]", [](RnnCall& c) { c.inputs.input.rank = 2; }},
          {"input is of rank 99", [](RnnCall& c) { c.inputs.input.rank = 99; }},
          {"input is [-5, 3, 7]", [](RnnCall& c) { c.inputs.input.shape[0] = -5; }},
          {"h_0 is [3, 3, 6]; expected [4, 3, 6]", [](RnnCall& c) { --c.inputs.h_0.shape[0]; }},
          {"c_0 is [4, 2, 6]; expected [4, 3, 6]", [](RnnCall& c) { --c.inputs.c_0.shape[1]; }},
          {"weight_hh (layer 1) is [24, 5]; expected [24, 6]",
           [](RnnCall& c) { --c.weights[2].weight_hh.shape[1]; }},
          {"weight_ih (layer 1, reverse) is [24, 11]; expected [24, 12]",
           [](RnnCall& c) { --c.weights[3].weight_ih.shape[1]; }},
          {"bias_ih (layer 0) is [23]", [](RnnCall& c) { --c.weights[0].bias_ih.shape[0]; }},
          {"lengths is [2]; expected [3]", [](RnnCall& c) { --c.inputs.lengths.shape[0]; }},
          {"resets is [4, 3]; expected [5, 3]", [](RnnCall& c) { --c.inputs.resets.shape[0]; }},
          {"dropout_seeds is [2]", [](RnnCall& c) { --c.inputs.dropout_seeds.shape[0]; }},
          {"output is [5, 3, 11]", [](RnnCall& c) { --c.outputs.output.shape[2]; }},
          {"h_n is [4, 3, 5]", [](RnnCall& c) { --c.outputs.h_n.shape[2]; }},
          {"reserve is [1, 5, 3, ", [](RnnCall& c) { --c.outputs.reserve.shape[0]; }},
          {"output has stride 2", [](RnnCall& c) { c.outputs.output.strides[2] = 2; }},
          {"c_n has stride 0", [](RnnCall& c) { c.outputs.c_n.strides[1] = 0; }},
      });
}

TEST(RnnRefusal, Types) {
  expect_refusals(
      RECURRA_BAD_TYPE,
      {
          {"is int32", [](RnnCall& c) { c.desc.dtype = RECURRA_INT32; }},
          {"input is float16; expected float32",
           [](RnnCall& c) { c.inputs.input.dtype = RECURRA_FLOAT16; }},
          {"h_0 is float64", [](RnnCall& c) { c.inputs.h_0.dtype = RECURRA_FLOAT64; }},
          {"bias_hh (layer 0, reverse) is bfloat16",
           [](RnnCall& c) { c.weights[1].bias_hh.dtype = RECURRA_BFLOAT16; }},
          {"lengths is float32", [](RnnCall& c) { c.inputs.lengths.dtype = RECURRA_FLOAT32; }},
          {"resets is int32", [](RnnCall& c) { c.inputs.resets.dtype = RECURRA_INT32; }},
          {"output is an unknown type",
           [](RnnCall& c) { c.outputs.output.dtype = std::bit_cast<recurra_dtype>(77); }},
          {"reserve is float16", [](RnnCall& c) { c.outputs.reserve.dtype = RECURRA_FLOAT16; }},
      });
}

TEST(RnnRefusal, Devices) {
  expect_refusals(
      RECURRA_BAD_DEVICE,
      {
          {"h_0 is on cuda:1; expected cpu",
           [](RnnCall& c) { c.inputs.h_0.device = {RECURRA_CUDA, 1}; }},
          {"output is on rocm:0", [](RnnCall& c) { c.outputs.output.device.type = RECURRA_ROCM; }},
      });
}

TEST(RnnRefusal, LengthsAndPointers) {
  expect_refusals(
      RECURRA_BAD_VALUE,
      {
          {"lengths[1] is -1; expected 0 to 5",
           [](RnnCall& c) { set_entry(c.inputs.lengths, 1, -1); }},
          {"lengths[2] is 6", [](RnnCall& c) { set_entry(c.inputs.lengths, 2, 6); }},
          {"lengths[0] is 4294967297",
           [](RnnCall& c) { set_entry(c.inputs.lengths, 0, 4294967297); }},
          {"batch_sizes is given", [](RnnCall& c) { c.inputs.batch_sizes = c.inputs.lengths; }},
          {"layout is 3", [](RnnCall& c) { c.inputs.layout = std::bit_cast<recurra_layout>(3); }},
          {"input is missing", [](RnnCall& c) { c.inputs.input = {}; }},
          {"weights is null", [](RnnCall& c) { c.inputs.weights = nullptr; }},
          {"weight_hh (layer 0) is missing", [](RnnCall& c) { c.weights[0].weight_hh = {}; }},
          {"h_n has elements but a null pointer", [](RnnCall& c) { c.outputs.h_n.data = nullptr; }},
          {"c_0 is not aligned",
           [](RnnCall& c) { c.inputs.c_0.data = static_cast<std::byte*>(c.inputs.c_0.data) + 2; }},
      });
}

TEST(RnnRefusal, PackedInput) {
  expect_refusals(
      RECURRA_BAD_VALUE,
      {
          {"batch_sizes[2] is 3", [](RnnCall& c) { set_entry(c.inputs.batch_sizes, 2, 3); }},
          {"batch_sizes[2] is 0", [](RnnCall& c) { set_entry(c.inputs.batch_sizes, 2, 0); }},
          {"sums to 7; expected 6", [](RnnCall& c) { set_entry(c.inputs.batch_sizes, 2, 2); }},
          {"batch_sizes is missing", [](RnnCall& c) { c.inputs.batch_sizes = {}; }},
          {"lengths is given", [](RnnCall& c) { c.inputs.lengths = c.inputs.batch_sizes; }},
      },
      RECURRA_PASS_INFERENCE, {.steps = 3, .layout = RECURRA_PACKED, .lengths = {3, 2, 1}});
}

TEST(RnnRefusal, Gradients) {
  expect_refusals(RECURRA_BAD_VALUE,
                  {{"reserve is missing", [](RnnCall& c) { c.gradients.reserve = {}; }}},
                  RECURRA_PASS_BACKWARD);
  expect_refusals(
      RECURRA_BAD_SHAPE,
      {
          {"grad_output is [4, 3, 12]", [](RnnCall& c) { --c.gradients.grad_output.shape[0]; }},
          {"grad_c_n is [3, 3, 6]", [](RnnCall& c) { --c.gradients.grad_c_n.shape[0]; }},
          {"grad_input is [5, 3, 6]", [](RnnCall& c) { --c.gradients.grad_input.shape[2]; }},
          {"grad_h_0 has stride 0", [](RnnCall& c) { c.gradients.grad_h_0.strides[0] = 0; }},
          {"grad_weight_hh (layer 1, reverse) is [23, 6]",
           [](RnnCall& c) { --c.grad_weights[3].weight_hh.shape[0]; }},
      },
      RECURRA_PASS_BACKWARD);
}

TEST(RnnRefusal, Context) {
  for (const recurra_pass pass : kEveryPass) {
    expect_refusals(RECURRA_WORKSPACE_TOO_SMALL,
                    {{"workspace", [](RnnCall& c) { --c.context.workspace_bytes; }},
                     {"workspace", [](RnnCall& c) { c.context.workspace = nullptr; }}},
                    pass);
  }
  expect_refusals(RECURRA_BAD_VALUE,
                  {
                      {"threads is -1", [](RnnCall& c) { c.context.threads = -1; }},
                      {"cpu_plan", [](RnnCall& c) { c.context.cpu_plan.chunk_rows = -2; }},
                  });
  expect_refusals(RECURRA_UNSUPPORTED,
                  {{"mmx", [](RnnCall& c) { c.context.cpu_plan.isa = "mmx"; }}});
}

TEST(RnnRefusal, NullStructs) {
  const RnnTester tester(ordinary_case());
  RnnCall c(tester.test(), tester.problem());
  c.prepare(RECURRA_PASS_INFERENCE);
  const recurra_rnn_shape shape = c.shape();
  const auto is_null = [](recurra_status status, const char* name) {
    return refused(status, RECURRA_BAD_VALUE, std::string(name) + " is null");
  };
  constexpr recurra_pass kPass = RECURRA_PASS_INFERENCE;
  size_t bytes = 0;
  EXPECT_TRUE(is_null(recurra_rnn_forward(nullptr, &c.inputs, &c.outputs, &c.context), "desc"));
  EXPECT_TRUE(is_null(recurra_rnn_forward(&c.desc, nullptr, &c.outputs, &c.context), "inputs"));
  EXPECT_TRUE(is_null(recurra_rnn_forward(&c.desc, &c.inputs, nullptr, &c.context), "outputs"));
  EXPECT_TRUE(is_null(recurra_rnn_backward(&c.desc, &c.inputs, nullptr, &c.context), "gradients"));
  EXPECT_TRUE(is_null(recurra_rnn_check(&c.desc, nullptr, true, nullptr), "inputs"));
  EXPECT_TRUE(is_null(recurra_rnn_reserve_width(&c.desc, nullptr), "width"));
  EXPECT_TRUE(is_null(recurra_rnn_reserve_size(&c.desc, nullptr, &bytes), "shape"));
  EXPECT_TRUE(
      is_null(recurra_rnn_workspace_size(&c.desc, &shape, kPass, nullptr, nullptr), "bytes"));
  EXPECT_TRUE(is_null(recurra_rnn_describe_plan(&c.desc, &shape, kPass, nullptr, nullptr), "text"));
  EXPECT_TRUE(refused(recurra_rnn_forward(&c.desc, &c.inputs, &c.outputs, nullptr),
                      RECURRA_WORKSPACE_TOO_SMALL, "workspace"));
  EXPECT_TRUE(c.results_unchanged());
}

}  // namespace
}  // namespace recurra::test
