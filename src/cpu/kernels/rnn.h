// The passes over a stack of layers, in the compute type T.
#pragma once

#include "cpu/kernels.h"

namespace recurra::cpu::RECURRA_ISA {

// What the buffers of a pass depend on.
struct PassSizes {
  const Network& network;
  const RnnPlan& plan;
};

template <class T>
struct ForwardPass {
  static int64_t workspace_bytes(const RnnQuery& query, const RnnPlan& plan);
  static void run(const RnnForward& problem, const RnnPlan& plan, Arena arena);
};

template <class T>
struct BackwardPass {
  static int64_t workspace_bytes(const RnnQuery& query, const RnnPlan& plan);
  static void run(const RnnBackward& problem, const RnnPlan& plan, Arena arena);
};

}  // namespace recurra::cpu::RECURRA_ISA
