// A stream allocates nothing once it is made. This program replaces the allocator's entry points,
// which is why it is not among the other tests.
#include <gtest/gtest.h>

#include <atomic>
#include <cstddef>
#include <vector>

#include "recurra/frozen.h"
#include "rnn/call.h"

namespace {
std::atomic<int64_t> allocations{0};
}

#pragma GCC visibility push(default)
extern "C" {
void* glibc_malloc(size_t size) __asm__("__libc_malloc");
void* glibc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

void* malloc(size_t size) noexcept {
  ++allocations;
  return glibc_malloc(size);
}

void* memalign(size_t alignment, size_t size) noexcept {
  ++allocations;
  return glibc_memalign(alignment, size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }
}
#pragma GCC visibility pop

namespace recurra::test {
namespace {

TEST(Stream, AllocatesNothing) {
  const RnnCase test{
      .input_size = 64, .hidden_size = 128, .layers = 3, .steps = 300, .ragged = true};
  Random random(1);
  const RnnProblem problem = draw_problem(test, random);
  const RnnCall call(test, problem);
  std::vector<float> output(test.batch * test.hidden_size);
  for (const int32_t threads : {1, 2}) {
    const recurra_context context{.threads = threads};
    recurra_frozen* model = nullptr;
    recurra_stream* stream = nullptr;
    const int64_t at_start = allocations;
    ASSERT_EQ(recurra_freeze(&call.desc, call.weights.data(), &model), RECURRA_OK);
    ASSERT_EQ(recurra_stream_create(model, test.batch, &context, &stream), RECURRA_OK);
    const int64_t once_made = allocations;
    ASSERT_GT(once_made, at_start) << "the library's allocations are not being counted";

    const recurra_stream_io chunk{.input = call.inputs.input, .lengths = call.inputs.lengths};
    ASSERT_EQ(recurra_stream_run(stream, &chunk), RECURRA_OK);
    for (int step = 0; step < 100; ++step) {
      ASSERT_EQ(recurra_stream_step(stream, call.inputs.input.data, output.data()), RECURRA_OK);
    }
    ASSERT_EQ(recurra_stream_reset(stream, 1), RECURRA_OK);
    EXPECT_EQ(allocations, once_made) << threads << " threads";
    recurra_stream_free(stream);
    recurra_frozen_free(model);
  }
}

}  // namespace
}  // namespace recurra::test
