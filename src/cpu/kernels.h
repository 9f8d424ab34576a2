// The entry points that cpu/kernels/ provides, once for each instruction set.
#pragma once

#include <cstdint>

#include "core/arena.h"
#include "core/rnn_backend.h"
#include "core/transducer_backend.h"
#include "cpu/rnn_plan.h"

namespace recurra::cpu {

struct Kernels {
  const char* name;
  int vector_bytes;
  // Does multiply-adds and nothing else for some milliseconds. Returns the operations done.
  double (*multiply_add_burst)();

  int64_t (*rnn_workspace_bytes)(const RnnQuery&, const RnnPlan&);
  void (*rnn_forward)(const RnnForward&, const RnnPlan&, Arena);
  void (*rnn_backward)(const RnnBackward&, const RnnPlan&, Arena);
  int64_t (*rnn_frozen_bytes)(const Network&);
  void (*rnn_freeze)(const Network&, const recurra_rnn_weights*, std::byte* target);

  const TransducerBackend* transducer;
};

// Those that the context names, or else the default.
const Kernels& kernels_for(const recurra_context& context);

}  // namespace recurra::cpu
