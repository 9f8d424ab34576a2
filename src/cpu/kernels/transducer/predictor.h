// The decoder's predictor: from a token to the row that the joint adds to each frame.
#pragma once

#include <cstdint>
#include <vector>

#include "core/transducer_problem.h"
#include "cpu/kernels/gate_matrix.h"
#include "cpu/team.h"

namespace recurra::cpu::RECURRA_ISA {

// The workers that decode one bundle of utterances. Each takes a slice of every product.
struct Crew {
  int index;
  int count;
  Barrier& barrier;

  template <class T>
  Range blocks_of(const GateMatrix<T>& matrix) const {
    return Range{0, matrix.blocks()}.part(index, count);
  }
};

template <class T>
class Predictor {
 public:
  // A bundle's states, and what a step works in. Rows are padded to whole lines.
  struct Buffers {
    Buffers(Arena& arena, const Predictor& predictor);

    Rows<T> predicted;  // by slot
    Rows<T> h, c;       // by layer, then slot
    Rows<T> embedded, from_input, from_hidden, unprojected, projected;
    const T** lists;  // two of a bundle's size for each worker
  };

  // The slots of a bundle that take a step, and the token that each takes.
  struct Step {
    const int64_t* slots;
    const int64_t* tokens;
    int64_t count;
  };

  Predictor(Arena& arena, const DecoderProblem& problem, int64_t bundle_size, int most_workers,
            bool in_place);

  // Readies a worker's share of the weights.
  void prepare(const Crew& everyone) const;

  // All of a crew call this, and leave it together.
  void advance(const Crew& crew, const Buffers& buffers, const Step& step) const;

  // Between a slot and an utterance's state. An absent one reads as zeros, and is not written.
  void load(const recurra_decoder_state& state, int64_t utterance, const Buffers& buffers,
            int64_t slot) const;
  void store(const Buffers& buffers, int64_t slot, const recurra_decoder_state& state,
             int64_t utterance) const;

 private:
  struct Layer {
    const Network* network;
    GateMatrix<T> input, hidden, projection;
  };

  void advance_layer(const Crew& crew, const Buffers& buffers, const Step& step, int64_t layer,
                     const T* const* inputs, const T* const* states) const;
  static void project(const Crew& crew, const Buffers& buffers, const Step& step,
                      const GateMatrix<T>& matrix, Rows<const T> inputs, Rows<T> by_slot);

  const DecoderProblem& problem_;
  int64_t bundle_size_;
  int most_workers_;
  std::vector<Layer> layers_;
  GateMatrix<T> projection_;
};

}  // namespace recurra::cpu::RECURRA_ISA
