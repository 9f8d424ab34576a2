#pragma once

#include <cstdint>
#include <limits>

#include "core/tensor.h"
#include "maths/cells.h"
#include "recurra/rnn.h"

namespace recurra {

void check_cell(recurra_cell cell);

// A checked recurra_rnn_desc, with the sizes that follow from it.
class Network : public recurra_rnn_desc {
 public:
  explicit Network(const recurra_rnn_desc& desc);

  template <class Cell>
  Cell make_cell() const {
    Cell made{};
    if constexpr (Cell::kHasCellState) {
      using Scalar = decltype(made.cell_min);
      constexpr Scalar kInfinity = std::numeric_limits<Scalar>::infinity();
      made.cell_min = clamps() ? static_cast<Scalar>(cell_min) : -kInfinity;
      made.cell_max = clamps() ? static_cast<Scalar>(cell_max) : kInfinity;
    }
    return made;
  }

  // Calls `body` with the network's cell, for maths in the type Scalar.
  template <class Scalar, class Body>
  auto with_cell(Body&& body) const {
    switch (cell) {
      case RECURRA_RNN_TANH:
        return body(make_cell<maths::TanhCell>());
      case RECURRA_RNN_RELU:
        return body(make_cell<maths::ReluCell>());
      case RECURRA_GRU:
        return body(make_cell<maths::GruCell>());
      default:
        return body(make_cell<maths::LstmCell<Scalar>>());
    }
  }

  int64_t gates() const {
    return with_cell<float>([](auto each) { return decltype(each)::kGates; });
  }
  int64_t gate_rows() const { return gates() * hidden_size; }
  bool clamps() const { return cell_min != 0 || cell_max != 0; }
  bool projects() const { return projection_size > 0; }
  bool has_cell_state() const { return cell == RECURRA_LSTM; }

  // The name of an option of the variant that is set, or null for a plain cell.
  const char* variant_option() const { return variant_option_; }
  // Refuses a variant for anything but inference on the CPU.
  void require_runnable(recurra_device device, recurra_pass pass) const;

  int64_t directions() const { return direction == RECURRA_BIDIRECTIONAL ? 2 : 1; }
  bool runs_backwards(int64_t direction_index) const {
    return direction_index == 1 || direction == RECURRA_REVERSE;
  }

  int64_t state_size() const { return projects() ? projection_size : hidden_size; }
  int64_t output_size() const { return directions() * state_size(); }
  int64_t layer_input_size(int64_t layer) const { return layer == 0 ? input_size : output_size(); }
  int64_t widest_input() const {
    return num_layers > 1 && output_size() > input_size ? output_size() : input_size;
  }
  bool skips_input(int64_t layer) const { return skip_input && layer == 0; }

  // A reserve row holds the layer's output, then for each direction the cell's saved values, each
  // hidden_size wide.
  int64_t saved_column(int64_t direction_index) const {
    const int64_t saved = with_cell<float>([](auto each) { return decltype(each)::kSaved; });
    return output_size() + direction_index * saved * hidden_size;
  }
  int64_t reserve_width() const { return saved_column(directions()); }

 private:
  void check_variant();

  const char* variant_option_ = nullptr;
};

}  // namespace recurra
