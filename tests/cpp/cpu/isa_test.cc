// The choice of instruction set.
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <set>
#include <string>
#include <vector>

#include "recurra/base.h"
#include "rnn/assertions.h"
#include "rnn/call.h"
#include "support/refusal.h"

namespace recurra::test {
namespace {

std::set<std::string> listed_isas() {
  std::set<std::string> names;
  for (int32_t index = 0; const char* isa = recurra_cpu_isa_at(index); ++index) names.insert(isa);
  return names;
}

TEST(CpuIsa, TheBestThatTheMachineHasComesFirst) {
#if defined(__x86_64__)
  std::string best = "sse2";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) best = "avx2";
  if (__builtin_cpu_supports("avx512vl")) best = "avx512";
  EXPECT_TRUE(listed_isas().contains("wide"));
#else
  const std::string best = "neon";
#endif
  EXPECT_EQ(recurra_cpu_isa_at(0), best);
  EXPECT_EQ(recurra_cpu_isa_at(-1), nullptr);

  const char* named = std::getenv("RECURRA_ISA");
  const char* in_use = nullptr;
  ASSERT_EQ(recurra_cpu_isa(&in_use), RECURRA_OK);
  EXPECT_EQ(in_use, named != nullptr ? named : best);
}

TEST(CpuIsa, OneThatTheMachineLacksIsRefused) {
  for (const char* isa : {"avx512", "avx2", "neon"}) {
    if (listed_isas().contains(isa)) continue;
    const recurra_context context{.cpu_plan = {.isa = isa}};
    double gflops = 0;
    EXPECT_TRUE(refused(recurra_cpu_peak_gflops(&context, &gflops), RECURRA_UNSUPPORTED, isa));
  }
}

// Otherwise the tests that force a plan would all be testing the planner's own.
TEST(CpuIsa, EachForcedChoiceChangesThePlan) {
  const RnnTester tester({.hidden_size = 64, .steps = 20, .batch = 8, .inference_only = true});
  const RnnCall call(tester.test(), tester.problem());
  const recurra_rnn_shape shape = call.shape();
  const recurra_cpu_plan base{nullptr, 2, 2, 2, 8, RECURRA_WEIGHTS_PACKED};
  std::vector<recurra_cpu_plan> plans(6, base);
  plans[2].batch_groups = 1;
  plans[3].unit_slices = 1;
  plans[4].bundle_size = 1;
  plans[5].chunk_rows = 16;
  plans[1].weights = RECURRA_WEIGHTS_IN_PLACE;
  std::set<std::string> descriptions;
  for (const recurra_cpu_plan& plan : plans) {
    const recurra_context context{.threads = 4, .cpu_plan = plan};
    const char* line = nullptr;
    ASSERT_EQ(
        recurra_rnn_describe_plan(&call.desc, &shape, RECURRA_PASS_INFERENCE, &context, &line),
        RECURRA_OK);
    EXPECT_TRUE(descriptions.insert(line).second) << line;
  }
}

}  // namespace
}  // namespace recurra::test
