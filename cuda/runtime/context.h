/* The state of an open device. It is read and written only with the device locked. */
#ifndef WEFT_RUNTIME_CONTEXT_H
#define WEFT_RUNTIME_CONTEXT_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

#include "../cuda_backend.h"

#define WRT_COUNTERS 4096 /* the uint32_t values in wrt_context.counters */

/* Each of these belongs to a later layer. */
typedef struct wrt_slot wrt_slot;
typedef struct wrt_recording wrt_recording;
typedef struct wrt_blas wrt_blas;

/* An allocation on the GPU. */
typedef struct {
    void *data;
    size_t bytes;
} wrt_memory;

/* Pinned host memory that uploads pass through. The host fills one half while the GPU reads the other. */
typedef struct {
    uint8_t *data;
    cudaEvent_t drained[2]; /* for each half: the GPU has read all that was put in it */
    int half;               /* the one being filled */
    size_t used;            /* bytes of that half */
} wrt_staging;

/* Bounds on working space and on grids. Work that would exceed one is done in several passes, or by another kernel. */
typedef struct {
    int64_t pass_bytes;      /* for the rows of a matmul that are worked on together */
    int64_t expansion_bytes; /* for a matmul's weights in 16 bits */
    int64_t upload_bytes;    /* of a weight on its way to being packed */
    int64_t delta_bytes;     /* for the chunks of a delta net that are worked on together */
    int64_t strided_blocks;  /* in the grid of a kernel that strides over its work */
    int grid_height;         /* the blocks along y */
} wrt_limits;

/* What weft_device_stats reports. */
typedef struct {
    int64_t bytes_written, bytes_read;
    int64_t launches, replays;
    int64_t memory_in_use;
} wrt_stats;

typedef struct {
    uint64_t id; /* of the weft_device */
    int gpu;
    cudaStream_t stream;
    char name[256];
    int capability;      /* 90 for sm_90 */
    int sms;             /* streaming multiprocessors */
    size_t shared_limit; /* the most bytes of shared memory for one block */
    bool integrated;     /* the GPU shares the host's memory */
    bool overlap;        /* dependent launch may be used */
    bool hopper;         /* wgmma may be used */
    bool cublas;         /* cuBLASLt may be used */
    bool invariant;      /* a row's result may not depend on the other rows */
    wrt_limits limits;
    wrt_stats stats;

    wrt_slot *slots; /* the table of handles */
    size_t slot_count;
    uint64_t closes; /* how many objects have been closed so far */

    wrt_staging staging;
    wrt_memory scratch; /* working space for ops that are not being recorded */
    /* Working space for recorded ops, and for all ops of a rank. Each allocation is at least twice the one before, so
     * 48 exceed any GPU. */
    wrt_memory graph_scratch[48];
    int graph_scratch_count;
    int graph_count;          /* open graphs */
    wrt_memory counters;      /* count a kernel's finished blocks; each kernel leaves them zero */
    wrt_recording *recording; /* NULL unless a graph is being recorded */
    wrt_blas *blas;           /* NULL until cuBLASLt is first wanted */

    int shared_groups; /* open groups of more than one rank */
    bool closing;      /* the handle is closed, and a thread will free the rest once the stream is idle */
} wrt_context;

#endif
