/* Inference on the CPU with weights that are copied and packed once, and streams that carry a state
 * from call to call. Letters are as in rnn.h. The results have the bits of recurra_rnn_forward()
 * with packed weights, however a sequence is cut into chunks. */
#ifndef RECURRA_FROZEN_H
#define RECURRA_FROZEN_H

#include "recurra/rnn.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It never changes, so any number of threads and streams may use it at once. */
typedef struct recurra_frozen recurra_frozen;

/* `weights` has L*D entries in host memory, which may be freed afterwards. */
RECURRA_API recurra_status recurra_freeze(const recurra_rnn_desc* desc,
                                          const recurra_rnn_weights* weights,
                                          recurra_frozen** model);

/* Its streams stay usable; the weights go with the last of them. Null is ignored. */
RECURRA_API void recurra_frozen_free(recurra_frozen* model);

RECURRA_API recurra_status recurra_frozen_workspace_size(const recurra_frozen* model,
                                                         const recurra_rnn_shape* shape,
                                                         const recurra_context* context,
                                                         size_t* bytes);

/* As recurra_rnn_forward(), without `weights`, `dropout_seeds` or `reserve`. */
RECURRA_API recurra_status recurra_frozen_forward(const recurra_frozen* model,
                                                  const recurra_rnn_inputs* inputs,
                                                  const recurra_rnn_outputs* outputs,
                                                  const recurra_context* context);

/* The states of B independent sequences, its "rows", and all the memory that stepping them needs.
 * One thread at a time may use it. Stepping allocates nothing and, with `threads` 1, takes no lock
 * and makes no system call. With more, OpenMP starts a pool for each new calling thread. */
typedef struct recurra_stream recurra_stream;

/* Every row starts from zero. The context gives the threads and the plan; its workspace is ignored.
 * A model with a reverse direction is refused. */
RECURRA_API recurra_status recurra_stream_create(const recurra_frozen* model, int64_t batch_size,
                                                 const recurra_context* context,
                                                 recurra_stream** stream);

/* Null is ignored. */
RECURRA_API void recurra_stream_free(recurra_stream* stream);

/* One step, or a chunk of any length. */
typedef struct recurra_stream_io {
  recurra_tensor input;  /* [B, I] for one step; [T, B, I] for a chunk */
  recurra_tensor output; /* optional: like the input, with P for I */
  bool batch_major;      /* a chunk is [B, T, ...] */
  /* Optional: [B], int32 or int64, each in 0..T. A row takes only this many steps. The rest of its
   * input is not read, and the rest of its output is 0. */
  recurra_tensor lengths;
  recurra_tensor hold; /* optional: [B], bool. True gives a row the length 0 */
} recurra_stream_io;

/* A refused call leaves the state as it was. */
RECURRA_API recurra_status recurra_stream_run(recurra_stream* stream, const recurra_stream_io* io);

/* One step of every row, on dense arrays of the model's type: input [B, I] and output [B, P]. */
RECURRA_API recurra_status recurra_stream_step(recurra_stream* stream, const void* input,
                                               void* output);

#define RECURRA_ALL_ROWS (-1)

/* Zeroes the state of one row, or of RECURRA_ALL_ROWS. */
RECURRA_API recurra_status recurra_stream_reset(recurra_stream* stream, int64_t row);

/* Views of the stream's own state, in the compute type, valid until it is freed. Read or write them
 * between steps. For one row, h is [L, P] and c is [L, H]; for RECURRA_ALL_ROWS, [L, B, P] and
 * [L, B, H]. c is absent except in an LSTM. Either pointer may be null. */
RECURRA_API recurra_status recurra_stream_state(recurra_stream* stream, int64_t row,
                                                recurra_tensor* h, recurra_tensor* c);

#ifdef __cplusplus
}
#endif
#endif
