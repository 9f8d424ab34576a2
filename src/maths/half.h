// The 16-bit storage types. Conversions round to nearest even, have no branch, so that loops over
// them vectorise, and hold when the CPU flushes subnormal numbers.
#pragma once

#include <cstdint>

#include "maths/inline.h"

namespace recurra::maths {

RECURRA_INLINE uint32_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }
RECURRA_INLINE float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }

RECURRA_INLINE uint32_t choose(bool condition, uint32_t if_true, uint32_t if_false) {
  const uint32_t mask = 0U - static_cast<uint32_t>(condition);
  return (if_true & mask) | (if_false & ~mask);
}

// Drops the low `shift` bits, rounding to nearest even.
RECURRA_INLINE uint32_t round_shift(uint32_t bits, uint32_t shift) {
  return (bits + (1U << (shift - 1U)) - 1U + ((bits >> shift) & 1U)) >> shift;
}

inline constexpr uint32_t kFloatMagnitude = 0x7fffffffU;
inline constexpr uint32_t kFloatInfinity = 0x7f800000U;

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  RECURRA_INLINE explicit BFloat16(float value) {
    const bool is_nan = (bits_of(value) & kFloatMagnitude) > kFloatInfinity;
    bits = static_cast<uint16_t>(choose(is_nan, 0x7fc0U, round_shift(bits_of(value), 16)));
  }
  RECURRA_INLINE explicit operator float() const { return float_of(uint32_t{bits} << 16U); }
};

struct Float16 {
  uint16_t bits;

  Float16() = default;
  RECURRA_INLINE explicit Float16(float value) {
    const uint32_t magnitude = bits_of(value) & kFloatMagnitude;
    // Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so the sum rounds for us.
    const uint32_t subnormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
    uint32_t half = round_shift(magnitude - kBiasGap, 13);
    half = choose(magnitude < bits_of(0x1p-14F), subnormal, half);
    half = choose(magnitude >= bits_of(0x1p16F), 0x7c00U, half);
    half = choose(magnitude > kFloatInfinity, 0x7e00U, half);
    bits = static_cast<uint16_t>(half | ((bits_of(value) >> 16U) & 0x8000U));
  }
  RECURRA_INLINE explicit operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t subnormal = bits_of(float_of(bits_of(0.5F) + magnitude) - 0.5F);
    uint32_t wide = (magnitude << 13U) + kBiasGap;
    wide = choose(magnitude < 0x400U, subnormal, wide);
    wide = choose(magnitude >= 0x7c00U, wide | kFloatInfinity, wide);
    return float_of(wide | ((bits & 0x8000U) << 16U));
  }

 private:
  static constexpr uint32_t kBiasGap = (127U - 15U) << 23U;
};

}  // namespace recurra::maths
