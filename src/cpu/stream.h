// A frozen model, the state of a batch, and the plans and memory for stepping it.
#pragma once

#include <memory>
#include <vector>

#include "cpu/frozen.h"
#include "cpu/kernels.h"
#include "cpu/team_ledger.h"
#include "recurra/frozen.h"

namespace recurra::cpu {

class Stream {
 public:
  Stream(std::shared_ptr<const FrozenModel> model, int64_t batch_size,
         const recurra_context& context);

  const Network& network() const { return model_->network(); }
  int64_t batch_size() const { return batch_size_; }

  // `io` has been checked, and has `steps` steps.
  void run(const recurra_stream_io& io, int64_t steps);

  struct State {
    Tensor h, c;
  };
  State state(int64_t row) const;
  void reset(int64_t row) const;

 private:
  struct PiecePlan {
    RnnPlan plan;
    TeamLedger ledger;
  };

  BatchShape shape(int64_t steps) const;
  int64_t make_plans(const recurra_context& context);
  void lay_out(Arena& arena);
  void set_lengths(const recurra_stream_io& io, int64_t steps, Range piece) const;
  void run_piece(int64_t steps);

  std::shared_ptr<const FrozenModel> model_;
  int64_t batch_size_;
  const Kernels& kernels_;
  // For at most 1, 2, 4, ... steps. A longer chunk goes through the last in pieces.
  std::vector<PiecePlan> plans_;
  int64_t workspace_bytes_;
  std::byte* workspace_ = nullptr;
  Tensor lengths_{};
  recurra_rnn_inputs inputs_{};
  recurra_rnn_outputs outputs_{};
  int64_t earlier_steps_ = 0;
  OwnedMemory memory_;
};

}  // namespace recurra::cpu
