// A recurrent network as Python names it.
#pragma once

#include "module.h"
#include "recurra/rnn.h"

namespace recurra::python {

struct Network {
  recurra_rnn_desc desc;
  recurra_layout layout;
  // A cell's call: the input has no time axis, the states no layer axis, and there is no output.
  bool single_step;
};

// Reads the fields of recurra.torch's `Network`. The element type is left at float32.
Network read_network(const nb::tuple& fields);

}  // namespace recurra::python
