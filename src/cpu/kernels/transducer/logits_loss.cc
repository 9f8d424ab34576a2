// The loss of stored logits. Each pass reads a valid node's row from memory once.
#include <algorithm>

#include "cpu/kernels/transducer/joint_rows.h"
#include "cpu/kernels/transducer/lattice.h"
#include "cpu/kernels/transducer/logarithms.h"
#include "cpu/kernels/transducer/passes.h"
#include "cpu/kernels/transducer/softmax_rows.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

LogitRun whole_row(const Targets& targets, const Lattice& lattice, int64_t position) {
  return {
      {0, targets.vocabulary}, targets.vocabulary, targets.blank, targets.label(lattice, position)};
}

template <class T>
class LogitsForwardPass {
 public:
  LogitsForwardPass(Arena& arena, const RnntProblem& problem, const LatticePlan& plan,
                    recurra_pass pass)
      : problem_(problem),
        plan_(plan),
        spare_(take_rows<T>(arena, plan.groups, problem.targets.vocabulary)),
        solver_(arena, problem, plan, pass) {}

  void run(const recurra_rnnt_outputs& outputs) {
    const FrameShares shares = FrameShares::by_nodes(problem_.batch, plan_.groups);
    const NodeView logits(problem_.inputs.logits);
    const NodeTable<T> nodes = solver_.nodes(outputs);
    run_team(plan_.team, [&](Worker& worker) {
      plan_.for_each_group(worker, [&](int group) {
        shares.for_each_frame(group, [&](const Lattice& lattice, int64_t t) {
          if (t >= lattice.frames) return;
          const MatrixView rows = logits.frame(lattice, t);
          for (int64_t u = 0; u < lattice.positions; ++u) {
            read_node(rows.row(u), whole_row(problem_.targets, lattice, u), spare_[worker.index],
                      nodes(lattice, t, u));
          }
        });
      });
      worker.everyone.meet();
      solver_.solve(worker, outputs);
    });
  }

 private:
  void read_node(const RowView& row, const LogitRun& run, T* spare, maths::Node<T>& node) const {
    if (!problem_.inputs.normalized) {
      return fold_logits(borrow_row(row, run.vocabulary, spare), run, node);
    }
    node = {0, 1, {0, kImpossible<T>}};
    read_row(row.from(run.blank), 1, &node.arcs.blank);
    if (run.has(run.label)) read_row(row.from(run.label), 1, &node.arcs.label);
  }

  const RnntProblem& problem_;
  const LatticePlan& plan_;
  Rows<T> spare_;  // by worker
  LatticeSolver<T> solver_;
};

template <class T>
class LogitsBackwardPass {
 public:
  LogitsBackwardPass(Arena& arena, const RnntProblem& problem, const LatticePlan& plan)
      : problem_(problem),
        plan_(plan),
        spare_(take_rows<T>(arena, plan.groups, problem.targets.vocabulary)) {}

  void run(const recurra_rnnt_gradients& gradients) const {
    const LatticeBatch& batch = problem_.batch;
    const FrameShares shares =
        FrameShares::by_nodes(batch, plan_.groups, batch.packed() ? 0 : batch.positions);
    run_team(plan_.team, [&](Worker& worker) {
      plan_.for_each_group(worker, [&](int group) {
        shares.for_each_frame(group, [&](const Lattice& lattice, int64_t t) {
          if (t >= lattice.frames && batch.packed()) return;
          write_frame(gradients, lattice, t, spare_[worker.index]);
        });
      });
    });
  }

 private:
  void write_frame(const recurra_rnnt_gradients& gradients, const Lattice& lattice, int64_t t,
                   T* spare) const {
    const LatticeBatch& batch = problem_.batch;
    const NodeTable<T> nodes(gradients.reserve);
    const MatrixView logits = NodeView(problem_.inputs.logits).frame(lattice, t);
    const MatrixView grads = NodeView(gradients.grad_logits).frame(lattice, t);
    T scale = 0;
    read_row(row_view(gradients.grad_losses).from(lattice.utterance), 1, &scale);
    const int64_t live = t < lattice.frames && scale != 0 ? lattice.positions : 0;
    for (int64_t u = 0; u < live; ++u) {
      write_node(logits.row(u), whole_row(problem_.targets, lattice, u), nodes(lattice, t, u),
                 scale, spare, grads.row(u));
    }
    zero_rows(grads, {live, batch.packed() ? lattice.positions : batch.positions},
              problem_.targets.vocabulary);
  }

  void write_node(const RowView& row, const LogitRun& run, const maths::Node<T>& node, T scale,
                  T* spare, const RowView& target) const {
    const bool direct = target.dtype == kDtype<T>;
    T* grad = direct ? native<T>(target) : spare;
    const T* logits = problem_.inputs.normalized ? nullptr : borrow_row(row, run.vocabulary, spare);
    const bool clamps = problem_.inputs.clamp > 0;
    logit_gradients(logits, run, node, clamps ? 1 : scale, grad);
    if (clamps) {
      const auto bound = static_cast<T>(problem_.inputs.clamp);
      for (int64_t token = 0; token < run.vocabulary; ++token) {
        grad[token] = std::clamp(grad[token], -bound, bound) * scale;
      }
    }
    if (!direct) write_row(grad, run.vocabulary, target);
  }

  const RnntProblem& problem_;
  const LatticePlan& plan_;
  Rows<T> spare_;  // by worker
};

}  // namespace

int64_t logits_workspace_bytes(const RnntProblem& problem, recurra_pass pass,
                               const recurra_context& context) {
  return pass == RECURRA_PASS_BACKWARD
             ? bytes_for<LogitsBackwardPass>(problem.batch.dtype, problem, context)
             : bytes_for<LogitsForwardPass>(problem.batch.dtype, problem, context, pass);
}

void logits_forward(const RnntForward& problem, const recurra_context& context) {
  run_pass<LogitsForwardPass>(problem.batch.dtype, problem, problem.outputs, context,
                              problem.pass());
}

void logits_backward(const RnntBackward& problem, const recurra_context& context) {
  run_pass<LogitsBackwardPass>(problem.batch.dtype, problem, problem.gradients, context);
}

}  // namespace recurra::cpu::RECURRA_ISA
