// What the parts of the emulator share.
#pragma once

#include <cuda_runtime.h>

#include <functional>
#include <mutex>
#include <random>

namespace emulator {

// Held by every call, and while work runs.
std::scoped_lock<std::recursive_mutex> lock_machine();
std::mt19937_64& dice();
int current_device();

// Counts an allocation. False if a capture forbids it to this thread.
bool may_allocate();

// Queues a kernel or a product, which returns false if it faults.
cudaError_t enqueue(cudaStream_t stream, std::function<bool()> work);

}  // namespace emulator
