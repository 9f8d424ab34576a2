// This instruction set's transducer.
#include "cpu/kernels/transducer/passes.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

int64_t rnnt_workspace_bytes(const RnntProblem& problem, recurra_pass pass,
                             const recurra_context& context) {
  return (problem.fused() ? fused_workspace_bytes : logits_workspace_bytes)(problem, pass, context);
}

void rnnt_forward(const RnntForward& problem, const recurra_context& context) {
  (problem.fused() ? fused_forward : logits_forward)(problem, context);
}

void rnnt_backward(const RnntBackward& problem, const recurra_context& context) {
  (problem.fused() ? fused_backward : logits_backward)(problem, context);
}

}  // namespace

extern constinit const TransducerBackend kTransducer{
    .joint_workspace_bytes = joint_workspace_bytes,
    .joint_forward = joint_forward,
    .joint_backward = joint_backward,
    .rnnt_workspace_bytes = rnnt_workspace_bytes,
    .rnnt_forward = rnnt_forward,
    .rnnt_backward = rnnt_backward,
    .decoder_workspace_bytes = decoder_workspace_bytes,
    .greedy_decode = greedy_decode,
};

}  // namespace recurra::cpu::RECURRA_ISA
