#include "module.h"

NB_MODULE(_core, module) {
  using namespace recurra::python;
  module.doc() = "Recurra's C API, for the Python front ends.";
  bind_architecture(module);
  bind_errors(module);
  bind_machine(module);
  bind_rnn(module);
  bind_rnn_network(module);
  bind_torch_tensor(module);
}
