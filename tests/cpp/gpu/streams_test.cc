// Side streams, the caller's stream, graphs, and callers on several threads.
#include <gtest/gtest.h>

#include <deque>
#include <thread>
#include <vector>

#include "gpu/targets.h"
#include "rnn/assertions.h"
#include "rnn/call.h"

namespace recurra::test {
namespace {

const std::vector<RnnCase>& overlapping_cases() {
  static const std::vector<RnnCase> kCases{{.direction = RECURRA_BIDIRECTIONAL,
                                            .hidden_size = 9,
                                            .layers = 2,
                                            .dropout = 0.2,
                                            .ragged = true},
                                           {.cell = RECURRA_GRU,
                                            .hidden_size = 9,
                                            .layers = 5,
                                            .layout = RECURRA_PACKED,
                                            .ragged = true}};
  return kCases;
}

Target on_stream(gpu::vendor::Stream stream, int32_t streams = 4) {
  Target target = gpu_target(0, {.streams = streams, .chunk_rows = 6});
  target.context.stream = stream;
  return target;
}

void expect_same_bits(const Arrays& actual, const Arrays& expected) {
  for (const auto& [name, array] : expected) EXPECT_TRUE(same_bits(actual.at(name), array)) << name;
}

TEST(GpuStreams, OneStreamGivesTheSameBits) {
  for (const RnnCase& test : overlapping_cases()) {
    const RnnTester tester(test);
    RnnCall single(test, tester.problem(), on_stream(nullptr, 1));
    RnnCall several(test, tester.problem(), on_stream(nullptr));
    for (const recurra_pass pass : kEveryPass)
      expect_same_bits(several.run(pass), single.run(pass));
  }
}

TEST(GpuStreams, AGraphReplaysEachPass) {
  const gpu::vendor::Stream stream = new_stream();
  for (const RnnCase& test : overlapping_cases()) {
    const RnnTester tester(test);
    RnnCall eager(test, tester.problem(), on_stream(nullptr));
    RnnCall captured(test, tester.problem(), on_stream(stream));
    for (const recurra_pass pass : kEveryPass) {
      const Arrays expected = eager.run(pass);
      captured.prepare(pass);
      RECURRA_GPU(Graph_t) graph{};
      RECURRA_GPU(GraphExec_t) runnable{};
      RECURRA_GPU_CALL(StreamBeginCapture, stream, RECURRA_GPU(StreamCaptureModeGlobal));
      EXPECT_EQ(captured.execute(), RECURRA_OK) << recurra_last_error();
      RECURRA_GPU_CALL(StreamEndCapture, stream, &graph);
      RECURRA_GPU_CALL(GraphInstantiateWithFlags, &runnable, graph, 0);
      EXPECT_TRUE(captured.results_unchanged());
      for (int replay = 0; replay < 2; ++replay) RECURRA_GPU_CALL(GraphLaunch, runnable, stream);
      RECURRA_GPU_CALL(StreamSynchronize, stream);
      expect_same_bits(captured.collect(), expected);
    }
  }
}

// More callers than have side streams of their own, so they would take those inside the capture.
TEST(GpuStreams, OtherStreamsWorkDuringACapture) {
  const RnnTester tester(overlapping_cases().front());
  std::deque<RnnCall> calls;
  for (int caller = 0; caller < 12; ++caller) {
    calls.emplace_back(tester.test(), tester.problem(), on_stream(new_stream()))
        .prepare(RECURRA_PASS_INFERENCE);
  }
  const Arrays expected =
      RnnCall(tester.test(), tester.problem(), on_stream(nullptr)).run(RECURRA_PASS_INFERENCE);
  const auto capturing = static_cast<gpu::vendor::Stream>(calls.front().context.stream);
  RECURRA_GPU(Graph_t) graph{};
  RECURRA_GPU_CALL(StreamBeginCapture, capturing, RECURRA_GPU(StreamCaptureModeGlobal));
  for (const RnnCall& call : calls) EXPECT_EQ(call.execute(), RECURRA_OK) << recurra_last_error();
  RECURRA_GPU_CALL(StreamEndCapture, capturing, &graph);
  RECURRA_GPU_CALL(DeviceSynchronize, );
  calls.pop_front();
  for (RnnCall& call : calls) expect_same_bits(call.collect(), expected);
}

TEST(GpuStreams, QueuedCallsShareALengthsBufferAndAWorkspace) {
  const gpu::vendor::Stream stream = new_stream();
  std::deque<RnnTester> testers;
  std::deque<RnnCall> calls;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const RnnTester& tester = testers.emplace_back(RnnCase{.direction = RECURRA_BIDIRECTIONAL,
                                                           .input_size = 2,
                                                           .hidden_size = 3,
                                                           .steps = 3,
                                                           .ragged = true,
                                                           .inference_only = true,
                                                           .seed = seed});
    calls.emplace_back(tester.test(), tester.problem(), on_stream(stream))
        .prepare(RECURRA_PASS_INFERENCE);
  }
  const Tensor shared(gpu_target().memory, Array({3}), {RECURRA_INT64});
  for (RnnCall& call : calls) {
    RECURRA_GPU_CALL(MemcpyAsync, shared.view().data, call.inputs.lengths.data, 3 * sizeof(int64_t),
                     RECURRA_GPU(MemcpyDefault), stream);
    call.inputs.lengths = shared.view();
    call.context = calls.front().context;
    ASSERT_EQ(call.execute(), RECURRA_OK) << recurra_last_error();
  }
  RECURRA_GPU_CALL(StreamSynchronize, stream);
  for (size_t index = 0; index < calls.size(); ++index) {
    RnnCall alone(testers[index].test(), testers[index].problem(), on_stream(nullptr));
    expect_same_bits(calls[index].collect(), alone.run(RECURRA_PASS_INFERENCE));
  }
}

TEST(GpuStreams, ConcurrentCallers) {
  const RnnTester tester(overlapping_cases().front());
  const Arrays expected =
      RnnCall(tester.test(), tester.problem(), on_stream(nullptr)).run(RECURRA_PASS_INFERENCE);
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&, stream = new_stream()] {
      RnnCall call(tester.test(), tester.problem(), on_stream(stream));
      call.prepare(RECURRA_PASS_INFERENCE);
      for (int repeat = 0; repeat < 5; ++repeat) EXPECT_EQ(call.execute(), RECURRA_OK);
      RECURRA_GPU_CALL(StreamSynchronize, stream);
      expect_same_bits(call.collect(), expected);
    });
  }
}

}  // namespace
}  // namespace recurra::test
