// A fiber starts through ucontext, and from then on switches by the compiler's own jumps, which
// make no system call. This file is built without sanitizers, which would take those for unwinding.
#include "fiber.h"

#include <ucontext.h>

namespace emulator {
namespace {

constexpr size_t kStackBytes = 64U << 10U;

Fiber* running = nullptr;
void* scheduler[5];

// A function may not both set and take such a jump.
[[noreturn, gnu::noinline]] void jump_to(void** position) { __builtin_longjmp(position, 1); }

}  // namespace

void Fiber::resume() {
  running = this;
  if (__builtin_setjmp(scheduler) != 0) return;
  if (stack_) jump_to(position_);
  stack_ = std::make_unique_for_overwrite<std::byte[]>(kStackBytes);
  ucontext_t start;
  getcontext(&start);
  start.uc_link = nullptr;
  start.uc_stack = {.ss_sp = stack_.get(), .ss_size = kStackBytes};
  makecontext(&start, serve, 0);
  setcontext(&start);
}

void Fiber::suspend() {
  if (__builtin_setjmp(running->position_) == 0) jump_to(scheduler);
}

void Fiber::serve() {
  while (true) {
    (*running->task_)();
    running->task_ = nullptr;
    suspend();
  }
}

}  // namespace emulator
