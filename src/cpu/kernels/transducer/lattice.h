// The lattice that every loss shares: from the arcs' log-probabilities to the loss and their
// weights.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/arena.h"
#include "core/transducer_problem.h"
#include "cpu/kernels/rows.h"
#include "cpu/transducer_plan.h"
#include "maths/lattice.h"

namespace recurra::cpu::RECURRA_ISA {

// The nodes of a reserve.
template <class T>
class NodeTable {
 public:
  explicit NodeTable(const Tensor& reserve) : view_(reserve) {}

  maths::Node<T>& operator()(const Lattice& lattice, int64_t t, int64_t u) const {
    static_assert(sizeof(maths::Node<T>) == RECURRA_RNNT_RESERVE_WIDTH * sizeof(T));
    return *native<maths::Node<T>>(view_.frame(lattice, t).row(u));
  }

 private:
  NodeView view_;
};

// What one thread needs to sweep a lattice, a diagonal at a time. All is in float64: float32 would
// round the sums of a long utterance to a thousandth, and the gradients with them.
struct SweepBuffers {
  SweepBuffers(Arena& arena, const LatticeBatch& batch);

  double* alpha;  // each diagonal in turn
  // The rest are indexed by position.
  maths::Arcs<double*> paths;
  double* beta;
};

template <class T>
class LatticeSolver {
 public:
  LatticeSolver(Arena& arena, const RnntProblem& problem, const LatticePlan& plan,
                recurra_pass pass);

  // Where the caller puts each node's log-probabilities: the reserve, or else the workspace.
  NodeTable<T> nodes(const recurra_rnnt_outputs& outputs) const {
    return NodeTable<T>(present(outputs.reserve) ? outputs.reserve : own_nodes_);
  }

  // Every worker calls this, once all nodes are ready.
  void solve(const Worker& worker, const recurra_rnnt_outputs& outputs);

 private:
  const RnntProblem& problem_;
  int sweepers_;
  Copies<SweepBuffers, LatticeBatch> buffers_;
  Tensor own_nodes_{};
  std::atomic<int64_t> next_utterance_ = 0;
};

}  // namespace recurra::cpu::RECURRA_ISA
