// The transducer's passes, and how each is sized and run.
#pragma once

#include <cstdint>

#include "core/arena.h"
#include "core/transducer_backend.h"
#include "cpu/kernels/rows.h"
#include "cpu/transducer_plan.h"

namespace recurra::cpu::RECURRA_ISA {

// A Pass<T> takes its buffers from an arena as it is built, and then runs in the compute type T.
template <template <class> class Pass, class Problem, class... Options>
int64_t bytes_for(Dtype dtype, const Problem& problem, const recurra_context& context,
                  Options... options) {
  return with_compute_type(dtype, [&]<class T>(T) {
    Arena counter;
    const auto plan = plan_for(problem, context);
    static_cast<void>(Pass<T>(counter, problem, plan, options...));
    return counter.workspace_bytes();
  });
}

template <template <class> class Pass, class Problem, class Results, class... Options>
void run_pass(Dtype dtype, const Problem& problem, const Results& results,
              const recurra_context& context, Options... options) {
  Arena arena = Arena::of(context, bytes_for<Pass>(dtype, problem, context, options...));
  with_compute_type(dtype, [&]<class T>(T) {
    const auto plan = plan_for(problem, context);
    Pass<T>(arena, problem, plan, options...).run(results);
  });
}

int64_t joint_workspace_bytes(const JointProblem&, recurra_pass, const recurra_context&);
void joint_forward(const JointForward&, const recurra_context&);
void joint_backward(const JointBackward&, const recurra_context&);

int64_t logits_workspace_bytes(const RnntProblem&, recurra_pass, const recurra_context&);
void logits_forward(const RnntForward&, const recurra_context&);
void logits_backward(const RnntBackward&, const recurra_context&);

int64_t fused_workspace_bytes(const RnntProblem&, recurra_pass, const recurra_context&);
void fused_forward(const RnntForward&, const recurra_context&);
void fused_backward(const RnntBackward&, const recurra_context&);

int64_t decoder_workspace_bytes(const DecoderProblem&, const recurra_context&);
void greedy_decode(const Decoding&, const recurra_context&);

}  // namespace recurra::cpu::RECURRA_ISA
