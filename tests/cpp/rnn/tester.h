// Runs a case through the C API and judges it against the reference.
#pragma once

#include <cstdint>
#include <string>

#include "rnn/case.h"
#include "rnn/reference.h"
#include "support/target.h"

namespace recurra::test {

class RnnTester {
 public:
  // Draws the values, recovers the dropout masks and runs the reference.
  explicit RnnTester(RnnCase test);
  // For values that a test has chosen itself.
  RnnTester(RnnCase test, RnnProblem problem);

  // Runs inference, training and backward on a target, each twice. Returns the first fault, or
  // nothing: a refusal, a wrong element, a stray write, or bits that differ between the runs.
  std::string fault(const Target& target) const;

  const RnnCase& test() const { return test_; }
  const RnnProblem& problem() const { return problem_; }

 private:
  void judge(const Arrays& results, const Arrays& repeat, const Target& target) const;

  RnnCase test_;
  RnnProblem problem_;
  RnnExpectation expected_;
};

// The factors, [steps, sequences, width], that the library's dropout applies to a layer's output.
// They come from a probe network that holds ones there and copies them to its output, so a mask
// that depended on the cell, type, layout or plan would fail the cases that use it.
Array probe_dropout(double probability, const Array& seeds, int64_t layer, int64_t steps,
                    int64_t width, const Target& target = {});

}  // namespace recurra::test
