// The CPU backend in the company of the caller's own threads and processes.
#include <gtest/gtest.h>
#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <thread>

#include "rnn/assertions.h"
#include "rnn/call.h"

namespace recurra::test {
namespace {

// Its threads meet at every step, so it hangs if it counts on one that never comes.
constexpr recurra_context kLockstep{.threads = 6, .cpu_plan = {.unit_slices = 3}};

RnnTester threaded_tester() {
  return RnnTester({.direction = RECURRA_BIDIRECTIONAL,
                    .hidden_size = 50,
                    .layers = 2,
                    .batch = 6,
                    .ragged = true});
}

Arrays train(const RnnTester& tester) {
  RnnCall call(tester.test(), tester.problem(), {.context = kLockstep});
  Arrays results = call.run(RECURRA_PASS_TRAINING);
  results.merge(call.run(RECURRA_PASS_BACKWARD));
  return results;
}

bool all_same_bits(const Arrays& a, const Arrays& b) {
  return std::ranges::equal(
      a, b, [](const auto& x, const auto& y) { return same_bits(x.second, y.second); });
}

TEST(CpuThreads, DefaultFollowsOpenMp) {
  const int before = omp_get_max_threads();
  omp_set_num_threads(5);
  EXPECT_EQ(recurra_cpu_threads(), 5);
  omp_set_num_threads(before);
}

TEST(CpuThreads, ConcurrentCallersGetTheSameBits) {
  const RnnTester tester = threaded_tester();
  ASSERT_EQ(tester.fault({.context = kLockstep}), "");
  const Arrays alone = train(tester);
  std::array<std::jthread, 8> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int call = 0; call < 2; ++call) EXPECT_TRUE(all_same_bits(train(tester), alone));
    });
  }
}

// With nesting off, a call from a parallel region is granted no thread but its own.
TEST(CpuThreads, CallsFromAParallelRegionGetTheSameBits) {
  const RnnTester tester = threaded_tester();
  const Arrays outside = train(tester);
  const int levels = omp_get_max_active_levels();
  for (const int allowed_levels : {1, 2}) {
    omp_set_max_active_levels(allowed_levels);
#pragma omp parallel num_threads(3)
    EXPECT_TRUE(all_same_bits(train(tester), outside));
  }
  omp_set_max_active_levels(levels);
}

// OpenMP then grants no more threads than there are idle cores.
TEST(CpuThreads, DynamicTeamsGetTheSameBits) {
  const RnnTester tester = threaded_tester();
  const Arrays fixed = train(tester);
  omp_set_dynamic(1);
  EXPECT_TRUE(all_same_bits(train(tester), fixed));
  omp_set_dynamic(0);
}

// The child inherits a thread pool whose threads are gone.
TEST(CpuFork, ChildGetsTheSameBits) {
  const RnnTester tester = threaded_tester();
  const Arrays parent = train(tester);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(120);
    _exit(all_same_bits(train(tester), parent) ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(all_same_bits(train(tester), parent));
}

// Subnormal results survive, and rounding is to nearest.
bool in_default_float_mode() {
  const volatile float small = 0x1p-126F;
  const volatile float subnormal = small / 4;
  const volatile float one = 1;
  return subnormal * 4 == small && one + small == one && one - small == one;
}

TEST(CpuFloatMode, IsRestoredInTheCallerAndThePool) {
  const RnnTester tester = threaded_tester();
  for (Target target : planned_targets()) {
    target.context.threads = 4;
    target.context.cpu_plan.unit_slices = 2;
    ASSERT_EQ(tester.fault(target), "");
#pragma omp parallel num_threads(4)
    EXPECT_TRUE(in_default_float_mode()) << describe(target);
  }
}

TEST(CpuFloatMode, KeepsTheCallersRounding) {
  const RnnTester tester = threaded_tester();
  RnnCall call(tester.test(), tester.problem(), {.context = {.threads = 1}});
  call.prepare(RECURRA_PASS_INFERENCE);
  ASSERT_EQ(std::fesetround(FE_UPWARD), 0);
  EXPECT_EQ(call.execute(), RECURRA_OK);
  EXPECT_FALSE(in_default_float_mode());
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace recurra::test
