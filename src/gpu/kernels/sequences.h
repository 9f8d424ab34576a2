// Where the steps of a batch are, and the moving of their rows.
//
// All sequences take the same step together, so a reverse direction starts at the last step of the
// batch, and each sequence waits with its initial state until its own last step comes.
#pragma once

#include <cstdint>
#include <vector>

#include "core/rnn_problem.h"
#include "gpu/session.h"
#include "maths/dropout.h"

namespace recurra::gpu {

// One step of the batch. Before the first and after the last, it has no rows.
struct Step {
  int64_t index = 0;
  int64_t outer = 0;  // as in Place
  int64_t rows = 0;

  constexpr Place place(int64_t sequence) const { return {index, outer, sequence}; }
};

// The lengths in device memory, which nothing has checked.
struct Lengths {
  RowView given;
  int64_t steps;

  constexpr bool is_sound(int64_t sequence) const {
    return !given || (given.integer(sequence) >= 0 && given.integer(sequence) <= steps);
  }
  // A sequence with an unsound length takes every step, to fill its results with NaN.
  constexpr int64_t of(int64_t sequence) const {
    return given && is_sound(sequence) ? given.integer(sequence) : steps;
  }
};

// The dropout after one layer.
struct LayerDropout {
  RowView seeds;  // absent for none
  maths::Dropout mask{0};
  int64_t layer = 0;

  static LayerDropout after(const RnnProblem& problem, int64_t layer) {
    if (!problem.drops_output_of(layer)) return {};
    return {row_view(problem.inputs.dropout_seeds), maths::Dropout(problem.network.dropout), layer};
  }

  template <class T>
  RECURRA_INLINE T apply(const Place& place, int64_t feature, T value) const {
    if (!seeds) return value;
    const uint64_t key = maths::step_key(seeds.integer(place.sequence), layer, place.step);
    return value *
           (mask.keeps(key, static_cast<uint32_t>(feature)) ? static_cast<T>(mask.scale()) : 0);
  }
};

// The host's view of a batch. Workspace matrices hold its rows step by step, as a packed batch
// does.
class Timeline {
 public:
  explicit Timeline(const RnnProblem& problem);

  const BatchShape& shape() const { return shape_; }
  const Lengths& lengths() const { return lengths_; }
  Step step(int64_t index) const;
  int64_t first_row(int64_t step_index) const;
  Range rows(Range steps) const { return {first_row(steps.begin), first_row(steps.end)}; }

  // Addresses by Place a matrix whose rows are those from `first_step` on.
  SequenceView view(const Matrix& matrix, int64_t first_step = 0) const;
  // The rows of `steps` as one matrix; absent if they are not evenly spaced, or hold padding.
  MatrixView as_matrix(const SequenceView& sequences, Range steps) const;

 private:
  const BatchShape& shape_;
  Lengths lengths_;
  std::vector<int64_t> packed_starts_;
};

// target = dropout(first + second), and 0 in the padding, which is not read.
struct RowMove {
  SequenceView first, second, target;
  int64_t width;
  LayerDropout dropout;
};

void move_rows(Stream stream, const Timeline& timeline, Range steps, const RowMove& move);

}  // namespace recurra::gpu
