// Reads and makes PyTorch tensors through DLPack's C exchange table, so that the build needs no
// PyTorch header and a tensor costs no capsule. Python calls `use_torch` once before any of this.
#pragma once

#include "host_memory.h"
#include "module.h"
#include "recurra/base.h"

namespace recurra::python {

// None is absent. Throws UnreadableTensor for subclasses other than Parameter, negated views, and
// tensors that have no strided memory. The descriptor borrows the tensor's data.
recurra_tensor describe(nb::handle tensor, const char* name);

// Makes an uninitialised row-major tensor of the descriptor's type, device and shape, and fills in
// the descriptor's data and strides.
nb::object allocate(recurra_tensor& descriptor, HostMemory::Use use = HostMemory::Use::kResult);

// PyTorch's current stream on a GPU.
void* current_stream(recurra_device device);

// PyTorch lets cuDNN's layers use TF32 by one switch, and all else by that of matrix products.
enum class Tf32Switch : uint8_t { kMatmul, kRnn };
recurra_precision precision_of(recurra_device device, Tf32Switch which);

}  // namespace recurra::python
