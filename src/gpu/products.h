// The three products of a linear layer y = x W^T. Only their number of rows varies between calls.
#pragma once

#include <cstdint>

#include "gpu/options.h"
#include "gpu/session.h"

namespace recurra::gpu {

// The least number of rows, from `rows` up, that is multiplied in one piece. The dynamic algorithm
// asks the library only for 1, 2, 3, 4, 6, 8, 12, ... rows, so a product either has room to round
// up, or is cut into such pieces.
int64_t whole_rows(const Options& options, int64_t rows);

class Products {
 public:
  Products(Session& session, int stream_index, const Options& options)
      : session_(session), stream_index_(stream_index), dynamic_(options.dynamic) {}

  Stream stream() const { return session_.stream(stream_index_); }

  // Each takes as many rows as its first argument has.
  void forward(const Matrix& x, const Matrix& weight, const Matrix& y) const;
  void backward(const Matrix& grad_y, const Matrix& weight, const Matrix& grad_x,
                bool accumulates = false) const;
  void weight_gradient(const Matrix& grad_y, const Matrix& x, const Matrix& grad_weight,
                       bool accumulates) const;

 private:
  template <class Piece>
  void in_pieces(const Matrix& first, const Matrix& second, const Piece& piece) const;
  void multiply(const Gemm& product) const;

  Session& session_;
  int stream_index_;
  bool dynamic_;
};

}  // namespace recurra::gpu
