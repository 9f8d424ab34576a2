// The part of cuBLAS that Recurra uses, emulated on the CPU.
// NOLINTBEGIN(readability-identifier-naming)
#pragma once

#include <cuda_runtime.h>

#pragma GCC visibility push(default)

enum cublasStatus_t : uint8_t {
  CUBLAS_STATUS_SUCCESS,
  CUBLAS_STATUS_NOT_INITIALIZED,
  CUBLAS_STATUS_ALLOC_FAILED,
  CUBLAS_STATUS_INVALID_VALUE,
  CUBLAS_STATUS_EXECUTION_FAILED,
  CUBLAS_STATUS_NOT_SUPPORTED,
};
enum cublasOperation_t : uint8_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cudaDataType : uint8_t { CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_64F };
enum cublasComputeType_t : uint8_t {
  CUBLAS_COMPUTE_32F,
  CUBLAS_COMPUTE_32F_FAST_TF32,
  CUBLAS_COMPUTE_64F
};
enum cublasAtomicsMode_t : uint8_t { CUBLAS_ATOMICS_NOT_ALLOWED };
enum cublasGemmAlgo_t : uint8_t { CUBLAS_GEMM_DEFAULT };

namespace emulator {
struct Blas;
}
using cublasHandle_t = emulator::Blas*;

const char* cublasGetStatusString(cublasStatus_t status);
cublasStatus_t cublasCreate(cublasHandle_t* handle);
cublasStatus_t cublasSetAtomicsMode(cublasHandle_t handle, cublasAtomicsMode_t mode);
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* memory, size_t bytes);
cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                            int m, int n, int k, const void* alpha, const void* a,
                            cudaDataType a_type, int lda, const void* b, cudaDataType b_type,
                            int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute_type, cublasGemmAlgo_t algorithm);

#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
