// What the C API sees of the CPU backend.
#pragma once

#include "core/rnn_backend.h"
#include "core/transducer_backend.h"

namespace recurra::cpu {

const char* isa_name_at(int index);
const char* default_isa_name();
int default_threads();
double peak_gflops(const recurra_context& context);

const RnnBackend& rnn_backend();
const TransducerBackend& transducer_backend();

}  // namespace recurra::cpu
