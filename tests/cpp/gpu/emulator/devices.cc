// Devices and their memory.
#include <array>
#include <new>

#include "controls.h"
#include "machine.h"

namespace emulator {
namespace {

constexpr std::align_val_t kAlignment{256};
constexpr size_t kMemory = 32U << 20U;  // what they claim, which keeps the BLAS workspaces small
constexpr std::array kDevices{cudaDeviceProp{"Emulated GPU", kMemory, 9, 0, 4, 32},
                              cudaDeviceProp{"Emulated GPU", kMemory, 9, 0, 4, 64}};
thread_local int selected_device = 0;

bool exists(int device) { return device >= 0 && device < std::ssize(kDevices); }

}  // namespace

Controls& controls() {
  static Controls shared;
  return shared;
}

std::scoped_lock<std::recursive_mutex> lock_machine() {
  static std::recursive_mutex mutex;
  return std::scoped_lock(mutex);
}

std::mt19937_64& dice() {
  static std::mt19937_64 shared(1);  // NOLINT(bugprone-random-generator-seed): runs must repeat
  return shared;
}

int current_device() { return selected_device; }

}  // namespace emulator

void emulator_run_at_once() { emulator::controls().runs_at_once = true; }
int emulator_launches() { return static_cast<int>(emulator::controls().kernels); }

const char* cudaGetErrorString(cudaError_t error) {
  constexpr std::array kTexts{"no error",
                              "invalid argument",
                              "invalid device",
                              "a launch past the device's limits",
                              "a handle of another device",
                              "a launch failed, or its threads deadlocked",
                              "not permitted while a stream is capturing",
                              "a dependency across the edge of a capture",
                              "a captured stream was not joined"};
  return kTexts.at(error);
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = emulator::kDevices.size();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if (!emulator::exists(device)) return cudaErrorInvalidDevice;
  *properties = emulator::kDevices.at(device);
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = emulator::selected_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (!emulator::exists(device)) return cudaErrorInvalidDevice;
  emulator::selected_device = device;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  const auto lock = emulator::lock_machine();
  if (!emulator::may_allocate()) return cudaErrorStreamCaptureUnsupported;
  *memory = operator new(bytes, emulator::kAlignment);
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  const cudaError_t status = cudaDeviceSynchronize();
  operator delete(memory, emulator::kAlignment);
  return status;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const auto lock = emulator::lock_machine();
  return emulator::enqueue(stream, [=] { return std::memcpy(to, from, bytes) == to; });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/) {
  const cudaError_t status = cudaStreamSynchronize(nullptr);
  std::memcpy(to, from, bytes);
  return status;
}
