#include "cpu/backend.h"
#include "cpu/kernels.h"

namespace recurra::cpu {
namespace {

// Hands a call to the same entry of its context's instruction set.
template <auto Entry, class Problem>
auto dispatch(const Problem& problem, const recurra_context& context) {
  return (kernels_for(context).transducer->*Entry)(problem, context);
}

template <auto Entry, class Problem>
int64_t query(const Problem& problem, recurra_pass pass, const recurra_context& context) {
  return (kernels_for(context).transducer->*Entry)(problem, pass, context);
}

}  // namespace

const TransducerBackend& transducer_backend() {
  using Backend = TransducerBackend;
  static constexpr Backend kBackend{
      .joint_workspace_bytes = query<&Backend::joint_workspace_bytes>,
      .joint_forward = dispatch<&Backend::joint_forward>,
      .joint_backward = dispatch<&Backend::joint_backward>,
      .rnnt_workspace_bytes = query<&Backend::rnnt_workspace_bytes>,
      .rnnt_forward = dispatch<&Backend::rnnt_forward>,
      .rnnt_backward = dispatch<&Backend::rnnt_backward>,
      .decoder_workspace_bytes = dispatch<&Backend::decoder_workspace_bytes>,
      .greedy_decode = dispatch<&Backend::greedy_decode>,
  };
  return kBackend;
}

}  // namespace recurra::cpu
