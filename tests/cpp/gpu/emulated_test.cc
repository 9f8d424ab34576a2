// What only the emulator can tell: what the backend asks of the device, and that faults are caught.
#include <gtest/gtest.h>

#include <array>
#include <numeric>
#include <vector>

#include "controls.h"
#include "gpu/targets.h"
#include "gpu/vendor/kernel.h"
#include "rnn/assertions.h"
#include "rnn/call.h"
#include "support/refusal.h"

namespace recurra::test {
namespace {

using emulator::controls;

class Emulated : public testing::Test {
 protected:
  void SetUp() override { controls() = {}; }
  void TearDown() override { controls() = {}; }
};

TEST_F(Emulated, ARemovedBarrierIsCaught) {
  const RnnTester tester({});
  ASSERT_EQ(tester.fault(gpu_target()), "");
  controls().ignores_barriers = true;
  EXPECT_NE(tester.fault(gpu_target()).find("grad_bias_ih"), std::string::npos);
}

// Each wait of a fork, of a join, and between layers, under a few orders of the streams.
TEST_F(Emulated, EveryRemovedEventWaitIsCaught) {
  const RnnTester tester(
      {.cell = RECURRA_GRU, .hidden_size = 4, .layers = 2, .steps = 2, .inference_only = true});
  const Target target = gpu_target(0, {.streams = 2, .chunk_rows = 1});
  RnnCase both_ways = tester.test();
  both_ways.direction = RECURRA_BIDIRECTIONAL;
  // A first wave's fork matters only if the caller's stream is busy, which other tests arrange.
  for (const RnnTester& each : {tester, RnnTester(both_ways)}) {
    controls() = {};
    RnnCall(each.test(), each.problem(), target).run(RECURRA_PASS_INFERENCE);
    const int64_t waits = controls().event_waits;
    ASSERT_EQ(waits, 4);
    for (int64_t wait = 1; wait < waits; ++wait) {
      bool caught = false;
      for (int attempt = 0; attempt < 50 && !caught; ++attempt) {
        controls().waits_before_dropping_one = wait;
        caught = !each.fault(target).empty();
      }
      EXPECT_TRUE(caught) << "wait " << wait << " of " << describe(each.test());
    }
  }
}

struct SumInWarps {
  int* sums;
  bool diverges;

  void operator()() const {
    int sum = static_cast<int>(threadIdx.x);
    for (int mask = gpu::warp_size() / 2; mask > 0; mask /= 2) sum += gpu::shuffle_xor(sum, mask);
    sums[threadIdx.x] = sum;
    if (!diverges || threadIdx.x > 0) gpu::block_barrier();
  }
};

TEST_F(Emulated, WarpsBarriersAndLimits) {
  std::vector<int> sums(128);
  for (const int device : {1, 0}) {
    RECURRA_GPU_CALL(SetDevice, device);
    gpu::launch({}, {1, 128}, SumInWarps{sums.data(), false});
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    EXPECT_EQ(sums[5], device == 0 ? 31 * 32 / 2 : 63 * 64 / 2);
  }
  gpu::launch({}, {1, 128}, SumInWarps{sums.data(), true});
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
  for (const gpu::Grid& grid : {gpu::Grid{{1, 65536}, 32}, gpu::Grid{0, 32}, gpu::Grid{1, 1025},
                                gpu::Grid{1, 32, 49 << 10}}) {
    EXPECT_THROW(gpu::launch({}, grid, SumInWarps{}), Error);
  }
}

TEST_F(Emulated, AWarmCallNeitherAllocatesNorWaitsAndLaunchesTwiceAStep) {
  const auto launches = [](int64_t steps, recurra_pass pass) {
    const RnnTester tester({.direction = RECURRA_BIDIRECTIONAL,
                            .dropout = 0.1,
                            .steps = steps,
                            .ragged = true,
                            .resets = 0.1});
    RnnCall call(tester.test(), tester.problem(), gpu_target());
    call.run(RECURRA_PASS_TRAINING);
    call.prepare(pass);
    controls() = {};
    EXPECT_EQ(call.execute(), RECURRA_OK);
    EXPECT_EQ(controls().allocations + controls().host_waits, 0);
    return controls().kernels + controls().products;
  };
  for (const recurra_pass pass : kEveryPass)
    EXPECT_EQ(launches(15, pass) - launches(5, pass), 10 * 2 * 2);
}

TEST_F(Emulated, EveryFailedLaunchIsReportedAndTheNextCallWorks) {
  const RnnTester tester(
      {.direction = RECURRA_BIDIRECTIONAL, .hidden_size = 4, .projection = 2, .steps = 1});
  const Target target = gpu_target(1, {.streams = 2});
  RnnCall call(tester.test(), tester.problem(), target);
  call.run(RECURRA_PASS_TRAINING);
  for (const recurra_pass pass : {RECURRA_PASS_BACKWARD, RECURRA_PASS_INFERENCE}) {
    call.prepare(pass);
    controls() = {};
    ASSERT_EQ(call.execute(), RECURRA_OK);
    for (int64_t launch = controls().kernels + controls().products; launch-- > 0;) {
      controls().launches_before_failing_one = launch;
      EXPECT_TRUE(refused(call.execute(), RECURRA_INTERNAL_ERROR, " failed: "));
      int device = -1;
      RECURRA_GPU_CALL(GetDevice, &device);
      EXPECT_EQ(device, 0);
    }
  }
  EXPECT_EQ(tester.fault(target), "");
}

// Gives a time-major call other sizes. Its tensors no longer fit their memory, so nothing may run.
void resize(RnnCall& call, int64_t steps, int64_t batch) {
  for (recurra_tensor* tensor :
       {&call.inputs.input, &call.gradients.grad_input, &call.gradients.grad_output}) {
    tensor->shape[0] = steps;
    tensor->shape[1] = batch;
  }
  call.gradients.reserve.shape[1] = steps;
  call.gradients.reserve.shape[2] = batch;
  call.outputs = {};
  call.context.workspace_bytes = SIZE_MAX;
}

std::vector<std::string> every_state() {
  return {"h_0", "c_0", "grad_h_n", "grad_c_n", "grad_h_0", "grad_c_0"};
}

TEST_F(Emulated, TheDynamicAlgorithmAsksForFewShapes) {
  const auto count_shapes = [](const RnnTester& tester, recurra_gpu_algorithm algorithm) {
    RnnCall call(tester.test(), tester.problem(), gpu_target(0, {.algorithm = algorithm}));
    call.run(RECURRA_PASS_TRAINING);
    call.prepare(RECURRA_PASS_BACKWARD);
    controls() = {.runs_nothing = true};
    Random random(1);
    for (int trial = 0; trial < 2000; ++trial) {
      resize(call, random.between(1, 64), random.between(1, 128));
      EXPECT_EQ(recurra_rnn_forward(&call.desc, &call.inputs, &call.outputs, &call.context),
                RECURRA_OK);
      EXPECT_EQ(call.execute(), RECURRA_OK) << recurra_last_error();
    }
    return std::exchange(controls(), {}).product_shapes.size();
  };
  for (const RnnCase& test : {RnnCase{.cell = RECURRA_GRU, .absent = every_state()},
                              RnnCase{.projection = 5, .absent = every_state()}}) {
    const RnnTester tester(test);
    // Three products for each of up to three matrices, at two sizes an octave up to 2^13 rows.
    EXPECT_LE(count_shapes(tester, RECURRA_ALGORITHM_DYNAMIC), 3 * 3 * 2 * 13U);
    EXPECT_GT(count_shapes(tester, RECURRA_ALGORITHM_EXACT), 3000U);
  }
}

TEST_F(Emulated, HugeBatchesStayWithinTheLimitsOfGridsAndProducts) {
  const RnnTester tester({.projection = 5, .absent = every_state()});
  RnnCall call(tester.test(), tester.problem(), gpu_target());
  call.run(RECURRA_PASS_TRAINING);
  call.prepare(RECURRA_PASS_BACKWARD);
  controls().runs_nothing = true;
  for (const auto& [steps, batch] : {std::array<int64_t, 2>{2, (1LL << 31) + 5}, {70'000, 1}}) {
    resize(call, steps, batch);
    EXPECT_EQ(recurra_rnn_forward(&call.desc, &call.inputs, &call.outputs, &call.context),
              RECURRA_OK);
    EXPECT_EQ(call.execute(), RECURRA_OK) << recurra_last_error();
  }
}

TEST_F(Emulated, OnlyTheTf32PrecisionRoundsFloat32) {
  const RnnTester tester({});
  const auto output = [&](recurra_precision precision) {
    return RnnCall(tester.test(), tester.problem(), with_precision(gpu_target(), precision))
        .run(RECURRA_PASS_INFERENCE)
        .at("output");
  };
  EXPECT_FALSE(same_bits(output(RECURRA_PRECISION_TF32), output(RECURRA_PRECISION_WIDE)));
  EXPECT_TRUE(same_bits(output(RECURRA_PRECISION_NATIVE), output(RECURRA_PRECISION_WIDE)));
}

TEST_F(Emulated, AMissingModuleSaysHowToBuildIt) {
  const char* text = nullptr;
  EXPECT_TRUE(refused(recurra_gpu_describe({RECURRA_ROCM, 0}, &text), RECURRA_UNSUPPORTED,
                      "RECURRA_GPU=rocm pip install"));
}

}  // namespace
}  // namespace recurra::test
