// What forward and backward share: a lane's weights, input and steps, and the order of the lanes.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "gpu/kernels/matrices.h"
#include "gpu/kernels/sequences.h"
#include "gpu/products.h"
#include "gpu/rnn_plan.h"
#include "gpu/steps/cells.h"

namespace recurra::gpu::steps {

// Cuts a lane's matrices from the workspace.
struct LaneSizes {
  LaneSizes(const Network& network, const BatchShape& shape, const RnnPlan& plan)
      : network(network),
        options(plan.options),
        batch_size(shape.batch_size),
        step_rows(whole_rows(plan.options, shape.batch_size)),
        chunk_rows(plan.chunk_rows) {}

  Matrix operands(Arena& arena, int64_t rows, int64_t columns) const {
    return Matrix::take(arena, options.operand_type, rows, columns);
  }
  Matrix sums(Arena& arena, int64_t rows, int64_t columns) const {
    return Matrix::take(arena, options.sum_type, rows, columns);
  }
  int64_t if_projects(int64_t rows) const { return network.projects() ? rows : 0; }

  const Network& network;
  const Options& options;
  int64_t batch_size;
  int64_t step_rows;  // with room for a step's product to round its rows up
  int64_t chunk_rows;
};

// A lane's three weight matrices, or their gradients.
struct WeightMatrices {
  Matrix input, hidden, projection;

  static WeightMatrices take(Arena& arena, const Network& net, Dtype dtype) {
    return {Matrix::take(arena, dtype, net.gate_rows(), net.widest_input()),
            Matrix::take(arena, dtype, net.gate_rows(), net.state_size()),
            Matrix::take(arena, dtype, net.projection_size, net.hidden_size)};
  }

  // For these tensors: in place where they can be, and without rows where they are absent.
  WeightMatrices of(const recurra_rnn_weights& tensors) const {
    const auto holding = [](const Matrix& spare, const Tensor& tensor) {
      if (!present(tensor)) return spare.top(0);
      return spare.left(tensor.shape[1]).or_in_place(matrix_view(tensor));
    };
    return {holding(input, tensors.weight_ih), holding(hidden, tensors.weight_hh),
            holding(projection, tensors.weight_hr)};
  }
};

// One direction of one layer, and the stream that it runs on.
struct LanePlace {
  const RnnProblem& problem;
  const RnnPlan& plan;
  const Timeline& timeline;
  Products products;
  int64_t layer;
  int64_t direction;

  int64_t entry() const { return problem.entry(layer, direction); }
  bool reverse() const { return problem.network.runs_backwards(direction); }

  Turn turn(int64_t step) const {
    const int64_t onward = reverse() ? -1 : 1;
    return {timeline.step(step - onward),        timeline.step(step),
            timeline.step(step + onward),        timeline.lengths(),
            problem.view(problem.inputs.resets), reverse()};
  }

  // Of a step's product.
  int64_t product_rows(const Turn& turn) const { return whole_rows(plan.options, turn.now.rows); }

  // The layer's input for a chunk, as the operand of a product: in place, or else put in `spare`.
  Matrix input_rows(const SequenceView& input, Range steps, const Matrix& spare) const {
    const int64_t width = problem.network.layer_input_size(layer);
    const Matrix rows = spare.top(timeline.rows(steps).size()).left(width);
    const LayerDropout dropout = LayerDropout::after(problem, layer - 1);
    const MatrixView given = timeline.as_matrix(input, steps);
    if (!dropout.seeds && rows.can_be(given)) return rows.or_in_place(given);
    move_rows(products.stream(), timeline, steps,
              {input, {}, timeline.view(rows, steps.begin), width, dropout});
    return rows;
  }
};

// Takes the lanes of `layers` through their chunks: in the order of the data's flow, or against it
// for backward. `make_lane(place, slot)` gives an object with start(), run(steps) and finish();
// lanes that are under way together have different slots.
template <class MakeLane>
void run_waves(const RnnProblem& problem, const RnnPlan& plan, const Timeline& timeline,
               Session& session, Range layers, bool backward, const MakeLane& make_lane) {
  const int64_t directions = problem.network.directions();
  const int64_t steps = problem.shape.batch_size > 0 ? problem.shape.steps : 0;
  const int64_t chunks = ceil_div(steps, plan.chunk_steps);
  const int64_t total = layers.size() * directions;
  for (int64_t done = 0; done < total; done += plan.lanes) {
    const int count = static_cast<int>(std::min<int64_t>(plan.lanes, total - done));
    const auto place = [&](int slot) {
      const int64_t depth = (done + slot) / directions;
      return LanePlace{problem,
                       plan,
                       timeline,
                       Products(session, slot % plan.streams, plan.options),
                       backward ? layers.end - 1 - depth : layers.begin + depth,
                       slot % directions};
    };
    session.fork(std::min(plan.streams, count));
    std::vector<decltype(make_lane(place(0), 0))> lanes;
    lanes.reserve(count);
    for (int slot = 0; slot < count; ++slot)
      lanes.emplace_back(make_lane(place(slot), slot)).start();
    for (int64_t turn = 0; turn < chunks; ++turn) {
      for (int slot = 0; slot < count; ++slot) {
        if (directions == 1 && slot > 0)
          session.order((slot - 1) % plan.streams, slot % plan.streams);
        const int64_t chunk = place(slot).reverse() != backward ? chunks - 1 - turn : turn;
        const int64_t first = chunk * plan.chunk_steps;
        lanes[slot].run({first, first + std::min(plan.chunk_steps, steps - first)});
      }
    }
    for (const auto& lane : lanes) lane.finish();
    session.join();
  }
}

}  // namespace recurra::gpu::steps
