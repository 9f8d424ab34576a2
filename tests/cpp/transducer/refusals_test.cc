// What the transducer's checks and queries accept and refuse.
#include <gtest/gtest.h>

#include <initializer_list>

#include "recurra/transducer.h"
#include "support/refusal.h"

namespace recurra::test {
namespace {

recurra_tensor described(recurra_dtype dtype, std::initializer_list<int64_t> shape,
                         void* data = nullptr) {
  return recurra_dense_tensor(data, dtype, static_cast<int32_t>(shape.size()), shape.begin());
}

recurra_rnnt_inputs fused_shapes(int64_t frames, int64_t vocabulary) {
  return {.joint = {described(RECURRA_FLOAT32, {8, frames, 512}),
                    described(RECURRA_FLOAT32, {8, 61, 512}), RECURRA_ACTIVATION_RELU},
          .weight = described(RECURRA_FLOAT32, {vocabulary, 512}),
          .targets = described(RECURRA_INT32, {8, 60}),
          .frame_lengths = described(RECURRA_INT32, {8}),
          .target_lengths = described(RECURRA_INT64, {8})};
}

TEST(TransducerChecks, TracingReadsNoData) {
  recurra_rnnt_inputs inputs = fused_shapes(250, 500);
  EXPECT_EQ(recurra_rnnt_check(&inputs, false), RECURRA_OK);
  EXPECT_TRUE(refused(recurra_rnnt_check(&inputs, true), RECURRA_BAD_VALUE, "null pointer"));
  inputs.weight.shape[1] = 511;
  EXPECT_TRUE(refused(recurra_rnnt_check(&inputs, false), RECURRA_BAD_SHAPE,
                      "weight is [500, 511]; expected [500, 512]"));
}

TEST(TransducerChecks, WorkspaceDoesNotGrowWithTheVocabulary) {
  const recurra_context context{.threads = 2};
  for (const recurra_pass pass : {RECURRA_PASS_TRAINING, RECURRA_PASS_BACKWARD}) {
    for (const int64_t vocabulary : {500, 5000, 5'000'000}) {
      const recurra_rnnt_inputs inputs = fused_shapes(250, vocabulary);
      size_t bytes = 0;
      ASSERT_EQ(recurra_rnnt_workspace_size(&inputs, pass, &context, &bytes), RECURRA_OK);
      EXPECT_LT(bytes, 13U << 20U) << vocabulary;
    }
  }
}

TEST(TransducerChecks, HugeSizesAreRefused) {
  size_t bytes = 0;
  for (const recurra_rnnt_inputs& inputs :
       {fused_shapes(int64_t{1} << 60, 5), fused_shapes(int64_t{1} << 52, 5),
        fused_shapes(9, int64_t{1} << 25)}) {
    EXPECT_EQ(recurra_rnnt_workspace_size(&inputs, RECURRA_PASS_BACKWARD, nullptr, &bytes),
              RECURRA_TOO_LARGE);
  }
}

TEST(TransducerChecks, RefusedCallsWriteNothing) {
  float logits[2 * 2 * 2 * 3] = {};
  float losses[2] = {7, 7};
  int32_t targets[2] = {1, 2};
  int32_t frames[2] = {2, 2};
  int32_t labels[2] = {1, 1};
  recurra_rnnt_inputs inputs{.logits = described(RECURRA_FLOAT32, {2, 2, 2, 3}, logits),
                             .targets = described(RECURRA_INT32, {2, 1}, targets),
                             .frame_lengths = described(RECURRA_INT32, {2}, frames),
                             .target_lengths = described(RECURRA_INT32, {2}, labels)};
  const recurra_rnnt_outputs outputs{described(RECURRA_FLOAT32, {2}, losses)};
  const auto forward = [&] { return recurra_rnnt_forward(&inputs, &outputs, nullptr); };
  EXPECT_TRUE(refused(forward(), RECURRA_WORKSPACE_TOO_SMALL, "workspace has 0 bytes"));
  inputs.blank = -1;
  EXPECT_TRUE(refused(forward(), RECURRA_BAD_VALUE, "utterance 1 has the label 2"));
  frames[0] = 3;
  EXPECT_TRUE(refused(forward(), RECURRA_BAD_VALUE, "utterance 0 has 3 in the frame lengths"));
  inputs.weight = inputs.logits;
  EXPECT_TRUE(refused(forward(), RECURRA_BAD_VALUE, "but so are logits"));
  EXPECT_TRUE(refused(recurra_rnnt_forward(nullptr, &outputs, nullptr), RECURRA_BAD_VALUE, "null"));
  EXPECT_EQ(losses[0] + losses[1], 14);
}

}  // namespace
}  // namespace recurra::test
