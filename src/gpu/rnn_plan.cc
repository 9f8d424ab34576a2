#include "gpu/rnn_plan.h"

#include <algorithm>
#include <array>

#include "gpu/session.h"
#include "gpu/steps/tier.h"

namespace recurra::gpu {
namespace {

// The most preferred first. The last fits everything.
constexpr std::array kTiers{&steps::kTier};

const Tier& choose_tier(const RnnQuery& query, const Options& options) {
  const recurra_gpu_tier forced = options.forced.tier;
  for (const Tier* tier : kTiers) {
    if ((forced == RECURRA_TIER_AUTO || forced == tier->id) && tier->fits(query, options))
      return *tier;
  }
  fail(RECURRA_UNSUPPORTED, "gpu_plan.tier is ", forced, ", which does not fit this network on ",
       options.device.name);
}

bool stacks_one_way(const Network& network) {
  return network.directions() == 1 && network.num_layers > 1;
}

int64_t choose_chunk_steps(const RnnQuery& query, const Options& options) {
  // A product of this size fills a GPU, and its float32 result takes at most 64 MiB.
  constexpr int64_t kMostRows = 8192;
  constexpr int64_t kMostSums = int64_t{1} << 24U;
  // A stack overlaps for most of 8 chunks. A chunk adds about 4 launches to its steps' 2 each.
  constexpr int64_t kStackChunks = 8;
  constexpr int64_t kLeastStackSteps = 16;

  const BatchShape& shape = query.shape;
  int64_t rows = std::min(kMostRows, kMostSums / query.network.gate_rows());
  if (stacks_one_way(query.network)) {
    const int64_t steps =
        std::clamp(ceil_div(shape.steps, kStackChunks), kLeastStackSteps, kMostRows);
    rows = std::min(rows, steps * std::min(shape.batch_size, kMostRows));
  }
  return std::clamp<int64_t>(shape.steps, 1, options.parts_in_chunk(rows, shape.batch_size));
}

int choose_lanes(const RnnQuery& query, int64_t chunk_steps) {
  const Network& network = query.network;
  if (!stacks_one_way(network)) return static_cast<int>(network.directions());
  const int64_t chunks = ceil_div(query.shape.steps, chunk_steps);
  return static_cast<int>(
      std::clamp<int64_t>(std::min(chunks, network.num_layers), 1, kMostStreams));
}

int choose_streams(const RnnQuery& query, const Options& options, int lanes) {
  constexpr int64_t kLeastSteps = 4;  // below which the events cost more launches than overlap
  const int forced = options.forced.streams;
  if (forced > 0) return std::min(forced, lanes);
  return query.shape.steps < kLeastSteps ? 1 : lanes;
}

}  // namespace

RnnPlan::RnnPlan(const RnnQuery& query)
    : context(query.context),
      options(query.context, query.shape.device, query.network.dtype),
      tier(choose_tier(query, options)),
      chunk_steps(choose_chunk_steps(query, options)),
      chunk_rows(std::min(checked_product(chunk_steps, query.shape.batch_size), query.shape.rows)),
      lanes(choose_lanes(query, chunk_steps)),
      streams(choose_streams(query, options, lanes)) {}

std::string RnnPlan::describe() const {
  return join(tier.name, ", ", options.describe(), ", chunks of ", chunk_steps, " steps, ", lanes,
              " lanes on ", streams, " streams");
}

}  // namespace recurra::gpu
