// The one symbol that the module exports.
#include "gpu/backend.h"
#include "gpu/device.h"
#include "gpu/rnn.h"
#include "gpu/transducer/entries.h"

namespace recurra::gpu {
namespace {

std::string describe_device(int index) {
  const Device& device = device_at(index);
  return join(device.name, ", ", device.multiprocessors, " multiprocessors, warps of ",
              device.warp_size);
}

}  // namespace

extern "C" RECURRA_API const Module recurra_module{
    RECURRA_VERSION,
    describe_device,
    {rnn_workspace_bytes, describe_rnn_plan, rnn_forward, rnn_backward},
    {transducer::joint_workspace_bytes, transducer::joint_forward, transducer::joint_backward,
     transducer::rnnt_workspace_bytes, transducer::rnnt_forward, transducer::rnnt_backward,
     transducer::decoder_workspace_bytes, transducer::greedy_decode}};

}  // namespace recurra::gpu
