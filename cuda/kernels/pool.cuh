// Pool: the mean, or the maximum, of a run of rows.
//
// A block takes POOL_COLS columns of one result. Its warps take the run's rows in turn, and the first then puts their
// parts together, in order.
#pragma once

#include "common.cuh"

constexpr int POOL_WARPS = 8;
constexpr int POOL_COLS = 4 * 32;
constexpr size_t POOL_SHARED_BYTES = POOL_WARPS * 32 * sizeof(float4);

struct PoolParams {
    uint64_t *stamp;
    float *out;                  // [results][cols]
    const float *x;              // [rows][cols]
    const int32_t *first, *last; // [results]
    int rows, cols;
    int blocks_across;
    int64_t blocks;
    bool takes_largest;
};

// Unlike fmaxf, it keeps a NaN.
WEFT_DEVICE float larger(float a, float b) { return a > b || isnan(a) ? a : b; }

WEFT_DEVICE float4 pooled(const PoolParams &p, float4 a, float4 b) {
    if (!p.takes_largest) return add4(a, b);
    return make_float4(larger(a.x, b.x), larger(a.y, b.y), larger(a.z, b.z), larger(a.w, b.w));
}

WEFT_DEVICE float4 all_four(float value) { return make_float4(value, value, value, value); }

WEFT_DEVICE void pool_columns(const PoolParams &p, int64_t result, int col) {
    int first = p.first[result], last = p.last[result];
    bool in_range = (unsigned)first < (unsigned)p.rows && (unsigned)last < (unsigned)p.rows;
    int count = in_range ? last + 1 - first : 0;
    float4 part = all_four(p.takes_largest ? -INFINITY : 0);
    WEFT_UNROLL_BY(4)
    for (int i = threadIdx.x / 32; i < count; i += POOL_WARPS)
        part = pooled(p, part, load4(p.x + (int64_t)(first + i) * p.cols, col, p.cols));
    float4 *parts = (float4 *)shared_memory();
    parts[threadIdx.x] = part;
    __syncthreads();
    if (threadIdx.x >= 32) return;

    for (int warp = 1; warp < POOL_WARPS; warp++) part = pooled(p, part, parts[32 * warp + threadIdx.x]);
    if (count <= 0)
        part = all_four(in_range ? 0 : NAN);
    else if (!p.takes_largest)
        part = scale4(part, 1 / (float)count);
    store4(p.out + result * p.cols, col, p.cols, part);
}

static __global__ void __launch_bounds__(32 * POOL_WARPS) pool_rows(const __grid_constant__ PoolParams p) {
    release_then_await(p.stamp);
    for (int64_t block = blockIdx.x; block < p.blocks; block += gridDim.x) {
        pool_columns(p, block / p.blocks_across, (int)(block % p.blocks_across) * POOL_COLS + 4 * lane_index());
        __syncthreads(); // the next turn reuses the shared memory
    }
}
