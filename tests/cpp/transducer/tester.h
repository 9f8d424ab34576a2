// Runs a transducer's case on a target, and judges it against the reference.
#pragma once

#include <stdexcept>
#include <string>

#include "support/target.h"
#include "transducer/case.h"

namespace recurra::test {

// Every result of forward and backward, under its name in the C API. Results start as NaN, and
// every buffer touches a guard page. Throws if a call is refused or writes where it should not.
Arrays run_transducer(const TransducerCase& test, const Arrays& arguments, const Target& target);

// What is wrong on the first target that fails; empty if none does.
std::string transducer_fault(const TransducerCase& test, const Targets& targets);

// Makes a call of the C API with a workspace of exactly the size that `size` gives.
template <class Size, class Call>
void call_with_workspace(const Target& target, const Size& size, const Call& call) {
  recurra_context context = target.context;
  size_t bytes = 0;
  if (size(&context, &bytes) != RECURRA_OK) throw std::runtime_error(recurra_last_error());
  const Workspace workspace(target.memory, bytes, 3, std::byte{0xff}, Guard::kAfter);
  workspace.lend_to(context);
  if (call(&context) != RECURRA_OK) throw std::runtime_error(recurra_last_error());
  if (!workspace.spare_unchanged()) throw std::runtime_error("a write went past the workspace");
}

}  // namespace recurra::test
