// The kernels of one step. A thread takes one unit of one sequence. A MatrixView here has a row for
// each sequence, and any view that is absent is read as zeros and not written.
#pragma once

#include <array>
#include <cstdint>

#include "gpu/kernels/sequences.h"

namespace recurra::gpu::steps {

// A step between its neighbours, in the order in which forward takes them.
struct Turn {
  Step before, now, after;
  Lengths lengths;
  SequenceView resets;
  bool reverse;

  constexpr bool takes(const Step& step, int64_t sequence) const {
    return sequence < step.rows && step.index < lengths.of(sequence);
  }

  // Whether a sequence begins this step from a zero state. The mark is on the later step in time.
  constexpr bool restarts(int64_t sequence) const {
    if (!resets || (reverse && !takes(before, sequence))) return false;
    return *resets.row((reverse ? before : now).place(sequence)).data != std::byte{0};
  }
};

// Where forward puts a new h.
struct NewState {
  MatrixView operand;  // of the next step's product
  MatrixView h_n;
  SequenceView kept, output;  // from this direction's first column
};

struct ForwardStep {
  Turn turn;
  int64_t hidden_size;
  // The sums and biases are dense and in the compute type, so that no branch parts their loads.
  SequenceView from_input;
  int64_t gate_stride;  // within from_input: 0 if the input is added to every gate
  MatrixView from_hidden;
  RowView bias_ih, bias_hh;
  MatrixView carried;  // in the compute type: the LSTM's c, or the GRU's h
  MatrixView c_n;
  SequenceView saved;
  MatrixView unprojected;  // with a projection, h goes here instead of to `state`
  NewState state;
};

void forward_step(Stream stream, const Network& network, const ForwardStep& step);

// Passes on the result of the projection.
void publish_projection(Stream stream, const Network& network, const Turn& turn,
                        const MatrixView& projected, const NewState& state);

// Where backward finds h and its gradient.
struct StateRecord {
  MatrixView grad_h;  // from the later steps; the step leaves what its product must add to
  std::array<SequenceView, 2> grad_output;  // the shares, from their first column
  LayerDropout dropout;
  int64_t column;     // of this direction in the layer's output
  SequenceView kept;  // from this direction's first column
  MatrixView h_0;
  SequenceView h_prev;  // written: the operand of weight_hh's gradient
};

// Views that are operands of products get zeros where a sequence does not take the step.
struct BackwardStep {
  Turn turn;
  int64_t hidden_size;
  int64_t product_rows;  // of `onward` that the product adds to real sequences
  StateRecord state;
  MatrixView grad_unprojected;  // with a projection, the gradient of h comes from here
  MatrixView grad_c;
  SequenceView saved;
  SequenceView grad_input_sums, grad_hidden_sums, unprojected;
  SequenceView grad_skipped;  // the gradient of an input that is added to every gate
  MatrixView onward;          // grad_hidden_sums again, but zero where the state restarted
  MatrixView bias_ih_sums, bias_hh_sums;  // over the steps so far; the second if the sums differ
};

void backward_step(Stream stream, const Network& network, const BackwardStep& step);

// Writes the whole gradient of a projected h, as the operand of the projection's products.
void gather_projected(Stream stream, const Network& network, const Turn& turn,
                      const StateRecord& state, const SequenceView& grad_projected);

}  // namespace recurra::gpu::steps
