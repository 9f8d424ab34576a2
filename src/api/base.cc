#include "recurra/base.h"

#include <cstdio>
#include <string>

#include "api/guard.h"
#include "cpu/backend.h"
#include "gpu/backend.h"

namespace {

// A fixed buffer, so that reporting a failure cannot itself fail.
thread_local char last_error[1024];

}  // namespace

recurra_status recurra::record_failure(recurra_status status, const char* message) noexcept {
  static_cast<void>(std::snprintf(last_error, sizeof last_error, "%s", message));
  return status;
}

const char* recurra_status_name(recurra_status status) {
  static constexpr const char* kNames[] = {"RECURRA_OK",
                                           "RECURRA_BAD_VALUE",
                                           "RECURRA_BAD_SHAPE",
                                           "RECURRA_BAD_TYPE",
                                           "RECURRA_BAD_DEVICE",
                                           "RECURRA_TOO_LARGE",
                                           "RECURRA_WORKSPACE_TOO_SMALL",
                                           "RECURRA_UNSUPPORTED",
                                           "RECURRA_INTERNAL_ERROR",
                                           "RECURRA_OUT_OF_MEMORY"};
  return status >= RECURRA_OK && status <= RECURRA_OUT_OF_MEMORY ? kNames[status]
                                                                 : "unknown status";
}

const char* recurra_last_error(void) { return last_error; }

const char* recurra_version(void) { return RECURRA_VERSION; }

recurra_tensor recurra_dense_tensor(void* data, recurra_dtype dtype, int32_t rank,
                                    const int64_t* shape) {
  recurra_tensor tensor{.data = data, .dtype = dtype, .rank = rank};
  // A bad rank or size is reported by the call that receives the tensor, which knows its name.
  if (rank > RECURRA_MAX_RANK || shape == nullptr) return tensor;
  uint64_t stride = 1;
  for (int32_t axis = rank; axis > 0; --axis) {
    tensor.shape[axis - 1] = shape[axis - 1];
    tensor.strides[axis - 1] = static_cast<int64_t>(stride);
    stride *= static_cast<uint64_t>(shape[axis - 1]);
  }
  return tensor;
}

const char* recurra_cpu_isa_at(int32_t index) { return recurra::cpu::isa_name_at(index); }

recurra_status recurra_cpu_isa(const char** name) {
  return recurra::guarded(
      [&] { recurra::required(name, "name") = recurra::cpu::default_isa_name(); });
}

int32_t recurra_cpu_threads(void) { return recurra::cpu::default_threads(); }

recurra_status recurra_cpu_peak_gflops(const recurra_context* context, double* gflops) {
  return recurra::guarded([&] {
    recurra::required(gflops, "gflops") = recurra::cpu::peak_gflops(recurra::or_default(context));
  });
}

recurra_status recurra_gpu_describe(recurra_device device, const char** text) {
  return recurra::guarded([&] {
    thread_local std::string description;
    description = recurra::gpu::module_for(device).describe_device(device.index);
    recurra::required(text, "text") = description.c_str();
  });
}
