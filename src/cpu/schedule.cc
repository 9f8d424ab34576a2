#include "cpu/schedule.h"

#include <cstring>

namespace recurra::cpu {

Chunk Bundle::chunk_from(int64_t first_turn, int64_t most_rows) const {
  Chunk chunk{{first_turn, first_turn}};
  while (chunk.turns.end < turns() && chunk.rows + running(chunk.turns.end) <= most_rows) {
    chunk.rows += running(chunk.turns.end++);
  }
  return chunk;
}

Chunk Bundle::chunk_until(int64_t end_turn, int64_t most_rows) const {
  Chunk chunk{{end_turn, end_turn}};
  while (chunk.turns.begin > 0 && chunk.rows + running(chunk.turns.begin - 1) <= most_rows) {
    chunk.rows += running(--chunk.turns.begin);
  }
  return chunk;
}

Schedule::Schedule(Arena& arena, const BatchShape& shape, int groups)
    : shape_(shape),
      groups_(groups),
      sorted_(arena.take<Sequence>(shape.batch_size)),
      step_rows_(shape.packed ? arena.take<int64_t>(shape.steps) : nullptr) {}

void Schedule::fill(const RnnProblem& problem) {
  resets_ = problem.view(problem.inputs.resets);
  const RowView lengths = row_view(problem.inputs.lengths);
  for (int64_t index = 0; index < shape_.batch_size; ++index) {
    sorted_[index] = {index, lengths ? lengths.integer(index) : shape_.steps};
  }
  if (lengths) {
    std::sort(sorted_, sorted_ + shape_.batch_size, [](const Sequence& a, const Sequence& b) {
      return a.length != b.length ? a.length > b.length : a.index < b.index;
    });
  }
  if (shape_.packed) {
    const RowView sizes = row_view(problem.inputs.batch_sizes);
    int64_t running = shape_.batch_size;
    for (int64_t step = 0, row = 0; step < shape_.steps; ++step, row += running) {
      step_rows_[step] = row;
      while (running > sizes.integer(step)) sorted_[--running].length = step;
    }
  }
  ragged_ = shape_.batch_size > 0 && sorted_[0].length != sorted_[shape_.batch_size - 1].length;
}

// Sequences of one length are cut into runs, which keeps neighbours in memory together. Others are
// dealt back and forth (0 1 1 0 0 1 ...), which evens out the groups' work.
int64_t Schedule::copy_members(int group, Range ranks, Sequence* members) const {
  const Range run = Range{0, shape_.batch_size}.part(group, groups_);
  int64_t count = 0;
  for (int64_t rank = ranks.begin; rank < ranks.end; ++rank) {
    const int64_t dealt = rank * groups_ + (rank % 2 == 0 ? group : groups_ - 1 - group);
    const int64_t position = ragged_ ? dealt : run.begin + rank;
    if (position >= (ragged_ ? shape_.batch_size : run.end)) break;
    members[count++] = sorted_[position];
  }
  return count;
}

void Schedule::clear_padding(const SequenceView& view, int64_t width, int part, int parts) const {
  if (!view || shape_.packed || width == 0) return;
  const auto row_bytes = static_cast<size_t>(width * element_bytes(view.first.dtype));
  for (int64_t rank = shape_.batch_size - 1 - part; rank >= 0; rank -= parts) {
    const auto [sequence, length] = sorted_[rank];
    if (length == shape_.steps) return;
    for (int64_t step = length; step < shape_.steps; ++step) {
      std::memset(view.row({step, step, sequence}).data, 0, row_bytes);
    }
  }
}

}  // namespace recurra::cpu
