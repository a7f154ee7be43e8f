// The stages around a matmul of many rows: x to 16 bits, weights to 16 bits, and raw sums to the result.
#pragma once

#include "matmul.cuh"

// ---- x ----

enum { NARROW_MAX_THREADS = 1024, NARROW_HELD = 4 };

struct NarrowParams {
    uint64_t *stamp;
    const float *x;
    int cols, pitch;
    wrt_norm norm;
    uint16_t *halves, *bfloats; // either may be null
    float *inverses;            // of each row's range; with no halves, rows are not scaled
};

// Loads 4 * NARROW_HELD values a thread from column `first` on, times the norm's weight, and adds to the sum of
// squares.
template <bool WHOLE>
WEFT_DEVICE void load_weighted(const NarrowParams &p, int first, float4 *held, float *squares) {
    const float *x = p.x + (int64_t)blockIdx.x * p.cols;
    float4 weights[NARROW_HELD];
    WEFT_UNROLL
    for (int i = 0; i < NARROW_HELD; i++) {
        int k = first + 4 * (i * blockDim.x + threadIdx.x);
        held[i] = make_float4(0, 0, 0, 0), weights[i] = make_float4(1, 1, 1, 1);
        if (k < p.cols) held[i] = WHOLE ? *(const float4 *)(x + k) : load4(x, k, p.cols);
        if (k < p.cols && p.norm.weight)
            weights[i] = WHOLE ? *(const float4 *)(p.norm.weight + k) : load4(p.norm.weight, k, p.cols);
    }
    WEFT_UNROLL
    for (int i = 0; i < NARROW_HELD; i++) {
        *squares += squares4(held[i]);
        held[i] = mul4(held[i], weights[i]);
    }
}

// A block a row. A row that fits the block's registers is read once. With WHOLE, rows are known to be aligned.
template <bool WHOLE>
static __global__ void __launch_bounds__(NARROW_MAX_THREADS) narrow_rows(const NarrowParams p) {
    if (WHOLE && p.norm.weight && blockIdx.x == 0 && threadIdx.x == 0) prefetch_l2(p.norm.weight, 4 * p.cols);
    release_then_await(p.stamp);
    int stride = 4 * NARROW_HELD * blockDim.x, last = (p.pitch - 1) / stride * stride;
    float4 held[NARROW_HELD];
    float scale = 1, squares = 0, largest = 0;
    WEFT_NO_UNROLL
    for (int first = 0; first <= last; first += stride) {
        load_weighted<WHOLE>(p, first, held, &squares);
        WEFT_UNROLL
        for (int i = 0; i < NARROW_HELD; i++) largest = fmaxf(largest, largest4(held[i]));
    }
    if (p.norm.weight || p.halves) {
        uint32_t top = warp_max_bits(__float_as_uint(largest));
        float2 all = from_each_warp(make_float2(warp_sum(squares), __uint_as_float(top)), (float2 *)shared_memory());
        scale = p.norm.weight ? inverse_rms(warp_sum(all.x), p.cols, p.norm.eps) : 1;
        Range range = fit_range(__uint_as_float(warp_max_bits(__float_as_uint(all.y))));
        if (p.halves && threadIdx.x == 0) p.inverses[blockIdx.x] = range.inverse * scale;
        scale = p.halves ? range.scale : scale;
    }
    WEFT_NO_UNROLL
    for (int first = last; first >= 0; first -= stride) {
        if (first != last) load_weighted<WHOLE>(p, first, held, &squares);
        WEFT_UNROLL
        for (int i = 0; i < NARROW_HELD; i++) {
            int k = first + 4 * (i * blockDim.x + threadIdx.x);
            int64_t at = (int64_t)blockIdx.x * p.pitch + k;
            if (k < p.pitch && p.halves) *(uint2 *)(p.halves + at) = narrow4(scale4(held[i], scale), false);
            if (k < p.pitch && p.bfloats) *(uint2 *)(p.bfloats + at) = narrow4(scale4(held[i], scale), true);
        }
    }
}

static void launch_narrow(wrt_call *call, const NarrowParams &p, int rows) {
    bool whole = p.cols % 4 == 0 && aligned16(p.x) && aligned16(p.norm.weight);
    int threads = (int)wrt_min(wrt_round_up(wrt_ceil_div(p.pitch, 4 * NARROW_HELD), 32), NARROW_MAX_THREADS);
    launch(call, "narrow_rows", whole ? narrow_rows<true> : narrow_rows<false>, dim3(rows), threads,
           32 * sizeof(float2), p);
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
    typename Format::Share share = load_slab<Format>(p.weight, slab_address(p.weight, tile, slab));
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

enum { FINISH_THREADS = 256, MAX_SPLITS = 8 };

struct FinishParams {
    uint64_t *stamp;
    Product m;
    RawSums raw;
    const float *inverses; // of each row's range, or null
    float factors[3];
    int row_blocks; // blocks to a row
};

template <bool BFLOAT, int SPLITS>
WEFT_DEVICE float4 raw_sum(const FinishParams &p, int part, int row, int n) {
    int64_t at = (int64_t)row * p.raw.pitch + p.raw.first_col[part] + n;
    float inverse = p.inverses ? p.inverses[row] : 1;
    float4 sum = make_float4(0, 0, 0, 0);
    if constexpr (BFLOAT) {
        uint2 v = *(const uint2 *)((const uint16_t *)p.raw.data + at);
        sum = make_float4(bfloat_first(v.x), bfloat_second(v.x), bfloat_first(v.y), bfloat_second(v.y));
    } else {
        float4 terms[SPLITS] = {};
        WEFT_UNROLL
        for (int i = 0; i < SPLITS; i++)
            if (i == 0 || i < p.raw.splits)
                terms[i] = *(const float4 *)((const float *)p.raw.data + (int64_t)i * p.m.rows * p.raw.pitch + at);
        WEFT_UNROLL
        for (int i = 0; i < SPLITS; i++) sum = add4(sum, terms[i]);
    }
    return scale4(sum, inverse * p.factors[part]);
}

// A thread takes 4 columns of one row. SPLITS is at least raw.splits, so that all its loads are in flight together.
template <bool BFLOAT, int SPLITS>
static __global__ void __launch_bounds__(FINISH_THREADS) finish_sums(const __grid_constant__ FinishParams p) {
    int row = blockIdx.x / p.row_blocks, n = (blockIdx.x % p.row_blocks * FINISH_THREADS + threadIdx.x) * 4, output = 0;
    while (output + 1 < output_count(p.m) && n >= p.raw.first_col[output + 1]) output++;
    n -= p.raw.first_col[output];
    const Part &part = p.m.parts[output];
    int cols = part.weight.rows;
    release_then_await(p.stamp);
    if (n >= cols) return;
    float4 residual = p.m.residual ? load4(p.m.residual + (int64_t)row * cols, n, cols) : make_float4(0, 0, 0, 0);
    float4 value = raw_sum<BFLOAT, SPLITS>(p, output, row, n);
    float4 gate = SPLITS == 1 ? raw_sum<BFLOAT, 1>(p, p.m.gated ? 1 : output, row, n) : value;
    if (part.bias) value = add4(value, load4(part.bias, n, cols));
    if (p.m.gated)
        value = mul4(value, activate4(SPLITS == 1 ? gate : raw_sum<BFLOAT, SPLITS>(p, 1, row, n), p.m.activation));
    store4(part.out + (int64_t)row * cols, n, cols, add4(value, residual));
}
