#include "gpu/transducer/decoder.h"

#include <limits>

#include "gpu/kernels/value.h"
#include "gpu/kernels/warps.h"

namespace recurra::gpu::transducer {
namespace {

template <class T>
struct Choice {
  T logit;
  int64_t token;

  // As in PyTorch's argmax, the first of equals wins, and NaN is the largest.
  RECURRA_DEVICE void consider(const Choice& other) {
    const bool is_nan = std::isnan(logit);
    const bool ties = is_nan ? std::isnan(other.logit) : other.logit == logit;
    if (ties ? other.token < token : !is_nan && !(other.logit < logit)) *this = other;
  }
};

// Each of these ends at a barrier, so that the next may read what it wrote.
template <class Body>
RECURRA_DEVICE void share_out(int64_t count, const Body& body) {
  for (int64_t index = threadIdx.x; index < count; index += kBlockThreads) body(index);
  block_barrier();
}

// Every lane gets the row's sum.
template <class T>
__device__ __attribute__((noinline)) T row_of(const Linear& linear, const T* x, int64_t row) {
  if (!linear.weight) return x[row % linear.columns] + load<T>(linear.bias, row);
  const RowView weights = linear.weight.row(row);
  T sum = 0;
  for_each_lane_column(linear.columns,
                       [&](int64_t column) { sum += load<T>(weights, column) * x[column]; });
  return warp_sum(sum) + load<T>(linear.bias, row);
}

template <class T>
RECURRA_DEVICE void apply(const Linear& linear, const T* x, T* y) {
  for (int64_t row = warp_index(); row < linear.rows; row += warps_in_block()) {
    const T sum = row_of(linear, x, row);
    if (lane_index() == 0) y[row] = sum;
  }
  block_barrier();
}

template <class T, class Cell>
class Utterance {
 public:
  RECURRA_DEVICE Utterance(const Decoder& decoder, const Cell& cell, int64_t index)
      : job_(decoder), cell_(cell), index_(index) {}

  RECURRA_DEVICE void run() const {
    const int64_t frames = job_.lengths ? job_.lengths.integer(index_) : job_.frames;
    const bool sound = frames >= 0 && frames <= job_.frames;
    for_each_state(job_.initial,
                   [](const RowView& given, int64_t unit, T& own) { own = load<T>(given, unit); });
    if (!job_.initial.predicted) take(job_.start_token);
    int64_t count = 0;
    for (int64_t frame = 0; sound && frame < frames; ++frame) {
      for (int64_t symbols = 0; symbols < job_.max_symbols_per_frame; ++symbols, ++count) {
        const int64_t token = choose(frame);
        if (token == job_.blank) break;
        if (threadIdx.x == 0) {
          at<int64_t>(job_.tokens.row(index_), count) = token;
          at<int64_t>(job_.token_frames.row(index_), count) = frame;
        }
        take(token);
      }
    }
    if (threadIdx.x == 0) at<int64_t>(job_.counts, index_) = sound ? count : -1;
    for_each_state(job_.final,
                   [](const RowView& wanted, int64_t unit, T& own) { store(wanted, unit, own); });
  }

 private:
  using V = Value<T>;

  RECURRA_DEVICE T* own(const MatrixView& scratch) const { return &at<T>(scratch.row(index_), 0); }
  RECURRA_DEVICE T* h(int64_t layer) const { return own(job_.scratch.h) + layer * job_.state_size; }
  RECURRA_DEVICE T* c(int64_t layer) const {
    return own(job_.scratch.c) + layer * job_.hidden_size;
  }

  template <class Body>
  RECURRA_DEVICE void for_each_state(const DecoderState& state, const Body& body) const {
    const auto each = [&](const RowView& theirs, T* ours, int64_t width) {
      share_out(width, [&](int64_t unit) { body(theirs, unit, ours[unit]); });
    };
    each(state.predicted.row(index_), own(job_.scratch.predicted), job_.output.columns);
    for (int64_t layer = 0; layer < job_.layer_count; ++layer) {
      each(state.h.row(layer, index_), h(layer), job_.state_size);
      each(state.c.row(layer, index_), c(layer), job_.hidden_size);
    }
  }

  RECURRA_DEVICE int64_t choose(int64_t frame) const {
    T* joint = own(job_.scratch.joint);
    share_out(job_.output.columns, [&](int64_t feature) {
      const V sum(load<T>(job_.encoded.row(index_, frame), feature) +
                  own(job_.scratch.predicted)[feature]);
      joint[feature] =
          with_activation(job_.activation, [&](auto each) { return each.forward(sum).number; });
    });
    Choice<T> best{-std::numeric_limits<T>::infinity(), job_.output.rows};
    for (int64_t token = warp_index(); token < job_.output.rows; token += warps_in_block()) {
      best.consider({row_of(job_.output, joint, token), token});
    }
    auto* of_warps = shared_memory<Choice<T>>();
    if (lane_index() == 0) of_warps[warp_index()] = best;
    block_barrier();
    for (int warp = 0; warp < warps_in_block(); ++warp) best.consider(of_warps[warp]);
    return best.token;
  }

  // Steps the predictor.
  RECURRA_DEVICE void take(int64_t token) const {
    T* x = own(job_.scratch.embedded);
    const RowView embedded = token < 0 ? RowView{} : job_.embedding.row(token);
    share_out(job_.embedding_width,
              [&](int64_t feature) { x[feature] = load<T>(embedded, feature); });
    for (int64_t layer = 0; layer < job_.layer_count; x = h(layer++)) {
      const Decoder::Layer& weights = job_.layers[layer];
      apply(weights.input, x, own(job_.scratch.from_input));
      apply(weights.hidden, h(layer), own(job_.scratch.from_hidden));
      T* result = weights.projection.weight ? own(job_.scratch.unprojected) : h(layer);
      share_out(job_.hidden_size, [&](int64_t unit) { result[unit] = step(layer, unit); });
      if (weights.projection.weight) apply(weights.projection, result, h(layer));
    }
    apply(job_.projection, x, own(job_.scratch.predicted));
  }

  RECURRA_DEVICE T step(int64_t layer, int64_t unit) const {
    maths::StepInput<V> in{.c_prev = V(c(layer)[unit])};
    if constexpr (Cell::kReadsHidden) in.h_prev = V(h(layer)[unit]);
    for (int gate = 0; gate < Cell::kGates; ++gate) {
      in.from_input[gate] = V(own(job_.scratch.from_input)[gate * job_.hidden_size + unit]);
      in.from_hidden[gate] = V(own(job_.scratch.from_hidden)[gate * job_.hidden_size + unit]);
    }
    const maths::StepOutput<V> out = cell_.forward(in);
    if constexpr (Cell::kHasCellState) c(layer)[unit] = out.c.number;
    return out.h.number;
  }

  const Decoder& job_;
  const Cell& cell_;
  int64_t index_;
};

template <class T, class Cell>
struct Decode {
  Decoder decoder;
  Cell cell;

  RECURRA_DEVICE void operator()() const {
    for (int64_t index = blockIdx.x; index < decoder.batch_size; index += gridDim.x) {
      Utterance<T, Cell>(decoder, cell, index).run();
    }
  }
};

}  // namespace

void decode(Stream stream, const DecoderProblem& problem, const Decoder& decoder) {
  with_compute_type(problem.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Grid grid{blocks_for(decoder.batch_size, 1), kBlockThreads,
                    kBlockThreads / 32 * sizeof(Choice<T>)};
    const auto run_with = [&](auto cell) {
      launch(stream, grid, Decode<T, decltype(cell)>{decoder, cell});
    };
    if (problem.rnn) return problem.rnn->with_cell<T>(run_with);
    run_with(maths::TanhCell{});  // never stepped
  });
}

}  // namespace recurra::gpu::transducer
