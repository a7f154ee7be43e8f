#include "blas.h"

#include <cublasLt.h>
#include <stdlib.h>

#include "dtypes.h"
#include "graph.h"
#include "memory.h"
#include "platform.h"

/* The functions that we call, without their prefix cublasLt. The header's own ...Init functions are inline wrappers of
 * those that end in _internal, and would make the linker ask for the library. */
#define FOR_EACH_FUNCTION(X)                                                                                           \
    X(Create)                                                                                                          \
    X(Destroy)                                                                                                         \
    X(Matmul)                                                                                                          \
    X(MatmulAlgoGetHeuristic)                                                                                          \
    X(MatmulDescInit_internal)                                                                                         \
    X(MatmulDescSetAttribute)                                                                                          \
    X(MatmulPreferenceInit_internal)                                                                                   \
    X(MatmulPreferenceSetAttribute)                                                                                    \
    X(MatrixLayoutInit_internal)

enum { WORKSPACE_BYTES = 32 << 20 };

struct wrt_blas {
#define DECLARE_POINTER(name) __typeof__(cublasLt##name) *(name);
    FOR_EACH_FUNCTION(DECLARE_POINTER)
    cublasLtHandle_t handle;
    wrt_memory workspace;
};

/* ---- Loading ---- */

#ifdef WEFT_EMULATOR

/* The emulator's stand-in for cuBLASLt is linked in. Only the emulated H100 gets it, so that the smaller card tests
 * our own kernels. */
static bool find_functions(const wrt_context *context, wrt_blas *blas) {
#define LINK(name) blas->name = cublasLt##name;
    FOR_EACH_FUNCTION(LINK)
    return context->capability >= 90;
}

#else

#define QUOTE(text) #text
#define QUOTE_VALUE_OF(macro) QUOTE(macro)
#define MAJOR_VERSION QUOTE_VALUE_OF(CUBLAS_VER_MAJOR)

/* The library is never unloaded: it registers kernels and exit handlers with the driver. */
static void *open_library(void) {
#ifdef _WIN32
    return wrt_library_open("cublasLt64_" MAJOR_VERSION ".dll");
#else
    void *library = wrt_library_open("libcublasLt.so." MAJOR_VERSION);
    if (library) return library;
    return wrt_library_open("/usr/local/cuda/lib64/libcublasLt.so." MAJOR_VERSION);
#endif
}

static bool find_functions(const wrt_context *context, wrt_blas *blas) {
    (void)context;
    void *library = open_library();
    if (!library) return false;
#define FIND(name)                                                                                                     \
    if (!wrt_library_function(library, "cublasLt" #name, (void *)&blas->name)) return false;
    FOR_EACH_FUNCTION(FIND)
    return true;
}

#endif

bool wrt_blas_ready(wrt_call *call) {
    wrt_context *context = call->context;
    if (!context->cublas) return false; /* turned off, or an earlier call could not load it */
    if (context->blas) return true;

    wrt_blas *blas = wrt_host_allocate(call, sizeof *blas);
    if (!blas) return false;
    if (!wrt_allocate(call, &blas->workspace, WORKSPACE_BYTES)) {
        free(blas);
        return false;
    }
    context->blas = blas;
    context->cublas = find_functions(context, blas) && blas->Create(&blas->handle) == CUBLAS_STATUS_SUCCESS;
    return context->cublas;
}

void wrt_blas_close(wrt_context *context) {
    wrt_blas *blas = context->blas;
    if (!blas) return;
    if (blas->handle) (void)blas->Destroy(blas->handle);
    wrt_free(context, &blas->workspace);
    free(blas);
}

/* ---- Multiplying ---- */

static bool succeeded(wrt_call *call, cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS)
        wrt_fail(call, WEFT_ERROR_DEVICE, "cuBLASLt failed with status %d; WEFT_CUDA_CUBLAS=0 does without it", status);
    return wrt_ok(call);
}

/* What WRT_CUDA is to a CUDA function. */
#define CUBLAS(call, action) (wrt_ok(call) && succeeded(call, action))

/* cuBLASLt is column-major, so it sees each of our matrices transposed. It computes
 * out' (n x m) = weight (n x k) * x' (k x m), for which it has to transpose the weight back. */
typedef struct {
    cublasLtMatmulDescOpaque_t product;
    cublasLtMatrixLayoutOpaque_t weight, x, out;
    cublasLtMatmulHeuristicResult_t choice;
} matmul_plan;

static void describe_product(wrt_call *call, cublasLtMatmulDescOpaque_t *product) {
    const wrt_blas *blas = call->context->blas;
    const cublasOperation_t transpose = CUBLAS_OP_T;
    (void)CUBLAS(call, blas->MatmulDescInit_internal(product, sizeof *product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    (void)CUBLAS(call,
                 blas->MatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_TRANSA, &transpose, sizeof transpose));
}

/* Describes a row-major matrix of ours as its column-major transpose. */
static void describe_matrix(wrt_call *call, cublasLtMatrixLayoutOpaque_t *layout, weft_dtype dtype, int64_t rows,
                            int64_t cols, int64_t pitch) {
    cudaDataType type;
    switch (dtype) {
    case WEFT_F32: type = CUDA_R_32F; break;
    case WEFT_F16: type = CUDA_R_16F; break;
    case WEFT_BF16: type = CUDA_R_16BF; break;
    default: wrt_fail(call, WEFT_ERROR_INVALID, "cuBLASLt cannot multiply %s", wrt_dtype_name(dtype)); return;
    }
    const wrt_blas *blas = call->context->blas;
    (void)CUBLAS(call, blas->MatrixLayoutInit_internal(layout, sizeof *layout, type, cols, rows, pitch));
}

static void prefer(wrt_call *call, cublasLtMatmulPreferenceOpaque_t *preferences,
                   cublasLtMatmulPreferenceAttributes_t attribute, const void *value, size_t bytes) {
    (void)CUBLAS(call, call->context->blas->MatmulPreferenceSetAttribute(preferences, attribute, value, bytes));
}

static void choose_algorithm(wrt_call *call, matmul_plan *plan) {
    const wrt_blas *blas = call->context->blas;
    const uint64_t workspace = WORKSPACE_BYTES;
    const uint32_t reduction = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE; /* in float32, and in a fixed order */
    const uint32_t alignment = 16;
    cublasLtMatmulPreferenceOpaque_t preferences;
    (void)CUBLAS(call, blas->MatmulPreferenceInit_internal(&preferences, sizeof preferences));
    prefer(call, &preferences, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof workspace);
    prefer(call, &preferences, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reduction, sizeof reduction);
    prefer(call, &preferences, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, &alignment, sizeof alignment);
    prefer(call, &preferences, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, &alignment, sizeof alignment);

    const int wanted = 1;
    int found = 0;
    (void)CUBLAS(call, blas->MatmulAlgoGetHeuristic(blas->handle, &plan->product, &plan->weight, &plan->x, &plan->out,
                                                    &plan->out, &preferences, wanted, &plan->choice, &found));
    if (found == 0) succeeded(call, CUBLAS_STATUS_NOT_SUPPORTED);
}

bool wrt_blas_multiply(wrt_call *call, wrt_blas_shape shape, const void *x, const void *weight, const void *residual,
                       void *out) {
    wrt_mark(call, "cublaslt");
    if (!wrt_ok(call)) return false;
    matmul_plan plan;
    describe_product(call, &plan.product);
    describe_matrix(call, &plan.weight, shape.operands, shape.n, shape.k, shape.k);
    describe_matrix(call, &plan.x, shape.operands, shape.m, shape.k, shape.x_pitch);
    describe_matrix(call, &plan.out, shape.result, shape.m, shape.n, shape.out_pitch);
    choose_algorithm(call, &plan);
    if (!wrt_ok(call)) return false;

    /* out = alpha * product + beta * addend */
    const float alpha = 1;
    const float beta = residual ? 1 : 0;
    const void *addend = residual ? residual : out;
    wrt_context *context = call->context;
    const wrt_blas *blas = context->blas;
    if (!context->recording) context->stats.launches++;
    return CUBLAS(call, blas->Matmul(blas->handle, &plan.product, &alpha, weight, &plan.weight, x, &plan.x, &beta,
                                     addend, &plan.out, out, &plan.out, &plan.choice.algo, blas->workspace.data,
                                     WORKSPACE_BYTES, context->stream));
}
