// The passes over a stack of layers, in the compute type T.
#pragma once

#include "cpu/kernels.h"

namespace recurra::cpu::RECURRA_ISA {

// What the buffers of a pass depend on.
struct PassSizes {
  const Network& network;
  const RnnPlan& plan;
};

// Takes a worker through one layer. Batch groups share weights, so all must be ready before any
// runs; a single group prepares its own, which are then in its cache.
template <class MakeSlice>
void run_layer(const RnnPlan& plan, Worker& worker, const Assignment& share,
               const MakeSlice& slice_of) {
  if (plan.batch_groups > 1) {
    share.for_each_lane([&](int lane) { slice_of(lane).prepare_weights(); });
    worker.everyone.meet();
  }
  share.for_each_lane([&](int lane) {
    auto slice = slice_of(lane);
    if (plan.batch_groups == 1) slice.prepare_weights();
    slice.run();
  });
}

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
