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

// A worker's share of a plan. With fewer crews than lanes, each takes several in turn, and a team
// too small for one crew cuts wider slices. Neither changes a bit of the results.
struct Assignment {
  int lanes;
  int slices;
  int slice;
  int crew_index;
  int crews;
  Barrier crew;

  Assignment(const RnnPlan& plan, const Worker& worker)
      : lanes(plan.lanes()),
        slices(std::min(plan.unit_slices, worker.count)),
        slice(worker.index % slices),
        crew_index(worker.index / slices),
        crews(worker.count / slices),
        crew(worker.crew(slices)) {}

  template <class Body>
  void for_each_lane(const Body& body) const {
    if (crew_index == crews) return;  // left over from the last whole crew
    for (int lane = crew_index; lane < lanes; lane += crews) body(lane);
  }
};

}  // namespace recurra::cpu
