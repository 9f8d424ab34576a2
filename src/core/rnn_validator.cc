#include "core/rnn_validator.h"

#include <algorithm>

#include "core/error.h"
#include "core/tensor_checker.h"

namespace recurra {
namespace {

constexpr const char* kFrozen = "a frozen model";
constexpr const char* kTimeMajorAxes = "[steps, batch, input_size]";
constexpr const char* kBatchMajorAxes = "[batch, steps, input_size]";

void check_lengths(RowView lengths, const BatchShape& shape) {
  for (int64_t sequence = 0; sequence < shape.batch_size; ++sequence) {
    const int64_t length = lengths.integer(sequence);
    if (length < 0 || length > shape.steps) {
      fail(RECURRA_BAD_VALUE, "lengths[", sequence, "] is ", length, "; expected 0 to ",
           shape.steps, ", the steps of input");
    }
  }
}

// Knows what each argument of a problem should look like.
class ArgumentChecker {
 public:
  ArgumentChecker(const RnnProblem& problem, bool has_data, const char* device_owner = "input")
      : problem_(problem),
        network_(problem.network),
        tensors_(problem.shape.device, device_owner, has_data),
        has_data_(has_data) {}

  void check_input_like(const char* name, const Tensor& tensor, Access access) const {
    tensors_.allow({name}, tensor, {network_.dtype},
                   step_axes() + Shape{{network_.input_size, "input_size"}}, access);
  }

  void check_output_like(const char* name, const Tensor& tensor, Access access) const {
    tensors_.allow({name}, tensor, {network_.dtype}, step_axes() + Shape{output_axis()}, access);
  }

  void check_states(const char* h_name, const Tensor& h, const char* c_name, const Tensor& c,
                    Access access) const {
    const Dtypes dtypes{network_.dtype, compute_type(network_.dtype)};
    const Axis entries{problem_.entry(network_.num_layers, 0), "num_layers * directions"};
    tensors_.allow({h_name}, h, dtypes, {entries, batch_axis(), state_axis()}, access);
    if (!network_.has_cell_state()) {
      TensorChecker::forbid({c_name}, c, "only an LSTM has a cell state");
    }
    tensors_.allow({c_name}, c, dtypes, {entries, batch_axis(), hidden_axis()}, access);
  }

  void check_reserve(const Tensor& reserve, Access access) const {
    tensors_.require({"reserve"}, reserve, {compute_type(network_.dtype)},
                     Shape{{network_.num_layers, "num_layers"}} + step_axes() +
                         Shape{{network_.reserve_width(), "reserve width"}},
                     access);
  }

  void check_outputs(const recurra_rnn_outputs& outputs) const {
    check_output_like("output", outputs.output, Access::kWrite);
    check_states("h_n", outputs.h_n, "c_n", outputs.c_n, Access::kWrite);
    if (present(outputs.reserve)) check_reserve(outputs.reserve, Access::kWrite);
  }

  void check_initial_states_and_masks() const {
    check_states("h_0", problem_.inputs.h_0, "c_0", problem_.inputs.c_0, Access::kRead);
    tensors_.allow({"lengths"}, problem_.inputs.lengths, kIntegers, {batch_axis()});
    tensors_.allow({"resets"}, problem_.inputs.resets, {RECURRA_BOOL}, step_axes());
    tensors_.allow({"dropout_seeds"}, problem_.inputs.dropout_seeds, kIntegers, {batch_axis()});
    if (has_data_ && present(problem_.inputs.lengths) &&
        problem_.shape.device.type == RECURRA_CPU) {
      check_lengths(row_view(problem_.inputs.lengths), problem_.shape);
    }
  }

  // Weights are read and their matrices are required; their gradients are written and optional.
  void check_weights(const recurra_rnn_weights* entries, Access access) const {
    for (int64_t layer = 0; layer < network_.num_layers; ++layer) {
      for (int64_t direction = 0; direction < network_.directions(); ++direction) {
        check_entry(entries[problem_.entry(layer, direction)], layer, direction, access);
      }
    }
  }

 private:
  void check_entry(const recurra_rnn_weights& weights, int64_t layer, int64_t direction,
                   Access access) const {
    const bool gradient = access == Access::kWrite;
    const auto name = [&](const char* text) { return Name{text, layer, direction == 1, gradient}; };
    const auto check = [&](const char* text, const Tensor& tensor, const Shape& shape) {
      if (!present(tensor) && (gradient || shape.rank() == 1)) return;
      tensors_.require(name(text), tensor, {network_.dtype}, shape, access);
    };
    const Axis rows{network_.gate_rows(), "gates * hidden_size"};
    if (network_.skips_input(layer)) {
      TensorChecker::forbid(name("weight_ih"), weights.weight_ih, "skip_input leaves it out");
    } else {
      check("weight_ih", weights.weight_ih,
            {rows, layer == 0 ? Axis{network_.input_size, "input_size"} : output_axis()});
    }
    check("weight_hh", weights.weight_hh, {rows, state_axis()});
    check("bias_ih", weights.bias_ih, {rows});
    check("bias_hh", weights.bias_hh, {rows});
    if (network_.projects()) {
      check("weight_hr", weights.weight_hr, {state_axis(), hidden_axis()});
    } else {
      TensorChecker::forbid(name("weight_hr"), weights.weight_hr, "projection_size is 0");
    }
    if (network_.variant.peepholes) {
      tensors_.require(name("peephole"), weights.peephole, {network_.dtype},
                       {{3 * network_.hidden_size, "3 * hidden_size"}}, access);
    } else {
      TensorChecker::forbid(name("peephole"), weights.peephole, "variant.peepholes is not set");
    }
  }

  Axis batch_axis() const { return {problem_.shape.batch_size, "batch"}; }
  Axis hidden_axis() const { return {network_.hidden_size, "hidden_size"}; }
  Axis state_axis() const {
    return network_.projects() ? Axis{network_.projection_size, "projection_size"} : hidden_axis();
  }
  Axis output_axis() const {
    return {network_.output_size(),
            network_.projects() ? "directions * projection_size" : "directions * hidden_size"};
  }
  Shape step_axes() const {
    if (problem_.shape.packed) return {{problem_.shape.rows, "packed rows"}};
    const Axis steps{problem_.shape.steps, "steps"};
    if (problem_.inputs.layout == RECURRA_BATCH_MAJOR) return {batch_axis(), steps};
    return {steps, batch_axis()};
  }

  const RnnProblem& problem_;
  const Network& network_;
  TensorChecker tensors_;
  bool has_data_;
};

void check_batch_sizes(RowView sizes, int64_t steps, int64_t rows) {
  int64_t total = 0;
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t size = sizes.integer(step);
    const int64_t most = step == 0 ? rows : sizes.integer(step - 1);
    if (size < 1 || size > most) {
      fail(RECURRA_BAD_VALUE, "batch_sizes[", step, "] is ", size, "; expected 1 to ", most,
           step == 0 ? ", the rows of input" : ", the entry before it");
    }
    total = checked_sum(total, size);
  }
  if (total != rows) {
    fail(RECURRA_BAD_VALUE, "batch_sizes sums to ", total, "; expected ", rows,
         ", the rows of input");
  }
}

BatchShape packed_shape(const recurra_rnn_inputs& inputs, bool has_data) {
  TensorChecker::forbid({"lengths"}, inputs.lengths, "packed input carries its own lengths");
  TensorChecker::require_rank({"input"}, inputs.input, 2, "[packed rows, input_size]");
  TensorChecker::require_rank({"batch_sizes"}, inputs.batch_sizes, 1, "[steps]");
  const int64_t rows = inputs.input.shape[0];
  const int64_t steps = inputs.batch_sizes.shape[0];
  TensorChecker({RECURRA_CPU, 0}, "the host", has_data)
      .require({"batch_sizes"}, inputs.batch_sizes, kIntegers, {{steps, "steps"}});
  const bool has_state = present(inputs.h_0) && inputs.h_0.rank == 3;
  int64_t batch_size = has_state ? std::max<int64_t>(inputs.h_0.shape[1], 0) : 1;
  if (has_data) {
    const RowView sizes = row_view(inputs.batch_sizes);
    check_batch_sizes(sizes, steps, rows);
    batch_size = steps > 0 ? sizes.integer(0) : 0;
  }
  return {inputs.input.device, steps, batch_size, rows, true};
}

BatchShape shape_of(const recurra_rnn_inputs& inputs, bool has_data) {
  if (inputs.layout == RECURRA_PACKED) return packed_shape(inputs, has_data);
  if (inputs.layout != RECURRA_TIME_MAJOR && inputs.layout != RECURRA_BATCH_MAJOR) {
    fail(RECURRA_BAD_VALUE, "layout is ", inputs.layout, "; expected a recurra_layout");
  }
  TensorChecker::forbid({"batch_sizes"}, inputs.batch_sizes, "the layout is not packed");
  const bool time_major = inputs.layout == RECURRA_TIME_MAJOR;
  TensorChecker::require_rank({"input"}, inputs.input, 3,
                              time_major ? kTimeMajorAxes : kBatchMajorAxes);
  return validate_shape({.device = inputs.input.device,
                         .steps = inputs.input.shape[time_major ? 0 : 1],
                         .batch_size = inputs.input.shape[time_major ? 1 : 0],
                         .packed_rows = 0});
}

}  // namespace

BatchShape validate_shape(const recurra_rnn_shape& shape) {
  if (shape.steps < 0 || shape.batch_size < 0 || shape.packed_rows < 0) {
    fail(RECURRA_BAD_SHAPE, "steps, batch_size and packed_rows are ", shape.steps, ", ",
         shape.batch_size, " and ", shape.packed_rows, "; none may be negative");
  }
  const bool packed = shape.packed_rows > 0;
  return {shape.device, shape.steps, shape.batch_size,
          packed ? shape.packed_rows : checked_product(shape.steps, shape.batch_size), packed};
}

RnnProblem validate_inputs(const recurra_rnn_desc& desc, const recurra_rnn_inputs& inputs,
                           bool has_data) {
  const RnnProblem problem{Network(desc), shape_of(inputs, has_data), inputs};
  problem.network.require_runnable(problem.shape.device, RECURRA_PASS_INFERENCE);
  const ArgumentChecker checker(problem, has_data);
  checker.check_input_like("input", inputs.input, Access::kRead);
  checker.check_weights(&required(inputs.weights, "weights"), Access::kRead);
  checker.check_initial_states_and_masks();
  return problem;
}

RnnForward validate_forward(const recurra_rnn_desc& desc, const recurra_rnn_inputs& inputs,
                            const recurra_rnn_outputs& outputs) {
  const RnnForward problem{validate_inputs(desc, inputs, true), outputs};
  problem.network.require_runnable(problem.shape.device, problem.pass());
  ArgumentChecker(problem, true).check_outputs(outputs);
  return problem;
}

void validate_frozen_weights(const Network& network, const recurra_rnn_weights* weights) {
  const recurra_rnn_inputs no_inputs{};
  const RnnProblem problem{network, {}, no_inputs};
  ArgumentChecker(problem, true, kFrozen)
      .check_weights(&required(weights, "weights"), Access::kRead);
}

RnnForward validate_frozen_forward(const Network& network, const recurra_rnn_inputs& inputs,
                                   const recurra_rnn_outputs& outputs) {
  if (inputs.weights != nullptr) {
    fail(RECURRA_BAD_VALUE, "weights is given, but a frozen model has its own");
  }
  TensorChecker::forbid({"dropout_seeds"}, inputs.dropout_seeds, "a frozen model does not train");
  TensorChecker::forbid({"reserve"}, outputs.reserve, "a frozen model does not train");
  RnnForward problem{{network, shape_of(inputs, true), inputs}, outputs};
  problem.shape.device = {RECURRA_CPU, 0};
  const ArgumentChecker checker(problem, true, kFrozen);
  checker.check_input_like("input", inputs.input, Access::kRead);
  checker.check_initial_states_and_masks();
  checker.check_outputs(outputs);
  return problem;
}

int64_t validate_stream_io(const Network& network, int64_t batch_size,
                           const recurra_stream_io& io) {
  const Shape batch{{batch_size, "batch"}};
  const bool is_chunk = io.input.rank > 2;
  if (is_chunk) {
    TensorChecker::require_rank({"input"}, io.input, 3,
                                io.batch_major ? kBatchMajorAxes : kTimeMajorAxes);
  }
  const int64_t count = is_chunk ? io.input.shape[io.batch_major ? 1 : 0] : 1;
  const Shape steps{{count, "steps"}};
  const Shape rows = !is_chunk ? batch : io.batch_major ? batch + steps : steps + batch;
  const TensorChecker tensors({RECURRA_CPU, 0}, kFrozen, true);
  tensors.require({"input"}, io.input, {network.dtype},
                  rows + Shape{{network.input_size, "input_size"}});
  tensors.allow({"output"}, io.output, {network.dtype},
                rows + Shape{{network.output_size(), "output size"}}, Access::kWrite);
  tensors.allow({"hold"}, io.hold, {RECURRA_BOOL}, batch);
  tensors.allow({"lengths"}, io.lengths, kIntegers, batch);
  if (present(io.lengths)) {
    check_lengths(row_view(io.lengths), {.steps = count, .batch_size = batch_size});
  }
  return count;
}

RnnBackward validate_backward(const recurra_rnn_desc& desc, const recurra_rnn_inputs& inputs,
                              const recurra_rnn_gradients& gradients) {
  const RnnBackward problem{validate_inputs(desc, inputs, true), gradients};
  problem.network.require_runnable(problem.shape.device, RECURRA_PASS_BACKWARD);
  const ArgumentChecker checker(problem, true);
  checker.check_reserve(gradients.reserve, Access::kReadDenseRows);
  checker.check_output_like("grad_output", gradients.grad_output, Access::kRead);
  checker.check_states("grad_h_n", gradients.grad_h_n, "grad_c_n", gradients.grad_c_n,
                       Access::kRead);
  checker.check_input_like("grad_input", gradients.grad_input, Access::kWrite);
  checker.check_states("grad_h_0", gradients.grad_h_0, "grad_c_0", gradients.grad_c_0,
                       Access::kWrite);
  if (gradients.grad_weights != nullptr) {
    checker.check_weights(gradients.grad_weights, Access::kWrite);
  }
  return problem;
}

}  // namespace recurra
