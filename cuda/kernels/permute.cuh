// Putting the columns of x in another order, after an optional norm. A block takes one row.
#pragma once

#include "common.cuh"

constexpr int PERMUTE_MAX_THREADS = 1024;

struct PermuteParams {
    uint64_t *stamp;
    float *out;           // [block][out_cols]
    const float *x;       // [block][cols]
    const int32_t *order; // [out_cols]
    wrt_norm norm;
    int cols, out_cols;
};

static __global__ void __launch_bounds__(PERMUTE_MAX_THREADS) permute_columns(const PermuteParams p) {
    release_then_await(p.stamp);
    const float *x = p.x + (int64_t)blockIdx.x * p.cols;
    float factor = 1;
    if (p.norm.weight) {
        float squares = 0;
        for (int col = 4 * threadIdx.x; col < p.cols; col += 4 * blockDim.x) squares += squares4(load4(x, col, p.cols));
        float of_warps = from_each_warp(warp_sum(squares), (float *)shared_memory());
        factor = inverse_rms(warp_sum(of_warps), p.cols, p.norm.eps);
    }
    // A value's load waits for that of its index, so a thread has four of each in flight.
    for (int first = 4 * threadIdx.x; first < p.out_cols; first += 4 * blockDim.x) {
        float values[4];
        WEFT_UNROLL
        for (int i = 0; i < 4; i++) {
            int col = p.order[min(first + i, p.out_cols - 1)];
            bool valid = col >= 0 && col < p.cols;
            values[i] = valid ? x[col] * factor : NAN;
            if (valid && p.norm.weight) values[i] *= p.norm.weight[col];
        }
        float4 four = make_float4(values[0], values[1], values[2], values[3]);
        store4(p.out + (int64_t)blockIdx.x * p.out_cols, first, p.out_cols, four);
    }
}
