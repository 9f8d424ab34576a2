#include "cpu/kernels/transducer/output_block.h"

#include "cpu/kernels/rows.h"
#include "cpu/kernels/sparse_product.h"
#include "cpu/kernels/transducer/joint_rows.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

template <class T>
Panels<T> as_panels(const Rows<T>& rows) {
  return {rows.first, kLine<T>, rows.stride};
}

}  // namespace

template <class T>
OutputLayer<T>::OutputLayer(const RnntProblem& problem, int64_t chunk_rows)
    : inputs(problem.inputs),
      width(joint_width(inputs.joint)),
      vocabulary(problem.targets.vocabulary),
      chunk_rows(chunk_rows) {}

template <class T>
void OutputLayer<T>::multiply_joint(const Product<T>& product, uint64_t* masks) const {
  // A ReLU leaves about half its outputs zero.
  if (inputs.joint.activation == RECURRA_ACTIVATION_RELU && sparse_pays<T>(product.columns)) {
    return multiply_sparse(product, masks);
  }
  Product<T> padded = product;
  padded.columns = round_up(product.columns, kLine<T>);
  multiply(padded);
}

template <class T>
ChunkRows<T>::ChunkRows(Arena& arena, const OutputLayer<T>& layer)
    : joint(take_rows<T>(arena, layer.chunk_rows, layer.width)),
      logits(take_rows<T>(arena, layer.chunk_rows, layer.block_lines() * kLine<T>)),
      masks(arena.take<uint64_t>(round_up(layer.chunk_rows, kMaskDepth),
                                 ceil_div(layer.width, kMaskDepth))) {}

template <class T>
PackedBlock<T>::PackedBlock(Arena& arena, const OutputLayer<T>& layer, bool for_backward)
    : layer_(layer),
      transposed_{arena.take<T>(layer.block_lines(), PanelStore<T>::panel_elements(layer.width)),
                  layer.width},
      bias_(arena.take<T>(layer.block_lines(), kLine<T>)) {
  if (!for_backward) return;
  const int64_t depth = layer.block_lines() * kLine<T>;
  straight_ = {arena.take<T>(lines_for<T>(layer.width), PanelStore<T>::panel_elements(depth)),
               depth};
}

template <class T>
void PackedBlock<T>::prepare(Range tokens, const Worker& worker) const {
  MatrixView weight = matrix_view(layer_.inputs.weight);
  weight.first = weight.row(tokens.begin);
  const RowView bias = row_view(layer_.inputs.bias).from(tokens.begin);
  const Range lines = Range{0, lines_for<T>(tokens.size())}.part(worker.index, worker.count);
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    const Range rows = elements_of<T>({line, line + 1}, tokens.size());
    Line<T>(0).put(bias_ + rows.begin);
    read_row(bias.from(rows.begin), rows.size(), bias_ + rows.begin);
    pack_transposed(weight, rows, transposed_.from(line));
    if (straight_.data != nullptr) pack(weight, rows, {0, layer_.width}, straight_);
  }
}

template <class T>
void PackedBlock<T>::find_logits(Range tokens, const ChunkRows<T>& chunk, int64_t count) const {
  layer_.multiply_joint({.left = chunk.joint.read_only(),
                         .right = transposed_.view(),
                         .out = chunk.logits,
                         .rows = count,
                         .columns = tokens.size(),
                         .depth = layer_.width,
                         .bias = bias_},
                        chunk.masks);
}

template <class T>
void PackedBlock<T>::find_joint_gradient(Range tokens, const ChunkRows<T>& chunk,
                                         int64_t count) const {
  multiply(Product<T>{.left = chunk.logits.read_only(),
                      .right = straight_.view(),
                      .out = chunk.joint,
                      .rows = count,
                      .columns = round_up(layer_.width, kLine<T>),
                      .depth = tokens.size()});
}

template <class T>
BlockGradient<T>::BlockGradient(Arena& arena, const OutputLayer<T>& layer, int groups)
    : layer_(layer),
      groups_(groups),
      sums_(take_rows<T>(arena, groups * (layer.width + 1), layer.block_lines() * kLine<T>)) {}

template <class T>
void BlockGradient<T>::clear(int group) const {
  std::fill_n(sums(group).first, (layer_.width + 1) * sums_.stride, T{0});
}

template <class T>
void BlockGradient<T>::add(int group, Range tokens, const ChunkRows<T>& chunk, int64_t count,
                           const recurra_rnnt_gradients& wanted) const {
  Product<T> product{.left = {chunk.joint.first, 1},
                     .left_stride = chunk.joint.stride,
                     .right = as_panels(chunk.logits),
                     .out = sums(group),
                     .rows = layer_.width,
                     .columns = tokens.size(),
                     .depth = count,
                     .accumulate = true};
  if (present(wanted.grad_weight)) layer_.multiply_joint(product, chunk.masks);
  if (!present(wanted.grad_bias)) return;
  static constexpr T kOne = 1;
  product.left = {&kOne, 0};
  product.left_stride = 0;
  product.out = product.out.from(layer_.width);
  product.rows = 1;
  multiply(product);
}

template <class T>
void BlockGradient<T>::finish(Range tokens, const Worker& worker,
                              const recurra_rnnt_gradients& gradients) const {
  constexpr int64_t kPiece = 64;
  const Range lines = Range{0, lines_for<T>(tokens.size())}.part(worker.index, worker.count);
  const MatrixView grad_weight = matrix_view(gradients.grad_weight);
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    const Range columns = elements_of<T>({line, line + 1}, tokens.size());
    const int64_t first_token = tokens.begin + columns.begin;
    T totals[kLine<T>];
    const auto sum_row = [&](int64_t row) {
      Line<T> total(0);
      for (int group = 0; group < groups_; ++group) {
        total = total + Line<T>::at(sums(group)[row] + columns.begin);
      }
      total.put(totals);
    };
    sum_row(layer_.width);
    write_row(totals, columns.size(), row_view(gradients.grad_bias).from(first_token));
    for (int64_t first = 0; grad_weight && first < layer_.width; first += kPiece) {
      const int64_t count = std::min(kPiece, layer_.width - first);
      T piece[kLine<T>][kPiece];
      for (int64_t feature = 0; feature < count; ++feature) {
        sum_row(first + feature);
        for (int64_t token = 0; token < kLine<T>; ++token) piece[token][feature] = totals[token];
      }
      for (int64_t token = 0; token < columns.size(); ++token) {
        write_row(piece[token], count, grad_weight.row(first_token + token).from(first));
      }
    }
  }
}

template class OutputLayer<float>;
template class OutputLayer<double>;
template struct ChunkRows<float>;
template struct ChunkRows<double>;
template class PackedBlock<float>;
template class PackedBlock<double>;
template class BlockGradient<float>;
template class BlockGradient<double>;

}  // namespace recurra::cpu::RECURRA_ISA
