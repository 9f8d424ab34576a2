// The step-by-step tier. A chunk of time takes one large product for its inputs; each step then
// takes one product for its state and one cell kernel, and twice that with a projection.
#pragma once

#include "gpu/rnn_plan.h"

namespace recurra::gpu::steps {

int64_t forward_bytes(const RnnQuery& query, const RnnPlan& plan);
int64_t backward_bytes(const RnnQuery& query, const RnnPlan& plan);
void forward(const RnnForward& problem, const RnnPlan& plan, Arena arena);
void backward(const RnnBackward& problem, const RnnPlan& plan, Arena arena);

inline constexpr Tier kTier{.id = RECURRA_TIER_STEPS,
                            .name = "step by step",
                            .fits = [](const RnnQuery&, const Options&) { return true; },
                            .workspace_bytes =
                                [](const RnnQuery& query, const RnnPlan& plan) {
                                  return (query.pass == RECURRA_PASS_BACKWARD
                                              ? backward_bytes
                                              : forward_bytes)(query, plan);
                                },
                            .forward = forward,
                            .backward = backward};

}  // namespace recurra::gpu::steps
