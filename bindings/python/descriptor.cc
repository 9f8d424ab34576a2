#include "descriptor.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "errors.h"

namespace recurra::python {
namespace {

using nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype scalar(dtype_code code, uint8_t bits) {
  return {static_cast<uint8_t>(code), bits, 1};
}

constexpr std::array<std::pair<recurra_dtype, nb::dlpack::dtype>, 7> kTypes{{
    {RECURRA_FLOAT32, scalar(dtype_code::Float, 32)},
    {RECURRA_FLOAT64, scalar(dtype_code::Float, 64)},
    {RECURRA_FLOAT16, scalar(dtype_code::Float, 16)},
    {RECURRA_BFLOAT16, scalar(dtype_code::Bfloat, 16)},
    {RECURRA_INT32, scalar(dtype_code::Int, 32)},
    {RECURRA_INT64, scalar(dtype_code::Int, 64)},
    {RECURRA_BOOL, scalar(dtype_code::Bool, 8)},
}};

// Indexed by recurra_device_type.
constexpr std::array<int32_t, 3> kDeviceTypes{nb::device::cpu::value, nb::device::cuda::value,
                                              nb::device::rocm::value};

std::string type_name(nb::dlpack::dtype type) {
  const std::string bits = std::to_string(type.bits);
  switch (static_cast<dtype_code>(type.code)) {
    case dtype_code::Int:
      return "int" + bits;
    case dtype_code::UInt:
      return "uint" + bits;
    case dtype_code::Complex:
      return "complex" + bits;
    default:
      return "float" + bits;
  }
}

recurra_dtype element_type(nb::dlpack::dtype type, const char* name) {
  for (const auto& [ours, theirs] : kTypes) {
    if (theirs == type) return ours;
  }
  throw Refusal(RECURRA_BAD_TYPE,
                std::string(name) + " is " + type_name(type) +
                    "; expected float32, float64, float16 or bfloat16 for values, int32 or int64 "
                    "for counts, and bool for masks");
}

nb::dlpack::dtype dlpack_type(recurra_dtype type) {
  return std::ranges::find(kTypes, type, &decltype(kTypes)::value_type::first)->second;
}

recurra_device device_of(nb::dlpack::device device, const char* name) {
  const auto* known = std::ranges::find(kDeviceTypes, device.device_type);
  if (known == kDeviceTypes.end()) {
    throw Refusal(RECURRA_BAD_DEVICE, std::string(name) + " is on DLPack device type " +
                                          std::to_string(device.device_type) +
                                          "; expected cpu, cuda or rocm");
  }
  return {static_cast<recurra_device_type>(known - kDeviceTypes.begin()), device.device_id};
}

}  // namespace

recurra_tensor from_dlpack(const nb::dlpack::dltensor& tensor, const char* name) {
  if (tensor.ndim > RECURRA_MAX_RANK) {
    throw Refusal(RECURRA_BAD_SHAPE, std::string(name) + " has " + std::to_string(tensor.ndim) +
                                         " axes; expected at most " +
                                         std::to_string(RECURRA_MAX_RANK));
  }
  recurra_tensor result{.data = static_cast<char*>(tensor.data) + tensor.byte_offset,
                        .dtype = element_type(tensor.dtype, name),
                        .device = device_of(tensor.device, name),
                        .rank = tensor.ndim};
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    result.shape[axis] = tensor.shape[axis];
    result.strides[axis] = tensor.strides[axis];
  }
  return result;
}

nb::dlpack::dltensor to_dlpack(recurra_tensor& tensor) {
  return {.data = tensor.data,
          .device = {kDeviceTypes.at(tensor.device.type), tensor.device.index},
          .ndim = tensor.rank,
          .dtype = dlpack_type(tensor.dtype),
          .shape = tensor.shape,
          .strides = tensor.strides};
}

recurra_tensor dense(recurra_dtype dtype, recurra_device device,
                     std::initializer_list<int64_t> shape) {
  recurra_tensor result{
      .dtype = dtype, .device = device, .rank = static_cast<int32_t>(shape.size())};
  std::ranges::copy(shape, result.shape);
  lay_out_densely(result);
  return result;
}

size_t lay_out_densely(recurra_tensor& tensor) {
  const int64_t element_bytes = dlpack_type(tensor.dtype).bits / 8;
  int64_t stride = 1;
  int64_t bytes = element_bytes;
  bool empty = false;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    tensor.strides[axis] = stride;
    empty |= tensor.shape[axis] == 0;
    const int64_t size = std::max<int64_t>(tensor.shape[axis], 1);  // As PyTorch counts strides.
    if (__builtin_mul_overflow(bytes, size, &bytes)) {
      throw Refusal(RECURRA_TOO_LARGE, "a result would take more than 2^63 bytes");
    }
    stride *= size;
  }
  return empty ? 0 : static_cast<size_t>(bytes);
}

recurra_tensor with_leading_axis(recurra_tensor tensor) {
  if (!is_present(tensor) || tensor.rank == RECURRA_MAX_RANK) return tensor;
  for (int axis = tensor.rank++; axis > 0; --axis) {
    tensor.shape[axis] = tensor.shape[axis - 1];
    tensor.strides[axis] = tensor.strides[axis - 1];
  }
  tensor.strides[0] *= tensor.shape[0];
  tensor.shape[0] = 1;
  return tensor;
}

}  // namespace recurra::python
