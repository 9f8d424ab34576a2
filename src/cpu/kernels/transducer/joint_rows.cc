#include "cpu/kernels/transducer/joint_rows.h"

#include <algorithm>
#include <cstring>

#include "cpu/kernels/activations.h"
#include "cpu/kernels/rows.h"

namespace recurra::cpu::RECURRA_ISA {

void zero_rows(const MatrixView& matrix, Range rows, int64_t width) {
  if (!matrix) return;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    std::memset(matrix.row(row).data, 0, width * element_bytes(matrix.first.dtype));
  }
}

template <class T>
[[gnu::flatten]] void activate_row(recurra_activation activation, const T* encoded,
                                   const T* predicted, int64_t width, T* out) {
  with_activation(activation, [=]<class Activation>(Activation) {
    for_each_line<T>(width, [=](int64_t at, int64_t count) {
      Activation::forward(Line<T>::at(encoded + at) + Line<T>::at(predicted + at))
          .put(out + at, count);
    });
  });
}

template <class T>
JointCursor<T>::JointCursor(Arena& arena, const recurra_joint& joint)
    : joint_(joint),
      width_(joint_width(joint)),
      seeds_(dropout_seeds(joint)),
      dropout_(joint.dropout),
      encoded_(arena.take<T>(spread_stride<T>(width_))),
      spare_(arena.take<T>(spread_stride<T>(width_))),
      predicted_(take_rows<T>(arena, joint.predicted.shape[1], width_)) {}

template <class T>
void JointCursor<T>::seek(const Lattice& lattice, int64_t frame) {
  if (lattice.utterance != utterance_) {
    const MatrixView rows = matrix_view(joint_.predicted, lattice.utterance);
    for (int64_t position = 0; position < lattice.positions; ++position) {
      read_row(rows.row(position), width_, predicted_[position]);
    }
  } else if (frame == frame_) {
    return;
  }
  utterance_ = lattice.utterance;
  frame_ = frame;
  read_row(matrix_view(joint_.encoded, utterance_).row(frame), width_, encoded_);
}

template <class T>
void JointCursor<T>::values(int64_t position, T* out) const {
  activate_row(joint_.activation, encoded_, predicted_[position], width_, out);
  if (seeds_) drop_row(dropout_, key(position), {0, width_}, out, out);
}

template <class T>
void JointCursor<T>::mask(int64_t position, uint8_t* out) const {
  const T* encoded = encoded_;
  const T* predicted = predicted_[position];
  const auto width = static_cast<uint32_t>(width_);
  std::fill_n(out, width, 1);
  if (joint_.activation == RECURRA_ACTIVATION_RELU) {
    for (uint32_t at = 0; at < width; ++at) out[at] = encoded[at] + predicted[at] > 0;
  }
  if (!seeds_) return;
  const maths::Dropout dropout = dropout_;
  const uint64_t row_key = key(position);
  for (uint32_t at = 0; at < width; ++at) out[at] &= dropout.keeps(row_key, at) ? 1 : 0;
}

template <class T>
[[gnu::flatten]] void JointCursor<T>::add_gradient(int64_t position, const T* grad, T* grad_encoded,
                                                   T* grad_predicted) const {
  using V = Line<T>;
  if (seeds_) {
    drop_row(dropout_, key(position), {0, width_}, grad, spare_);
    grad = spare_;
  }
  const T* encoded = encoded_;
  const T* predicted = predicted_[position];
  with_activation(joint_.activation, [&]<class Activation>(Activation) {
    for_each_line<T>(width_, [=](int64_t at, int64_t count) {
      const V term = Activation::backward(V::at(encoded + at) + V::at(predicted + at),
                                          V::at(grad + at, count));
      (V::at(grad_encoded + at) + term).put(grad_encoded + at);
      (V::at(grad_predicted + at) + term).put(grad_predicted + at);
    });
  });
}

template <class T>
JointGradient<T>::JointGradient(Arena& arena, const LatticeBatch& batch, int64_t width, int groups)
    : batch_(batch),
      width_(width),
      stride_(round_up(width, kLine<T>)),
      groups_(groups),
      frame_sums_(arena.take<T>(batch.batch_size, batch.frames, stride_)),
      position_sums_(
          arena.take<T>(checked_sum(batch.batch_size, groups - 1), batch.positions, stride_)) {}

template <class T>
void JointGradient<T>::clear(const FrameShares& shares, int group) const {
  shares.for_each_frame(group, [&](const Lattice& lattice, int64_t t) {
    if (t < lattice.frames) std::fill_n(frame_sum(lattice.utterance, t), stride_, T{0});
  });
  const Range utterances = shares.utterances(group);
  for (int64_t utterance = utterances.begin; utterance < utterances.end; ++utterance) {
    std::fill_n(position_sum(group, utterance, 0), batch_[utterance].positions * stride_, T{0});
  }
}

template <class T>
void JointGradient<T>::finish(const FrameShares& shares, const Worker& worker,
                              const Tensor& grad_encoded, const Tensor& grad_predicted) const {
  const Range utterances = Range{0, batch_.batch_size}.part(worker.index, worker.count);
  for (int64_t utterance = utterances.begin; utterance < utterances.end; ++utterance) {
    const Lattice lattice = batch_[utterance];
    const MatrixView frames = matrix_view(grad_encoded, utterance);
    for (int64_t t = 0; t < lattice.frames; ++t) {
      write_row(frame_sum(utterance, t), width_, frames.row(t));
    }
    zero_rows(frames, {lattice.frames, batch_.frames}, width_);

    T* total = nullptr;
    for (int group = 0; group < groups_; ++group) {
      const Range touched = shares.utterances(group);
      if (utterance < touched.begin || utterance >= touched.end) continue;
      T* sums = position_sum(group, utterance, 0);
      if (total == nullptr) {
        total = sums;
      } else {
        add_row(sums, lattice.positions * stride_, total);
      }
    }
    const MatrixView positions = matrix_view(grad_predicted, utterance);
    const int64_t summed = total == nullptr ? 0 : lattice.positions;
    for (int64_t u = 0; u < summed; ++u) write_row(total + u * stride_, width_, positions.row(u));
    zero_rows(positions, {summed, batch_.positions}, width_);
  }
}

template void activate_row(recurra_activation, const float*, const float*, int64_t, float*);
template void activate_row(recurra_activation, const double*, const double*, int64_t, double*);
template class JointCursor<float>;
template class JointCursor<double>;
template class JointGradient<float>;
template class JointGradient<double>;

}  // namespace recurra::cpu::RECURRA_ISA
