// Runs one call of the C API with a workspace, and without the GIL.
#pragma once

#include <cstddef>
#include <optional>

#include "descriptor.h"
#include "errors.h"
#include "host_memory.h"
#include "torch_tensor.h"

namespace recurra::python {

// A thread that gives up the GIL may wait 5 ms to get it back. Calls of less than about 50 us, by
// their count of multiply-adds, keep it.
inline constexpr double kMostWorkUnderGil = 1e6;

struct Launch {
  recurra_device device;
  size_t workspace_bytes;
  double multiply_adds;
  Tf32Switch tf32_switch = Tf32Switch::kMatmul;
};

// `call` takes the context and gives a status. It must not touch Python objects.
template <class Call>
void launch(const Launch& needs, recurra_context context, const Call& call) {
  std::optional<HostMemory> host_workspace;
  nb::object device_workspace;
  if (needs.device.type == RECURRA_CPU) {
    context.workspace =
        host_workspace.emplace(needs.workspace_bytes, HostMemory::Use::kWorkspace).data();
  } else {
    recurra_tensor bytes =
        dense(RECURRA_BOOL, needs.device, {static_cast<int64_t>(needs.workspace_bytes)});
    // Once freed, it can go only to later work on the same stream, so it need not outlive the call.
    device_workspace = allocate(bytes);
    context.workspace = bytes.data;
    context.stream = current_stream(needs.device);
    context.precision = precision_of(needs.device, needs.tf32_switch);
  }
  context.workspace_bytes = needs.workspace_bytes;

  std::optional<nb::gil_scoped_release> released;
  // A GPU's launches take time whatever their size, and block while its queue is full.
  if (needs.multiply_adds > kMostWorkUnderGil || needs.device.type != RECURRA_CPU)
    released.emplace();
  check(call(&context));
}

}  // namespace recurra::python
