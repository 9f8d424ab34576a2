#include "cpu/kernels/transducer/predictor.h"

#include <algorithm>
#include <utility>

#include "cpu/kernels/cell_rows.h"
#include "cpu/kernels/rows.h"
#include "cpu/kernels/transducer/joint_rows.h"

namespace recurra::cpu::RECURRA_ISA {

template <class T>
Predictor<T>::Buffers::Buffers(Arena& arena, const Predictor& predictor) {
  const DecoderProblem& problem = predictor.problem_;
  const auto take = [&](int64_t copies, int64_t width) {
    return take_rows<T>(arena, copies * predictor.bundle_size_, width);
  };
  const int64_t units = problem.rnn ? round_up(problem.rnn->hidden_size, kLine<T>) : 0;
  const int64_t sums = problem.rnn ? problem.rnn->gates() * units : 0;
  predicted = take(1, problem.width);
  h = take(problem.layers(), problem.predictor_width());
  c = take(problem.layers(), units);
  embedded = take(1, problem.inputs.embedding.shape[1]);
  from_input = take(1, sums);
  from_hidden = take(1, sums);
  unprojected = take(1, units);
  projected = take(1, std::max(problem.width, problem.predictor_width()));
  lists = arena.take<const T*>(2, predictor.most_workers_, predictor.bundle_size_);
}

template <class T>
Predictor<T>::Predictor(Arena& arena, const DecoderProblem& problem, int64_t bundle_size,
                        int most_workers, bool in_place)
    : problem_(problem),
      bundle_size_(bundle_size),
      most_workers_(most_workers),
      projection_(arena, 1, problem.width, problem.predictor_width()) {
  projection_.bind(problem.inputs.projection_weight, problem.inputs.projection_bias, in_place);
  if (!problem.rnn) return;
  const Network& rnn = *problem.rnn;
  for (int64_t index = 0; index < rnn.num_layers; ++index) {
    const recurra_rnn_weights& weights = problem.inputs.rnn_weights[index];
    Layer layer{&rnn,
                {arena, rnn.gates(), rnn.hidden_size, rnn.layer_input_size(index)},
                {arena, rnn.gates(), rnn.hidden_size, rnn.state_size()},
                {arena, 1, rnn.projection_size, rnn.hidden_size}};
    layer.input.bind(weights.weight_ih, weights.bias_ih, in_place);
    layer.hidden.bind(weights.weight_hh, weights.bias_hh, in_place);
    layer.projection.bind(weights.weight_hr, {}, in_place);
    layers_.push_back(layer);
  }
}

template <class T>
void Predictor<T>::prepare(const Crew& everyone) const {
  projection_.prepare(everyone.blocks_of(projection_));
  for (const Layer& layer : layers_) {
    for (const GateMatrix<T>* matrix : {&layer.input, &layer.hidden, &layer.projection}) {
      matrix->prepare(everyone.blocks_of(*matrix));
    }
  }
}

template <class T>
void Predictor<T>::advance(const Crew& crew, const Buffers& buffers, const Step& step) const {
  const T** inputs = buffers.lists + 2 * bundle_size_ * crew.index;
  const T** states = inputs + bundle_size_;
  const MatrixView embedding = matrix_view(problem_.inputs.embedding);
  for (int64_t row = 0; row < step.count; ++row) {
    inputs[row] = buffers.embedded[row];
    if (row % crew.count != crew.index) continue;
    read_row(step.tokens[row] < 0 ? RowView{} : embedding.row(step.tokens[row]),
             problem_.inputs.embedding.shape[1], buffers.embedded[row]);
  }
  crew.barrier.meet();
  for (int64_t layer = 0; layer < problem_.layers(); ++layer) {
    for (int64_t row = 0; row < step.count; ++row) {
      states[row] = buffers.h[layer * bundle_size_ + step.slots[row]];
    }
    advance_layer(crew, buffers, step, layer, inputs, states);
    std::swap(inputs, states);
  }
  project(crew, buffers, step, projection_, {.list = inputs}, buffers.predicted);
}

template <class T>
void Predictor<T>::advance_layer(const Crew& crew, const Buffers& buffers, const Step& step,
                                 int64_t layer, const T* const* inputs,
                                 const T* const* states) const {
  const Layer& weights = layers_[layer];
  const Network& rnn = *weights.network;
  const Range blocks = crew.blocks_of(weights.hidden);
  const Range units = elements_of<T>(blocks, rnn.hidden_size);
  const int64_t first_sum = blocks.begin * kLine<T> * rnn.gates();
  const Rows<T> from_input = buffers.from_input.from(0, first_sum);
  const Rows<T> from_hidden = buffers.from_hidden.from(0, first_sum);
  weights.input.apply({.list = inputs}, step.count, blocks, from_input);
  weights.hidden.apply({.list = states}, step.count, blocks, from_hidden);
  crew.barrier.meet();  // The states are about to change.

  const Rows<T> h = buffers.h.from(layer * bundle_size_);
  const auto cell = CellRows<T>::of(rnn).forward;
  for (int64_t row = 0; row < step.count; ++row) {
    T* c = buffers.c[layer * bundle_size_ + step.slots[row]] + units.begin;
    T* output = (rnn.projects() ? buffers.unprojected[row] : h[step.slots[row]]) + units.begin;
    cell(rnn, {from_input[row], from_hidden[row], output, c, output, c, nullptr, units.size()});
  }
  crew.barrier.meet();
  if (rnn.projects()) {
    project(crew, buffers, step, weights.projection, buffers.unprojected.read_only(), h);
  }
}

template <class T>
void Predictor<T>::project(const Crew& crew, const Buffers& buffers, const Step& step,
                           const GateMatrix<T>& matrix, Rows<const T> inputs, Rows<T> by_slot) {
  const Range blocks = crew.blocks_of(matrix);
  const int64_t first = blocks.begin * kLine<T>;
  matrix.apply(inputs, step.count, blocks, buffers.projected.from(0, first));
  for (int64_t row = 0; row < step.count; ++row) {
    copy_row(buffers.projected[row] + first, blocks.size() * kLine<T>,
             by_slot[step.slots[row]] + first);
  }
  crew.barrier.meet();
}

template <class T>
void Predictor<T>::load(const recurra_decoder_state& state, int64_t utterance,
                        const Buffers& buffers, int64_t slot) const {
  read_row(matrix_view(state.predicted).row(utterance), problem_.width, buffers.predicted[slot]);
  for (int64_t layer = 0; layer < problem_.layers(); ++layer) {
    const int64_t row = layer * bundle_size_ + slot;
    read_row(matrix_view(state.h, layer).row(utterance), problem_.predictor_width(),
             buffers.h[row]);
    read_row(matrix_view(state.c, layer).row(utterance), layers_[layer].hidden.units,
             buffers.c[row]);
  }
}

template <class T>
void Predictor<T>::store(const Buffers& buffers, int64_t slot, const recurra_decoder_state& state,
                         int64_t utterance) const {
  write_row(buffers.predicted[slot], problem_.width, matrix_view(state.predicted).row(utterance));
  for (int64_t layer = 0; layer < problem_.layers(); ++layer) {
    const int64_t row = layer * bundle_size_ + slot;
    write_row(buffers.h[row], problem_.predictor_width(),
              matrix_view(state.h, layer).row(utterance));
    write_row(buffers.c[row], layers_[layer].hidden.units,
              matrix_view(state.c, layer).row(utterance));
  }
}

template class Predictor<float>;
template class Predictor<double>;

}  // namespace recurra::cpu::RECURRA_ISA
