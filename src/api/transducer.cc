#include "recurra/transducer.h"

#include "api/guard.h"
#include "core/transducer_backend.h"
#include "core/transducer_validator.h"
#include "cpu/backend.h"
#include "gpu/backend.h"

namespace recurra {
namespace {

const TransducerBackend& backend_for(recurra_device device) {
  return device.type == RECURRA_CPU ? cpu::transducer_backend()
                                    : gpu::module_for(device).transducer;
}

template <class Inputs>
recurra_status check(const Inputs* inputs, bool read_data) {
  return guarded([&] { validate_inputs(required(inputs, "inputs"), read_data); });
}

// In each of these, `entry` names the member of the backend that answers.
template <class Inputs, class Entry>
recurra_status workspace_size(Entry entry, const Inputs* inputs, recurra_pass pass,
                              const recurra_context* context, size_t* bytes) {
  return guarded([&] {
    const auto problem = validate_inputs(required(inputs, "inputs"), false);
    if (pass < RECURRA_PASS_INFERENCE || pass > RECURRA_PASS_BACKWARD) {
      fail(RECURRA_BAD_VALUE, "pass is ", pass, "; expected a recurra_pass");
    }
    required(bytes, "bytes") = static_cast<size_t>(
        (backend_for(problem.batch.device).*entry)(problem, pass, or_default(context)));
  });
}

template <class Inputs, class Outputs, class Entry>
recurra_status forward(Entry entry, const Inputs* inputs, const Outputs* outputs,
                       const recurra_context* context) {
  return guarded([&] {
    const auto problem = validate_forward(required(inputs, "inputs"), required(outputs, "outputs"));
    (backend_for(problem.batch.device).*entry)(problem, or_default(context));
  });
}

template <class Inputs, class Gradients, class Entry>
recurra_status backward(Entry entry, const Inputs* inputs, const Gradients* gradients,
                        const recurra_context* context) {
  return guarded([&] {
    const auto problem =
        validate_backward(required(inputs, "inputs"), required(gradients, "gradients"));
    (backend_for(problem.batch.device).*entry)(problem, or_default(context));
  });
}

}  // namespace
}  // namespace recurra

using recurra::required;
using Backend = recurra::TransducerBackend;

recurra_status recurra_joint_check(const recurra_joint_inputs* inputs, bool read_data) {
  return recurra::check(inputs, read_data);
}

recurra_status recurra_joint_workspace_size(const recurra_joint_inputs* inputs, recurra_pass pass,
                                            const recurra_context* context, size_t* bytes) {
  return recurra::workspace_size(&Backend::joint_workspace_bytes, inputs, pass, context, bytes);
}

recurra_status recurra_joint_forward(const recurra_joint_inputs* inputs,
                                     const recurra_joint_outputs* outputs,
                                     const recurra_context* context) {
  return recurra::forward(&Backend::joint_forward, inputs, outputs, context);
}

recurra_status recurra_joint_backward(const recurra_joint_inputs* inputs,
                                      const recurra_joint_gradients* gradients,
                                      const recurra_context* context) {
  return recurra::backward(&Backend::joint_backward, inputs, gradients, context);
}

recurra_status recurra_rnnt_check(const recurra_rnnt_inputs* inputs, bool read_data) {
  return recurra::check(inputs, read_data);
}

recurra_status recurra_rnnt_workspace_size(const recurra_rnnt_inputs* inputs, recurra_pass pass,
                                           const recurra_context* context, size_t* bytes) {
  return recurra::workspace_size(&Backend::rnnt_workspace_bytes, inputs, pass, context, bytes);
}

recurra_status recurra_rnnt_forward(const recurra_rnnt_inputs* inputs,
                                    const recurra_rnnt_outputs* outputs,
                                    const recurra_context* context) {
  return recurra::forward(&Backend::rnnt_forward, inputs, outputs, context);
}

recurra_status recurra_rnnt_backward(const recurra_rnnt_inputs* inputs,
                                     const recurra_rnnt_gradients* gradients,
                                     const recurra_context* context) {
  return recurra::backward(&Backend::rnnt_backward, inputs, gradients, context);
}

recurra_status recurra_greedy_decode_check(const recurra_decoder_inputs* inputs, bool read_data) {
  return recurra::check(inputs, read_data);
}

recurra_status recurra_greedy_decode_workspace_size(const recurra_decoder_inputs* inputs,
                                                    const recurra_context* context, size_t* bytes) {
  return recurra::guarded([&] {
    const auto problem = recurra::validate_inputs(required(inputs, "inputs"), false);
    required(bytes, "bytes") =
        static_cast<size_t>(recurra::backend_for(problem.device)
                                .decoder_workspace_bytes(problem, recurra::or_default(context)));
  });
}

recurra_status recurra_greedy_decode(const recurra_decoder_inputs* inputs,
                                     const recurra_decoder_outputs* outputs,
                                     const recurra_context* context) {
  return recurra::guarded([&] {
    const auto problem =
        recurra::validate_forward(required(inputs, "inputs"), required(outputs, "outputs"));
    recurra::backend_for(problem.device).greedy_decode(problem, recurra::or_default(context));
  });
}
