#pragma once

#include <cstddef>
#include <cstdint>

#include "recurra/base.h"

namespace recurra {

using Tensor = recurra_tensor;
using Dtype = recurra_dtype;

constexpr bool present(const Tensor& tensor) { return tensor.dtype != RECURRA_ABSENT; }

constexpr int64_t element_bytes(Dtype dtype) {
  switch (dtype) {
    case RECURRA_FLOAT64:
    case RECURRA_INT64:
      return 8;
    case RECURRA_FLOAT32:
    case RECURRA_INT32:
      return 4;
    case RECURRA_FLOAT16:
    case RECURRA_BFLOAT16:
      return 2;
    default:
      return 1;
  }
}

constexpr Dtype compute_type(Dtype dtype) {
  return dtype == RECURRA_FLOAT64 ? RECURRA_FLOAT64 : RECURRA_FLOAT32;
}

// One row of elements of any type.
struct RowView {
  std::byte* data = nullptr;
  Dtype dtype = RECURRA_ABSENT;
  int64_t stride = 0;  // in bytes, as in every view

  constexpr explicit operator bool() const { return dtype != RECURRA_ABSENT; }
  constexpr RowView from(int64_t column) const { return {data + column * stride, dtype, stride}; }

  // For int32 and int64 rows.
  constexpr int64_t integer(int64_t column) const {
    const void* element = data + column * stride;
    return dtype == RECURRA_INT64 ? *static_cast<const int64_t*>(element)
                                  : *static_cast<const int32_t*>(element);
  }
};

struct MatrixView {
  RowView first;
  int64_t row_stride = 0;

  constexpr explicit operator bool() const { return static_cast<bool>(first); }
  constexpr RowView row(int64_t index) const {
    return {first.data + index * row_stride, first.dtype, first.stride};
  }
};

// A tensor's stride in bytes. An axis of one element counts as dense, whatever its stride says.
constexpr int64_t byte_stride(const Tensor& tensor, int axis) {
  if (tensor.data == nullptr) return 0;
  return (tensor.shape[axis] > 1 ? tensor.strides[axis] : 1) * element_bytes(tensor.dtype);
}

// The first row along a tensor's last axis.
constexpr RowView row_view(const Tensor& tensor) {
  if (!present(tensor)) return {};
  return {static_cast<std::byte*>(tensor.data), tensor.dtype, byte_stride(tensor, tensor.rank - 1)};
}

// A tensor of rank 1 or 2 as a matrix, or matrix `index` of a tensor of rank 3.
constexpr MatrixView matrix_view(const Tensor& tensor, int64_t index = 0) {
  if (!present(tensor)) return {};
  MatrixView view{row_view(tensor), tensor.rank > 1 ? byte_stride(tensor, tensor.rank - 2) : 0};
  view.first.data += index * byte_stride(tensor, 0);
  return view;
}

}  // namespace recurra
