#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "errors.h"
#include "host_memory.h"
#include "module.h"

namespace recurra::python {
namespace {

const char* cpu_isa() {
  const char* name = nullptr;
  check(recurra_cpu_isa(&name));
  return name;
}

std::vector<std::string> cpu_isas() {
  std::vector<std::string> names;
  while (const char* name = recurra_cpu_isa_at(static_cast<int32_t>(names.size()))) {
    names.emplace_back(name);
  }
  return names;
}

double cpu_peak_gflops(int32_t threads) {
  const recurra_context context{.threads = threads};
  double gflops = 0;
  check(recurra_cpu_peak_gflops(&context, &gflops));
  return gflops;
}

const char* gpu_describe(const std::string& vendor, int32_t index) {
  const char* text = nullptr;
  check(recurra_gpu_describe({vendor == "rocm" ? RECURRA_ROCM : RECURRA_CUDA, index}, &text));
  return text;
}

}  // namespace

void bind_machine(nb::module_& module) {
  module.def("version", recurra_version, "The library's version.");
  module.def("cpu_isa", cpu_isa, "The instruction set in use.");
  module.def("cpu_isas", cpu_isas, "The instruction sets that this CPU runs, best first.");
  module.def("cpu_threads", recurra_cpu_threads, "The default thread count.");
  module.def("cpu_peak_gflops", cpu_peak_gflops, nb::arg("threads") = 0,
             nb::call_guard<nb::gil_scoped_release>(), "Measures the float32 multiply-add rate.");
  module.def("gpu_describe", gpu_describe, "Loads the cuda or rocm backend, and describes a GPU.");
  module.def("empty_cache", release_idle_host_memory,
             "Returns the freed buffers that were kept for reuse to the operating system.");
}

}  // namespace recurra::python
