// NumPy arrays, through the buffer protocol: several times as quick as DLPack for one small step.
#pragma once

#include "module.h"
#include "recurra/base.h"

namespace recurra::python {

// Holds an array's memory in place. Both ends of its life need the GIL.
class Array {
 public:
  // Reads anything that NumPy makes an array of. None gives an absent tensor.
  Array(nb::handle object, const char* name);
  // A new, uninitialised array with the type and shape of `model`, which may be absent.
  explicit Array(const recurra_tensor& model);
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() { PyBuffer_Release(&buffer_); }

  [[nodiscard]] const recurra_tensor& tensor() const { return tensor_; }
  [[nodiscard]] nb::object object() const {
    return buffer_.obj == nullptr ? nb::none() : nb::borrow(buffer_.obj);
  }

 private:
  bool view(nb::handle object);

  Py_buffer buffer_{};
  recurra_tensor tensor_{};
};

// An array over memory that `owner` keeps alive; None for an absent tensor.
nb::object numpy_view(const recurra_tensor& tensor, nb::handle owner);

}  // namespace recurra::python
