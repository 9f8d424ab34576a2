// Checks of one tensor against what an operation expects, with errors in the caller's terms.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>

#include "core/tensor.h"

namespace recurra {

const char* dtype_name(Dtype dtype);

// An argument's name, spelled out only when a check fails.
struct Name {
  const char* text;
  int64_t layer = -1;
  bool reverse = false;
  bool gradient = false;
};
std::ostream& operator<<(std::ostream& out, const Name& name);

// An expected size and the name of what sets it.
struct Axis {
  int64_t size;
  const char* name;
};

class Shape {
 public:
  Shape(std::initializer_list<Axis> axes) {
    for (const Axis& axis : axes) axes_[rank_++] = axis;
  }
  Shape operator+(const Shape& tail) const {
    Shape whole = *this;
    for (int axis = 0; axis < tail.rank_; ++axis) whole.axes_[whole.rank_++] = tail.axes_[axis];
    return whole;
  }
  int rank() const { return rank_; }
  const Axis& operator[](int axis) const { return axes_[axis]; }

 private:
  Axis axes_[RECURRA_MAX_RANK] = {};
  int rank_ = 0;
};

// The one or two element types that an argument may have.
struct Dtypes {
  Dtype first;
  Dtype second = first;
};
inline constexpr Dtypes kIntegers{RECURRA_INT32, RECURRA_INT64};

enum class Access : uint8_t { kRead, kReadDenseRows, kWrite };

class TensorChecker {
 public:
  // Tensors must be on `device`, which is that of the argument named `device_owner`. Without
  // `has_data`, pointers and strides are not looked at.
  TensorChecker(recurra_device device, const char* device_owner, bool has_data)
      : device_(device), device_owner_(device_owner), has_data_(has_data) {}

  void require(const Name& name, const Tensor& tensor, Dtypes dtypes, const Shape& shape,
               Access access = Access::kRead) const;

  void allow(const Name& name, const Tensor& tensor, Dtypes dtypes, const Shape& shape,
             Access access = Access::kRead) const {
    if (present(tensor)) require(name, tensor, dtypes, shape, access);
  }

  static void forbid(const Name& name, const Tensor& tensor, const char* reason);

  // For a tensor whose sizes define the others'. `axes` reads like "[steps, batch, input_size]".
  static void require_rank(const Name& name, const Tensor& tensor, int rank, const char* axes);

 private:
  recurra_device device_;
  const char* device_owner_;
  bool has_data_;
};

}  // namespace recurra
