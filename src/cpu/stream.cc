#include "cpu/stream.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <utility>

namespace recurra::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// A piece's inner outputs stay in cache, and it is long enough to pay for reading the weights.
constexpr int64_t kMostPieceRows = 768;
constexpr int64_t kMostPieceSteps = 256;

int64_t checked_batch_size(const Network& network, int64_t batch_size) {
  if (network.direction != RECURRA_FORWARD) {
    fail(RECURRA_BAD_VALUE, "a ", network.directions() == 2 ? "bidirectional" : "reverse",
         " model cannot stream: its reverse direction starts from the end of the sequence, which "
         "has not arrived; call the model on whole sequences");
  }
  if (batch_size < 0) {
    fail(RECURRA_BAD_VALUE, "batch_size is ", batch_size, "; expected 0 or more");
  }
  return batch_size;
}

// Some steps of a chunk, or a single step as a chunk, with time first.
Tensor time_major_piece(const Tensor& tensor, bool batch_major, Range steps) {
  if (!present(tensor)) return {};
  const bool is_chunk = tensor.rank == 3;
  const int batch_axis = is_chunk && !batch_major ? 1 : 0;
  const int step_axis = 1 - batch_axis;
  const int last_axis = tensor.rank - 1;
  return {.data = row_view(tensor).data + steps.begin * byte_stride(tensor, step_axis),
          .dtype = tensor.dtype,
          .rank = 3,
          .shape = {steps.size(), tensor.shape[batch_axis], tensor.shape[last_axis]},
          .strides = {tensor.strides[step_axis], tensor.strides[batch_axis],
                      tensor.strides[last_axis]}};
}

Tensor row_of(Tensor state, int64_t row) {
  if (!present(state) || row == RECURRA_ALL_ROWS) return state;
  return {.data = matrix_view(state).row(row).data,
          .dtype = state.dtype,
          .rank = 2,
          .shape = {state.shape[0], state.shape[2]},
          .strides = {state.strides[0], 1}};
}

}  // namespace

Stream::Stream(std::shared_ptr<const FrozenModel> model, int64_t batch_size,
               const recurra_context& context)
    : model_(std::move(model)),
      batch_size_(checked_batch_size(network(), batch_size)),
      kernels_(kernels_for(context)),
      workspace_bytes_(make_plans(context)),
      memory_(
          [&] {
            Arena counter;
            lay_out(counter);
            return counter.used();
          }(),
          OwnedMemory::Pages::kSmall) {
  Arena arena(memory_.data());
  lay_out(arena);
  reset(RECURRA_ALL_ROWS);
  // Starts the pool now, which allocates.
  if (plans_.back().plan.team.wanted > 1) run_team(plans_.back().plan.team, [](Worker&) {});
}

BatchShape Stream::shape(int64_t steps) const {
  return {.steps = steps, .batch_size = batch_size_, .rows = steps * batch_size_};
}

// Gives the workspace that serves them all.
int64_t Stream::make_plans(const recurra_context& context) {
  const int64_t most_steps =
      std::clamp<int64_t>(kMostPieceRows / std::max<int64_t>(batch_size_, 1), 1, kMostPieceSteps);
  int64_t bytes = 0;
  for (int64_t steps = 1; steps <= most_steps; steps *= 2) {
    const BatchShape piece = shape(steps);
    const RnnQuery query{network(), piece, RECURRA_PASS_INFERENCE, context, true};
    plans_.push_back({plan_rnn(query, this_machine(), kernels_.vector_bytes)});
    bytes = std::max(bytes, kernels_.rnn_workspace_bytes(query, plans_.back().plan));
  }
  return bytes;
}

// Each thread reads its part of a state before any step and writes it after the last, so the
// initial and final states can be the same memory.
void Stream::lay_out(Arena& arena) {
  const Dtype dtype = compute_type(network().dtype);
  const auto take_state = [&](int64_t width) {
    const int64_t extents[] = {network().num_layers, batch_size_, width};
    void* data = arena.take<std::byte>(extents[0], batch_size_, width, element_bytes(dtype));
    return recurra_dense_tensor(data, dtype, 3, extents);
  };
  inputs_.h_0 = outputs_.h_n = take_state(network().state_size());
  if (network().has_cell_state()) inputs_.c_0 = outputs_.c_n = take_state(network().hidden_size);
  lengths_ = recurra_dense_tensor(arena.take<int64_t>(batch_size_), RECURRA_INT64, 1, &batch_size_);
  workspace_ = arena.take<std::byte>(workspace_bytes_);
}

Stream::State Stream::state(int64_t row) const {
  if (row != RECURRA_ALL_ROWS && (row < 0 || row >= batch_size_)) {
    fail(RECURRA_BAD_VALUE, "row is ", row, "; expected 0 to ", batch_size_ - 1);
  }
  return {row_of(inputs_.h_0, row), row_of(inputs_.c_0, row)};
}

void Stream::reset(int64_t row) const {
  const auto [h, c] = state(row);
  for (const Tensor& tensor : {h, c}) {
    if (!present(tensor)) continue;
    const int64_t elements = tensor.shape[1] * (tensor.rank == 3 ? tensor.shape[2] : 1);
    for (int64_t layer = 0; layer < tensor.shape[0]; ++layer) {
      std::memset(matrix_view(tensor, layer).first.data, 0, elements * element_bytes(tensor.dtype));
    }
  }
}

void Stream::run(const recurra_stream_io& io, int64_t steps) {
  if (batch_size_ == 0) return;
  const bool ragged = present(io.lengths) || present(io.hold);
  inputs_.lengths = ragged ? lengths_ : Tensor{};
  const int64_t most_steps = int64_t{1} << (plans_.size() - 1);
  for (int64_t first = 0; first < steps; first += most_steps) {
    const Range piece{first, std::min(first + most_steps, steps)};
    inputs_.input = time_major_piece(io.input, io.batch_major, piece);
    outputs_.output = time_major_piece(io.output, io.batch_major, piece);
    if (ragged) set_lengths(io, steps, piece);
    run_piece(piece.size());
  }
}

void Stream::set_lengths(const recurra_stream_io& io, int64_t steps, Range piece) const {
  const RowView lengths = row_view(io.lengths);
  const RowView hold = row_view(io.hold);
  for (int64_t row = 0; row < batch_size_; ++row) {
    const bool held = hold && *hold.from(row).data != std::byte{0};
    const int64_t length = lengths ? lengths.integer(row) : steps;
    static_cast<int64_t*>(lengths_.data)[row] =
        held ? 0 : std::clamp<int64_t>(length - piece.begin, 0, piece.size());
  }
}

void Stream::run_piece(int64_t steps) {
  const RnnForward problem{
      {network(), shape(steps), inputs_}, outputs_, model_->weights(), earlier_steps_};
  auto& [planned, ledger] = plans_[std::bit_width(static_cast<uint64_t>(steps - 1))];
  if (planned.team.wanted == 1 || planned.team.exact) {
    kernels_.rnn_forward(problem, planned, Arena(workspace_));
  } else {
    RnnPlan plan = planned;
    if (!ledger.uses_team()) plan.team.wanted = 1;
    const Clock::time_point start = Clock::now();
    kernels_.rnn_forward(problem, plan, Arena(workspace_));
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start;
    ledger.record(elapsed.count(), static_cast<double>(steps));
  }
  earlier_steps_ += steps;
}

}  // namespace recurra::cpu
