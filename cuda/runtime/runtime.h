/* The inside of the library: what the entry points in the .cu files share with the C runtime. */
#ifndef WEFT_RUNTIME_H
#define WEFT_RUNTIME_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

#include "../cuda_backend.h"

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#define WRT_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))
#else
#define WRT_PRINTF(at)
#endif

#define WRT_MAX_DIM ((int64_t)1 << 30)
#define WRT_ANY (-1)      /* accepts whatever size a dimension has */
#define WRT_TILE_ROWS 128 /* rows in a piece of a longer span */
#define WRT_COUNTERS 4096 /* in wrt_context.counters */
#define WRT_MAX_HEADS 4096

static inline int64_t wrt_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t wrt_round_up(int64_t a, int64_t b) { return wrt_ceil_div(a, b) * b; }
static inline int64_t wrt_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t wrt_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* ---- Objects ---- */

typedef enum { WRT_TENSOR, WRT_READBACK, WRT_WEIGHT, WRT_CACHE, WRT_BATCH, WRT_GRAPH } wrt_kind;

typedef struct {
    void *data;
    size_t bytes;
} wrt_memory;

/* The head of everything that a handle names. */
typedef struct wrt_object {
    uint64_t id;
    wrt_kind kind;
    wrt_memory memory;                    /* on the GPU; freed with the object */
    void (*release)(struct wrt_object *); /* frees the rest; may be NULL */
} wrt_object;

typedef struct {
    wrt_object object;
    weft_dtype dtype;
    int64_t rows, cols;
    int32_t *written;    /* I32 only: what the host wrote, and 0 where an op has written since */
    int32_t least, most; /* no value of `written` is outside these, so that a replay seldom has to look */
} wrt_tensor;

/* A weight as kernels see it. formats.cuh defines the layouts. */
typedef struct {
    const uint8_t *data;
    int32_t layout;
    int32_t rows, cols;
    int32_t slabs, slab_cols, slab_bytes; /* of each tile of 16 rows */
    float prescale;                       /* the power of two that brings an F32 weight into float16's range */
} wrt_matrix;

typedef struct {
    wrt_object object;
    wrt_matrix matrix;
} wrt_weight;

/* float16 [page][kv head][key, value][position][padded_dim] */
typedef struct {
    wrt_object object;
    int64_t pages;
    int32_t kv_heads, head_dim, padded_dim;
} wrt_cache;

/* A one-row span, or up to WRT_TILE_ROWS rows of a longer one. rows is 0 in padding. */
typedef struct {
    int32_t first_row, rows, start;
    int32_t page_table; /* where the sequence's pages begin, counted in words from the start of the batch */
} wrt_piece;

typedef struct {
    int32_t spans, singles, rows;
} wrt_batch_shape;

/* On the GPU: the one-row pieces, then wrt_batch_tiles() longer ones, then the page tables. */
typedef struct {
    wrt_object object;
    int32_t max_spans, max_rows, max_pages;
    wrt_batch_shape shape;
    int32_t last_page;
    int32_t *words; /* where the contents are put together */
} wrt_batch;

/* Enough longer pieces for any batch of this shape, so that a recorded launch fits the next one too. */
static inline int32_t wrt_batch_tiles(wrt_batch_shape shape) {
    int32_t longer = shape.spans - shape.singles;
    return (shape.rows - shape.singles - longer) / WRT_TILE_ROWS + longer;
}

/* ---- Devices ---- */

typedef struct wrt_graph wrt_graph;
typedef struct wrt_blas wrt_blas;

/* Two pinned halves: the host fills one while the GPU may still be reading the other. */
typedef struct {
    uint8_t *data;
    cudaEvent_t drained[2];
    int half;
    size_t used;
} wrt_staging;

typedef struct {
    wrt_object *object;
    uint32_t generation;
} wrt_slot;

/* Bounds on working space and on grids. Work past one goes in pieces, or another way. */
typedef struct {
    int64_t pass_bytes;      /* for the rows of a matmul that are worked on together */
    int64_t expansion_bytes; /* for a matmul's weights in 16 bits */
    int64_t upload_bytes;    /* of a weight on its way to being packed */
    int64_t strided_blocks;  /* in the grid of a kernel that strides over its work */
} wrt_limits;

typedef struct {
    uint64_t id;
    int gpu;
    cudaStream_t stream;
    char name[256];
    int capability, sms;
    size_t shared_limit;          /* for one block */
    bool overlap, hopper, cublas; /* dependent launch, wgmma and cuBLASLt may be used */
    wrt_limits limits;
    weft_stats stats;

    wrt_slot *slots;
    size_t slot_count;
    uint64_t closes; /* how many objects have been closed, so that a replay can skip looking */

    wrt_staging staging;
    wrt_memory scratch;
    wrt_memory graph_scratch[48]; /* each at least twice the one before; graphs may point into any */
    int graph_scratch_count, graph_count;
    wrt_memory counters; /* zero between kernels */
    wrt_graph *recording;
    wrt_blas *blas;
} wrt_context;

/* ---- Calls ----
 *
 * An entry point is wrt_begin, a list of steps, and wrt_end. The call keeps its first failure; after it, every step
 * does nothing and returns NULL, false or zeros. */

typedef struct {
    const char *name;
    wrt_context *context; /* locked; NULL if the device could not be had */
    weft_status status;
} wrt_call;

/* Only an op may be called while the device records. */
typedef enum { WRT_OP, WRT_NOT_OP } wrt_role;

wrt_call wrt_begin(const char *name, weft_device device, wrt_role role);
weft_status wrt_end(wrt_call *call);
static inline bool wrt_ok(const wrt_call *call) { return call->status == WEFT_OK; }

void wrt_fail(wrt_call *call, weft_status status, const char *format, ...) WRT_PRINTF(3);
/* Fails the call as INVALID unless `holds`. Like the next two, it returns whether all is still well. */
#define WRT_REQUIRE(call, holds, ...)                                                                                  \
    (wrt_ok(call) && ((holds) || (wrt_fail(call, WEFT_ERROR_INVALID, __VA_ARGS__), false)))
#define WRT_CUDA(call, action) (wrt_ok(call) && wrt_cuda_result(call, action))
/* Checks the pointer to a struct that starts with its size. */
#define WRT_SIZED(call, p)                                                                                             \
    (WRT_REQUIRE(call, (p) != NULL, #p " is NULL") &&                                                                  \
     WRT_REQUIRE(call, (p)->size == sizeof *(p), #p "->size is %zu; want %zu", (p)->size, sizeof *(p)))
bool wrt_cuda_result(wrt_call *call, cudaError_t error);

/* ---- Memory (memory.c) ---- */

/* Zeroed host memory. */
void *wrt_host_allocate(wrt_call *call, size_t bytes);
bool wrt_allocate(wrt_call *call, wrt_memory *memory, double bytes);
bool wrt_zero(wrt_call *call, wrt_memory memory);
void wrt_free(wrt_context *context, wrt_memory *memory);
/* Working space for the kernels of this op, aligned to 256 bytes. Ask once an op: a second call may move it. */
uint8_t *wrt_scratch(wrt_call *call, size_t bytes);
/* Queues a copy to the GPU, through pinned memory. */
bool wrt_upload(wrt_call *call, void *to, const void *from, size_t bytes);
bool wrt_memory_open(wrt_call *call);
void wrt_memory_close(wrt_context *context);
void wrt_free_graph_scratch(wrt_context *context);

/* ---- Handles (object.c) ---- */

/* Makes a zeroed object of `size` bytes, which wrt_publish then hands out. */
void *wrt_object_new(wrt_call *call, wrt_kind kind, size_t size);
/* Ends the call. On success it stores the object's handle; otherwise it destroys the object, if there is one. */
weft_status wrt_publish(wrt_call *call, void *object, uint64_t *id);
/* Looks a handle up. A graph being recorded remembers that it depends on the object. */
void *wrt_find(wrt_call *call, wrt_kind kind, const char *argument, uint64_t id);
void wrt_destroy(wrt_context *context, wrt_object *object);
/* The whole of a close function. */
weft_status wrt_close(const char *name, weft_device device, wrt_kind kind, const char *argument, uint64_t id);

/* ---- Arguments (tensor.c, check.c) ---- */

/* A checked tensor argument. All zero if it was left out, or wrong. */
typedef struct {
    const char *argument;
    wrt_tensor *tensor;
    void *data;
    int64_t first_row, rows, cols;
} wrt_view;

typedef struct {
    const float *weight; /* NULL if the norm is off */
    float eps;
} wrt_norm;

typedef struct {
    const float *freqs;
    int32_t pairs; /* 0 if the rotation is off */
    int32_t interleaved;
    float scale;
} wrt_rope;

const char *wrt_dtype_name(weft_dtype dtype);
bool wrt_check_shape(wrt_call *call, int64_t rows, int64_t cols);
wrt_view wrt_any_tensor(wrt_call *call, const char *argument, weft_tensor t);
wrt_view wrt_tensor_arg(wrt_call *call, const char *argument, weft_tensor t, weft_dtype dtype, int64_t rows,
                        int64_t cols);
/* An F32 argument that may be left out. */
wrt_view wrt_optional_arg(wrt_call *call, const char *argument, weft_tensor t, int64_t rows, int64_t cols);
wrt_matrix wrt_weight_arg(wrt_call *call, const char *argument, weft_weight w, int64_t rows, int64_t cols);
wrt_norm wrt_norm_arg(wrt_call *call, const char *argument, weft_norm norm, int64_t width, wrt_view *weight);
wrt_rope wrt_rope_arg(wrt_call *call, weft_rope rope, int64_t head_dim, wrt_view *freqs);
/* Returns a finite value, or `otherwise` in place of 0. */
float wrt_scale_arg(wrt_call *call, const char *argument, float value, float otherwise);
bool wrt_activation_arg(wrt_call *call, weft_activation activation);
bool wrt_apart(wrt_call *call, wrt_view out, wrt_view in);
bool wrt_same_or_apart(wrt_call *call, wrt_view out, wrt_view in);

/* ---- What can change between replays (guard.c) ----
 *
 * Each of these acts now or, while recording, before every replay. */

typedef struct {
    enum { WRT_GUARD_INDICES, WRT_GUARD_COMPUTED, WRT_GUARD_BATCH } kind;
    wrt_view view;
    int64_t lowest, limit;
    const wrt_batch *batch;
    wrt_batch_shape shape;
} wrt_guard;

/* Notes the values that the host has written to an I32 tensor. */
void wrt_note_written(wrt_view view, const void *values);
/* Requires that what the host wrote to an I32 tensor is from lowest (0 or less) to limit - 1. */
bool wrt_guard_indices(wrt_call *call, wrt_view indices, int64_t lowest, int64_t limit);
/* Notes that the op writes an I32 tensor. Call it once all the op's checks have passed. */
bool wrt_guard_computed(wrt_call *call, wrt_view indices);
/* Requires that the batch keeps its shape and names only pages below `pages`. */
bool wrt_guard_batch(wrt_call *call, const wrt_batch *batch, int64_t pages);
bool wrt_guard_run(wrt_call *call, const wrt_guard *guard);

/* ---- Recording (graph.c) ---- */

void wrt_record_use(wrt_call *call, const wrt_object *object);
void wrt_record_guard(wrt_call *call, const wrt_guard *guard);
/* Counts a launch. In a timed graph it returns where the kernel should note its start; otherwise NULL. */
uint64_t *wrt_note_launch(wrt_call *call, const char *kernel);
/* In a timed graph, charges the time from here to the next kernel to `name`. */
void wrt_mark(wrt_call *call, const char *name);
bool wrt_recording_here(const wrt_context *context);
void wrt_abandon_recording(wrt_context *context);

/* ---- cuBLASLt (blas.c) ---- */

/* out[m][n] = sum over k of x[m][k] * weight[n][k], plus residual[m][n]. Pitches count values. */
typedef struct {
    weft_dtype operands, result; /* F16 or BF16; F32 or BF16 */
    int64_t m, n, k;
    int64_t x_pitch, out_pitch; /* the weight's pitch is k */
} wrt_blas_shape;

/* Whether cuBLASLt can be used. The first call tries to load it. */
bool wrt_blas_ready(wrt_call *call);
/* residual may be NULL or out. All pointers are aligned to 16 bytes. */
bool wrt_blas_multiply(wrt_call *call, wrt_blas_shape shape, const void *x, const void *weight, const void *residual,
                       void *out);
void wrt_blas_close(wrt_context *context);

/* ---- Defined beside the kernels (cuda_kernels.cu) ---- */

/* Launches a kernel that only notes its start. */
void wrt_launch_nothing(wrt_call *call, const char *name);
/* Runs a small kernel that reports the architecture it was compiled for, and sets what the context may use. */
void wrt_probe_kernels(wrt_call *call);
const char *wrt_compiler_version(void);

#ifdef __cplusplus
}
#endif

#endif
