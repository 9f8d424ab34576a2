// The tester as GoogleTest assertions. Apart, so that the tester builds fast without GoogleTest.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <string>

#include "rnn/tester.h"

namespace recurra::test {

inline constexpr std::array kEveryCell{RECURRA_RNN_TANH, RECURRA_RNN_RELU, RECURRA_LSTM,
                                       RECURRA_GRU};
inline constexpr std::array kEveryType{RECURRA_FLOAT32, RECURRA_FLOAT64, RECURRA_FLOAT16,
                                       RECURRA_BFLOAT16};
inline constexpr std::array kEveryDirection{RECURRA_FORWARD, RECURRA_BIDIRECTIONAL,
                                            RECURRA_REVERSE};
inline constexpr std::array kEveryLayout{RECURRA_TIME_MAJOR, RECURRA_BATCH_MAJOR, RECURRA_PACKED};
inline constexpr std::array kEveryPass{RECURRA_PASS_INFERENCE, RECURRA_PASS_TRAINING,
                                       RECURRA_PASS_BACKWARD};

inline testing::AssertionResult passes(const RnnTester& tester,
                                       const Targets& targets = planned_targets()) {
  for (const Target& target : targets) {
    const std::string fault = tester.fault(target);
    if (!fault.empty()) return testing::AssertionFailure() << fault;
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult matches_reference(const RnnCase& test,
                                                  const Targets& targets = planned_targets()) {
  return passes(RnnTester(test), targets);
}

}  // namespace recurra::test
