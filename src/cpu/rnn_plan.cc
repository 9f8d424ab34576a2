#include "cpu/rnn_plan.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace recurra::cpu {
namespace {

// Costs in cycles, and rates in bytes a cycle for one core. They need only rank the plans.
constexpr double kWakeCycles = 12000;
constexpr double kBarrierCycles = 1400;
constexpr double kSharedLineCycles = 12;  // for each line that another core wrote
constexpr double kGateVectorCycles = 8;
constexpr double kL1Rate = 64;
constexpr double kL2Rate = 30;
constexpr double kOuterRate = 16;
constexpr double kSharedOuterRate = 128;  // for all cores together

// Rows enough that a pass over weights which live beyond L2 is bound by arithmetic, and few enough
// that their sums stay near the core. Both are multiples of every tile height in use.
constexpr int64_t kBundleSize = 96;
constexpr int64_t kForwardChunkRows = 96;
constexpr int64_t kBackwardChunkRows = 192;

// Stages fill quickly only if there are many chunks.
int64_t staged_chunk_rows(const BatchShape& shape) {
  constexpr int64_t kLeast = kForwardChunkRows / 4;
  return std::clamp(shape.rows / 16 / kLeast * kLeast, kLeast, kForwardChunkRows);
}

struct Split {
  int groups = 1;
  int slices = 1;
  int stages = 1;
};

class CostModel {
 public:
  CostModel(const RnnQuery& query, const Machine& machine, int vector_bytes)
      : network_(query.network),
        shape_(query.shape),
        machine_(machine),
        backward_(query.pass == RECURRA_PASS_BACKWARD),
        element_(static_cast<double>(element_bytes(compute_type(network_.dtype)))),
        lanes_(vector_bytes / element_),
        blocks_(ceil_div(network_.hidden_size * static_cast<int64_t>(element_), kLineBytes)) {}

  int64_t unit_blocks() const { return blocks_; }

  // The time of the busiest thread, for a typical layer, times the layers that it takes.
  double cycles(const Split& split, int threads) const {
    const auto [groups, slices, stages] = split;
    const auto real = [](int64_t count) { return static_cast<double>(count); };
    const double sequences = real(ceil_div(shape_.batch_size, groups));
    const double gate_rows =
        real(ceil_div(blocks_, slices) * network_.gates()) * kLineBytes / element_;
    const double recurrent = gate_rows * real(network_.state_size());
    const double hoisted = gate_rows * real(network_.widest_input());
    const double macs_per_cycle = 2 * lanes_;
    const double outer_rate = std::min(kOuterRate, kSharedOuterRate / threads);

    double step =
        std::max(sequences * recurrent / macs_per_cycle, sweep_cycles(recurrent, outer_rate));
    step += sequences * (backward_ ? 2 * hoisted + recurrent : hoisted) / macs_per_cycle;
    step += sequences * gate_rows / lanes_ * kGateVectorCycles;
    if (slices > 1) {
      const double exchanged = real(backward_ ? network_.gate_rows() : network_.state_size());
      step += kBarrierCycles * std::log2(slices) + sequences * exchanged * element_ / kLineBytes *
                                                       kSharedLineCycles * (slices - 1) / slices;
    }
    // Each group reads the weights and writes a packed copy. Backward also
    // writes their gradient, and adds up the groups' gradients.
    const double passes = 2 + (backward_ ? (groups > 1 ? 4 : 1) : 0);
    const double layer =
        real(shape_.steps) * step + passes * sweep_cycles(recurrent + hoisted, outer_rate);
    const int64_t turns = ceil_div(network_.directions() * groups * slices * stages, threads);
    double total = real(ceil_div(network_.num_layers, stages) * turns) * layer;
    if (stages > 1) {
      // Each stage starts a chunk late, and fetches its input from another core.
      const double chunks =
          std::max(real(shape_.rows) / std::max(real(staged_chunk_rows(shape_)), sequences), 1.0);
      total += (stages - 1) * layer / chunks;
      total += real(shape_.rows) * real(network_.state_size()) * element_ / kLineBytes *
               kSharedLineCycles;
    }
    return total + (threads > 1 ? kWakeCycles : 0);
  }

 private:
  double sweep_cycles(double elements, double outer_rate) const {
    const double bytes = elements * element_;
    const double in_l1 = std::min(bytes, static_cast<double>(machine_.l1_bytes));
    const double in_l2 = std::min(bytes, static_cast<double>(machine_.l2_bytes));
    return in_l1 / kL1Rate + (in_l2 - in_l1) / kL2Rate + (bytes - in_l2) / outer_rate;
  }

  const Network& network_;
  const BatchShape& shape_;
  const Machine& machine_;
  bool backward_;
  double element_;
  double lanes_;
  int64_t blocks_;
};

void check_overrides(const recurra_cpu_plan& forced) {
  const auto check = [](const char* field, int value, int most) {
    if (value >= 0 && value <= most) return;
    fail(RECURRA_BAD_VALUE, "cpu_plan.", field, " is ", value, "; expected 0 to ", most);
  };
  check("batch_groups", forced.batch_groups, kMostThreads);
  check("unit_slices", forced.unit_slices, kMostThreads);
  check("layer_stages", forced.layer_stages, kMostThreads);
  check("bundle_size", forced.bundle_size, INT32_MAX);
  check("chunk_rows", forced.chunk_rows, INT32_MAX);
  check("weights", forced.weights, RECURRA_WEIGHTS_IN_PLACE);
}

// Each group packs its own copy of a layer's weights, and in backward has its own gradient too.
int64_t groups_that_fit(const RnnQuery& query) {
  constexpr int64_t kMostExtraBytes = 64 << 20;
  if (query.frozen) return kMostThreads;
  const Network& network = query.network;
  const int64_t copies = network.directions() * (query.pass == RECURRA_PASS_BACKWARD ? 2 : 1);
  return 1 + kMostExtraBytes /
                 (copies * network.gate_rows() * (network.widest_input() + network.state_size()) *
                  element_bytes(compute_type(network.dtype)));
}

void adopt(RnnPlan& plan, const Split& split, int threads) {
  plan.batch_groups = split.groups;
  plan.unit_slices = split.slices;
  plan.layer_stages = split.stages;
  plan.team.wanted = threads;
}

void share_out(RnnPlan& plan, const RnnQuery& query, const CostModel& model) {
  const recurra_cpu_plan& forced = query.context.cpu_plan;
  const int threads = plan.team.pool;
  const auto most_stages = static_cast<int>(plan.directions > 1 ? 1 : query.network.num_layers);
  plan.team.exact = forced.batch_groups > 0 || forced.unit_slices > 0 || forced.layer_stages > 0;
  if (plan.team.exact) {
    const Split split{
        std::max(forced.batch_groups, 1), std::max(forced.unit_slices, 1),
        forced.batch_groups > 1 ? 1 : std::clamp(forced.layer_stages, 1, most_stages)};
    return adopt(plan, split,
                 std::min(plan.directions * split.groups * split.slices * split.stages, threads));
  }

  adopt(plan, {}, 1);
  double best = model.cycles({}, 1);
  plan.team.cycles_alone = best;
  const auto consider = [&](Split split, int crews) {
    const auto most = static_cast<int>(std::min<int64_t>(threads / crews, model.unit_blocks()));
    for (split.slices = most; split.slices > 0; split.slices /= 2) {
      const double cycles = model.cycles(split, crews * split.slices);
      if (cycles >= best) continue;
      best = cycles;
      adopt(plan, split, crews * split.slices);
    }
  };
  // Directions that take turns each have all the caches, and can use an odd number of threads.
  for (int side_by_side = plan.directions; side_by_side > 0; --side_by_side) {
    const int64_t most_groups =
        std::min<int64_t>({threads / side_by_side, query.shape.batch_size, groups_that_fit(query)});
    for (int groups = 1; groups <= most_groups; ++groups)
      consider({.groups = groups}, side_by_side * groups);
  }
  for (int stages = 2; stages <= std::min(threads, most_stages); ++stages)
    consider({.stages = stages}, stages);
}

// Packing costs about as much as multiplying a dozen rows. Backward without it, each pass over the
// weights is a little slower. Forward, each sum ends with a reduction across a vector, which
// matters less the longer the sum.
bool reads_weights_in_place(const RnnQuery& query, int groups) {
  if (query.context.cpu_plan.weights != RECURRA_WEIGHTS_AUTO) {
    return query.context.cpu_plan.weights == RECURRA_WEIGHTS_IN_PLACE;
  }
  const int64_t rows = query.shape.rows / groups;
  if (query.pass == RECURRA_PASS_BACKWARD)
    return rows <= (query.shape.steps > 1 ? 12 : kBundleSize);
  return rows <= 4 + std::max(query.network.state_size(), query.network.widest_input()) / 32;
}

}  // namespace

RnnPlan plan_rnn(const RnnQuery& query, const Machine& machine, int vector_bytes) {
  const recurra_cpu_plan& forced = query.context.cpu_plan;
  check_overrides(forced);
  RnnPlan plan{.directions = static_cast<int>(query.network.directions()),
               .team = {.pool = thread_limit(query.context)}};
  share_out(plan, query, CostModel(query, machine, vector_bytes));

  const int64_t sequences =
      std::max<int64_t>(ceil_div(query.shape.batch_size, plan.batch_groups), 1);
  const int64_t bundles =
      ceil_div(sequences, forced.bundle_size > 0 ? forced.bundle_size : kBundleSize);
  plan.bundle_size = ceil_div(sequences, bundles);
  const int64_t usual =
      query.pass == RECURRA_PASS_BACKWARD ? kBackwardChunkRows : kForwardChunkRows;
  const int64_t planned = plan.layer_stages > 1 ? staged_chunk_rows(query.shape) : usual;
  const int64_t chunk_rows = forced.chunk_rows > 0 ? forced.chunk_rows : planned;
  plan.chunk_rows = std::max(std::min(chunk_rows, query.shape.rows), plan.bundle_size);
  plan.weights_in_place = reads_weights_in_place(query, plan.batch_groups);
  return plan;
}

std::string describe(const RnnPlan& plan) {
  return join("threads ", plan.team.wanted, " (directions ", plan.directions, ", batch groups ",
              plan.batch_groups, ", unit slices ", plan.unit_slices, ", layer stages ",
              plan.layer_stages, "), bundles of ", plan.bundle_size, ", chunks of ",
              plan.chunk_rows, " rows, weights ", plan.weights_in_place ? "in place" : "packed");
}

}  // namespace recurra::cpu
