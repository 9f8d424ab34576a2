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
    device_workspace = allocate(bytes);
    context.workspace = bytes.data;
  }
  context.workspace_bytes = needs.workspace_bytes;

  std::optional<nb::gil_scoped_release> released;
  if (needs.multiply_adds > kMostWorkUnderGil) released.emplace();
  check(call(&context));
}

}  // namespace recurra::python
