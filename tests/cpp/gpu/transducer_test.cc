// What is particular to the transducer on a GPU. The tests of values are those of the CPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "gpu/targets.h"
#include "transducer/tester.h"

namespace recurra::test {
namespace {

std::span<const double> of_utterance(const Array& array, int64_t utterance) {
  const int64_t size = dense_stride(array.shape, 0);
  return std::span(array.values).subspan(utterance * size, size);
}

// Utterance 1 has NaN in `spoiled`, and the other two are as before.
void expect_spoiled_alone(const TransducerCase& test, const char* argument, int64_t index,
                          double value, const char* spoiled) {
  Arrays arguments = draw_arguments(test);
  std::ranges::fill(arguments["grad_losses"].values, 1);
  const Arrays before = run_transducer(test, arguments, gpu_target());
  arguments.at(argument).values.at(index) = value;
  const Arrays after = run_transducer(test, arguments, gpu_target());
  const auto is_nan = [](double each) { return std::isnan(each); };
  EXPECT_TRUE(std::ranges::any_of(of_utterance(after.at(spoiled), 1), is_nan))
      << argument << ' ' << value;
  for (const auto& [name, array] : after) {
    if (name == "grad_weight" || name == "grad_bias") continue;
    for (const int64_t other : {0, 2}) {
      EXPECT_TRUE(
          std::ranges::equal(of_utterance(array, other), of_utterance(before.at(name), other)))
          << name;
    }
  }
}

TEST(GpuTransducer, ABadLengthOrLabelSpoilsItsUtteranceAlone) {
  for (const Operation operation : {Operation::kLoss, Operation::kFusedLoss}) {
    const TransducerCase test{.operation = operation, .width = 4, .vocabulary = 6, .seed = 3};
    const char* gradient = operation == Operation::kLoss ? "grad_logits" : "grad_encoded";
    for (const char* result : {"losses", gradient}) {
      for (const double length : {-1.0, 9.0, 0x1p62}) {
        expect_spoiled_alone(test, "frame_lengths", 1, length, result);
        expect_spoiled_alone(test, "target_lengths", 1, length, result);
      }
      const int64_t second_row = draw_arguments(test).at("targets").shape[1];
      for (const double label : {0, 6, -1})
        expect_spoiled_alone(test, "targets", second_row, label, result);
    }
  }
  const TransducerCase joint{.operation = Operation::kJoint, .width = 4};
  expect_spoiled_alone(joint, "frame_lengths", 1, 9, "output");
  expect_spoiled_alone(joint, "predicted_lengths", 1, -1, "grad_predicted");
}

TEST(GpuTransducer, BadPackedOffsetsStayInsideTheTensors) {
  for (const Operation operation : {Operation::kJoint, Operation::kLoss}) {
    const TransducerCase test{
        .operation = operation, .width = 4, .vocabulary = 6, .packed = true, .seed = 3};
    for (const double offset : {-5.0, 0.0, 14.0, 1000.0, 0x1p62}) {
      Arrays arguments = draw_arguments(test);
      arguments.at("packed_ends").values[1] = offset;
      const Arrays results = run_transducer(test, arguments, gpu_target());
      const char* name = operation == Operation::kJoint ? "grad_encoded" : "losses";
      EXPECT_TRUE(std::isnan(of_utterance(results.at(name), 1)[0])) << offset;
    }
  }
}

TEST(GpuTransducer, RoundedOperands) {
  for (const recurra_dtype dtype : {RECURRA_FLOAT32, RECURRA_FLOAT16, RECURRA_BFLOAT16}) {
    Targets targets = forced_targets();
    for (Target& target : targets) target.context.precision = RECURRA_PRECISION_TF32;
    EXPECT_EQ(
        transducer_fault({.dtype = dtype, .width = 16, .vocabulary = 24, .dropout = 0.1}, targets),
        "");
  }
}

TEST(GpuTransducer, DiagonalsLongerThanABlock) {
  EXPECT_EQ(transducer_fault({.operation = Operation::kLoss,
                              .frames = {259},
                              .labels = {257},
                              .padding = 0,
                              .vocabulary = 2,
                              .normalized = true},
                             {gpu_target()}),
            "");
}

}  // namespace
}  // namespace recurra::test
