#include "cpu/backend.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "cpu/kernels.h"
#include "cpu/team.h"

namespace recurra::cpu {
namespace {

// A query with its kernels and its plan.
struct Planned {
  explicit Planned(const RnnQuery& query)
      : query(query),
        kernels(kernels_for(query.context)),
        plan(plan_rnn(query, this_machine(), kernels.vector_bytes)) {}

  int64_t workspace_bytes() const { return kernels.rnn_workspace_bytes(query, plan); }
  Arena workspace() const { return Arena::of(query.context, workspace_bytes()); }

  RnnQuery query;
  const Kernels& kernels;
  RnnPlan plan;
};

int64_t workspace_bytes(const RnnQuery& query) { return Planned(query).workspace_bytes(); }

std::string describe_plan(const RnnQuery& query) {
  const Planned call(query);
  return join(call.kernels.name, ", ", describe(call.plan));
}

void forward(const RnnForward& problem, const recurra_context& context) {
  const bool frozen = problem.frozen_weights != nullptr;
  const Planned call({problem.network, problem.shape, problem.pass(), context, frozen});
  call.kernels.rnn_forward(problem, call.plan, call.workspace());
}

void backward(const RnnBackward& problem, const recurra_context& context) {
  const Planned call({problem.network, problem.shape, RECURRA_PASS_BACKWARD, context});
  call.kernels.rnn_backward(problem, call.plan, call.workspace());
}

}  // namespace

const RnnBackend& rnn_backend() {
  static constexpr RnnBackend kBackend{workspace_bytes, describe_plan, forward, backward};
  return kBackend;
}

int default_threads() { return thread_limit({}); }

double peak_gflops(const recurra_context& context) {
  using Clock = std::chrono::steady_clock;
  const Kernels& kernels = kernels_for(context);
  const int threads = thread_limit(context);
  double best = 0;
  for (const auto end = Clock::now() + std::chrono::milliseconds(100); Clock::now() < end;) {
    std::atomic<double> operations = 0;
    const auto start = Clock::now();
    run_team({threads, threads}, [&](Worker&) { operations += kernels.multiply_add_burst(); });
    const std::chrono::duration<double, std::nano> elapsed = Clock::now() - start;
    best = std::max(best, operations / elapsed.count());
  }
  return best;
}

}  // namespace recurra::cpu
