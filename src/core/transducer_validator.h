// The one place where a call to the transducer is checked.
#pragma once

#include "core/transducer_problem.h"

namespace recurra {

JointProblem validate_inputs(const recurra_joint_inputs& inputs, bool has_data);
JointForward validate_forward(const recurra_joint_inputs& inputs,
                              const recurra_joint_outputs& outputs);
JointBackward validate_backward(const recurra_joint_inputs& inputs,
                                const recurra_joint_gradients& gradients);

RnntProblem validate_inputs(const recurra_rnnt_inputs& inputs, bool has_data);
RnntForward validate_forward(const recurra_rnnt_inputs& inputs,
                             const recurra_rnnt_outputs& outputs);
RnntBackward validate_backward(const recurra_rnnt_inputs& inputs,
                               const recurra_rnnt_gradients& gradients);

DecoderProblem validate_inputs(const recurra_decoder_inputs& inputs, bool has_data);
Decoding validate_forward(const recurra_decoder_inputs& inputs,
                          const recurra_decoder_outputs& outputs);

}  // namespace recurra
