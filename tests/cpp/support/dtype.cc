#include "support/dtype.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "support/array.h"

namespace recurra::test {
namespace {

// A 16-bit IEEE format: a sign, an exponent and `fraction_bits`.
struct ShortFloat {
  int fraction_bits;

  int bias() const { return (1 << (14 - fraction_bits)) - 1; }
  int infinity() const { return (2 * bias() + 1) << fraction_bits; }

  uint16_t encode(double value) const {
    const double size = std::min(std::abs(value), std::ldexp(2.0, bias()));
    const int exponent = std::max(std::ilogb(size), 1 - bias());
    // The leading one lands in the exponent field, as does a carry out of the fraction.
    const int significand = static_cast<int>(std::rint(std::ldexp(size, fraction_bits - exponent)));
    const int bits = ((exponent + bias() - 1) << fraction_bits) + significand;
    return static_cast<uint16_t>(bits | (std::signbit(value) ? 0x8000 : 0));
  }

  double decode(uint16_t element) const {
    const int bits = element & 0x7fff;
    if (bits > infinity()) return kNaN;
    const int field = std::max(bits >> fraction_bits, 1);
    const int significand = bits - ((field - 1) << fraction_bits);
    const double size =
        bits == infinity() ? kInfinity : std::ldexp(significand, field - bias() - fraction_bits);
    return element == bits ? size : -size;
  }
};

constexpr ShortFloat kFloat16{10};
constexpr ShortFloat kBfloat16{7};

template <class T>
void put(T value, std::byte* element) {
  std::memcpy(element, &value, sizeof value);
}

template <class T>
T get(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

}  // namespace

int64_t element_bytes(recurra_dtype dtype) {
  if (dtype == RECURRA_FLOAT64 || dtype == RECURRA_INT64) return 8;
  if (dtype == RECURRA_FLOAT16 || dtype == RECURRA_BFLOAT16) return 2;
  return dtype == RECURRA_BOOL ? 1 : 4;
}

recurra_dtype compute_type(recurra_dtype dtype) {
  return dtype == RECURRA_FLOAT64 ? RECURRA_FLOAT64 : RECURRA_FLOAT32;
}

double epsilon(recurra_dtype dtype) {
  if (dtype == RECURRA_FLOAT16) return 0x1p-10;
  if (dtype == RECURRA_BFLOAT16) return 0x1p-7;
  return dtype == RECURRA_FLOAT64 ? 0x1p-52 : 0x1p-23;
}

void store(recurra_dtype dtype, double value, std::byte* element) {
  if (std::isnan(value)) {
    std::memset(element, 0xff, element_bytes(dtype));
  } else if (dtype == RECURRA_FLOAT32) {
    put(static_cast<float>(value), element);
  } else if (dtype == RECURRA_FLOAT64) {
    put(value, element);
  } else if (dtype == RECURRA_FLOAT16) {
    put(kFloat16.encode(value), element);
  } else if (dtype == RECURRA_BFLOAT16) {
    put(kBfloat16.encode(value), element);
  } else if (dtype == RECURRA_INT32) {
    put(static_cast<int32_t>(value), element);
  } else if (dtype == RECURRA_INT64) {
    put(static_cast<int64_t>(value), element);
  } else {
    put(static_cast<uint8_t>(value), element);
  }
}

double load(recurra_dtype dtype, const std::byte* element) {
  if (dtype == RECURRA_FLOAT32) return get<float>(element);
  if (dtype == RECURRA_FLOAT64) return get<double>(element);
  if (dtype == RECURRA_FLOAT16) return kFloat16.decode(get<uint16_t>(element));
  if (dtype == RECURRA_BFLOAT16) return kBfloat16.decode(get<uint16_t>(element));
  if (dtype == RECURRA_INT32) return get<int32_t>(element);
  if (dtype == RECURRA_INT64) return static_cast<double>(get<int64_t>(element));
  return get<uint8_t>(element);
}

double rounded(recurra_dtype dtype, double value) {
  std::array<std::byte, 8> element{};
  store(dtype, value, element.data());
  return load(dtype, element.data());
}

}  // namespace recurra::test
