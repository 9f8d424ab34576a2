// The one table of other systems' weight layouts. Python's converters read it through the C API.
#pragma once

#include <vector>

#include "core/network.h"
#include "recurra/weights.h"

namespace recurra {

const char* gate_order(recurra_system system, recurra_cell cell);

// The places of a network's tensors in a flat buffer.
class FlatBuffer {
 public:
  FlatBuffer(const Network& network, recurra_flat_layout layout);

  int64_t size() const { return size_; }
  const std::vector<recurra_flat_entry>& entries() const { return entries_; }

  void view(const Tensor& flat, recurra_rnn_weights* views) const;
  void copy(const Tensor& source, const FlatBuffer& target_buffer, const Tensor& target) const;

 private:
  const Network& network_;
  recurra_flat_layout layout_;
  std::vector<recurra_flat_entry> entries_;
  int64_t size_ = 0;
};

}  // namespace recurra
