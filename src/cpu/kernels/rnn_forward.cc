#include "core/layer_stack.h"
#include "cpu/kernels/cell_rows.h"
#include "cpu/kernels/forward_weights.h"
#include "cpu/kernels/lane_state.h"
#include "cpu/kernels/layer_dropout.h"
#include "cpu/kernels/rnn.h"
#include "cpu/schedule.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

// One for each lane, shared by its crew.
template <class T>
struct LaneBuffers {
  Rows<T> h[2];  // read and written by turns, so that a step needs one barrier
  Rows<T> c;
  Rows<T> halfway;  // what a step's second product reads
  T* input_sums;
  T* hidden_sums;

  LaneBuffers(Arena& arena, const PassSizes& sizes) {
    const auto& [network, plan] = sizes;
    for (Rows<T>& turn : h) turn = take_rows<T>(arena, plan.bundle_size, network.state_size());
    c = take_rows<T>(arena, plan.bundle_size, network.hidden_size);
    halfway = take_rows<T>(arena, has_second_product(network) ? plan.bundle_size : 0,
                           network.hidden_size);
    const int64_t lines = network.gates() * lines_for<T>(network.hidden_size) + plan.unit_slices;
    input_sums = arena.take<T>(plan.chunk_rows, lines, kLine<T>);
    hidden_sums = arena.take<T>(plan.bundle_size, lines, kLine<T>);
  }
};

// One for each thread.
template <class T>
struct WorkerBuffers {
  Sequence* members;
  const T** inputs;
  const T** previous;
  Rows<T> staged_inputs;

  WorkerBuffers(Arena& arena, const PassSizes& sizes)
      : members(arena.take<Sequence>(sizes.plan.bundle_size)),
        inputs(arena.take<const T*>(sizes.plan.chunk_rows)),
        previous(arena.take<const T*>(sizes.plan.bundle_size)),
        staged_inputs(take_rows<T>(arena, sizes.plan.chunk_rows, sizes.network.widest_input())) {}
};

template <class T>
struct Workspace {
  PassSizes sizes;
  Schedule schedule;
  ForwardStack stack;
  int64_t zero_count;
  T* zeros;
  Copies<ForwardWeights<T>, Network> weights;  // for each lane
  Copies<LaneBuffers<T>, PassSizes> lanes;
  Copies<WorkerBuffers<T>, PassSizes> workers;

  Workspace(Arena& arena, const Network& network, const BatchShape& shape, recurra_pass pass,
            const RnnPlan& plan, bool frozen)
      : sizes{network, plan},
        schedule(arena, shape, plan.batch_groups),
        stack(arena, network, shape, pass),
        zero_count(round_up(std::max(network.hidden_size, network.state_size()), kLine<T>)),
        zeros(arena.take<T>(zero_count)),
        weights(arena, network, frozen ? 0 : plan.lane_slots()),
        lanes(arena, sizes, plan.lane_slots()),
        workers(arena, sizes, plan.team.wanted) {}
};

// One thread's slice of one lane of one layer.
template <class T>
class Slice {
 public:
  Slice(const RnnForward& problem, const Workspace<T>& space, const WorkerBuffers<T>& own,
        Assignment& share, int64_t layer, int lane)
      : problem_(problem),
        network_(problem.network),
        plan_(space.sizes.plan),
        space_(space),
        own_(own),
        share_(share),
        direction_(lane / plan_.batch_groups),
        group_(lane % plan_.batch_groups),
        entry_(problem.entry(layer, direction_)),
        weights_(problem.frozen_weights == nullptr
                     ? space.weights[share.slot(lane, plan_.lanes())]
                     : FrozenWeights<T>::at(problem.frozen_weights, network_, entry_)),
        lane_(space.lanes[share.slot(lane, plan_.lanes())]),
        cell_(CellRows<T>::of(network_)),
        input_(problem, layer, space.stack.input(problem, layer)),
        kept_(space.stack.kept_output(problem, layer)),
        output_(layer + 1 == network_.num_layers ? problem.view(problem.outputs.output)
                                                 : SequenceView{}),
        saves_(problem.pass() == RECURRA_PASS_TRAINING),
        saved_column_(network_.saved_column(direction_)),
        hidden_(network_.hidden_size, share),
        state_(network_.state_size(), share) {
    if (problem.frozen_weights == nullptr) {
      weights_.bind(network_, problem.inputs.weights[entry_], plan_.weights_in_place);
    }
    // Each slice's sums are a compact matrix of their own, so no two cores work near each other.
    const int64_t lines_before = hidden_.lines.begin * network_.gates() + share.slice;
    const int64_t stride = spread_stride<T>(hidden_.lines.size() * network_.gates() * kLine<T>);
    input_sums_ = {lane_.input_sums + lines_before * kLine<T> * plan_.chunk_rows, stride};
    hidden_sums_ = {lane_.hidden_sums + lines_before * kLine<T> * plan_.bundle_size, stride};
  }

  void run() const {
    if (problem_.frozen_weights == nullptr) weights_.prepare(hidden_.lines, state_.lines);
    space_.schedule.for_each_bundle(group_, network_.runs_backwards(direction_), own_.members,
                                    plan_.bundle_size, [&](const Bundle& bundle) { run(bundle); });
  }

 private:
  void run(const Bundle& bundle) const {
    read_states(problem_.inputs.h_0, entry_, bundle, state_, lane_.h[0]);
    if (network_.has_cell_state())
      read_states(problem_.inputs.c_0, entry_, bundle, hidden_, lane_.c);
    share_.crew.meet();
    for (int64_t turn = 0; turn < bundle.turns();) {
      const Chunk chunk = bundle.chunk_from(turn, plan_.chunk_rows);
      share_.await_chunk();
      const bool backwards = sweeps_backwards(turn);
      if (backwards) multiply_states(bundle, turn);
      multiply_inputs(bundle, chunk, backwards);
      for (int64_t row = 0; turn < chunk.turns.end; ++turn) {
        if (!backwards || turn > chunk.turns.begin) multiply_states(bundle, turn);
        row += step(bundle, turn, row);
      }
      share_.pass_chunk_on();
    }
    for (int64_t member = 0; member < bundle.size(); ++member) {
      const auto [sequence, length] = bundle.members[member];
      write_state(lane_.h[length % 2][member], state_, problem_.outputs.h_n, entry_, sequence);
      write_state(lane_.c[member], hidden_, problem_.outputs.c_n, entry_, sequence);
    }
  }

  void multiply_inputs(const Bundle& bundle, const Chunk& chunk, bool backwards) const {
    int64_t row = 0;
    for (int64_t turn = chunk.turns.begin; turn < chunk.turns.end; ++turn) {
      for (int64_t member = 0, running = bundle.running(turn); member < running; ++member, ++row) {
        own_.inputs[row] = input_.row(bundle.place(member, turn), own_.staged_inputs[row]);
      }
    }
    weights_.input.apply({.list = own_.inputs}, chunk.rows, hidden_.lines, input_sums_, backwards);
  }

  // Weights are swept in alternate directions, so that a step starts with those still in cache.
  bool sweeps_backwards(int64_t turn) const { return (problem_.earlier_steps + turn) % 2 == 0; }

  void multiply_states(const Bundle& bundle, int64_t turn) const {
    const int64_t running = bundle.running(turn);
    for (int64_t member = 0; member < running; ++member) {
      own_.previous[member] =
          bundle.restarts(member, turn) ? space_.zeros : lane_.h[turn % 2][member];
    }
    weights_.hidden.apply({.list = own_.previous}, running, hidden_.lines, hidden_sums_,
                          sweeps_backwards(turn));
  }

  // Takes a step from its sums. Returns the number of sequences that took it.
  int64_t step(const Bundle& bundle, int64_t turn, int64_t first_row) const {
    const int64_t running = bundle.running(turn);
    const Rows<T>& h = lane_.h[1 - turn % 2];
    const auto run_cell = [&](auto cell, const Rows<T>& target) RECURRA_INLINE_LAMBDA {
      const int64_t unit = hidden_.units.begin;
      for (int64_t member = 0; member < running; ++member) {
        const bool restarts = own_.previous[member] == space_.zeros;
        T* saved = saves_ ? native<T>(kept_.row(bundle.place(member, turn))) + saved_column_ + unit
                          : nullptr;
        cell(network_, {.from_input = input_sums_[first_row + member],
                        .from_hidden = hidden_sums_[member],
                        .h_prev = own_.previous[member] + unit,
                        .c_prev = restarts ? space_.zeros : lane_.c[member] + unit,
                        .h = target[member] + unit,
                        .c = lane_.c[member] + unit,
                        .saved = saved,
                        .units = hidden_.units.size(),
                        .peephole = weights_.peephole.bias + weights_.peephole.gates * unit});
      }
    };
    if (has_second_product(network_)) {
      run_cell(cell_.forward, lane_.halfway);
      share_.crew.meet();
      weights_.second.apply(lane_.halfway.read_only(), running, state_.lines,
                            h.from(0, state_.units.begin), sweeps_backwards(turn));
      if (cell_.finish != nullptr) run_cell(cell_.finish, h);
    } else {
      run_cell(cell_.forward, h);
    }

    // After a lane's very last step, the barrier that ends the layer is enough.
    const bool meets = turn + 1 < bundle.turns() || plan_.layer_stages > 1 ||
                       plan_.bundle_size * plan_.batch_groups < problem_.shape.batch_size;
    if (meets) share_.crew.arrive();
    const int64_t column = direction_ * network_.state_size() + state_.units.begin;
    for (int64_t member = 0; member < running; ++member) {
      const Place place = bundle.place(member, turn);
      const T* values = h[member] + state_.units.begin;
      if (kept_) copy_row(values, state_.units.size(), native<T>(kept_.row(place)) + column);
      if (output_) write_row(values, state_.units.size(), output_.row(place).from(column));
    }
    if (meets) share_.crew.wait();
    return running;
  }

  const RnnForward& problem_;
  const Network& network_;
  const RnnPlan& plan_;
  const Workspace<T>& space_;
  const WorkerBuffers<T>& own_;
  Assignment& share_;
  int direction_;
  int group_;
  int64_t entry_;
  ForwardWeights<T> weights_;
  LaneBuffers<T> lane_;
  CellRows<T> cell_;
  LayerInput input_;
  SequenceView kept_;
  SequenceView output_;
  bool saves_;
  int64_t saved_column_;
  Share<T> hidden_;
  Share<T> state_;
  Rows<T> input_sums_;
  Rows<T> hidden_sums_;
};

}  // namespace

template <class T>
int64_t ForwardPass<T>::workspace_bytes(const RnnQuery& query, const RnnPlan& plan) {
  Arena counter;
  const Workspace<T> space(counter, query.network, query.shape, query.pass, plan, query.frozen);
  return counter.workspace_bytes();
}

template <class T>
void ForwardPass<T>::run(const RnnForward& problem, const RnnPlan& plan, Arena arena) {
  if (problem.shape.batch_size == 0) return;
  const bool frozen = problem.frozen_weights != nullptr;
  Workspace<T> space(arena, problem.network, problem.shape, problem.pass(), plan, frozen);
  space.schedule.fill(problem);
  std::fill_n(space.zeros, space.zero_count, T{0});

  run_team(plan.team, [&](Worker& worker) {
    Assignment share(plan, worker);
    const WorkerBuffers<T> own = space.workers[worker.index];
    share.for_each_layer(problem.network.num_layers, [&](int64_t layer) {
      share.for_each_lane(
          [&](int lane) { Slice<T>(problem, space, own, share, layer, lane).run(); });
    });
    space.schedule.clear_padding(problem.view(problem.outputs.output),
                                 problem.network.output_size(), worker.index, worker.count);
  });
}

template struct ForwardPass<float>;
template struct ForwardPass<double>;

}  // namespace recurra::cpu::RECURRA_ISA
