// The loss, of stored logits or of the fused joint.
#include <optional>

#include "gpu/transducer/entries.h"
#include "gpu/transducer/fused.h"

namespace recurra::gpu::transducer {
namespace {

struct LossWorkspace {
  Options options;
  Nodes nodes;
  std::optional<FusedLogits> fused;
  Matrix own_table;  // stands for the reserve in inference
  double* alpha = nullptr;
  double* beta = nullptr;
  double* log_likelihoods = nullptr;

  LossWorkspace(Arena& arena, const RnntProblem& problem, recurra_pass pass,
                const recurra_context& context)
      : options(context, problem.batch.device, problem.batch.dtype),
        nodes{problem.batch, problem.targets} {
    if (problem.fused()) fused.emplace(arena, problem, options, pass);
    if (pass == RECURRA_PASS_BACKWARD) return;
    own_table = Matrix::take(arena, options.sum_type,
                             pass == RECURRA_PASS_INFERENCE ? nodes.padded_rows() : 0,
                             RECURRA_RNNT_RESERVE_WIDTH);
    alpha = arena.take<double>(nodes.padded_rows());
    beta = arena.take<double>(nodes.padded_rows());
    log_likelihoods = arena.take<double>(problem.batch.batch_size);
  }

  static LossWorkspace of(const RnntProblem& problem, recurra_pass pass,
                          const recurra_context& context) {
    Arena arena = Arena::of(context, rnnt_workspace_bytes(problem, pass, context));
    return {arena, problem, pass, context};
  }

  BlasWorkspace blas() const { return fused ? fused->blas() : BlasWorkspace{}; }
};

}  // namespace

int64_t rnnt_workspace_bytes(const RnntProblem& problem, recurra_pass pass,
                             const recurra_context& context) {
  Arena counter;
  const LossWorkspace space(counter, problem, pass, context);
  return counter.workspace_bytes();
}

void rnnt_forward(const RnntForward& problem, const recurra_context& context) {
  const LossWorkspace space = LossWorkspace::of(problem, problem.pass(), context);
  const Nodes& nodes = space.nodes;
  const recurra_rnnt_outputs& outputs = problem.outputs;
  const bool trains = present(outputs.reserve);
  const NodeView table = trains ? NodeView(outputs.reserve) : nodes.view(space.own_table);
  Session session(space.options, context.stream, space.blas());
  if (space.fused) {
    space.fused->summarize(Products(session, 0, space.options), table);
  } else {
    summarize_logits(session.stream(0),
                     {nodes,
                      {0, nodes.padded_rows()},
                      NodeView(problem.inputs.logits),
                      {},
                      problem.inputs.normalized},
                     table);
  }
  solve_lattices(session.stream(0),
                 {nodes, table, space.alpha, space.beta, space.log_likelihoods,
                  1 + problem.inputs.fastemit_lambda, row_view(outputs.losses), trains,
                  MatrixStack(outputs.alpha), MatrixStack(outputs.beta)});
}

void rnnt_backward(const RnntBackward& problem, const recurra_context& context) {
  const LossWorkspace space = LossWorkspace::of(problem, RECURRA_PASS_BACKWARD, context);
  const recurra_rnnt_inputs& inputs = problem.inputs;
  const recurra_rnnt_gradients& gradients = problem.gradients;
  Session session(space.options, context.stream, space.blas());
  if (space.fused) return space.fused->backward(Products(session, 0, space.options), gradients);
  write_logit_gradients(
      session.stream(0),
      {.logits =
           {space.nodes, {0, space.nodes.rows()}, NodeView(inputs.logits), {}, inputs.normalized},
       .weights = {NodeView(gradients.reserve), row_view(gradients.grad_losses)},
       .clamp = inputs.clamp,
       .grad = NodeView(gradients.grad_logits)});
}

}  // namespace recurra::gpu::transducer
