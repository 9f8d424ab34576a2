// Runs a grid: its blocks, their warps and their threads.
#include <algorithm>
#include <array>
#include <deque>
#include <numeric>
#include <span>
#include <vector>

#include "controls.h"
#include "fiber.h"
#include "machine.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;  // NOLINT(readability-identifier-naming)
int warpSize = 0;                             // NOLINT(readability-identifier-naming)

namespace emulator {
namespace {

struct Block;

struct Thread {
  Block* block;
  int index;
  Fiber* fiber = nullptr;
  int exchanges = 0;
};

struct Warp {
  std::vector<Thread*> waiting;
  // Used by turns: a lane may make its next offer while others still read the last.
  std::array<std::vector<std::byte>, 2> offers;
};

struct Block {
  dim3 index;
  std::vector<std::byte> shared;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  std::vector<Thread*> waiting;
};

std::vector<Thread*> runnable;
Thread* running = nullptr;

int64_t volume(dim3 size) { return int64_t{size.x} * size.y * size.z; }

dim3 position(int64_t index, dim3 size) {
  const auto number = static_cast<unsigned>(index);
  return {number % size.x, number / size.x % size.y, number / size.x / size.y};
}

// Only a thread that stops at a barrier keeps its fiber, so most kernels need just one.
class FiberPool {
 public:
  Fiber* take() {
    if (idle_.empty()) return &all_.emplace_back();
    Fiber* fiber = idle_.back();
    idle_.pop_back();
    return fiber;
  }
  void give_back(Fiber* fiber) { idle_.push_back(fiber); }

 private:
  std::deque<Fiber> all_;
  std::vector<Fiber*> idle_;
};

// Interleaves the threads of blocks that are resident together. False if they deadlock, as when
// only some of them reach a barrier.
bool run_resident(const Launch& kernel, std::span<const int64_t> indices) {
  static FiberPool fibers;
  const auto size = static_cast<int>(volume(kernel.threads));
  std::vector<Block> blocks(indices.size());
  for (size_t place = 0; place < indices.size(); ++place) {
    Block& block = blocks[place];
    block.index = position(indices[place], kernel.blocks);
    block.shared.assign(kernel.shared_bytes, std::byte{0xff});
    block.warps.resize((size + warpSize - 1) / warpSize);
    block.threads.reserve(size);
    for (int index = 0; index < size; ++index) {
      runnable.push_back(&block.threads.emplace_back(Thread{&block, index}));
    }
  }
  size_t unfinished = runnable.size();
  while (!runnable.empty()) {
    std::swap(runnable[(dice()() >> 32U) * runnable.size() >> 32U], runnable.back());
    running = runnable.back();
    runnable.pop_back();
    threadIdx = position(running->index, kernel.threads);
    blockIdx = running->block->index;
    if (running->fiber == nullptr) (running->fiber = fibers.take())->assign(kernel.thread);
    running->fiber->resume();
    if (!running->fiber->finished()) continue;
    fibers.give_back(running->fiber);
    --unfinished;
  }
  return unfinished == 0;
}

bool run_grid(const Launch& kernel, int warp_size) {
  gridDim = kernel.blocks;
  blockDim = kernel.threads;
  warpSize = warp_size;
  std::vector<int64_t> order(volume(kernel.blocks));
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, dice());
  // An ordinary launch promises no block any company.
  return std::ranges::all_of(
      order, [&](const int64_t& index) { return run_resident(kernel, {&index, 1}); });
}

void meet(std::vector<Thread*>& waiting, size_t expected) {
  waiting.push_back(running);
  if (waiting.size() == expected) {
    runnable.insert(runnable.end(), waiting.begin(), waiting.end());
    waiting.clear();
  }
  Fiber::suspend();
}

// The stricter of CUDA's and HIP's limits. HIP counts an axis's threads in 32 bits.
bool within_limits(const Launch& kernel) {
  const auto& [thread, blocks, threads, shared_bytes] = kernel;
  return volume(blocks) > 0 && volume(threads) > 0 && volume(threads) <= 1024 && threads.z <= 64 &&
         blocks.x <= INT32_MAX && blocks.y <= 65535 && blocks.z <= 65535 &&
         int64_t{blocks.x} * threads.x <= UINT32_MAX && shared_bytes <= 48U << 10U;
}

}  // namespace

cudaError_t launch(const Launch& kernel, cudaStream_t stream) {
  const auto lock = lock_machine();
  if (!within_limits(kernel)) return cudaErrorInvalidConfiguration;
  cudaDeviceProp device{};
  cudaGetDeviceProperties(&device, current_device());
  ++controls().kernels;
  return enqueue(stream, [kernel, device] { return run_grid(kernel, device.warpSize); });
}

void* shared_memory() { return running->block->shared.data(); }

int lane() { return running->index % warpSize; }

const std::byte* exchange_in_warp(const void* offer, size_t bytes) {
  Warp& warp = running->block->warps[running->index / warpSize];
  std::vector<std::byte>& offers = warp.offers.at(running->exchanges++ % 2);
  offers.resize(warpSize * bytes);
  std::memcpy(&offers[lane() * bytes], offer, bytes);
  meet(warp.waiting, warpSize);
  return offers.data();
}

}  // namespace emulator

void __syncthreads() {  // NOLINT(readability-identifier-naming, bugprone-reserved-identifier)
  if (emulator::controls().ignores_barriers) return;
  emulator::Block& block = *emulator::running->block;
  emulator::meet(block.waiting, block.threads.size());
}
