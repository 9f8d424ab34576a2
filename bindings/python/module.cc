#include "module.h"

NB_MODULE(_core, module) {
  module.doc() = "Recurra's C API, for the Python front ends.";
  recurra::python::bind_architecture(module);
  recurra::python::bind_errors(module);
  recurra::python::bind_frozen(module);
  recurra::python::bind_machine(module);
  recurra::python::bind_numpy_array(module);
  recurra::python::bind_rnn(module);
  recurra::python::bind_rnn_network(module);
  recurra::python::bind_torch_tensor(module);
  recurra::python::bind_transducer(module);
#ifdef RECURRA_XLA
  recurra::python::bind_xla(module);
#endif
}
