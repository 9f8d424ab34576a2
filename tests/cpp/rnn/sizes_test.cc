// The queries: sizes, their limits, and checks that touch no data.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "rnn/assertions.h"
#include "rnn/call.h"
#include "support/refusal.h"
#include "support/text.h"

namespace recurra::test {
namespace {

constexpr recurra_rnn_desc kSpeechModel{.cell = RECURRA_LSTM,
                                        .dtype = RECURRA_FLOAT32,
                                        .direction = RECURRA_BIDIRECTIONAL,
                                        .input_size = 128,
                                        .hidden_size = 128,
                                        .num_layers = 4};

size_t workspace_bytes(const recurra_rnn_desc& desc, const recurra_rnn_shape& shape,
                       recurra_pass pass) {
  size_t bytes = 0;
  EXPECT_EQ(recurra_rnn_workspace_size(&desc, &shape, pass, nullptr, &bytes), RECURRA_OK)
      << recurra_last_error();
  return bytes;
}

TEST(RnnSizes, PassFourGibibytes) {
  const recurra_rnn_shape shape{.steps = 600, .batch_size = 583};
  int64_t width = 0;
  size_t bytes = 0;
  ASSERT_EQ(recurra_rnn_reserve_width(&kSpeechModel, &width), RECURRA_OK);
  ASSERT_EQ(recurra_rnn_reserve_size(&kSpeechModel, &shape, &bytes), RECURRA_OK);
  EXPECT_EQ(bytes, sizeof(float) * 4 * 600 * 583 * width);
  EXPECT_GT(bytes, UINT32_MAX);
  EXPECT_GT(
      workspace_bytes(kSpeechModel, {.steps = 60'000, .batch_size = 583}, RECURRA_PASS_INFERENCE),
      UINT32_MAX);
}

TEST(RnnSizes, OverflowIsRefused) {
  size_t bytes = 7;
  for (const recurra_rnn_shape& shape : {
           recurra_rnn_shape{.steps = INT64_MAX, .batch_size = 2},
           recurra_rnn_shape{.steps = INT64_MAX, .batch_size = 1},
           recurra_rnn_shape{.steps = 1, .batch_size = INT64_MAX},
           recurra_rnn_shape{.steps = 1LL << 28, .batch_size = 1LL << 28},
           recurra_rnn_shape{.steps = 1LL << 40, .batch_size = 1LL << 40, .packed_rows = INT64_MAX},
       }) {
    EXPECT_TRUE(refused(recurra_rnn_reserve_size(&kSpeechModel, &shape, &bytes), RECURRA_TOO_LARGE,
                        "2^63"));
    for (const recurra_pass pass : {RECURRA_PASS_INFERENCE, RECURRA_PASS_BACKWARD}) {
      EXPECT_TRUE(refused(recurra_rnn_workspace_size(&kSpeechModel, &shape, pass, nullptr, &bytes),
                          RECURRA_TOO_LARGE, "2^63"));
    }
  }
  EXPECT_EQ(bytes, 7U);
}

// Mostly for UBSan, which stops at any product that overflows on the way to the answer.
TEST(RnnSizes, ExtremesGiveASizeOrARefusal) {
  Random random(1);
  const auto extreme = [&] {
    return random.pick<int64_t>({0, 1, 3, INT32_MAX, 1LL << 31, 1LL << 45, INT64_MAX});
  };
  const auto width = [&] { return random.pick<int64_t>({1, 100, 1 << 24}); };
  const auto count = [&] { return random.pick({0, 0, 1, 64, INT32_MAX}); };
  for (int trial = 0; trial < 500; ++trial) {
    recurra_rnn_desc desc = kSpeechModel;
    desc.input_size = width();
    desc.hidden_size = width();
    desc.projection_size = random.pick<int64_t>({0, width()});
    desc.num_layers = random.pick({1, 3, 1 << 16});
    const recurra_rnn_shape shape{.steps = extreme(), .batch_size = extreme()};
    const recurra_context context{.threads = count(),
                                  .cpu_plan = {nullptr, count(), count(), count(), count()}};
    size_t bytes = 0;
    const recurra_status status =
        recurra_rnn_workspace_size(&desc, &shape, kEveryPass.at(trial % 3), &context, &bytes);
    ASSERT_TRUE(status == RECURRA_OK || status == RECURRA_TOO_LARGE || status == RECURRA_BAD_VALUE)
        << recurra_last_error();
    ASSERT_LE(bytes, static_cast<size_t>(INT64_MAX));
  }
}

TEST(RnnSizes, ManyThreadsAreUsedWithoutManyCopiesOfLargeWeights) {
  constexpr recurra_rnn_desc kWide{.cell = RECURRA_LSTM,
                                   .dtype = RECURRA_FLOAT32,
                                   .input_size = 1024,
                                   .hidden_size = 1024,
                                   .num_layers = 1};
  constexpr recurra_rnn_shape kShape{.steps = 100, .batch_size = 512};
  constexpr size_t kWeightBytes = 32U << 20U;
  for (const int32_t threads : {8, 16, 64}) {
    for (const recurra_pass pass : kEveryPass) {
      const recurra_context context{.threads = threads};
      size_t bytes = 0;
      const char* plan = nullptr;
      ASSERT_EQ(recurra_rnn_workspace_size(&kWide, &kShape, pass, &context, &bytes), RECURRA_OK);
      ASSERT_EQ(recurra_rnn_describe_plan(&kWide, &kShape, pass, &context, &plan), RECURRA_OK);
      EXPECT_LT(bytes, 6 * kWeightBytes) << plan;
      EXPECT_NE(std::strstr(plan, text("threads ", threads, " ").c_str()), nullptr) << plan;
    }
  }
}

TEST(RnnSizes, BadQueriesAreRefused) {
  size_t bytes = 0;
  const recurra_rnn_shape negative{.steps = -1, .batch_size = 1};
  const recurra_rnn_shape fine{.steps = 1, .batch_size = 1};
  EXPECT_TRUE(refused(recurra_rnn_reserve_size(&kSpeechModel, &negative, &bytes), RECURRA_BAD_SHAPE,
                      "negative"));
  EXPECT_TRUE(refused(recurra_rnn_workspace_size(&kSpeechModel, &fine,
                                                 std::bit_cast<recurra_pass>(3), nullptr, &bytes),
                      RECURRA_BAD_VALUE, "pass is 3"));
}

TEST(RnnSizes, InferenceGrowsOnlyByInnerLayersOutputs) {
  constexpr int64_t kSteps = 10'000;
  constexpr int64_t kMore = 1'000'000;
  for (const int64_t batch : {1, 40}) {
    for (const int64_t layers : {1, 2, 8}) {
      recurra_rnn_desc desc = kSpeechModel;
      desc.num_layers = layers;
      const auto growth = [&](int64_t packed) {
        const auto bytes = [&](int64_t steps) {
          return workspace_bytes(desc, {{}, steps, batch, packed * steps * batch},
                                 RECURRA_PASS_INFERENCE);
        };
        return bytes(kSteps + kMore) - bytes(kSteps);
      };
      const size_t outputs = sizeof(float) * std::min<int64_t>(layers - 1, 2) * kMore * batch * 256;
      EXPECT_LE(growth(0), outputs);
      EXPECT_LE(growth(1), outputs + 8 * kMore);
    }
  }
}

TEST(RnnSizes, CheckGivesTheShapeOfEachLayout) {
  for (const recurra_layout layout : kEveryLayout) {
    const RnnTester tester({.steps = 4, .layout = layout, .lengths = {4, 2, 1}});
    RnnCall call(tester.test(), tester.problem());
    const recurra_rnn_shape shape = call.shape();
    EXPECT_EQ(shape.steps, 4);
    EXPECT_EQ(shape.batch_size, 3);
    EXPECT_EQ(shape.packed_rows, layout == RECURRA_PACKED ? 7 : 0);

    call.inputs.input.data = call.inputs.lengths.data = call.inputs.batch_sizes.data = nullptr;
    recurra_rnn_shape traced{};
    ASSERT_EQ(recurra_rnn_check(&call.desc, &call.inputs, false, &traced), RECURRA_OK);
    EXPECT_EQ(traced.batch_size, 3);
    EXPECT_EQ(traced.packed_rows, shape.packed_rows);
  }
}

}  // namespace
}  // namespace recurra::test
