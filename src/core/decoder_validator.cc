// Greedy decoding.
#include "core/error.h"
#include "core/rnn_validator.h"
#include "core/transducer_checks.h"
#include "core/transducer_validator.h"

namespace recurra {
namespace {

void check_predictor(const TensorChecker& tensors, const DecoderProblem& problem, bool has_data) {
  const recurra_decoder_inputs& inputs = problem.inputs;
  const int64_t rows = inputs.embedding.shape[0];
  const Axis width{checked_width("the embedding's width", inputs.embedding.shape[1]), "input_size"};
  tensors.require(
      {"embedding"}, inputs.embedding, {problem.dtype},
      {{rows, "tokens"}, problem.rnn ? Axis{problem.rnn->input_size, width.name} : width});
  const int64_t emitted = problem.vocabulary - (problem.blank == problem.vocabulary - 1 ? 1 : 0);
  if (rows < emitted) {
    fail(RECURRA_BAD_SHAPE, "embedding has ", rows, " rows; expected one for each of the ", emitted,
         " tokens");
  }
  if (inputs.start_token < -1 || inputs.start_token >= rows) {
    fail(RECURRA_BAD_VALUE, "start_token is ", inputs.start_token, "; expected -1 to ", rows - 1);
  }
  if (problem.rnn) {
    if (problem.rnn->direction != RECURRA_FORWARD) {
      fail(RECURRA_BAD_VALUE, "the predictor has a reverse direction; it can only run forward");
    }
    if (const char* option = problem.rnn->variant_option()) {
      fail(RECURRA_UNSUPPORTED, "the predictor has ", option, "; it can only have plain cells");
    }
    // The layers take the embedding's rows, so their weights are checked as for no steps of those.
    recurra_rnn_inputs steps{.input = inputs.embedding, .weights = inputs.rnn_weights};
    steps.input.rank = 3;
    steps.input.shape[0] = steps.input.shape[1] = 0;
    steps.input.shape[2] = width.size;
    validate_inputs(*problem.rnn, steps, has_data);
  }
  const Axis joint{problem.width, "joint width"};
  tensors.allow({"projection_weight"}, inputs.projection_weight, {problem.dtype},
                {joint, {problem.predictor_width(), "predictor width"}});
  tensors.allow({"projection_bias"}, inputs.projection_bias, {problem.dtype}, {joint});
  if (!present(inputs.projection_weight) && problem.predictor_width() != problem.width) {
    fail(RECURRA_BAD_SHAPE, "the predictor's width is ", problem.predictor_width(), "; expected ",
         problem.width, ", the joint width, as there is no projection");
  }
}

void check_state(const TensorChecker& tensors, const DecoderProblem& problem,
                 const recurra_decoder_state& state, Access access) {
  if (!present(state.predicted) && !present(state.h) && !present(state.c)) return;
  const Dtypes dtype{compute_type(problem.dtype)};
  const Axis batch{problem.batch_size, "batch"};
  const Axis layers{problem.layers(), "num_layers"};
  tensors.require({"state.predicted"}, state.predicted, dtype,
                  {batch, {problem.width, "joint width"}}, access);
  if (problem.rnn) {
    tensors.require({"state.h"}, state.h, dtype,
                    {layers, batch, {problem.rnn->state_size(), "predictor width"}}, access);
  } else {
    TensorChecker::forbid({"state.h"}, state.h, "the predictor has no recurrent layers");
  }
  if (problem.rnn && problem.rnn->has_cell_state()) {
    tensors.require({"state.c"}, state.c, dtype,
                    {layers, batch, {problem.rnn->hidden_size, "hidden_size"}}, access);
  } else {
    TensorChecker::forbid({"state.c"}, state.c, "only an LSTM has a cell state");
  }
}

}  // namespace

DecoderProblem validate_inputs(const recurra_decoder_inputs& inputs, bool has_data) {
  const Tensor& encoded = inputs.encoded;
  const TensorChecker tensors = check_encoded(encoded, inputs.activation, has_data);
  const int64_t vocabulary = check_output_layer(tensors, encoded, inputs.weight, inputs.bias);
  const DecoderProblem problem{
      .device = encoded.device,
      .dtype = encoded.dtype,
      .batch_size = encoded.shape[0],
      .frames = encoded.shape[1],
      .width = encoded.shape[2],
      .vocabulary = vocabulary,
      .blank = checked_blank(inputs.blank, vocabulary),
      .rnn = inputs.rnn == nullptr ? std::nullopt : std::optional(Network(*inputs.rnn)),
      .inputs = inputs};
  if (inputs.max_symbols_per_frame < 1) {
    fail(RECURRA_BAD_VALUE, "max_symbols_per_frame is ", inputs.max_symbols_per_frame,
         "; expected 1 or more");
  }
  checked_product(problem.frames, inputs.max_symbols_per_frame, problem.batch_size);
  if (present(inputs.encoded_lengths)) {
    check_lengths(tensors, "the frame lengths", inputs.encoded_lengths, problem.batch_size, 0,
                  {problem.frames, "the frames of encoded"}, has_data);
  }
  TensorChecker::require_rank({"embedding"}, inputs.embedding, 2, "[tokens, input_size]");
  check_predictor(tensors, problem, has_data);
  check_state(tensors, problem, inputs.state, Access::kRead);
  return problem;
}

Decoding validate_forward(const recurra_decoder_inputs& inputs,
                          const recurra_decoder_outputs& outputs) {
  const Decoding problem{validate_inputs(inputs, true), outputs};
  const TensorChecker tensors(problem.device, "encoded", true);
  const Axis batch{problem.batch_size, "batch"};
  const Shape room{
      batch, {problem.frames * inputs.max_symbols_per_frame, "frames * max_symbols_per_frame"}};
  tensors.require({"tokens"}, outputs.tokens, {RECURRA_INT64}, room, Access::kWrite);
  tensors.require({"frames"}, outputs.frames, {RECURRA_INT64}, room, Access::kWrite);
  tensors.require({"counts"}, outputs.counts, {RECURRA_INT64}, {batch}, Access::kWrite);
  check_state(tensors, problem, outputs.state, Access::kWrite);
  return problem;
}

}  // namespace recurra
