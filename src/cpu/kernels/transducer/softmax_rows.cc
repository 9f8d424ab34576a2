#include "cpu/kernels/transducer/softmax_rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "cpu/kernels/transducer/logarithms.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

// The logits after the last whole line, in any lanes, with minus infinity in the others.
template <class T>
RECURRA_INLINE Line<T> tail_of(const T* logits, int64_t count) {
  using V = Line<T>;
  static constexpr auto kLaneNumbers = [] {
    std::array<T, kLine<T>> numbers{};
    for (size_t lane = 0; lane < numbers.size(); ++lane) numbers[lane] = static_cast<T>(lane);
    return numbers;
  }();
  const V lanes = V::at(kLaneNumbers.data());
  const V impossible(kImpossible<T>);
  if (count < kLine<T>) return select(lanes < V(T(count)), V::at(logits, count), impossible);
  const V repeated(T(kLine<T> - count % kLine<T>));
  return select(lanes < repeated, impossible, V::at(logits + count - kLine<T>));
}

template <int Span, class T, class Combine>
RECURRA_INLINE T combine_lanes(Vector<T> value, const Combine& combine) {
  if constexpr (Span == 0) {
    return value[0];
  } else {
    return combine_lanes<Span / 2, T>(combine(value, weave<Span, 1, T>(value, value)), combine);
  }
}

template <class T, class Combine>
RECURRA_INLINE T combine_line(const Line<T>& line, const Combine& combine) {
  Vector<T> value = line.part[0];
  RECURRA_UNROLL
  for (int part = 1; part < kVectorsPerLine; ++part) value = combine(value, line.part[part]);
  return combine_lanes<kLanes<T> / 2, T>(value, combine);
}

}  // namespace

template <class T>
void fold_logits(const T* logits, const LogitRun& run, maths::Node<T>& node) {
  using V = Line<T>;
  // The peak starts finite, so that a run of impossible tokens gives no NaN.
  const bool first = run.tokens.begin == 0;
  if (first) node = {std::numeric_limits<T>::lowest(), 0, {kImpossible<T>, kImpossible<T>}};
  const int64_t whole = run.tokens.size() / kLine<T> * kLine<T>;
  const bool has_tail = whole < run.tokens.size();
  const V tail = has_tail ? tail_of(logits, run.tokens.size()) : V(kImpossible<T>);

  // A NaN passes the peak by, and reaches the total.
  V peaks = at_least(V(node.peak), tail);
  for (int64_t at = 0; at < whole; at += kLine<T>) peaks = at_least(peaks, V::at(logits + at));
  const T peak = combine_line(peaks, [](auto a, auto b) { return a > b ? a : b; });
  V sums = has_tail ? exp(tail - V(peak)) : V(0);
  for (int64_t at = 0; at < whole; at += kLine<T>) sums = sums + exp(V::at(logits + at) - V(peak));
  const T earlier = first ? 0 : node.total * std::exp(node.peak - peak);
  node.total = earlier + combine_line(sums, [](auto a, auto b) { return a + b; });
  node.peak = peak;

  if (run.has(run.blank)) node.arcs.blank = logits[run.blank - run.tokens.begin];
  if (run.has(run.label)) node.arcs.label = logits[run.label - run.tokens.begin];
  if (run.tokens.end < run.vocabulary) return;
  const T log_total = std::log(node.total);
  node.arcs = {node.arcs.blank - peak - log_total, node.arcs.label - peak - log_total};
}

template <class T>
[[gnu::flatten]] void logit_gradients(const T* logits, const LogitRun& run,
                                      const maths::Node<T>& node, T scale, T* grad) {
  using V = Line<T>;
  const int64_t count = run.tokens.size();
  const V peak(node.peak);
  const V share(scale * maths::visits(node) / node.total);
  const auto gradient = [&](const V& line) { return maths::softmax_gradient(line, peak, share); };
  if (logits == nullptr) {
    std::fill_n(grad, count, T{0});
  } else if (count < kLine<T>) {
    gradient(V::at(logits, count)).put(grad, count);
  } else {
    // The last line may overlap the one before, so it is read first.
    const int64_t last = count - kLine<T>;
    const V tail = V::at(logits + last);
    for (int64_t at = 0; at < last; at += kLine<T>) gradient(V::at(logits + at)).put(grad + at);
    gradient(tail).put(grad + last);
  }
  if (run.has(run.blank)) grad[run.blank - run.tokens.begin] -= scale * node.arcs.blank;
  if (run.has(run.label)) grad[run.label - run.tokens.begin] -= scale * node.arcs.label;
}

template void fold_logits(const float*, const LogitRun&, maths::Node<float>&);
template void fold_logits(const double*, const LogitRun&, maths::Node<double>&);
template void logit_gradients(const float*, const LogitRun&, const maths::Node<float>&, float,
                              float*);
template void logit_gradients(const double*, const LogitRun&, const maths::Node<double>&, double,
                              double*);

}  // namespace recurra::cpu::RECURRA_ISA
