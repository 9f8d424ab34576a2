#include "gpu/transducer/decoder.h"
#include "gpu/transducer/entries.h"

namespace recurra::gpu::transducer {
namespace {

Decoder::Scratch take_scratch(Arena& arena, const DecoderProblem& problem) {
  if (problem.layers() > Decoder::kMostLayers) {
    fail(RECURRA_TOO_LARGE, "the predictor has ", problem.layers(),
         " layers; the limit on a GPU is ", Decoder::kMostLayers);
  }
  const auto take = [&](int64_t width) {
    return Matrix::take(arena, compute_type(problem.dtype), problem.batch_size, width).view();
  };
  const int64_t hidden_size = problem.rnn ? problem.rnn->hidden_size : 0;
  const int64_t gate_rows = problem.rnn ? problem.rnn->gate_rows() : 0;
  return {.embedded = take(problem.inputs.embedding.shape[1]),
          .h = take(problem.layers() * problem.predictor_width()),
          .c = take(problem.layers() * hidden_size),
          .from_input = take(gate_rows),
          .from_hidden = take(gate_rows),
          .unprojected = take(hidden_size),
          .predicted = take(problem.width),
          .joint = take(problem.width)};
}

Linear linear(const Tensor& weight, const Tensor& bias, int64_t rows, int64_t columns) {
  return {matrix_view(weight), row_view(bias), static_cast<int32_t>(rows),
          static_cast<int32_t>(columns)};
}

DecoderState view_of(const recurra_decoder_state& state) {
  return {matrix_view(state.predicted), MatrixStack(state.h), MatrixStack(state.c)};
}

void add_layers(const Network& rnn, const recurra_rnn_weights* entries, Decoder& decoder) {
  decoder.hidden_size = rnn.hidden_size;
  for (int64_t layer = 0; layer < rnn.num_layers; ++layer) {
    const recurra_rnn_weights& weights = entries[layer];
    decoder.layers.at(layer) = {
        linear(weights.weight_ih, weights.bias_ih, rnn.gate_rows(), rnn.layer_input_size(layer)),
        linear(weights.weight_hh, weights.bias_hh, rnn.gate_rows(), rnn.state_size()),
        linear(weights.weight_hr, {}, rnn.projection_size, rnn.hidden_size)};
  }
}

}  // namespace

int64_t decoder_workspace_bytes(const DecoderProblem& problem, const recurra_context& /*context*/) {
  Arena counter;
  take_scratch(counter, problem);
  return counter.workspace_bytes();
}

void greedy_decode(const Decoding& problem, const recurra_context& context) {
  const recurra_decoder_inputs& inputs = problem.inputs;
  Arena arena = Arena::of(context, decoder_workspace_bytes(problem, context));
  Decoder decoder{.batch_size = problem.batch_size,
                  .frames = problem.frames,
                  .blank = problem.blank,
                  .start_token = inputs.start_token,
                  .max_symbols_per_frame = inputs.max_symbols_per_frame,
                  .encoded = MatrixStack(inputs.encoded),
                  .lengths = row_view(inputs.encoded_lengths),
                  .embedding = matrix_view(inputs.embedding),
                  .embedding_width = inputs.embedding.shape[1],
                  .state_size = problem.predictor_width(),
                  .layer_count = problem.layers(),
                  .projection = linear(inputs.projection_weight, inputs.projection_bias,
                                       problem.width, problem.predictor_width()),
                  .output = linear(inputs.weight, inputs.bias, problem.vocabulary, problem.width),
                  .activation = inputs.activation,
                  .initial = view_of(inputs.state),
                  .final = view_of(problem.outputs.state),
                  .tokens = matrix_view(problem.outputs.tokens),
                  .token_frames = matrix_view(problem.outputs.frames),
                  .counts = row_view(problem.outputs.counts),
                  .scratch = take_scratch(arena, problem)};
  if (problem.rnn) add_layers(*problem.rnn, inputs.rnn_weights, decoder);
  const Session session(Options(context, problem.device, problem.dtype), context.stream);
  decode(session.stream(0), problem, decoder);
}

}  // namespace recurra::gpu::transducer
