// Decides how a transducer's call is cut up among threads. It runs nothing.
#pragma once

#include <cstdint>

#include "core/transducer_problem.h"
#include "cpu/team.h"

namespace recurra::cpu {

// The nodes are shared out among groups. A team that came up short gives a worker several groups,
// which changes no bit of the results.
struct LatticePlan {
  int groups;
  TeamSize team;
  int64_t chunk_rows;  // nodes in one product

  template <class Body>
  void for_each_group(const Worker& worker, const Body& body) const {
    for (int group = worker.index; group < groups; group += worker.count) body(group);
  }
};

LatticePlan plan_for(const JointProblem& problem, const recurra_context& context);
LatticePlan plan_for(const RnntProblem& problem, const recurra_context& context);

struct DecoderPlan {
  TeamSize team;
  bool splits_batch;    // each worker decodes bundles alone; otherwise all split every product
  int64_t bundle_size;  // utterances decoded together
  bool weights_in_place;
};

DecoderPlan plan_for(const DecoderProblem& problem, const recurra_context& context);

}  // namespace recurra::cpu
