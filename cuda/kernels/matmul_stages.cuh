// The stages around a matmul of many rows: x to 16 bits, weights to 16 bits, and raw sums to the result.
#pragma once

#include "matmul.cuh"

// ---- x ----

enum { NARROW_THREADS = 512 };

struct NarrowParams {
    uint64_t *stamp;
    const float *x;
    int cols, pitch;
    wrt_norm norm;
    uint16_t *halves, *bfloats; // either may be null
    float *inverses;            // of each row's range; with no halves, rows are not scaled
};

// A block a row. The second pass finds the row in L1.
static __global__ void __launch_bounds__(NARROW_THREADS) narrow_rows(const NarrowParams p) {
    release_then_await(p.stamp);
    const float *x = p.x + (int64_t)blockIdx.x * p.cols;
    float scale = 1;
    if (p.norm.weight || p.halves) {
        float squares = 0, largest = 0;
        WEFT_UNROLL_BY(4)
        for (int k = 4 * threadIdx.x; k < p.cols; k += 4 * NARROW_THREADS) {
            float4 v = load4(x, k, p.cols);
            squares += squares4(v);
            largest = fmaxf(largest, largest4(p.norm.weight ? mul4(v, load4(p.norm.weight, k, p.cols)) : v));
        }
        float2 all = from_each_warp(make_float2(warp_sum(squares), warp_max(largest)), (float2 *)shared_memory());
        scale = p.norm.weight ? inverse_rms(warp_sum(all.x), p.cols, p.norm.eps) : 1;
        Range range = fit_range(warp_max(all.y));
        if (p.halves && threadIdx.x == 0) p.inverses[blockIdx.x] = range.inverse * scale;
        scale = p.halves ? range.scale : scale;
    }
    WEFT_UNROLL_BY(4)
    for (int k = 4 * threadIdx.x; k < p.pitch; k += 4 * NARROW_THREADS) {
        float4 v = load4(x, k, p.cols);
        v = scale4(p.norm.weight ? mul4(v, load4(p.norm.weight, k, p.cols)) : v, scale);
        int64_t at = (int64_t)blockIdx.x * p.pitch + k;
        if (p.halves) *(uint2 *)(p.halves + at) = narrow4(v, false);
        if (p.bfloats) *(uint2 *)(p.bfloats + at) = narrow4(v, true);
    }
}

// ---- Weights ----

enum { EXPAND_WARPS = 8 };

struct ExpandParams {
    uint64_t *stamp;
    wrt_matrix weight;
    uint16_t *to; // bfloat16, row-major, as wide as the weight's slabs
};

WEFT_DEVICE uint4 widen_to_bfloat(const uint32_t halves[4], float factor) {
    uint32_t out[4];
    WEFT_UNROLL
    for (int j = 0; j < 4; j++)
        out[j] = pack_bfloat2(factor * half_to_float((uint16_t)halves[j]),
                              factor * half_to_float((uint16_t)(halves[j] >> 16)));
    return make_uint4(out[0], out[1], out[2], out[3]);
}

template <class Format>
WEFT_DEVICE void expand_slab(const ExpandParams &p, int tile, int slab) {
    typename Format::Share share = Format::load(p.weight, slab_address(p.weight, tile, slab));
    int64_t pitch = (int64_t)p.weight.slabs * Format::COLS;
    uint16_t *to = p.to + (tile * 16 + lane_index() / 4) * pitch + slab * Format::COLS + lane_index() % 4 * 8;
    float factor = Format::QUANTISED ? 1 : __frcp_rn(p.weight.prescale);
    WEFT_UNROLL
    for (int step = 0; step < Format::COLS / 32; step++) {
        StepWeights w = decode_step<Format>(share, step);
        *(uint4 *)(to + step * 32) = widen_to_bfloat(w.low, factor);
        *(uint4 *)(to + step * 32 + 8 * pitch) = widen_to_bfloat(w.high, factor);
    }
}

// A warp a slab.
static __global__ void __launch_bounds__(32 * EXPAND_WARPS) expand_weight(const ExpandParams p) {
    release_then_await(p.stamp);
    int item = blockIdx.x * EXPAND_WARPS + warp_index(), tile = item / p.weight.slabs;
    if (tile >= tile_count(p.weight)) return;
    switch (p.weight.layout) {
#define X(id, ...)                                                                                                     \
    case id: expand_slab<__VA_ARGS__>(p, tile, item % p.weight.slabs); break;
        X(WEFT_F32, Floats<WEFT_F32>)
        FOR_EACH_QUANTISED_FORMAT(X)
#undef X
    }
}

// ---- Results ----

// Sums as [split][row][column]. The parts lie side by side, each padded to whole tiles.
struct RawSums {
    void *data;
    bool bfloat; // instead of float32
    int splits, pitch;
    int first_col[3];
};

enum { FINISH_THREADS = 256 };

struct FinishParams {
    uint64_t *stamp;
    Product m;
    RawSums raw;
    const float *inverses; // of each row's range, or null
    float factors[3];
    int row_blocks; // blocks to a row
};

WEFT_DEVICE float4 raw_sum(const FinishParams &p, int part, int row, int n) {
    int64_t at = (int64_t)row * p.raw.pitch + p.raw.first_col[part] + n;
    float4 sum = make_float4(0, 0, 0, 0);
    if (p.raw.bfloat) {
        uint2 v = *(const uint2 *)((const uint16_t *)p.raw.data + at);
        sum = make_float4(bfloat_first(v.x), bfloat_second(v.x), bfloat_first(v.y), bfloat_second(v.y));
    } else {
        WEFT_UNROLL_BY(4)
        for (int split = 0; split < p.raw.splits; split++)
            sum =
                add4(sum, *(const float4 *)((const float *)p.raw.data + (int64_t)split * p.m.rows * p.raw.pitch + at));
    }
    return scale4(sum, p.inverses ? p.inverses[row] * p.factors[part] : p.factors[part]);
}

// A thread takes 4 columns of one row.
static __global__ void __launch_bounds__(FINISH_THREADS) finish_sums(const __grid_constant__ FinishParams p) {
    release_then_await(p.stamp);
    int row = blockIdx.x / p.row_blocks, n = (blockIdx.x % p.row_blocks * FINISH_THREADS + threadIdx.x) * 4, output = 0;
    while (output + 1 < output_count(p.m) && n >= p.raw.first_col[output + 1]) output++;
    n -= p.raw.first_col[output];
    const Part &part = p.m.parts[output];
    int cols = part.weight.rows;
    if (n >= cols) return;
    float4 residual = p.m.residual ? load4(p.m.residual + (int64_t)row * cols, n, cols) : make_float4(0, 0, 0, 0);
    float4 value = raw_sum(p, output, row, n);
    if (part.bias) value = add4(value, load4(part.bias, n, cols));
    if (p.m.gated) value = mul4(value, activate4(raw_sum(p, 1, row, n), p.m.activation));
    store4(part.out + (int64_t)row * cols, n, cols, add4(value, residual));
}
