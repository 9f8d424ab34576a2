#include "gpu/kernels/sequences.h"

#include <array>

#include "gpu/kernels/elements.h"

namespace recurra::gpu {
namespace {

// Finds the Place of a row of a padded batch.
struct PaddedRows {
  int64_t first_step, batch_size;

  RECURRA_DEVICE Place place(int64_t row) const {
    const int64_t step = first_step + row / batch_size;
    return {step, step, row % batch_size};
  }
};

// The same for a packed batch. Its sizes are in host memory, and travel as launch arguments: a copy
// would wait for the stream, and a graph would read them again after they were freed.
struct PackedRows {
  static constexpr int kMostSteps = 256;
  int64_t first_step;
  int steps;
  std::array<int64_t, kMostSteps> starts;

  RECURRA_DEVICE Place place(int64_t row) const {
    const int64_t wanted = starts[0] + row;
    int found = 0;
    for (int jump = kMostSteps / 2; jump > 0; jump /= 2) {
      if (found + jump < steps && starts[found + jump] <= wanted) found += jump;
    }
    return {first_step + found, starts[found], wanted - starts[found]};
  }
};

template <class T, class Rows>
struct MoveRows {
  RowMove move;
  Lengths lengths;
  int64_t count;
  Rows rows;

  RECURRA_DEVICE void operator()() const {
    for_each_element(count, move.width, [&](int64_t row, int64_t column) {
      const Place place = rows.place(row);
      T value = 0;
      if (place.step < lengths.of(place.sequence)) {
        value = load<T>(move.first.row(place), column) + load<T>(move.second.row(place), column);
        value = move.dropout.apply(place, column, value);
      }
      store(move.target.row(place), column, value);
    });
  }
};

template <class Rows>
void launch_move(Stream stream, const Timeline& timeline, Range steps, const RowMove& move,
                 const Rows& rows) {
  const int64_t count = timeline.rows(steps).size();
  if (count == 0 || move.width == 0) return;
  with_compute_type(move.target.first.dtype, [&](auto zero) {
    launch(stream, element_grid(count, move.width),
           MoveRows<decltype(zero), Rows>{move, timeline.lengths(), count, rows});
  });
}

}  // namespace

void move_rows(Stream stream, const Timeline& timeline, Range steps, const RowMove& move) {
  if (!timeline.shape().packed) {
    return launch_move(stream, timeline, steps, move,
                       PaddedRows{steps.begin, timeline.shape().batch_size});
  }
  for (int64_t first = steps.begin; first < steps.end; first += PackedRows::kMostSteps) {
    const Range part{first, std::min(first + PackedRows::kMostSteps, steps.end)};
    PackedRows rows{first, static_cast<int>(part.size())};
    for (int step = 0; step < rows.steps; ++step)
      rows.starts[step] = timeline.first_row(first + step);
    launch_move(stream, timeline, part, move, rows);
  }
}

Timeline::Timeline(const RnnProblem& problem)
    : shape_(problem.shape), lengths_{row_view(problem.inputs.lengths), problem.shape.steps} {
  if (!shape_.packed) return;
  const RowView sizes = row_view(problem.inputs.batch_sizes);
  packed_starts_.resize(shape_.steps + 1);
  for (int64_t index = 0; index < shape_.steps; ++index) {
    packed_starts_[index + 1] = packed_starts_[index] + sizes.integer(index);
  }
}

int64_t Timeline::first_row(int64_t step_index) const {
  return shape_.packed ? packed_starts_[step_index] : step_index * shape_.batch_size;
}

Step Timeline::step(int64_t index) const {
  if (index < 0 || index >= shape_.steps) return {};
  return {index, shape_.packed ? first_row(index) : index, rows({index, index + 1}).size()};
}

SequenceView Timeline::view(const Matrix& matrix, int64_t first_step) const {
  return {matrix.view().row(-first_row(first_step)),
          shape_.packed ? matrix.row_bytes : shape_.batch_size * matrix.row_bytes,
          matrix.row_bytes};
}

MatrixView Timeline::as_matrix(const SequenceView& sequences, Range steps) const {
  if (lengths_.given) return {};
  const RowView first = sequences.row(step(steps.begin).place(0));
  if (shape_.packed || shape_.batch_size == 1) return {first, sequences.outer_stride};
  const bool even =
      steps.size() == 1 || sequences.outer_stride == shape_.batch_size * sequences.sequence_stride;
  return even ? MatrixView{first, sequences.sequence_stride} : MatrixView{};
}

}  // namespace recurra::gpu
