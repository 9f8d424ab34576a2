// One node of a transducer's lattice: values in, values out.
//
// A node has two ways out: the blank, to the next frame, and the next label, to the next position.
// V is a value type as in cells.h, with the functions exp and log1p too. log1p sees only 0 to 1.
#pragma once

#include <limits>

#include "maths/inline.h"

namespace recurra::maths {

// One number for each way out of a node, or into it.
template <class V>
struct Arcs {
  V blank, label;
};

// A node's row of the reserve. Its softmax is exp(logit - peak) / total. `arcs` holds the two
// logits, then their log-probabilities, and once forward is done, their weights.
template <class T>
struct Node {
  T peak, total;
  Arcs<T> arcs;
};

// The log of the sum of both arcs' probabilities: alpha from the ways in, beta from the ways out.
// An arc that does not exist has minus infinity. `lowest` is the most negative finite number.
template <class V>
RECURRA_INLINE V merge_paths(const Arcs<V>& paths, const V& lowest) {
  const auto label_wins = paths.blank < paths.label;
  const V high = select(label_wins, paths.label, paths.blank);
  const V low = select(label_wins, paths.blank, paths.label);
  return high + log1p(exp(low - at_least(high, lowest)));
}

// Minus the loss's gradient by each arc's log-probability: the probability that an alignment takes
// it. `onward` is that log-probability plus the beta of where the arc leads, and `label_boost` is
// FastEmit's 1 + lambda. V must be wide: these logs run into thousands, and cancel.
template <class V>
RECURRA_INLINE Arcs<V> arc_weights(const V& alpha, const Arcs<V>& onward, const V& log_likelihood,
                                   const V& label_boost) {
  const V before = alpha - log_likelihood;
  return {exp(before + onward.blank), exp(before + onward.label) * label_boost};
}

// How much of the alignments passes through a finished node. All its gradient scales with this.
template <class T>
RECURRA_INLINE T visits(const Node<T>& node) {
  return node.arcs.blank + node.arcs.label;
}

// The gradient of a logit is this, less the arc's weight if it is the blank's or the label's.
// `share` is visits / total.
template <class V>
RECURRA_INLINE V softmax_gradient(const V& logit, const V& peak, const V& share) {
  return exp(logit - peak) * share;
}

// The most visits that the fused backward may skip in any one frame or position, each of which has
// visits of 1 or more: T's unit roundoff. Skipping only below this over max(frames, positions) is
// always within it.
template <class T>
inline constexpr T kSkippableVisits = std::numeric_limits<T>::epsilon() / 2;

}  // namespace recurra::maths
