// Alpha and beta, in double because they run into thousands and then cancel.
#include "gpu/kernels/value.h"
#include "gpu/transducer/node_places.h"

namespace recurra::gpu::transducer {
namespace {

using Wide = Value<double>;

// One utterance's part of the tables.
template <class T>
struct Paths {
  const LatticeSums& job;
  Lattice lattice;

  RECURRA_DEVICE int64_t row(int64_t t, int64_t u) const {
    return (lattice.utterance * job.nodes.batch.frames + t) * job.nodes.batch.positions + u;
  }
  RECURRA_DEVICE maths::Arcs<T> arcs(int64_t t, int64_t u) const {
    return NodePlace{lattice, t, u}.node_in<T>(job.table).arcs;
  }

  RECURRA_DEVICE maths::Arcs<Wide> ways_in(int64_t t, int64_t u) const {
    const double start = u == 0 ? 0 : kImpossible<double>;
    return {Wide(t > 0 ? job.alpha[row(t - 1, u)] + arcs(t - 1, u).blank : start),
            Wide(u > 0 ? job.alpha[row(t, u - 1)] + arcs(t, u - 1).label : kImpossible<double>)};
  }

  RECURRA_DEVICE maths::Arcs<Wide> ways_out(int64_t t, int64_t u) const {
    const bool has_label = u + 1 < lattice.positions;
    const double end = has_label ? kImpossible<double> : 0;
    const maths::Arcs<T> own = arcs(t, u);
    return {Wide(own.blank + (t + 1 < lattice.frames ? job.beta[row(t + 1, u)] : end)),
            Wide(has_label ? own.label + job.beta[row(t, u + 1)] : kImpossible<double>)};
  }
};

// A block finds one utterance's alpha, or in the grid's second row its beta. The nodes of a
// diagonal, where t + u is constant, do not depend on each other.
template <class T>
struct SweepLattices : LatticeSums {
  RECURRA_DEVICE void operator()() const {
    const bool finds_alpha = blockIdx.y == 0;
    for (int64_t utterance = blockIdx.x; utterance < nodes.batch.batch_size;
         utterance += gridDim.x) {
      const Paths<T> paths{*this, nodes.batch[utterance]};
      const bool sound = nodes.is_sound(paths.lattice);
      if (sound) sweep(paths, finds_alpha);
      if (!finds_alpha || threadIdx.x > 0) continue;
      double total = kNaN<double>;
      if (sound) {
        const int64_t t = paths.lattice.frames - 1;
        const int64_t u = paths.lattice.positions - 1;
        total = alpha[paths.row(t, u)] + paths.arcs(t, u).blank;
      }
      log_likelihoods[utterance] = total;
      store(losses, utterance, static_cast<T>(-total));
    }
  }

  RECURRA_DEVICE void sweep(const Paths<T>& paths, bool finds_alpha) const {
    const Lattice& lattice = paths.lattice;
    const int64_t diagonals = lattice.frames + lattice.positions - 1;
    for (int64_t done = 0; done < diagonals; ++done) {
      const int64_t diagonal = finds_alpha ? done : diagonals - 1 - done;
      const int64_t first = diagonal < lattice.frames ? 0 : diagonal - lattice.frames + 1;
      for (int64_t u = first + threadIdx.x; u <= diagonal && u < lattice.positions;
           u += blockDim.x) {
        const int64_t t = diagonal - u;
        const Wide merged =
            maths::merge_paths(finds_alpha ? paths.ways_in(t, u) : paths.ways_out(t, u),
                               Wide(std::numeric_limits<double>::lowest()));
        (finds_alpha ? alpha : beta)[paths.row(t, u)] = merged.number;
      }
      block_barrier();
    }
  }
};

template <class T>
struct FinishNodes : LatticeSums {
  RECURRA_DEVICE void operator()() const {
    for_each_element(nodes.padded_rows(), 1, [&](int64_t row, int64_t /*column*/) {
      const NodePlace place = padded_place(nodes, row);
      const bool valid = place.standing == Standing::kValid;
      const auto report = [&](const MatrixStack& target, const double* sums) {
        const T filler = place.standing == Standing::kPadding ? kImpossible<T> : kNaN<T>;
        if (!target.first) return;
        at<T>(target.row(place.lattice.utterance, place.frame), place.position) =
            valid ? static_cast<T>(sums[row]) : filler;
      };
      report(alpha_report, alpha);
      report(beta_report, beta);
      if (!trains) return;
      maths::Node<T>& node = place.node_in<T>(table);
      if (!valid) {
        node = {};
        return;
      }
      const maths::Arcs<Wide> weights = maths::arc_weights(
          Wide(alpha[row]), Paths<T>{*this, place.lattice}.ways_out(place.frame, place.position),
          Wide(log_likelihoods[place.lattice.utterance]), Wide(label_boost));
      node.arcs = {static_cast<T>(weights.blank.number), static_cast<T>(weights.label.number)};
    });
  }
};

}  // namespace

void solve_lattices(Stream stream, const LatticeSums& job) {
  const LatticeBatch& batch = job.nodes.batch;
  const bool needs_beta = job.trains || job.beta_report.first;
  const int64_t longest_diagonal = std::min(batch.frames, batch.positions);
  const Grid grid{dim3(blocks_for(batch.batch_size, 1), needs_beta ? 2 : 1),
                  static_cast<unsigned>(
                      std::clamp<int64_t>(round_up(longest_diagonal, 64), 64, kBlockThreads))};
  with_compute_type(batch.dtype, [&](auto zero) {
    launch(stream, grid, SweepLattices<decltype(zero)>{job});
    if (!needs_beta && !job.alpha_report.first) return;
    launch(stream, element_grid(job.nodes.padded_rows(), 1), FinishNodes<decltype(zero)>{job});
  });
}

}  // namespace recurra::gpu::transducer
