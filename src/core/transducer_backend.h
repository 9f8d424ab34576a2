#pragma once

#include <cstdint>

#include "core/transducer_problem.h"

namespace recurra {

// The transducer on one kind of device. A workspace query reads no tensor's data.
struct TransducerBackend {
  int64_t (*joint_workspace_bytes)(const JointProblem&, recurra_pass, const recurra_context&);
  void (*joint_forward)(const JointForward&, const recurra_context&);
  void (*joint_backward)(const JointBackward&, const recurra_context&);

  int64_t (*rnnt_workspace_bytes)(const RnntProblem&, recurra_pass, const recurra_context&);
  void (*rnnt_forward)(const RnntForward&, const recurra_context&);
  void (*rnnt_backward)(const RnntBackward&, const recurra_context&);

  int64_t (*decoder_workspace_bytes)(const DecoderProblem&, const recurra_context&);
  void (*greedy_decode)(const Decoding&, const recurra_context&);
};

}  // namespace recurra
