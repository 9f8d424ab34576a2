// Each source file of recurra._core adds its own names to the module.
#pragma once

#include <nanobind/nanobind.h>

namespace recurra::python {

namespace nb = nanobind;

void bind_architecture(nb::module_& module);
void bind_errors(nb::module_& module);
void bind_frozen(nb::module_& module);
void bind_machine(nb::module_& module);
void bind_numpy_array(nb::module_& module);
void bind_rnn(nb::module_& module);
void bind_rnn_network(nb::module_& module);
void bind_torch_tensor(nb::module_& module);
void bind_transducer(nb::module_& module);
void bind_xla(nb::module_& module);

}  // namespace recurra::python
