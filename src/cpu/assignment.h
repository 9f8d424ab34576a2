// A worker's share of a plan. Workers are numbered [stage][crew][slice].
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/rnn_plan.h"
#include "cpu/team.h"

namespace recurra::cpu {

// A team that came up short has fewer stages, then gives each crew several lanes in turn, then cuts
// wider slices. None of that changes a bit of the results.
class Assignment {
 public:
  const int slices;
  const int slice;
  Barrier crew;

  Assignment(const RnnPlan& plan, Worker& worker)
      : slices(std::min(plan.unit_slices, worker.count)),
        slice(worker.index % slices),
        crew(worker.crew(slices)),
        worker_(worker),
        lanes_(plan.lanes()),
        stages_(std::min(plan.layer_stages, worker.count / slices)),
        stage_(stages_ > 1 ? worker.index / slices : 0) {}

  // Which copy of buffers to use, where each stage has `count` of them.
  int slot(int index, int count) const { return stage_ * count + index; }

  // Calls `body` with this stage's share of `layers` layers, counted in the order that they run.
  template <class Body>
  void for_each_layer(int64_t layers, const Body& body) {
    if (stage_ >= stages_) return;  // left over from the last whole crew
    for (int64_t position = stage_; position < layers; position += stages_) {
      if (position > 0 && stages_ == 1) worker_.everyone.meet();
      if (position == stages_) lag_ = chunks_;
      follows_ = position > 0 && stages_ > 1;
      body(position);
    }
  }

  template <class Body>
  void for_each_lane(const Body& body) const {
    if (stages_ > 1) return body(0);
    const int crews = worker_.count / slices;
    const int first = worker_.index / slices;
    for (int lane = first; first < crews && lane < lanes_; lane += crews) body(lane);
  }

  // Waits for all who work on this layer, and calls body(part, parts) in each of them.
  template <class Body>
  void finish_layer(const Body& body) {
    if (stages_ > 1) {
      crew.meet();
      body(slice, slices);
      crew.meet();
    } else {
      worker_.everyone.meet();
      body(worker_.index, worker_.count);
    }
  }

  // Every layer is cut into the same chunks, so a count of chunks says how far a stage has come.
  void await_chunk() const {
    if (!follows_) return;
    const int first = (stage_ + stages_ - 1) % stages_ * slices;
    for (int partner = first; partner < first + slices; ++partner) {
      worker_.relay.wait_for(partner, chunks_ + 1 - lag_);
    }
  }

  void pass_chunk_on() {
    if (stages_ == 1) return;
    ++chunks_;
    worker_.relay.arrive();
  }

 private:
  Worker& worker_;
  int lanes_;
  int stages_;
  int stage_;
  bool follows_ = false;
  uint32_t chunks_ = 0;
  uint32_t lag_ = 0;  // the first stage follows the last, which is one layer's chunks behind it
};

}  // namespace recurra::cpu
