#pragma once

#include <cstddef>

#include "call.h"
#include "python/errors.h"
#include "recurra/rnn.h"

namespace recurra::xla {

// `query` is a workspace query and `call` a pass of the C API, each bound but for its last
// arguments. Both give a status.
template <class Query, class Call>
void launch(Platform& platform, const Query& query, const Call& call) {
  recurra_context context = platform.context();
  python::check(query(&context, &context.workspace_bytes));
  context.workspace = platform.workspace(context.workspace_bytes);
  python::check(call(&context));
}

inline recurra_pass forward_pass(const recurra_tensor& reserve) {
  return reserve.dtype == RECURRA_ABSENT ? RECURRA_PASS_INFERENCE : RECURRA_PASS_TRAINING;
}

}  // namespace recurra::xla
