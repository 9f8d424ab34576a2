// Decides how a call is cut up among threads and caches. It runs nothing.
#pragma once

#include <cstdint>
#include <string>

#include "core/rnn_backend.h"
#include "cpu/machine.h"
#include "cpu/team.h"

namespace recurra::cpu {

// A lane is one direction of one group of sequences: a recurrence that needs no other. A crew of
// threads runs it, each thread taking a slice of the hidden units. A stack with a single lane may
// have several stages: crews that take its layers by turns, each a chunk behind the one before.
struct RnnPlan {
  int directions;
  int batch_groups;
  int unit_slices;
  int layer_stages;
  TeamSize team;
  int64_t bundle_size;  // sequences stepped together
  int64_t chunk_rows;   // in one product that spans time; at least bundle_size
  bool weights_in_place;

  int lanes() const { return directions * batch_groups; }
  int lane_slots() const { return layer_stages * lanes(); }
};

RnnPlan plan_rnn(const RnnQuery& query, const Machine& machine, int vector_bytes);

std::string describe(const RnnPlan& plan);

}  // namespace recurra::cpu
