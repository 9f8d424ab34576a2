// What the C API sees of the GPU backend. It is a module of its own, one for each vendor, so that
// the library loads on machines that have no GPU toolkit.
#pragma once

#include <string>

#include "core/rnn_backend.h"
#include "core/transducer_backend.h"

namespace recurra::gpu {

struct Module {
  const char* version;  // stays first: the rest is read only if this matches the library's
  std::string (*describe_device)(int index);
  RnnBackend rnn;
  TransducerBackend transducer;
};

// Loads the device's module on first use.
const Module& module_for(recurra_device device);

}  // namespace recurra::gpu
