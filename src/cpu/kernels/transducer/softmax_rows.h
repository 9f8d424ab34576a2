// Between a node's logits and its row of the reserve. The logits may come a run at a time.
#pragma once

#include <cstdint>

#include "core/transducer_problem.h"
#include "cpu/kernels/simd.h"
#include "maths/lattice.h"

namespace recurra::cpu::RECURRA_ISA {

// Which tokens a run of logits is of, and which of the vocabulary's lead out of the node.
struct LogitRun {
  Range tokens;
  int64_t vocabulary;
  int64_t blank;
  int64_t label;  // -1 for none

  bool has(int64_t token) const { return token >= tokens.begin && token < tokens.end; }
};

// Takes the runs in order. After the last, the node's arcs are log-probabilities.
template <class T>
void fold_logits(const T* logits, const LogitRun& run, maths::Node<T>& node);

// The gradient of a run of logits, times `scale`. `grad` may be `logits`. With null for those, it
// is the gradient of log-probabilities.
template <class T>
void logit_gradients(const T* logits, const LogitRun& run, const maths::Node<T>& node, T scale,
                     T* grad);

}  // namespace recurra::cpu::RECURRA_ISA
