// A thread's float or double, as the value type that the cells take.
#pragma once

#include <cmath>

#include "maths/inline.h"

namespace recurra::gpu {

template <class T>
struct Value {
  T number;

  Value() = default;
  RECURRA_INLINE explicit Value(T given) : number(given) {}

  friend RECURRA_INLINE Value operator+(Value a, Value b) { return Value(a.number + b.number); }
  friend RECURRA_INLINE Value operator-(Value a, Value b) { return Value(a.number - b.number); }
  friend RECURRA_INLINE Value operator*(Value a, Value b) { return Value(a.number * b.number); }
  friend RECURRA_INLINE bool operator<(Value a, Value b) { return a.number < b.number; }
  friend RECURRA_INLINE bool operator<=(Value a, Value b) { return a.number <= b.number; }

  friend RECURRA_INLINE Value select(bool condition, Value a, Value b) { return condition ? a : b; }
  friend RECURRA_INLINE Value at_least(Value x, Value least) { return x < least ? least : x; }
  friend RECURRA_INLINE Value at_most(Value x, Value most) { return most < x ? most : x; }
  friend RECURRA_INLINE Value exp(Value x) { return Value(std::exp(x.number)); }
  friend RECURRA_INLINE Value log1p(Value x) { return Value(std::log1p(x.number)); }
  friend RECURRA_INLINE Value tanh(Value x) { return Value(std::tanh(x.number)); }
  friend RECURRA_INLINE Value sigmoid(Value x) { return Value(1 / (1 + std::exp(-x.number))); }
};

}  // namespace recurra::gpu
