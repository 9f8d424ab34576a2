// A counter-based dropout mask: a hash of the seed and the element's position, so that any thread
// on any device can recompute any element.
#pragma once

#include <cstdint>

#include "maths/inline.h"

namespace recurra::maths {

// The multipliers are those of SplitMix64 and of the MurmurHash3 finaliser.
RECURRA_INLINE uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

// Extends a key by one coordinate of a position.
RECURRA_INLINE uint64_t fold_in(uint64_t key, int64_t coordinate) {
  return scramble(scramble(key + 0x9e3779b97f4a7c15U) + static_cast<uint64_t>(coordinate));
}

// The key of one step of one sequence in a layer's output.
RECURRA_INLINE uint64_t step_key(int64_t seed, int64_t layer, int64_t step) {
  return fold_in(fold_in(static_cast<uint64_t>(seed), layer), step);
}

class Dropout {
 public:
  RECURRA_INLINE explicit Dropout(double probability)
      : threshold_(static_cast<int32_t>(probability * kLevels)),
        scale_(probability < 1 ? 1 / (1 - probability) : 0) {}

  // All in 32-bit integers, so that a loop over features vectorises.
  RECURRA_INLINE bool keeps(uint64_t row_key, uint32_t feature) const {
    uint32_t x = feature * 0x9e3779b9U + static_cast<uint32_t>(row_key);
    x = (x ^ (x >> 16U)) * 0x85ebca6bU + static_cast<uint32_t>(row_key >> 32U);
    x = (x ^ (x >> 13U)) * 0xc2b2ae35U;
    return static_cast<int32_t>(x >> 2U) >= threshold_;
  }

  RECURRA_INLINE double scale() const { return scale_; }

 private:
  static constexpr double kLevels = 1U << 30U;
  int32_t threshold_;
  double scale_;
};

}  // namespace recurra::maths
