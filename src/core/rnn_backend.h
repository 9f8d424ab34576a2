#pragma once

#include <cstdint>
#include <string>

#include "core/rnn_problem.h"

namespace recurra {

// All that a plan and a workspace may depend on.
struct RnnQuery {
  const Network& network;
  const BatchShape& shape;
  recurra_pass pass;
  const recurra_context& context;
  bool frozen = false;  // the weights are packed already
};

// The recurrent layers on one kind of device.
struct RnnBackend {
  int64_t (*workspace_bytes)(const RnnQuery&);
  std::string (*describe_plan)(const RnnQuery&);
  void (*forward)(const RnnForward&, const recurra_context&);
  void (*backward)(const RnnBackward&, const recurra_context&);
};

}  // namespace recurra
