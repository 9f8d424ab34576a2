// The entry points of the recurrent layers.
#pragma once

#include "core/rnn_backend.h"

namespace recurra::gpu {

int64_t rnn_workspace_bytes(const RnnQuery& query);
std::string describe_rnn_plan(const RnnQuery& query);
void rnn_forward(const RnnForward& problem, const recurra_context& context);
void rnn_backward(const RnnBackward& problem, const recurra_context& context);

}  // namespace recurra::gpu
