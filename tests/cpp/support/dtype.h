// The element types, converted from their definitions rather than by the library's routines.
#pragma once

#include <cstddef>
#include <cstdint>

#include "recurra/base.h"

namespace recurra::test {

int64_t element_bytes(recurra_dtype dtype);
recurra_dtype compute_type(recurra_dtype dtype);

// The gap between 1 and the next value of a floating-point type.
double epsilon(recurra_dtype dtype);

// Rounds to nearest, ties to even. NaN sets every bit, in integers too.
void store(recurra_dtype dtype, double value, std::byte* element);
double load(recurra_dtype dtype, const std::byte* element);
double rounded(recurra_dtype dtype, double value);

}  // namespace recurra::test
