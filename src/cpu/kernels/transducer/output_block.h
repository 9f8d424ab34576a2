// The fused loss's output layer, taken a block of the vocabulary at a time. No buffer here grows
// with the vocabulary past one block.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/arena.h"
#include "core/transducer_problem.h"
#include "cpu/kernels/packing.h"
#include "cpu/team.h"

namespace recurra::cpu::RECURRA_ISA {

template <class T>
class OutputLayer {
 public:
  OutputLayer(const RnntProblem& problem, int64_t chunk_rows);

  int64_t blocks() const { return ceil_div(lines_for<T>(vocabulary), kMostLines); }
  Range tokens(int64_t block) const {
    return elements_of<T>(Range{0, lines_for<T>(vocabulary)}.part(block, blocks()), vocabulary);
  }
  // Of the largest block.
  int64_t block_lines() const { return lines_for<T>(tokens(0).size()); }

  // For products whose left side is the joint's rows, as they are or transposed.
  void multiply_joint(const Product<T>& product, uint64_t* masks) const;

  const recurra_rnnt_inputs& inputs;
  int64_t width;
  int64_t vocabulary;
  int64_t chunk_rows;

 private:
  // Enough that making the joint's rows again for each block is a few percent of its arithmetic.
  static constexpr int64_t kMostLines = 36;
};

// A chunk of nodes on their way through a block. Rows are padded to whole lines.
template <class T>
struct ChunkRows {
  ChunkRows(Arena& arena, const OutputLayer<T>& layer);

  Rows<T> joint;   // and then its gradient
  Rows<T> logits;  // and then theirs
  uint64_t* masks;
};

// A block's weights and bias, packed once and shared by all threads.
template <class T>
class PackedBlock {
 public:
  PackedBlock(Arena& arena, const OutputLayer<T>& layer, bool for_backward);

  // Packs a worker's share.
  void prepare(Range tokens, const Worker& worker) const;

  void find_logits(Range tokens, const ChunkRows<T>& chunk, int64_t count) const;
  void find_joint_gradient(Range tokens, const ChunkRows<T>& chunk, int64_t count) const;

 private:
  const OutputLayer<T>& layer_;
  PanelStore<T> transposed_;
  T* bias_;
  PanelStore<T> straight_{};
};

// The gradient of a block's weights, transposed, with that of its bias as one more row. Each group
// has a sum of its own, and `finish` adds them in order, so the bits do not depend on timing.
template <class T>
class BlockGradient {
 public:
  BlockGradient(Arena& arena, const OutputLayer<T>& layer, int groups);

  void clear(int group) const;
  void add(int group, Range tokens, const ChunkRows<T>& chunk, int64_t count,
           const recurra_rnnt_gradients& wanted) const;
  // Writes a worker's share, once every group is done.
  void finish(Range tokens, const Worker& worker, const recurra_rnnt_gradients& gradients) const;

 private:
  Rows<T> sums(int group) const { return sums_.from(group * (layer_.width + 1)); }

  const OutputLayer<T>& layer_;
  int groups_;
  Rows<T> sums_;
};

}  // namespace recurra::cpu::RECURRA_ISA
