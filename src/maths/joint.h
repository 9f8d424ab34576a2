// The activations of a transducer's joint. V is a value type as in cells.h.
#pragma once

#include <cstdint>

#include "maths/dropout.h"
#include "maths/inline.h"

namespace recurra::maths {

// In each, `sum` is encoded + predicted.
struct NoActivation {
  template <class V>
  RECURRA_INLINE static V forward(const V& sum) {
    return sum;
  }
  template <class V>
  RECURRA_INLINE static V backward(const V& /*sum*/, const V& grad) {
    return grad;
  }
};

struct ReluActivation {
  template <class V>
  RECURRA_INLINE static V forward(const V& sum) {
    return at_least(sum, V(0));
  }
  template <class V>
  RECURRA_INLINE static V backward(const V& sum, const V& grad) {
    return select(sum <= V(0), V(0), grad);
  }
};

struct TanhActivation {
  template <class V>
  RECURRA_INLINE static V forward(const V& sum) {
    return tanh(sum);
  }
  template <class V>
  RECURRA_INLINE static V backward(const V& sum, const V& grad) {
    const V value = tanh(sum);
    return grad * (V(1) - value * value);
  }
};

// The key of a node's row of features, for Dropout::keeps.
RECURRA_INLINE uint64_t node_key(int64_t seed, int64_t frame, int64_t position) {
  return fold_in(fold_in(static_cast<uint64_t>(seed), frame), position);
}

}  // namespace recurra::maths
