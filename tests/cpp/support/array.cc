#include "support/array.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "support/dtype.h"
#include "support/text.h"

namespace recurra::test {
namespace {

// In units of the compute type's epsilon. It covers activations good to a few units, sums of a
// thousand terms, and their passage through a stack of contracting layers.
constexpr double kArithmeticEpsilons = 32;

double finite_root_mean_square(const Array& array) {
  double squares = 0;
  double count = 0;
  for (const double value : array.values) {
    if (!std::isfinite(value)) continue;
    squares += value * value;
    count += 1;
  }
  return count == 0 ? 0 : std::sqrt(squares / count);
}

Shape position_of(const Shape& shape, int64_t index) {
  Shape position;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    position.push_back(index / dense_stride(shape, axis) % shape[axis]);
  }
  return position;
}

}  // namespace

Array::Array(Shape sizes, double fill) : shape(std::move(sizes)) {
  values.assign(shape[0] * dense_stride(shape, 0), fill);
}

int64_t dense_stride(const Shape& shape, size_t axis) {
  int64_t stride = 1;
  for (size_t inner = axis + 1; inner < shape.size(); ++inner) stride *= shape[inner];
  return stride;
}

Tolerance tolerance_of(recurra_dtype dtype) {
  return {.rounding = epsilon(dtype) / 2,
          .underflow = dtype == RECURRA_FLOAT16 ? 0x1p-25 : 0,
          .arithmetic = kArithmeticEpsilons * epsilon(compute_type(dtype))};
}

std::string mismatches(const Array& actual, const Array& expected, const Tolerance& tolerance) {
  if (actual.shape != expected.shape) return text("shape ", actual.shape, ", not ", expected.shape);
  const double term = std::max(tolerance.typical_term, finite_root_mean_square(expected));
  std::string first;
  int64_t count = 0;
  for (int64_t i = 0; i < std::ssize(expected.values); ++i) {
    const double got = actual.values[i];
    const double want = expected.values[i];
    if (got == want || (std::isnan(got) && std::isnan(want))) continue;
    const double allowed = want == 0 ? 1e-30
                                     : tolerance.rounding * std::abs(want) + tolerance.underflow +
                                           tolerance.arithmetic * std::max(term, std::abs(want));
    if (std::isfinite(want) && std::abs(got - want) <= allowed) continue;
    if (++count > 3) continue;
    first += text("\n    ", position_of(expected.shape, i), " is ", got, ", not ", want, " +- ",
                  allowed);
  }
  return count == 0 ? "" : text(count, " elements of ", expected.shape, " are wrong:", first);
}

bool same_bits(const Array& a, const Array& b) {
  const auto bits = [](double value) { return std::bit_cast<uint64_t>(value); };
  return a.shape == b.shape && std::ranges::equal(a.values, b.values, {}, bits, bits);
}

}  // namespace recurra::test
