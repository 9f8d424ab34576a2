// Joint, output layer and loss in one. For each block of the vocabulary, each group takes its nodes
// a chunk at a time: it makes their rows of the joint, then their logits, and uses those at once.
#include <utility>

#include "cpu/kernels/transducer/joint_rows.h"
#include "cpu/kernels/transducer/lattice.h"
#include "cpu/kernels/transducer/output_block.h"
#include "cpu/kernels/transducer/passes.h"
#include "cpu/kernels/transducer/softmax_rows.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

struct Site {
  Lattice lattice;
  int64_t frame;
  int64_t position;
};

// One thread's nodes in hand.
template <class T>
struct Chunk {
  Chunk(Arena& arena, const OutputLayer<T>& layer)
      : capacity(layer.chunk_rows),
        sites(arena.take<Site>(capacity)),
        rows(arena, layer),
        cursor(arena, layer.inputs.joint) {}

  // Calls body(count) whenever the chunk holds the sites and joint rows of a group's next nodes.
  template <class Wanted, class Body>
  void sweep(const FrameShares& shares, int group, const Wanted& wanted, const Body& body) {
    int64_t count = 0;
    shares.for_each_frame(group, [&](const Lattice& lattice, int64_t t) {
      for (int64_t u = 0; t < lattice.frames && u < lattice.positions; ++u) {
        if (!wanted(lattice, t, u)) continue;
        cursor.seek(lattice, t);
        cursor.values(u, rows.joint[count]);
        sites[count++] = {lattice, t, u};
        if (count == capacity) body(std::exchange(count, 0));
      }
    });
    if (count > 0) body(count);
  }

  int64_t capacity;
  Site* sites;
  ChunkRows<T> rows;
  JointCursor<T> cursor;
};

LogitRun run_at(const Targets& targets, Range tokens, const Site& site) {
  return {tokens, targets.vocabulary, targets.blank, targets.label(site.lattice, site.position)};
}

template <class T>
class FusedForwardPass {
 public:
  FusedForwardPass(Arena& arena, const RnntProblem& problem, const LatticePlan& plan,
                   recurra_pass pass)
      : problem_(problem),
        plan_(plan),
        layer_(problem, plan.chunk_rows),
        weights_(arena, layer_, false),
        chunks_(arena, layer_, plan.groups),
        solver_(arena, problem, plan, pass) {}

  void run(const recurra_rnnt_outputs& outputs) {
    const FrameShares shares = FrameShares::by_nodes(problem_.batch, plan_.groups);
    const NodeTable<T> nodes = solver_.nodes(outputs);
    const auto every_node = [](const Lattice&, int64_t, int64_t) { return true; };
    run_team(plan_.team, [&](Worker& worker) {
      Chunk<T> chunk = chunks_[worker.index];
      for (int64_t block = 0; block < layer_.blocks(); ++block) {
        const Range tokens = layer_.tokens(block);
        weights_.prepare(tokens, worker);
        worker.everyone.meet();
        plan_.for_each_group(worker, [&](int group) {
          chunk.sweep(shares, group, every_node,
                      [&](int64_t count) { fold_chunk(tokens, chunk, count, nodes); });
        });
        worker.everyone.meet();
      }
      solver_.solve(worker, outputs);
    });
  }

 private:
  void fold_chunk(Range tokens, const Chunk<T>& chunk, int64_t count,
                  const NodeTable<T>& nodes) const {
    weights_.find_logits(tokens, chunk.rows, count);
    for (int64_t row = 0; row < count; ++row) {
      const Site& site = chunk.sites[row];
      fold_logits(chunk.rows.logits[row], run_at(problem_.targets, tokens, site),
                  nodes(site.lattice, site.frame, site.position));
    }
  }

  const RnntProblem& problem_;
  const LatticePlan& plan_;
  OutputLayer<T> layer_;
  PackedBlock<T> weights_;
  Copies<Chunk<T>, OutputLayer<T>> chunks_;
  LatticeSolver<T> solver_;
};

template <class T>
class FusedBackwardPass {
 public:
  FusedBackwardPass(Arena& arena, const RnntProblem& problem, const LatticePlan& plan)
      : problem_(problem),
        plan_(plan),
        layer_(problem, plan.chunk_rows),
        weights_(arena, layer_, true),
        chunks_(arena, layer_, plan.groups),
        weight_sums_(arena, layer_, plan.groups),
        joint_sums_(arena, problem.batch, layer_.width, plan.groups),
        scales_(arena.take<T>(problem.batch.batch_size)) {}

  void run(const recurra_rnnt_gradients& gradients) const {
    read_row(row_view(gradients.grad_losses), problem_.batch.batch_size, scales_);
    const NodeTable<T> nodes(gradients.reserve);
    // Forward has zeroed the weights of the nodes that can be skipped.
    const auto matters = [&](const Lattice& lattice, int64_t t, int64_t u) {
      return scales_[lattice.utterance] != 0 && maths::visits(nodes(lattice, t, u)) != 0;
    };
    const FrameShares shares(problem_.batch, plan_.groups, [&](const Lattice& lattice, int64_t t) {
      int64_t count = 0;
      for (int64_t u = 0; t < lattice.frames && u < lattice.positions; ++u) {
        count += matters(lattice, t, u) ? 1 : 0;
      }
      return count;
    });
    run_team(plan_.team, [&](Worker& worker) {
      Chunk<T> chunk = chunks_[worker.index];
      plan_.for_each_group(worker, [&](int group) { joint_sums_.clear(shares, group); });
      for (int64_t block = 0; block < layer_.blocks(); ++block) {
        const Range tokens = layer_.tokens(block);
        weights_.prepare(tokens, worker);
        worker.everyone.meet();
        plan_.for_each_group(worker, [&](int group) {
          weight_sums_.clear(group);
          chunk.sweep(shares, group, matters,
                      [&](int64_t count) { add_chunk(group, tokens, chunk, count, gradients); });
        });
        worker.everyone.meet();
        weight_sums_.finish(tokens, worker, gradients);
      }
      joint_sums_.finish(shares, worker, gradients.grad_encoded, gradients.grad_predicted);
    });
  }

 private:
  void add_chunk(int group, Range tokens, Chunk<T>& chunk, int64_t count,
                 const recurra_rnnt_gradients& gradients) const {
    const NodeTable<T> nodes(gradients.reserve);
    weights_.find_logits(tokens, chunk.rows, count);
    for (int64_t row = 0; row < count; ++row) {
      const Site& site = chunk.sites[row];
      logit_gradients(chunk.rows.logits[row], run_at(problem_.targets, tokens, site),
                      nodes(site.lattice, site.frame, site.position),
                      scales_[site.lattice.utterance], chunk.rows.logits[row]);
    }
    weight_sums_.add(group, tokens, chunk.rows, count, gradients);
    if (!present(gradients.grad_encoded) && !present(gradients.grad_predicted)) return;
    weights_.find_joint_gradient(tokens, chunk.rows, count);
    for (int64_t row = 0; row < count; ++row) {
      const auto& [lattice, frame, position] = chunk.sites[row];
      joint_sums_.add(group, chunk.cursor, lattice, frame, position, chunk.rows.joint[row]);
    }
  }

  const RnntProblem& problem_;
  const LatticePlan& plan_;
  OutputLayer<T> layer_;
  PackedBlock<T> weights_;
  Copies<Chunk<T>, OutputLayer<T>> chunks_;
  BlockGradient<T> weight_sums_;
  JointGradient<T> joint_sums_;
  T* scales_;
};

}  // namespace

int64_t fused_workspace_bytes(const RnntProblem& problem, recurra_pass pass,
                              const recurra_context& context) {
  return pass == RECURRA_PASS_BACKWARD
             ? bytes_for<FusedBackwardPass>(problem.batch.dtype, problem, context)
             : bytes_for<FusedForwardPass>(problem.batch.dtype, problem, context, pass);
}

void fused_forward(const RnntForward& problem, const recurra_context& context) {
  run_pass<FusedForwardPass>(problem.batch.dtype, problem, problem.outputs, context,
                             problem.pass());
}

void fused_backward(const RnntBackward& problem, const recurra_context& context) {
  run_pass<FusedBackwardPass>(problem.batch.dtype, problem, problem.gradients, context);
}

}  // namespace recurra::cpu::RECURRA_ISA
