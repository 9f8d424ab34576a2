// The weights as forward reads them: packed by each call, or once for a frozen model.
#pragma once

#include <algorithm>

#include "core/network.h"
#include "cpu/kernels/gate_matrix.h"

namespace recurra::cpu::RECURRA_ISA {

// An LSTM's projection, or the n gate of a reset-before GRU, multiplies a result of the same step.
inline bool has_second_product(const Network& network) {
  return network.projects() || network.variant.reset_before;
}

// One direction of one layer.
template <class T>
struct ForwardWeights {
  GateMatrix<T> input, hidden, second;
  GateMatrix<T> peephole;  // only its bias is used

  // With room for any layer.
  ForwardWeights(Arena& arena, const Network& network)
      : ForwardWeights(arena, network, network.widest_input()) {}

  ForwardWeights(Arena& arena, const Network& net, int64_t input_size)
      : input(arena, net.gates(), net.hidden_size, input_size),
        hidden(arena, net.variant.reset_before ? 2 : net.gates(), net.hidden_size,
               net.state_size()),
        second(arena, has_second_product(net) ? 1 : 0, net.state_size(), net.hidden_size),
        peephole(arena, net.variant.peepholes ? 3 : 0, net.hidden_size, 0) {}

  void bind(const Network& network, const recurra_rnn_weights& source, bool in_place) {
    input.bind(source.weight_ih, source.bias_ih, in_place);
    hidden.bind(source.weight_hh, source.bias_hh, in_place);
    if (network.variant.reset_before) {
      second.bind(source.weight_hh, source.bias_hh, in_place, 2 * network.hidden_size);
    } else if (network.projects()) {
      second.bind(source.weight_hr, {}, in_place);
    }
    if (network.variant.peepholes) peephole.bind({}, source.peephole, false);
  }

  // Readies some lines of the hidden units and of the state.
  void prepare(Range hidden_lines, Range state_lines) const {
    input.prepare(hidden_lines);
    hidden.prepare(hidden_lines);
    if (second.gates > 0) second.prepare(state_lines);
    if (peephole.gates > 0) peephole.prepare(hidden_lines);
  }
};

// The weights of every entry in turn, in one block of aligned memory.
template <class T>
class FrozenWeights {
 public:
  static int64_t bytes(const Network& network) {
    return offset(network, network.num_layers * network.directions());
  }

  static void pack(const Network& network, const recurra_rnn_weights* source, std::byte* target) {
    for (int64_t entry = 0; entry < network.num_layers * network.directions(); ++entry) {
      ForwardWeights<T> weights = at(target, network, entry);
      weights.bind(network, source[entry], false);
      weights.prepare({0, weights.hidden.blocks()}, {0, weights.second.blocks()});
    }
  }

  static ForwardWeights<T> at(std::byte* packed, const Network& network, int64_t entry) {
    Arena arena(packed + offset(network, entry));
    return of_layer(arena, network, entry < network.directions() ? 0 : 1);
  }

 private:
  // All layers after the first are alike.
  static ForwardWeights<T> of_layer(Arena& arena, const Network& network, int64_t layer) {
    const bool skips = network.skips_input(layer);
    ForwardWeights<T> weights(arena, network, skips ? 0 : network.layer_input_size(layer));
    weights.input.multiplies = !skips;
    weights.hidden.multiplies = weights.second.multiplies = true;
    return weights;
  }

  static int64_t offset(const Network& network, int64_t entry) {
    const auto bytes_of = [&](int64_t entries, int64_t layer) {
      Arena counter;
      if (entries > 0) of_layer(counter, network, layer);
      return checked_product(entries, counter.used());
    };
    const int64_t in_first_layer = std::min(entry, network.directions());
    return checked_sum(bytes_of(in_first_layer, 0), bytes_of(entry - in_first_layer, 1));
  }
};

}  // namespace recurra::cpu::RECURRA_ISA
