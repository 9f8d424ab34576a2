#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/arena.h"
#include "core/tensor.h"

namespace recurra::gpu {

// A row-major matrix as the BLAS library takes it. Its rows start at multiples of 16 bytes, which
// the matrix instructions need, and which keeps the library's choice of kernel, and so the bits of
// a result, from depending on an address.
struct Matrix {
  static constexpr int64_t kRowAlignment = 16;

  std::byte* data = nullptr;
  Dtype dtype = RECURRA_ABSENT;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_bytes = 0;

  static Matrix take(Arena& arena, Dtype dtype, int64_t rows, int64_t columns) {
    const int64_t row_bytes = round_up(columns * element_bytes(dtype), kRowAlignment);
    return {arena.take<std::byte>(rows, row_bytes), dtype, rows, columns, row_bytes};
  }

  // Whether the caller's memory can stand in for this matrix.
  bool can_be(const MatrixView& other) const {
    constexpr int64_t kMostRowBytes = int64_t{1} << 30U;
    return other.first.dtype == dtype && other.first.stride == element_bytes(dtype) &&
           other.row_stride >= row_bytes && other.row_stride <= kMostRowBytes &&
           other.row_stride % kRowAlignment == 0 &&
           reinterpret_cast<uintptr_t>(other.first.data) % kRowAlignment == 0;
  }

  // The caller's memory if it can stand in, or else this matrix.
  Matrix or_in_place(const MatrixView& other) const {
    return can_be(other) ? Matrix{other.first.data, dtype, rows, columns, other.row_stride} : *this;
  }

  Matrix part(int64_t first_row, int64_t count) const {
    return {data + first_row * row_bytes, dtype, count, columns, row_bytes};
  }
  Matrix top(int64_t count) const { return part(0, count); }
  Matrix left(int64_t count) const { return {data, dtype, rows, count, row_bytes}; }

  int64_t leading_dimension() const { return row_bytes / element_bytes(dtype); }
  MatrixView view() const {
    if (dtype == RECURRA_ABSENT) return {};
    return {{data, dtype, element_bytes(dtype)}, row_bytes};
  }
};

}  // namespace recurra::gpu
