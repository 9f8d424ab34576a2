// The joint alone: one kernel each way, and no workspace.
#include "gpu/transducer/entries.h"
#include "gpu/transducer/nodes.h"

namespace recurra::gpu::transducer {

int64_t joint_workspace_bytes(const JointProblem& /*problem*/, recurra_pass /*pass*/,
                              const recurra_context& /*context*/) {
  return 0;
}

void joint_forward(const JointForward& problem, const recurra_context& context) {
  const Nodes nodes{problem.batch};
  const Session session(Options(context, nodes.batch.device, nodes.batch.dtype), context.stream);
  write_joint(session.stream(0), {nodes,
                                  {0, nodes.rows()},
                                  Joint(problem.joint),
                                  NodeView(problem.outputs.output),
                                  NodeView(problem.outputs.mask)});
}

void joint_backward(const JointBackward& problem, const recurra_context& context) {
  const LatticeBatch& batch = problem.batch;
  const Session session(Options(context, batch.device, batch.dtype), context.stream);
  sum_joint_gradient(session.stream(0),
                     {.nodes = {batch},
                      .frames = {0, checked_product(batch.batch_size, batch.frames)},
                      .joint = Joint(problem.joint),
                      .grad_rows = NodeView(problem.gradients.grad_output),
                      .grad_encoded = MatrixStack(problem.gradients.grad_encoded),
                      .grad_predicted = MatrixStack(problem.gradients.grad_predicted)});
}

}  // namespace recurra::gpu::transducer
