/* Matmuls by cuBLASLt, which is opened at run time so that a program needs only the driver. */
#ifndef WEFT_RUNTIME_BLAS_H
#define WEFT_RUNTIME_BLAS_H

#include "error.h"

/* out[m][n] = sum over k of x[m][k] * weight[n][k], plus residual[m][n]. A pitch is the number of values from one row
 * to the next. */
typedef struct {
    weft_dtype operands; /* of x and the weight: F16 or BF16 */
    weft_dtype result;   /* of out and the residual: F32 or BF16 */
    int64_t m, n, k;
    int64_t x_pitch, out_pitch; /* the weight's pitch is k */
} wrt_blas_shape;

/* Whether cuBLASLt can be used. The first call tries to load it. */
bool wrt_blas_ready(wrt_call *call);
/* residual may be NULL or out. All pointers are aligned to 16 bytes. */
bool wrt_blas_multiply(wrt_call *call, wrt_blas_shape shape, const void *x, const void *weight, const void *residual,
                       void *out);
void wrt_blas_close(wrt_context *context);

#endif
