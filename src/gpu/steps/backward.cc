// In each chunk a lane first takes the steps, which leave the gradients of the gates' sums. Large
// products then turn those into the gradients of the input and the weights.
#include "core/layer_stack.h"
#include "gpu/steps/lane.h"
#include "gpu/steps/tier.h"

namespace recurra::gpu::steps {
namespace {

bool splits_sums(const Network& network) {
  return network.with_cell<float>([](auto cell) { return decltype(cell)::kSplitsSums; });
}

struct BackwardBuffers {
  WeightMatrices weights, grad_weights;
  // A row for each row of a chunk.
  Matrix inputs, h_prev, grad_input_sums, grad_hidden_sums, grad_projected, unprojected;
  // A row for each sequence.
  Matrix grad_h, grad_c, onward, grad_unprojected, bias_ih_sums, bias_hh_sums;

  BackwardBuffers(Arena& arena, const LaneSizes& sizes) {
    const Network& net = sizes.network;
    const auto take_chunk = [&](int64_t columns) {
      return sizes.operands(arena, sizes.chunk_rows, columns);
    };
    weights = WeightMatrices::take(arena, net, sizes.options.operand_type);
    grad_weights = WeightMatrices::take(arena, net, sizes.options.sum_type);
    inputs = take_chunk(net.widest_input());
    h_prev = take_chunk(net.state_size());
    grad_input_sums = take_chunk(net.gate_rows());
    grad_hidden_sums = splits_sums(net) ? take_chunk(net.gate_rows()) : grad_input_sums;
    // The last step's product, rounded up, reads on past the chunk.
    grad_projected =
        sizes.operands(arena, checked_sum(sizes.chunk_rows, sizes.step_rows), net.projection_size);
    unprojected = take_chunk(sizes.if_projects(net.hidden_size));
    grad_h = sizes.sums(arena, sizes.step_rows, net.state_size());
    grad_c = sizes.sums(arena, net.has_cell_state() ? sizes.batch_size : 0, net.hidden_size);
    onward = sizes.operands(arena, sizes.step_rows, net.gate_rows());
    grad_unprojected = sizes.sums(arena, sizes.if_projects(sizes.step_rows), net.hidden_size);
    bias_ih_sums = sizes.sums(arena, sizes.batch_size, net.gate_rows());
    bias_hh_sums =
        splits_sums(net) ? sizes.sums(arena, sizes.batch_size, net.gate_rows()) : bias_ih_sums;
  }
};

struct BackwardWorkspace {
  LaneSizes sizes;
  BlasWorkspace blas;
  Copies<BackwardBuffers, LaneSizes> lanes;
  // Each direction's share of the gradient of a layer's input: for layer 0, then for the odd and
  // the even layers above it. Those can take turns within a wave, since a row is always the same
  // step.
  std::array<std::array<Matrix, 2>, 3> shares;

  BackwardWorkspace(Arena& arena, const Network& network, const BatchShape& shape,
                    const RnnPlan& plan)
      : sizes(network, shape, plan),
        blas(arena, plan.options.device, plan.streams),
        lanes(arena, sizes, plan.lanes) {
    for (int64_t layer = 0; layer < std::min<int64_t>(network.num_layers, 3); ++layer) {
      for (int64_t direction = 0; direction < network.directions(); ++direction) {
        shares[layer][direction] = sizes.sums(arena, shape.rows, network.layer_input_size(layer));
      }
    }
  }

  const std::array<Matrix, 2>& grad_input(int64_t layer) const {
    return shares[layer == 0 ? 0 : 2 - layer % 2];
  }
  BackwardStack::Shares views_of_grad_input(const Timeline& timeline, int64_t layer) const {
    return {timeline.view(grad_input(layer)[0]), timeline.view(grad_input(layer)[1])};
  }
};

class BackwardLane {
 public:
  BackwardLane(const RnnBackward& problem, const BackwardWorkspace& space, const LanePlace& place,
               int slot, bool wants_grad_input)
      : problem_(problem),
        network_(problem.network),
        place_(place),
        own_(space.lanes[slot]),
        source_(problem.inputs.weights[place.entry()]),
        target_(problem.grad_weights(place.entry())),
        weights_(own_.weights.of(source_)),
        grad_weights_(own_.grad_weights.of(target_)),
        grad_input_(wants_grad_input ? space.grad_input(place.layer)[place.direction] : Matrix{}) {
    const SequenceView reserve = problem.view(problem.gradients.reserve, place.layer);
    const int64_t column = place.direction * network_.state_size();
    step_ = {.hidden_size = network_.hidden_size,
             .state = {.grad_h = own_.grad_h.view(),
                       .grad_output = {problem.view(problem.gradients.grad_output)},
                       .dropout = LayerDropout::after(problem, place.layer),
                       .column = column,
                       .kept = reserve.from(column),
                       .h_0 = matrix_view(problem.inputs.h_0, place.entry())},
             .grad_c = own_.grad_c.view(),
             .saved = reserve.from(network_.saved_column(place.direction)),
             .onward = own_.onward.view()};
    if (place.layer + 1 < network_.num_layers) {
      step_.state.grad_output = space.views_of_grad_input(place.timeline, place.layer + 1);
    }
    if (network_.projects()) step_.grad_unprojected = own_.grad_unprojected.view();
    if (network_.skips_input(place.layer)) step_.grad_skipped = place.timeline.view(grad_input_);
    if (present(target_.bias_ih)) step_.bias_ih_sums = own_.bias_ih_sums.view();
    if (present(target_.bias_hh)) {
      (splits_sums(network_) ? step_.bias_hh_sums : step_.bias_ih_sums) = own_.bias_hh_sums.view();
    }
  }

  void start() const {
    const recurra_rnn_gradients& gradients = problem_.gradients;
    const int64_t sequences = problem_.shape.batch_size;
    copy(place_.products.stream(),
         {grad_input_.rows > 0 ? fill(weights_.input, matrix_view(source_.weight_ih)) : Copy{},
          fill(weights_.hidden, matrix_view(source_.weight_hh)),
          fill(weights_.projection, matrix_view(source_.weight_hr)),
          fill(own_.grad_h.top(sequences), matrix_view(gradients.grad_h_n, place_.entry())),
          fill(own_.grad_c, matrix_view(gradients.grad_c_n, place_.entry())),
          {{}, step_.bias_ih_sums, sequences, network_.gate_rows()},
          {{}, step_.bias_hh_sums, sequences, network_.gate_rows()}});
  }

  void run(Range steps) {
    const Timeline& timeline = place_.timeline;
    // What only one weight's gradient reads is left out with that gradient.
    const auto operand_of = [&](const Matrix& gradient, const Matrix& operand) {
      return gradient.rows > 0 ? timeline.view(operand, steps.begin) : SequenceView{};
    };
    step_.grad_input_sums = timeline.view(own_.grad_input_sums, steps.begin);
    step_.grad_hidden_sums = operand_of(grad_weights_.hidden, own_.grad_hidden_sums);
    step_.state.h_prev = operand_of(grad_weights_.hidden, own_.h_prev);
    step_.unprojected = operand_of(grad_weights_.projection, own_.unprojected);
    for (int64_t done = 0; done < steps.size(); ++done) {
      take_step(place_.reverse() ? steps.begin + done : steps.end - 1 - done, steps);
    }
    multiply_chunk(steps);
  }

  void finish() const {
    const Stream stream = place_.products.stream();
    const recurra_rnn_gradients& gradients = problem_.gradients;
    if (!has_sums_) {
      copy(stream,
           {fill(grad_weights_.input), fill(grad_weights_.hidden), fill(grad_weights_.projection)});
    }
    copy(stream, {drain(own_.grad_h.top(problem_.shape.batch_size),
                        matrix_view(gradients.grad_h_0, place_.entry())),
                  drain(own_.grad_c, matrix_view(gradients.grad_c_0, place_.entry())),
                  drain(grad_weights_.input, matrix_view(target_.weight_ih)),
                  drain(grad_weights_.hidden, matrix_view(target_.weight_hh)),
                  drain(grad_weights_.projection, matrix_view(target_.weight_hr))});
    sum_columns(stream, own_.bias_ih_sums, row_view(target_.bias_ih));
    sum_columns(stream, own_.bias_hh_sums, row_view(target_.bias_hh));
  }

 private:
  void take_step(int64_t index, Range chunk) {
    const Products& products = place_.products;
    step_.turn = place_.turn(index);
    const int64_t rows = place_.product_rows(step_.turn);
    step_.product_rows = std::min(rows, problem_.shape.batch_size);
    if (network_.projects()) {
      gather_projected(products.stream(), network_, step_.turn, step_.state,
                       place_.timeline.view(own_.grad_projected, chunk.begin));
      const int64_t first_row = place_.timeline.rows({chunk.begin, index}).size();
      products.backward(own_.grad_projected.part(first_row, rows), weights_.projection,
                        own_.grad_unprojected);
    }
    backward_step(products.stream(), network_, step_);
    if (step_.turn.before.rows > 0 || present(problem_.gradients.grad_h_0)) {
      products.backward(own_.onward.top(rows), weights_.hidden, own_.grad_h, true);
    }
  }

  void multiply_chunk(Range steps) {
    const Products& products = place_.products;
    const Range rows = place_.timeline.rows(steps);
    const Matrix grad_sums = own_.grad_input_sums.top(rows.size());
    if (grad_input_.rows > 0 && !network_.skips_input(place_.layer)) {
      products.backward(grad_sums, weights_.input, grad_input_.part(rows.begin, rows.size()));
    }
    if (grad_weights_.input.rows > 0) {
      const SequenceView input = BackwardStack::input(problem_, place_.layer);
      products.weight_gradient(grad_sums, place_.input_rows(input, steps, own_.inputs),
                               grad_weights_.input, has_sums_);
    }
    if (grad_weights_.hidden.rows > 0) {
      products.weight_gradient(own_.grad_hidden_sums.top(rows.size()), own_.h_prev,
                               grad_weights_.hidden, has_sums_);
    }
    if (grad_weights_.projection.rows > 0) {
      products.weight_gradient(own_.grad_projected.top(rows.size()), own_.unprojected,
                               grad_weights_.projection, has_sums_);
    }
    has_sums_ = true;
  }

  const RnnBackward& problem_;
  const Network& network_;
  LanePlace place_;
  BackwardBuffers own_;
  const recurra_rnn_weights& source_;
  const recurra_rnn_weights& target_;
  WeightMatrices weights_, grad_weights_;
  Matrix grad_input_;
  BackwardStep step_{};
  bool has_sums_ = false;
};

}  // namespace

int64_t backward_bytes(const RnnQuery& query, const RnnPlan& plan) {
  Arena counter;
  const BackwardWorkspace space(counter, query.network, query.shape, plan);
  return counter.workspace_bytes();
}

void backward(const RnnBackward& problem, const RnnPlan& plan, Arena arena) {
  const BackwardWorkspace space(arena, problem.network, problem.shape, plan);
  const Timeline timeline(problem);
  const Range layers{problem.lowest_layer(), problem.network.num_layers};
  const SequenceView grad_input = problem.view(problem.gradients.grad_input);
  Session session(plan.options, plan.context.stream, space.blas);
  run_waves(problem, plan, timeline, session, layers, true, [&](const LanePlace& place, int slot) {
    return BackwardLane(problem, space, place, slot, place.layer > layers.begin || grad_input);
  });
  if (!grad_input) return;
  const auto [first, second] = space.views_of_grad_input(timeline, 0);
  move_rows(session.stream(0), timeline, {0, problem.shape.steps},
            {first, second, grad_input, problem.network.input_size});
}

}  // namespace recurra::gpu::steps
