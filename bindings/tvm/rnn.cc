// The TVM function `recurra.rnn`, which loading this library registers. It takes:
//
//   a shape:     cell, input_size, hidden_size, num_layers, projection_size, bidirectional,
//                skip_input, batch_major
//   two scalars: cell_min and cell_max, as float64 tensors
//   tensors:     input, h_0, c_0, lengths, resets; five weights for each direction of each layer;
//                and the results: output, h_n, and an LSTM's c_n. None stands for an absent one.
#include "recurra/rnn.h"

#include <tvm/ffi/c_api.h>

#include <algorithm>
#include <memory>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace {

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

void check(recurra_status status) { require(status == RECURRA_OK, recurra_last_error()); }

recurra_dtype element_type(DLDataType type) {
  struct Known {
    uint8_t code, bits;
    recurra_dtype dtype;
  };
  for (const auto [code, bits, dtype] :
       {Known{kDLFloat, 32, RECURRA_FLOAT32}, Known{kDLFloat, 64, RECURRA_FLOAT64},
        Known{kDLFloat, 16, RECURRA_FLOAT16}, Known{kDLBfloat, 16, RECURRA_BFLOAT16},
        Known{kDLInt, 32, RECURRA_INT32}, Known{kDLInt, 64, RECURRA_INT64},
        Known{kDLBool, 8, RECURRA_BOOL}}) {
    if (type.code == code && type.bits == bits && type.lanes == 1) return dtype;
  }
  throw std::invalid_argument("recurra.rnn was given a tensor of an unsupported type");
}

// Hands out the arguments in order.
class Arguments {
 public:
  explicit Arguments(std::span<const TVMFFIAny> values) : rest_(values) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }

  std::span<const int64_t> shape(size_t size) {
    const TVMFFIAny& value = next();
    require(value.type_index == kTVMFFIShape && TVMFFIShapeGetCellPtr(value.v_obj)->size == size,
            "recurra.rnn expected its settings; import the model again");
    return {TVMFFIShapeGetCellPtr(value.v_obj)->data, size};
  }

  recurra_tensor tensor() {
    const TVMFFIAny& value = next();
    if (value.type_index == kTVMFFINone) return {};
    require(value.type_index == kTVMFFITensor, "recurra.rnn expected a tensor or None");
    const DLTensor& given = *TVMFFITensorGetDLTensorPtr(value.v_obj);
    require(given.device.device_type == kDLCPU, "recurra.rnn runs only on the CPU");
    recurra_tensor result =
        recurra_dense_tensor(static_cast<char*>(given.data) + given.byte_offset,
                             element_type(given.dtype), given.ndim, given.shape);
    if (given.strides != nullptr) {
      std::copy_n(given.strides, std::min(given.ndim, RECURRA_MAX_RANK), result.strides);
    }
    return result;
  }

  double scalar() {
    const recurra_tensor given = tensor();
    require(given.dtype == RECURRA_FLOAT64 && given.rank == 0, "recurra.rnn expected a scalar");
    return *static_cast<const double*>(given.data);
  }

 private:
  const TVMFFIAny& next() {
    require(!rest_.empty(), "recurra.rnn was given too few arguments");
    const TVMFFIAny& value = rest_.front();
    rest_ = rest_.subspan(1);
    return value;
  }

  std::span<const TVMFFIAny> rest_;
};

void run(Arguments arguments) {
  const std::span<const int64_t> settings = arguments.shape(8);
  recurra_rnn_desc desc{.cell = static_cast<recurra_cell>(settings[0]),
                        .direction = settings[5] != 0 ? RECURRA_BIDIRECTIONAL : RECURRA_FORWARD,
                        .input_size = settings[1],
                        .hidden_size = settings[2],
                        .num_layers = settings[3],
                        .projection_size = settings[4],
                        .skip_input = settings[6] != 0,
                        .cell_min = arguments.scalar(),
                        .cell_max = arguments.scalar()};
  recurra_rnn_inputs inputs{.layout = settings[7] != 0 ? RECURRA_BATCH_MAJOR : RECURRA_TIME_MAJOR,
                            .input = arguments.tensor(),
                            .h_0 = arguments.tensor(),
                            .c_0 = arguments.tensor(),
                            .lengths = arguments.tensor(),
                            .resets = arguments.tensor()};
  std::vector<recurra_rnn_weights> weights;
  while (std::ssize(weights) / (settings[5] != 0 ? 2 : 1) < desc.num_layers) {
    weights.push_back({arguments.tensor(), arguments.tensor(), arguments.tensor(),
                       arguments.tensor(), arguments.tensor()});
  }
  const recurra_rnn_outputs outputs{arguments.tensor(), arguments.tensor(),
                                    arguments.empty() ? recurra_tensor{} : arguments.tensor()};
  inputs.weights = weights.data();
  desc.dtype = inputs.input.dtype;

  recurra_rnn_shape shape{};
  recurra_context context{};
  check(recurra_rnn_check(&desc, &inputs, false, &shape));
  check(recurra_rnn_workspace_size(&desc, &shape, RECURRA_PASS_INFERENCE, &context,
                                   &context.workspace_bytes));
  const auto workspace = std::make_unique_for_overwrite<std::byte[]>(context.workspace_bytes);
  context.workspace = workspace.get();
  check(recurra_rnn_forward(&desc, &inputs, &outputs, &context));
}

int call(void* /*self*/, const TVMFFIAny* arguments, int32_t count, TVMFFIAny* /*result*/) {
  try {
    run(Arguments({arguments, static_cast<size_t>(count)}));
    return 0;
  } catch (const std::bad_alloc&) {
    TVMFFIErrorSetRaisedFromCStr("MemoryError", "recurra.rnn could not allocate its workspace");
  } catch (const std::exception& error) {
    TVMFFIErrorSetRaisedFromCStr("ValueError", error.what());
  }
  return -1;
}

// If this fails, TVM reports the function as missing when a module looks it up.
[[gnu::constructor]] void register_function() {
  constexpr std::string_view kName = "recurra.rnn";
  const TVMFFIByteArray name{kName.data(), kName.size()};
  TVMFFIObjectHandle function = nullptr;
  if (TVMFFIFunctionCreate(nullptr, call, nullptr, &function) != 0) return;
  TVMFFIFunctionSetGlobal(&name, function, 1);
  TVMFFIObjectDecRef(function);
}

}  // namespace
