#include <dlfcn.h>

#include <string_view>

#include "core/error.h"
#include "gpu/backend.h"

namespace recurra::gpu {
namespace {

const Module& load(const char* vendor) {
  const std::string file = join("librecurra_", vendor, ".so");
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto* module =
      library == nullptr ? nullptr : static_cast<const Module*>(dlsym(library, "recurra_module"));
  if (module != nullptr && std::string_view(module->version) == RECURRA_VERSION) return *module;
  fail(RECURRA_UNSUPPORTED, "Recurra's ", vendor, " backend is not available (",
       module == nullptr ? dlerror() : join(file, " has version ", module->version),
       "). To build it, put the GPU's compiler on PATH and run, in Recurra's source folder, "
       "`RECURRA_GPU=",
       vendor, " pip install .`, or give CMake -DRECURRA_GPU=", vendor);
}

}  // namespace

const Module& module_for(recurra_device device) {
  if (device.type == RECURRA_CUDA) {
    static const Module& cuda = load("cuda");
    return cuda;
  }
  if (device.type != RECURRA_ROCM) {
    fail(RECURRA_BAD_DEVICE, "the device type is ", device.type, "; expected a GPU's");
  }
  static const Module& rocm = load("rocm");
  return rocm;
}

}  // namespace recurra::gpu
