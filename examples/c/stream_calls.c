/* Serves three phone calls with one LSTM, a frame at a time. Each call is a row of one stream. All
 * three say the same thing, but the second's frames arrive late, and the third hangs up and is
 * replaced. Each must end with the output that the whole recording gives in one chunk. */
#include <recurra/recurra.h>
#include <stdio.h>
#include <stdlib.h>

enum { kCalls = 3, kFrames = 50, kInput = 40, kHidden = 64, kLayers = 2, kHangUpTick = 20 };

static float recording[kFrames][kInput], whole[kFrames][kHidden];

static void check(recurra_status status) {
  if (status == RECURRA_OK) return;
  fprintf(stderr, "stream_calls: %s\n", recurra_last_error());
  exit(EXIT_FAILURE);
}

static void fill(float* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] = (float)(i * 7919 % 201 - 100) / 500;
}

/* A real program would read this buffer from a file: recurra.weights.to_flat() writes it. */
static recurra_frozen* load_model(void) {
  const recurra_rnn_desc desc = {.cell = RECURRA_LSTM,
                                 .dtype = RECURRA_FLOAT32,
                                 .input_size = kInput,
                                 .hidden_size = kHidden,
                                 .num_layers = kLayers};
  const recurra_flat_layout layout = {.system = RECURRA_SYSTEM_CUDNN};
  int64_t size = 0;
  check(recurra_flat_offsets(&desc, layout, NULL, &size));
  float* values = malloc(size * sizeof(float));
  if (values == NULL) exit(EXIT_FAILURE);
  fill(values, size);

  const recurra_tensor flat = recurra_dense_tensor(values, RECURRA_FLOAT32, 1, &size);
  recurra_rnn_weights weights[kLayers];
  recurra_frozen* model = NULL;
  check(recurra_flat_views(&desc, layout, &flat, weights));
  check(recurra_freeze(&desc, weights, &model));
  free(values);
  return model;
}

static void run_whole_recording(const recurra_frozen* model) {
  const recurra_stream_io chunk = {
      .input = recurra_dense_tensor(recording, RECURRA_FLOAT32, 3, (int64_t[]){kFrames, 1, kInput}),
      .output = recurra_dense_tensor(whole, RECURRA_FLOAT32, 3, (int64_t[]){kFrames, 1, kHidden})};
  recurra_stream* stream = NULL;
  check(recurra_stream_create(model, 1, NULL, &stream));
  check(recurra_stream_run(stream, &chunk));
  recurra_stream_free(stream);
}

int main(void) {
  recurra_frozen* model = load_model();
  fill(&recording[0][0], sizeof recording / sizeof(float));
  run_whole_recording(model);

  float x[kCalls][kInput];
  float y[kCalls][kHidden];
  bool hold[kCalls];
  const recurra_stream_io step = {
      .input = recurra_dense_tensor(x, RECURRA_FLOAT32, 2, (int64_t[]){kCalls, kInput}),
      .output = recurra_dense_tensor(y, RECURRA_FLOAT32, 2, (int64_t[]){kCalls, kHidden}),
      .hold = recurra_dense_tensor(hold, RECURRA_BOOL, 1, (int64_t[]){kCalls})};
  recurra_stream* stream = NULL;
  check(recurra_stream_create(model, kCalls, &(recurra_context){.threads = 1}, &stream));

  int heard[kCalls] = {0};
  int right = 0;
  for (int tick = 0; tick < 2 * kFrames; ++tick) {
    if (tick == kHangUpTick) {
      check(recurra_stream_reset(stream, 2));
      heard[2] = 0;
    }
    for (int call = 0; call < kCalls; ++call) {
      hold[call] = heard[call] == kFrames || (call == 1 && tick % 3 == 0);
      for (int i = 0; !hold[call] && i < kInput; ++i) x[call][i] = recording[heard[call]][i];
    }
    check(recurra_stream_run(stream, &step));
    for (int call = 0; call < kCalls; ++call) {
      if (hold[call] || ++heard[call] < kFrames) continue;
      int same = 0;
      for (int i = 0; i < kHidden; ++i) same += y[call][i] == whole[kFrames - 1][i];
      printf("call %d ended at tick %d, with %d of %d outputs equal\n", call, tick, same, kHidden);
      right += same == kHidden;
    }
  }
  recurra_stream_free(stream);
  recurra_frozen_free(model);
  return right == kCalls ? EXIT_SUCCESS : EXIT_FAILURE;
}
