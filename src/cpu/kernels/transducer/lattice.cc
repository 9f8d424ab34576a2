#include "cpu/kernels/transducer/lattice.h"

#include <algorithm>
#include <limits>

#include "cpu/kernels/transducer/logarithms.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

constexpr double kLowest = std::numeric_limits<double>::lowest();
// Lines start at any position, and run past the last.
constexpr int64_t kOverrun = kLine<double> + 1;

// One utterance's sweeps. The nodes of a diagonal, where t + u is constant, do not depend on each
// other, so they fill the lanes.
template <class T>
class Sweep {
  using V = Line<double>;

 public:
  Sweep(const Lattice& lattice, const NodeTable<T>& nodes, const SweepBuffers& buffers)
      : lattice_(lattice), nodes_(nodes), buffers_(buffers) {}

  // Returns the log-likelihood. `report` may be absent.
  double find_alpha(const MatrixView& report) const {
    const auto [blank, label] = buffers_.paths;
    std::fill_n(blank, lattice_.positions, kImpossible<double>);
    blank[0] = 0;
    label[0] = kImpossible<double>;
    double* alpha = buffers_.alpha;
    for (int64_t diagonal = 0; diagonal < diagonals(); ++diagonal) {
      const Range span = positions_on(diagonal);
      for (int64_t u = span.begin; u < span.end; u += kLine<double>) {
        maths::merge_paths(paths_at(u), V(kLowest)).put(alpha + u - span.begin);
      }
      for (int64_t u = span.begin; u < span.end; ++u, ++alpha) {
        const maths::Arcs<T> arcs = node(diagonal - u, u).arcs;
        blank[u] = *alpha + arcs.blank;
        label[u + 1] = *alpha + arcs.label;
        if (report) native<T>(report.row(diagonal - u))[u] = static_cast<T>(*alpha);
      }
    }
    return blank[lattice_.positions - 1];
  }

  // Finds beta, and turns each arc's log-probability into its weight.
  void weigh_arcs(double log_likelihood, double label_boost, const MatrixView& report) const {
    const auto [blank, label] = buffers_.paths;
    double* beta = buffers_.beta;
    std::fill_n(beta, lattice_.positions + 1, kImpossible<double>);
    beta[lattice_.positions - 1] = 0;  // after the last blank
    const double* alpha = buffers_.alpha + lattice_.nodes();
    for (int64_t diagonal = diagonals() - 1; diagonal >= 0; --diagonal) {
      const Range span = positions_on(diagonal);
      alpha -= span.size();
      for (int64_t u = span.begin; u < span.end; ++u) {
        const maths::Arcs<T> arcs = node(diagonal - u, u).arcs;
        blank[u] = arcs.blank + beta[u];
        label[u] = arcs.label + beta[u + 1];
      }
      for (int64_t u = span.begin; u < span.end; u += kLine<double>) {
        const maths::Arcs<V> onward = paths_at(u);
        maths::merge_paths(onward, V(kLowest)).put(beta + u);
        const maths::Arcs<V> weights = maths::arc_weights(V::at(alpha + u - span.begin), onward,
                                                          V(log_likelihood), V(label_boost));
        weights.blank.put(blank + u);
        weights.label.put(label + u);
      }
      beta[span.end] = kImpossible<double>;
      for (int64_t u = span.begin; u < span.end; ++u) {
        node(diagonal - u, u).arcs = {static_cast<T>(blank[u]), static_cast<T>(label[u])};
        if (report) native<T>(report.row(diagonal - u))[u] = static_cast<T>(beta[u]);
      }
    }
  }

  // Zeroes the weights below the highest threshold that keeps within kSkippableVisits. Visits fall
  // steeply away from the likely alignments, so that takes a few halvings.
  void drop_negligible() const {
    T threshold = maths::kSkippableVisits<T> / 2;
    while (most_visits_below(threshold) > maths::kSkippableVisits<T>) threshold /= 2;
    for (int64_t t = 0; t < lattice_.frames; ++t) {
      for (int64_t u = 0; u < lattice_.positions; ++u) {
        if (maths::visits(node(t, u)) < threshold) node(t, u).arcs = {};
      }
    }
  }

 private:
  maths::Node<T>& node(int64_t t, int64_t u) const { return nodes_(lattice_, t, u); }
  int64_t diagonals() const { return lattice_.frames + lattice_.positions - 1; }
  Range positions_on(int64_t diagonal) const {
    return {std::max<int64_t>(diagonal - lattice_.frames + 1, 0),
            std::min(diagonal + 1, lattice_.positions)};
  }
  RECURRA_INLINE maths::Arcs<V> paths_at(int64_t u) const {
    return {V::at(buffers_.paths.blank + u), V::at(buffers_.paths.label + u)};
  }

  // The largest sum, in any frame or position, of the visits that are below a threshold.
  double most_visits_below(T threshold) const {
    double* by_position = buffers_.beta;
    std::fill_n(by_position, lattice_.positions, 0);
    double most = 0;
    for (int64_t t = 0; t < lattice_.frames; ++t) {
      double in_frame = 0;
      for (int64_t u = 0; u < lattice_.positions; ++u) {
        const T visits = maths::visits(node(t, u));
        if (visits < threshold) {
          in_frame += visits;
          by_position[u] += visits;
        }
      }
      most = std::max(most, in_frame);
    }
    return std::max(most, *std::max_element(by_position, by_position + lattice_.positions));
  }

  const Lattice lattice_;
  const NodeTable<T> nodes_;
  const SweepBuffers buffers_;
};

// Calls body(t, positions) for the padding of each frame.
template <class Body>
void for_each_padding(const LatticeBatch& batch, const Lattice& lattice, const Body& body) {
  for (int64_t t = 0; t < batch.frames; ++t) {
    body(t, Range{t < lattice.frames ? lattice.positions : 0, batch.positions});
  }
}

}  // namespace

SweepBuffers::SweepBuffers(Arena& arena, const LatticeBatch& batch) {
  const int64_t nodes = batch.frames * batch.positions;
  const int64_t diagonal = checked_sum(batch.positions, kOverrun);
  alpha = arena.take<double>(checked_sum(nodes, kOverrun));
  paths = {arena.take<double>(diagonal), arena.take<double>(diagonal)};
  beta = arena.take<double>(diagonal);
}

template <class T>
LatticeSolver<T>::LatticeSolver(Arena& arena, const RnntProblem& problem, const LatticePlan& plan,
                                recurra_pass pass)
    : problem_(problem),
      sweepers_(static_cast<int>(std::min<int64_t>(plan.groups, problem.batch.batch_size))),
      buffers_(arena, problem.batch, sweepers_) {
  if (pass == RECURRA_PASS_TRAINING) return;
  const LatticeBatch& batch = problem.batch;
  const int64_t shape[] = {batch.batch_size, batch.frames, batch.positions,
                           RECURRA_RNNT_RESERVE_WIDTH};
  own_nodes_ = recurra_dense_tensor(arena.take<T>(shape[0], shape[1], shape[2], shape[3]),
                                    kDtype<T>, 4, shape);
}

template <class T>
void LatticeSolver<T>::solve(const Worker& worker, const recurra_rnnt_outputs& outputs) {
  if (worker.index >= sweepers_) return;
  const LatticeBatch& batch = problem_.batch;
  const NodeTable<T> table = nodes(outputs);
  for (int64_t index = next_utterance_++; index < batch.batch_size; index = next_utterance_++) {
    const Lattice lattice = batch[index];
    const Sweep<T> sweep(lattice, table, buffers_[worker.index]);
    const MatrixView alpha = matrix_view(outputs.alpha, index);
    const MatrixView beta = matrix_view(outputs.beta, index);
    const double log_likelihood = sweep.find_alpha(alpha);
    const auto loss = static_cast<T>(-log_likelihood);
    write_row(&loss, 1, row_view(outputs.losses).from(index));
    if (present(outputs.reserve) || beta) {
      sweep.weigh_arcs(log_likelihood, 1 + problem_.inputs.fastemit_lambda, beta);
    }
    if (present(outputs.reserve)) {
      if (problem_.fused()) sweep.drop_negligible();
      for_each_padding(batch, lattice, [&](int64_t t, Range positions) {
        for (int64_t u = positions.begin; u < positions.end; ++u) table(lattice, t, u) = {};
      });
    }
    for (const MatrixView& report : {alpha, beta}) {
      if (!report) continue;
      for_each_padding(batch, lattice, [&](int64_t t, Range positions) {
        std::fill_n(native<T>(report.row(t)) + positions.begin, positions.size(), kImpossible<T>);
      });
    }
  }
}

template class LatticeSolver<float>;
template class LatticeSolver<double>;

}  // namespace recurra::cpu::RECURRA_ISA
