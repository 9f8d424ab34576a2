// Greedy decoding in one launch: a block takes an utterance from its first frame to its last, so
// the host never has to learn what was emitted.
#pragma once

#include <array>

#include "gpu/transducer/nodes.h"

namespace recurra::gpu::transducer {

// y = weight x + bias. Without a weight, y is x repeated.
struct Linear {
  MatrixView weight;
  RowView bias;
  int32_t rows, columns;
};

struct DecoderState {
  MatrixView predicted;
  MatrixStack h, c;
};

struct Decoder {
  static constexpr int kMostLayers = 12;  // they travel as launch arguments

  struct Layer {
    Linear input, hidden, projection;
  };
  // In the compute type, with a row for each utterance.
  struct Scratch {
    MatrixView embedded, h, c, from_input, from_hidden, unprojected, predicted, joint;
  };

  int64_t batch_size, frames, blank, start_token, max_symbols_per_frame;
  MatrixStack encoded;
  RowView lengths;
  MatrixView embedding;
  int64_t embedding_width, hidden_size, state_size, layer_count;
  std::array<Layer, kMostLayers> layers;
  Linear projection, output;
  recurra_activation activation;
  DecoderState initial, final;
  MatrixView tokens, token_frames;
  RowView counts;
  Scratch scratch;
};

void decode(Stream stream, const DecoderProblem& problem, const Decoder& decoder);

}  // namespace recurra::gpu::transducer
