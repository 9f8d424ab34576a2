// sigmoid and tanh on lines, within a few units in the last place.
#pragma once

#include <array>
#include <bit>
#include <limits>
#include <numbers>

#include "cpu/kernels/simd.h"

namespace recurra::cpu::RECURRA_ISA {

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

// exp(Scale * x) + offset. With 2^n (1 + f q(f)) for the exponential, the offset joins 2^n first,
// so an offset of -1 gives expm1 at full relative accuracy. Arguments are clamped to where 2^n is
// normal.
template <int Scale, class T>
RECURRA_INLINE Line<T> exp_plus(const Line<T>& x, T offset) {
  using V = Line<T>;
  using Limits = std::numeric_limits<T>;
  constexpr int kBias = Limits::max_exponent - 1;
  constexpr int kFractionBits = Limits::digits - 1;
  constexpr T kToPower = Scale * std::numbers::log2e_v<T>;
  constexpr T kBound = (kBias - 1) / (kToPower < 0 ? -kToPower : kToPower);
  // Adding this rounds to an integer, and leaves it, biased, in the low bits.
  constexpr T kRounder = T(1.5) * T(int64_t{1} << kFractionBits) + kBias;
  constexpr auto kCoefficients = exp2_coefficients<T>();

  const V bounded = at_most(at_least(x, V(-kBound)), V(kBound));
  const V rounded = bounded * V(kToPower) + V(kRounder);
  const V f = bounded * V(kToPower) - (rounded - V(kRounder));
  const V power = V::map(
      [](Vector<T> each) {
        using Bits = Vector<std::make_unsigned_t<IntegerLike<T>>>;
        return std::bit_cast<Vector<T>>(std::bit_cast<Bits>(each) << kFractionBits);
      },
      rounded);
  // In pairs, which halves the chain of dependent instructions.
  const V f2 = f * f;
  V q = V(kCoefficients.back()) * f + V(kCoefficients[kCoefficients.size() - 2]);
  RECURRA_UNROLL
  for (size_t k = kCoefficients.size() - 2; k > 0; k -= 2) {
    q = q * f2 + (V(kCoefficients[k - 1]) * f + V(kCoefficients[k - 2]));
  }
  return q * (f * power) + (power + V(offset));
}

template <class T>
RECURRA_INLINE Line<T> sigmoid(const Line<T>& x) {
  return Line<T>(1) / exp_plus<-1>(x, T(1));
}

template <class T>
RECURRA_INLINE Line<T> tanh(const Line<T>& x) {
  const Line<T> expm1 = exp_plus<2>(x, T(-1));
  return expm1 / (expm1 + Line<T>(2));
}

}  // namespace recurra::cpu::RECURRA_ISA
