#include "gpu/kernels/value.h"
#include "gpu/kernels/warps.h"
#include "gpu/transducer/node_places.h"

namespace recurra::gpu::transducer {
namespace {

template <class T>
struct SummarizeLogits : Logits {
  NodeView table;

  RECURRA_DEVICE void operator()() const {
    for_each_warp_row(rows, [&](int64_t index) {
      const NodePlace place = padded_place(nodes, index);
      if (place.standing != Standing::kValid) return;
      const RowView row = place.row_in(values);
      maths::Node<T> node = normalized ? maths::Node<T>{0, 1} : softmax(row);
      if (lane_index() > 0) return;
      const auto log_probability = [&](int64_t token) {
        return logit(row, token) - node.peak - std::log(node.total);
      };
      node.arcs = {log_probability(nodes.targets.blank), kImpossible<T>};
      if (place.position + 1 < place.lattice.positions) {
        const int64_t label = nodes.targets.label(place.lattice, place.position);
        node.arcs.label = nodes.targets.is_label(label) ? log_probability(label) : kNaN<T>;
      }
      place.node_in<T>(table) = node;
    });
  }

  RECURRA_DEVICE T logit(const RowView& row, int64_t token) const {
    return load<T>(row, token) + load<T>(bias, token);
  }

  // The peak starts finite, so that impossible tokens give no NaN. A NaN reaches the total.
  RECURRA_DEVICE maths::Node<T> softmax(const RowView& row) const {
    const auto larger = [](T kept, T other) { return other > kept ? other : kept; };
    T peak = std::numeric_limits<T>::lowest();
    for_each_lane_column(nodes.targets.vocabulary,
                         [&](int64_t token) { peak = larger(peak, logit(row, token)); });
    peak = across_warp(peak, larger);
    T total = 0;
    for_each_lane_column(nodes.targets.vocabulary,
                         [&](int64_t token) { total += std::exp(logit(row, token) - peak); });
    return {peak, warp_sum(total)};
  }
};

template <class T>
struct WriteLogitGradients : LogitGradients {
  using V = Value<T>;

  RECURRA_DEVICE void operator()() const {
    for_each_warp_row(logits.rows, [&](int64_t index) {
      const NodePlace place = place_of(logits.nodes, index);
      if (counts<T>(place, weights)) return write(place);
      const bool spoiled =
          place.standing == Standing::kUnsound && !is_operand &&
          (grad.packed || load<T>(weights.grad_losses, place.lattice.utterance) != 0);
      const RowView target = place.row_in(grad);
      for_each_lane_column(logits.nodes.targets.vocabulary,
                           [&](int64_t token) { store(target, token, spoiled ? kNaN<T> : 0); });
    });
  }

  RECURRA_DEVICE void write(const NodePlace& place) const {
    const Targets& targets = logits.nodes.targets;
    const maths::Node<T> node = place.node_in<T>(weights.reserve);
    const T scale = load<T>(weights.grad_losses, place.lattice.utterance);
    const int64_t label = targets.label(place.lattice, place.position);
    const V share(maths::visits(node) / node.total);
    const T bound = clamp > 0 ? static_cast<T>(clamp) : -kImpossible<T>;
    const RowView row = place.row_in(logits.values);
    const RowView target = place.row_in(grad);
    for_each_lane_column(targets.vocabulary, [&](int64_t token) {
      V slope(0);
      if (!logits.normalized) {
        const V logit(load<T>(row, token) + load<T>(logits.bias, token));
        slope = maths::softmax_gradient(logit, V(node.peak), share);
      }
      if (token == targets.blank) slope = slope - V(node.arcs.blank);
      if (token == label) slope = slope - V(node.arcs.label);
      store(target, token, at_most(at_least(slope, V(-bound)), V(bound)).number * scale);
    });
  }
};

}  // namespace

void summarize_logits(Stream stream, const Logits& logits, const NodeView& table) {
  if (logits.rows.size() == 0) return;
  with_compute_type(logits.nodes.batch.dtype, [&](auto zero) {
    launch(stream, warp_grid(logits.rows.size()), SummarizeLogits<decltype(zero)>{logits, table});
  });
}

void write_logit_gradients(Stream stream, const LogitGradients& job) {
  if (job.logits.rows.size() == 0) return;
  with_compute_type(job.logits.nodes.batch.dtype, [&](auto zero) {
    launch(stream, warp_grid(job.logits.rows.size()), WriteLogitGradients<decltype(zero)>{job});
  });
}

}  // namespace recurra::gpu::transducer
