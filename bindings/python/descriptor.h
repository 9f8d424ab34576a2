// Between DLPack's description of a tensor and the C API's.
#pragma once

#include <nanobind/ndarray.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "module.h"
#include "recurra/base.h"

namespace recurra::python {

// Refuses, by `name`, a rank, element type or device that the C API has no words for.
recurra_tensor from_dlpack(const nb::dlpack::dltensor& tensor, const char* name);

// The result points at the shape and strides inside `tensor`.
nb::dlpack::dltensor to_dlpack(recurra_tensor& tensor);

// A row-major tensor that has no data yet.
recurra_tensor dense(recurra_dtype dtype, recurra_device device,
                     std::initializer_list<int64_t> shape);

// Makes the strides row-major, and gives the size in bytes. Refuses a size past 2^63.
size_t lay_out_densely(recurra_tensor& tensor);

// Adds a first axis of size 1 to a tensor that is present and has room for one.
recurra_tensor with_leading_axis(recurra_tensor tensor);

inline bool is_present(const recurra_tensor& tensor) { return tensor.dtype != RECURRA_ABSENT; }

inline recurra_dtype compute_type(recurra_dtype dtype) {
  return dtype == RECURRA_FLOAT64 ? RECURRA_FLOAT64 : RECURRA_FLOAT32;
}

}  // namespace recurra::python
