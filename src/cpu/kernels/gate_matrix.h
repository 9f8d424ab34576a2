// A weight matrix as forward applies it: x W^T + b.
#pragma once

#include <cstdint>

#include "core/arena.h"
#include "cpu/kernels/packing.h"

namespace recurra::cpu::RECURRA_ISA {

// The source has `units` rows for each gate. Results are ordered [block][gate][unit], with a line
// of units in each block but the last, whose gates follow each other with no gap. So any run of
// blocks is a whole problem, which one thread can take, and the packed form depends neither on the
// plan nor on the instruction set.
template <class T>
struct GateMatrix {
  int64_t gates;
  int64_t units;
  PanelStore<T> store;
  T* bias;
  MatrixView source{};
  RowView source_bias{};
  bool multiplies = false;
  bool in_place = false;

  GateMatrix(Arena& arena, int64_t gates, int64_t units, int64_t most_depth)
      : gates(gates),
        units(units),
        store{arena.take<T>(gates, blocks(), PanelStore<T>::panel_elements(most_depth)),
              most_depth},
        bias(arena.take<T>(gates, blocks(), kLine<T>)) {}

  int64_t blocks() const { return lines_for<T>(units); }

  // Points at new weights, from `first_row` on. With no matrix, the input is added to every gate as
  // it is.
  void bind(const Tensor& matrix, const Tensor& bias_vector, bool prefer_in_place,
            int64_t first_row = 0);

  // Readies some blocks for `apply`.
  void prepare(Range some_blocks) const;

  // `out` is evenly spaced, and starts at the first of the blocks.
  void apply(Rows<const T> input, int64_t rows, Range some_blocks, Rows<T> out,
             bool backwards = false) const;
};

}  // namespace recurra::cpu::RECURRA_ISA
