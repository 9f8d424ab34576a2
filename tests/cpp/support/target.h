// All that the tests know of backends: where buffers live, and which contexts to run under.
// A backend that supplies these lists is covered by every test of values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "recurra/base.h"
#include "support/random.h"

namespace recurra::test {

// Which end of a buffer touches memory that faults, where the device has such a thing.
enum class Guard : uint8_t { kAfter, kBefore };

struct MemorySpace {
  recurra_device device;
  std::shared_ptr<std::byte> (*allocate)(size_t bytes, Guard guard);
  // To or from the host, after the work that is already queued.
  void (*copy)(std::byte* to, const std::byte* from, size_t bytes);
};

const MemorySpace& host_memory();

struct Target {
  MemorySpace memory = host_memory();
  recurra_context context{};  // without a workspace
};

using Targets = std::vector<Target>;

// Every instruction set, or the one that RECURRA_ISA names, with the planner's own choices.
Targets planned_targets();

// Each of those under a list of forced plans that reaches every way of dividing the work.
Targets forced_targets();

// Each of those under one forced plan drawn at random.
Targets random_targets(Random& random);

// A test program for another backend replaces the CPU's three lists, before its tests run.
struct TargetLists {
  Targets (*planned)();
  Targets (*forced)();
  Targets (*random)(Random&);
};
TargetLists& target_lists();

// The relative error of rounding a product's operands, where the target does that; else 0.
double operand_epsilon(const Target& target, recurra_dtype dtype);
// The allowance for that, on the size of the terms summed: two operands, in a chain of products.
inline constexpr double kOperandEpsilons = 4;

std::string describe(const Target& target);

}  // namespace recurra::test
