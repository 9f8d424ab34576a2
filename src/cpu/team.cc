#include "cpu/team.h"

#include <linux/futex.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <memory>
#include <thread>

#include "core/error.h"
#include "cpu/machine.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace recurra::cpu {
namespace {

#ifdef __x86_64__
constexpr uint64_t kFlushingMode = 0x9fc0;  // MXCSR's default, with FTZ and DAZ
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
void relax() { _mm_pause(); }
void finish_stores() { _mm_sfence(); }
#else
constexpr uint64_t kFlushingMode = 1U << 24U;  // FPCR's default, with FZ
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void relax() { asm volatile("yield"); }
void finish_stores() {}
#endif

using Clock = std::chrono::steady_clock;

// Longer than a sleeper takes to wake. Were it shorter, two threads could put each other to sleep
// at every step.
constexpr std::chrono::microseconds kSpinTime{250};
constexpr int kSpinsPerLook = 64;

// Cores taken by the calls now running in this process.
std::atomic<int> cores_in_use{0};

// GNU OpenMP keeps a pool for each thread that has started a region. If that thread forks, the
// child inherits the pool without its threads, and its next region waits for ever.
constexpr double kThreadStartCycles = 1.5e6;  // with their cold caches
thread_local bool forked_among_threads = false;
thread_local bool pool_may_be_dead = false;

void before_fork() {
  struct stat tasks{};
  forked_among_threads = stat("/proc/self/task", &tasks) != 0 || tasks.st_nlink != 3;  // . .. self
}

void in_forked_child() {
  pool_may_be_dead |= forked_among_threads;
  cores_in_use = 0;
}

[[gnu::constructor]] void watch_for_forks() {
  pthread_atfork(before_fork, nullptr, in_forked_child);
}

bool has_reached(uint32_t seen, uint32_t arrivals) {
  return static_cast<int32_t>(seen - arrivals) >= 0;
}

// False if the partner seems not to be running.
bool spin_until(Beacon& beacon, uint32_t arrivals) {
  Clock::time_point deadline{};
  while (true) {
    for (int spin = 0; spin < kSpinsPerLook; ++spin) {
      const uint32_t seen = std::atomic_ref(beacon.arrivals).load(std::memory_order_acquire);
      if (has_reached(seen, arrivals)) return true;
      relax();
    }
    if (std::atomic_ref(beacon.core).load(std::memory_order_relaxed) == sched_getcpu())
      return false;
    if (deadline == Clock::time_point{}) deadline = Clock::now() + kSpinTime;
    if (Clock::now() > deadline) return false;
  }
}

// A futex and not std::atomic::wait, which first yields, and so hands a whole time slice to any
// other busy process.
void sleep_until(Beacon& beacon, uint32_t arrivals) {
  const std::atomic_ref word(beacon.arrivals);
  for (uint32_t seen = word.load(); !has_reached(seen, arrivals); seen = word.load()) {
    if (word.compare_exchange_strong(seen, seen | 1U)) {
      syscall(SYS_futex, &beacon.arrivals, FUTEX_WAIT_PRIVATE, seen | 1U, nullptr, nullptr, 0);
    }
  }
}

// Takes the cores that no other call holds, and always one.
class Claim {
 public:
  explicit Claim(TeamSize size) {
    int in_use = cores_in_use.load();
    do {
      cores_ = size.exact ? size.wanted : std::clamp(this_machine().cores - in_use, 1, size.wanted);
    } while (!cores_in_use.compare_exchange_weak(in_use, in_use + cores_));
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { cores_in_use -= cores_; }

  int cores() const { return cores_; }

 private:
  int cores_;
};

// When other processes hold the cores, OpenMP's threads spin through each other's time slices, and
// any region takes several milliseconds. After two such stalls in a row, jobs shorter than that run
// alone for a while.
class Crowding {
 public:
  constexpr Crowding() noexcept = default;

  static bool concerns(TeamSize size) { return size.cycles_alone < kTimeSliceCycles; }

  bool persists(Clock::time_point now) const {
    return now < until_.load(std::memory_order_relaxed);
  }

  void observe(TeamSize size, Clock::time_point start, Clock::time_point end) {
    // At 1 GHz, which is slower than any estimate is wrong.
    const std::chrono::duration<double, std::nano> alone(size.cycles_alone);
    const bool stalled = end - start > alone + kLeastStall;
    if (stalled_.exchange(stalled, std::memory_order_relaxed) && stalled) {
      until_.store(end + kRestPerStall * (end - start), std::memory_order_relaxed);
    }
  }

 private:
  static constexpr double kTimeSliceCycles = 1.2e7;
  static constexpr std::chrono::milliseconds kLeastStall{2};
  static constexpr int kRestPerStall = 20;  // so trying again costs 5%

  std::atomic<bool> stalled_{false};
  std::atomic<Clock::time_point> until_{};
};
constinit Crowding crowding;

struct Job {
  void (*body)(const void*, Worker&);
  const void* closure;

  void work(Worker worker) const {
    const uint64_t mode = float_mode();
    set_float_mode(kFlushingMode);
    body(closure, worker);
    finish_stores();
    set_float_mode(mode);
  }

  void run_on_pool(int workers, int pool) const {
    auto* const beacons = static_cast<Beacon*>(
        __builtin_alloca_with_align(3 * sizeof(Beacon) * workers, CHAR_BIT * alignof(Beacon)));
    std::uninitialized_fill_n(beacons, 3 * workers, Beacon{0, -1});
    Beacon* const relays = beacons + workers;
    Beacon* const crews = relays + workers;
#pragma omp parallel num_threads(std::max(workers, pool))
    {
      const int index = omp_get_thread_num();
      const int count = std::min(omp_get_num_threads(), workers);
      if (index < count)
        work({index, count, {beacons, count, index}, {relays, count, index}, crews});
    }
  }
};

}  // namespace

int thread_limit(const recurra_context& context) {
  if (context.threads < 0) {
    fail(RECURRA_BAD_VALUE, "threads is ", context.threads, "; expected 0 or more");
  }
  return std::min(context.threads > 0 ? context.threads : omp_get_max_threads(), kMostThreads);
}

void Barrier::signal() {
  Beacon& own = beacons_[self_];
  arrivals_ += 2;
  std::atomic_ref(own.core).store(sched_getcpu(), std::memory_order_relaxed);
  if ((std::atomic_ref(own.arrivals).exchange(arrivals_) & 1U) != 0) {
    syscall(SYS_futex, &own.arrivals, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
  }
}

void Barrier::await() const {
  for (int partner = 0; partner < count_; ++partner) {
    if (partner != self_) wait_for(partner, arrivals_ / 2);
  }
}

void Barrier::wait_for(int partner, uint32_t count) const {
  if (!spin_until(beacons_[partner], 2 * count)) sleep_until(beacons_[partner], 2 * count);
}

void run_team(TeamSize size, void (*body)(const void*, Worker&), const void* closure) {
  const Job job{body, closure};
  const bool watched = size.wanted > 1 && Crowding::concerns(size);
  const Clock::time_point start = watched ? Clock::now() : Clock::time_point{};
  if ((watched && crowding.persists(start)) ||
      (pool_may_be_dead && size.cycles_alone < kThreadStartCycles)) {
    size.wanted = 1;
  }
  const Claim claim(size);
  if (claim.cores() == 1) return job.work({0, 1, {nullptr, 1, 0}, {nullptr, 1, 0}, nullptr});
  if (pool_may_be_dead) {
    std::thread([&] { job.run_on_pool(claim.cores(), 0); }).join();
  } else {
    // GNU OpenMP ends the threads that a smaller region leaves out, and starts them again for the
    // caller's next one. So the whole pool joins, and the spare threads do nothing.
    job.run_on_pool(claim.cores(), std::min(size.pool, this_machine().cores));
  }
  if (watched) crowding.observe(size, start, Clock::now());
}

}  // namespace recurra::cpu
