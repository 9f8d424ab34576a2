#pragma once

#include <cstdint>

namespace recurra::cpu {

inline constexpr int64_t kLineBytes = 64;

struct Machine {
  int cores;  // that this process may run on
  int64_t l1_bytes;
  int64_t l2_bytes;
};

const Machine& this_machine();

}  // namespace recurra::cpu
