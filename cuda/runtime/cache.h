/* Paged caches of keys and values. */
#ifndef WEFT_RUNTIME_CACHE_H
#define WEFT_RUNTIME_CACHE_H

#include "object.h"

#define WRT_MAX_HEADS 4096

/* Its memory is whole pages, each laid out as kernels/attention_cache.cuh or attention_cache_fp8.cuh says. */
typedef struct {
    wrt_object object;
    int64_t pages;
    int32_t kv_heads, head_dim;
    int32_t padded_dim; /* head_dim, rounded up to a width that the kernels are compiled for */
    bool fp8;
} wrt_cache;

#endif
