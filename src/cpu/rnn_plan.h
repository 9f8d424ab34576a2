// Decides how a call is cut up among threads and caches. It runs nothing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "core/rnn_backend.h"
#include "cpu/machine.h"
#include "cpu/team.h"

namespace recurra::cpu {

// A lane is one direction of one group of sequences: a recurrence that needs no other. A crew of
// threads runs it, each thread taking a slice of the hidden units.
struct RnnPlan {
  int directions;
  int batch_groups;
  int unit_slices;
  TeamSize team;
  int64_t bundle_size;  // sequences stepped together
  int64_t chunk_rows;   // in one product that spans time; at least bundle_size
  bool weights_in_place;

  int lanes() const { return directions * batch_groups; }
};

RnnPlan plan_rnn(const RnnQuery& query, const Machine& machine, int vector_bytes);

std::string describe(const RnnPlan& plan);

// A worker's share of a plan. A team that came up short shrinks its crews, and then gives each
// several lanes. Neither changes a bit of the results.
struct Assignment {
  int lanes;
  int slices;
  int slice;
  int crew_index;
  int crews;
  Barrier crew;

  Assignment(const RnnPlan& plan, const Worker& worker)
      : lanes(plan.lanes()),
        slices(std::clamp(worker.count / lanes, 1, plan.unit_slices)),
        slice(worker.index % slices),
        crew_index(worker.index / slices),
        crews(worker.count / slices),
        crew(worker.crew(slices)) {}

  template <class Body>
  void for_each_lane(const Body& body) const {
    for (int lane = crew_index; lane < lanes; lane += crews) body(lane);
  }
};

}  // namespace recurra::cpu
