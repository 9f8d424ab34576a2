// The workspace of the backward pass.
#pragma once

#include "core/layer_stack.h"
#include "cpu/kernels/backward_matrix.h"
#include "cpu/kernels/cell_rows.h"
#include "cpu/kernels/lane_state.h"
#include "cpu/kernels/rnn.h"

namespace recurra::cpu::RECURRA_ISA::backward {

// One for each lane.
template <class T>
struct Weights {
  BackwardMatrix<T> input, hidden, projection;

  Weights(Arena& arena, const Network& net)
      : input(arena, net.gate_rows(), net.widest_input()),
        hidden(arena, net.gate_rows(), net.state_size()),
        projection(arena, net.projection_size, net.hidden_size) {}

  Weights& bind(const recurra_rnn_weights& source, bool in_place) {
    input.bind(source.weight_ih, in_place);
    hidden.bind(source.weight_hh, in_place);
    projection.bind(source.weight_hr, in_place);
    return *this;
  }
};

// One for each direction.
template <class T>
struct Gradients {
  WeightGradient<T> ih, hh, hr, bias_ih, bias_hh;

  Gradients(Arena& arena, const PassSizes& sizes)
      : Gradients(arena, sizes.network, sizes.plan.batch_groups) {}
  Gradients(Arena& arena, const Network& net, int groups)
      : ih(arena, net.gate_rows(), net.widest_input(), groups, net.dtype),
        hh(arena, net.gate_rows(), net.state_size(), groups, net.dtype),
        hr(arena, net.projection_size, net.hidden_size, groups, net.dtype),
        bias_ih(arena, 1, net.gate_rows(), groups, net.dtype),
        bias_hh(arena, 1, net.gate_rows(), groups, net.dtype) {}

  Gradients& bind(const recurra_rnn_weights& target) {
    ih.bind(target.weight_ih);
    hh.bind(target.weight_hh);
    hr.bind(target.weight_hr);
    bias_ih.bind(target.bias_ih);
    bias_hh.bind(target.bias_hh);
    return *this;
  }

  void finish(int part, int parts) const {
    for (const auto* gradient : {&ih, &hh, &hr, &bias_ih, &bias_hh}) {
      gradient->finish(part, parts);
    }
  }
};

// One for each lane, shared by its crew.
template <class T>
struct LaneBuffers {
  // A row for each member of a bundle.
  Rows<T> h_0, grad_h, grad_c, grad_unprojected;
  // A row for each row of a chunk.
  Rows<T> grad_input_sums, grad_hidden_sums, grad_projected, unprojected;

  LaneBuffers(Arena& arena, const PassSizes& sizes) {
    const auto& [network, plan] = sizes;
    const int64_t if_projects = network.projects() ? 1 : 0;
    h_0 = take_rows<T>(arena, plan.bundle_size, network.state_size());
    grad_h = take_rows<T>(arena, plan.bundle_size, network.state_size());
    grad_c = take_rows<T>(arena, plan.bundle_size, network.hidden_size);
    grad_unprojected = take_rows<T>(arena, if_projects * plan.bundle_size, network.hidden_size);
    grad_input_sums = take_rows<T>(arena, plan.chunk_rows, network.gate_rows());
    grad_hidden_sums = CellRows<T>::of(network).splits_sums
                           ? take_rows<T>(arena, plan.chunk_rows, network.gate_rows())
                           : grad_input_sums;
    grad_projected = take_rows<T>(arena, if_projects * plan.chunk_rows, network.state_size());
    unprojected = take_rows<T>(arena, if_projects * plan.chunk_rows, network.hidden_size);
  }
};

inline int64_t widest_row(const Network& network) {
  return std::max({network.widest_input(), network.hidden_size, network.state_size()});
}

// One for each thread.
template <class T>
struct WorkerBuffers {
  Sequence* members;
  Place* places;       // these three have an entry for each row of a chunk
  const T** previous;  // h before the step
  T** grad_inputs;
  T* spare_row;
  T* operand_panels;  // x of a weight gradient
  PrefetchList upcoming;

  WorkerBuffers(Arena& arena, const PassSizes& sizes)
      : members(arena.take<Sequence>(sizes.plan.bundle_size)),
        places(arena.take<Place>(sizes.plan.chunk_rows)),
        previous(arena.take<const T*>(sizes.plan.chunk_rows)),
        grad_inputs(arena.take<T*>(sizes.plan.chunk_rows)),
        spare_row(arena.take<T>(widest_row(sizes.network))),
        operand_panels(arena.take<T>(lines_for<T>(widest_row(sizes.network)),
                                     PanelStore<T>::panel_elements(sizes.plan.chunk_rows))),
        upcoming(arena) {}
};

template <class T>
struct Workspace {
  PassSizes sizes;
  Schedule schedule;
  BackwardStack stack;
  T* zeros;
  Copies<Weights<T>, Network> weights;
  Copies<Gradients<T>, PassSizes> gradients;
  Copies<LaneBuffers<T>, PassSizes> lanes;
  Copies<WorkerBuffers<T>, PassSizes> workers;

  Workspace(Arena& arena, const Network& network, const BatchShape& shape, const RnnPlan& plan)
      : sizes{network, plan},
        schedule(arena, shape, plan.batch_groups),
        stack(arena, network, shape),
        zeros(arena.take<T>(network.state_size())),
        weights(arena, network, plan.lane_slots()),
        gradients(arena, sizes, plan.layer_stages * plan.directions),
        lanes(arena, sizes, plan.lane_slots()),
        workers(arena, sizes, plan.team.wanted) {}
};

}  // namespace recurra::cpu::RECURRA_ISA::backward
