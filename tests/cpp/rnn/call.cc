#include "rnn/call.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "support/text.h"

namespace recurra::test {
namespace {

void require_ok(recurra_status status) {
  if (status == RECURRA_OK) return;
  throw std::runtime_error(text(recurra_status_name(status), ": ", recurra_last_error()));
}

bool is_sequence(const std::string& name) {
  return name.ends_with("input") || name.ends_with("output") || name == "resets";
}

// Calls `tensor_for` with the name of each tensor in one entry of the list of weights.
recurra_rnn_weights each_weight(int64_t entry, const auto& tensor_for) {
  return {tensor_for(indexed("weight_ih", entry)), tensor_for(indexed("weight_hh", entry)),
          tensor_for(indexed("bias_ih", entry)), tensor_for(indexed("bias_hh", entry)),
          tensor_for(indexed("weight_hr", entry))};
}

}  // namespace

RnnCall::RnnCall(const RnnCase& test, const RnnProblem& problem, const Target& target, Guard guard)
    : desc(problem.desc),
      context(target.context),
      test_(test),
      problem_(problem),
      memory_(target.memory),
      guard_(guard),
      random_(test.seed) {
  for (int64_t n = 0; n < test.steps * test.batch; ++n) {
    const Row row = test.layout == RECURRA_BATCH_MAJOR ? Row{n % test.steps, n / test.steps}
                                                       : Row{n / test.batch, n % test.batch};
    if (test.layout != RECURRA_PACKED || row.step < problem.lengths[row.sequence]) {
      rows_.push_back(row);
    }
  }
  for (int64_t entry = 0; entry < problem.entries(); ++entry) {
    weights.push_back(each_weight(entry, [&](const std::string& name) { return argument(name); }));
  }
  inputs = {.layout = test.layout,
            .input = argument("input"),
            .weights = weights.data(),
            .h_0 = argument("h_0"),
            .c_0 = argument("c_0"),
            .resets = argument("resets"),
            .dropout_seeds = argument("dropout_seeds")};
  place_lengths();
}

void RnnCall::place_lengths() {
  if (test_.layout == RECURRA_PACKED) {
    Array batch_sizes({test_.steps});
    for (const Row& row : rows_) batch_sizes.values[row.step] += 1;
    inputs.batch_sizes = place("batch_sizes", batch_sizes, host_memory());
  } else if (test_.ragged || !test_.lengths.empty()) {
    Array lengths({test_.batch});
    lengths.values.assign(problem_.lengths.begin(), problem_.lengths.end());
    inputs.lengths = place("lengths", lengths, memory_);
  }
}

recurra_rnn_shape RnnCall::shape() const {
  recurra_rnn_shape shape{};
  require_ok(recurra_rnn_check(&desc, &inputs, true, &shape));
  return shape;
}

void RnnCall::prepare(recurra_pass pass) {
  pass_ = pass;
  results_.clear();
  if (pass == RECURRA_PASS_BACKWARD) {
    prepare_backward();
  } else {
    prepare_forward();
  }
  make_workspace();
}

void RnnCall::make_workspace() {
  const recurra_rnn_shape sizes = shape();
  size_t bytes = 0;
  require_ok(recurra_rnn_workspace_size(&desc, &sizes, pass_, &context, &bytes));
  const size_t spare = random_.pick({0, random_.between(1, 63)});
  const std::byte fill = guard_ == Guard::kAfter ? std::byte{0xff} : std::byte{0x47};
  workspace_ = Workspace(memory_, bytes, spare, fill, guard_);
  workspace_.lend_to(context);
}

void RnnCall::prepare_forward() {
  const int64_t width = problem_.output_size();
  outputs = {.output = result("output", {test_.steps, test_.batch, problem_.directions() * width}),
             .h_n = result("h_n", {problem_.entries(), test_.batch, width}),
             .c_n = result("c_n", {problem_.entries(), test_.batch, test_.hidden_size})};
  if (pass_ == RECURRA_PASS_INFERENCE) return;
  int64_t reserve_width = 0;
  require_ok(recurra_rnn_reserve_width(&desc, &reserve_width));
  Shape reserve = in_layout({test_.steps, test_.batch, reserve_width});
  reserve.insert(reserve.begin(), test_.layers);
  outputs.reserve = result("reserve", reserve);
}

void RnnCall::prepare_backward() {
  grad_weights.clear();
  for (int64_t entry = 0; entry < problem_.entries(); ++entry) {
    grad_weights.push_back(each_weight(entry, [&](const std::string& name) {
      const auto found = problem_.arguments.find(name);
      return found == problem_.arguments.end() ? recurra_tensor{}
                                               : result("grad_" + name, found->second.shape);
    }));
  }
  // The reserve arrives as a copy, so it cannot depend on where forward left it.
  gradients = {
      .reserve = place("reserve", reserve_, memory_),
      .grad_output = argument("grad_output"),
      .grad_h_n = argument("grad_h_n"),
      .grad_c_n = argument("grad_c_n"),
      .grad_input = result("grad_input", {test_.steps, test_.batch, test_.input_size}),
      .grad_h_0 = result("grad_h_0", {problem_.entries(), test_.batch, problem_.output_size()}),
      .grad_c_0 = result("grad_c_0", {problem_.entries(), test_.batch, test_.hidden_size}),
      .grad_weights = test_.has("grad_weights") ? grad_weights.data() : nullptr};
}

recurra_status RnnCall::execute() const {
  return pass_ == RECURRA_PASS_BACKWARD ? recurra_rnn_backward(&desc, &inputs, &gradients, &context)
                                        : recurra_rnn_forward(&desc, &inputs, &outputs, &context);
}

Arrays RnnCall::collect() {
  if (!workspace_.spare_unchanged()) throw std::runtime_error("wrote past the workspace");
  for (const auto& [name, tensor] : arguments_) {
    if (!tensor.unchanged()) throw std::runtime_error("wrote to " + name);
  }
  Arrays arrays;
  for (const auto& [name, tensor] : results_) {
    if (!tensor.gaps_unchanged()) throw std::runtime_error("wrote between the rows of " + name);
    if (name == "reserve") {
      reserve_ = tensor.read();
      check_reserve_padding();
    } else {
      arrays[name] = is_sequence(name) ? from_layout(tensor.read()) : tensor.read();
    }
  }
  return arrays;
}

Arrays RnnCall::run(recurra_pass pass) {
  prepare(pass);
  require_ok(execute());
  return collect();
}

bool RnnCall::results_unchanged() const {
  return std::ranges::all_of(results_, [](const auto& named) { return named.second.unchanged(); });
}

void RnnCall::check_reserve_padding() const {
  const int64_t width = reserve_.shape.back();
  for (int64_t n = 0; n < test_.layers * std::ssize(rows_); ++n) {
    const Row& row = rows_[n % rows_.size()];
    const double* first = reserve_.values.data() + n * width;
    if (row.step >= problem_.lengths[row.sequence] &&
        !std::all_of(first, first + width, [](double value) { return std::isnan(value); })) {
      throw std::runtime_error("wrote to the reserve past a length");
    }
  }
}

Shape RnnCall::in_layout(const Shape& time_major) const {
  Shape shape = time_major;
  if (test_.layout == RECURRA_BATCH_MAJOR) std::swap(shape[0], shape[1]);
  if (test_.layout == RECURRA_PACKED) *shape.erase(shape.begin()) = std::ssize(rows_);
  return shape;
}

Array RnnCall::to_layout(const Array& time_major) const {
  Array array(in_layout(time_major.shape));
  double* next = array.values.data();
  for (const Row& row : rows_) {
    next = std::copy_n(time_major.row(row.step, row.sequence), time_major.row_size(), next);
  }
  return array;
}

Array RnnCall::from_layout(const Array& laid_out) const {
  const int64_t width = laid_out.shape.back();
  Array array({test_.steps, test_.batch, width});
  for (int64_t n = 0; n < std::ssize(rows_); ++n) {
    std::copy_n(&laid_out.values[n * width], width, array.row(rows_[n].step, rows_[n].sequence));
  }
  return array;
}

Storage RnnCall::storage(const std::string& name, bool written) {
  const Strides drawn = random_.pick({Strides::kDense, Strides::kPadded, Strides::kTransposed,
                                      Strides::kStepped, Strides::kFlipped});
  return {type_of(test_, name), test_.strides.value_or(drawn), written || name == "reserve",
          guard_};
}

recurra_tensor RnnCall::place(const std::string& name, const Array& array,
                              const MemorySpace& memory) {
  return arguments_.insert_or_assign(name, Tensor(memory, array, storage(name, false)))
      .first->second.view();
}

recurra_tensor RnnCall::argument(const std::string& name) {
  const auto found = problem_.arguments.find(name);
  if (found == problem_.arguments.end()) return {};
  return place(name, is_sequence(name) ? to_layout(found->second) : found->second, memory_);
}

recurra_tensor RnnCall::result(const std::string& name, const Shape& shape) {
  if (!test_.has(name)) return {};
  const Array unwritten(is_sequence(name) ? in_layout(shape) : shape, kNaN);
  return results_.try_emplace(name, memory_, unwritten, storage(name, true)).first->second.view();
}

}  // namespace recurra::test
