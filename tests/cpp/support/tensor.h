// An argument in a target's memory, laid out so that a stray access shows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "recurra/base.h"
#include "support/array.h"
#include "support/target.h"

namespace recurra::test {

enum class Strides : uint8_t {
  kDense,
  kPadded,      // a gap after each row, which also takes the rows off vector alignment
  kTransposed,  // the axes lie in memory in the opposite order
  kStepped,     // every second element
  kFlipped,     // negative
  kBroadcast,   // zero on each axis along which the values repeat
};

struct Storage {
  recurra_dtype dtype;
  Strides strides = Strides::kDense;
  bool dense_rows = false;  // as results need: stride 1 on the last axis, and no stride of 0
  Guard guard = Guard::kAfter;
};

// Every byte between the elements is 0xff, which is NaN in each floating-point type.
class Tensor {
 public:
  Tensor(const MemorySpace& memory, const Array& array, const Storage& storage);

  const recurra_tensor& view() const { return view_; }
  Array read() const;
  bool unchanged() const;
  bool gaps_unchanged() const;

 private:
  std::vector<std::byte> download() const;

  MemorySpace memory_;
  recurra_tensor view_{};
  std::vector<int64_t> byte_offsets_;  // of the elements, in row-major order
  std::vector<std::byte> initial_;
  std::shared_ptr<std::byte> buffer_;
};

// Scratch memory of exactly the size asked for. `spare` bytes follow, to vary its alignment.
class Workspace {
 public:
  Workspace() = default;
  Workspace(const MemorySpace& memory, size_t bytes, size_t spare, std::byte fill, Guard guard);

  void lend_to(recurra_context& context) const;
  bool spare_unchanged() const;

 private:
  MemorySpace memory_{};
  size_t bytes_ = 0;
  std::vector<std::byte> spare_;
  std::shared_ptr<std::byte> buffer_;
};

}  // namespace recurra::test
