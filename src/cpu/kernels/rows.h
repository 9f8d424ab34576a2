// Moves rows between the caller's types and strides and the compute type T.
#pragma once

#include <cstdint>

#include "core/tensor.h"
#include "cpu/kernels/simd.h"
#include "maths/dropout.h"

namespace recurra::cpu::RECURRA_ISA {

template <class T>
inline constexpr Dtype kDtype = sizeof(T) == 4 ? RECURRA_FLOAT32 : RECURRA_FLOAT64;

// Calls `body` with a value of the type in which `dtype` is computed.
template <class Body>
auto with_compute_type(Dtype dtype, const Body& body) {
  return dtype == RECURRA_FLOAT64 ? body(double{}) : body(float{});
}

// Whether kernels can use the row where it is.
template <class T>
constexpr bool is_native(const RowView& row) {
  return row.dtype == kDtype<T> && row.stride == sizeof(T);
}

template <class T>
T* native(const RowView& row) {
  return reinterpret_cast<T*>(row.data);
}

template <class T>
RECURRA_INLINE void copy_row(const T* source, int64_t count, T* target) {
  for_each_line<T>(count, [&](int64_t at, int64_t size) {
    Line<T>::at(source + at, size).put(target + at, size);
  });
}

template <class T>
RECURRA_INLINE void add_row(const T* source, int64_t count, T* target) {
  for_each_line<T>(count, [&](int64_t at, int64_t size) {
    (Line<T>::at(target + at, size) + Line<T>::at(source + at, size)).put(target + at, size);
  });
}

// An absent source reads as zeros.
template <class T>
void read_row(const RowView& source, int64_t count, T* target);

// The target is dense. An absent one is left alone.
template <class T>
void write_row(const T* source, int64_t count, const RowView& target);

// The row itself if it is native, or else its copy in `spare`.
template <class T>
const T* borrow_row(const RowView& source, int64_t count, T* spare) {
  if (is_native<T>(source)) return native<T>(source);
  read_row(source, count, spare);
  return spare;
}

// Drops and scales the given features of a row. Both pointers are at the first of them, and may be
// equal.
template <class T>
void drop_row(const maths::Dropout& dropout, uint64_t row_key, Range features, const T* source,
              T* target);

}  // namespace recurra::cpu::RECURRA_ISA
