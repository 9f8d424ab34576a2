#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace emulator {

// A stack on which a GPU thread runs, so that it can stop at a barrier.
class Fiber {
 public:
  // `task` must not throw. It begins at the next resume().
  void assign(const std::function<void()>& task) { task_ = &task; }
  bool finished() const { return task_ == nullptr; }

  // Runs the task until it ends or calls suspend().
  void resume();
  static void suspend();

 private:
  static void serve();

  const std::function<void()>* task_ = nullptr;
  std::unique_ptr<std::byte[]> stack_;
  void* position_[5] = {};
};

}  // namespace emulator
