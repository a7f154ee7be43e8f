/* A stand-in for cuBLASLt: one kind of product, in plain loops. It is as strict as the fastest real algorithms are, so
 * it wants every column of every matrix aligned to 16 bytes. */
#include "stream.h"

#include <cublasLt.h>
#include <stdlib.h>
#include <string.h>

typedef cublasLtMatrixLayoutOpaque_t layout;

typedef struct {
    const char *name;
    const void *data;
    layout layout;
    uint32_t alignment; /* of its start */
} matrix;

typedef struct {
    matrix a, b, c, d;
    float alpha, beta;
} product;

enum { COLUMN_ALIGNMENT = 16, DEFAULT_ALIGNMENT = 256 };

static cublasStatus_t valid_if(bool holds) { return holds ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE; }

static cublasStatus_t set_field(void *field, size_t field_bytes, const void *value, size_t bytes) {
    if (bytes == field_bytes) memcpy(field, value, bytes);
    return valid_if(bytes == field_bytes);
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    *handle = malloc(1);
    return valid_if(*handle);
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDescOpaque_t *product, size_t size,
                                               cublasComputeType_t compute, cudaDataType scale) {
    product->transpose_a = CUBLAS_OP_N;
    return valid_if(size == sizeof *product && compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDescOpaque_t *product, int attribute, const void *value,
                                              size_t bytes) {
    if (attribute != CUBLASLT_MATMUL_DESC_TRANSA) return CUBLAS_STATUS_NOT_SUPPORTED;
    return set_field(&product->transpose_a, sizeof product->transpose_a, value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(layout *l, size_t size, cudaDataType type, uint64_t rows,
                                                 uint64_t cols, int64_t pitch) {
    *l = (layout){.type = type, .rows = rows, .cols = cols, .pitch = pitch};
    return valid_if(size == sizeof *l && rows > 0 && cols > 0 && pitch >= (int64_t)rows);
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreferenceOpaque_t *wish, size_t size) {
    *wish = (cublasLtMatmulPreferenceOpaque_t){.c_alignment = DEFAULT_ALIGNMENT, .d_alignment = DEFAULT_ALIGNMENT};
    return valid_if(size == sizeof *wish);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreferenceOpaque_t *wish, int attribute,
                                                    const void *value, size_t bytes) {
    switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return set_field(&wish->workspace_bytes, 8, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return set_field(&wish->c_alignment, 4, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return set_field(&wish->d_alignment, 4, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return valid_if(bytes == 4);
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
    }
}

static size_t value_bytes(const layout *l) { return l->type == CUDA_R_32F ? 4 : 2; }
static size_t column_bytes(const layout *l) { return (size_t)l->pitch * value_bytes(l); }

static bool is_supported(const cublasLtMatmulDescOpaque_t *p, const layout *a, const layout *b, const layout *c,
                         const layout *d) {
    bool shapes = p->transpose_a == CUBLAS_OP_T && a->rows == b->rows && d->rows == a->cols && d->cols == b->cols &&
                  c->rows == d->rows && c->cols == d->cols;
    bool types = a->type == b->type && a->type != CUDA_R_32F && c->type == d->type &&
                 (d->type == CUDA_R_32F || (d->type == CUDA_R_16BF && a->type == CUDA_R_16BF));
    size_t pitches = column_bytes(a) | column_bytes(b) | column_bytes(c) | column_bytes(d);
    return shapes && types && pitches % COLUMN_ALIGNMENT == 0;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, const cublasLtMatmulDescOpaque_t *product,
                                              const layout *a, const layout *b, const layout *c, const layout *d,
                                              const cublasLtMatmulPreferenceOpaque_t *wish, int wanted,
                                              cublasLtMatmulHeuristicResult_t *choices, int *found) {
    *found = wanted > 0 && is_supported(product, a, b, c, d);
    if (*found) choices->algo = *wish;
    return valid_if(handle);
}

static cudaError_t check_matrix(const matrix *m) {
    size_t bytes = (m->layout.cols - 1) * column_bytes(&m->layout) + m->layout.rows * value_bytes(&m->layout);
    const emu_allocation *a = emu_find_allocation(m->data);
    if (!a || !emu_holds(a, m->data, bytes))
        return emu_error("cuBLASLt: out of bounds: the %zu bytes of matrix %s are not in one allocation", bytes,
                         m->name);
    if ((uintptr_t)m->data % m->alignment)
        return emu_error("cuBLASLt: matrix %s is not aligned to %u bytes", m->name, m->alignment);
    return cudaSuccess;
}

static void read_column(float *to, const matrix *m, size_t column) {
    const void *from = (const uint8_t *)m->data + column * column_bytes(&m->layout);
    for (size_t i = 0; i < m->layout.rows; i++)
        to[i] = m->layout.type == CUDA_R_32F   ? ((const float *)from)[i]
                : m->layout.type == CUDA_R_16F ? emu_halves[((const uint16_t *)from)[i]]
                                               : emu_bfloat_to_float(((const uint16_t *)from)[i]);
}

static void write_column(const matrix *m, size_t column, const float *from) {
    void *to = (uint8_t *)m->data + column * column_bytes(&m->layout);
    if (m->layout.type == CUDA_R_32F) {
        memcpy(to, from, m->layout.rows * sizeof *from);
        return;
    }
    for (size_t i = 0; i < m->layout.rows; i++) ((uint16_t *)to)[i] = (uint16_t)emu_pack_bfloat2(from[i], 0);
}

/* Eight sums side by side, which the compiler can keep in vectors. */
static float dot(const float *a, const float *b, size_t count) {
    float sums[8] = {0}, sum = 0;
    size_t k = 0;
    for (; k + 8 <= count; k += 8)
        for (size_t i = 0; i < 8; i++) sums[i] += a[k + i] * b[k + i];
    for (; k < count; k++) sum += a[k] * b[k];
    for (size_t i = 0; i < 8; i++) sum += sums[i];
    return sum;
}

static cudaError_t multiply(const void *params) {
    const product *p = params;
    const matrix *all[] = {&p->a, &p->b, &p->c, &p->d};
    for (size_t i = 0; i < 4; i++) {
        cudaError_t error = check_matrix(all[i]);
        if (error) return error;
    }
    size_t depth = p->a.layout.rows, rows = p->d.layout.rows;
    float *a = malloc(sizeof(float) * (rows * depth + depth + rows));
    if (!a) return cudaErrorMemoryAllocation;
    float *b = a + rows * depth, *d = b + depth;
    emu_halves_init();
    for (size_t row = 0; row < rows; row++) read_column(a + row * depth, &p->a, row);
    for (size_t column = 0; column < p->d.layout.cols; column++) {
        read_column(b, &p->b, column);
        if (p->beta != 0) read_column(d, &p->c, column);
        for (size_t row = 0; row < rows; row++)
            d[row] = p->alpha * dot(a + row * depth, b, depth) + (p->beta != 0 ? p->beta * d[row] : 0);
        write_column(&p->d, column, d);
    }
    free(a);
    return cudaSuccess;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, const cublasLtMatmulDescOpaque_t *description, const void *alpha,
                              const void *a, const layout *a_layout, const void *b, const layout *b_layout,
                              const void *beta, const void *c, const layout *c_layout, void *d, const layout *d_layout,
                              const cublasLtMatmulAlgo_t *algo, void *workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
    if (!handle || !workspace || workspace_bytes < algo->workspace_bytes ||
        !is_supported(description, a_layout, b_layout, c_layout, d_layout))
        return CUBLAS_STATUS_INVALID_VALUE;
    product p = {.a = {.name = "a", .data = a, .layout = *a_layout, .alignment = DEFAULT_ALIGNMENT},
                 .b = {.name = "b", .data = b, .layout = *b_layout, .alignment = DEFAULT_ALIGNMENT},
                 .c = {.name = "c", .data = c, .layout = *c_layout, .alignment = algo->c_alignment},
                 .d = {.name = "d", .data = d, .layout = *d_layout, .alignment = algo->d_alignment},
                 .alpha = *(const float *)alpha,
                 .beta = *(const float *)beta};
    emu_lock();
    cudaError_t error = emu_unlock(emu_submit_call(multiply, &p, sizeof p, stream));
    return error ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}
