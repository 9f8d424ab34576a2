// Lets XLA's CPU runtime call the GPU handler, by answering what only a GPU runtime can.
#include <cstdlib>

#include "xla/ffi/api/c_api.h"

namespace {

XLA_FFI_Error* get_stream(XLA_FFI_Stream_Get_Args* args) {
  args->stream = nullptr;
  return nullptr;
}

XLA_FFI_Error* get_device(XLA_FFI_DeviceOrdinal_Get_Args* args) {
  args->device_ordinal = 1;
  return nullptr;
}

XLA_FFI_Error* allocate(XLA_FFI_DeviceMemory_Allocate_Args* args) {
  args->data = std::malloc(args->size);
  return nullptr;
}

XLA_FFI_Error* release(XLA_FFI_DeviceMemory_Free_Args* args) {
  std::free(args->data);
  return nullptr;
}

}  // namespace

extern "C" {

XLA_FFI_Handler* gpu_handler = nullptr;

XLA_FFI_Error* handler(XLA_FFI_CallFrame* frame) {
  XLA_FFI_Api api = *frame->api;
  api.XLA_FFI_Stream_Get = get_stream;
  api.XLA_FFI_DeviceOrdinal_Get = get_device;
  api.XLA_FFI_DeviceMemory_Allocate = allocate;
  api.XLA_FFI_DeviceMemory_Free = release;
  XLA_FFI_CallFrame own = *frame;
  own.api = &api;
  return gpu_handler(&own);
}
}
