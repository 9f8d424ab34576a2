// This instruction set's entry points.
#include "cpu/kernels.h"
#include "cpu/kernels/forward_weights.h"
#include "cpu/kernels/rnn.h"
#include "cpu/kernels/rows.h"
#include "cpu/kernels/simd.h"

#define RECURRA_QUOTE(name) #name
#define RECURRA_NAME_OF(name) RECURRA_QUOTE(name)

namespace recurra::cpu::RECURRA_ISA {
namespace {

double multiply_add_burst() {
  constexpr int kChains = kRegisters * 3 / 4;
  constexpr int kRounds = 1'000'000;
  Vector<float> sums[kChains];
  for (int chain = 0; chain < kChains; ++chain) sums[chain] = broadcast(static_cast<float>(chain));
  const Vector<float> half = in_register(broadcast(0.5F));
  for (int round = 0; round < kRounds; ++round) {
    RECURRA_UNROLL
    for (Vector<float>& sum : sums) sum = sum * half + half;
  }
  // Each chain has converged to 1. Counting them this way keeps the loop from being removed.
  Vector<float> total{};
  for (const Vector<float>& sum : sums) total += sum;
  return 2.0 * kRounds * kLanes<float> * total[0];
}

int64_t rnn_workspace_bytes(const RnnQuery& query, const RnnPlan& plan) {
  return with_compute_type(query.network.dtype, [&]<class T>(T) {
    return query.pass == RECURRA_PASS_BACKWARD ? BackwardPass<T>::workspace_bytes(query, plan)
                                               : ForwardPass<T>::workspace_bytes(query, plan);
  });
}

template <template <class> class Pass, class Problem>
void run_rnn(const Problem& problem, const RnnPlan& plan, Arena arena) {
  with_compute_type(problem.network.dtype, [&]<class T>(T) { Pass<T>::run(problem, plan, arena); });
}

int64_t rnn_frozen_bytes(const Network& network) {
  return with_compute_type(network.dtype,
                           [&]<class T>(T) { return FrozenWeights<T>::bytes(network); });
}

void rnn_freeze(const Network& network, const recurra_rnn_weights* weights, std::byte* target) {
  with_compute_type(network.dtype,
                    [&]<class T>(T) { FrozenWeights<T>::pack(network, weights, target); });
}

}  // namespace

extern const TransducerBackend kTransducer;

extern constinit const Kernels kKernels{
    .name = RECURRA_NAME_OF(RECURRA_ISA),
    .vector_bytes = kVectorBytes,
    .multiply_add_burst = multiply_add_burst,
    .rnn_workspace_bytes = rnn_workspace_bytes,
    .rnn_forward = run_rnn<ForwardPass, RnnForward>,
    .rnn_backward = run_rnn<BackwardPass, RnnBackward>,
    .rnn_frozen_bytes = rnn_frozen_bytes,
    .rnn_freeze = rnn_freeze,
    .transducer = &kTransducer,
};

}  // namespace recurra::cpu::RECURRA_ISA
