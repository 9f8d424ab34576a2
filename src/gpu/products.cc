#include "gpu/products.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "gpu/kernels/matrices.h"

namespace recurra::gpu {
namespace {

int64_t power_of_two_within(int64_t size) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)));
}

// Sizes with two significant bits are the multiples of this.
int64_t size_spacing(int64_t size) { return std::max<int64_t>(power_of_two_within(size) / 2, 1); }

}  // namespace

int64_t whole_rows(const Options& options, int64_t rows) {
  const int64_t spacing = options.dynamic ? size_spacing(rows) : 1;
  return checked_product(ceil_div(rows, spacing), spacing);
}

// The libraries count in ints, offsets included, and their own grids limit the rows.
template <class Piece>
void Products::in_pieces(const Matrix& first, const Matrix& second, const Piece& piece) const {
  const int64_t widest =
      std::max({first.leading_dimension(), second.leading_dimension(), int64_t{2047}});
  const int64_t most_rows = power_of_two_within(std::numeric_limits<int>::max() / widest);
  for (int64_t done = 0; done < first.rows;) {
    int64_t rows = std::min(first.rows - done, most_rows);
    if (dynamic_) rows -= rows % size_spacing(rows);
    multiply(piece(first.part(done, rows), second.part(done, rows), done > 0));
    done += rows;
  }
}

void Products::multiply(const Gemm& product) const {
  if (product.result.columns == 0) return;
  if (product.left.columns > 0) return session_.multiply(stream_index_, product);
  if (!product.accumulates) copy(stream(), {fill(product.result)});
}

void Products::forward(const Matrix& x, const Matrix& weight, const Matrix& y) const {
  in_pieces(x, y, [&](const Matrix& left, const Matrix& result, bool /*later*/) {
    return Gemm{left, weight, result, false, true};
  });
}

void Products::backward(const Matrix& grad_y, const Matrix& weight, const Matrix& grad_x,
                        bool accumulates) const {
  in_pieces(grad_y, grad_x, [&](const Matrix& left, const Matrix& result, bool /*later*/) {
    return Gemm{left, weight, result, false, false, accumulates};
  });
}

void Products::weight_gradient(const Matrix& grad_y, const Matrix& x, const Matrix& grad_weight,
                               bool accumulates) const {
  in_pieces(grad_y, x, [&](const Matrix& left, const Matrix& right, bool later) {
    return Gemm{left, right, grad_weight, true, false, accumulates || later};
  });
}

}  // namespace recurra::gpu
