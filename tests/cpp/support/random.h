// Seeded draws that are the same on every platform, unlike those of <random>'s distributions.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace recurra::test {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  // SplitMix64.
  uint64_t bits() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  double unit() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  double within(double amplitude) { return amplitude * (2 * unit() - 1); }
  bool chance(double probability) { return unit() < probability; }
  // Both ends are included.
  int32_t between(int64_t low, int64_t high) {
    return static_cast<int32_t>(low + static_cast<int64_t>(bits() >> 1) % (high - low + 1));
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[bits() % choices.size()];
  }

 private:
  uint64_t state_;
};

}  // namespace recurra::test
