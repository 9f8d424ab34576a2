// Chooses among the builds of the kernels at run time.
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "cpu/backend.h"
#include "cpu/kernels.h"

namespace recurra::cpu {

// Data, not functions: no code of an instruction set runs before the CPU is known to have it.
namespace avx512 {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace sse2 {
extern const Kernels kKernels;
}
namespace wide {
extern const Kernels kKernels;
}
namespace neon {
extern const Kernels kKernels;
}

namespace {

std::vector<const Kernels*> find_runnable() {
  std::vector<const Kernels*> found;
#ifdef RECURRA_HAS_AVX512
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    found.push_back(&avx512::kKernels);
  }
#endif
#ifdef RECURRA_HAS_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.push_back(&avx2::kKernels);
  }
#endif
#ifdef RECURRA_HAS_SSE2
  found.push_back(&sse2::kKernels);
#endif
#ifdef RECURRA_HAS_NEON
  found.push_back(&neon::kKernels);
#endif
#ifdef RECURRA_HAS_WIDE
  found.push_back(&wide::kKernels);
#endif
  return found;
}

const std::vector<const Kernels*>& runnable() {
  static const std::vector<const Kernels*> found = find_runnable();
  return found;
}

const Kernels& named(std::string_view name, const char* setting) {
  std::string choices;
  for (const Kernels* kernels : runnable()) {
    if (name == kernels->name) return *kernels;
    choices.append(choices.empty() ? "" : ", ").append(kernels->name);
  }
  fail(RECURRA_UNSUPPORTED, setting, " is \"", name, "\"; this CPU runs ", choices);
}

const Kernels& find_default() {
  if (runnable().empty())
    fail(RECURRA_UNSUPPORTED, "this CPU runs none of the RECURRA_ISAS of this build");
  const char* name = std::getenv("RECURRA_ISA");
  return name == nullptr || *name == '\0' ? *runnable().front() : named(name, "RECURRA_ISA");
}

}  // namespace

const Kernels& kernels_for(const recurra_context& context) {
  if (context.cpu_plan.isa != nullptr) return named(context.cpu_plan.isa, "cpu_plan.isa");
  static const Kernels& chosen = find_default();
  return chosen;
}

const char* isa_name_at(int index) {
  return index >= 0 && index < std::ssize(runnable()) ? runnable()[index]->name : nullptr;
}

const char* default_isa_name() { return kernels_for({}).name; }

}  // namespace recurra::cpu
