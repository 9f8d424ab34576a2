// One call of an operation, as recurra.jax describes it while tracing and XLA while running.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "recurra/base.h"

namespace recurra::xla {

class Attributes {
 public:
  virtual ~Attributes() = default;
  [[nodiscard]] virtual int64_t integer(const char* name) const = 0;
  [[nodiscard]] virtual double real(const char* name) const = 0;
  [[nodiscard]] virtual std::string_view text(const char* name) const = 0;
};

// An operation numbers its tensors: the reserve is 0, the outputs follow, and then the inputs.
// Slot 2n holds tensor n and slot 2n + 1 its gradient. A slot that was not filled is absent.
class Slots {
 public:
  // `tensor` must outlive this.
  void fill(size_t slot, const recurra_tensor& tensor) {
    if (slot >= tensors_.size()) tensors_.resize(slot + kGrowth);
    tensors_[slot] = &tensor;
  }

  // XLA holds it as integers of the compute type's width.
  [[nodiscard]] recurra_tensor reserve() const {
    recurra_tensor tensor = value(0);
    if (tensor.dtype == RECURRA_INT32) tensor.dtype = RECURRA_FLOAT32;
    if (tensor.dtype == RECURRA_INT64) tensor.dtype = RECURRA_FLOAT64;
    return tensor;
  }
  [[nodiscard]] const recurra_tensor& value(size_t number) const { return get(2 * number); }
  [[nodiscard]] const recurra_tensor& gradient(size_t number) const {
    return get((2 * number) + 1);
  }

 private:
  static constexpr size_t kGrowth = 64;  // One allocation serves most calls.
  static constexpr recurra_tensor kAbsent{};

  [[nodiscard]] const recurra_tensor& get(size_t slot) const {
    return slot < tensors_.size() && tensors_[slot] != nullptr ? *tensors_[slot] : kAbsent;
  }

  std::vector<const recurra_tensor*> tensors_;
};

// Where a call runs. Nothing else in these bindings depends on the kind of device.
class Platform {
 public:
  virtual ~Platform() = default;
  [[nodiscard]] virtual recurra_device device() const = 0;
  // All but the workspace.
  [[nodiscard]] virtual recurra_context context() const = 0;
  // Lasts until the next request. A workspace is not one of XLA's buffers, because its size depends
  // on the machine, and a module may be compiled on one and run on another.
  virtual void* workspace(size_t bytes) = 0;
  // Told of each result before it is written.
  virtual void prepare_result(void* /*data*/, size_t /*bytes*/) const {}
};

struct Operation {
  // Reads no data. Gives the size of the reserve's last axis.
  int64_t (*check)(const Attributes&, const Slots&);
  void (*forward)(const Attributes&, const Slots&, Platform&);
  void (*backward)(const Attributes&, const Slots&, Platform&);

  // Problem's constructor checks shapes and types.
  template <class Problem>
  static constexpr Operation of() noexcept {
    return {[](const Attributes& attributes, const Slots& slots) -> int64_t {
              return Problem(attributes, slots).reserve_width();
            },
            [](const Attributes& attributes, const Slots& slots, Platform& platform) {
              Problem(attributes, slots).forward(platform);
            },
            [](const Attributes& attributes, const Slots& slots, Platform& platform) {
              Problem(attributes, slots).backward(platform);
            }};
  }
};

extern const Operation kRnn;
extern const Operation kRnnt;

const Operation& operation_named(std::string_view name);

}  // namespace recurra::xla
