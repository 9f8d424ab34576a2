// The GPUs that the tests run on: real ones, or the emulator's two.
#pragma once

#include <cstdint>

#include "gpu/vendor/api.h"
#include "support/target.h"

namespace recurra::test {

// One of the first two devices. Its operands are widened, so it is held to the CPU's tolerances.
Target gpu_target(int device = 0, const recurra_gpu_plan& plan = {});

inline Target with_precision(Target target, recurra_precision precision) {
  target.context.precision = precision;
  return target;
}

// A new stream of device 0.
gpu::vendor::Stream new_stream();

}  // namespace recurra::test
