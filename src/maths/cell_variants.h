// The cells that ONNX and Keras can describe, for inference. V is as in cells.h.
#pragma once

#include <cstdint>

#include "maths/cells.h"

namespace recurra::maths {

enum class CellActivationKind : uint8_t { kSigmoid, kTanh, kRelu, kHardSigmoid };

template <class Scalar>
struct CellActivation {
  CellActivationKind kind;
  Scalar alpha, beta;
  Scalar clip;  // infinite for none

  template <class V>
  RECURRA_INLINE V operator()(const V& sum) const {
    const V x = at_most(at_least(sum, V(-clip)), V(clip));
    switch (kind) {
      case CellActivationKind::kSigmoid:
        return sigmoid(x);
      case CellActivationKind::kTanh:
        return tanh(x);
      case CellActivationKind::kRelu:
        return at_least(x, V(0));
      default:
        return at_most(at_least(V(alpha) * x + V(beta), V(0)), V(1));
    }
  }
};

template <class V>
struct LstmSums {
  V i, f, g, o;
};

template <class V>
struct Peepholes {
  V i, f, o;
};

template <class Scalar>
struct Variant {
  CellActivation<Scalar> gate, candidate, output;
  bool coupled_gates;
  LstmCell<Scalar> plain_lstm;

  // `peepholes` is null for none.
  template <class V>
  RECURRA_INLINE StepOutput<V> lstm(LstmSums<V> sum, const V& c_prev,
                                    const Peepholes<V>* peepholes) const {
    if (peepholes != nullptr) {
      sum.i = sum.i + peepholes->i * c_prev;
      sum.f = sum.f + peepholes->f * c_prev;
    }
    const V i = gate(sum.i);
    const V f = coupled_gates ? V(1) - i : gate(sum.f);
    const V c = plain_lstm.clamp(f * c_prev + i * candidate(sum.g));
    if (peepholes != nullptr) sum.o = sum.o + peepholes->o * c;
    return {.h = gate(sum.o) * output(c), .c = c};
  }

  // The reset gate has done its work on `sum_n`, before or after the product.
  template <class V>
  RECURRA_INLINE V gru(const V& sum_z, const V& sum_n, const V& h_prev) const {
    const V n = candidate(sum_n);
    return n + gate(sum_z) * (h_prev - n);
  }
};

}  // namespace recurra::maths
