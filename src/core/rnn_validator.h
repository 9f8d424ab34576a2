// The one place where a call to a recurrent layer is checked.
#pragma once

#include "core/rnn_problem.h"
#include "recurra/frozen.h"

namespace recurra {

BatchShape validate_shape(const recurra_rnn_shape& shape);

RnnProblem validate_inputs(const recurra_rnn_desc& desc, const recurra_rnn_inputs& inputs,
                           bool has_data);

RnnForward validate_forward(const recurra_rnn_desc& desc, const recurra_rnn_inputs& inputs,
                            const recurra_rnn_outputs& outputs);

void validate_frozen_weights(const Network& network, const recurra_rnn_weights* weights);

RnnForward validate_frozen_forward(const Network& network, const recurra_rnn_inputs& inputs,
                                   const recurra_rnn_outputs& outputs);

// Gives the number of steps.
int64_t validate_stream_io(const Network& network, int64_t batch_size, const recurra_stream_io& io);

RnnBackward validate_backward(const recurra_rnn_desc& desc, const recurra_rnn_inputs& inputs,
                              const recurra_rnn_gradients& gradients);

}  // namespace recurra
