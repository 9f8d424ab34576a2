#include "rnn/reference.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace recurra::test {
namespace {

using Vector = std::vector<double>;
using Sequence = std::vector<Vector>;  // by step

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

void add_to(double* sum, const Vector& terms) {
  for (size_t i = 0; i < terms.size(); ++i) sum[i] += terms[i];
}

// y = W x + b. Without W, as in skip mode, y is x repeated.
struct Linear {
  Vector forward(const Vector& x) const {
    Vector y = bias != nullptr ? bias->values : Vector(rows);
    for (size_t r = 0; r < y.size(); ++r) {
      double sum = weight != nullptr ? 0 : x[r % x.size()];
      if (weight != nullptr) {
        for (size_t k = 0; k < x.size(); ++k) sum += weight->values[r * x.size() + k] * x[k];
      }
      y[r] += sum;
    }
    return y;
  }

  Vector backward(const Vector& x, const Vector& dy) const {
    Vector dx(x.size());
    if (bias != nullptr) add_to(grad_bias->values.data(), dy);
    for (size_t r = 0; r < dy.size(); ++r) {
      if (weight == nullptr) {
        dx[r % x.size()] += dy[r];
        continue;
      }
      for (size_t k = 0; k < x.size(); ++k) {
        dx[k] += weight->values[r * x.size() + k] * dy[r];
        grad_weight->values[r * x.size() + k] += dy[r] * x[k];
      }
    }
    return dx;
  }

  int64_t rows = 0;
  const Array* weight = nullptr;
  const Array* bias = nullptr;
  Array* grad_weight = nullptr;
  Array* grad_bias = nullptr;
};

struct State {
  void clear() {
    std::ranges::fill(h, 0);
    std::ranges::fill(c, 0);
  }
  Vector h, c;
};

struct Step {
  int64_t time = 0;
  bool restarted = false;
  State before;
  Vector from_input, from_state;  // the gates' two sums
  Vector cell_output;             // h before any projection
};

// One direction of one layer.
class Recurrence {
 public:
  Recurrence(const recurra_rnn_desc& desc, Linear ih, Linear hh, Linear hr)
      : desc_(desc), ih_(ih), hh_(hh), hr_(hr) {}

  // Advances `state`, and fills in the rest of `step`.
  void forward(const Vector& x, State& state, Step& step, double& corner_distance) const {
    const auto near_corner = [&](double offset) {
      if (offset != 0) corner_distance = std::min(corner_distance, std::abs(offset));
    };
    step.before = state;
    step.from_input = ih_.forward(x);
    step.from_state = hh_.forward(state.h);
    Vector& h = step.cell_output = Vector(desc_.hidden_size);
    for (int64_t j = 0; j < desc_.hidden_size; ++j) {
      if (desc_.cell == RECURRA_RNN_TANH) {
        h[j] = std::tanh(sum(step, 0, j));
      } else if (desc_.cell == RECURRA_RNN_RELU) {
        near_corner(sum(step, 0, j));
        h[j] = sum(step, 0, j) < 0 ? 0 : sum(step, 0, j);
      } else if (desc_.cell == RECURRA_GRU) {
        const auto [r, z, n] = gru(step, j);
        h[j] = (1 - z) * n + z * state.h[j];
      } else {
        const auto [i, f, g, o, unclamped, c] = lstm(step, j);
        if (clamps()) near_corner(unclamped - desc_.cell_min);
        if (clamps()) near_corner(unclamped - desc_.cell_max);
        state.c[j] = c;
        h[j] = o * std::tanh(c);
      }
    }
    state.h = hr_.forward(h);
  }

  // Takes `grad` from after the step to before it, and returns the gradient of x.
  Vector backward(const Vector& x, const Step& step, State& grad) const {
    const int64_t size = desc_.hidden_size;
    const Vector dh = hr_.backward(step.cell_output, grad.h);
    Vector d_input(ih_.rows);
    Vector d_state_n;  // the GRU's third gate, whose two sums differ in gradient
    Vector bypass(grad.h.size());
    for (int64_t j = 0; j < size; ++j) {
      const double h = step.cell_output[j];
      if (desc_.cell == RECURRA_RNN_TANH) {
        d_input[j] = dh[j] * (1 - h * h);
      } else if (desc_.cell == RECURRA_RNN_RELU) {
        d_input[j] = h <= 0 ? 0 : dh[j];
      } else if (desc_.cell == RECURRA_GRU) {
        const auto [r, z, n] = gru(step, j);
        const double dn = dh[j] * (1 - z) * (1 - n * n);
        d_input[j] = dn * step.from_state[2 * size + j] * r * (1 - r);
        d_input[size + j] = dh[j] * (step.before.h[j] - n) * z * (1 - z);
        d_input[2 * size + j] = dn;
        d_state_n.push_back(dn * r);
        bypass[j] = dh[j] * z;
      } else {
        const auto [i, f, g, o, unclamped, c] = lstm(step, j);
        const double t = std::tanh(c);
        const double dc =
            std::islessgreater(c, unclamped) ? 0 : grad.c[j] + dh[j] * o * (1 - t * t);
        d_input[j] = dc * g * i * (1 - i);
        d_input[size + j] = dc * step.before.c[j] * f * (1 - f);
        d_input[2 * size + j] = dc * i * (1 - g * g);
        d_input[3 * size + j] = dh[j] * t * o * (1 - o);
        grad.c[j] = dc * f;
      }
    }
    Vector d_state = d_input;
    std::ranges::copy_backward(d_state_n, d_state.end());
    grad.h = hh_.backward(step.before.h, d_state);
    add_to(grad.h.data(), bypass);
    return ih_.backward(x, d_input);
  }

 private:
  struct GruGates {
    double r, z, n;
  };
  struct LstmGates {
    double i, f, g, o, unclamped, c;
  };

  bool clamps() const { return desc_.cell_min != 0 || desc_.cell_max != 0; }

  double sum(const Step& step, int64_t gate, int64_t j) const {
    const int64_t row = gate * desc_.hidden_size + j;
    return step.from_input[row] + step.from_state[row];
  }

  GruGates gru(const Step& step, int64_t j) const {
    const double r = sigmoid(sum(step, 0, j));
    const int64_t row = 2 * desc_.hidden_size + j;
    return {r, sigmoid(sum(step, 1, j)),
            std::tanh(step.from_input[row] + r * step.from_state[row])};
  }

  LstmGates lstm(const Step& step, int64_t j) const {
    const double i = sigmoid(sum(step, 0, j));
    const double f = sigmoid(sum(step, 1, j));
    const double g = std::tanh(sum(step, 2, j));
    const double o = sigmoid(sum(step, 3, j));
    const double c = f * step.before.c[j] + i * g;
    return {i, f, g, o, c, clamps() ? std::clamp(c, desc_.cell_min, desc_.cell_max) : c};
  }

  recurra_rnn_desc desc_;
  Linear ih_, hh_, hr_;
};

class Stack {
 public:
  Stack(const RnnProblem& problem, bool with_gradients)
      : problem_(problem), with_gradients_(with_gradients), width_(problem.output_size()) {
    const recurra_rnn_desc& desc = problem.desc;
    const int64_t batch = std::ssize(problem.lengths);
    Arrays& results = expectation_.results;
    results["output"] = Array({problem.steps, batch, problem.directions() * width_});
    results["grad_input"] = Array({problem.steps, batch, desc.input_size});
    results["h_n"] = results["grad_h_0"] = Array({problem.entries(), batch, width_});
    results["c_n"] = results["grad_c_0"] = Array({problem.entries(), batch, desc.hidden_size});
    for (int64_t entry = 0; entry < problem.entries(); ++entry) {
      const int64_t rows = find(indexed("weight_hh", entry))->shape[0];
      recurrences_.emplace_back(desc, linear("ih", entry, rows), linear("hh", entry, rows),
                                linear("hr", entry, width_));
    }
  }

  RnnExpectation run() && {
    for (b_ = 0; b_ < std::ssize(problem_.lengths); ++b_) {
      forward();
      if (with_gradients_) backward();
    }
    return std::move(expectation_);
  }

 private:
  void forward() {
    const int64_t directions = problem_.directions();
    inputs_.clear();
    tapes_.assign(problem_.entries(), {});
    Sequence x = read_sequence("input", problem_.desc.input_size);
    for (int64_t layer = 0; layer < problem_.desc.num_layers; ++layer) {
      Sequence y(x.size(), Vector(directions * width_));
      for (int64_t d = 0; d < directions; ++d) forward_direction(layer * directions + d, x, y);
      apply_dropout(layer, y);
      inputs_.push_back(std::exchange(x, std::move(y)));
    }
    write_sequence("output", x);
  }

  void forward_direction(int64_t entry, const Sequence& x, Sequence& y) {
    const int64_t d = entry % problem_.directions();
    const bool reverse = d == 1 || problem_.desc.direction == RECURRA_REVERSE;
    const int64_t length = std::ssize(x);
    const Array* resets = find("resets");
    State state = read_state("h_0", "c_0", entry);
    for (int64_t n = 0; n < length; ++n) {
      Step step{.time = reverse ? length - 1 - n : n};
      // A reset marks the boundary before its step, which the reverse direction meets afterwards.
      const int64_t mark = reverse ? step.time + 1 : step.time;
      step.restarted = resets != nullptr && mark < length && *resets->row(mark, b_) != 0;
      if (step.restarted) state.clear();
      recurrences_[entry].forward(x[step.time], state, step, expectation_.corner_distance);
      add_to(&y[step.time][d * width_], state.h);
      if (with_gradients_) tapes_[entry].push_back(std::move(step));
    }
    write_state("h_n", "c_n", entry, state);
  }

  void backward() {
    const int64_t directions = problem_.directions();
    Sequence dy = read_sequence("grad_output", directions * width_);
    for (int64_t layer = problem_.desc.num_layers - 1; layer >= 0; --layer) {
      apply_dropout(layer, dy);
      Sequence dx(dy.size(), Vector(layer == 0 ? problem_.desc.input_size : directions * width_));
      for (int64_t d = 0; d < directions; ++d) backward_direction(layer * directions + d, dy, dx);
      dy = std::move(dx);
    }
    write_sequence("grad_input", dy);
  }

  void backward_direction(int64_t entry, const Sequence& dy, Sequence& dx) {
    const Sequence& x = inputs_[entry / problem_.directions()];
    const int64_t first_column = entry % problem_.directions() * width_;
    State grad = read_state("grad_h_n", "grad_c_n", entry);
    for (auto step = tapes_[entry].rbegin(); step != tapes_[entry].rend(); ++step) {
      for (int64_t j = 0; j < width_; ++j) grad.h[j] += dy[step->time][first_column + j];
      add_to(dx[step->time].data(), recurrences_[entry].backward(x[step->time], *step, grad));
      if (step->restarted) grad.clear();
    }
    write_state("grad_h_0", "grad_c_0", entry, grad);
  }

  void apply_dropout(int64_t layer, Sequence& y) const {
    const Array* scale = find(indexed("dropout_scale", layer));
    for (int64_t t = 0; scale != nullptr && t < std::ssize(y); ++t) {
      for (size_t j = 0; j < y[t].size(); ++j) y[t][j] *= scale->row(t, b_)[j];
    }
  }

  const Array* find(const std::string& name) const {
    const auto found = problem_.arguments.find(name);
    return found == problem_.arguments.end() ? nullptr : &found->second;
  }

  Linear linear(const std::string& suffix, int64_t entry, int64_t rows) {
    const auto gradient = [&](const std::string& name) {
      const Array* array = find(name);
      return array == nullptr ? nullptr
                              : &(expectation_.results["grad_" + name] = Array(array->shape));
    };
    const std::string weight = indexed("weight_" + suffix, entry);
    const std::string bias = indexed("bias_" + suffix, entry);
    return {rows, find(weight), find(bias), gradient(weight), gradient(bias)};
  }

  Vector read_row(const Array* array, int64_t i, int64_t size) const {
    return array != nullptr ? Vector(array->row(i, b_), array->row(i, b_) + size) : Vector(size);
  }

  Sequence read_sequence(const char* name, int64_t size) const {
    const Array* array = find(name);
    Sequence rows(problem_.lengths[b_]);
    for (int64_t t = 0; t < std::ssize(rows); ++t) rows[t] = read_row(array, t, size);
    return rows;
  }

  void write_sequence(const char* name, const Sequence& rows) {
    Array& array = expectation_.results.at(name);
    for (int64_t t = 0; t < std::ssize(rows); ++t) add_to(array.row(t, b_), rows[t]);
  }

  State read_state(const char* h, const char* c, int64_t entry) const {
    return {read_row(find(h), entry, width_), read_row(find(c), entry, problem_.desc.hidden_size)};
  }

  void write_state(const char* h, const char* c, int64_t entry, const State& state) {
    add_to(expectation_.results.at(h).row(entry, b_), state.h);
    add_to(expectation_.results.at(c).row(entry, b_), state.c);
  }

  const RnnProblem& problem_;
  bool with_gradients_;
  int64_t width_;
  RnnExpectation expectation_;
  std::vector<Recurrence> recurrences_;
  // The sequence in hand, and what its forward pass keeps for its backward pass.
  int64_t b_ = 0;
  std::vector<Sequence> inputs_;
  std::vector<std::vector<Step>> tapes_;
};

}  // namespace

std::string indexed(const std::string& name, int64_t index) {
  return name + "[" + std::to_string(index) + "]";
}

RnnExpectation reference_rnn(const RnnProblem& problem, bool with_gradients) {
  return Stack(problem, with_gradients).run();
}

}  // namespace recurra::test
