// exp and log1p on lines, as maths/lattice.h asks for them.
#pragma once

#include <array>
#include <limits>
#include <numbers>

#include "cpu/kernels/activations.h"

namespace recurra::cpu::RECURRA_ISA {

// The logarithm of 0.
template <class T>
inline constexpr T kImpossible = -std::numeric_limits<T>::infinity();

// The coefficients of (2^f - 1) / f for |f| <= 1/2, lowest first; an even number of them.
template <class T>
constexpr auto exp2_coefficients() {
  if constexpr (std::is_same_v<T, float>) {
    // Interpolated at Chebyshev points; the relative error is 1.3e-8.
    return std::array{0.693147188F,   0.240226508F,   0.0555035711F,
                      0.00961808256F, 0.00133908634F, 0.000154531629F};
  } else {
    std::array<double, 14> taylor{std::numbers::ln2};
    for (size_t k = 1; k < taylor.size(); ++k) {
      taylor[k] = taylor[k - 1] * std::numbers::ln2 / static_cast<double>(k + 1);
    }
    return taylor;
  }
}

// Never below the smallest normal number, which any factor under 1 then flushes to zero.
template <class T>
RECURRA_INLINE Line<T> exp(const Line<T>& x) {
  using V = Line<T>;
  constexpr auto kCoefficients = exp2_coefficients<T>();
  const auto [power, f] = ReducedExp<T>(x, 1, ReducedExp<T>::kWidestBound);
  // In pairs, which halves the chain of dependent instructions.
  const V f2 = f * f;
  V q = V(kCoefficients.back()) * f + V(kCoefficients[kCoefficients.size() - 2]);
  RECURRA_UNROLL
  for (size_t k = kCoefficients.size() - 2; k > 0; k -= 2) {
    q = q * f2 + (V(kCoefficients[k - 1]) * f + V(kCoefficients[k - 2]));
  }
  return q * (f * power) + power;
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
