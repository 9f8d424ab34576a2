#include "numpy_array.h"

#include <algorithm>
#include <array>
#include <string>

#include "descriptor.h"
#include "errors.h"

namespace recurra::python {
namespace {

// These references last as long as the process.
nb::handle numpy_empty;
std::array<nb::handle, RECURRA_FLOAT16 + 1> numpy_types;

// NumPy marks a foreign byte order, or a lack of alignment, with a second character.
recurra_dtype element_type(const Py_buffer& buffer) {
  if (buffer.format[0] == '\0' || buffer.format[1] != '\0') return RECURRA_ABSENT;
  switch (buffer.format[0]) {
    case 'f':
      return RECURRA_FLOAT32;
    case 'd':
      return RECURRA_FLOAT64;
    case 'e':
      return RECURRA_FLOAT16;
    case 'i':
      return RECURRA_INT32;
    case 'l':
    case 'q':
      return RECURRA_INT64;
    case '?':
      return RECURRA_BOOL;
    default:
      return RECURRA_ABSENT;
  }
}

}  // namespace

Array::Array(nb::handle object, const char* name) {
  if (object.is_none() || view(object)) return;
  const nb::object array = nb::module_::import_("numpy").attr("asarray")(object);
  if (view(array)) return;
  const nb::object dtype = array.attr("dtype");
  const auto kind = nb::cast<char>(dtype.attr("kind"));
  const bool counts = kind == 'i' || kind == 'u';
  if (view(array.attr("astype")(counts ? nb::str("int64") : dtype.attr("newbyteorder")("="))))
    return;
  const auto rank = nb::cast<int>(array.attr("ndim"));
  if (rank > RECURRA_MAX_RANK) {
    throw Refusal(RECURRA_BAD_SHAPE,
                  std::string(name) + " has " + std::to_string(rank) + " axes, which is too many");
  }
  throw Refusal(RECURRA_BAD_TYPE, std::string(name) + " is " + nb::str(dtype).c_str() +
                                      "; expected an array of real numbers");
}

Array::Array(const recurra_tensor& model) : tensor_(model) {
  if (!is_present(model)) return;
  lay_out_densely(tensor_);
  const auto shape = nb::steal(PyTuple_New(model.rank));
  if (!shape) throw nb::python_error();
  for (int axis = 0; axis < model.rank; ++axis) {
    PyTuple_SET_ITEM(shape.ptr(), axis, nb::int_(model.shape[axis]).release().ptr());
  }
  const nb::object array = numpy_empty(shape, numpy_types.at(model.dtype));
  if (PyObject_GetBuffer(array.ptr(), &buffer_, PyBUF_WRITABLE) != 0) throw nb::python_error();
  tensor_.data = buffer_.buf;
}

bool Array::view(nb::handle object) {
  if (PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    buffer_ = {};
    return false;
  }
  tensor_ = {.data = buffer_.buf, .dtype = element_type(buffer_), .rank = buffer_.ndim};
  if (!is_present(tensor_) || tensor_.rank > RECURRA_MAX_RANK) {
    PyBuffer_Release(&buffer_);
    return false;
  }
  for (int axis = 0; axis < tensor_.rank; ++axis) {
    tensor_.shape[axis] = buffer_.shape[axis];
    tensor_.strides[axis] = buffer_.strides[axis] / buffer_.itemsize;
  }
  return true;
}

nb::object numpy_view(const recurra_tensor& tensor, nb::handle owner) {
  if (!is_present(tensor)) return nb::none();
  recurra_tensor copy = tensor;
  std::array<size_t, RECURRA_MAX_RANK> shape{};
  std::copy_n(tensor.shape, tensor.rank, shape.begin());
  return nb::cast(nb::ndarray<nb::numpy>(tensor.data, tensor.rank, shape.data(), owner,
                                         tensor.strides, to_dlpack(copy).dtype));
}

void bind_numpy_array(nb::module_& /*module*/) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  numpy_empty = nb::object(numpy.attr("empty")).release();
  numpy_types[RECURRA_FLOAT32] = numpy.attr("dtype")("float32").release();
  numpy_types[RECURRA_FLOAT64] = numpy.attr("dtype")("float64").release();
  numpy_types[RECURRA_FLOAT16] = numpy.attr("dtype")("float16").release();
}

}  // namespace recurra::python
