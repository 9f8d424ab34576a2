// Greedy decoding against a plain loop, on every instruction set and plan.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <vector>

#include "support/dtype.h"
#include "transducer/tester.h"

namespace recurra::test {
namespace {

using Values = std::vector<double>;

// An embedding, a projected LSTM layer, a linear layer, and a ReLU joint whose blank is token 0.
class DecoderModel {
 public:
  static constexpr int64_t kBatch = 7, kFrames = 9, kCap = 2;
  static constexpr int64_t kInput = 5, kHidden = 37, kState = 18, kWidth = 33, kVocabulary = 50;

  explicit DecoderModel(recurra_dtype dtype) : dtype_(dtype) {
    Random random(5);
    const std::pair<const char*, Shape> shapes[] = {
        {"encoded", {kBatch, kFrames, kWidth}}, {"embedding", {kVocabulary, kInput}},
        {"weight_ih", {4 * kHidden, kInput}},   {"weight_hh", {4 * kHidden, kState}},
        {"weight_hr", {kState, kHidden}},       {"projection", {kWidth, kState}},
        {"weight", {kVocabulary, kWidth}},      {"bias", {kVocabulary}}};
    for (const auto& [name, shape] : shapes) {
      Array& array = arrays_[name] = Array(shape);
      for (double& value : array.values) value = rounded(dtype, random.within(0.5));
    }
    arrays_["bias"].values[0] = 1.125;
    arrays_["lengths"] = Array({kBatch});
    arrays_["lengths"].values = {9, 0, 4, 9, 1, 7, 8};
  }

  // Each utterance's tokens and frames, by turns.
  std::vector<Values> by_loop() const {
    std::vector<Values> emitted(kBatch);
    for (int64_t b = 0; b < kBatch; ++b) {
      Values h(kState);
      Values c(kHidden);
      Values predicted = predict(0, h, c);
      for (int64_t t = 0; t < static_cast<int64_t>(arrays_.at("lengths").values[b]); ++t) {
        for (int64_t symbol = 0; symbol < kCap; ++symbol) {
          const int64_t token = choose(arrays_.at("encoded").row(b, t), predicted);
          if (token == 0) break;
          emitted[b].push_back(static_cast<double>(token));
          emitted[b].push_back(static_cast<double>(t));
          predicted = predict(token, h, c);
        }
      }
    }
    return emitted;
  }

  std::vector<Values> by_library(const Target& target, Strides strides) const {
    std::deque<Tensor> tensors;
    const auto view = [&](const char* name, recurra_dtype dtype) {
      return tensors.emplace_back(target.memory, arrays_.at(name), Storage{dtype, strides}).view();
    };
    const recurra_rnn_desc rnn{.cell = RECURRA_LSTM,
                               .dtype = dtype_,
                               .input_size = kInput,
                               .hidden_size = kHidden,
                               .num_layers = 1,
                               .projection_size = kState};
    const recurra_rnn_weights weights{.weight_ih = view("weight_ih", dtype_),
                                      .weight_hh = view("weight_hh", dtype_),
                                      .weight_hr = view("weight_hr", dtype_)};
    const recurra_decoder_inputs inputs{.encoded = view("encoded", dtype_),
                                        .encoded_lengths = view("lengths", RECURRA_INT32),
                                        .embedding = view("embedding", dtype_),
                                        .rnn = &rnn,
                                        .rnn_weights = &weights,
                                        .projection_weight = view("projection", dtype_),
                                        .activation = RECURRA_ACTIVATION_RELU,
                                        .weight = view("weight", dtype_),
                                        .bias = view("bias", dtype_),
                                        .max_symbols_per_frame = kCap};
    const Storage storage{RECURRA_INT64, strides, true};
    const Tensor tokens(target.memory, Array({kBatch, kFrames * kCap}, kNaN), storage);
    const Tensor frames(target.memory, tokens.read(), storage);
    const Tensor counts(target.memory, Array({kBatch}, kNaN), storage);
    const recurra_decoder_outputs outputs{tokens.view(), frames.view(), counts.view()};
    call_with_workspace(
        target,
        [&](auto* context, size_t* bytes) {
          return recurra_greedy_decode_workspace_size(&inputs, context, bytes);
        },
        [&](auto* context) { return recurra_greedy_decode(&inputs, &outputs, context); });

    const Array results[] = {tokens.read(), frames.read(), counts.read()};
    std::vector<Values> emitted(kBatch);
    for (int64_t b = 0; b < kBatch; ++b) {
      for (int64_t index = 0; index < static_cast<int64_t>(results[2].values[b]); ++index) {
        emitted[b].push_back(*results[0].row(b, index));
        emitted[b].push_back(*results[1].row(b, index));
      }
    }
    return emitted;
  }

 private:
  Values times(const char* name, const double* x, Values sums = {}) const {
    const Array& matrix = arrays_.at(name);
    sums.resize(matrix.shape[0]);
    for (int64_t row = 0; row < matrix.shape[0]; ++row) {
      for (int64_t k = 0; k < matrix.shape[1]; ++k) sums[row] += *matrix.row(row, k) * x[k];
    }
    return sums;
  }

  Values predict(int64_t token, Values& h, Values& c) const {
    const Values sums =
        times("weight_hh", h.data(), times("weight_ih", arrays_.at("embedding").row(token, 0)));
    Values hidden(kHidden);
    for (int64_t unit = 0; unit < kHidden; ++unit) {
      const auto gate = [&](int64_t index) {
        return 1 / (1 + std::exp(-sums[index * kHidden + unit]));
      };
      c[unit] = gate(1) * c[unit] + gate(0) * std::tanh(sums[2 * kHidden + unit]);
      hidden[unit] = gate(3) * std::tanh(c[unit]);
    }
    h = times("weight_hr", hidden.data());
    return times("projection", h.data());
  }

  int64_t choose(const double* frame, Values joint) const {
    for (int64_t j = 0; j < kWidth; ++j) joint[j] = std::max(joint[j] + frame[j], 0.0);
    const Values logits = times("weight", joint.data(), arrays_.at("bias").values);
    return std::ranges::max_element(logits) - logits.begin();
  }

  recurra_dtype dtype_;
  Arrays arrays_;
};

void expect_the_loops_tokens(recurra_dtype dtype, const Targets& targets, Strides strides) {
  const DecoderModel model(dtype);
  const std::vector<Values> expected = model.by_loop();
  ASSERT_GT(expected[0].size(), 4U);
  ASSERT_LT(expected[0].size(), 2U * DecoderModel::kFrames * DecoderModel::kCap);
  for (const Target& target : targets) {
    EXPECT_EQ(model.by_library(target, strides), expected) << describe(target);
  }
}

TEST(GreedyDecode, AllTypesAndLayouts) {
  expect_the_loops_tokens(RECURRA_FLOAT32, planned_targets(), Strides::kPadded);
  expect_the_loops_tokens(RECURRA_FLOAT64, planned_targets(), Strides::kFlipped);
  expect_the_loops_tokens(RECURRA_FLOAT16, planned_targets(), Strides::kDense);
  expect_the_loops_tokens(RECURRA_BFLOAT16, planned_targets(), Strides::kTransposed);
}

TEST(TransducerLarge, DecodingUnderEveryPlan) {
  expect_the_loops_tokens(RECURRA_FLOAT32, forced_targets(), Strides::kDense);
}

}  // namespace
}  // namespace recurra::test
