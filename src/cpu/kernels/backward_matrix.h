// A weight matrix as backward uses it. For y = x W^T: dx = dy W, and dW = dy^T x.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/arena.h"
#include "cpu/kernels/packing.h"
#include "cpu/kernels/rows.h"

namespace recurra::cpu::RECURRA_ISA {

// Gives dx = dy W, for any run of lines of x.
template <class T>
class BackwardMatrix {
 public:
  BackwardMatrix(Arena& arena, int64_t rows, int64_t most_columns)
      : store_{arena.take<T>(lines_for<T>(most_columns), PanelStore<T>::panel_elements(rows)),
               rows} {}

  void bind(const Tensor& matrix, bool prefer_in_place) {
    source_ = matrix_view(matrix);
    columns_ = source_ ? matrix.shape[1] : 0;
    // A last panel that is not whole would be read past the end of the matrix.
    in_place_ = prefer_in_place && is_native<T>(source_.first) && columns_ % kLine<T> == 0;
  }

  // Readies some lines for `apply`.
  void prepare(Range lines) const {
    if (in_place_) return;
    pack(source_, {0, store_.depth}, elements_of<T>(lines, columns_), store_.from(lines.begin));
  }

  // `out` starts at the first of the lines.
  void apply(Rows<T> grad, int64_t rows, Range lines, Rows<T> out, bool accumulate = false,
             bool backwards = false, PrefetchList* upcoming = nullptr) const {
    const Panels<T> panels = in_place_ ? Panels<T>{native<T>(source_.first), kLine<T>,
                                                   source_.row_stride / int64_t{sizeof(T)}}
                                       : store_.view();
    multiply(Product<T>{.left = grad.read_only(),
                        .right = panels.from(lines.begin),
                        .out = out,
                        .rows = rows,
                        .columns = elements_of<T>(lines, columns_).size(),
                        .depth = store_.depth,
                        .accumulate = accumulate,
                        .backwards = backwards,
                        .upcoming = upcoming});
  }

 private:
  PanelStore<T> store_;
  MatrixView source_;
  int64_t columns_ = 0;
  bool in_place_ = false;
};

// The gradient of a weight matrix or a bias, summed over rows by several groups. Each group has a
// sum of its own, and `finish` adds them in order, so the bits do not depend on timing. Group 0
// sums straight into the caller's tensor when that has the compute type.
template <class T>
class WeightGradient {
 public:
  WeightGradient(Arena& arena, int64_t rows, int64_t most_columns, int groups, Dtype dtype)
      : rows_(rows),
        groups_(groups),
        first_own_(dtype == kDtype<T> ? 1 : 0),
        stride_(round_up(most_columns, kLine<T>)),
        own_(arena.take<T>(groups - first_own_, rows, stride_)) {}

  void bind(const Tensor& tensor) {
    target_ = matrix_view(tensor);
    columns_ = target_ ? tensor.shape[tensor.rank - 1] : 0;
  }

  explicit operator bool() const { return columns_ > 0; }

  // Sets or adds to some rows of a group's sum: grad^T x, over `count` rows of both.
  void add_product(int group, Range rows, Rows<T> grad, Panels<T> x, int64_t count,
                   bool accumulate) const {
    multiply(Product<T>{.left = {grad.first + rows.begin, 1},
                        .left_stride = grad.stride,
                        .right = x,
                        .out = sum(group).from(rows.begin),
                        .rows = rows.size(),
                        .columns = columns_,
                        .depth = count,
                        .accumulate = accumulate});
  }

  // The same for some lines of a bias, whose x is 1. The rows of `grad` are padded to lines.
  void add_rows(int group, Range lines, Rows<T> grad, int64_t count, bool accumulate) const {
    static constexpr T kOne = 1;
    const Range columns = elements_of<T>(lines, columns_);
    multiply(Product<T>{.left = {&kOne, 0},
                        .left_stride = 0,
                        .right = Panels<T>{grad.first, kLine<T>, grad.stride}.from(lines.begin),
                        .out = sum(group).from(0, columns.begin),
                        .rows = 1,
                        .columns = columns.size(),
                        .depth = count,
                        .accumulate = accumulate});
  }

  // Does one of `parts` shares of the rows.
  void finish(int part, int parts) const {
    if (columns_ == 0 || groups_ == first_own_) return;
    const Range rows = Range{0, rows_}.part(part, parts);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      T* total = sum(0)[row];
      for (int group = 1; group < groups_; ++group) add_row(sum(group)[row], columns_, total);
      if (first_own_ == 0) write_row(total, columns_, target_.row(row));
    }
  }

 private:
  Rows<T> sum(int group) const {
    if (group < first_own_)
      return {native<T>(target_.first), target_.row_stride / int64_t{sizeof(T)}};
    return {own_ + (group - first_own_) * rows_ * stride_, stride_};
  }

  int64_t rows_;
  int groups_;
  int first_own_;
  int64_t stride_;
  T* own_;
  MatrixView target_;
  int64_t columns_ = 0;
};

}  // namespace recurra::cpu::RECURRA_ISA
