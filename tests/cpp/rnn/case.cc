#include "rnn/case.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "support/dtype.h"
#include "support/text.h"

namespace recurra::test {
namespace {

int64_t gate_count(recurra_cell cell) {
  if (cell == RECURRA_LSTM) return 4;
  return cell == RECURRA_GRU ? 3 : 1;
}

std::vector<int64_t> draw_lengths(const RnnCase& test, Random& random) {
  if (!test.lengths.empty()) return test.lengths;
  std::vector<int64_t> lengths(test.batch, test.steps);
  if (!test.ragged) return lengths;
  const bool packed = test.layout == RECURRA_PACKED;
  for (int64_t& length : lengths) length = random.between(packed ? 1 : 0, test.steps);
  if (packed) {
    std::ranges::sort(lengths, std::greater());
    lengths[0] = test.steps;
  }
  return lengths;
}

void repeat_along(Array& array, size_t axis) {
  const int64_t stride = dense_stride(array.shape, axis);
  for (int64_t i = 0; i < std::ssize(array.values); ++i) {
    if (i / stride % array.shape[axis] > 0) array.values[i] = array.values[i - stride];
  }
}

class ArgumentDrawer {
 public:
  ArgumentDrawer(const RnnCase& test, RnnProblem& problem, Random& random)
      : test_(test), problem_(problem), random_(random) {}

  void uniform(const std::string& name, const Shape& shape, double amplitude = 1) {
    if (!test_.has(name)) return;
    const recurra_dtype dtype = type_of(test_, name);
    Array& array = problem_.arguments[name] = Array(shape);
    for (double& value : array.values) value = rounded(dtype, random_.within(amplitude));
    if (test_.strides != Strides::kBroadcast) return;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (random_.chance(0.7)) repeat_along(array, axis);
    }
  }

  // Scaled so that the recurrence contracts, and rounding errors do not grow with the steps.
  void matrix(const std::string& name, int64_t rows, int64_t columns) {
    const auto terms = static_cast<double>(columns);
    const bool repeats = test_.strides == Strides::kBroadcast;
    uniform(name, {rows, columns}, 1 / (repeats ? terms : std::sqrt(terms)));
  }

  void weights(int64_t entry) {
    const int64_t rows = gate_count(test_.cell) * test_.hidden_size;
    const int64_t width = problem_.output_size();
    const bool first = entry < problem_.directions();
    if (!first || !test_.skip_input) {
      matrix(indexed("weight_ih", entry), rows,
             first ? test_.input_size : problem_.directions() * width);
    }
    matrix(indexed("weight_hh", entry), rows, width);
    if (test_.projection > 0) matrix(indexed("weight_hr", entry), width, test_.hidden_size);
    uniform(indexed("bias_ih", entry), {rows}, 0.5);
    uniform(indexed("bias_hh", entry), {rows}, 0.5);
  }

  void resets() {
    Array& marks = problem_.arguments["resets"] = Array({test_.steps, test_.batch});
    for (double& mark : marks.values) {
      mark = random_.chance(test_.resets) ? random_.pick({1, 1, 2, 128}) : 0;
    }
  }

  void dropout_seeds() {
    Array& seeds = problem_.arguments["dropout_seeds"] = Array({test_.batch});
    const double range = test_.index_type == RECURRA_INT64 ? 0x1p62 : 0x1p30;
    for (double& seed : seeds.values) seed = std::round(random_.within(range));
  }

  void poison_padding(const std::string& name) {
    if (!problem_.arguments.contains(name)) return;
    Array& array = problem_.arguments.at(name);
    for (int64_t b = 0; b < test_.batch; ++b) {
      for (int64_t t = problem_.lengths[b]; t < test_.steps; ++t) {
        std::fill_n(array.row(t, b), array.row_size(), kNaN);
      }
    }
  }

 private:
  const RnnCase& test_;
  RnnProblem& problem_;
  Random& random_;
};

int64_t size_near_a_tile_edge(Random& random) {
  if (random.chance(0.3)) return random.between(1, 40);
  return random.pick({4, 8, 16, 16, 32, 48, 64}) + random.between(-1, 1);
}

}  // namespace

bool RnnCase::has(const std::string& name) const {
  const std::string base = without_index(name);
  if (cell != RECURRA_LSTM && (base.ends_with("c_0") || base.ends_with("c_n"))) return false;
  return std::ranges::none_of(absent, [&](const std::string& left_out) {
    return left_out == name || left_out == base ||
           (left_out == "grad_weights" && base != name && base.starts_with("grad_"));
  });
}

std::string without_index(const std::string& name) { return name.substr(0, name.find('[')); }

recurra_dtype type_of(const RnnCase& test, const std::string& name) {
  if (name == "resets") return RECURRA_BOOL;
  if (name == "lengths" || name == "batch_sizes" || name == "dropout_seeds") return test.index_type;
  const bool state = name.ends_with("_0") || name.ends_with("_n");
  return name == "reserve" || (state && test.wide_states) ? compute_type(test.dtype) : test.dtype;
}

std::string describe(const RnnCase& test) {
  constexpr std::array kCells{"tanh", "relu", "lstm", "gru"};
  constexpr std::array kTypes{"", "float32", "float64", "float16", "bfloat16"};
  constexpr std::array kDirections{"forward", "bidirectional", "reverse"};
  constexpr std::array kLayouts{"time-major", "batch-major", "packed"};
  constexpr std::array kStrides{"dense", "padded", "transposed", "stepped", "flipped", "broadcast"};
  std::string line =
      text(kCells.at(test.cell), " ", kTypes.at(test.dtype), " ", kDirections.at(test.direction),
           " ", kLayouts.at(test.layout), " I=", test.input_size, " H=", test.hidden_size,
           " L=", test.layers, " T=", test.steps, " B=", test.batch,
           " strides=", test.strides ? kStrides.at(static_cast<size_t>(*test.strides)) : "mixed");
  if (test.projection > 0) line += text(" P=", test.projection);
  if (test.skip_input) line += " skip_input";
  if (test.cell_min != test.cell_max) line += text(" clamp=", test.cell_min, "..", test.cell_max);
  if (test.dropout > 0) line += text(" dropout=", test.dropout);
  if (test.ragged) line += " ragged";
  if (!test.lengths.empty()) line += text(" lengths=", test.lengths);
  if (test.resets > 0) line += text(" resets=", test.resets);
  if (test.wide_states) line += " wide_states";
  if (!test.absent.empty()) line += text(" absent=", test.absent);
  return text(line, " seed=", test.seed);
}

RnnProblem draw_problem(const RnnCase& test, Random& random) {
  RnnProblem problem{.desc = {.cell = test.cell,
                              .dtype = test.dtype,
                              .direction = test.direction,
                              .input_size = test.input_size,
                              .hidden_size = test.hidden_size,
                              .num_layers = test.layers,
                              .projection_size = test.projection,
                              .skip_input = test.skip_input,
                              .cell_min = test.cell_min,
                              .cell_max = test.cell_max,
                              .dropout = test.dropout},
                     .steps = test.steps,
                     .lengths = draw_lengths(test, random)};
  const int64_t width = problem.output_size();
  ArgumentDrawer draw(test, problem, random);
  for (int64_t entry = 0; entry < problem.entries(); ++entry) draw.weights(entry);
  draw.uniform("input", {test.steps, test.batch, test.input_size});
  if (!test.inference_only) {
    draw.uniform("grad_output", {test.steps, test.batch, problem.directions() * width});
  }
  for (const char* name : {"h_0", "grad_h_n"}) {
    draw.uniform(name, {problem.entries(), test.batch, width});
  }
  for (const char* name : {"c_0", "grad_c_n"}) {
    draw.uniform(name, {problem.entries(), test.batch, test.hidden_size});
  }
  if (test.resets > 0) draw.resets();
  if (test.dropout > 0 && test.has("dropout_seeds")) draw.dropout_seeds();
  for (const char* name : {"input", "grad_output", "resets"}) draw.poison_padding(name);
  return problem;
}

RnnCase random_case(uint64_t seed) {
  Random random(seed);
  RnnCase test{.cell = random.pick({RECURRA_RNN_TANH, RECURRA_RNN_RELU, RECURRA_LSTM, RECURRA_LSTM,
                                    RECURRA_GRU, RECURRA_GRU}),
               .dtype = random.pick({RECURRA_FLOAT32, RECURRA_FLOAT32, RECURRA_FLOAT32,
                                     RECURRA_FLOAT64, RECURRA_FLOAT16, RECURRA_BFLOAT16}),
               .direction = random.pick({RECURRA_FORWARD, RECURRA_BIDIRECTIONAL, RECURRA_REVERSE}),
               .input_size = size_near_a_tile_edge(random),
               .hidden_size = size_near_a_tile_edge(random),
               .layers = random.pick({1, 1, 2, 2, 3, 4}),
               .skip_input = random.chance(0.15),
               .dropout = random.pick({0.0, 0.0, 0.0, 0.1, 0.5}),
               .steps = random.pick({1, 2, 3, 5, 8, 13}),
               .batch = random.chance(0.5) ? random.between(1, 4) : random.between(5, 19),
               .layout = random.pick({RECURRA_TIME_MAJOR, RECURRA_BATCH_MAJOR, RECURRA_PACKED}),
               .ragged = random.chance(0.6),
               .resets = random.pick({0.0, 0.0, 0.25}),
               .strides = random.pick<std::optional<Strides>>(
                   {Strides::kDense, Strides::kDense, Strides::kBroadcast, {}, {}, {}}),
               .wide_states = random.chance(0.5),
               .index_type = random.pick({RECURRA_INT32, RECURRA_INT64}),
               .seed = seed};
  if (test.skip_input) test.input_size = test.hidden_size;
  if (test.cell == RECURRA_LSTM && random.chance(0.35)) {
    test.projection = size_near_a_tile_edge(random);
  }
  if (test.cell == RECURRA_LSTM && random.chance(0.25)) {
    test.cell_min = -0.375;
    test.cell_max = 0.25;
  }
  const double share_absent = random.pick({0.0, 0.1, 0.4});
  for (const char* name : {"bias_ih",
                           "bias_hh",
                           "bias_hh[1]",
                           "h_0",
                           "c_0",
                           "dropout_seeds",
                           "output",
                           "h_n",
                           "c_n",
                           "grad_output",
                           "grad_h_n",
                           "grad_c_n",
                           "grad_input",
                           "grad_h_0",
                           "grad_c_0",
                           "grad_weights",
                           "grad_weight_ih[0]",
                           "grad_weight_ih[1]",
                           "grad_weight_hh",
                           "grad_weight_hh[0]",
                           "grad_weight_hr",
                           "grad_bias_ih",
                           "grad_bias_hh"}) {
    if (random.chance(share_absent)) test.absent.emplace_back(name);
  }
  return test;
}

}  // namespace recurra::test
