// Copies and sums of matrices.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "gpu/session.h"

namespace recurra::gpu {

// Converts between types that have one compute type. An absent source gives zeros.
struct Copy {
  MatrixView source, target;
  int64_t rows = 0;
  int64_t columns = 0;
};

// Between a tensor and the matrix that holds its values. If the tensor stands in, nothing is
// copied.
inline Copy fill(const Matrix& matrix, const MatrixView& source = {}) {
  return {source, matrix.view(), matrix.rows, matrix.columns};
}
inline Copy drain(const Matrix& matrix, const MatrixView& target) {
  return {matrix.view(), target, matrix.rows, matrix.columns};
}

// Makes up to 9 copies in one launch, in no order.
void copy(Stream stream, std::initializer_list<Copy> copies);

// Writes each column's sum, whose terms are taken in a fixed order.
void sum_columns(Stream stream, const Matrix& matrix, const RowView& sums);

}  // namespace recurra::gpu
