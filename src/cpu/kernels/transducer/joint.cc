// The joint alone. Backward recomputes the activation and the mask, so forward saves nothing.
#include <algorithm>

#include "cpu/kernels/transducer/joint_rows.h"
#include "cpu/kernels/transducer/passes.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

template <class T>
class JointForwardPass {
 public:
  JointForwardPass(Arena& arena, const JointProblem& problem, const LatticePlan& plan)
      : batch_(problem.batch),
        plan_(plan),
        width_(joint_width(problem.joint)),
        cursors_(arena, problem.joint, plan.groups),
        padding_(arena.take<T>(width_)) {}

  void run(const recurra_joint_outputs& outputs) const {
    std::fill_n(padding_, width_, T{-1});
    const int64_t padded_cost = batch_.packed() ? 0 : 2 * batch_.positions;
    const FrameShares shares = FrameShares::by_nodes(batch_, plan_.groups, padded_cost);
    const NodeView output(outputs.output);
    const NodeView mask(outputs.mask);
    run_team(plan_.team, [&](Worker& worker) {
      JointCursor<T> cursor = cursors_[worker.index];
      plan_.for_each_group(worker, [&](int group) {
        shares.for_each_frame(group, [&](const Lattice& lattice, int64_t t) {
          if (t >= lattice.frames && batch_.packed()) return;
          write_frame(cursor, lattice, t, output.frame(lattice, t), mask.frame(lattice, t));
        });
      });
    });
  }

 private:
  void write_frame(JointCursor<T>& cursor, const Lattice& lattice, int64_t t,
                   const MatrixView& output, const MatrixView& mask) const {
    const int64_t valid = t < lattice.frames ? lattice.positions : 0;
    if (valid > 0) cursor.seek(lattice, t);
    for (int64_t u = 0; u < valid; ++u) {
      const RowView row = output.row(u);
      const bool direct = row.dtype == kDtype<T>;
      cursor.values(u, direct ? native<T>(row) : cursor.spare());
      if (!direct) write_row(cursor.spare(), width_, row);
      if (mask) cursor.mask(u, native<uint8_t>(mask.row(u)));
    }
    if (batch_.packed()) return;
    for (int64_t u = valid; u < batch_.positions; ++u) write_row(padding_, width_, output.row(u));
    zero_rows(mask, {valid, batch_.positions}, width_);
  }

  const LatticeBatch& batch_;
  const LatticePlan& plan_;
  int64_t width_;
  Copies<JointCursor<T>, recurra_joint> cursors_;
  T* padding_;
};

template <class T>
class JointBackwardPass {
 public:
  JointBackwardPass(Arena& arena, const JointProblem& problem, const LatticePlan& plan)
      : batch_(problem.batch),
        plan_(plan),
        width_(joint_width(problem.joint)),
        cursors_(arena, problem.joint, plan.groups),
        sums_(arena, batch_, width_, plan.groups) {}

  void run(const recurra_joint_gradients& gradients) const {
    const FrameShares shares = FrameShares::by_nodes(batch_, plan_.groups);
    const NodeView grad_output(gradients.grad_output);
    run_team(plan_.team, [&](Worker& worker) {
      JointCursor<T> cursor = cursors_[worker.index];
      plan_.for_each_group(worker, [&](int group) {
        sums_.clear(shares, group);
        shares.for_each_frame(group, [&](const Lattice& lattice, int64_t t) {
          if (t >= lattice.frames) return;
          const MatrixView rows = grad_output.frame(lattice, t);
          for (int64_t u = 0; u < lattice.positions; ++u) {
            sums_.add(group, cursor, lattice, t, u,
                      borrow_row(rows.row(u), width_, cursor.spare()));
          }
        });
      });
      worker.everyone.meet();
      sums_.finish(shares, worker, gradients.grad_encoded, gradients.grad_predicted);
    });
  }

 private:
  const LatticeBatch& batch_;
  const LatticePlan& plan_;
  int64_t width_;
  Copies<JointCursor<T>, recurra_joint> cursors_;
  JointGradient<T> sums_;
};

}  // namespace

int64_t joint_workspace_bytes(const JointProblem& problem, recurra_pass pass,
                              const recurra_context& context) {
  return pass == RECURRA_PASS_BACKWARD
             ? bytes_for<JointBackwardPass>(problem.batch.dtype, problem, context)
             : bytes_for<JointForwardPass>(problem.batch.dtype, problem, context);
}

void joint_forward(const JointForward& problem, const recurra_context& context) {
  run_pass<JointForwardPass>(problem.batch.dtype, problem, problem.outputs, context);
}

void joint_backward(const JointBackward& problem, const recurra_context& context) {
  run_pass<JointBackwardPass>(problem.batch.dtype, problem, problem.gradients, context);
}

}  // namespace recurra::cpu::RECURRA_ISA
