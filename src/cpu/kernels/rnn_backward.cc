// A lane walks its chunks from last to first. In each it first takes the steps, which leave the
// gradients of the gates' sums; large products then turn those into the gradients of the input and
// the weights while they are still in cache.
#include "cpu/kernels/layer_dropout.h"
#include "cpu/kernels/rnn_backward_buffers.h"

namespace recurra::cpu::RECURRA_ISA {
namespace backward {
namespace {

// One thread's slice of one lane of one layer.
template <class T>
class Slice {
 public:
  Slice(const RnnBackward& problem, const Workspace<T>& space, const WorkerBuffers<T>& own,
        Assignment& share, int64_t layer, int lane, bool wants_grad_input)
      : problem_(problem),
        network_(problem.network),
        plan_(space.sizes.plan),
        space_(space),
        own_(own),
        share_(share),
        layer_(layer),
        direction_(lane / plan_.batch_groups),
        group_(lane % plan_.batch_groups),
        entry_(problem.entry(layer, direction_)),
        weights_(space.weights[share.slot(lane, plan_.lanes())].bind(problem.inputs.weights[entry_],
                                                                     plan_.weights_in_place)),
        gradients_(space.gradients[share.slot(direction_, plan_.directions)].bind(
            problem.grad_weights(entry_))),
        lane_(space.lanes[share.slot(lane, plan_.lanes())]),
        cell_(CellRows<T>::of(network_)),
        input_(problem, layer, BackwardStack::input(problem, layer)),
        reserve_(problem.view(problem.gradients.reserve, layer)),
        grad_output_(space.stack.grad_input(problem, layer + 1)),
        output_dropout_(problem, layer),
        grad_input_(wants_grad_input ? space.stack.grad_input(problem, layer)[direction_]
                                     : SequenceView{}),
        output_column_(direction_ * network_.state_size()),
        saved_column_(network_.saved_column(direction_)),
        hidden_(network_.hidden_size, share),
        state_(network_.state_size(), share),
        features_(input_.width, share),
        gates_(network_.gate_rows(), share) {}

  void run() {
    if (grad_input_ && !network_.skips_input(layer_)) weights_.input.prepare(features_.lines);
    weights_.hidden.prepare(state_.lines);
    if (network_.projects()) weights_.projection.prepare(hidden_.lines);
    space_.schedule.for_each_bundle(group_, network_.runs_backwards(direction_), own_.members,
                                    plan_.bundle_size, [&](const Bundle& bundle) { run(bundle); });
    if (!has_sums_) add_weight_gradients(0);
  }

 private:
  void run(const Bundle& bundle) {
    const recurra_rnn_gradients& gradients = problem_.gradients;
    read_states(problem_.inputs.h_0, entry_, bundle, state_, lane_.h_0);
    read_states(gradients.grad_h_n, entry_, bundle, state_, lane_.grad_h);
    if (network_.has_cell_state())
      read_states(gradients.grad_c_n, entry_, bundle, hidden_, lane_.grad_c);
    for (int64_t turn = bundle.turns(); turn > 0;) {
      const Chunk chunk = bundle.chunk_until(turn, plan_.chunk_rows);
      share_.await_chunk();
      for (int64_t row = 0; turn > chunk.turns.begin;) row += step(bundle, --turn, row);
      if (grad_input_) write_grad_input(chunk.rows);
      share_.pass_chunk_on();
      add_weight_gradients(chunk.rows);
      share_.crew.meet();
    }
    for (int64_t member = 0; member < bundle.size(); ++member) {
      const int64_t sequence = bundle.members[member].index;
      write_state(lane_.grad_h[member], state_, gradients.grad_h_0, entry_, sequence);
      write_state(lane_.grad_c[member], hidden_, gradients.grad_c_0, entry_, sequence);
    }
  }

  // Returns the number of sequences that took the step.
  int64_t step(const Bundle& bundle, int64_t turn, int64_t first_row) const {
    const int64_t running = bundle.running(turn);
    for (int64_t member = 0; member < running; ++member) {
      own_.places[first_row + member] = bundle.place(member, turn);
      own_.previous[first_row + member] = previous_output(bundle, member, turn);
      add_grad_output(own_.places[first_row + member], lane_.grad_h[member] + state_.units.begin);
    }
    if (network_.projects()) unproject(running, first_row);

    const int64_t unit = hidden_.units.begin;
    const Rows<T>& grad_h = network_.projects() ? lane_.grad_unprojected : lane_.grad_h;
    for (int64_t member = 0, row = first_row; member < running; ++member, ++row) {
      const T* kept = native<T>(reserve_.row(own_.places[row]));
      cell_.backward(network_,
                     {.saved = kept + saved_column_ + unit,
                      .h_prev = own_.previous[row] + unit,
                      .h = kept + output_column_ + unit,
                      .grad_h = grad_h[member] + unit,
                      .grad_c = lane_.grad_c[member] + unit,
                      .grad_input = lane_.grad_input_sums[row] + unit,
                      .grad_hidden = lane_.grad_hidden_sums[row] + unit,
                      .unprojected = gradients_.hr ? lane_.unprojected[row] + unit : nullptr,
                      .units = hidden_.units.size()});
    }
    share_.crew.meet();

    if (turn > 0 || present(problem_.gradients.grad_h_0)) {
      PrefetchList upcoming = own_.upcoming;
      if (turn > 0 && running > 1) list_operands(bundle, turn - 1, upcoming);
      weights_.hidden.apply(lane_.grad_hidden_sums.from(first_row), running, state_.lines,
                            lane_.grad_h.from(0, state_.units.begin), cell_.reads_hidden,
                            turn % 2 == 0, &upcoming);
    }
    for (int64_t member = 0; member < running; ++member) {
      if (own_.previous[first_row + member] != space_.zeros) continue;
      std::fill_n(lane_.grad_h[member] + state_.units.begin, state_.units.size(), T{0});
      std::fill_n(lane_.grad_c[member] + unit, hidden_.units.size(), T{0});
    }
    return running;
  }

  // The rows that a step will read.
  void list_operands(const Bundle& bundle, int64_t turn, PrefetchList& upcoming) const {
    const int64_t saved_end = network_.saved_column(direction_ + 1);
    for (int64_t member = 0, running = bundle.running(turn); member < running; ++member) {
      const Place place = bundle.place(member, turn);
      for (int64_t column = saved_column_; column < saved_end; column += network_.hidden_size) {
        upcoming.add(reserve_.row(place).from(column), hidden_.units);
      }
      for (const SequenceView& part : grad_output_) {
        upcoming.add(part.row(place).from(output_column_), state_.units);
      }
      if (turn == 0) continue;
      upcoming.add(reserve_.row(bundle.place(member, turn - 1)).from(output_column_), state_.units);
    }
  }

  const T* previous_output(const Bundle& bundle, int64_t member, int64_t turn) const {
    if (bundle.restarts(member, turn)) return space_.zeros;
    if (turn == 0) return lane_.h_0[member];
    return native<T>(reserve_.row(bundle.place(member, turn - 1))) + output_column_;
  }

  void add_grad_output(const Place& place, T* grad_h) const {
    const Range columns{output_column_ + state_.units.begin, output_column_ + state_.units.end};
    for (const SequenceView& part : grad_output_) {
      if (!part) continue;
      const T* grad =
          borrow_row(part.row(place).from(columns.begin), columns.size(), own_.spare_row);
      add_row(output_dropout_.apply(place, columns, grad, own_.spare_row), columns.size(), grad_h);
    }
  }

  void unproject(int64_t running, int64_t first_row) const {
    const Rows<T> grad_projected = lane_.grad_projected.from(first_row);
    for (int64_t member = 0; member < running; ++member) {
      copy_row(lane_.grad_h[member] + state_.units.begin, state_.units.size(),
               grad_projected[member] + state_.units.begin);
    }
    share_.crew.meet();
    weights_.projection.apply(grad_projected, running, hidden_.lines,
                              lane_.grad_unprojected.from(0, hidden_.units.begin));
  }

  void write_grad_input(int64_t rows) const {
    const Range columns = features_.units;
    for (int64_t row = 0; row < rows; ++row) {
      own_.grad_inputs[row] = native<T>(grad_input_.row(own_.places[row]).from(columns.begin));
    }
    if (!network_.skips_input(layer_)) {
      return weights_.input.apply(lane_.grad_input_sums, rows, features_.lines,
                                  {.list = own_.grad_inputs});
    }
    for (int64_t row = 0; row < rows; ++row) {
      const T* sums = lane_.grad_input_sums[row] + columns.begin;
      copy_row(sums, columns.size(), own_.grad_inputs[row]);
      for (int64_t gate = 1; gate < network_.gates(); ++gate) {
        add_row(sums + gate * network_.hidden_size, columns.size(), own_.grad_inputs[row]);
      }
    }
  }

  // With no rows, this writes zeros.
  void add_weight_gradients(int64_t rows) {
    const auto add = [&](const WeightGradient<T>& gradient, const Rows<T>& grad, Range own_rows,
                         int64_t width, const auto& operand) {
      if (!gradient || own_rows.size() == 0) return;
      const PanelStore<T> panels{own_.operand_panels, rows};
      for (int64_t row = 0; row < rows; ++row) panels.put_row(row, operand(row), width);
      gradient.add_product(group_, own_rows, grad, panels.view(), rows, has_sums_);
    };
    add(gradients_.hh, lane_.grad_hidden_sums, gates_.units, network_.state_size(),
        [&](int64_t row) { return own_.previous[row]; });
    add(gradients_.ih, lane_.grad_input_sums, gates_.units, input_.width,
        [&](int64_t row) { return input_.row(own_.places[row], own_.spare_row); });
    add(gradients_.hr, lane_.grad_projected, state_.units, network_.hidden_size,
        [&](int64_t row) { return lane_.unprojected[row]; });
    if (gradients_.bias_ih) {
      gradients_.bias_ih.add_rows(group_, gates_.lines, lane_.grad_input_sums, rows, has_sums_);
    }
    if (gradients_.bias_hh) {
      gradients_.bias_hh.add_rows(group_, gates_.lines, lane_.grad_hidden_sums, rows, has_sums_);
    }
    has_sums_ = true;
  }

  const RnnBackward& problem_;
  const Network& network_;
  const RnnPlan& plan_;
  const Workspace<T>& space_;
  const WorkerBuffers<T>& own_;
  Assignment& share_;
  int64_t layer_;
  int direction_;
  int group_;
  int64_t entry_;
  Weights<T> weights_;
  Gradients<T> gradients_;
  LaneBuffers<T> lane_;
  CellRows<T> cell_;
  LayerInput input_;
  SequenceView reserve_;
  BackwardStack::Shares grad_output_;
  LayerDropout output_dropout_;
  SequenceView grad_input_;
  int64_t output_column_;
  int64_t saved_column_;
  Share<T> hidden_, state_, features_, gates_;
  bool has_sums_ = false;
};

// Adds the directions' shares of the first layer's gradient into the caller's tensor.
template <class T>
void finish_grad_input(const RnnBackward& problem, const Workspace<T>& space,
                       const Worker& worker) {
  const SequenceView target = problem.view(problem.gradients.grad_input);
  const int64_t width = problem.network.input_size;
  space.schedule.clear_padding(target, width, worker.index, worker.count);
  const BackwardStack::Shares shares = space.stack.grad_input(problem, 0);
  const bool in_place = BackwardStack::writes_in_place(problem.network, 0);
  if (in_place && !shares[1]) return;
  space.schedule.for_each_place(worker.index, worker.count, [&](const Place& place) {
    T* total = native<T>(shares[0].row(place));
    if (shares[1]) add_row(native<T>(shares[1].row(place)), width, total);
    if (!in_place) write_row(total, width, target.row(place));
  });
}

}  // namespace
}  // namespace backward

template <class T>
int64_t BackwardPass<T>::workspace_bytes(const RnnQuery& query, const RnnPlan& plan) {
  Arena counter;
  const backward::Workspace<T> space(counter, query.network, query.shape, plan);
  return counter.workspace_bytes();
}

template <class T>
void BackwardPass<T>::run(const RnnBackward& problem, const RnnPlan& plan, Arena arena) {
  backward::Workspace<T> space(arena, problem.network, problem.shape, plan);
  space.schedule.fill(problem);
  std::fill_n(space.zeros, problem.network.state_size(), T{0});
  const int64_t lowest_layer = problem.lowest_layer();
  const bool wants_grad_input = present(problem.gradients.grad_input);

  run_team(plan.team, [&](Worker& worker) {
    Assignment share(plan, worker);
    const backward::WorkerBuffers<T> own = space.workers[worker.index];
    share.for_each_layer(problem.network.num_layers - lowest_layer, [&](int64_t position) {
      const int64_t layer = problem.network.num_layers - 1 - position;
      const bool feeds_below = layer > lowest_layer || wants_grad_input;
      share.for_each_lane([&](int lane) {
        backward::Slice<T>(problem, space, own, share, layer, lane, feeds_below).run();
      });
      share.finish_layer([&](int part, int parts) {
        for (int direction = 0; direction < plan.directions; ++direction) {
          space.gradients[share.slot(direction, plan.directions)]
              .bind(problem.grad_weights(problem.entry(layer, direction)))
              .finish(part, parts);
        }
      });
    });
    if (!wants_grad_input) return;
    if (plan.layer_stages > 1) worker.everyone.meet();
    backward::finish_grad_input(problem, space, worker);
  });
}

template struct BackwardPass<float>;
template struct BackwardPass<double>;

}  // namespace recurra::cpu::RECURRA_ISA
