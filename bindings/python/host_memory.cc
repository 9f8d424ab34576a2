#include "host_memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "errors.h"

namespace recurra::python {
namespace {

using Block = HostMemory::Block;
using Use = HostMemory::Use;

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kSmallestPooled = size_t{128} << 10;  // Below this, malloc reuses its own pages.
constexpr size_t kMostIdleBytes = size_t{256} << 20;
constexpr size_t kMostIdleBlocks = 256;

[[noreturn]] void fail_to_allocate(size_t bytes) {
  throw OutOfMemory("out of memory: cannot allocate " + std::to_string(bytes) + " bytes");
}

Block aligned_block(void* allocation, size_t bytes, size_t alignment) {
  void* data = allocation;
  size_t space = bytes + alignment;
  return {allocation, std::align(alignment, bytes, data, space), bytes};
}

// The room for aligning to a huge page is never touched, so it takes only addresses.
size_t mapping_slack(size_t bytes) { return bytes >= kHugePage ? kHugePage : kCacheLine; }

Block map_block(size_t bytes, Use use) {
  if (bytes > PTRDIFF_MAX) fail_to_allocate(bytes);
  const size_t slack = mapping_slack(bytes);
  void* pages =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) fail_to_allocate(bytes);
  const Block block = aligned_block(pages, bytes, slack);
  // Small pages are affordable only in a block that the pool will keep, where each faults once.
  const bool small_pages = use == Use::kSparseResult && bytes <= kMostIdleBytes;
  if (slack == kHugePage) madvise(block.data, bytes, small_pages ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
  return block;
}

// A result may live long, so it must fill at least half of its block.
bool can_serve(size_t capacity, size_t bytes, Use use) {
  return capacity >= bytes && (use == Use::kWorkspace || capacity / 2 <= bytes);
}

class Pool {
 public:
  // Never destroyed: tensors may be freed after static destructors have run.
  static Pool& instance() {
    static Pool& pool = *new Pool;
    return pool;
  }

  // The smallest idle block that can serve. Failing that, the block that the caller is about to map
  // supersedes one that it could serve for. Any other may be due again in a training loop's cycle.
  std::optional<Block> take(size_t bytes, Use use) {
    const std::scoped_lock lock(mutex_);
    auto best = idle_.end();
    auto superseded = idle_.end();
    for (auto block = idle_.begin(); block != idle_.end(); ++block) {
      if (block->use != use) continue;
      if (can_serve(block->capacity, bytes, use)) {
        if (best == idle_.end() || block->capacity <= best->capacity) best = block;
      } else if (can_serve(bytes, block->capacity, use)) {
        superseded = block;
      }
    }
    if (best != idle_.end()) return remove(best);
    if (superseded != idle_.end()) unmap(remove(superseded));
    return std::nullopt;
  }

  void give(const Block& block) {
    if (block.capacity > kMostIdleBytes) return unmap(block);
    const std::scoped_lock lock(mutex_);
    shrink_to(kMostIdleBytes - block.capacity);
    idle_.push_back(block);
    idle_bytes_ += block.capacity;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    shrink_to(0);
  }

 private:
  Pool() {
    idle_.reserve(kMostIdleBlocks);
    // A child must not inherit the mutex from a thread that it does not have.
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  static void unmap(const Block& block) {
    munmap(block.allocation, block.capacity + mapping_slack(block.capacity));
  }

  Block remove(std::vector<Block>::iterator position) {
    const Block block = *position;
    idle_.erase(position);
    idle_bytes_ -= block.capacity;
    return block;
  }

  void shrink_to(size_t bytes) {
    while (idle_bytes_ > bytes || idle_.size() >= kMostIdleBlocks) unmap(remove(idle_.begin()));
  }

  std::mutex mutex_;
  std::vector<Block> idle_;  // Oldest first.
  size_t idle_bytes_ = 0;
};

Block allocate(size_t bytes, Use use) {
  if (bytes >= kSmallestPooled) {
    const std::optional<Block> idle = Pool::instance().take(bytes, use);
    return idle ? *idle : map_block(bytes, use);
  }
  // Aligning by hand keeps malloc's per-thread fast path, which aligned_alloc does not take.
  void* allocation = std::malloc(bytes + kCacheLine);
  if (allocation == nullptr) fail_to_allocate(bytes);
  return aligned_block(allocation, bytes, kCacheLine);
}

}  // namespace

HostMemory::HostMemory(size_t bytes, Use use) : block_(allocate(bytes, use)) { block_.use = use; }

HostMemory::~HostMemory() {
  if (block_.capacity >= kSmallestPooled) {
    Pool::instance().give(block_);
  } else {
    std::free(block_.allocation);
  }
}

void release_idle_host_memory() { Pool::instance().clear(); }

}  // namespace recurra::python
