/* Stacks of recurrent layers: tanh and ReLU RNN, LSTM and GRU, with PyTorch's equations.
 *
 *   T steps         I input_size    L num_layers    G gates: 1; LSTM 4 (i f g o); GRU 3 (r z n)
 *   B sequences     H hidden_size   D directions    P projection_size, or H if that is 0
 *
 * "S" stands for the axes that locate one step of one sequence: see recurra_layout. */
#ifndef RECURRA_RNN_H
#define RECURRA_RNN_H

#include "recurra/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef RECURRA_ENUM(recurra_cell){
    RECURRA_RNN_TANH = 0,
    RECURRA_RNN_RELU,
    RECURRA_LSTM,
    RECURRA_GRU,
} recurra_cell;

typedef RECURRA_ENUM(recurra_direction){
    RECURRA_FORWARD = 0,
    RECURRA_BIDIRECTIONAL, /* D = 2: forward, then reverse */
    RECURRA_REVERSE,       /* from each sequence's own last step to its first */
} recurra_direction;

typedef RECURRA_ENUM(recurra_layout){
    RECURRA_TIME_MAJOR = 0, /* S is [T, B] */
    RECURRA_BATCH_MAJOR,    /* S is [B, T] */
    RECURRA_PACKED, /* S is [N]: step 0 of every sequence, step 1 of those that have one, ... */
} recurra_layout;

typedef RECURRA_ENUM(recurra_cell_activation_kind){
    RECURRA_CELL_USUAL = 0, /* the cell's own */
    RECURRA_CELL_SIGMOID,   RECURRA_CELL_TANH,
    RECURRA_CELL_RELU,      RECURRA_CELL_HARD_SIGMOID, /* alpha * x + beta, clamped to [0, 1] */
} recurra_cell_activation_kind;

typedef struct recurra_cell_activation {
  recurra_cell_activation_kind kind;
  double alpha;
  double beta;
} recurra_cell_activation;

/* What ONNX and Keras add to the cells. These run in inference, on the CPU; all else is refused. */
typedef struct recurra_rnn_variant {
  bool reset_before;  /* GRU: n sums W_hn (r * h) + b_hn, in place of r * (W_hn h + b_hn) */
  bool peepholes;     /* LSTM: i and f also see the old cell state, and o the new one */
  bool coupled_gates; /* LSTM: f = 1 - i */
  double clip;        /* if not 0, each gate's sum is clamped to [-clip, clip] */
  recurra_cell_activation gate_activation;      /* of i, f and o, or r and z */
  recurra_cell_activation candidate_activation; /* of g or n, or an RNN's only one */
  recurra_cell_activation output_activation;    /* LSTM: of the cell state */
} recurra_rnn_variant;

/* The network. I, H and P are at most 2^24, and L is at most 2^16. */
typedef struct recurra_rnn_desc {
  recurra_cell cell;
  /* Of the input, weights, output and their gradients. Sums and states are kept in the "compute
   * type": float64 for float64, and float32 for the rest. */
  recurra_dtype dtype;
  recurra_direction direction;
  int64_t input_size;
  int64_t hidden_size;
  int64_t num_layers;
  int64_t projection_size; /* LSTM only; 0 for none */
  /* Layer 0 has no weight_ih, and adds its input to every gate. Needs I = H. */
  bool skip_input;
  /* LSTM only. Each new cell state is clamped to [cell_min, cell_max], unless both are 0. */
  double cell_min;
  double cell_max;
  /* The probability of dropping an element of each layer's output but the last. */
  double dropout;
  recurra_rnn_variant variant;
} recurra_rnn_desc;

/* The weights of one direction of one layer, or their gradients. */
typedef struct recurra_rnn_weights {
  recurra_tensor weight_ih; /* [G*H, I] in layer 0, then [G*H, D*P] */
  recurra_tensor weight_hh; /* [G*H, P] */
  recurra_tensor bias_ih;   /* [G*H], optional */
  recurra_tensor bias_hh;   /* [G*H], optional */
  recurra_tensor weight_hr; /* [P, H], with a projection only */
  recurra_tensor peephole;  /* [3*H], for i, f and o, with variant.peepholes only */
} recurra_rnn_weights;

/* What forward reads. Backward takes the same again. */
typedef struct recurra_rnn_inputs {
  recurra_layout layout;
  recurra_tensor input;               /* [S, I] */
  const recurra_rnn_weights* weights; /* L*D entries, at layer * D + direction */
  /* Optional; absent means zeros. States and their gradients have `dtype` or the compute type. */
  recurra_tensor h_0; /* [L*D, B, P] */
  recurra_tensor c_0; /* [L*D, B, H], LSTM only */
  /* Optional, not for packed input: [B], int32 or int64, each in 0..T, in any order. Steps past a
   * length are never read; the output and grad_input are 0 there. A GPU cannot refuse a length
   * that is out of range, so it gives NaN for that sequence. */
  recurra_tensor lengths;
  /* Packed input only: [T], int32 or int64, in host memory. The number of sequences that have each
   * step: positive, never rising, and summing to N. The first is B. */
  recurra_tensor batch_sizes;
  /* Optional: [S], bool. True starts a new segment at that step: the state restarts from zero, and
   * neither state nor gradient crosses into or out of the step before, in either direction. */
  recurra_tensor resets;
  /* Optional: [B], int32 or int64. Dropout acts only when this is given. An element's mask depends
   * on its sequence's seed, its layer, step and feature, and on nothing else. */
  recurra_tensor dropout_seeds;
} recurra_rnn_inputs;

/* What forward writes. Each is optional. */
typedef struct recurra_rnn_outputs {
  recurra_tensor output; /* [S, D*P] */
  recurra_tensor h_n;    /* like h_0: the state after the last valid step, or h_0 for length 0 */
  recurra_tensor c_n;    /* like c_0 */
  /* [L, S, reserve width], in the compute type. Giving it makes the call a training pass. Each
   * sequence's rows depend on that sequence alone, so it can be cut or joined along B like the
   * input. Rows past a length are left unwritten. */
  recurra_tensor reserve;
} recurra_rnn_outputs;

/* What backward reads and writes. Results are overwritten, not added to. An absent incoming
 * gradient means zeros, and an absent result is not computed. */
typedef struct recurra_rnn_gradients {
  recurra_tensor reserve;     /* read: as forward left it, with stride 1 on its last axis */
  recurra_tensor grad_output; /* read */
  recurra_tensor grad_h_n;    /* read */
  recurra_tensor grad_c_n;    /* read */
  recurra_tensor grad_input;
  recurra_tensor grad_h_0;
  recurra_tensor grad_c_0;
  const recurra_rnn_weights* grad_weights; /* null, or L*D entries with any tensors absent */
} recurra_rnn_gradients;

/* All that sizes and plans depend on, besides the network and the context. */
typedef struct recurra_rnn_shape {
  recurra_device device;
  int64_t steps;       /* T */
  int64_t batch_size;  /* B */
  int64_t packed_rows; /* N for packed input; else 0 */
} recurra_rnn_shape;

typedef RECURRA_ENUM(recurra_pass){
    RECURRA_PASS_INFERENCE = 0, /* forward without a reserve */
    RECURRA_PASS_TRAINING,      /* forward with one */
    RECURRA_PASS_BACKWARD,
} recurra_pass;

/* Checks the network, and the ranks, sizes, types and devices of the inputs, and gives their
 * shape. With `read_data` false no data pointer is touched, as when a framework is tracing: lengths
 * go unchecked, and a packed batch takes B from h_0, or 1. `shape` may be null. */
RECURRA_API recurra_status recurra_rnn_check(const recurra_rnn_desc* desc,
                                             const recurra_rnn_inputs* inputs, bool read_data,
                                             recurra_rnn_shape* shape);

/* The reserve's last axis, in elements. It depends on the network alone. */
RECURRA_API recurra_status recurra_rnn_reserve_width(const recurra_rnn_desc* desc, int64_t* width);

/* The size of a dense reserve. */
RECURRA_API recurra_status recurra_rnn_reserve_size(const recurra_rnn_desc* desc,
                                                    const recurra_rnn_shape* shape, size_t* bytes);

/* The workspace that a pass needs under this context, whose own workspace is ignored. In inference
 * it grows with T only by the outputs of at most two inner layers, and by 8 bytes a step for packed
 * input. Parts that a call has no use for are not touched. */
RECURRA_API recurra_status recurra_rnn_workspace_size(const recurra_rnn_desc* desc,
                                                      const recurra_rnn_shape* shape,
                                                      recurra_pass pass,
                                                      const recurra_context* context,
                                                      size_t* bytes);

/* The planner's choice in one line of text, valid until this thread next calls this function. */
RECURRA_API recurra_status recurra_rnn_describe_plan(const recurra_rnn_desc* desc,
                                                     const recurra_rnn_shape* shape,
                                                     recurra_pass pass,
                                                     const recurra_context* context,
                                                     const char** text);

RECURRA_API recurra_status recurra_rnn_forward(const recurra_rnn_desc* desc,
                                               const recurra_rnn_inputs* inputs,
                                               const recurra_rnn_outputs* outputs,
                                               const recurra_context* context);

RECURRA_API recurra_status recurra_rnn_backward(const recurra_rnn_desc* desc,
                                                const recurra_rnn_inputs* inputs,
                                                const recurra_rnn_gradients* gradients,
                                                const recurra_context* context);

#ifdef __cplusplus
}
#endif
#endif
