#include "gpu/kernels/matrices.h"

#include <array>

#include "gpu/kernels/elements.h"

namespace recurra::gpu {
namespace {

using CopyList = std::array<Copy, 9>;

template <class T>
struct CopyMatrices {
  CopyList copies;

  RECURRA_DEVICE void operator()() const {
    const Copy& job = copies[blockIdx.z];
    for_each_element(job.rows, job.columns, [&](int64_t row, int64_t column) {
      store(job.target.row(row), column, load<T>(job.source.row(row), column));
    });
  }
};

constexpr int kColumnsPerBlock = 16;
constexpr int kPartsPerColumn = kBlockThreads / kColumnsPerBlock;

template <class T>
struct SumColumns {
  MatrixView matrix;
  int64_t rows, columns;
  RowView sums;

  RECURRA_DEVICE void operator()() const {
    // In double, because there may be millions of terms.
    double* parts = shared_memory<double>() + threadIdx.x;
    for (int64_t first = int64_t{blockIdx.x} * kColumnsPerBlock; first < columns;
         first += int64_t{gridDim.x} * kColumnsPerBlock) {
      const int64_t column = first + threadIdx.x;
      double sum = 0;
      for (int64_t row = threadIdx.y; column < columns && row < rows; row += kPartsPerColumn) {
        sum += load<T>(matrix.row(row), column);
      }
      parts[int64_t{threadIdx.y} * kColumnsPerBlock] = sum;
      block_barrier();
      if (threadIdx.y == 0 && column < columns) {
        for (int64_t part = 1; part < kPartsPerColumn; ++part)
          sum += parts[part * kColumnsPerBlock];
        store(sums, column, static_cast<T>(sum));
      }
      block_barrier();
    }
  }
};

}  // namespace

void copy(Stream stream, std::initializer_list<Copy> copies) {
  CopyList list{};
  unsigned count = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  for (const Copy& job : copies) {
    if (!job.target || job.rows == 0 || job.columns == 0) continue;
    if (job.source.first.data == job.target.first.data) continue;
    list.at(count++) = job;
    rows = std::max(rows, job.rows);
    columns = std::max(columns, job.columns);
  }
  if (count == 0) return;
  Grid grid = element_grid(rows, columns);
  grid.blocks.z = count;
  with_compute_type(list[0].target.first.dtype,
                    [&](auto zero) { launch(stream, grid, CopyMatrices<decltype(zero)>{list}); });
}

void sum_columns(Stream stream, const Matrix& matrix, const RowView& sums) {
  if (!sums || matrix.columns == 0) return;
  const Grid grid{dim3(blocks_for(matrix.columns, kColumnsPerBlock)),
                  dim3(kColumnsPerBlock, kPartsPerColumn), kBlockThreads * sizeof(double)};
  with_compute_type(matrix.dtype, [&](auto zero) {
    launch(stream, grid,
           SumColumns<decltype(zero)>{matrix.view(), matrix.rows, matrix.columns, sums});
  });
}

}  // namespace recurra::gpu
