/* The RNN transducer: its joint, its loss, both in one operation, and greedy decoding.
 *
 *   B utterances    T frames    U labels    J joint width    V vocabulary, with the blank
 *
 * An utterance is a lattice with a node (t, u) for each frame and each of the U + 1 positions
 * before, between and after its labels. "Nodes" stands for the axes that locate one: [B, T, U+1],
 * or [N] when packed. Packed nodes are each utterance's own, frame by frame, with no padding.
 *
 * The floating-point tensors of a call have one type. Sums are kept in the "compute type": float64
 * for float64, and float32 for the rest. Integer tensors are int32 or int64. Nothing past a length
 * is read. Lengths and labels are on the device of the other tensors. On the CPU a bad one refuses
 * the call; on a GPU, where the host cannot see it, it gives NaN for that utterance.
 *
 * Each operation has a check and a workspace query. The query, and the check with `read_data`
 * false, look at ranks, sizes, types and devices only, so they serve a framework that is tracing.
 * Gradients are overwritten, not added to; they are 0 in the padding, and an absent one is not
 * computed. J and V are at most 2^24. */
#ifndef RECURRA_TRANSDUCER_H
#define RECURRA_TRANSDUCER_H

#include "recurra/base.h"
#include "recurra/rnn.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef RECURRA_ENUM(recurra_activation){
    RECURRA_ACTIVATION_NONE = 0,
    RECURRA_ACTIVATION_RELU,
    RECURRA_ACTIVATION_TANH,
} recurra_activation;

/* joint[b, t, u] = dropout(activation(encoded[b, t] + predicted[b, u])) */
typedef struct recurra_joint {
  recurra_tensor encoded;   /* [B, T, J] */
  recurra_tensor predicted; /* [B, U+1, J] */
  recurra_activation activation;
  double dropout; /* the probability of dropping an element */
  /* Optional: [B]. Dropout acts only when this is given. An element's mask depends on its
   * utterance's seed, its frame, position and feature, and on nothing else. */
  recurra_tensor dropout_seeds;
} recurra_joint;

/* ---- The joint alone ---- */

/* What forward reads. Backward takes the same again. */
typedef struct recurra_joint_inputs {
  recurra_joint joint;
  recurra_tensor encoded_lengths;   /* [B], each in 0..T */
  recurra_tensor predicted_lengths; /* [B], each in 0..U+1: one more than the labels */
  /* Optional: [B], the running sum of the utterances' nodes. Giving it packs the nodes. */
  recurra_tensor packed_ends;
  int64_t packed_rows; /* N, the last of packed_ends */
} recurra_joint_inputs;

typedef struct recurra_joint_outputs {
  recurra_tensor output; /* [Nodes, J]; -1 in the padding */
  /* Optional: [Nodes, J], bool. 1 where an element passed the ReLU and dropout; 0 in the padding.
   */
  recurra_tensor mask;
} recurra_joint_outputs;

typedef struct recurra_joint_gradients {
  recurra_tensor grad_output; /* read */
  recurra_tensor grad_encoded;
  recurra_tensor grad_predicted;
} recurra_joint_gradients;

RECURRA_API recurra_status recurra_joint_check(const recurra_joint_inputs* inputs, bool read_data);

RECURRA_API recurra_status recurra_joint_workspace_size(const recurra_joint_inputs* inputs,
                                                        recurra_pass pass,
                                                        const recurra_context* context,
                                                        size_t* bytes);

RECURRA_API recurra_status recurra_joint_forward(const recurra_joint_inputs* inputs,
                                                 const recurra_joint_outputs* outputs,
                                                 const recurra_context* context);

RECURRA_API recurra_status recurra_joint_backward(const recurra_joint_inputs* inputs,
                                                  const recurra_joint_gradients* gradients,
                                                  const recurra_context* context);

/* ---- The loss: minus the log of the probability of the targets, over all alignments ---- */

/* What forward reads. Backward takes the same again. Give `logits`, or else `joint` and `weight`.
 */
typedef struct recurra_rnnt_inputs {
  recurra_tensor logits; /* [Nodes, V] */
  /* Optional: [B], the running sum of the utterances' nodes. Giving it says that logits are packed;
   * T is then `packed_frames`, and U is the width of `targets`. */
  recurra_tensor packed_ends;
  int64_t packed_frames;
  bool normalized; /* the logits are log-probabilities already, so no softmax is taken */
  /* If positive, bounds each element of the logits' gradient before grad_losses scales it. */
  double clamp;

  /* The fused loss, of the logits joint x weight^T + bias, which are never stored. Its backward may
   * skip the nodes that alignments hardly visit: in any one frame or position, whose visits sum to
   * 1 or more, those skipped sum to at most 2^-24, or 2^-53 in float64. */
  recurra_joint joint;
  recurra_tensor weight; /* [V, J] */
  recurra_tensor bias;   /* [V], optional */

  recurra_tensor targets;        /* [B, any width]; each in 0..V-1, and not the blank */
  recurra_tensor frame_lengths;  /* [B], each in 1..T */
  recurra_tensor target_lengths; /* [B], each in 0..U and within the width of targets */
  int64_t blank;                 /* in 0..V-1, or in -V..-1 to count from the end */
  /* FastEmit: the gradient through label emissions grows by 1 + this. The loss does not change. */
  double fastemit_lambda;
} recurra_rnnt_inputs;

#define RECURRA_RNNT_RESERVE_WIDTH 4

/* What forward writes. All but `losses` are optional, and have the compute type. */
typedef struct recurra_rnnt_outputs {
  recurra_tensor losses; /* [B], in the inputs' type or the compute type */
  /* [B, T, U+1, RECURRA_RNNT_RESERVE_WIDTH], even for packed logits. Giving it makes the call a
   * training pass. Each utterance's part depends on that utterance alone, so it can be cut or
   * joined along B. Nodes past a length hold nothing of use. */
  recurra_tensor reserve;
  /* [B, T, U+1]: the log-probabilities of reaching a node, and of finishing from it. Minus
   * infinity in the padding. */
  recurra_tensor alpha;
  recurra_tensor beta;
} recurra_rnnt_outputs;

typedef struct recurra_rnnt_gradients {
  recurra_tensor reserve;     /* read: as forward left it; reusable */
  recurra_tensor grad_losses; /* read: like losses. An utterance whose entry is 0 adds nothing. */
  recurra_tensor grad_logits;
  recurra_tensor grad_encoded;
  recurra_tensor grad_predicted;
  recurra_tensor grad_weight;
  recurra_tensor grad_bias;
} recurra_rnnt_gradients;

RECURRA_API recurra_status recurra_rnnt_check(const recurra_rnnt_inputs* inputs, bool read_data);

RECURRA_API recurra_status recurra_rnnt_workspace_size(const recurra_rnnt_inputs* inputs,
                                                       recurra_pass pass,
                                                       const recurra_context* context,
                                                       size_t* bytes);

RECURRA_API recurra_status recurra_rnnt_forward(const recurra_rnnt_inputs* inputs,
                                                const recurra_rnnt_outputs* outputs,
                                                const recurra_context* context);

RECURRA_API recurra_status recurra_rnnt_backward(const recurra_rnnt_inputs* inputs,
                                                 const recurra_rnnt_gradients* gradients,
                                                 const recurra_context* context);

/* ---- Greedy decoding ---- */

/* Where each utterance's decoding stands between chunks of audio, in the compute type. */
typedef struct recurra_decoder_state {
  recurra_tensor predicted; /* [B, J]: the predictor's output after the latest token */
  recurra_tensor h;         /* [L, B, P], with recurrent layers only */
  recurra_tensor c;         /* [L, B, H], with an LSTM only */
} recurra_decoder_state;

/* At each frame, the token is the first largest of activation(encoded + predicted) x weight^T +
 * bias. A blank moves to the next frame. Any other token is emitted, and passes through the
 * embedding, the recurrent layers and the projection to give the next `predicted`. */
typedef struct recurra_decoder_inputs {
  recurra_tensor encoded;         /* [B, T, J] */
  recurra_tensor encoded_lengths; /* optional: [B], each in 0..T */
  recurra_tensor embedding;       /* [tokens, I]: a row for each token that can be emitted */
  const recurra_rnn_desc* rnn;    /* forward only, and its dropout does not act; null for none */
  const recurra_rnn_weights* rnn_weights; /* L entries */
  recurra_tensor projection_weight;       /* optional: [J, the width before it] */
  recurra_tensor projection_bias;         /* optional: [J] */
  recurra_activation activation;
  recurra_tensor weight;         /* [V, J] */
  recurra_tensor bias;           /* optional: [V] */
  int64_t blank;                 /* in 0..V-1, or in -V..-1 to count from the end */
  int64_t max_symbols_per_frame; /* 1 or more; after so many tokens, a frame is left */
  /* Optional. Without it, the layers start from zeros and take `start_token`, which is a row of
   * the embedding, or -1 for a row of zeros. */
  recurra_decoder_state state;
  int64_t start_token;
} recurra_decoder_inputs;

typedef struct recurra_decoder_outputs {
  /* int64, [B, T * max_symbols_per_frame]. Entries past an utterance's count are left unwritten. */
  recurra_tensor tokens;
  recurra_tensor frames;       /* the frame of `encoded` at which each token was emitted */
  recurra_tensor counts;       /* int64, [B]; on a GPU, -1 for a bad length */
  recurra_decoder_state state; /* optional */
} recurra_decoder_outputs;

RECURRA_API recurra_status recurra_greedy_decode_check(const recurra_decoder_inputs* inputs,
                                                       bool read_data);

RECURRA_API recurra_status recurra_greedy_decode_workspace_size(
    const recurra_decoder_inputs* inputs, const recurra_context* context, size_t* bytes);

RECURRA_API recurra_status recurra_greedy_decode(const recurra_decoder_inputs* inputs,
                                                 const recurra_decoder_outputs* outputs,
                                                 const recurra_context* context);

#ifdef __cplusplus
}
#endif
#endif
