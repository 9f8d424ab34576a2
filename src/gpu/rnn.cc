#include "gpu/rnn.h"

#include "gpu/rnn_plan.h"

namespace recurra::gpu {

int64_t rnn_workspace_bytes(const RnnQuery& query) {
  const RnnPlan plan(query);
  return plan.tier.workspace_bytes(query, plan);
}

std::string describe_rnn_plan(const RnnQuery& query) { return RnnPlan(query).describe(); }

void rnn_forward(const RnnForward& problem, const recurra_context& context) {
  const RnnQuery query{problem.network, problem.shape, problem.pass(), context};
  const RnnPlan plan(query);
  plan.tier.forward(problem, plan, Arena::of(context, plan.tier.workspace_bytes(query, plan)));
}

void rnn_backward(const RnnBackward& problem, const recurra_context& context) {
  const RnnQuery query{problem.network, problem.shape, RECURRA_PASS_BACKWARD, context};
  const RnnPlan plan(query);
  plan.tier.backward(problem, plan, Arena::of(context, plan.tier.workspace_bytes(query, plan)));
}

}  // namespace recurra::gpu
