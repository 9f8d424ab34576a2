// A network with its weights packed once.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

#include "core/rnn_problem.h"

namespace recurra::cpu {

// Uninitialised, and aligned as an arena is.
class OwnedMemory {
 public:
  enum class Pages : uint8_t { kSmall, kHugeIfWorthIt };

  OwnedMemory(int64_t bytes, Pages pages);
  std::byte* data() const { return data_.get(); }

 private:
  struct Free {
    void operator()(std::byte* memory) const { std::free(memory); }
  };
  std::unique_ptr<std::byte, Free> data_;
};

class FrozenModel {
 public:
  // The weights have been checked.
  FrozenModel(const Network& network, const recurra_rnn_weights* weights);

  const Network& network() const { return network_; }
  std::byte* weights() const { return weights_.data(); }

 private:
  Network network_;
  OwnedMemory weights_;
};

}  // namespace recurra::cpu
