// What a test can see of the emulator, and the faults that it can plant.
//
// There are two devices: 0 has warps of 32, and 1 has warps of 64. Work runs only when the host
// waits for it: streams in a random order that their events allow, a grid's blocks in a random
// order, and a block's threads in a random order from one barrier to the next.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>
#include <set>

#pragma GCC visibility push(default)

namespace emulator {

struct Controls {
  bool ignores_barriers = false;
  bool runs_nothing = false;  // work is checked and counted, then dropped
  bool runs_at_once = false;  // for callers that free host memory as if a stream guarded it
  // Each counts its kind of call down, and acts on the one that finds it at 0.
  int64_t waits_before_dropping_one = -1;
  int64_t launches_before_failing_one = -1;  // of kernels and products

  int64_t kernels = 0;
  int64_t products = 0;
  int64_t event_waits = 0;
  int64_t host_waits = 0;
  int64_t allocations = 0;                      // of memory, streams, events and handles
  std::set<std::array<int, 5>> product_shapes;  // the two operations, m, n and k
};

Controls& controls();

}  // namespace emulator

// For the Python tests.
extern "C" void emulator_run_at_once();
extern "C" int emulator_launches();
extern "C" void emulator_make_stream(int device, emulator::Stream** stream);

#pragma GCC visibility pop
