#include "cpu/transducer_plan.h"

#include <algorithm>

#include "cpu/machine.h"

namespace recurra::cpu {
namespace {

// Rough cycles; they need only tell when another thread is worth waking.
constexpr double kCyclesPerThread = 20000;
constexpr double kLatticeNodeCycles = 100;
constexpr double kMultiplyAddsPerCycle = 16;

// A multiple of the sparse product's 64 steps of depth, and of every tile height.
constexpr int64_t kChunkRows = 192;

constexpr int64_t kBundleSize = 96;
// Rows at which a pass over weights that live beyond L2 is bound by arithmetic.
constexpr int64_t kFullRows = 24;
// Below these, packing the decoder's weights costs more than it saves.
constexpr int64_t kFewestPackedUtterances = 4;
constexpr int64_t kFewestPackedFrames = 16;

double real(int64_t count) { return static_cast<double>(count); }

// `forced` is the context's count of threads, or 0.
TeamSize team_for(double cycles, double useful_threads, int forced,
                  const recurra_context& context) {
  const int limit = thread_limit(context);
  if (forced > 0) return {std::min(forced, kMostThreads), limit, true};
  return {static_cast<int>(std::clamp(useful_threads, 1.0, real(limit))), limit, false, cycles};
}

LatticePlan plan_lattices(const LatticeBatch& batch, double node_cycles,
                          const recurra_context& context) {
  const int64_t frames = batch.batch_size * batch.frames;
  const int64_t nodes = batch.packed() ? batch.packed_rows : frames * batch.positions;
  const double cycles = real(nodes) * node_cycles;
  const TeamSize team = team_for(cycles, std::min(cycles / kCyclesPerThread, real(frames)),
                                 context.cpu_plan.batch_groups, context);
  const int64_t chunk = context.cpu_plan.chunk_rows > 0 ? context.cpu_plan.chunk_rows : kChunkRows;
  return {team.wanted, team, std::clamp<int64_t>(nodes, 1, chunk)};
}

}  // namespace

LatticePlan plan_for(const JointProblem& problem, const recurra_context& context) {
  return plan_lattices(problem.batch, 10 + real(joint_width(problem.joint)) / 4, context);
}

LatticePlan plan_for(const RnntProblem& problem, const recurra_context& context) {
  const double width = problem.fused() ? real(joint_width(problem.inputs.joint)) : 0;
  const double logit_cycles = 1 + width / kMultiplyAddsPerCycle;
  return plan_lattices(
      problem.batch, kLatticeNodeCycles + real(problem.targets.vocabulary) * logit_cycles, context);
}

DecoderPlan plan_for(const DecoderProblem& problem, const recurra_context& context) {
  const recurra_cpu_plan& forced = context.cpu_plan;
  double weights = real(problem.width) * real(problem.vocabulary + problem.predictor_width());
  if (problem.rnn) {
    weights += real(problem.rnn->num_layers * problem.rnn->gate_rows()) *
               real(problem.rnn->widest_input() + problem.rnn->state_size());
  }
  const double l2_shares =
      weights * real(element_bytes(compute_type(problem.dtype))) / real(this_machine().l2_bytes);
  const int64_t rows_each = l2_shares < 1 ? 1 : kFullRows;
  const bool splits_batch =
      forced.batch_groups > 1 ||
      (forced.unit_slices <= 1 && problem.batch_size >= rows_each * thread_limit(context));
  // Threads that split a product meet several times a token, so each needs a good share of it.
  const double frame_cycles = real(problem.batch_size) * weights / kMultiplyAddsPerCycle;
  const double cycles = frame_cycles * real(problem.frames);
  const double useful = splits_batch ? cycles / kCyclesPerThread
                                     : std::max(frame_cycles / kCyclesPerThread, 4 * l2_shares);
  const TeamSize team =
      team_for(cycles, useful, std::max(forced.batch_groups, forced.unit_slices), context);
  const int64_t share =
      splits_batch ? ceil_div(problem.batch_size, team.wanted) : problem.batch_size;
  const bool few =
      problem.batch_size < kFewestPackedUtterances || problem.frames < kFewestPackedFrames;
  return {.team = team,
          .splits_batch = splits_batch,
          .bundle_size = std::clamp<int64_t>(
              share, 1, forced.bundle_size > 0 ? forced.bundle_size : kBundleSize),
          .weights_in_place = forced.weights == RECURRA_WEIGHTS_AUTO
                                  ? few
                                  : forced.weights == RECURRA_WEIGHTS_IN_PLACE};
}

}  // namespace recurra::cpu
