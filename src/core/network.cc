#include "core/network.h"

#include <cmath>

#include "core/error.h"
#include "core/tensor_checker.h"

namespace recurra {
namespace {

// Low enough that no product of the network's own sizes can overflow.
constexpr int64_t kMostWidth = int64_t{1} << 24U;
constexpr int64_t kMostLayers = int64_t{1} << 16U;

void check_size(const char* name, int64_t size, int64_t least, int64_t most) {
  if (size < least) fail(RECURRA_BAD_VALUE, name, " is ", size, "; expected at least ", least);
  if (size > most) fail(RECURRA_TOO_LARGE, name, " is ", size, "; the limit is ", most);
}

}  // namespace

void check_cell(recurra_cell cell) {
  if (cell < RECURRA_RNN_TANH || cell > RECURRA_GRU) {
    fail(RECURRA_BAD_VALUE, "cell is ", cell, "; expected a recurra_cell");
  }
}

Network::Network(const recurra_rnn_desc& desc) : recurra_rnn_desc(desc) {
  check_cell(cell);
  if (direction < RECURRA_FORWARD || direction > RECURRA_REVERSE) {
    fail(RECURRA_BAD_VALUE, "direction is ", direction, "; expected a recurra_direction");
  }
  if (dtype < RECURRA_FLOAT32 || dtype > RECURRA_BFLOAT16) {
    fail(RECURRA_BAD_TYPE, "dtype of the input and weights is ", dtype_name(dtype),
         "; expected float32, float64, float16 or bfloat16");
  }
  check_size("input_size", input_size, 0, kMostWidth);
  check_size("hidden_size", hidden_size, 1, kMostWidth);
  check_size("num_layers", num_layers, 1, kMostLayers);
  check_size("projection_size", projection_size, 0, kMostWidth);
  if (projects() && cell != RECURRA_LSTM) {
    fail(RECURRA_BAD_VALUE, "projection_size is ", projection_size, ", but only an LSTM projects");
  }
  if (clamps() && cell != RECURRA_LSTM) {
    fail(RECURRA_BAD_VALUE, "cell_min or cell_max is set, but only an LSTM has a cell state");
  }
  if (!(cell_min <= cell_max)) {
    fail(RECURRA_BAD_VALUE, "cell_min is ", cell_min, "; expected at most cell_max, ", cell_max);
  }
  if (skip_input && input_size != hidden_size) {
    fail(RECURRA_BAD_VALUE, "input_size is ", input_size,
         "; skip_input needs it equal to hidden_size, ", hidden_size);
  }
  const bool is_probability = dropout >= 0 && dropout <= 1;
  if (!is_probability) fail(RECURRA_BAD_VALUE, "dropout is ", dropout, "; expected 0 to 1");
  check_variant();
}

void Network::check_variant() {
  const auto option = [&](const char* name, bool is_set, bool fits, const char* cells) {
    if (!is_set) return;
    if (!fits) fail(RECURRA_BAD_VALUE, name, " is set, but it belongs to ", cells);
    variant_option_ = name;
  };
  const auto activation = [&](const char* name, const recurra_cell_activation& given, bool fits,
                              const char* cells) {
    if (given.kind < RECURRA_CELL_USUAL || given.kind > RECURRA_CELL_HARD_SIGMOID) {
      fail(RECURRA_BAD_VALUE, name, " is ", given.kind,
           "; expected a recurra_cell_activation_kind");
    }
    if (given.kind == RECURRA_CELL_HARD_SIGMOID && !std::isfinite(given.alpha + given.beta)) {
      fail(RECURRA_BAD_VALUE, name, " has alpha ", given.alpha, " and beta ", given.beta,
           "; expected finite numbers");
    }
    option(name, given.kind != RECURRA_CELL_USUAL, fits, cells);
  };
  if (!(variant.clip >= 0)) {
    fail(RECURRA_BAD_VALUE, "clip is ", variant.clip, "; expected 0 or more");
  }
  const bool lstm = cell == RECURRA_LSTM;
  const bool gru = cell == RECURRA_GRU;
  activation("gate_activation", variant.gate_activation, lstm || gru, "an LSTM or a GRU");
  activation("candidate_activation", variant.candidate_activation, true, "");
  activation("output_activation", variant.output_activation, lstm, "an LSTM");
  option("clip", variant.clip > 0, true, "");
  option("coupled_gates", variant.coupled_gates, lstm, "an LSTM");
  option("peepholes", variant.peepholes, lstm, "an LSTM");
  option("reset_before", variant.reset_before, gru, "a GRU");
}

void Network::require_runnable(recurra_device device, recurra_pass pass) const {
  if (variant_option_ == nullptr) return;
  if (pass != RECURRA_PASS_INFERENCE) {
    fail(RECURRA_UNSUPPORTED, variant_option_, " is for inference only, and cannot be trained");
  }
  if (device.type != RECURRA_CPU)
    fail(RECURRA_UNSUPPORTED, variant_option_, " runs only on the CPU");
}

}  // namespace recurra
