/* The part of cuBLASLt that cuda/runtime/blas.c uses, served by a plain stand-in, blas.c of the emulator. */
#ifndef WEFT_EMULATOR_CUBLASLT_H
#define WEFT_EMULATOR_CUBLASLT_H

#include <cuda_runtime_api.h>
#include <stdint.h>

typedef enum { CUDA_R_32F = 0, CUDA_R_16F = 2, CUDA_R_16BF = 14 } cudaDataType;
typedef enum { CUBLAS_OP_N, CUBLAS_OP_T } cublasOperation_t;
typedef enum { CUBLAS_COMPUTE_32F = 68 } cublasComputeType_t;

typedef enum {
    CUBLAS_STATUS_SUCCESS = 0,
    CUBLAS_STATUS_INVALID_VALUE = 7,
    CUBLAS_STATUS_EXECUTION_FAILED = 13,
    CUBLAS_STATUS_NOT_SUPPORTED = 15
} cublasStatus_t;

enum { CUBLASLT_MATMUL_DESC_TRANSA = 3 };
enum { CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2 };
typedef enum {
    CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1,
    CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 3,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES = 7,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 8
} cublasLtMatmulPreferenceAttributes_t;

typedef struct emu_blas *cublasLtHandle_t;

typedef struct {
    cublasOperation_t transpose_a;
} cublasLtMatmulDescOpaque_t;

/* Column-major: `pitch` values lie between the starts of two columns. */
typedef struct {
    cudaDataType type;
    uint64_t rows, cols;
    int64_t pitch;
} cublasLtMatrixLayoutOpaque_t;

/* A preference is a promise about the call, which the algorithm chosen for it relies on. */
typedef struct {
    uint64_t workspace_bytes;
    uint32_t c_alignment, d_alignment;
} cublasLtMatmulPreferenceOpaque_t, cublasLtMatmulAlgo_t;

typedef struct {
    cublasLtMatmulAlgo_t algo;
} cublasLtMatmulHeuristicResult_t;

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle);
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle);

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDescOpaque_t *product, size_t size,
                                               cublasComputeType_t compute, cudaDataType scale);
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDescOpaque_t *product, int attribute, const void *value,
                                              size_t bytes);
cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayoutOpaque_t *layout, size_t size, cudaDataType type,
                                                 uint64_t rows, uint64_t cols, int64_t pitch);
cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreferenceOpaque_t *wish, size_t size);
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreferenceOpaque_t *wish, int attribute,
                                                    const void *value, size_t bytes);
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, const cublasLtMatmulDescOpaque_t *product, const cublasLtMatrixLayoutOpaque_t *a,
    const cublasLtMatrixLayoutOpaque_t *b, const cublasLtMatrixLayoutOpaque_t *c, const cublasLtMatrixLayoutOpaque_t *d,
    const cublasLtMatmulPreferenceOpaque_t *wish, int wanted, cublasLtMatmulHeuristicResult_t *choices, int *found);

/* d = alpha * transposed a * b + beta * c */
cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, const cublasLtMatmulDescOpaque_t *product, const void *alpha,
                              const void *a, const cublasLtMatrixLayoutOpaque_t *a_layout, const void *b,
                              const cublasLtMatrixLayoutOpaque_t *b_layout, const void *beta, const void *c,
                              const cublasLtMatrixLayoutOpaque_t *c_layout, void *d,
                              const cublasLtMatrixLayoutOpaque_t *d_layout, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream);

#endif
