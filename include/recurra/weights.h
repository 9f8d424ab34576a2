/* How other systems lay out the weights of recurrent layers. Letters are as in rnn.h.
 *
 * Recurra's own order of gates is PyTorch's and cuDNN's, so a cuDNN buffer is used where it lies,
 * through recurra_flat_views(). A MIOpen buffer goes through recurra_flat_convert() first. */
#ifndef RECURRA_WEIGHTS_H
#define RECURRA_WEIGHTS_H

#include "recurra/rnn.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef RECURRA_ENUM(recurra_system){
    RECURRA_SYSTEM_CUDNN = 0, /* also PyTorch and jax.experimental.rnn */
    RECURRA_SYSTEM_MIOPEN,    RECURRA_SYSTEM_ONNX, RECURRA_SYSTEM_KERAS, RECURRA_SYSTEM_FLAX,
} recurra_system;

/* A letter for each gate, in the system's order: "ifgo", "rzn" and "h" for cuDNN. */
RECURRA_API recurra_status recurra_gate_order(recurra_system system, recurra_cell cell,
                                              const char** letters);

/* One buffer that holds all matrices, row-major, and then all biases.
 *
 *   cuDNN   for each layer, for each direction: weight_ih, weight_hh, weight_hr
 *   MIOpen  for each layer: weight_ih of each direction, then weight_hh of each direction
 *
 * The biases follow the order of their matrices. No other system has such a buffer. */
typedef struct recurra_flat_layout {
  recurra_system system;
  bool no_bias;
} recurra_flat_layout;

/* Where the tensors of one direction of one layer begin, in elements; -1 where there is none. */
typedef struct recurra_flat_entry {
  int64_t weight_ih;
  int64_t weight_hh;
  int64_t bias_ih;
  int64_t bias_hh;
  int64_t weight_hr;
} recurra_flat_entry;

/* The buffer's size in elements and, unless `entries` is null, its L*D entries. */
RECURRA_API recurra_status recurra_flat_offsets(const recurra_rnn_desc* desc,
                                                recurra_flat_layout layout,
                                                recurra_flat_entry* entries, int64_t* size);

/* Fills L*D entries with views into `flat`, a tensor of rank 1 on any device. They serve as weights
 * or as their gradients. A layout whose gates are in another order than Recurra's is refused. */
RECURRA_API recurra_status recurra_flat_views(const recurra_rnn_desc* desc,
                                              recurra_flat_layout layout,
                                              const recurra_tensor* flat,
                                              recurra_rnn_weights* entries);

/* Copies one dense buffer in host memory to another, moving tensors and gates to their new places.
 * The layouts must agree on `no_bias`. */
RECURRA_API recurra_status recurra_flat_convert(const recurra_rnn_desc* desc,
                                                recurra_flat_layout source_layout,
                                                const recurra_tensor* source,
                                                recurra_flat_layout target_layout,
                                                const recurra_tensor* target);

#ifdef __cplusplus
}
#endif
#endif
