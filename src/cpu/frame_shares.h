#pragma once

#include <algorithm>
#include <cstdint>

#include "core/transducer_problem.h"
#include "cpu/team.h"

namespace recurra::cpu {

// Cuts a batch's frames, padding included, into one run for each group, of about equal cost.
class FrameShares {
 public:
  // cost(lattice, t) is an integer, and is asked of padding too.
  template <class Cost>
  FrameShares(const LatticeBatch& batch, int groups, const Cost& cost) : batch_(batch) {
    const Range all{0, batch.batch_size * batch.frames};
    std::fill_n(bounds_ + 1, groups, all.end);
    if (groups == 1) return;
    int64_t total = 0;
    for_each_frame(all, [&](const Lattice& lattice, int64_t t) { total += cost(lattice, t); });
    int64_t spent = 0;
    int group = 1;
    for_each_frame(all, [&](const Lattice& lattice, int64_t t) {
      while (group < groups && spent >= total / groups * group) {
        bounds_[group++] = lattice.utterance * batch.frames + t;
      }
      spent += cost(lattice, t);
    });
  }

  // By the nodes of each frame; `padded_cost` is that of any frame, in the same unit.
  static FrameShares by_nodes(const LatticeBatch& batch, int groups, int64_t padded_cost = 0) {
    return {batch, groups, [&](const Lattice& lattice, int64_t t) {
              return padded_cost + (t < lattice.frames ? lattice.positions : 0);
            }};
  }

  // Calls body(lattice, t). A frame is padding if t is not below lattice.frames.
  template <class Body>
  void for_each_frame(int group, const Body& body) const {
    for_each_frame(Range{bounds_[group], bounds_[group + 1]}, body);
  }

  // Those that a group has frames of.
  Range utterances(int group) const {
    return utterances(Range{bounds_[group], bounds_[group + 1]});
  }

 private:
  Range utterances(Range frames) const {
    if (frames.size() == 0) return {};
    return {frames.begin / batch_.frames, ceil_div(frames.end, batch_.frames)};
  }

  template <class Body>
  void for_each_frame(Range frames, const Body& body) const {
    const Range touched = utterances(frames);
    for (int64_t utterance = touched.begin; utterance < touched.end; ++utterance) {
      const Lattice lattice = batch_[utterance];
      const int64_t first = utterance * batch_.frames;
      const int64_t end = std::min(frames.end - first, batch_.frames);
      for (int64_t t = std::max<int64_t>(frames.begin - first, 0); t < end; ++t) body(lattice, t);
    }
  }

  const LatticeBatch& batch_;
  int64_t bounds_[kMostThreads + 1] = {};
};

}  // namespace recurra::cpu
