// The first stage of a matmul of many rows: x through the norm, and into 16-bit floats.
//
// A block takes one row, and goes over it twice: once for its sum of squares and its largest value, and once to convert
// it. Each time it takes a segment of the row at once, of which a thread holds NARROW_HELD float4 in registers. The
// second pass runs backwards, so a row of one segment is read only once.
#pragma once

#include "matmul.cuh"

constexpr int NARROW_MAX_THREADS = 1024;
constexpr int NARROW_HELD = 4;

struct NarrowParams {
    uint64_t *stamp;
    const float *x; // [row][cols]
    int cols, pitch;
    // Block (r, i) converts row r of x. With places, the result goes to row places[r * gridDim.y + i], and not to row
    // r.
    const int32_t *places;
    wrt_norm norm;
    uint16_t *halves;  // [row][pitch], or null
    uint16_t *bfloats; // likewise
    // With halves, rows are scaled by their Range in place of the norm's factor, and this gets what then brings their
    // sums back: the inverse of the one times the other. bfloat16 alone needs no Range.
    float *inverses; // [row]
};

// The first column of a thread's i-th float4 in the segment that starts at `first`.
WEFT_DEVICE int held_col(int first, int i) { return first + 4 * (i * blockDim.x + threadIdx.x); }

// Loads a thread's part of a segment, times the norm's weight. It adds the squares of x itself to *squares.
template <bool ALIGNED>
WEFT_DEVICE void load_segment(const NarrowParams &p, int first, float4 *held, float *squares) {
    const float *x = p.x + (int64_t)blockIdx.x * p.cols;
    float4 weights[NARROW_HELD];
    WEFT_UNROLL
    for (int i = 0; i < NARROW_HELD; i++) {
        int col = held_col(first, i);
        held[i] = zeros4();
        weights[i] = make_float4(1, 1, 1, 1);
        if (col < p.cols) held[i] = ALIGNED ? *(const float4 *)(x + col) : load4(x, col, p.cols);
        if (col < p.cols && p.norm.weight)
            weights[i] = ALIGNED ? *(const float4 *)(p.norm.weight + col) : load4(p.norm.weight, col, p.cols);
    }
    WEFT_UNROLL
    for (int i = 0; i < NARROW_HELD; i++) {
        *squares += squares4(held[i]);
        held[i] = mul4(held[i], weights[i]);
    }
}

// From each thread's sum of squares and largest value, the factor by which to multiply the row.
WEFT_DEVICE float row_scale(const NarrowParams &p, int place, float squares, float largest) {
    float warp_largest = warp_max_magnitude(largest);
    float2 of_warps = from_each_warp(make_float2(warp_sum(squares), warp_largest), (float2 *)shared_memory());
    float norm_factor = p.norm.weight ? inverse_rms(warp_sum(of_warps.x), p.cols, p.norm.eps) : 1;
    Range range = fit_range(warp_max_magnitude(of_warps.y));
    if (p.halves && threadIdx.x == 0) p.inverses[place] = range.inverse * norm_factor;
    return p.halves ? range.scale : norm_factor;
}

// With ALIGNED, every row and the norm's weight are known to be whole, aligned float4.
template <bool ALIGNED>
static __global__ void __launch_bounds__(NARROW_MAX_THREADS) narrow_rows(const NarrowParams p) {
    if (ALIGNED && p.norm.weight && blockIdx.x == 0 && threadIdx.x == 0) prefetch_l2(p.norm.weight, 4 * p.cols);
    release_then_await(p.stamp);
    int place = p.places ? p.places[blockIdx.x * gridDim.y + blockIdx.y] : (int)blockIdx.x;
    int segment_cols = 4 * NARROW_HELD * blockDim.x;
    int last_segment = (p.pitch - 1) / segment_cols * segment_cols;
    float4 held[NARROW_HELD];
    float squares = 0;
    float largest = 0;
    WEFT_NO_UNROLL
    for (int first = 0; first <= last_segment; first += segment_cols) {
        load_segment<ALIGNED>(p, first, held, &squares);
        WEFT_UNROLL
        for (int i = 0; i < NARROW_HELD; i++) largest = fmaxf(largest, largest4(held[i]));
    }
    float scale = p.norm.weight || p.halves ? row_scale(p, place, squares, largest) : 1;
    WEFT_NO_UNROLL
    for (int first = last_segment; first >= 0; first -= segment_cols) {
        if (first != last_segment) load_segment<ALIGNED>(p, first, held, &squares);
        WEFT_UNROLL
        for (int i = 0; i < NARROW_HELD; i++) {
            int col = held_col(first, i);
            int64_t at = (int64_t)place * p.pitch + col;
            if (col < p.pitch && p.halves) *(uint2 *)(p.halves + at) = narrow4(scale4(held[i], scale), false);
            if (col < p.pitch && p.bfloats) *(uint2 *)(p.bfloats + at) = narrow4(scale4(held[i], scale), true);
        }
    }
}

// Launches it. Only cuda_matmul_staged.cu compiles the kernel.
void wrt_launch_narrow(wrt_call *call, const NarrowParams &p, dim3 grid);
