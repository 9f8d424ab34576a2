// Threads. They come from OpenMP, so that a process with PyTorch has one pool and not two.
#pragma once

#include <cstdint>
#include <limits>

#include "recurra/base.h"

namespace recurra::cpu {

inline constexpr int kMostThreads = 256;

// The most threads that a call under this context may plan for.
int thread_limit(const recurra_context& context);

// What one thread shows the others at a barrier.
struct alignas(128) Beacon {
  uint32_t arrivals;  // twice their count, plus 1 while someone sleeps on it
  int32_t core;       // where the thread last ran
};

// One thread's end of a barrier. It spins while its partners are running, and otherwise sleeps.
class Barrier {
 public:
  Barrier(Beacon* beacons, int count, int self) : beacons_(beacons), count_(count), self_(self) {}

  // Work that the partners do not wait for can go between arrive and wait.
  void arrive() {
    if (count_ > 1) signal();
  }
  void wait() const {
    if (count_ > 1) await();
  }
  void meet() {
    arrive();
    wait();
  }

  // Waits until one partner has arrived `count` times.
  void wait_for(int partner, uint32_t count) const;

 private:
  void signal();
  void await() const;

  Beacon* beacons_;
  int count_;
  int self_;
  uint32_t arrivals_ = 0;
};

struct Worker {
  int index;
  int count;
  Barrier everyone;
  Barrier relay;  // for waiting on single workers
  Beacon* crew_beacons;

  // A barrier among the `size` consecutive workers that this one belongs to. One for each worker.
  Barrier crew(int size) const {
    return {crew_beacons + (index - index % size), size, index % size};
  }
};

struct TeamSize {
  int wanted;
  int pool;            // the caller's thread count
  bool exact = false;  // take all that are wanted, even with no core free for them
  // An estimate for one thread. Short jobs run alone when threads are slow to come by.
  double cycles_alone = std::numeric_limits<double>::infinity();
};

void run_team(TeamSize size, void (*body)(const void*, Worker&), const void* closure);

// Runs `body`, which must not throw, on 1 to `size.wanted` workers: fewer when other callers hold
// the cores, or inside another parallel region. Results must not depend on how many.
// Subnormal numbers, which are slow, are flushed to zero for the duration.
template <class Body>
void run_team(TeamSize size, const Body& body) {
  run_team(
      size,
      [](const void* closure, Worker& worker) { (*static_cast<const Body*>(closure))(worker); },
      &body);
}

}  // namespace recurra::cpu
