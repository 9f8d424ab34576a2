// Arithmetic on sizes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/error.h"

namespace recurra {

[[noreturn, gnu::cold]] inline void fail_overflow() {
  fail(RECURRA_TOO_LARGE, "the sizes are too large: a buffer would pass 2^63 bytes");
}

inline int64_t checked_sum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) fail_overflow();
  return a;
}

template <class... Factors>
int64_t checked_product(int64_t product, Factors... factors) {
  if ((__builtin_mul_overflow(product, static_cast<int64_t>(factors), &product) || ...)) {
    fail_overflow();
  }
  return product;
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }

  // One of `parts` consecutive pieces, whose sizes differ by at most one.
  constexpr Range part(int64_t index, int64_t parts) const {
    const int64_t each = size() / parts;
    const int64_t extra = size() % parts;
    const int64_t first = begin + index * each + std::min(index, extra);
    return {first, first + each + (index < extra ? 1 : 0)};
  }
};

}  // namespace recurra
