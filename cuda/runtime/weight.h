/* Weights. Kernels repack them at upload, so their entry points are in cuda_weights.cu. */
#ifndef WEFT_RUNTIME_WEIGHT_H
#define WEFT_RUNTIME_WEIGHT_H

#include "object.h"

/* A weight as kernels see it: tiles of 16 rows, each cut along its columns into slabs. */
typedef struct {
    const uint8_t *data;
    int32_t layout; /* one of those that kernels/formats.cuh defines */
    int32_t rows, cols;
    int32_t slabs; /* in a tile */
    int32_t slab_cols, slab_bytes;
    float prescale; /* the power of two that brings a weight with a wider range into float16's range */
} wrt_matrix;

typedef struct {
    wrt_object object;
    wrt_matrix matrix;
} wrt_weight;

#endif
