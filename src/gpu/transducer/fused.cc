#include "gpu/transducer/fused.h"

#include <algorithm>

#include "gpu/kernels/matrices.h"

namespace recurra::gpu::transducer {
namespace {

int64_t choose_chunk_frames(const RnntProblem& problem, const Options& options) {
  // Of the joint and the logits together: with their gradients, at most 256 MiB in float32.
  constexpr int64_t kMostElements = int64_t{1} << 25U;
  const LatticeBatch& batch = problem.batch;
  const int64_t row_elements = problem.targets.vocabulary + joint_width(problem.inputs.joint);
  const int64_t frames = options.parts_in_chunk(kMostElements / row_elements, batch.positions);
  return std::clamp<int64_t>(batch.batch_size * batch.frames, 1, frames);
}

// A vector as a matrix of one column.
MatrixView as_column(const Tensor& vector) {
  const RowView elements = row_view(vector);
  return {elements, elements.stride};
}

}  // namespace

FusedLogits::FusedLogits(Arena& arena, const RnntProblem& problem, const Options& options,
                         recurra_pass pass)
    : inputs_(problem.inputs),
      nodes_{problem.batch, problem.targets},
      blas_(arena, options.device, 1),
      chunk_frames_(choose_chunk_frames(problem, options)) {
  const int64_t rows = chunk_frames_ * problem.batch.positions;
  const int64_t width = joint_width(inputs_.joint);
  const int64_t vocabulary = problem.targets.vocabulary;
  weight_ = Matrix::take(arena, options.operand_type, vocabulary, width);
  joint_ = Matrix::take(arena, options.operand_type, rows, width);
  logits_ = Matrix::take(arena, options.sum_type, rows, vocabulary);
  if (pass != RECURRA_PASS_BACKWARD) return;
  ones_ = Matrix::take(arena, options.operand_type, rows, 1);
  grad_logits_ = Matrix::take(arena, options.operand_type, rows, vocabulary);
  grad_joint_ = Matrix::take(arena, options.sum_type, rows, width);
  grad_weight_ = Matrix::take(arena, options.sum_type, vocabulary, width);
  grad_bias_ = Matrix::take(arena, options.sum_type, vocabulary, 1);
  for (Matrix& sums : position_sums_)
    sums = Matrix::take(arena, options.sum_type, problem.batch.positions, width);
}

template <class Body>
void FusedLogits::for_each_chunk(const Products& products, const NodeWeights& weights,
                                 const Body& body) const {
  const Matrix weight = weight_.or_in_place(matrix_view(inputs_.weight));
  copy(products.stream(), {fill(weight, matrix_view(inputs_.weight))});
  const int64_t all_frames = nodes_.batch.batch_size * nodes_.batch.frames;
  // Even without frames there is one chunk, which writes the gradient of predicted.
  for (int64_t first = 0; first == 0 || first < all_frames; first += chunk_frames_) {
    const Range frames{first, std::min(first + chunk_frames_, all_frames)};
    const Range rows{frames.begin * nodes_.batch.positions, frames.end * nodes_.batch.positions};
    write_joint(products.stream(), {.nodes = nodes_,
                                    .rows = rows,
                                    .joint = Joint(inputs_.joint),
                                    .output = nodes_.view(joint_, rows.begin),
                                    .is_operand = true,
                                    .weights = weights,
                                    .ones = nodes_.view(ones_, rows.begin)});
    products.forward(joint_.top(rows.size()), weight, logits_);
    body(frames, Logits{nodes_, rows, nodes_.view(logits_, rows.begin), row_view(inputs_.bias)},
         weight);
  }
}

void FusedLogits::summarize(const Products& products, const NodeView& table) const {
  for_each_chunk(products, {},
                 [&](Range /*frames*/, const Logits& logits, const Matrix& /*weight*/) {
                   summarize_logits(products.stream(), logits, table);
                 });
}

void FusedLogits::backward(const Products& products,
                           const recurra_rnnt_gradients& gradients) const {
  const Stream stream = products.stream();
  const NodeWeights weights{NodeView(gradients.reserve), row_view(gradients.grad_losses)};
  const Matrix grad_weight = grad_weight_.or_in_place(matrix_view(gradients.grad_weight));
  copy(stream, {fill(grad_weight), fill(grad_bias_)});
  for_each_chunk(products, weights, [&](Range frames, const Logits& logits, const Matrix& weight) {
    const int64_t first_row = logits.rows.begin;
    const Matrix grad_logits = grad_logits_.top(logits.rows.size());
    write_logit_gradients(stream, {logits, weights, 0, nodes_.view(grad_logits, first_row), true});
    if (present(gradients.grad_weight))
      products.weight_gradient(grad_logits, joint_, grad_weight, true);
    if (present(gradients.grad_bias))
      products.weight_gradient(grad_logits, ones_, grad_bias_, true);
    if (!present(gradients.grad_encoded) && !present(gradients.grad_predicted)) return;
    products.backward(grad_logits, weight, grad_joint_);
    const int64_t turn = frames.begin / chunk_frames_ % 2;
    sum_joint_gradient(stream,
                       {nodes_, frames, Joint(inputs_.joint), nodes_.view(grad_joint_, first_row),
                        weights.grad_losses, MatrixStack(gradients.grad_encoded),
                        MatrixStack(gradients.grad_predicted), position_sums_.at(turn).view(),
                        position_sums_.at(1 - turn).view()});
  });
  copy(stream, {drain(grad_weight, matrix_view(gradients.grad_weight)),
                drain(grad_bias_, as_column(gradients.grad_bias))});
}

}  // namespace recurra::gpu::transducer
