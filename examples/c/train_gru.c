/* Trains a GRU by gradient descent to repeat its input one step late, on sequences of different
 * lengths. It shows a whole training step: describe, query sizes, forward, backward. */
#include <recurra/recurra.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSteps = 20, kBatch = 4, kHidden = 16, kGateRows = 3 * kHidden, kUpdates = 400 };

/* The tensors are laid out as [steps, batch, features], with one input feature. */
static float input[kSteps][kBatch], output[kSteps][kBatch][kHidden];
static float grad_output[kSteps][kBatch][kHidden];
static int32_t lengths[kBatch] = {12, 20, 7, 16};

typedef struct Parameters {
  float ih[kGateRows], hh[kGateRows * kHidden], bias[kGateRows];
} Parameters;

static Parameters parameters, grad_parameters;

static void check(recurra_status status) {
  if (status == RECURRA_OK) return;
  fprintf(stderr, "%s: %s\n", recurra_status_name(status), recurra_last_error());
  exit(EXIT_FAILURE);
}

static recurra_tensor floats(void* data, int32_t rank, const int64_t* shape) {
  return recurra_dense_tensor(data, RECURRA_FLOAT32, rank, shape);
}

/* What is left out, such as bias_hh here, is absent. */
static recurra_rnn_weights describe_weights(Parameters* values) {
  return (recurra_rnn_weights){.weight_ih = floats(values->ih, 2, (int64_t[]){kGateRows, 1}),
                               .weight_hh = floats(values->hh, 2, (int64_t[]){kGateRows, kHidden}),
                               .bias_ih = floats(values->bias, 1, (int64_t[]){kGateRows})};
}

static void randomise(float* values, int count, float amplitude) {
  static uint32_t state = 1;
  for (int i = 0; i < count; ++i) {
    state = state * 1664525U + 1013904223U;
    values[i] = amplitude * ((float)state * 0x1p-31F - 1);
  }
}

static void descend(float* values, const float* gradient, int count) {
  for (int i = 0; i < count; ++i) values[i] -= 0.02F * gradient[i];
}

/* The squared error of hidden unit 0. Fills grad_output with its gradient. */
static float loss_and_gradient(void) {
  float loss = 0;
  for (int b = 0; b < kBatch; ++b) {
    for (int t = 1; t < lengths[b]; ++t) {
      const float error = output[t][b][0] - input[t - 1][b] / 2;
      grad_output[t][b][0] = 2 * error;
      loss += error * error;
    }
  }
  return loss;
}

int main(void) {
  const recurra_rnn_desc gru = {.cell = RECURRA_GRU,
                                .dtype = RECURRA_FLOAT32,
                                .input_size = 1,
                                .hidden_size = kHidden,
                                .num_layers = 1};
  const recurra_rnn_weights weights = describe_weights(&parameters);
  const recurra_rnn_weights grad_weights = describe_weights(&grad_parameters);
  const recurra_rnn_inputs inputs = {
      .input = floats(input, 3, (int64_t[]){kSteps, kBatch, 1}),
      .weights = &weights,
      .lengths = recurra_dense_tensor(lengths, RECURRA_INT32, 1, (int64_t[]){kBatch})};

  /* The caller owns all memory. One workspace serves both passes. */
  recurra_rnn_shape shape = {0};
  int64_t reserve_width = 0;
  size_t reserve_bytes = 0;
  size_t forward_bytes = 0;
  size_t backward_bytes = 0;
  check(recurra_rnn_check(&gru, &inputs, true, &shape));
  check(recurra_rnn_reserve_width(&gru, &reserve_width));
  check(recurra_rnn_reserve_size(&gru, &shape, &reserve_bytes));
  check(recurra_rnn_workspace_size(&gru, &shape, RECURRA_PASS_TRAINING, NULL, &forward_bytes));
  check(recurra_rnn_workspace_size(&gru, &shape, RECURRA_PASS_BACKWARD, NULL, &backward_bytes));
  const size_t workspace_bytes = forward_bytes > backward_bytes ? forward_bytes : backward_bytes;
  const recurra_context context = {.workspace = malloc(workspace_bytes),
                                   .workspace_bytes = workspace_bytes};

  const int64_t output_shape[] = {kSteps, kBatch, kHidden};
  const recurra_rnn_outputs outputs = {
      .output = floats(output, 3, output_shape),
      .reserve = floats(malloc(reserve_bytes), 4, (int64_t[]){1, kSteps, kBatch, reserve_width})};
  const recurra_rnn_gradients gradients = {.reserve = outputs.reserve,
                                           .grad_output = floats(grad_output, 3, output_shape),
                                           .grad_weights = &grad_weights};

  randomise(parameters.ih, kGateRows, 1);
  randomise(parameters.hh, kGateRows * kHidden, 0.25F);
  float first_loss = 0;
  float loss = 0;
  for (int update = 0; update < kUpdates; ++update) {
    for (int t = 0; t < kSteps; ++t) randomise(input[t], kBatch, 1);
    check(recurra_rnn_forward(&gru, &inputs, &outputs, &context));
    loss = loss_and_gradient();
    check(recurra_rnn_backward(&gru, &inputs, &gradients, &context));
    descend(parameters.ih, grad_parameters.ih, kGateRows);
    descend(parameters.hh, grad_parameters.hh, kGateRows * kHidden);
    descend(parameters.bias, grad_parameters.bias, kGateRows);
    if (update == 0) first_loss = loss;
  }
  printf("Recurra %s: the loss fell from %.3f to %.3f\n", recurra_version(), first_loss, loss);

  free(outputs.reserve.data);
  free(context.workspace);
  return loss < first_loss / 20 ? EXIT_SUCCESS : EXIT_FAILURE;
}
