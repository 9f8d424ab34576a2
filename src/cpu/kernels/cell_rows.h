// Runs a cell over a run of one row's hidden units. Every pointer is at the first of those units.
#pragma once

#include <cstdint>

#include "core/network.h"

namespace recurra::cpu::RECURRA_ISA {

// All but `saved` are workspace rows, which are padded to whole lines.
template <class T>
struct ForwardRow {
  const T* from_input;  // ordered as GateMatrix leaves them
  const T* from_hidden;
  const T* h_prev;
  const T* c_prev;
  T* h;
  T* c;
  T* saved;  // in the reserve, or null
  int64_t units;
  const T* peephole = nullptr;  // ordered like the sums
};

template <class T>
struct BackwardRow {
  const T* saved;  // these three are not padded
  const T* h_prev;
  const T* h;
  T* grad_h;       // replaced, for a cell that reads h_prev, by that gradient's direct part
  T* grad_c;       // replaced by the gradient of c_prev
  T* grad_input;   // of the sums, ordered [gate][unit] like the weights' rows
  T* grad_hidden;  // the same buffer, unless the cell splits its sums
  T* unprojected;  // or null
  int64_t units;
};

template <class T>
struct CellRows {
  void (*forward)(const Network&, const ForwardRow<T>&);
  void (*backward)(const Network&, const BackwardRow<T>&);
  bool reads_hidden;
  bool splits_sums;

  // The reset-before GRU takes two passes. `forward` gives r * h_prev as its h. This one finds the
  // product of that in `h`, and replaces it with the new state. Null for other cells.
  void (*finish)(const Network&, const ForwardRow<T>&) = nullptr;

  static CellRows of(const Network& network);
  static CellRows of_variant(const Network& network);
};

}  // namespace recurra::cpu::RECURRA_ISA
