// Attributes, besides an operation's own:
//   operation, backward  what to run
//   slots                the slot of each operand, then of each result
//   batch_axes           the batch axis of each, or -1 where all sequences share the tensor
//   group_rank           the leading axes that every buffer has besides its own. The operation runs
//                        once for each index into them; an operand's may be 1, to broadcast.
//   devices              how many run this program
//   local_devices        how many of those one process has
#include "handler.h"

#include <algorithm>
#include <cstring>
#include <exception>
#include <string>
#include <vector>

#include "call.h"
#include "element_types.h"
#include "gpu_platform.h"
#include "host_platform.h"
#include "python/errors.h"
#include "xla/ffi/api/ffi.h"

namespace recurra::xla {
namespace {

namespace ffi = ::xla::ffi;
using python::Refusal;

template <class Value>
Value unwrap(ffi::ErrorOr<Value> answer) {
  if (!answer.has_value()) throw Refusal(RECURRA_INTERNAL_ERROR, answer.error().message());
  return std::move(answer).value();
}

void require_of_module(bool holds) {
  if (!holds) throw Refusal(RECURRA_INTERNAL_ERROR, "the call was not lowered by this Recurra");
}

class CallAttributes final : public Attributes {
 public:
  explicit CallAttributes(ffi::Dictionary dictionary) : dictionary_(dictionary) {}
  int64_t integer(const char* name) const override { return get<int64_t>(name); }
  double real(const char* name) const override { return get<double>(name); }
  std::string_view text(const char* name) const override { return get<std::string_view>(name); }

  template <class Value>
  Value get(const char* name) const {
    return unwrap(dictionary_.get<Value>(name));
  }

 private:
  ffi::Dictionary dictionary_;
};

// An operand or a result.
struct Buffer {
  ffi::AnyBuffer whole;
  size_t slot;
  int64_t batch_axis;
  bool is_result;
  recurra_tensor part;  // that of the current group

  [[nodiscard]] int64_t element_bytes() const {
    return static_cast<int64_t>(ffi::ByteWidth(whole.element_type()));
  }
  [[nodiscard]] size_t part_bytes() const {
    return static_cast<size_t>(part.shape[0] * part.strides[0] * element_bytes());
  }
  void narrow_to(int64_t sequence) {
    part.shape[batch_axis] = 1;
    part.data = static_cast<std::byte*>(part.data) +
                (sequence * part.strides[batch_axis] * element_bytes());
  }
};

class Call {
 public:
  Call(ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::Dictionary attributes,
       Platform& platform)
      : attributes_(attributes),
        platform_(platform),
        group_rank_(attributes_.integer("group_rank")) {
    const auto slots = attributes_.get<ffi::Span<const int64_t>>("slots");
    const auto batch_axes = attributes_.get<ffi::Span<const int64_t>>("batch_axes");
    require_of_module(!results.empty() && slots.size() == operands.size() + results.size() &&
                      batch_axes.size() == slots.size());
    buffers_.reserve(slots.size());
    for (size_t index = 0; index < slots.size(); ++index) {
      const bool is_result = index >= operands.size();
      const ffi::AnyBuffer whole =
          is_result ? *unwrap(results.get<ffi::AnyBuffer>(index - operands.size()))
                    : unwrap(operands.get<ffi::AnyBuffer>(index));
      if (is_result) platform.prepare_result(whole.untyped_data(), whole.size_bytes());
      buffers_.push_back(
          {whole, static_cast<size_t>(slots[index]), batch_axes[index], is_result, part_of(whole)});
    }
  }

  void run() {
    int64_t count = 1;
    for (int64_t axis = 0; axis < group_rank_; ++axis) count *= groups()[axis];
    for (int64_t group = 0; group < count; ++group) {
      for (Buffer& buffer : buffers_) select_group(buffer, group);
      run_group();
    }
  }

 private:
  [[nodiscard]] ffi::AnyBuffer::Dimensions groups() const {
    return buffers_.back().whole.dimensions();
  }

  [[nodiscard]] recurra_tensor part_of(ffi::AnyBuffer whole) const {
    const auto* type = std::ranges::find(
        kElementTypes, static_cast<XLA_FFI_DataType>(whole.element_type()), &ElementType::theirs);
    const int64_t rank = static_cast<int64_t>(whole.dimensions().size()) - group_rank_;
    require_of_module(type != kElementTypes.end() && rank >= 1 && rank <= RECURRA_MAX_RANK);
    recurra_tensor part = recurra_dense_tensor(nullptr, type->ours, static_cast<int32_t>(rank),
                                               whole.dimensions().begin() + group_rank_);
    part.device = platform_.device();
    return part;
  }

  void select_group(Buffer& buffer, int64_t group) const {
    auto* data = static_cast<std::byte*>(buffer.whole.untyped_data());
    auto stride = static_cast<int64_t>(buffer.part_bytes());
    for (int64_t axis = group_rank_ - 1; axis >= 0; --axis) {
      const int64_t size = buffer.whole.dimensions()[axis];
      if (size > 1) data += (group % groups()[axis]) * stride;
      stride *= size;
      group /= groups()[axis];
    }
    buffer.part.data = data;
  }

  // False if a length or a label is bad, and failing would leave other devices waiting for this one
  // in their next collective. Only in host memory are such values refused.
  bool launch(const Slots& slots) const {
    const Operation& operation = operation_named(attributes_.text("operation"));
    const auto pass = attributes_.integer("backward") != 0 ? operation.backward : operation.forward;
    try {
      pass(attributes_, slots, platform_);
      return true;
    } catch (const Refusal& refusal) {
      const bool is_bad_data =
          refusal.status() == RECURRA_BAD_VALUE && platform_.device().type == RECURRA_CPU;
      if (!is_bad_data || attributes_.integer("devices") == 1) throw;
      return false;
    }
  }

  void run_group() const {
    Slots slots;
    for (const Buffer& buffer : buffers_) slots.fill(buffer.slot, buffer.part);
    if (!launch(slots)) run_sequences_alone();
  }

  // Leaves NaN in the results of refused sequences, and in those that sum over the batch.
  void run_sequences_alone() const {
    int64_t batch_size = 0;
    for (const Buffer& buffer : buffers_) {
      // A word of ones is a NaN in every floating-point type.
      if (buffer.is_result) std::memset(buffer.part.data, 0xff, buffer.part_bytes());
      if (buffer.batch_axis >= 0) batch_size = buffer.part.shape[buffer.batch_axis];
    }
    for (int64_t sequence = 0; sequence < batch_size; ++sequence) {
      Slots slots;
      std::vector<Buffer> own = buffers_;
      for (Buffer& buffer : own) {
        if (buffer.batch_axis >= 0) buffer.narrow_to(sequence);
        if (buffer.batch_axis >= 0 || !buffer.is_result) slots.fill(buffer.slot, buffer.part);
      }
      launch(slots);
    }
  }

  CallAttributes attributes_;
  Platform& platform_;
  int64_t group_rank_;
  std::vector<Buffer> buffers_;
};

ffi::ErrorCode error_code(recurra_status status) {
  if (status == RECURRA_INTERNAL_ERROR) return ffi::ErrorCode::kInternal;
  return status == RECURRA_UNSUPPORTED ? ffi::ErrorCode::kUnimplemented
                                       : ffi::ErrorCode::kInvalidArgument;
}

// No exception may pass into XLA.
ffi::Error run(ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::Dictionary attributes,
               Platform& platform) {
  try {
    Call(operands, results, attributes, platform).run();
    return ffi::Error::Success();
  } catch (const Refusal& refusal) {
    return {error_code(refusal.status()), refusal.what()};
  } catch (const python::OutOfMemory& error) {
    return {ffi::ErrorCode::kResourceExhausted, error.what()};
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
}

ffi::Error run_on_host(ffi::RemainingArgs operands, ffi::RemainingRets results,
                       ffi::Dictionary attributes, ffi::ThreadPool pool) {
  const ffi::ErrorOr<int64_t> local_devices = attributes.get<int64_t>("local_devices");
  if (!local_devices.has_value()) return local_devices.error();
  HostPlatform platform(pool.num_threads(), *local_devices);
  return run(operands, results, attributes, platform);
}

auto binding() { return ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attrs(); }

// It allocates while it runs, so it does not claim that XLA's command buffers can hold it.
template <recurra_device_type Type>
XLA_FFI_Error* gpu_handler(XLA_FFI_CallFrame* frame) {
  const auto run_on_gpu = [](ffi::RemainingArgs operands, ffi::RemainingRets results,
                             ffi::Dictionary attributes, void* stream, int32_t index,
                             ffi::ScratchAllocator allocator) {
    const bool allows_tf32 =
        attributes.contains("allow_tf32") && attributes.get<int64_t>("allow_tf32").value() != 0;
    GpuPlatform platform({Type, index}, stream, allows_tf32, allocator);
    return run(operands, results, attributes, platform);
  };
  static const auto* handler = binding()
                                   .Ctx<ffi::PlatformStream<void*>>()
                                   .Ctx<ffi::DeviceOrdinal>()
                                   .Ctx<ffi::ScratchAllocator>()
                                   .To(run_on_gpu)
                                   .release();
  return handler->Call(frame);
}

}  // namespace

XLA_FFI_Error* host_handler(XLA_FFI_CallFrame* frame) {
  // Never destroyed: XLA's threads may still be running when the process exits.
  static const auto* handler = binding().Ctx<ffi::ThreadPool>().To(run_on_host).release();
  return handler->Call(frame);
}

XLA_FFI_Error* cuda_handler(XLA_FFI_CallFrame* frame) { return gpu_handler<RECURRA_CUDA>(frame); }
XLA_FFI_Error* rocm_handler(XLA_FFI_CallFrame* frame) { return gpu_handler<RECURRA_ROCM>(frame); }

}  // namespace recurra::xla
