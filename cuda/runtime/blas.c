/* cuBLASLt, opened at run time so that a binary needs only the driver. */
#include "runtime.h"

#include <cublasLt.h>
#include <stdlib.h>
#include <string.h>

#include "platform.h"

#define TEXT_OF(x) #x
#define EXPANDED(x) TEXT_OF(x)
#define MAJOR EXPANDED(CUBLAS_VER_MAJOR)

#define FUNCTIONS(X)                                                                                                   \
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
#define X(name) __typeof__(cublasLt##name) *(name);
    FUNCTIONS(X)
#undef X
    cublasLtHandle_t handle;
    wrt_memory workspace;
};

#ifdef WEFT_EMULATOR

/* The stand-in is linked in. Only the emulated H100 gets it, so that the smaller card tests our own kernels. */
static bool find_functions(const wrt_context *context, wrt_blas *blas) {
#define X(name) blas->name = cublasLt##name;
    FUNCTIONS(X)
#undef X
    return context->capability >= 90;
}

#else

/* The library is never unloaded: it registers kernels and exit handlers with the driver. */
static void *open_library(void) {
#ifdef _WIN32
    return wrt_library_open("cublasLt64_" MAJOR ".dll");
#else
    void *library = wrt_library_open("libcublasLt.so." MAJOR);
    return library ? library : wrt_library_open("/usr/local/cuda/lib64/libcublasLt.so." MAJOR);
#endif
}

static bool find_function(void *library, const char *name, void *pointer) {
    void *symbol = wrt_library_symbol(library, name);
    memcpy(pointer, (const void *)&symbol, sizeof symbol);
    return symbol != NULL;
}

static bool find_functions(const wrt_context *context, wrt_blas *blas) {
    (void)context;
    void *library = open_library();
#define X(name) &&find_function(library, "cublasLt" #name, (void *)&blas->name)
    return library FUNCTIONS(X);
#undef X
}

#endif

bool wrt_blas_ready(wrt_call *call) {
    wrt_context *context = call->context;
    if (context->blas || !context->cublas) return context->cublas;
    wrt_blas *blas = wrt_host_allocate(call, sizeof *blas);
    if (!blas || !wrt_allocate(call, &blas->workspace, WORKSPACE_BYTES)) {
        free(blas);
        return false;
    }
    context->blas = blas;
    context->cublas = find_functions(context, blas) && blas->Create(&blas->handle) == CUBLAS_STATUS_SUCCESS;
    return context->cublas;
}

static cudaDataType data_type(weft_dtype dtype) {
    return dtype == WEFT_F32 ? CUDA_R_32F : dtype == WEFT_F16 ? CUDA_R_16F : CUDA_R_16BF;
}

static bool succeeded(wrt_call *call, cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS)
        wrt_fail(call, WEFT_ERROR_DEVICE, "cuBLASLt failed with status %d; WEFT_CUDA_CUBLAS=0 does without it", status);
    return wrt_ok(call);
}

/* cuBLASLt is column-major, so it computes the transpose: out' (n x m) = weight (n x k) * x' (k x m). */
typedef struct {
    cublasLtMatmulDescOpaque_t product;
    cublasLtMatrixLayoutOpaque_t weight, x, out;
    cublasLtMatmulHeuristicResult_t choice;
} plan;

static bool make_plan(wrt_call *call, wrt_blas_shape s, plan *p) {
    const wrt_blas *b = call->context->blas;
    const cudaDataType in = data_type(s.operands);
    const cublasOperation_t transpose = CUBLAS_OP_T;
    const uint64_t workspace = WORKSPACE_BYTES;
    const uint32_t reduction = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE; /* float32, in a fixed order */
    const uint32_t alignment = 16;
    cublasLtMatmulPreferenceOpaque_t wish;
    int found = 0;
    (void)(succeeded(call,
                     b->MatmulDescInit_internal(&p->product, sizeof p->product, CUBLAS_COMPUTE_32F, CUDA_R_32F)) &&
           succeeded(call, b->MatmulDescSetAttribute(&p->product, CUBLASLT_MATMUL_DESC_TRANSA, &transpose, 4)) &&
           succeeded(call, b->MatrixLayoutInit_internal(&p->weight, sizeof p->weight, in, s.k, s.n, s.k)) &&
           succeeded(call, b->MatrixLayoutInit_internal(&p->x, sizeof p->x, in, s.k, s.m, s.x_pitch)) &&
           succeeded(call, b->MatrixLayoutInit_internal(&p->out, sizeof p->out, data_type(s.result), s.n, s.m,
                                                        s.out_pitch)) &&
           succeeded(call, b->MatmulPreferenceInit_internal(&wish, sizeof wish)) &&
           succeeded(call,
                     b->MatmulPreferenceSetAttribute(&wish, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, 8)) &&
           succeeded(call, b->MatmulPreferenceSetAttribute(&wish, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                                           &reduction, 4)) &&
           succeeded(call, b->MatmulPreferenceSetAttribute(&wish, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                                                           &alignment, 4)) &&
           succeeded(call, b->MatmulPreferenceSetAttribute(&wish, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
                                                           &alignment, 4)) &&
           succeeded(call, b->MatmulAlgoGetHeuristic(b->handle, &p->product, &p->weight, &p->x, &p->out, &p->out, &wish,
                                                     1, &p->choice, &found)));
    return succeeded(call, found ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED);
}

bool wrt_blas_multiply(wrt_call *call, wrt_blas_shape shape, const void *x, const void *weight, const void *residual,
                       void *out) {
    wrt_mark(call, "cublaslt");
    plan p;
    if (!wrt_ok(call) || !make_plan(call, shape, &p)) return false;
    const wrt_blas *b = call->context->blas;
    const float one = 1, beta = residual ? 1 : 0;
    call->context->stats.launches += !call->context->recording;
    return succeeded(call, b->Matmul(b->handle, &p.product, &one, weight, &p.weight, x, &p.x, &beta,
                                     residual ? residual : out, &p.out, out, &p.out, &p.choice.algo, b->workspace.data,
                                     WORKSPACE_BYTES, call->context->stream));
}

void wrt_blas_close(wrt_context *context) {
    if (!context->blas) return;
    if (context->blas->handle) (void)context->blas->Destroy(context->blas->handle);
    wrt_free(context, &context->blas->workspace);
    free(context->blas);
}
