// One step of each cell, forward and backward: values in, values out.
//
// V is any value type that has arithmetic, comparisons, construction from a scalar, and the
// functions sigmoid, tanh, select, at_least and at_most. The last two let NaN through.
#pragma once

#include "maths/inline.h"

namespace recurra::maths {

// Sizes shared by all cells, so that one loop serves them. Unused entries compile away.
inline constexpr int kMostGates = 4;
inline constexpr int kMostSaved = 5;

template <class V>
struct StepInput {
  V from_input[kMostGates];   // W_ih x + b_ih
  V from_hidden[kMostGates];  // W_hh h_prev + b_hh
  V h_prev, c_prev;
};

template <class V>
struct StepOutput {
  V h, c;
  V saved[kMostSaved];  // what backward needs besides h and h_prev
};

template <class V>
struct StepRecord {
  V saved[kMostSaved];
  V h_prev, h;
  V grad_h, grad_c;
};

template <class V>
struct StepGradient {
  V from_input[kMostGates];
  V from_hidden[kMostGates];  // set only with kSplitsSums; otherwise equal to from_input
  V h_prev;                   // the part that bypasses W_hh
  V c_prev;
  V unprojected;  // the LSTM's h before its projection: a value, not a gradient
};

struct Cell {
  static constexpr int kGates = 1;
  static constexpr int kSaved = 0;
  static constexpr bool kHasCellState = false;
  static constexpr bool kReadsHidden = false;  // h_prev enters the step beside W_hh h_prev
  static constexpr bool kReadsOutput = false;  // backward needs h
  static constexpr bool kSplitsSums = false;   // the two sums of a gate are not simply added
};

struct TanhCell : Cell {
  static constexpr bool kReadsOutput = true;

  template <class V>
  RECURRA_INLINE StepOutput<V> forward(const StepInput<V>& in) const {
    return {.h = tanh(in.from_input[0] + in.from_hidden[0])};
  }

  template <class V>
  RECURRA_INLINE StepGradient<V> backward(const StepRecord<V>& step) const {
    return {.from_input = {step.grad_h * (V(1) - step.h * step.h)}};
  }
};

struct ReluCell : Cell {
  static constexpr bool kReadsOutput = true;

  template <class V>
  RECURRA_INLINE StepOutput<V> forward(const StepInput<V>& in) const {
    return {.h = at_least(in.from_input[0] + in.from_hidden[0], V(0))};
  }

  template <class V>
  RECURRA_INLINE StepGradient<V> backward(const StepRecord<V>& step) const {
    return {.from_input = {select(step.h <= V(0), V(0), step.grad_h)}};
  }
};

template <class Scalar>
struct LstmCell : Cell {
  static constexpr int kGates = 4;
  static constexpr int kSaved = 5;
  static constexpr bool kHasCellState = true;

  Scalar cell_min, cell_max;  // infinite for no clamp

  template <class V>
  RECURRA_INLINE StepOutput<V> forward(const StepInput<V>& in) const {
    const V f = sigmoid(in.from_input[1] + in.from_hidden[1]);
    const V i = sigmoid(in.from_input[0] + in.from_hidden[0]);
    const V g = tanh(in.from_input[2] + in.from_hidden[2]);
    const V o = sigmoid(in.from_input[3] + in.from_hidden[3]);
    const V c = clamp(f * in.c_prev + i * g);
    return {.h = o * tanh(c), .c = c, .saved = {i, f, g, o, in.c_prev}};
  }

  template <class V>
  RECURRA_INLINE StepGradient<V> backward(const StepRecord<V>& step) const {
    const auto& [i, f, g, o, c_prev] = step.saved;
    const V one(1);
    const V unclamped = f * c_prev + i * g;
    const V tanh_c = tanh(clamp(unclamped));
    V dc = step.grad_c + step.grad_h * o * (one - tanh_c * tanh_c);
    dc = select(unclamped < V(cell_min), V(0), select(V(cell_max) < unclamped, V(0), dc));
    return {.from_input = {dc * g * i * (one - i), dc * c_prev * f * (one - f),
                           dc * i * (one - g * g), step.grad_h * tanh_c * o * (one - o)},
            .c_prev = dc * f,
            .unprojected = o * tanh_c};
  }

  template <class V>
  RECURRA_INLINE V clamp(const V& c) const {
    return at_most(at_least(c, V(cell_min)), V(cell_max));
  }
};

struct GruCell : Cell {
  static constexpr int kGates = 3;
  static constexpr int kSaved = 4;
  static constexpr bool kReadsHidden = true;
  static constexpr bool kSplitsSums = true;

  template <class V>
  RECURRA_INLINE StepOutput<V> forward(const StepInput<V>& in) const {
    const V r = sigmoid(in.from_input[0] + in.from_hidden[0]);
    const V z = sigmoid(in.from_input[1] + in.from_hidden[1]);
    const V n = tanh(in.from_input[2] + r * in.from_hidden[2]);
    return {.h = n + z * (in.h_prev - n), .saved = {r, z, n, in.from_hidden[2]}};
  }

  template <class V>
  RECURRA_INLINE StepGradient<V> backward(const StepRecord<V>& step) const {
    const auto& [r, z, n, hidden_n, unused] = step.saved;
    const V one(1);
    const V dn = step.grad_h * (one - z) * (one - n * n);
    const V dz = step.grad_h * (step.h_prev - n) * z * (one - z);
    const V dr = dn * hidden_n * r * (one - r);
    return {.from_input = {dr, dz, dn}, .from_hidden = {dr, dz, dn * r}, .h_prev = step.grad_h * z};
  }
};

}  // namespace recurra::maths
