// A transducer's call in the tests' terms, and random arguments for it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "recurra/transducer.h"
#include "support/array.h"
#include "support/random.h"
#include "support/tensor.h"

namespace recurra::test {

enum class Operation : uint8_t { kJoint, kLoss, kFusedLoss };

struct TransducerCase {
  Operation operation = Operation::kFusedLoss;
  recurra_dtype dtype = RECURRA_FLOAT32;
  std::vector<int64_t> frames = {7, 3, 5};
  std::vector<int64_t> labels = {2, 4, 0};
  int64_t padding = 1;  // frames and positions beyond the longest; all padding holds NaN
  int64_t width = 19;
  int64_t vocabulary = 70;
  int64_t blank = 0;
  bool packed = false;  // not when fused
  recurra_activation activation = RECURRA_ACTIVATION_RELU;
  double dropout = 0;
  bool normalized = false;  // this and the next are for kLoss
  double clamp = 0;
  double fastemit_lambda = 0;
  Strides strides = Strides::kDense;
  uint64_t seed = 1;

  int64_t batch_size() const { return std::ssize(frames); }
  // [B, T, U+1]
  Shape lattice_shape() const;
  // The index of a node among padded ones, or among the case's own, which may be packed.
  int64_t padded_row(int64_t b, int64_t t, int64_t u) const;
  int64_t row(int64_t b, int64_t t, int64_t u) const;
  // [Nodes, columns]
  Shape node_shape(int64_t columns) const;

  template <class Body>
  void for_each_node(const Body& body) const {
    for (int64_t b = 0; b < batch_size(); ++b) {
      for (int64_t t = 0; t < frames[b]; ++t) {
        for (int64_t u = 0; u <= labels[b]; ++u) body(b, t, u);
      }
    }
  }
};

TransducerCase random_transducer_case(Random& random);
std::string describe(const TransducerCase& test);

// Under their names in the C API, with the incoming gradient, and already rounded to the type.
Arrays draw_arguments(const TransducerCase& test);

}  // namespace recurra::test
