#include "core/tensor_checker.h"

#include <algorithm>
#include <ostream>
#include <string>

#include "core/error.h"
#include "core/sizes.h"

namespace recurra {
namespace {

template <class Item>
std::string bracketed(int count, Item item) {
  std::string text = "[";
  for (int index = 0; index < count; ++index) text += join(index > 0 ? ", " : "", item(index));
  return text + "]";
}

std::string shape_text(const Tensor& tensor) {
  if (tensor.rank < 0 || tensor.rank > RECURRA_MAX_RANK) return join("of rank ", tensor.rank);
  return bracketed(tensor.rank, [&](int axis) { return tensor.shape[axis]; });
}

std::string device_text(recurra_device device) {
  if (device.type == RECURRA_CPU) return "cpu";
  if (device.type == RECURRA_CUDA) return join("cuda:", device.index);
  return device.type == RECURRA_ROCM ? join("rocm:", device.index) : "an unknown device";
}

bool same_device(recurra_device a, recurra_device b) {
  return a.type == b.type && (a.type == RECURRA_CPU || a.index == b.index);
}

void require_present(const Name& name, const Tensor& tensor) {
  if (!present(tensor)) fail(RECURRA_BAD_VALUE, name, " is missing");
}

void check_shape(const Name& name, const Tensor& tensor, const Shape& shape) {
  bool matches = tensor.rank == shape.rank();
  for (int axis = 0; matches && axis < shape.rank(); ++axis) {
    matches = tensor.shape[axis] == shape[axis].size;
  }
  if (matches) return;
  fail(RECURRA_BAD_SHAPE, name, " is ", shape_text(tensor), "; expected ",
       bracketed(shape.rank(), [&](int axis) { return shape[axis].size; }), " for ",
       bracketed(shape.rank(), [&](int axis) { return shape[axis].name; }));
}

void check_memory(const Name& name, const Tensor& tensor, Access access) {
  if (std::count(tensor.shape, tensor.shape + tensor.rank, 0) > 0) return;
  if (tensor.data == nullptr) fail(RECURRA_BAD_VALUE, name, " has elements but a null pointer");
  const int64_t bytes = element_bytes(tensor.dtype);
  if ((reinterpret_cast<uintptr_t>(tensor.data) & static_cast<uintptr_t>(bytes - 1)) != 0) {
    fail(RECURRA_BAD_VALUE, name, " is not aligned to its ", bytes, "-byte elements");
  }
  int64_t reach = 0;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] == 1) continue;
    const int64_t stride = tensor.strides[axis];
    reach = checked_sum(reach,
                        checked_product(stride, stride < 0 ? -bytes : bytes, tensor.shape[axis]));
    if (access != Access::kRead && axis == tensor.rank - 1 && stride != 1) {
      fail(RECURRA_BAD_SHAPE, name, " has stride ", stride, " on its last axis; expected 1");
    }
    if (access == Access::kWrite && stride == 0) {
      fail(RECURRA_BAD_SHAPE, name, " has stride 0 on axis ", axis, ", so it overlaps itself");
    }
  }
}

}  // namespace

const char* dtype_name(Dtype dtype) {
  static constexpr const char* kNames[] = {"absent",   "float32", "float64", "float16",
                                           "bfloat16", "int32",   "int64",   "bool"};
  return dtype >= RECURRA_ABSENT && dtype <= RECURRA_BOOL ? kNames[dtype] : "an unknown type";
}

std::ostream& operator<<(std::ostream& out, const Name& name) {
  out << (name.gradient ? "grad_" : "") << name.text;
  if (name.layer >= 0) out << " (layer " << name.layer << (name.reverse ? ", reverse)" : ")");
  return out;
}

void TensorChecker::require(const Name& name, const Tensor& tensor, Dtypes dtypes,
                            const Shape& shape, Access access) const {
  require_present(name, tensor);
  if (!same_device(tensor.device, device_)) {
    fail(RECURRA_BAD_DEVICE, name, " is on ", device_text(tensor.device), "; expected ",
         device_text(device_), ", the device of ", device_owner_);
  }
  if (tensor.dtype != dtypes.first && tensor.dtype != dtypes.second) {
    fail(RECURRA_BAD_TYPE, name, " is ", dtype_name(tensor.dtype), "; expected ",
         dtype_name(dtypes.first),
         dtypes.second == dtypes.first ? "" : join(" or ", dtype_name(dtypes.second)));
  }
  check_shape(name, tensor, shape);
  if (has_data_) check_memory(name, tensor, access);
}

void TensorChecker::forbid(const Name& name, const Tensor& tensor, const char* reason) {
  if (present(tensor)) fail(RECURRA_BAD_VALUE, name, " is given, but ", reason);
}

void TensorChecker::require_rank(const Name& name, const Tensor& tensor, int rank,
                                 const char* axes) {
  require_present(name, tensor);
  if (tensor.rank != rank ||
      std::any_of(tensor.shape, tensor.shape + rank, [](int64_t size) { return size < 0; })) {
    fail(RECURRA_BAD_SHAPE, name, " is ", shape_text(tensor), "; expected ", rank,
         rank == 1 ? " axis: " : " axes: ", axes);
  }
}

}  // namespace recurra
