// The one custom call, "recurra", through which XLA runs every operation.
#pragma once

#include "xla/ffi/api/c_api.h"

namespace recurra::xla {

XLA_FFI_Error* host_handler(XLA_FFI_CallFrame* frame);
XLA_FFI_Error* cuda_handler(XLA_FFI_CallFrame* frame);
XLA_FFI_Error* rocm_handler(XLA_FFI_CallFrame* frame);

}  // namespace recurra::xla
