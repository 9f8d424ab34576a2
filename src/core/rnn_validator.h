// The one place where a call to a recurrent layer is checked.
#pragma once

#include "core/rnn_problem.h"

namespace recurra {

BatchShape validate_shape(const recurra_rnn_shape& shape);

RnnProblem validate_inputs(const recurra_rnn_desc& desc, const recurra_rnn_inputs& inputs,
                           bool has_data);

RnnForward validate_forward(const recurra_rnn_desc& desc, const recurra_rnn_inputs& inputs,
                            const recurra_rnn_outputs& outputs);

RnnBackward validate_backward(const recurra_rnn_desc& desc, const recurra_rnn_inputs& inputs,
                              const recurra_rnn_gradients& gradients);

}  // namespace recurra
