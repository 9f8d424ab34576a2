#include "recurra/rnn.h"

#include <string>

#include "api/guard.h"
#include "core/rnn_backend.h"
#include "core/rnn_validator.h"
#include "cpu/backend.h"
#include "gpu/backend.h"

namespace recurra {
namespace {

const RnnBackend& backend_for(recurra_device device) {
  return device.type == RECURRA_CPU ? cpu::rnn_backend() : gpu::module_for(device).rnn;
}

// Checks the arguments of a query, and passes them to `answer` with their device's backend.
template <class Answer>
recurra_status query(const recurra_rnn_desc* desc, const recurra_rnn_shape* shape,
                     recurra_pass pass, const recurra_context* context, Answer answer) {
  return guarded([&] {
    const Network network(required(desc, "desc"));
    const BatchShape batch = validate_shape(required(shape, "shape"));
    if (pass < RECURRA_PASS_INFERENCE || pass > RECURRA_PASS_BACKWARD) {
      fail(RECURRA_BAD_VALUE, "pass is ", pass, "; expected a recurra_pass");
    }
    network.require_runnable(batch.device, pass);
    answer(backend_for(batch.device), RnnQuery{network, batch, pass, or_default(context)});
  });
}

}  // namespace
}  // namespace recurra

using recurra::guarded;
using recurra::required;

recurra_status recurra_rnn_check(const recurra_rnn_desc* desc, const recurra_rnn_inputs* inputs,
                                 bool read_data, recurra_rnn_shape* shape) {
  return guarded([&] {
    const recurra::BatchShape batch =
        recurra::validate_inputs(required(desc, "desc"), required(inputs, "inputs"), read_data)
            .shape;
    if (shape == nullptr) return;
    *shape = {batch.device, batch.steps, batch.batch_size, batch.packed ? batch.rows : 0};
  });
}

recurra_status recurra_rnn_reserve_width(const recurra_rnn_desc* desc, int64_t* width) {
  return guarded(
      [&] { required(width, "width") = recurra::Network(required(desc, "desc")).reserve_width(); });
}

recurra_status recurra_rnn_reserve_size(const recurra_rnn_desc* desc,
                                        const recurra_rnn_shape* shape, size_t* bytes) {
  return guarded([&] {
    const recurra::Network network(required(desc, "desc"));
    required(bytes, "bytes") = static_cast<size_t>(recurra::checked_product(
        recurra::validate_shape(required(shape, "shape")).rows, network.num_layers,
        network.reserve_width(), recurra::element_bytes(recurra::compute_type(network.dtype))));
  });
}

recurra_status recurra_rnn_workspace_size(const recurra_rnn_desc* desc,
                                          const recurra_rnn_shape* shape, recurra_pass pass,
                                          const recurra_context* context, size_t* bytes) {
  return recurra::query(desc, shape, pass, context, [&](const auto& backend, const auto& query) {
    required(bytes, "bytes") = static_cast<size_t>(backend.workspace_bytes(query));
  });
}

recurra_status recurra_rnn_describe_plan(const recurra_rnn_desc* desc,
                                         const recurra_rnn_shape* shape, recurra_pass pass,
                                         const recurra_context* context, const char** text) {
  return recurra::query(desc, shape, pass, context, [&](const auto& backend, const auto& query) {
    thread_local std::string description;
    description = backend.describe_plan(query);
    required(text, "text") = description.c_str();
  });
}

recurra_status recurra_rnn_forward(const recurra_rnn_desc* desc, const recurra_rnn_inputs* inputs,
                                   const recurra_rnn_outputs* outputs,
                                   const recurra_context* context) {
  return guarded([&] {
    const recurra::RnnForward problem = recurra::validate_forward(
        required(desc, "desc"), required(inputs, "inputs"), required(outputs, "outputs"));
    recurra::backend_for(problem.shape.device).forward(problem, recurra::or_default(context));
  });
}

recurra_status recurra_rnn_backward(const recurra_rnn_desc* desc, const recurra_rnn_inputs* inputs,
                                    const recurra_rnn_gradients* gradients,
                                    const recurra_context* context) {
  return guarded([&] {
    const recurra::RnnBackward problem = recurra::validate_backward(
        required(desc, "desc"), required(inputs, "inputs"), required(gradients, "gradients"));
    recurra::backend_for(problem.shape.device).backward(problem, recurra::or_default(context));
  });
}
