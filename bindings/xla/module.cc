// What recurra.jax needs from recurra._core.
#include "python/module.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <deque>
#include <string>
#include <tuple>
#include <vector>

#include "call.h"
#include "element_types.h"
#include "handler.h"
#include "python/errors.h"

namespace recurra::xla {
namespace {

namespace nb = nanobind;
using python::Refusal;

class TracedAttributes final : public Attributes {
 public:
  explicit TracedAttributes(const nb::dict& items) : items_(items) {}
  int64_t integer(const char* name) const override { return nb::cast<int64_t>(items_[name]); }
  double real(const char* name) const override { return nb::cast<double>(items_[name]); }
  std::string_view text(const char* name) const override {
    return nb::cast<std::string_view>(items_[name]);
  }

 private:
  const nb::dict& items_;
};

// A slot, a name, an element type and a shape.
using TracedTensor = std::tuple<size_t, std::string, std::string, std::vector<int64_t>>;

int64_t check(std::string_view operation, const nb::dict& attributes,
              const std::vector<TracedTensor>& tensors) {
  static double unread = 0;  // Views into flat weights need an address to start from.
  std::deque<recurra_tensor> described;
  Slots slots;
  for (const auto& [slot, name, dtype, shape] : tensors) {
    const auto* type = std::ranges::find(kElementTypes, dtype, &ElementType::name);
    if (type == kElementTypes.end()) {
      throw Refusal(RECURRA_BAD_TYPE, std::string(name).append(" is ").append(dtype).append(
                                          ", a type that no kernel takes"));
    }
    slots.fill(slot, described.emplace_back(recurra_dense_tensor(
                         &unread, type->ours, static_cast<int32_t>(shape.size()), shape.data())));
  }
  return operation_named(operation).check(TracedAttributes(attributes), slots);
}

nb::dict handlers() {
  nb::dict by_platform;
  by_platform["cpu"] = nb::capsule(reinterpret_cast<void*>(host_handler));
  by_platform["CUDA"] = nb::capsule(reinterpret_cast<void*>(cuda_handler));
  by_platform["ROCM"] = nb::capsule(reinterpret_cast<void*>(rocm_handler));
  return by_platform;
}

}  // namespace

const Operation& operation_named(std::string_view name) {
  if (name == "rnn") return kRnn;
  if (name == "rnnt") return kRnnt;
  throw Refusal(RECURRA_UNSUPPORTED, "there is no operation named " + std::string(name));
}

}  // namespace recurra::xla

void recurra::python::bind_xla(nb::module_& module) {
  module.def(
      "xla_check", xla::check,
      "Checks an operation's shapes and types, and gives the size of its reserve's last axis.");
  module.def("xla_handlers", xla::handlers, "The custom call's handler on each platform.");
}
