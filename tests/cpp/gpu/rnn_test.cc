// What is particular to recurrent layers on a GPU. The tests of values are those of the CPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "gpu/targets.h"
#include "rnn/assertions.h"
#include "rnn/call.h"
#include "support/refusal.h"

namespace recurra::test {
namespace {

// Rounded operands can move a sum across a corner of the ReLU or the clamp, so those are left out.
TEST(GpuRnn, RoundedOperands) {
  int cases = 0;
  for (uint64_t seed = 1000; cases < 60; ++seed) {
    const RnnCase test = random_case(seed);
    if (test.cell == RECURRA_RNN_RELU || test.cell_max > 0 || test.dtype == RECURRA_FLOAT64)
      continue;
    Random random(seed);
    const auto precision =
        test.dtype == RECURRA_FLOAT32 ? RECURRA_PRECISION_TF32 : RECURRA_PRECISION_NATIVE;
    ASSERT_TRUE(
        matches_reference(test, {with_precision(random_targets(random).front(), precision)}));
    ++cases;
  }
}

// Widths of whole 16-byte rows, so that the products take the caller's tensors as they are.
TEST(GpuRnn, TensorsInPlace) {
  for (const recurra_dtype dtype : kEveryType) {
    for (const recurra_layout layout : kEveryLayout) {
      for (const int64_t batch : {1, 5}) {
        ASSERT_TRUE(matches_reference(
            {.dtype = dtype,
             .input_size = 8,
             .hidden_size = 16,
             .layers = 2,
             .projection = 8,
             .batch = batch,
             .layout = layout,
             .ragged = layout == RECURRA_PACKED},
            {with_precision(gpu_target(0, {.chunk_rows = 10}), RECURRA_PRECISION_NATIVE)}));
      }
    }
  }
}

TEST(GpuRnn, StacksDeeperThanAWave) {
  ASSERT_TRUE(matches_reference({.cell = RECURRA_GRU,
                                 .input_size = 9,
                                 .hidden_size = 5,
                                 .layers = 6,
                                 .dropout = 0.2,
                                 .ragged = true},
                                forced_targets()));
}

TEST(GpuRnn, InputWithoutFeatures) { ASSERT_TRUE(matches_reference({.input_size = 0})); }

TEST(GpuRnn, PackedStepsBeyondOneLaunchsTable) {
  ASSERT_TRUE(matches_reference({.cell = RECURRA_RNN_TANH,
                                 .input_size = 2,
                                 .hidden_size = 3,
                                 .layers = 2,
                                 .dropout = 0.3,
                                 .steps = 300,
                                 .layout = RECURRA_PACKED,
                                 .lengths = {300, 257, 40}},
                                {gpu_target(0, {.chunk_rows = 1000})}));
}

TEST(GpuRnn, BatchBeyondAGridAxis) {
  ASSERT_TRUE(matches_reference(
      {.cell = RECURRA_RNN_TANH, .input_size = 1, .hidden_size = 2, .steps = 1, .batch = 70'000},
      {gpu_target()}));
}

TEST(GpuRnn, ReserveServesTheCpusBackward) {
  for (const recurra_cell cell : kEveryCell) {
    const RnnTester tester(
        {.cell = cell, .direction = RECURRA_BIDIRECTIONAL, .layers = 2, .dropout = 0.25});
    const Target gpu = gpu_target();
    RnnCall on_gpu(tester.test(), tester.problem(), gpu);
    RnnCall on_cpu(tester.test(), tester.problem());
    on_gpu.run(RECURRA_PASS_TRAINING);
    on_cpu.prepare(RECURRA_PASS_TRAINING);
    const recurra_tensor& reserve = on_cpu.outputs.reserve;
    gpu.memory.copy(static_cast<std::byte*>(reserve.data),
                    static_cast<std::byte*>(on_gpu.outputs.reserve.data),
                    reserve.shape[0] * reserve.strides[0] * sizeof(float));
    on_cpu.collect();
    const Arrays expected = reference_rnn(tester.problem(), true).results;
    for (const auto& [name, array] : on_cpu.run(RECURRA_PASS_BACKWARD)) {
      EXPECT_EQ(mismatches(array, expected.at(name), tolerance_of(RECURRA_FLOAT32)), "") << name;
    }
  }
}

TEST(GpuRnn, ALengthOutOfRangeSpoilsItsSequenceAlone) {
  const RnnTester tester({.direction = RECURRA_BIDIRECTIONAL, .lengths = {4, 5, 2}});
  const Target gpu = gpu_target();
  const Array expected =
      RnnCall(tester.test(), tester.problem(), gpu).run(RECURRA_PASS_INFERENCE).at("output");
  for (const int64_t length : {int64_t{-1}, int64_t{6}, INT64_MAX, INT64_MIN}) {
    RnnCall call(tester.test(), tester.problem(), gpu);
    Array lengths({3});
    const Tensor given(gpu.memory, lengths, {RECURRA_INT64});
    const std::vector<int64_t> values{4, length, 2};
    gpu.memory.copy(static_cast<std::byte*>(given.view().data),
                    reinterpret_cast<const std::byte*>(values.data()), 3 * sizeof(int64_t));
    call.inputs.lengths = given.view();
    Array spoiled = expected;
    for (int64_t step = 0; step < 5; ++step)
      std::fill_n(spoiled.row(step, 1), spoiled.row_size(), kNaN);
    EXPECT_EQ(mismatches(call.run(RECURRA_PASS_TRAINING).at("output"), spoiled, {}), "") << length;
    EXPECT_TRUE(std::isnan(*call.run(RECURRA_PASS_BACKWARD).at("grad_input").row(0, 1)));
  }
}

TEST(GpuRnn, BadContextsAreRefused) {
  const RnnTester tester({});
  const auto refuses = [&](recurra_status status, const char* words, void (*mistake)(RnnCall&)) {
    RnnCall call(tester.test(), tester.problem(), gpu_target());
    call.prepare(RECURRA_PASS_TRAINING);
    mistake(call);
    EXPECT_TRUE(refused(call.execute(), status, words));
    EXPECT_TRUE(call.results_unchanged()) << words;
  };
  refuses(RECURRA_WORKSPACE_TOO_SMALL, "workspace",
          [](RnnCall& c) { --c.context.workspace_bytes; });
  refuses(RECURRA_BAD_VALUE, "streams is -1", [](RnnCall& c) { c.context.gpu_plan.streams = -1; });
  refuses(RECURRA_BAD_VALUE, "precision is 9",
          [](RnnCall& c) { c.context.precision = std::bit_cast<recurra_precision>(9); });
  const char* text = nullptr;
  EXPECT_TRUE(refused(recurra_gpu_describe({gpu::vendor::kDeviceType, 99}, &text),
                      RECURRA_BAD_DEVICE, "index is 99"));
}

TEST(GpuRnn, ExtremeSizesGiveASizeOrARefusal) {
  Random random(1);
  const auto extreme = [&] {
    return random.pick<int64_t>({0, 1, 3, INT32_MAX, 1LL << 45, INT64_MAX});
  };
  const auto width = [&] { return random.pick<int64_t>({1, 100, 1 << 24}); };
  for (int trial = 0; trial < 500; ++trial) {
    const recurra_rnn_desc desc{RECURRA_LSTM, RECURRA_FLOAT16, RECURRA_FORWARD, width(), width(), 3,
                                width()};
    const Target target = random_targets(random).front();
    const recurra_rnn_shape shape{target.memory.device, extreme(), extreme()};
    size_t bytes = 0;
    const recurra_status status = recurra_rnn_workspace_size(
        &desc, &shape, kEveryPass.at(trial % 3), &target.context, &bytes);
    ASSERT_TRUE(status == RECURRA_OK || status == RECURRA_TOO_LARGE) << recurra_last_error();
  }
}

}  // namespace
}  // namespace recurra::test
