#include "core/weight_layouts.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "core/error.h"
#include "core/sizes.h"
#include "core/tensor_checker.h"

namespace recurra {
namespace {

enum class FlatOrder : uint8_t { kNone, kDirectionsOuter, kDirectionsInner };

struct System {
  const char* name;
  const char* lstm_gates;
  const char* gru_gates;
  FlatOrder flat_order;
};

// Indexed by recurra_system.
constexpr std::array<System, 5> kSystems{{
    {"cuDNN", "ifgo", "rzn", FlatOrder::kDirectionsOuter},
    {"MIOpen", "ifog", "zrn", FlatOrder::kDirectionsInner},
    {"ONNX", "iofg", "zrn", FlatOrder::kNone},
    {"Keras", "ifgo", "zrn", FlatOrder::kNone},
    {"Flax", "ifgo", "rzn", FlatOrder::kNone},
}};

const System& system_at(recurra_system system) {
  if (system < RECURRA_SYSTEM_CUDNN || system > RECURRA_SYSTEM_FLAX) {
    fail(RECURRA_BAD_VALUE, "system is ", system, "; expected a recurra_system");
  }
  return kSystems[system];
}

// One of an entry's tensors.
struct Part {
  int64_t recurra_flat_entry::* offset;
  Tensor recurra_rnn_weights::* view;
  int64_t rows;
  int64_t columns;  // -1 for a bias
  bool exists;

  bool is_bias() const { return columns < 0; }
  bool has_gates() const { return view != &recurra_rnn_weights::weight_hr; }
  int64_t size() const { return is_bias() ? rows : rows * columns; }
};

constexpr size_t kMatrices = 3;

// The matrices, then the biases.
std::array<Part, 5> parts_of(const Network& network, int64_t layer, bool bias) {
  using Offsets = recurra_flat_entry;
  using Views = recurra_rnn_weights;
  const int64_t rows = network.gate_rows();
  return {{{&Offsets::weight_ih, &Views::weight_ih, rows, network.layer_input_size(layer),
            !network.skips_input(layer)},
           {&Offsets::weight_hh, &Views::weight_hh, rows, network.state_size(), true},
           {&Offsets::weight_hr, &Views::weight_hr, network.projection_size, network.hidden_size,
            network.projects()},
           {&Offsets::bias_ih, &Views::bias_ih, rows, -1, bias},
           {&Offsets::bias_hh, &Views::bias_hh, rows, -1, bias}}};
}

// Calls `body` with the index of an entry and a part, for every tensor in the buffer, in order.
template <class Body>
void for_each_tensor(const Network& network, recurra_flat_layout layout, Body body) {
  const bool inner = system_at(layout.system).flat_order == FlatOrder::kDirectionsInner;
  const auto directions = static_cast<size_t>(network.directions());
  for (const bool biases : {false, true}) {
    for (int64_t layer = 0; layer < network.num_layers; ++layer) {
      const auto all = parts_of(network, layer, !layout.no_bias);
      const std::span<const Part> parts =
          biases ? std::span(all).subspan(kMatrices) : std::span(all).first(kMatrices);
      for (size_t turn = 0; turn < directions * parts.size(); ++turn) {
        const Part& part = parts[inner ? turn / directions : turn % parts.size()];
        const size_t direction = inner ? turn % directions : turn / parts.size();
        if (part.exists) body(layer * directions + direction, part);
      }
    }
  }
}

}  // namespace

const char* gate_order(recurra_system system, recurra_cell cell) {
  const System& row = system_at(system);
  check_cell(cell);
  if (cell == RECURRA_LSTM) return row.lstm_gates;
  return cell == RECURRA_GRU ? row.gru_gates : "h";
}

FlatBuffer::FlatBuffer(const Network& network, recurra_flat_layout layout)
    : network_(network),
      layout_(layout),
      entries_(network.num_layers * network.directions(), {-1, -1, -1, -1, -1}) {
  const System& system = system_at(layout.system);
  if (system.flat_order == FlatOrder::kNone) {
    fail(RECURRA_BAD_VALUE, system.name, " has no flat buffer; cuDNN and MIOpen have");
  }
  if (const char* option = network.variant_option()) {
    fail(RECURRA_BAD_VALUE, system.name, " has no place for ", option);
  }
  if (network.projects() && layout.system == RECURRA_SYSTEM_MIOPEN) {
    fail(RECURRA_BAD_VALUE, "projection_size is ", network.projection_size,
         ", but MIOpen has no projection");
  }
  for_each_tensor(network, layout, [&](size_t entry, const Part& part) {
    entries_[entry].*part.offset = size_;
    size_ = checked_sum(size_, part.size());
  });
}

void FlatBuffer::view(const Tensor& flat, recurra_rnn_weights* views) const {
  const std::string_view order = gate_order(layout_.system, network_.cell);
  const std::string_view ours = gate_order(RECURRA_SYSTEM_CUDNN, network_.cell);
  if (order != ours) {
    fail(RECURRA_BAD_VALUE, system_at(layout_.system).name, " orders the gates ", order,
         " and Recurra ", ours, "; call recurra_flat_convert first");
  }
  TensorChecker(flat.device, "flat", true)
      .require({"flat"}, flat, {network_.dtype}, {{size_, "all weights"}}, Access::kReadDenseRows);
  std::fill_n(views, entries_.size(), recurra_rnn_weights{});
  for_each_tensor(network_, layout_, [&](size_t entry, const Part& part) {
    Tensor& tensor = views[entry].*part.view = flat;
    tensor.data = row_view(flat).from(entries_[entry].*part.offset).data;
    tensor.shape[0] = part.rows;
    if (part.is_bias()) return;
    tensor.rank = 2;
    tensor.shape[1] = tensor.strides[0] = part.columns;
    tensor.strides[1] = 1;
  });
}

void FlatBuffer::copy(const Tensor& source, const FlatBuffer& target_buffer,
                      const Tensor& target) const {
  if (layout_.no_bias != target_buffer.layout_.no_bias) {
    fail(RECURRA_BAD_VALUE, "no_bias is set in one layout only");
  }
  const TensorChecker checker({RECURRA_CPU, 0}, "the host", true);
  const Shape shape{{size_, "all weights"}};
  checker.require({"source"}, source, {network_.dtype}, shape, Access::kReadDenseRows);
  checker.require({"target"}, target, {network_.dtype}, shape, Access::kWrite);
  const RowView from = row_view(source);
  const RowView to = row_view(target);
  if (std::less{}(from.data, to.from(size_).data) && std::less{}(to.data, from.from(size_).data)) {
    fail(RECURRA_BAD_VALUE, "source and target overlap");
  }
  const std::string_view order = gate_order(layout_.system, network_.cell);
  const std::string_view target_order = gate_order(target_buffer.layout_.system, network_.cell);
  for_each_tensor(network_, layout_, [&](size_t entry, const Part& part) {
    const int64_t blocks = part.has_gates() ? network_.gates() : 1;
    const int64_t each = part.size() / blocks;
    for (int64_t block = 0; block < blocks; ++block) {
      const auto place =
          part.has_gates() ? static_cast<int64_t>(target_order.find(order[block])) : 0;
      const RowView gate = from.from(entries_[entry].*part.offset + block * each);
      std::copy(gate.data, gate.from(each).data,
                to.from(target_buffer.entries_[entry].*part.offset + place * each).data);
    }
  });
}

}  // namespace recurra
