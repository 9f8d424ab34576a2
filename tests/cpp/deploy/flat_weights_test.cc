// Flat buffers, against layouts written out in full from the vendors' descriptions.
#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "recurra/weights.h"
#include "support/refusal.h"

namespace recurra::test {
namespace {

// Each gate of each tensor is one number, so the buffer counts 0 to 23 in cuDNN's order.
class FlatWeights : public testing::Test {
 protected:
  static constexpr int64_t kSize = 24;
  static constexpr recurra_flat_layout kCudnn{RECURRA_SYSTEM_CUDNN};
  static constexpr recurra_flat_layout kMiopen{RECURRA_SYSTEM_MIOPEN};

  FlatWeights() { std::iota(values.begin(), values.end(), 0.0F); }

  recurra_rnn_desc desc{.cell = RECURRA_GRU,
                        .dtype = RECURRA_FLOAT32,
                        .direction = RECURRA_BIDIRECTIONAL,
                        .input_size = 1,
                        .hidden_size = 1,
                        .num_layers = 1};
  std::vector<float> values = std::vector<float>(kSize);
  recurra_tensor flat = recurra_dense_tensor(values.data(), RECURRA_FLOAT32, 1, &kSize);
  recurra_rnn_weights views[2]{};
};

TEST_F(FlatWeights, ViewsOfCudnnServeAsWeights) {
  ASSERT_EQ(recurra_flat_views(&desc, kCudnn, &flat, views), RECURRA_OK);
  EXPECT_EQ(views[0].weight_hh.data, &values[3]);
  EXPECT_EQ(views[1].weight_ih.data, &values[6]);
  EXPECT_EQ(views[0].bias_ih.data, &values[12]);
  EXPECT_EQ(views[1].bias_hh.data, &values[21]);
  const int64_t shape[] = {1, 1, 1};
  const recurra_rnn_inputs inputs{
      .input = recurra_dense_tensor(values.data(), RECURRA_FLOAT32, 3, shape), .weights = views};
  EXPECT_EQ(recurra_rnn_check(&desc, &inputs, true, nullptr), RECURRA_OK);
}

TEST_F(FlatWeights, MiopenInterleavesDirectionsAndSwapsGates) {
  std::vector<float> converted(kSize);
  const recurra_tensor target = recurra_dense_tensor(converted.data(), RECURRA_FLOAT32, 1, &kSize);
  ASSERT_EQ(recurra_flat_convert(&desc, kCudnn, &flat, kMiopen, &target), RECURRA_OK);
  EXPECT_EQ(converted, (std::vector<float>{1,  0,  2,  7,  6,  8,  4,  3,  5,  10, 9,  11,
                                           13, 12, 14, 19, 18, 20, 16, 15, 17, 22, 21, 23}));
}

TEST_F(FlatWeights, Refusals) {
  EXPECT_TRUE(refused(recurra_flat_views(&desc, kMiopen, &flat, views), RECURRA_BAD_VALUE,
                      "call recurra_flat_convert first"));
  EXPECT_TRUE(refused(recurra_flat_views(&desc, {.no_bias = true}, &flat, views), RECURRA_BAD_SHAPE,
                      "flat is [24]; expected [12]"));
  EXPECT_TRUE(refused(recurra_flat_views(&desc, {RECURRA_SYSTEM_ONNX}, &flat, views),
                      RECURRA_BAD_VALUE, "ONNX has no flat buffer"));
  EXPECT_TRUE(refused(recurra_flat_convert(&desc, kCudnn, &flat, kMiopen, &flat), RECURRA_BAD_VALUE,
                      "overlap"));
}

}  // namespace
}  // namespace recurra::test
