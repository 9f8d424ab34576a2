// The part of CUDA's runtime and kernel language that Recurra uses, emulated on the CPU. The names
// are CUDA's, so that the backend compiles against this header unchanged.
// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier,
// google-explicit-constructor)
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)

#pragma GCC visibility push(default)

enum cudaError_t : uint8_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorInvalidDevice,
  cudaErrorInvalidConfiguration,
  cudaErrorInvalidResourceHandle,
  cudaErrorLaunchFailure,
  cudaErrorStreamCaptureUnsupported,
  cudaErrorStreamCaptureIsolation,
  cudaErrorStreamCaptureUnjoined,
};
enum cudaStreamCaptureMode : uint8_t { cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed };
enum cudaStreamCaptureStatus : uint8_t {
  cudaStreamCaptureStatusNone,
  cudaStreamCaptureStatusActive
};
enum cudaMemcpyKind : uint8_t { cudaMemcpyDefault };
inline constexpr unsigned cudaStreamNonBlocking = 1;
inline constexpr unsigned cudaEventDisableTiming = 2;

namespace emulator {
struct Stream;
struct Event;
struct Graph;
}  // namespace emulator
using cudaStream_t = emulator::Stream*;
using cudaEvent_t = emulator::Event*;
using cudaGraph_t = emulator::Graph*;
using cudaGraphExec_t = emulator::Graph*;

struct dim3 {
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) noexcept : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

struct cudaDeviceProp {
  const char* name;
  size_t totalGlobalMem;
  int major, minor, multiProcessorCount, warpSize;
};

// With C++ linkage, so that a real runtime in the same process cannot stand in for them.
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError();
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceSynchronize();

cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode);
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* runnable, cudaGraph_t graph,
                                          unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream);

// Those of the thread that is running.
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
extern int warpSize;

void __syncthreads();

namespace emulator {

struct Launch {
  std::function<void()> thread;
  dim3 blocks, threads;
  size_t shared_bytes;
};
cudaError_t launch(const Launch& kernel, cudaStream_t stream);

void* shared_memory();
int lane();

// Waits until each lane of the warp has offered `bytes`, and returns all the offers, in the lanes'
// order. Shuffles are made of this, as any instruction that spans a warp can be.
const std::byte* exchange_in_warp(const void* offer, size_t bytes);

}  // namespace emulator

#pragma GCC visibility pop

template <class T>
T __shfl_xor_sync(unsigned /*lanes*/, T value, int mask) {
  const std::byte* offers = emulator::exchange_in_warp(&value, sizeof value);
  std::memcpy(&value, offers + (emulator::lane() ^ mask) * sizeof value, sizeof value);
  return value;
}

template <class Argument>
cudaError_t cudaLaunchKernel(void (*kernel)(Argument), dim3 blocks, dim3 threads, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  const auto thread = [kernel, copy = *static_cast<Argument*>(arguments[0])] { kernel(copy); };
  return emulator::launch({thread, blocks, threads, shared_bytes}, stream);
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier,
// google-explicit-constructor)
