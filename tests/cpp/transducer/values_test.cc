// The joint and the losses against the reference, on every instruction set and plan.
#include <gtest/gtest.h>

#include <cstdlib>

#include "transducer/tester.h"

namespace recurra::test {
namespace {

constexpr Operation kEveryOperation[] = {Operation::kJoint, Operation::kLoss,
                                         Operation::kFusedLoss};

TEST(TransducerSweep, RandomCasesUnderRandomPlans) {
  const char* given = std::getenv("RECURRA_SWEEP");
  Random random(3);
  for (int count = given != nullptr ? std::stoi(given) : 120; count > 0; --count) {
    const TransducerCase test = random_transducer_case(random);
    ASSERT_EQ(transducer_fault(test, random_targets(random)), "");
  }
}

TEST(Transducer, EveryTinyLatticeInOneBatch) {
  for (const Operation operation : kEveryOperation) {
    EXPECT_EQ(transducer_fault({.operation = operation,
                                .frames = {1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3},
                                .labels = {0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3}},
                               planned_targets()),
              "");
  }
}

TEST(Transducer, JointOfEmptyUtterances) {
  for (const bool packed : {false, true}) {
    EXPECT_EQ(transducer_fault({.operation = Operation::kJoint,
                                .frames = {0, 3, 2, 0},
                                .labels = {2, -1, 1, -1},
                                .packed = packed},
                               planned_targets()),
              "");
  }
}

TEST(TransducerLarge, EveryPlan) {
  for (const Operation operation : kEveryOperation) {
    EXPECT_EQ(transducer_fault({.operation = operation, .dropout = 0.2}, forced_targets()), "");
  }
}

TEST(TransducerLarge, LabelsAroundTheWidthsOfVectorsAndWarps) {
  for (const Operation operation : {Operation::kLoss, Operation::kFusedLoss}) {
    EXPECT_EQ(transducer_fault({.operation = operation,
                                .frames = {2, 9, 3, 1, 4, 10},
                                .labels = {31, 32, 33, 63, 64, 65},
                                .width = 5,
                                .vocabulary = 6},
                               planned_targets()),
              "");
  }
}

TEST(TransducerLarge, SeveralBlocksOfTheVocabularyAndWordsOfTheMasks) {
  for (const recurra_dtype dtype : {RECURRA_FLOAT32, RECURRA_FLOAT64}) {
    for (const int64_t vocabulary : {576, 577, 1201}) {
      EXPECT_EQ(transducer_fault({.dtype = dtype,
                                  .frames = {11, 3},
                                  .labels = {5, 1},
                                  .width = 97,
                                  .vocabulary = vocabulary,
                                  .blank = vocabulary - 1},
                                 planned_targets()),
                "");
    }
  }
}

TEST(TransducerLarge, LongFloat16Utterance) {
  EXPECT_EQ(transducer_fault({.operation = Operation::kLoss,
                              .dtype = RECURRA_FLOAT16,
                              .frames = {2000},
                              .labels = {5},
                              .vocabulary = 4},
                             planned_targets()),
            "");
}

TEST(TransducerLarge, ResultsRepeatBitForBit) {
  const TransducerCase test{.frames = {20, 9, 14}, .labels = {7, 9, 3}, .dropout = 0.1};
  const Arrays arguments = draw_arguments(test);
  for (Target target : planned_targets()) {
    target.context.cpu_plan.batch_groups = 5;
    const Arrays first = run_transducer(test, arguments, target);
    for (const auto& [name, again] : run_transducer(test, arguments, target)) {
      EXPECT_TRUE(same_bits(again, first.at(name))) << name << ", " << describe(target);
    }
  }
}

}  // namespace
}  // namespace recurra::test
