// Chooses how a pass runs, from its shape and the device. Nothing is tuned or cached.
#pragma once

#include <cstdint>
#include <string>

#include "core/arena.h"
#include "core/rnn_backend.h"
#include "gpu/options.h"

namespace recurra::gpu {

struct RnnPlan;

// One way to take the steps. Tiers share the reserve's layout, so each pass chooses its own.
struct Tier {
  recurra_gpu_tier id;
  const char* name;
  bool (*fits)(const RnnQuery&, const Options&);
  int64_t (*workspace_bytes)(const RnnQuery&, const RnnPlan&);
  void (*forward)(const RnnForward&, const RnnPlan&, Arena);
  void (*backward)(const RnnBackward&, const RnnPlan&, Arena);
};

// A lane is one direction of one layer. A wave is the lanes that are under way together: the two
// directions of a layer, or several one-way layers, each a chunk of time behind the one before.
struct RnnPlan {
  explicit RnnPlan(const RnnQuery& query);

  std::string describe() const;

  const recurra_context& context;
  Options options;
  const Tier& tier;
  int64_t chunk_steps;
  int64_t chunk_rows;  // the most in a chunk
  int lanes;           // in a wave
  int streams;
};

}  // namespace recurra::gpu
