// From the number of a row to its node, on the device.
#pragma once

#include <cstdint>
#include <limits>

#include "gpu/kernels/elements.h"
#include "gpu/transducer/nodes.h"
#include "maths/lattice.h"

namespace recurra::gpu::transducer {

template <class T>
inline constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
template <class T>
inline constexpr T kImpossible = -std::numeric_limits<T>::infinity();

enum class Standing : uint8_t { kValid, kPadding, kUnsound };

struct NodePlace {
  Lattice lattice;
  int64_t frame, position;
  Standing standing;
  int64_t packed_row = -1;  // set if the place was found from one

  RECURRA_DEVICE RowView row_in(const NodeView& view) const {
    if (view.packed && packed_row >= 0) return view.first.row(packed_row);
    return view.frame(lattice, frame).row(position);
  }
  template <class T>
  RECURRA_DEVICE maths::Node<T>& node_in(const NodeView& table) const {
    return *reinterpret_cast<maths::Node<T>*>(row_in(table).data);
  }
};

RECURRA_DEVICE NodePlace padded_place(const Nodes& nodes, int64_t row) {
  const LatticeBatch& batch = nodes.batch;
  const int64_t frames_before = row / batch.positions;
  NodePlace place{batch[frames_before / batch.frames], frames_before % batch.frames,
                  row % batch.positions, Standing::kUnsound};
  if (!nodes.is_sound(place.lattice)) return place;
  const bool inside =
      place.frame < place.lattice.frames && place.position < place.lattice.positions;
  place.standing = inside ? Standing::kValid : Standing::kPadding;
  return place;
}

// Each packed row gets one owner or none, whatever the offsets hold, so it is written exactly once.
RECURRA_DEVICE NodePlace place_of(const Nodes& nodes, int64_t row) {
  const LatticeBatch& batch = nodes.batch;
  if (!batch.packed()) return padded_place(nodes, row);
  Range owners{0, batch.batch_size};
  while (owners.size() > 0) {
    const int64_t middle = owners.begin + owners.size() / 2;
    owners = batch.packed_ends.integer(middle) > row ? Range{owners.begin, middle}
                                                     : Range{middle + 1, owners.end};
  }
  const NodePlace orphan{{}, 0, 0, Standing::kUnsound, row};
  if (owners.begin == batch.batch_size) return orphan;
  const Lattice lattice = batch[owners.begin];
  if (!nodes.is_sound(lattice) || row < lattice.packed_end - lattice.nodes()) return orphan;
  const int64_t own = row - (lattice.packed_end - lattice.nodes());
  return {lattice, own / lattice.positions, own % lattice.positions, Standing::kValid, row};
}

// Whether a node adds to any result. One that backward leaves out may hold NaN.
template <class T>
RECURRA_DEVICE bool counts(const NodePlace& place, const NodeWeights& weights) {
  if (place.standing != Standing::kValid) return false;
  return !weights.reserve || (load<T>(weights.grad_losses, place.lattice.utterance) != 0 &&
                              maths::visits(place.node_in<T>(weights.reserve)) != 0);
}

}  // namespace recurra::gpu::transducer
