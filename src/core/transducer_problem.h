// What a backend receives of the transducer. Only the validator makes these. It has read the
// lengths and labels that are in host memory; a GPU's kernels guard theirs with `holds`.
#pragma once

#include <cstdint>
#include <optional>

#include "core/network.h"
#include "core/sizes.h"
#include "core/tensor.h"
#include "maths/joint.h"
#include "recurra/transducer.h"

namespace recurra {

// One utterance's own nodes.
struct Lattice {
  int64_t utterance;
  int64_t frames;
  int64_t positions;
  int64_t packed_end;  // 0 unless packed

  constexpr int64_t nodes() const { return frames * positions; }
};

// A row for each node of each utterance, padded or packed.
struct NodeView {
  MatrixView first;  // by position
  int64_t frame_stride = 0;
  int64_t utterance_stride = 0;
  bool packed = false;

  NodeView() = default;
  // Of [Nodes, width]; or of [B, T, U+1], which then has one row a frame.
  constexpr explicit NodeView(const Tensor& tensor)
      : first(matrix_view(tensor)), packed(tensor.rank == 2) {
    if (!present(tensor) || packed) return;
    frame_stride = byte_stride(tensor, 1);
    utterance_stride = byte_stride(tensor, 0);
  }

  constexpr explicit operator bool() const { return static_cast<bool>(first); }
  constexpr MatrixView frame(const Lattice& lattice, int64_t t) const {
    MatrixView rows = first;
    rows.first.data +=
        packed ? (lattice.packed_end - (lattice.frames - t) * lattice.positions) * first.row_stride
               : lattice.utterance * utterance_stride + t * frame_stride;
    return rows;
  }
};

// The lattices of a batch. Plans and workspaces may depend on its sizes, but not on its rows.
struct LatticeBatch {
  recurra_device device;
  Dtype dtype;
  int64_t batch_size;
  int64_t frames;     // T
  int64_t positions;  // U + 1
  RowView frame_lengths;
  RowView position_lengths;
  int64_t uncounted_positions;  // 1 where position_lengths counts labels
  RowView packed_ends;
  int64_t packed_rows;

  constexpr bool packed() const { return static_cast<bool>(packed_ends); }

  constexpr Lattice operator[](int64_t utterance) const {
    // Unsigned, so that an unchecked length cannot overflow.
    const uint64_t count = static_cast<uint64_t>(position_lengths.integer(utterance)) +
                           static_cast<uint64_t>(uncounted_positions);
    return {utterance, frame_lengths.integer(utterance), static_cast<int64_t>(count),
            packed() ? packed_ends.integer(utterance) : 0};
  }

  // Whether every node of the lattice is inside the tensors.
  constexpr bool holds(const Lattice& lattice) const {
    return lattice.frames >= 0 && lattice.frames <= frames && lattice.positions >= 0 &&
           lattice.positions <= positions &&
           (!packed() ||
            (lattice.nodes() <= lattice.packed_end && lattice.packed_end <= packed_rows));
  }
};

// The labels that the alignments spell.
struct Targets {
  MatrixView labels;
  int64_t width;
  int64_t vocabulary;
  int64_t blank;  // in 0..V-1

  // The label that leaves a position; -1 at the last, which has none.
  constexpr int64_t label(const Lattice& lattice, int64_t position) const {
    return position + 1 < lattice.positions ? labels.row(lattice.utterance).integer(position) : -1;
  }

  // Whether a lattice has an alignment, and labels that can be read.
  constexpr bool holds(const Lattice& lattice) const {
    return lattice.frames > 0 && lattice.positions > 0 && lattice.positions <= width + 1;
  }
  constexpr bool is_label(int64_t token) const {
    return token >= 0 && token < vocabulary && token != blank;
  }
};

// Calls `body` with the activation's maths.
template <class Body>
constexpr auto with_activation(recurra_activation activation, Body&& body) {
  switch (activation) {
    case RECURRA_ACTIVATION_RELU:
      return body(maths::ReluActivation{});
    case RECURRA_ACTIVATION_TANH:
      return body(maths::TanhActivation{});
    default:
      return body(maths::NoActivation{});
  }
}

constexpr int64_t joint_width(const recurra_joint& joint) { return joint.encoded.shape[2]; }

// Absent unless dropout acts.
constexpr RowView dropout_seeds(const recurra_joint& joint) {
  return joint.dropout > 0 ? row_view(joint.dropout_seeds) : RowView{};
}

struct JointProblem {
  LatticeBatch batch;
  const recurra_joint& joint;
};

struct JointForward : JointProblem {
  const recurra_joint_outputs& outputs;
};

struct JointBackward : JointProblem {
  const recurra_joint_gradients& gradients;
};

struct RnntProblem {
  LatticeBatch batch;
  Targets targets;
  const recurra_rnnt_inputs& inputs;

  bool fused() const { return !present(inputs.logits); }
};

struct RnntForward : RnntProblem {
  const recurra_rnnt_outputs& outputs;

  recurra_pass pass() const {
    return present(outputs.reserve) ? RECURRA_PASS_TRAINING : RECURRA_PASS_INFERENCE;
  }
};

struct RnntBackward : RnntProblem {
  const recurra_rnnt_gradients& gradients;
};

struct DecoderProblem {
  recurra_device device;
  Dtype dtype;
  int64_t batch_size;
  int64_t frames;
  int64_t width;  // J
  int64_t vocabulary;
  int64_t blank;  // in 0..V-1
  std::optional<Network> rnn;
  const recurra_decoder_inputs& inputs;

  int64_t layers() const { return rnn ? rnn->num_layers : 0; }
  // What the projection takes, or without one, the joint.
  int64_t predictor_width() const { return rnn ? rnn->state_size() : inputs.embedding.shape[1]; }
};

struct Decoding : DecoderProblem {
  const recurra_decoder_outputs& outputs;
};

}  // namespace recurra
