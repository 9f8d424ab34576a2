// Products by cuBLAS's documented rules: column-major, with its table of types and its limits.
#include <cublas_v2.h>

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <vector>

#include "controls.h"
#include "machine.h"
#include "maths/half.h"

namespace emulator {

struct Blas {
  int device;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

namespace {

struct Operand {
  const void* data;
  cudaDataType type;
  int leading_dimension;
  bool transposed;

  double at(int64_t row, int64_t column) const {
    const int64_t index =
        transposed ? column + row * leading_dimension : row + column * leading_dimension;
    switch (type) {
      case CUDA_R_16F:
        return static_cast<float>(static_cast<const recurra::maths::Float16*>(data)[index]);
      case CUDA_R_16BF:
        return static_cast<float>(static_cast<const recurra::maths::BFloat16*>(data)[index]);
      case CUDA_R_32F:
        return static_cast<const float*>(data)[index];
      default:
        return static_cast<const double*>(data)[index];
    }
  }

  // rocBLAS also wants offsets to fit in an int.
  bool holds(int rows, int columns) const {
    return leading_dimension >= std::max(transposed ? columns : rows, 1) &&
           int64_t{leading_dimension} * (transposed ? rows : columns) <= INT32_MAX;
  }

  // Column by column.
  std::vector<double> values(int rows, int columns, bool as_tf32) const {
    std::vector<double> all(static_cast<size_t>(rows) * columns);
    for (size_t index = 0; index < all.size(); ++index) {
      all[index] = at(static_cast<int64_t>(index % rows), static_cast<int64_t>(index / rows));
      if (!as_tf32) continue;
      const auto bits = std::bit_cast<uint32_t>(static_cast<float>(all[index]));
      all[index] = std::bit_cast<float>(bits & 0xffffe000U);
    }
    return all;
  }
};

// Its arguments are the emulator's own, and most of the time goes here.
[[gnu::no_sanitize("address", "undefined")]] void add_product(const double* a, const double* b,
                                                              double* c, int64_t m, int64_t n,
                                                              int64_t k) {
  for (int64_t column = 0; column < n; ++column) {
    for (int64_t depth = 0; depth < k; ++depth) {
      for (int64_t row = 0; row < m; ++row)
        c[row + column * m] += a[row + depth * m] * b[depth + column * k];
    }
  }
}

template <class T>
void multiply(const Operand& a, const Operand& b, void* result, int ldc, std::array<int, 3> sizes,
              std::array<T, 2> scales, bool as_tf32) {
  const auto [m, n, k] = sizes;
  const auto [alpha, beta] = scales;
  std::vector<double> sums(static_cast<size_t>(m) * n);
  add_product(a.values(m, k, as_tf32).data(), b.values(k, n, as_tf32).data(), sums.data(), m, n, k);
  for (size_t index = 0; index < sums.size(); ++index) {
    T& c = static_cast<T*>(result)[index % m + index / m * ldc];
    c = static_cast<T>(alpha * sums[index] + (beta == 0 ? 0 : beta * c));
  }
}

}  // namespace
}  // namespace emulator

const char* cublasGetStatusString(cublasStatus_t status) {
  constexpr std::array kTexts{"success",       "not initialized",  "it would allocate",
                              "invalid value", "execution failed", "not supported"};
  return kTexts.at(status);
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  static std::deque<emulator::Blas> handles;
  const auto lock = emulator::lock_machine();
  if (!emulator::may_allocate()) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = &handles.emplace_back(emulator::Blas{emulator::current_device()});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetAtomicsMode(cublasHandle_t /*handle*/, cublasAtomicsMode_t /*mode*/) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->workspace = nullptr;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* memory, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(memory) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = memory;
  handle->workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                            int m, int n, int k, const void* alpha, const void* a,
                            cudaDataType a_type, int lda, const void* b, cudaDataType b_type,
                            int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute_type, cublasGemmAlgo_t /*algorithm*/) {
  const auto lock = emulator::lock_machine();
  const emulator::Blas blas = *handle;
  const emulator::Operand left{a, a_type, lda, op_a == CUBLAS_OP_T};
  const emulator::Operand right{b, b_type, ldb, op_b == CUBLAS_OP_T};
  const bool is_double = compute_type == CUBLAS_COMPUTE_64F;
  const bool as_tf32 = compute_type == CUBLAS_COMPUTE_32F_FAST_TF32;
  if (a_type != b_type || (as_tf32 && a_type != CUDA_R_32F) ||
      (a_type == CUDA_R_64F) != is_double || c_type != (is_double ? CUDA_R_64F : CUDA_R_32F)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  if (std::min({m, n, k}) < 1 || !left.holds(m, k) || !right.holds(k, n) ||
      !emulator::Operand{c, c_type, ldc, false}.holds(m, n) ||
      blas.device != emulator::current_device()) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (blas.workspace == nullptr || blas.workspace_bytes < 16U << 10U)
    return CUBLAS_STATUS_ALLOC_FAILED;
  ++emulator::controls().products;
  emulator::controls().product_shapes.insert({op_a, op_b, m, n, k});

  const auto queue = [&]<class T>(const T* alpha_value, const T* beta_value) {
    return emulator::enqueue(blas.stream, [=, scales = std::array{*alpha_value, *beta_value}] {
      std::memset(blas.workspace, 0xff, blas.workspace_bytes);
      emulator::multiply(left, right, c, ldc, {m, n, k}, scales, as_tf32);
      return true;
    });
  };
  const cudaError_t status =
      is_double ? queue(static_cast<const double*>(alpha), static_cast<const double*>(beta))
                : queue(static_cast<const float*>(alpha), static_cast<const float*>(beta));
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
