#include "errors.h"

#include <exception>

#include "module.h"

namespace recurra::python {
namespace {

// These references last as long as the process.
nb::handle argument_error, argument_type_error, unreadable_tensor_error, out_of_memory_error;

template <class... Bases>
nb::handle add_exception(nb::module_& module, const char* name, const char* doc, Bases... bases) {
  const std::string qualified_name = std::string("recurra._core.") + name;
  const nb::handle type = PyErr_NewExceptionWithDoc(
      qualified_name.c_str(), doc, nb::make_tuple(nb::handle(bases)...).ptr(), nullptr);
  if (!type) throw nb::python_error();
  module.attr(name) = type;
  return type;
}

nb::handle exception_for(recurra_status status) {
  switch (status) {
    case RECURRA_BAD_TYPE:
      return argument_type_error;
    case RECURRA_BAD_VALUE:
    case RECURRA_BAD_SHAPE:
    case RECURRA_BAD_DEVICE:
    case RECURRA_TOO_LARGE:
      return argument_error;
    case RECURRA_UNSUPPORTED:
      return PyExc_NotImplementedError;
    case RECURRA_OUT_OF_MEMORY:
      return out_of_memory_error;
    default:
      return PyExc_RuntimeError;
  }
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Refusal& error) {
    PyErr_SetString(exception_for(error.status()).ptr(), error.what());
  } catch (const UnreadableTensor& error) {
    PyErr_SetString(unreadable_tensor_error.ptr(), error.what());
  } catch (const OutOfMemory& error) {
    PyErr_SetString(out_of_memory_error.ptr(), error.what());
  }
}

}  // namespace

// torch.nn raises ValueError for some bad arguments, and RuntimeError for the others and for a
// failed allocation. Handlers written for it catch these too.
void bind_errors(nb::module_& module) {
  argument_error =
      add_exception(module, "ArgumentError", "An argument has a wrong value, shape or device.",
                    PyExc_ValueError, PyExc_RuntimeError);
  argument_type_error = add_exception(module, "ArgumentTypeError", "An argument has a wrong type.",
                                      argument_error, PyExc_TypeError);
  unreadable_tensor_error =
      add_exception(module, "UnreadableTensorError", "A tensor is not a strided view of memory.",
                    argument_type_error);
  out_of_memory_error = add_exception(module, "OutOfMemoryError", "An allocation failed.",
                                      PyExc_RuntimeError, PyExc_MemoryError);
  nb::register_exception_translator(translate);
}

}  // namespace recurra::python
