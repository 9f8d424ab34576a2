// What forward and backward share about a lane: its rows of state, and a thread's share of them.
#pragma once

#include <algorithm>

#include "cpu/assignment.h"
#include "cpu/kernels/product.h"
#include "cpu/kernels/rows.h"

#include "cpu/schedule.h"

namespace recurra::cpu::RECURRA_ISA {

template <class T>
Rows<T> take_rows(Arena& arena, int64_t rows, int64_t width) {
  return {arena.take<T>(rows, spread_stride<T>(width)), spread_stride<T>(width)};
}

// One thread's part of a row, in whole lines.
template <class T>
struct Share {
  Range lines;
  Range units;

  Share(int64_t width, const Assignment& assignment)
      : lines(Range{0, lines_for<T>(width)}.part(assignment.slice, assignment.slices)),
        units(elements_of<T>(lines, width)) {}
};

// Loads a share of each member's state, or of its gradient, and zeroes the rest of the last line.
template <class T>
void read_states(const Tensor& states, int64_t entry, const Bundle& bundle, const Share<T>& share,
                 const Rows<T>& rows) {
  if (share.lines.size() == 0) return;
  const MatrixView view = matrix_view(states, entry);
  for (int64_t member = 0; member < bundle.size(); ++member) {
    Line<T>(0).put(rows[member] + (share.lines.end - 1) * kLine<T>);
    read_row(view.row(bundle.members[member].index).from(share.units.begin), share.units.size(),
             rows[member] + share.units.begin);
  }
}

template <class T>
void write_state(const T* row, const Share<T>& share, const Tensor& states, int64_t entry,
                 int64_t sequence) {
  write_row(row + share.units.begin, share.units.size(),
            matrix_view(states, entry).row(sequence).from(share.units.begin));
}

}  // namespace recurra::cpu::RECURRA_ISA
