// The kernels over a batch's nodes. Rows are numbered as in a dense [B, T, U+1], or as packed.
#pragma once

#include <cstdint>

#include "core/transducer_problem.h"
#include "gpu/session.h"

namespace recurra::gpu::transducer {

// The lattices, whose lengths nothing has checked.
struct Nodes {
  LatticeBatch batch;
  Targets targets;  // without a vocabulary for the joint alone

  constexpr bool is_sound(const Lattice& lattice) const {
    return batch.holds(lattice) && (targets.vocabulary == 0 || targets.holds(lattice));
  }
  constexpr int64_t padded_rows() const {
    return batch.batch_size * batch.frames * batch.positions;
  }
  constexpr int64_t rows() const { return batch.packed() ? batch.packed_rows : padded_rows(); }

  // Addresses by node a matrix that holds the padded rows from `first_row` on.
  NodeView view(const Matrix& matrix, int64_t first_row = 0) const {
    NodeView nodes;
    nodes.first = {matrix.view().row(-first_row), matrix.row_bytes};
    nodes.frame_stride = batch.positions * matrix.row_bytes;
    nodes.utterance_stride = batch.frames * nodes.frame_stride;
    return nodes;
  }
};

// The matrices of a tensor of rank 3.
struct MatrixStack {
  MatrixView first;
  int64_t stride = 0;

  MatrixStack() = default;
  explicit MatrixStack(const Tensor& tensor)
      : first(matrix_view(tensor)), stride(present(tensor) ? byte_stride(tensor, 0) : 0) {}

  constexpr RowView row(int64_t matrix, int64_t index) const {
    RowView found = first.row(index);
    found.data += matrix * stride;
    return found;
  }
};

struct Joint {
  explicit Joint(const recurra_joint& joint)
      : encoded(joint.encoded),
        predicted(joint.predicted),
        width(joint_width(joint)),
        activation(joint.activation),
        seeds(dropout_seeds(joint)),
        dropout(joint.dropout) {}

  MatrixStack encoded, predicted;
  int64_t width;
  recurra_activation activation;
  RowView seeds;
  maths::Dropout dropout;
};

// What backward knows of each node. Absent in forward, where every node counts.
struct NodeWeights {
  NodeView reserve;
  RowView grad_losses;
};

struct JointRows {
  Nodes nodes;
  Range rows;
  Joint joint;
  NodeView output, mask;
  // As the operand of products, a row that does not count is 0, instead of -1 or NaN.
  bool is_operand;
  NodeWeights weights;
  NodeView ones;  // one column, by which a product sums rows
};
void write_joint(Stream stream, const JointRows& job);

// Passes the gradient of some frames' rows to encoded and predicted. An utterance that spans calls
// hands its partial sums from one to the next.
struct JointGradient {
  Nodes nodes;
  Range frames;  // of all B x T
  Joint joint;
  NodeView grad_rows;
  RowView grad_losses;  // optional: utterances with 0 are left out
  MatrixStack grad_encoded, grad_predicted;
  MatrixView earlier_sums, later_sums;  // [U+1, J] each
};
void sum_joint_gradient(Stream stream, const JointGradient& job);

struct Logits {
  Nodes nodes;
  Range rows;
  NodeView values;
  RowView bias;
  bool normalized;
};

// Gives each node its softmax and its arcs' log-probabilities. `rows` are padded ones.
void summarize_logits(Stream stream, const Logits& logits, const NodeView& table);

struct LogitGradients {
  Logits logits;
  NodeWeights weights;
  double clamp;
  NodeView grad;
  bool is_operand;
};
void write_logit_gradients(Stream stream, const LogitGradients& job);

struct LatticeSums {
  Nodes nodes;
  NodeView table;
  double *alpha, *beta;  // for each padded row
  double* log_likelihoods;
  double label_boost;
  RowView losses;
  bool trains;  // so the table's arcs become weights
  MatrixStack alpha_report, beta_report;
};
void solve_lattices(Stream stream, const LatticeSums& job);

}  // namespace recurra::gpu::transducer
