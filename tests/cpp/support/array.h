// Values as the tests and references see them: dense, float64, in host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "recurra/base.h"

namespace recurra::test {

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Shape = std::vector<int64_t>;

struct Array {
  Array() = default;
  explicit Array(Shape sizes, double fill = 0);

  // The elements under one position on the first two axes.
  int64_t row_size() const { return shape.size() > 2 ? shape[2] : 1; }
  double* row(int64_t i, int64_t j) { return values.data() + (i * shape[1] + j) * row_size(); }
  const double* row(int64_t i, int64_t j) const {
    return values.data() + (i * shape[1] + j) * row_size();
  }

  Shape shape;
  std::vector<double> values;
};

// Arguments or results, under their names in the C API.
using Arrays = std::map<std::string, Array>;

// How far apart neighbours along `axis` are in `values`.
int64_t dense_stride(const Shape& shape, size_t axis);

// An element passes within `rounding` times its size, the cost of storing it, plus `arithmetic`
// times the size of the terms that were summed to make it. That size is taken as the largest of
// the element, the array's root mean square and `typical_term`.
struct Tolerance {
  double rounding = 0;
  double underflow = 0;
  double arithmetic = 0;
  double typical_term = 1;
};

// For a result stored as `dtype` and computed in float32, or in float64 if that is `dtype`.
Tolerance tolerance_of(recurra_dtype dtype);

// Describes the elements that are out of tolerance; empty if none. NaN matches only NaN, an
// infinity only itself, and zero only a value that is zero or about to underflow.
std::string mismatches(const Array& actual, const Array& expected, const Tolerance& tolerance);

bool same_bits(const Array& a, const Array& b);

}  // namespace recurra::test
