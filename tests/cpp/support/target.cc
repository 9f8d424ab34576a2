#include "support/target.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <new>
#include <stdexcept>
#include <string_view>

#include "support/dtype.h"
#include "support/text.h"

namespace recurra::test {
namespace {

std::shared_ptr<std::byte> allocate_between_guard_pages(size_t bytes, Guard guard) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = (bytes + page - 1) / page * page;
  const size_t mapped = usable + 2 * page;
  void* base = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) throw std::bad_alloc();
  std::byte* first = static_cast<std::byte*>(base) + page;
  if (usable > 0 && mprotect(first, usable, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  return {guard == Guard::kBefore ? first : first + usable - bytes,
          [=](std::byte*) { munmap(base, mapped); }};
}

void copy_on_host(std::byte* to, const std::byte* from, size_t bytes) {
  std::copy_n(from, bytes, to);
}

struct ForcedPlan {
  int32_t threads;
  recurra_cpu_plan plan;
};

constexpr auto kPacked = RECURRA_WEIGHTS_PACKED;
constexpr auto kInPlace = RECURRA_WEIGHTS_IN_PLACE;

constexpr auto kForcedPlans = std::to_array<ForcedPlan>({
    {1, {.weights = kPacked}},
    {1, {.weights = kInPlace}},
    {1, {.bundle_size = 1, .chunk_rows = 1, .weights = kPacked}},
    {1, {.bundle_size = 3, .chunk_rows = 7, .weights = kInPlace}},
    {2, {.batch_groups = 2, .unit_slices = 1}},
    {2, {.batch_groups = 1, .unit_slices = 2, .weights = kPacked}},
    {4, {.batch_groups = 1, .unit_slices = 2, .chunk_rows = 20, .weights = kInPlace}},
    {3, {.batch_groups = 1, .unit_slices = 3, .bundle_size = 4}},
    {6, {.batch_groups = 3, .unit_slices = 1, .chunk_rows = 9}},
    {4, {.batch_groups = 2, .unit_slices = 3, .bundle_size = 2, .chunk_rows = 5}},
    {2, {.chunk_rows = 3, .layer_stages = 2}},
    {5, {.unit_slices = 2, .bundle_size = 2, .chunk_rows = 4, .layer_stages = 3}},
    {64, {}},
});

// Slow where cores are few, and the same for every instruction set, so only the first takes them.
constexpr auto kCrowdedPlans = std::to_array<ForcedPlan>({
    {12, {.batch_groups = 2, .unit_slices = 3, .bundle_size = 2, .chunk_rows = 5}},
    {64, {.batch_groups = 8, .unit_slices = 4}},
});

Target under(Target target, const ForcedPlan& forced) {
  const char* isa = target.context.cpu_plan.isa;
  target.context.threads = forced.threads;
  target.context.cpu_plan = forced.plan;
  target.context.cpu_plan.isa = isa;
  return target;
}

Targets planned_on_cpu() {
  const char* only = std::getenv("RECURRA_ISA");
  Targets targets;
  for (int32_t index = 0; const char* isa = recurra_cpu_isa_at(index); ++index) {
    if (only != nullptr && std::string_view(only) != isa) continue;
    targets.push_back({.context = {.cpu_plan = {.isa = isa}}});
  }
  if (targets.empty()) throw std::runtime_error("RECURRA_ISA names nothing that runs here");
  return targets;
}

Targets forced_on_cpu() {
  Targets targets;
  for (const Target& target : planned_on_cpu()) {
    for (const ForcedPlan& forced : kForcedPlans) targets.push_back(under(target, forced));
  }
  for (const ForcedPlan& forced : kCrowdedPlans) targets.push_back(under(targets.front(), forced));
  return targets;
}

Targets random_on_cpu(Random& random) {
  Targets targets = planned_on_cpu();
  for (Target& target : targets) {
    const recurra_cpu_plan plan{.batch_groups = random.pick({0, 1, 1, 2, 3}),
                                .unit_slices = random.pick({0, 1, 1, 2, 3}),
                                .bundle_size = random.pick({0, 0, 1, 2, 5, 9}),
                                .chunk_rows = random.pick({0, 0, 1, 4, 13, 50}),
                                .weights = random.pick({RECURRA_WEIGHTS_AUTO, kPacked, kInPlace}),
                                .layer_stages = random.pick({0, 0, 2, 3})};
    const int32_t least = std::max(plan.batch_groups, 1) * std::max(plan.unit_slices, 1);
    target = under(target, {least * random.pick({1, 1, 2, plan.batch_groups > 1 ? 1 : 3}) +
                                random.pick({0, 0, 1}),
                            plan});
  }
  return targets;
}

}  // namespace

const MemorySpace& host_memory() {
  static constexpr MemorySpace kHost{{RECURRA_CPU, 0}, allocate_between_guard_pages, copy_on_host};
  return kHost;
}

TargetLists& target_lists() {
  static TargetLists lists{planned_on_cpu, forced_on_cpu, random_on_cpu};
  return lists;
}

Targets planned_targets() { return target_lists().planned(); }
Targets forced_targets() { return target_lists().forced(); }
Targets random_targets(Random& random) { return target_lists().random(random); }

double operand_epsilon(const Target& target, recurra_dtype dtype) {
  const recurra_precision precision = target.context.precision;
  if (target.memory.device.type == RECURRA_CPU || precision == RECURRA_PRECISION_WIDE) return 0;
  if (dtype != compute_type(dtype)) return epsilon(dtype);
  return dtype == RECURRA_FLOAT32 && precision == RECURRA_PRECISION_TF32 ? 0x1p-10 : 0;
}

std::string describe(const Target& target) {
  if (target.memory.device.type != RECURRA_CPU) {
    const recurra_gpu_plan& plan = target.context.gpu_plan;
    return text("gpu=", target.memory.device.index, " precision=", target.context.precision,
                " tier=", plan.tier, " algorithm=", plan.algorithm, " streams=", plan.streams,
                " chunk_rows=", plan.chunk_rows);
  }
  const recurra_cpu_plan& plan = target.context.cpu_plan;
  return text("isa=", plan.isa != nullptr ? plan.isa : "default",
              " threads=", target.context.threads, " batch_groups=", plan.batch_groups,
              " unit_slices=", plan.unit_slices, " bundle_size=", plan.bundle_size,
              " chunk_rows=", plan.chunk_rows, " weights=", plan.weights,
              " layer_stages=", plan.layer_stages);
}

}  // namespace recurra::test
