// The joint's rows, made on demand, and the sums of their gradients.
#pragma once

#include <cstdint>

#include "core/arena.h"
#include "core/transducer_problem.h"
#include "cpu/frame_shares.h"
#include "cpu/kernels/product.h"

namespace recurra::cpu::RECURRA_ISA {

// Rows that are padded to whole lines.
template <class T>
Rows<T> take_rows(Arena& arena, int64_t count, int64_t width) {
  return {arena.take<T>(count, spread_stride<T>(width)), spread_stride<T>(width)};
}

// out = activation(encoded + predicted). Only `out` need not be padded to whole lines.
template <class T>
void activate_row(recurra_activation activation, const T* encoded, const T* predicted,
                  int64_t width, T* out);

// One thread's way through the nodes. It holds one frame and one utterance's positions in the
// compute type, so it is fastest in order.
template <class T>
class JointCursor {
 public:
  JointCursor(Arena& arena, const recurra_joint& joint);

  void seek(const Lattice& lattice, int64_t frame);

  // These are of a position in the current frame.
  void values(int64_t position, T* out) const;
  void mask(int64_t position, uint8_t* out) const;
  // Passes a row's gradient back through dropout and the activation, and adds it to both sums.
  void add_gradient(int64_t position, const T* grad, T* grad_encoded, T* grad_predicted) const;

  // A row for the caller, which add_gradient may take as `grad`, and overwrites.
  T* spare() const { return spare_; }

 private:
  uint64_t key(int64_t position) const {
    return maths::node_key(seeds_.integer(utterance_), frame_, position);
  }

  const recurra_joint& joint_;
  int64_t width_;
  RowView seeds_;
  maths::Dropout dropout_;
  T* encoded_;
  T* spare_;
  Rows<T> predicted_;
  int64_t utterance_ = -1;
  int64_t frame_ = -1;
};

// The gradients of encoded and predicted. A frame has one group, but an utterance may have several:
// each has its own sums for the positions, and `finish` adds them in order.
template <class T>
class JointGradient {
 public:
  JointGradient(Arena& arena, const LatticeBatch& batch, int64_t width, int groups);

  void clear(const FrameShares& shares, int group) const;

  void add(int group, JointCursor<T>& cursor, const Lattice& lattice, int64_t frame,
           int64_t position, const T* grad) const {
    cursor.seek(lattice, frame);
    cursor.add_gradient(position, grad, frame_sum(lattice.utterance, frame),
                        position_sum(group, lattice.utterance, position));
  }

  // Writes a worker's share of both tensors, once every group is done.
  void finish(const FrameShares& shares, const Worker& worker, const Tensor& grad_encoded,
              const Tensor& grad_predicted) const;

 private:
  T* frame_sum(int64_t utterance, int64_t frame) const {
    return frame_sums_ + (utterance * batch_.frames + frame) * stride_;
  }
  // Groups take utterances in order, so no two pairs that occur have the same total.
  T* position_sum(int group, int64_t utterance, int64_t position) const {
    return position_sums_ + ((group + utterance) * batch_.positions + position) * stride_;
  }

  const LatticeBatch& batch_;
  int64_t width_;
  int64_t stride_;
  int groups_;
  T* frame_sums_;
  T* position_sums_;
};

// Zero bits are zero in every type. The rows are dense; absent ones are left alone.
void zero_rows(const MatrixView& matrix, Range rows, int64_t width);

}  // namespace recurra::cpu::RECURRA_ISA
