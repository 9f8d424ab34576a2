// The transducer in plain float64 loops. It shares no code with the library.
#pragma once

#include "support/array.h"
#include "transducer/case.h"

namespace recurra::test {

// Every result of forward and backward. `kept` is dropout's mask, shaped like the joint's output.
Arrays transducer_reference(const TransducerCase& test, const Arrays& arguments, const Array& kept);

}  // namespace recurra::test
