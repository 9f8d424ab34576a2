// The entry points of the transducer, as TransducerBackend lists them.
#pragma once

#include "core/transducer_backend.h"

namespace recurra::gpu::transducer {

int64_t joint_workspace_bytes(const JointProblem& problem, recurra_pass pass,
                              const recurra_context& context);
void joint_forward(const JointForward& problem, const recurra_context& context);
void joint_backward(const JointBackward& problem, const recurra_context& context);

int64_t rnnt_workspace_bytes(const RnntProblem& problem, recurra_pass pass,
                             const recurra_context& context);
void rnnt_forward(const RnntForward& problem, const recurra_context& context);
void rnnt_backward(const RnntBackward& problem, const recurra_context& context);

int64_t decoder_workspace_bytes(const DecoderProblem& problem, const recurra_context& context);
void greedy_decode(const Decoding& problem, const recurra_context& context);

}  // namespace recurra::gpu::transducer
