// A problem placed in a target's memory, as the arguments of the C API.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "recurra/rnn.h"
#include "rnn/case.h"
#include "rnn/reference.h"
#include "support/target.h"
#include "support/tensor.h"

namespace recurra::test {

class RnnCall {
 public:
  // The two guards also differ in the workspace's alignment and contents, and in nothing else.
  RnnCall(const RnnCase& test, const RnnProblem& problem, const Target& target = {},
          Guard guard = Guard::kAfter);
  RnnCall(const RnnCall&) = delete;
  RnnCall& operator=(const RnnCall&) = delete;

  // Makes NaN-filled results and a workspace. Backward follows a finished training pass.
  void prepare(recurra_pass pass);
  void make_workspace();  // again, after a test has changed the inputs' shape
  recurra_status execute() const;
  // The results, time-major and padded. Throws if the call wrote anywhere else.
  Arrays collect();
  // All three. Throws if the call fails.
  Arrays run(recurra_pass pass);

  bool results_unchanged() const;
  recurra_rnn_shape shape() const;

  // A test may alter these between prepare() and execute().
  recurra_rnn_desc desc;
  recurra_rnn_inputs inputs{};
  recurra_rnn_outputs outputs{};
  recurra_rnn_gradients gradients{};
  recurra_context context;
  std::vector<recurra_rnn_weights> weights, grad_weights;

 private:
  struct Row {
    int64_t step, sequence;
  };

  void place_lengths();
  void prepare_forward();
  void prepare_backward();
  void check_reserve_padding() const;

  Shape in_layout(const Shape& time_major) const;
  Array to_layout(const Array& time_major) const;
  Array from_layout(const Array& laid_out) const;

  Storage storage(const std::string& name, bool written);
  recurra_tensor place(const std::string& name, const Array& array, const MemorySpace& memory);
  recurra_tensor argument(const std::string& name);
  recurra_tensor result(const std::string& name, const Shape& shape);

  const RnnCase& test_;
  const RnnProblem& problem_;
  MemorySpace memory_;
  Guard guard_;
  Random random_;
  recurra_pass pass_ = RECURRA_PASS_INFERENCE;
  std::vector<Row> rows_;  // in the layout's order
  std::map<std::string, Tensor> arguments_, results_;
  Array reserve_;
  Workspace workspace_;
};

}  // namespace recurra::test
