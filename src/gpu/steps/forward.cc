#include "core/layer_stack.h"
#include "gpu/steps/lane.h"
#include "gpu/steps/tier.h"

namespace recurra::gpu::steps {
namespace {

struct ForwardBuffers {
  WeightMatrices weights;
  Matrix bias_ih, bias_hh;
  Matrix inputs, input_sums;                               // a row for each row of a chunk
  Matrix h, hidden_sums, carried, unprojected, projected;  // a row for each sequence

  ForwardBuffers(Arena& arena, const LaneSizes& sizes)
      : ForwardBuffers(arena, sizes, sizes.network) {}
  ForwardBuffers(Arena& arena, const LaneSizes& sizes, const Network& net)
      : weights(WeightMatrices::take(arena, net, sizes.options.operand_type)),
        bias_ih(sizes.sums(arena, 1, net.gate_rows())),
        bias_hh(sizes.sums(arena, 1, net.gate_rows())),
        inputs(sizes.operands(arena, sizes.chunk_rows, net.widest_input())),
        input_sums(sizes.sums(arena, sizes.chunk_rows, net.gate_rows())),
        h(sizes.operands(arena, sizes.step_rows, net.state_size())),
        hidden_sums(sizes.sums(arena, sizes.step_rows, net.gate_rows())),
        carried(sizes.sums(arena, sizes.batch_size, net.hidden_size)),
        unprojected(sizes.operands(arena, sizes.if_projects(sizes.step_rows), net.hidden_size)),
        projected(sizes.sums(arena, sizes.step_rows, net.projection_size)) {}
};

struct ForwardWorkspace {
  LaneSizes sizes;
  BlasWorkspace blas;
  Copies<ForwardBuffers, LaneSizes> lanes;
  ForwardStack stack;

  ForwardWorkspace(Arena& arena, const Network& network, const BatchShape& shape, recurra_pass pass,
                   const RnnPlan& plan)
      : sizes(network, shape, plan),
        blas(arena, plan.options.device, plan.streams),
        lanes(arena, sizes, plan.lanes),
        stack(arena, network, shape, pass) {}
};

class ForwardLane {
 public:
  ForwardLane(const RnnForward& problem, const ForwardWorkspace& space, const LanePlace& place,
              int slot)
      : problem_(problem),
        network_(problem.network),
        place_(place),
        own_(space.lanes[slot]),
        source_(problem.inputs.weights[place.entry()]),
        weights_(own_.weights.of(source_)),
        input_(space.stack.input(problem, place.layer)) {
    const SequenceView kept = space.stack.kept_output(problem, place.layer);
    const bool last = place.layer + 1 == network_.num_layers;
    const SequenceView output = last ? problem.view(problem.outputs.output) : SequenceView{};
    const int64_t column = place.direction * network_.state_size();
    step_ = {.hidden_size = network_.hidden_size,
             .gate_stride = network_.skips_input(place.layer) ? 0 : network_.hidden_size,
             .from_hidden = own_.hidden_sums.view(),
             .bias_ih = own_.bias_ih.view().first,
             .bias_hh = own_.bias_hh.view().first,
             .carried = own_.carried.view(),
             .c_n = matrix_view(problem.outputs.c_n, place.entry()),
             .saved = problem.view(problem.outputs.reserve, place.layer)
                          .from(network_.saved_column(place.direction)),
             .unprojected = network_.projects() ? own_.unprojected.view() : MatrixView{},
             .state = {.operand = own_.h.view(),
                       .h_n = matrix_view(problem.outputs.h_n, place.entry()),
                       .kept = kept.from(column),
                       .output = output.from(column)}};
  }

  void start() const {
    const MatrixView h_0 = matrix_view(problem_.inputs.h_0, place_.entry());
    const MatrixView c_0 = matrix_view(problem_.inputs.c_0, place_.entry());
    const int64_t sequences = problem_.shape.batch_size;
    // A sequence's last step writes its final state, but it may have none.
    const int64_t idle =
        present(problem_.inputs.lengths) || problem_.shape.steps == 0 ? sequences : 0;
    copy(place_.products.stream(), {fill(weights_.input, matrix_view(source_.weight_ih)),
                                    fill(own_.bias_ih, matrix_view(source_.bias_ih)),
                                    fill(own_.bias_hh, matrix_view(source_.bias_hh)),
                                    fill(weights_.hidden, matrix_view(source_.weight_hh)),
                                    fill(weights_.projection, matrix_view(source_.weight_hr)),
                                    fill(own_.h.top(sequences), h_0),
                                    fill(own_.carried, network_.has_cell_state() ? c_0 : h_0),
                                    {h_0, step_.state.h_n, idle, network_.state_size()},
                                    {c_0, step_.c_n, idle, network_.hidden_size}});
  }

  void run(Range steps) {
    const Products& products = place_.products;
    step_.from_input = place_.timeline.view(own_.input_sums, steps.begin);
    if (network_.skips_input(place_.layer)) {
      move_rows(products.stream(), place_.timeline, steps,
                {input_, {}, step_.from_input, network_.input_size});
    } else {
      products.forward(place_.input_rows(input_, steps, own_.inputs), weights_.input,
                       own_.input_sums);
    }
    for (int64_t done = 0; done < steps.size(); ++done) {
      step_.turn = place_.turn(place_.reverse() ? steps.end - 1 - done : steps.begin + done);
      const int64_t rows = place_.product_rows(step_.turn);
      products.forward(own_.h.top(rows), weights_.hidden, own_.hidden_sums);
      forward_step(products.stream(), network_, step_);
      if (!network_.projects()) continue;
      products.forward(own_.unprojected.top(rows), weights_.projection, own_.projected);
      publish_projection(products.stream(), network_, step_.turn, own_.projected.view(),
                         step_.state);
    }
  }

  void finish() const {}

 private:
  const RnnForward& problem_;
  const Network& network_;
  LanePlace place_;
  ForwardBuffers own_;
  const recurra_rnn_weights& source_;
  WeightMatrices weights_;
  SequenceView input_;
  ForwardStep step_{};
};

}  // namespace

int64_t forward_bytes(const RnnQuery& query, const RnnPlan& plan) {
  Arena counter;
  const ForwardWorkspace space(counter, query.network, query.shape, query.pass, plan);
  return counter.workspace_bytes();
}

void forward(const RnnForward& problem, const RnnPlan& plan, Arena arena) {
  if (problem.shape.batch_size == 0) return;
  const ForwardWorkspace space(arena, problem.network, problem.shape, problem.pass(), plan);
  const Timeline timeline(problem);
  Session session(plan.options, plan.context.stream, space.blas);
  run_waves(
      problem, plan, timeline, session, {0, problem.network.num_layers}, false,
      [&](const LanePlace& place, int slot) { return ForwardLane(problem, space, place, slot); });
}

}  // namespace recurra::gpu::steps
