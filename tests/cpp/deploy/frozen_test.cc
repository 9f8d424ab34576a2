// Frozen models and streams give the bits of the plain forward pass, which has its own reference.
#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "recurra/frozen.h"
#include "rnn/assertions.h"
#include "rnn/call.h"
#include "support/dtype.h"
#include "support/refusal.h"

namespace recurra::test {
namespace {

using Frozen = std::unique_ptr<recurra_frozen, decltype(&recurra_frozen_free)>;
using Stream = std::unique_ptr<recurra_stream, decltype(&recurra_stream_free)>;

// A case, with what the plain forward pass makes of it, and its frozen model.
struct FrozenCase {
  explicit FrozenCase(RnnCase given, Target target = {})
      : test(std::move(given)),
        random(test.seed),
        problem(draw_problem(test, random)),
        call(test, problem, target) {
    call.context.cpu_plan.weights = RECURRA_WEIGHTS_PACKED;
    expected = call.run(RECURRA_PASS_INFERENCE);
    recurra_frozen* made = nullptr;
    EXPECT_EQ(recurra_freeze(&call.desc, call.weights.data(), &made), RECURRA_OK);
    model.reset(made);
    call.prepare(RECURRA_PASS_INFERENCE);
  }

  Stream stream() const {
    recurra_stream* made = nullptr;
    EXPECT_EQ(recurra_stream_create(model.get(), test.batch, &call.context, &made), RECURRA_OK);
    return {made, recurra_stream_free};
  }

  RnnCase test;
  Random random;
  RnnProblem problem;
  RnnCall call;
  Arrays expected;
  Frozen model{nullptr, recurra_frozen_free};
};

recurra_tensor steps_of(recurra_tensor tensor, int axis, int64_t first, int64_t count) {
  tensor.data = static_cast<std::byte*>(tensor.data) +
                first * tensor.strides[axis] * element_bytes(tensor.dtype);
  tensor.shape[axis] = count;
  return tensor;
}

TEST(Frozen, RandomCasesUnderRandomPlans) {
  for (uint64_t seed = 1; seed <= 120; ++seed) {
    RnnCase test = random_case(seed);
    test.dropout = 0;
    Random random(seed);
    for (const Target& target : random_targets(random)) {
      if (target.memory.device.type != RECURRA_CPU) continue;
      FrozenCase frozen(test, target);
      RnnCall& call = frozen.call;
      const recurra_rnn_shape shape = call.shape();
      size_t bytes = 0;
      ASSERT_EQ(recurra_frozen_workspace_size(frozen.model.get(), &shape, &call.context, &bytes),
                RECURRA_OK);
      const Workspace workspace(host_memory(), bytes, 0, std::byte{0xff}, Guard::kAfter);
      workspace.lend_to(call.context);
      call.inputs.weights = nullptr;
      ASSERT_EQ(
          recurra_frozen_forward(frozen.model.get(), &call.inputs, &call.outputs, &call.context),
          RECURRA_OK)
          << recurra_last_error();
      for (const auto& [name, array] : call.collect()) {
        ASSERT_TRUE(same_bits(array, frozen.expected.at(name))) << name << ": " << describe(test);
      }
    }
  }
}

// Feeds a case through a stream in chunks of random sizes up to `longest`.
void expect_same_in_chunks(const RnnCase& test, const Target& target, int64_t longest) {
  FrozenCase frozen(test, target);
  const Stream stream = frozen.stream();
  frozen.model.reset();
  const bool batch_major = test.layout == RECURRA_BATCH_MAJOR;
  std::vector<int64_t> lengths(test.batch);
  for (int64_t first = 0, count = 0; first < test.steps; first += count) {
    count = std::min<int64_t>(frozen.random.between(0, longest), test.steps - first);
    std::ranges::transform(frozen.problem.lengths, lengths.begin(), [&](int64_t length) {
      return std::clamp<int64_t>(length - first, 0, count);
    });
    const recurra_stream_io io{
        .input = steps_of(frozen.call.inputs.input, batch_major ? 1 : 0, first, count),
        .output = steps_of(frozen.call.outputs.output, batch_major ? 1 : 0, first, count),
        .batch_major = batch_major,
        .lengths = recurra_dense_tensor(lengths.data(), RECURRA_INT64, 1, &test.batch)};
    ASSERT_EQ(recurra_stream_run(stream.get(), &io), RECURRA_OK) << recurra_last_error();
  }
  EXPECT_TRUE(same_bits(frozen.call.collect().at("output"), frozen.expected.at("output")))
      << describe(test) << '\n'
      << describe(target);
}

TEST(Stream, AnyChunksGiveTheWholeSequence) {
  Random random(1);
  for (const recurra_cell cell : kEveryCell) {
    for (const recurra_dtype dtype : kEveryType) {
      for (const Target& target : random_targets(random)) {
        if (target.memory.device.type != RECURRA_CPU) continue;
        const bool is_long = dtype == RECURRA_FLOAT32;
        expect_same_in_chunks({.cell = cell,
                               .dtype = dtype,
                               .layers = random.between(1, 3),
                               .projection = cell == RECURRA_LSTM ? random.pick({0, 5}) : 0,
                               .steps = is_long ? 500 : 12,
                               .batch = random.between(1, 7),
                               .layout = random.pick({RECURRA_TIME_MAJOR, RECURRA_BATCH_MAJOR}),
                               .ragged = random.chance(0.5),
                               .strides = std::nullopt,
                               .absent = {"h_0", "c_0"},
                               .seed = random.bits()},
                              target, is_long ? 600 : 3);
      }
    }
  }
}

TEST(Stream, RowsAreHeldResetReadAndSet) {
  const FrozenCase frozen({.input_size = 1, .hidden_size = 1, .layers = 2, .batch = 3});
  const Stream stream = frozen.stream();
  float x[3] = {1, 1, 1};
  float first[3];
  float y[3];
  ASSERT_EQ(recurra_stream_step(stream.get(), x, first), RECURRA_OK);

  const int64_t shape[] = {3, 1};
  bool hold[3] = {false, true, false};
  const recurra_stream_io io{.input = recurra_dense_tensor(x, RECURRA_FLOAT32, 2, shape),
                             .output = recurra_dense_tensor(y, RECURRA_FLOAT32, 2, shape),
                             .hold = recurra_dense_tensor(hold, RECURRA_BOOL, 1, shape)};
  ASSERT_EQ(recurra_stream_reset(stream.get(), 2), RECURRA_OK);
  ASSERT_EQ(recurra_stream_run(stream.get(), &io), RECURRA_OK);
  const float second = y[0];
  EXPECT_NE(second, first[0]);
  EXPECT_EQ(y[1], 0);
  EXPECT_EQ(y[2], first[0]);

  recurra_tensor held[2];
  recurra_tensor ahead[2];
  ASSERT_EQ(recurra_stream_state(stream.get(), 1, &held[0], &held[1]), RECURRA_OK);
  ASSERT_EQ(recurra_stream_state(stream.get(), 0, &ahead[0], &ahead[1]), RECURRA_OK);
  for (const int part : {0, 1}) {
    for (const int64_t at : {int64_t{0}, held[part].strides[0]}) {
      static_cast<float*>(ahead[part].data)[at] = static_cast<float*>(held[part].data)[at];
    }
  }
  ASSERT_EQ(recurra_stream_step(stream.get(), x, y), RECURRA_OK);
  for (const float value : y) EXPECT_EQ(value, second);
}

TEST(Stream, Refusals) {
  recurra_stream* made = nullptr;
  for (const recurra_direction direction : {RECURRA_BIDIRECTIONAL, RECURRA_REVERSE}) {
    const FrozenCase frozen({.direction = direction});
    EXPECT_TRUE(refused(recurra_stream_create(frozen.model.get(), 1, nullptr, &made),
                        RECURRA_BAD_VALUE, "starts from the end of the sequence"));
  }
  const FrozenCase frozen({});
  const auto create = [&](int64_t batch_size) {
    return recurra_stream_create(frozen.model.get(), batch_size, nullptr, &made);
  };
  EXPECT_TRUE(refused(create(-1), RECURRA_BAD_VALUE, "batch_size is -1"));
  EXPECT_TRUE(refused(create(INT64_MAX / 2), RECURRA_TOO_LARGE, "2^63"));
  EXPECT_EQ(made, nullptr);

  const Stream stream = frozen.stream();
  recurra_stream_io io{.input = frozen.call.inputs.input};
  io.input.shape[1] = 2;
  EXPECT_TRUE(refused(recurra_stream_run(stream.get(), &io), RECURRA_BAD_SHAPE,
                      "input is [5, 2, 7]; expected [5, 3, 7]"));
  EXPECT_TRUE(refused(recurra_stream_step(stream.get(), nullptr, nullptr), RECURRA_BAD_VALUE,
                      "input has elements but a null pointer"));
  EXPECT_TRUE(
      refused(recurra_stream_step(nullptr, nullptr, nullptr), RECURRA_BAD_VALUE, "stream is null"));
  EXPECT_TRUE(refused(recurra_stream_reset(stream.get(), 3), RECURRA_BAD_VALUE, "row is 3"));
  EXPECT_TRUE(refused(recurra_frozen_forward(frozen.model.get(), &frozen.call.inputs,
                                             &frozen.call.outputs, &frozen.call.context),
                      RECURRA_BAD_VALUE, "a frozen model has its own"));
}

}  // namespace
}  // namespace recurra::test
