// exp and log1p on lines, as maths/lattice.h asks for them.
#pragma once

#include <limits>

#include "cpu/kernels/activations.h"

namespace recurra::cpu::RECURRA_ISA {

// The logarithm of 0.
template <class T>
inline constexpr T kImpossible = -std::numeric_limits<T>::infinity();

// Never below the smallest normal number, which any factor under 1 then flushes to zero.
template <class T>
RECURRA_INLINE Line<T> exp(const Line<T>& x) {
  return exp_plus<1>(x, T(0));
}

// For 0 to 1. It is 2 atanh(s) for an s of at most 1/3, so each term of the series gains 3.17 bits.
RECURRA_INLINE Line<double> log1p(const Line<double>& x) {
  using V = Line<double>;
  constexpr int kTerms = 16;
  const V s = x / (x + V(2));
  const V s2 = s * s;
  const V s4 = s2 * s2;
  V sum(0);
  // In pairs, which halves the chain of dependent instructions.
  RECURRA_UNROLL
  for (int term = kTerms - 2; term >= 0; term -= 2) {
    sum = sum * s4 + (V(2.0 / (2 * term + 3)) * s2 + V(2.0 / (2 * term + 1)));
  }
  return sum * s;
}

}  // namespace recurra::cpu::RECURRA_ISA
