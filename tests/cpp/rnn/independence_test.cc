// What one call leaves for another: the reserve and the final state.
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>

#include "rnn/assertions.h"
#include "rnn/call.h"
#include "support/dtype.h"

namespace recurra::test {
namespace {

// Keeps `count` positions of an axis, from `first`.
void narrow(recurra_tensor& tensor, int axis, int64_t first, int64_t count) {
  if (tensor.dtype == RECURRA_ABSENT) return;
  const int64_t offset = first * tensor.strides[axis] * element_bytes(tensor.dtype);
  tensor.data = static_cast<std::byte*>(tensor.data) + offset;
  tensor.shape[axis] = count;
}

void expect_close(const Arrays& actual, const RnnProblem& problem) {
  const Arrays expected = reference_rnn(problem, true).results;
  for (const auto& [name, array] : actual) {
    EXPECT_EQ(mismatches(array, expected.at(name), tolerance_of(RECURRA_FLOAT32)), "") << name;
  }
}

// Frameworks rely on this when they fold a mapped axis into the batch, or shard it.
TEST(RnnReserve, JoinsAcrossSequencesPlansAndInstructionSets) {
  Random random(1);
  for (const recurra_cell cell : kEveryCell) {
    const RnnTester tester({.cell = cell,
                            .direction = RECURRA_BIDIRECTIONAL,
                            .layers = 2,
                            .dropout = 0.25,
                            .batch = 6,
                            .ragged = true});
    RnnCall whole(tester.test(), tester.problem());
    whole.prepare(RECURRA_PASS_TRAINING);
    for (int64_t first = 0; first < 6; first += 2) {
      const Targets targets = random_targets(random);
      RnnCall part(tester.test(), tester.problem(), targets[first / 2 % targets.size()]);
      for (recurra_tensor* tensor : {&part.inputs.input, &part.inputs.h_0, &part.inputs.c_0}) {
        narrow(*tensor, 1, first, 2);
      }
      narrow(part.inputs.lengths, 0, first, 2);
      narrow(part.inputs.dropout_seeds, 0, first, 2);
      part.prepare(RECURRA_PASS_TRAINING);
      part.outputs = {.reserve = whole.outputs.reserve};
      narrow(part.outputs.reserve, 2, first, 2);
      ASSERT_EQ(part.execute(), RECURRA_OK) << recurra_last_error();
    }
    whole.collect();
    expect_close(whole.run(RECURRA_PASS_BACKWARD), tester.problem());
  }
}

TEST(RnnState, CarriesASignalFromOneCallToTheNext) {
  for (const recurra_cell cell : kEveryCell) {
    const RnnTester tester({.cell = cell, .layers = 2, .steps = 9});
    RnnCall first(tester.test(), tester.problem());
    RnnCall rest(tester.test(), tester.problem());
    first.prepare(RECURRA_PASS_INFERENCE);
    rest.prepare(RECURRA_PASS_INFERENCE);
    first.outputs.output = rest.outputs.output;
    rest.inputs.h_0 = first.outputs.h_n;
    rest.inputs.c_0 = first.outputs.c_n;
    narrow(first.inputs.input, 0, 0, 1);
    narrow(first.outputs.output, 0, 0, 1);
    narrow(rest.inputs.input, 0, 1, 8);
    narrow(rest.outputs.output, 0, 1, 8);
    for (RnnCall* call : {&first, &rest}) {
      call->make_workspace();
      ASSERT_EQ(call->execute(), RECURRA_OK) << recurra_last_error();
    }
    expect_close(rest.collect(), tester.problem());
  }
}

}  // namespace
}  // namespace recurra::test
