#include "gpu/kernels/value.h"
#include "gpu/kernels/warps.h"
#include "gpu/transducer/node_places.h"

namespace recurra::gpu::transducer {
namespace {

// One node's row of the joint.
template <class T>
class JointRow {
 public:
  RECURRA_DEVICE JointRow(const Joint& joint, int64_t utterance, int64_t frame, int64_t position)
      : joint_(joint),
        encoded_(joint.encoded.row(utterance, frame)),
        predicted_(joint.predicted.row(utterance, position)),
        key_(joint.seeds ? maths::node_key(joint.seeds.integer(utterance), frame, position) : 0) {}

  RECURRA_DEVICE T value(int64_t feature) const {
    const auto forward = [&](auto activation) { return activation.forward(sum(feature)).number; };
    return with_activation(joint_.activation, forward) * factor(feature);
  }

  RECURRA_DEVICE bool passes(int64_t feature) const {
    return keeps(feature) &&
           (joint_.activation != RECURRA_ACTIVATION_RELU || sum(feature).number > 0);
  }

  RECURRA_DEVICE T gradient(int64_t feature, T grad) const {
    return with_activation(joint_.activation, [&](auto activation) {
      return activation.backward(sum(feature), Value<T>(grad * factor(feature))).number;
    });
  }

 private:
  RECURRA_DEVICE Value<T> sum(int64_t feature) const {
    return Value<T>(load<T>(encoded_, feature) + load<T>(predicted_, feature));
  }
  RECURRA_DEVICE bool keeps(int64_t feature) const {
    return !joint_.seeds || joint_.dropout.keeps(key_, static_cast<uint32_t>(feature));
  }
  RECURRA_DEVICE T factor(int64_t feature) const {
    if (!joint_.seeds) return 1;
    return keeps(feature) ? static_cast<T>(joint_.dropout.scale()) : 0;
  }

  const Joint& joint_;
  RowView encoded_, predicted_;
  uint64_t key_;
};

template <class T>
struct WriteJoint : JointRows {
  RECURRA_DEVICE void operator()() const {
    for_each_warp_row(rows, [&](int64_t index) {
      const NodePlace place = place_of(nodes, index);
      const RowView target = place.row_in(output);
      const RowView passed = place.row_in(mask);
      if (lane_index() == 0) store(place.row_in(ones), 0, T{1});
      const bool counted = counts<T>(place, weights);
      const T filler = place.standing == Standing::kUnsound ? kNaN<T> : -1;
      if (!counted) {
        return for_each_lane_column(joint.width, [&](int64_t feature) {
          store(target, feature, is_operand ? 0 : filler);
          if (passed) at<bool>(passed, feature) = false;
        });
      }
      const JointRow<T> row(joint, place.lattice.utterance, place.frame, place.position);
      for_each_lane_column(joint.width, [&](int64_t feature) {
        store(target, feature, row.value(feature));
        if (passed) at<bool>(passed, feature) = row.passes(feature);
      });
    });
  }
};

// A thread sums one feature of a frame over its positions, or of a position over its frames.
template <class T>
struct SumJointGradient : JointGradient {
  Range utterances;

  RECURRA_DEVICE void operator()() const {
    const LatticeBatch& batch = nodes.batch;
    if (blockIdx.z == 0 && grad_encoded.first) {
      for_each_element(frames.size(), joint.width, [&](int64_t row, int64_t feature) {
        const int64_t utterance = (frames.begin + row) / batch.frames;
        const int64_t t = (frames.begin + row) % batch.frames;
        store(grad_encoded.row(utterance, t), feature,
              sum(utterance, {t, t + 1}, {0, batch.positions}, feature));
      });
    }
    if (blockIdx.z == 1 && grad_predicted.first) {
      for_each_element(
          utterances.size() * batch.positions, joint.width, [&](int64_t row, int64_t feature) {
            sum_position(utterances.begin + row / batch.positions, row % batch.positions, feature);
          });
    }
  }

  RECURRA_DEVICE void sum_position(int64_t utterance, int64_t u, int64_t feature) const {
    const int64_t first = utterance * nodes.batch.frames;
    const Range own{frames.begin - first, frames.end - first};
    T total = sum(utterance, {own.begin > 0 ? own.begin : 0, own.end}, {u, u + 1}, feature);
    if (own.begin > 0) total += at<T>(earlier_sums.row(u), feature);
    store(own.end < nodes.batch.frames ? later_sums.row(u) : grad_predicted.row(utterance, u),
          feature, total);
  }

  RECURRA_DEVICE T sum(int64_t utterance, Range times, Range positions, int64_t feature) const {
    if (grad_losses && load<T>(grad_losses, utterance) == 0) return 0;
    const Lattice lattice = nodes.batch[utterance];
    if (!nodes.is_sound(lattice)) return kNaN<T>;
    T total = 0;
    for (int64_t t = times.begin; t < times.end && t < lattice.frames; ++t) {
      for (int64_t u = positions.begin; u < positions.end && u < lattice.positions; ++u) {
        const T grad = load<T>(grad_rows.frame(lattice, t).row(u), feature);
        total += JointRow<T>(joint, utterance, t, u).gradient(feature, grad);
      }
    }
    return total;
  }
};

}  // namespace

void write_joint(Stream stream, const JointRows& job) {
  if (job.rows.size() == 0) return;
  with_compute_type(job.nodes.batch.dtype, [&](auto zero) {
    launch(stream, warp_grid(job.rows.size()), WriteJoint<decltype(zero)>{job});
  });
}

void sum_joint_gradient(Stream stream, const JointGradient& job) {
  const LatticeBatch& batch = job.nodes.batch;
  const Range utterances = batch.frames == 0 ? Range{0, batch.batch_size}
                                             : Range{job.frames.begin / batch.frames,
                                                     ceil_div(job.frames.end, batch.frames)};
  Grid grid = element_grid(std::max(job.frames.size(), utterances.size() * batch.positions),
                           job.joint.width);
  grid.blocks.z = 2;
  with_compute_type(batch.dtype, [&](auto zero) {
    launch(stream, grid, SumJointGradient<decltype(zero)>{job, utterances});
  });
}

}  // namespace recurra::gpu::transducer
