#include "recurra/weights.h"

#include <algorithm>

#include "api/guard.h"
#include "core/weight_layouts.h"

using recurra::FlatBuffer;
using recurra::guarded;
using recurra::Network;
using recurra::required;

recurra_status recurra_gate_order(recurra_system system, recurra_cell cell, const char** letters) {
  return guarded([&] { required(letters, "letters") = recurra::gate_order(system, cell); });
}

recurra_status recurra_flat_offsets(const recurra_rnn_desc* desc, recurra_flat_layout layout,
                                    recurra_flat_entry* entries, int64_t* size) {
  return guarded([&] {
    const Network network(required(desc, "desc"));
    const FlatBuffer buffer(network, layout);
    required(size, "size") = buffer.size();
    if (entries != nullptr) std::ranges::copy(buffer.entries(), entries);
  });
}

recurra_status recurra_flat_views(const recurra_rnn_desc* desc, recurra_flat_layout layout,
                                  const recurra_tensor* flat, recurra_rnn_weights* entries) {
  return guarded([&] {
    const Network network(required(desc, "desc"));
    FlatBuffer(network, layout).view(required(flat, "flat"), &required(entries, "entries"));
  });
}

recurra_status recurra_flat_convert(const recurra_rnn_desc* desc, recurra_flat_layout source_layout,
                                    const recurra_tensor* source, recurra_flat_layout target_layout,
                                    const recurra_tensor* target) {
  return guarded([&] {
    const Network network(required(desc, "desc"));
    FlatBuffer(network, source_layout)
        .copy(required(source, "source"), FlatBuffer(network, target_layout),
              required(target, "target"));
  });
}
