#include "torch_tensor.h"

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "descriptor.h"
#include "errors.h"

namespace recurra::python {
namespace {

// The parts of DLPack's ABI, major version 1, that nanobind does not declare.
struct Version {
  uint32_t major, minor;
};

struct ManagedTensor {
  Version version;
  void* owner;
  void (*deleter)(ManagedTensor*);
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

struct ExchangeTable {
  Version version;
  const ExchangeTable* previous;
  int (*allocate)(nb::dlpack::dltensor* prototype, ManagedTensor** result, void* error,
                  void (*set_error)(void* error, const char* kind, const char* message));
  int (*share)(void* object, ManagedTensor** result);
  int (*adopt)(ManagedTensor* tensor, void** object);
  int (*view)(void* object, nb::dlpack::dltensor* result);
  int (*current_stream)(int32_t device_type, int32_t device_index, void** stream);
};

// These references last as long as the process.
struct {
  const ExchangeTable* exchange = nullptr;
  nb::handle tensor_type, parameter_type, is_neg, empty_on_gpu;
} torch;

void use_torch(nb::handle tensor_type, nb::handle parameter_type, nb::handle empty_on_gpu) {
  const nb::object capsule = tensor_type.attr("__dlpack_c_exchange_api__");
  const auto* table =
      static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (table == nullptr) throw nb::python_error();
  while (table != nullptr && table->version.major != 1) table = table->previous;
  if (table == nullptr) throw Refusal(RECURRA_UNSUPPORTED, "this PyTorch does not offer DLPack 1");
  torch = {table, tensor_type.inc_ref(), parameter_type.inc_ref(),
           nb::getattr(tensor_type, "is_neg").release(), empty_on_gpu.inc_ref()};
}

[[noreturn]] void refuse_to_read(const char* name, std::string_view reason) {
  throw UnreadableTensor(std::string(name) + " is not a dense tensor in memory: " +
                         std::string(reason.substr(0, reason.find('\n'))));
}

void require_plain_type(nb::handle tensor, const char* name) {
  const nb::handle type = tensor.type();
  if (type.is(torch.tensor_type) || type.is(torch.parameter_type)) return;
  const std::string type_name = nb::type_name(type).c_str();
  if (nb::isinstance(tensor, torch.tensor_type)) refuse_to_read(name, "it is a " + type_name);
  throw Refusal(RECURRA_BAD_TYPE,
                std::string(name) + " is a " + type_name + "; expected a torch.Tensor");
}

bool has_elements(const recurra_tensor& tensor) {
  return std::ranges::count(std::span(tensor.shape, tensor.rank), 0) == 0;
}

struct HostTensor {
  ManagedTensor managed;
  recurra_tensor descriptor;
  HostMemory memory;
};

ManagedTensor* allocate_on_host(const recurra_tensor& descriptor, size_t bytes,
                                HostMemory::Use use) {
  auto* host = new HostTensor{{}, descriptor, HostMemory(bytes, use)};
  host->descriptor.data = host->memory.data();
  host->managed = {
      .version = {1, 0},
      .owner = host,
      .deleter = [](ManagedTensor* managed) { delete static_cast<HostTensor*>(managed->owner); },
      .tensor = to_dlpack(host->descriptor)};
  return &host->managed;
}

// Not through DLPack: `record_stream` and CUDA graphs need a tensor that PyTorch's allocator owns.
nb::object allocate_on_device(recurra_tensor& descriptor) {
  nb::list shape;
  for (const int64_t size : std::span(descriptor.shape, descriptor.rank)) shape.append(size);
  nb::object tensor =
      torch.empty_on_gpu(shape, static_cast<int>(descriptor.dtype), descriptor.device.index);
  descriptor.data = describe(tensor, "a result").data;
  return tensor;
}

}  // namespace

recurra_tensor describe(nb::handle tensor, const char* name) {
  if (tensor.is_none()) return {};
  require_plain_type(tensor, name);
  if (torch.is_neg(tensor).is(Py_True)) refuse_to_read(name, "it is a negated view");
  nb::dlpack::dltensor view;
  if (torch.exchange->view(tensor.ptr(), &view) != 0) {
    refuse_to_read(name, nb::str(nb::python_error().value()).c_str());
  }
  const recurra_tensor result = from_dlpack(view, name);
  if (view.data == nullptr && has_elements(result)) refuse_to_read(name, "it has no data");
  return result;
}

nb::object allocate(recurra_tensor& descriptor, HostMemory::Use use) {
  const size_t bytes = lay_out_densely(descriptor);
  if (descriptor.device.type != RECURRA_CPU) return allocate_on_device(descriptor);
  ManagedTensor* managed = allocate_on_host(descriptor, bytes, use);
  descriptor.data = managed->tensor.data;
  void* object = nullptr;
  if (torch.exchange->adopt(managed, &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

void* current_stream(recurra_device device) {
  recurra_tensor on_device = dense(RECURRA_BOOL, device, {});
  const nb::dlpack::device where = to_dlpack(on_device).device;
  void* stream = nullptr;
  if (torch.exchange->current_stream(where.device_type, where.device_id, &stream) != 0) {
    throw nb::python_error();
  }
  return stream;
}

recurra_precision precision_of(recurra_device device, Tf32Switch which) {
  // On ROCm PyTorch's layers do not read cuDNN's switch, which is on by default.
  const bool as_cudnn = which == Tf32Switch::kRnn && device.type == RECURRA_CUDA;
  const nb::object setting =
      nb::module_::import_("torch._C")
          .attr("_get_fp32_precision_getter")("cuda", as_cudnn ? "rnn" : "matmul");
  return setting.equal(nb::str("tf32")) ? RECURRA_PRECISION_TF32 : RECURRA_PRECISION_NATIVE;
}

void bind_torch_tensor(nb::module_& module) {
  module.def("use_torch", use_torch, nb::arg("tensor_type"), nb::arg("parameter_type"),
             nb::arg("empty_on_gpu"), "Introduces PyTorch, before any call that takes tensors.");
}

}  // namespace recurra::python
