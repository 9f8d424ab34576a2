// A recurrent network as recurra.weights names it.
#pragma once

#include "module.h"
#include "recurra/rnn.h"

namespace recurra::python {

// Reads a recurra.weights.Architecture. The element type is left at float32.
recurra_rnn_desc read_architecture(nb::handle architecture);

}  // namespace recurra::python
