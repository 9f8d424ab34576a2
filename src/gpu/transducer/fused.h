// The fused loss's logits, which exist for a chunk of frames at a time. The host cannot see the
// lengths, so the products cover the padding too.
#pragma once

#include <array>

#include "gpu/products.h"
#include "gpu/transducer/nodes.h"

namespace recurra::gpu::transducer {

class FusedLogits {
 public:
  FusedLogits(Arena& arena, const RnntProblem& problem, const Options& options, recurra_pass pass);

  const BlasWorkspace& blas() const { return blas_; }

  void summarize(const Products& products, const NodeView& table) const;
  void backward(const Products& products, const recurra_rnnt_gradients& gradients) const;

 private:
  // Calls body(frames, logits, weight) once each chunk's joint and logits are ready.
  template <class Body>
  void for_each_chunk(const Products& products, const NodeWeights& weights, const Body& body) const;

  const recurra_rnnt_inputs& inputs_;
  Nodes nodes_;
  BlasWorkspace blas_;
  int64_t chunk_frames_;
  Matrix weight_, joint_, logits_;
  Matrix ones_, grad_logits_, grad_joint_, grad_weight_, grad_bias_;  // for backward
  std::array<Matrix, 2> position_sums_;
};

}  // namespace recurra::gpu::transducer
