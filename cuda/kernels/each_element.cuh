// The grid and the loop of a kernel in which a thread takes one value at a time.
#pragma once

#include "common.cuh"

constexpr int ELEMENTWISE_THREADS = 256;

static inline auto elementwise_grid(int64_t count) { return strided_grid(wrt_ceil_div(count, ELEMENTWISE_THREADS)); }

// The threads of the whole grid take turns over i, from 0 to count - 1.
#define FOR_EACH_ELEMENT(i, count)                                                                                     \
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += (int64_t)gridDim.x * blockDim.x)
