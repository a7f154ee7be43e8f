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
    float prescale;      /* the power of two that brings a weight with a wider range into float16's range */
    float largest_norm;  /* of a row; 0 if it has not been measured */
    int8_t boost;        /* see kernels/formats/boost.cuh; 0 if it has none */
    bool has_row_scales; /* it is FP8, and all the blocks of a row have the same scale */
    bool fp8_products;   /* x may be rounded to e4m3 */
} wrt_matrix;

typedef struct {
    wrt_object object;
    wrt_matrix matrix;
} wrt_weight;

#endif
