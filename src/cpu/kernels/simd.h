// The value type of the CPU kernels. This folder is compiled once for each instruction set, into
// the namespace RECURRA_ISA, given the width and the number of its vector registers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "core/sizes.h"
#include "cpu/machine.h"
#include "maths/inline.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

// For loops over registers, whose index must end up a constant.
#define RECURRA_UNROLL _Pragma("GCC unroll 32")
#define RECURRA_INLINE_LAMBDA __attribute__((always_inline))

namespace recurra::cpu::RECURRA_ISA {

inline constexpr int kVectorBytes = RECURRA_VECTOR_BYTES;
inline constexpr int kRegisters = RECURRA_REGISTERS;

template <class T>
struct VectorOf {
  using Type [[gnu::vector_size(kVectorBytes)]] = T;
  using Unaligned [[gnu::vector_size(kVectorBytes), gnu::aligned(sizeof(T))]] = T;
};

// One register.
template <class T>
using Vector = typename VectorOf<T>::Type;

template <class T>
using IntegerLike = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

// The elements of a cache line, which is the unit of every layout here on every instruction set.
template <class T>
inline constexpr int64_t kLine = kLineBytes / sizeof(T);
inline constexpr int kVectorsPerLine = kLineBytes / kVectorBytes;

template <class T>
constexpr int64_t lines_for(int64_t elements) {
  return ceil_div(elements, kLine<T>);
}

// The elements that a range of lines covers, in a row of `size`.
template <class T>
constexpr Range elements_of(Range lines, int64_t size) {
  return {std::min(lines.begin * kLine<T>, size), std::min(lines.end * kLine<T>, size)};
}

// A row stride of an odd number of lines, so that a column spreads over all the sets of a cache.
template <class T>
constexpr int64_t spread_stride(int64_t elements) {
  return (lines_for<T>(elements) / 2 * 2 + 1) * kLine<T>;
}

template <class T>
RECURRA_INLINE Vector<T> broadcast(T value) {
  return value - Vector<T>{};  // unlike adding 0, subtracting it changes nothing and costs nothing
}

template <class T>
RECURRA_INLINE Vector<T> load(const T* source) {
  Vector<T> value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

// Not memcpy, after which the compiler would reload every pointer and size that it holds.
template <class T>
RECURRA_INLINE void store(Vector<T> value, T* target) {
  *reinterpret_cast<typename VectorOf<T>::Unaligned*>(target) = value;
}

template <class T>
RECURRA_INLINE void store_uncached(Vector<T> value, T* target) {
#ifdef __AVX__
  asm("vmovntps %1, %0" : "=m"(*reinterpret_cast<Vector<T>*>(target)) : "v"(value));
#else
  store(value, target);
#endif
}

template <class T>
RECURRA_INLINE void prefetch_for_writing(const T* first, int64_t count) {
  for (int64_t at = 0; at < count; at += kLine<T>) __builtin_prefetch(first + at, 1);
}

// Hides a value from the optimiser. Otherwise it repeats a load in each instruction that uses it,
// and turns a minimum with a constant into a comparison and a blend.
template <class V>
RECURRA_INLINE V in_register(V value) {
#if defined(__aarch64__)
  asm("" : "+w"(value));
#elif RECURRA_VECTOR_BYTES < 64 || defined(__AVX512F__)
  asm("" : "+v"(value));
#endif
  return value;
}

// All bits set in the first `count` lanes, and none in the rest.
template <class T>
RECURRA_INLINE Vector<IntegerLike<T>> lanes_below(int64_t count) {
  Vector<IntegerLike<T>> lanes;
  RECURRA_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane) lanes[lane] = lane;
  return lanes < static_cast<IntegerLike<T>>(count);
}

// Copies less than a line, in fixed sizes that need no call.
template <class T>
RECURRA_INLINE void copy_few(const T* source, int64_t count, T* target) {
  RECURRA_UNROLL
  for (int64_t piece = kLine<T> / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(target, source, piece * sizeof(T));
    source += piece;
    target += piece;
  }
}

template <int Span, int Side, class T, size_t... Lane>
RECURRA_INLINE Vector<T> weave_lanes(Vector<T> a, Vector<T> b, std::index_sequence<Lane...>) {
  constexpr auto source = [](int lane) {
    return (lane & Span) == 0 ? lane + Side * Span : kLanes<T> + lane - (1 - Side) * Span;
  };
#ifdef __clang__
  return __builtin_shufflevector(a, b, source(Lane)...);
#else
  return __builtin_shuffle(a, b, Vector<IntegerLike<T>>{source(Lane)...});
#endif
}

// Sees a and b as runs of Span lanes, and gives their even (Side 0) or odd (Side 1) runs by turns:
// a0 b0 a2 b2 ..., or a1 b1 a3 b3 .... Rounds of this transpose a block, or sum across vectors.
template <int Span, int Side, class T>
RECURRA_INLINE Vector<T> weave(Vector<T> a, Vector<T> b) {
  return weave_lanes<Span, Side, T>(a, b, std::make_index_sequence<kLanes<T>>());
}

// A cache line of values. Where that is several registers, their independent instructions hide
// each other's latency.
template <class T>
struct Line {
  using Mask = Line<IntegerLike<T>>;

  Vector<T> part[kVectorsPerLine];

  Line() = default;
  RECURRA_INLINE explicit Line(T value) {
    RECURRA_UNROLL
    for (Vector<T>& each : part) each = broadcast(value);
  }

  // Applies a function of registers to each part of the operands.
  template <class Function, class... Operands>
  RECURRA_INLINE static Line map(Function function, const Operands&... operands) {
    Line result;
    RECURRA_UNROLL
    for (int index = 0; index < kVectorsPerLine; ++index) {
      result.part[index] = function(operands.part[index]...);
    }
    return result;
  }

  RECURRA_INLINE static Line at(const T* source) {
    Line result;
    RECURRA_UNROLL
    for (int index = 0; index < kVectorsPerLine; ++index) {
      result.part[index] = load(source + index * kLanes<T>);
    }
    return result;
  }

  // A bit for each 32-bit word of the first `count` elements.
  RECURRA_INLINE static uint16_t words_of(int64_t count) {
    return static_cast<uint16_t>((1U << (count * sizeof(T) / 4)) - 1);
  }

  // The first `count` elements, at most a line, and then zeros.
  RECURRA_INLINE static Line at(const T* source, int64_t count) {
    if (count == kLine<T>) return at(source);
#if defined(__AVX512F__)
    Line result;
    result.part[0] = reinterpret_cast<Vector<T>>(_mm512_maskz_loadu_ps(words_of(count), source));
    return result;
#else
#ifdef __AVX2__
    // Lanes that are masked off may still fault in the next page: they do under qemu.
    constexpr uintptr_t kPageBytes = 4096;
    if (reinterpret_cast<uintptr_t>(source) % kPageBytes <= kPageBytes - kLineBytes && count > 0) {
      Line result;
      RECURRA_UNROLL
      for (int index = 0; index < kVectorsPerLine; ++index) {
        const auto mask = reinterpret_cast<__m256i>(lanes_below<T>(count - index * kLanes<T>));
        const auto* words = reinterpret_cast<const float*>(source + index * kLanes<T>);
        result.part[index] = reinterpret_cast<Vector<T>>(_mm256_maskload_ps(words, mask));
      }
      return result;
    }
#endif
    T padded[kLine<T>] = {};
    copy_few(source, count, padded);
    return at(padded);
#endif
  }

  RECURRA_INLINE void put(T* target) const {
    RECURRA_UNROLL
    for (int index = 0; index < kVectorsPerLine; ++index) {
      store(part[index], target + index * kLanes<T>);
    }
  }

  RECURRA_INLINE void put(T* target, int64_t count) const {
    if (count == kLine<T>) return put(target);
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(target, words_of(count), reinterpret_cast<__m512>(part[0]));
#else
    // AVX2's masked store is slow on AMD's cores.
    T padded[kLine<T>];
    put(padded);
    copy_few(padded, count, target);
#endif
  }

  // The same, for data that will not be read soon. A whole line goes past the caches, which saves
  // reading it first. run_team fences these stores.
  RECURRA_INLINE void stream(T* target, int64_t count) const {
    if (count < kLine<T> || reinterpret_cast<uintptr_t>(target) % kLineBytes != 0)
      return put(target, count);
    RECURRA_UNROLL
    for (int index = 0; index < kVectorsPerLine; ++index) {
      store_uncached(part[index], target + index * kLanes<T>);
    }
  }

  RECURRA_INLINE friend Line operator+(const Line& a, const Line& b) {
    return map([](auto x, auto y) { return x + y; }, a, b);
  }
  RECURRA_INLINE friend Line operator-(const Line& a, const Line& b) {
    return map([](auto x, auto y) { return x - y; }, a, b);
  }
  RECURRA_INLINE friend Line operator*(const Line& a, const Line& b) {
    return map([](auto x, auto y) { return x * y; }, a, b);
  }
  RECURRA_INLINE friend Line operator/(const Line& a, const Line& b) {
    return map([](auto x, auto y) { return x / y; }, a, b);
  }
  RECURRA_INLINE friend Mask operator<(const Line& a, const Line& b) {
    return Mask::map([](auto x, auto y) { return x < y; }, a, b);
  }
  RECURRA_INLINE friend Mask operator<=(const Line& a, const Line& b) {
    return Mask::map([](auto x, auto y) { return x <= y; }, a, b);
  }
  RECURRA_INLINE friend Line select(const Mask& mask, const Line& if_true, const Line& if_false) {
    return map([](auto m, auto x, auto y) { return m < 0 ? x : y; }, mask, if_true, if_false);
  }

  RECURRA_INLINE Line hidden() const {
    return map([](auto x) { return in_register(x); }, *this);
  }

  // A NaN in `value` comes through.
  RECURRA_INLINE friend Line at_least(const Line& value, const Line& bound) {
    return map([](auto x, auto low) { return low > x ? low : x; }, value, bound.hidden());
  }
  RECURRA_INLINE friend Line at_most(const Line& value, const Line& bound) {
    return map([](auto x, auto high) { return high < x ? high : x; }, value, bound.hidden());
  }
};

// Calls body(offset, count) for each line of `size` elements. The loop over whole lines is compiled
// apart from the tail, with a constant count.
template <class T, class Body>
RECURRA_INLINE void for_each_line(int64_t size, const Body& body) {
  int64_t offset = 0;
  for (; offset + kLine<T> <= size; offset += kLine<T>) body(offset, kLine<T>);
  if (offset < size) body(offset, (size - offset) % kLine<T>);
}

}  // namespace recurra::cpu::RECURRA_ISA
