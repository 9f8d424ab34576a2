// sigmoid and tanh on lines, within a few units in the last place.
#pragma once

#include <array>
#include <bit>
#include <limits>
#include <numbers>

#include "cpu/kernels/simd.h"

namespace recurra::cpu::RECURRA_ISA {

// exp(scale * x) as power * 2^fraction, with |fraction| <= 1/2. x is first clamped to [-bound,
// bound], within which the power must be a normal number.
template <class T>
struct ReducedExp {
  using V = Line<T>;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr T kWidestBound = (kBias - 1) * std::numbers::ln2_v<T>;

  V power, fraction;

  RECURRA_INLINE ReducedExp(const V& x, T scale, T bound) {
    constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
    // Adding this rounds to an integer, and leaves it, biased, in the low bits.
    const V rounder(T(1.5) * T(int64_t{1} << kFractionBits) + kBias);
    const V to_base_two(scale * std::numbers::log2e_v<T>);
    const V bounded = at_most(at_least(x, V(-bound)), V(bound));
    const V rounded = bounded * to_base_two + rounder;
    fraction = bounded * to_base_two - (rounded - rounder);
    power = V::map(
        [](Vector<T> each) {
          using Bits = Vector<std::make_unsigned_t<IntegerLike<T>>>;
          return std::bit_cast<Vector<T>>(std::bit_cast<Bits>(each) << kFractionBits);
        },
        rounded);
  }
};

// Pade's 2^f = (even + f odd) / (even - f odd), for |f| <= 1/2. Degree 3 errs by 6e-9, and degree 7
// by less than a double can show. sigmoid and tanh divide anyway, so this ratio costs them half the
// instructions of a polynomial.
template <class T>
struct PadeExp2 {
  using V = Line<T>;
  static constexpr int kDegree = std::is_same_v<T, float> ? 3 : 7;

  static constexpr std::array<T, kDegree + 1> coefficients() {
    std::array<T, kDegree + 1> terms{};
    double term = 1;
    for (int k = 0; k <= kDegree; ++k) {
      terms[k] = static_cast<T>(term);
      term *= std::numbers::ln2 * (kDegree - k) / ((2 * kDegree - k) * (k + 1));
    }
    return terms;
  }

  V even, odd;

  RECURRA_INLINE explicit PadeExp2(const V& f) {
    constexpr auto kTerms = coefficients();
    even = V(kTerms[kDegree - 1]);
    odd = V(kTerms[kDegree]);
    RECURRA_UNROLL
    for (int k = kDegree - 2; k > 0; k -= 2) {
      even = even * (f * f) + V(kTerms[k - 1]);
      odd = odd * (f * f) + V(kTerms[k]);
    }
  }
};

template <class T>
RECURRA_INLINE Line<T> sigmoid(const Line<T>& x) {
  const auto [power, f] = ReducedExp<T>(x, -1, ReducedExp<T>::kWidestBound);
  const auto [even, odd] = PadeExp2<T>(f);
  const Line<T> below = even - f * odd;
  return below / (power * (even + f * odd) + below);
}

// (e - 1) / (e + 1) for e = exp(2x). Near 0 the power is 1 and the even terms cancel exactly, which
// keeps the relative accuracy.
template <class T>
RECURRA_INLINE Line<T> tanh(const Line<T>& x) {
  const auto [power, f] = ReducedExp<T>(x, 2, 20);
  const auto [even, odd] = PadeExp2<T>(f);
  const Line<T> above = (power * f + f) * odd + (power * even - even);
  return above / (Line<T>(2) * (even - f * odd) + above);
}

}  // namespace recurra::cpu::RECURRA_ISA
