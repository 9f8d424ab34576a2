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

// Longer than a sleeper takes to wake. Were it shorter, two threads could put each other to sleep
// at every step.
constexpr std::chrono::microseconds kSpinTime{250};
constexpr int kSpinsPerLook = 64;

// Cores taken by the calls now running in this process.
std::atomic<int> cores_in_use{0};

// GNU OpenMP keeps a pool for each thread that has started a region. If that thread forks, the
// child inherits the pool without its threads, and its next region waits for ever.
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
  using Clock = std::chrono::steady_clock;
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
    Beacon everyone[kMostThreads];
    Beacon crews[kMostThreads];
    std::fill_n(everyone, workers, Beacon{0, -1});
    std::fill_n(crews, workers, Beacon{0, -1});
#pragma omp parallel num_threads(std::max(workers, pool))
    {
      const int index = omp_get_thread_num();
      const int count = std::min(omp_get_num_threads(), workers);
      if (index < count) work({index, count, {everyone, count, index}, crews});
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
    if (partner != self_ && !spin_until(beacons_[partner], arrivals_)) {
      sleep_until(beacons_[partner], arrivals_);
    }
  }
}

void run_team(TeamSize size, void (*body)(const void*, Worker&), const void* closure) {
  const Job job{body, closure};
  const Claim claim(size);
  if (claim.cores() == 1 || (pool_may_be_dead && size.brief)) {
    job.work({0, 1, {nullptr, 1, 0}, nullptr});
  } else if (pool_may_be_dead) {
    std::thread([&] { job.run_on_pool(claim.cores(), 0); }).join();
  } else {
    // GNU OpenMP ends the threads that a smaller region leaves out, and starts them again for the
    // caller's next one. So the whole pool joins, and the spare threads do nothing.
    job.run_on_pool(claim.cores(), std::min(size.pool, this_machine().cores));
  }
}

}  // namespace recurra::cpu
