// The logits of a mixture's routers, in float32 throughout, since a rounding could change a row's experts.
// experts.cuh has the terms.
//
// A block takes ROWS rows of x and EXPERTS rows of a router, and its threads share out the columns, four at a time.
// blockIdx.y says which experts, the shared one's block coming last, and blockIdx.x which rows.
#pragma once

#include "experts.cuh"

constexpr int ROUTER_WARPS = 8;
constexpr int ROUTER_THREADS = 32 * ROUTER_WARPS;

struct RouterParams {
    uint64_t *stamp;
    Mixture m;
    Logits logits;
    int routed_blocks;
};

template <int ROWS, int EXPERTS>
struct RouterSums {
    float products[ROWS * EXPERTS];
    float squares[ROWS];
};

// Keys order as their floats do. A NaN gets some key too, so that every row has a route.
WEFT_DEVICE uint32_t order_key(float value) {
    uint32_t bits = __float_as_uint(value + 0.0f); // the addition makes the two zeros one
    return max(bits >> 31 ? ~bits : bits | 1u << 31, 1u);
}

// Past the last row or expert, that one stands in. The loads of TURNS turns are in flight together. With ALIGNED, every
// row is known to be whole, aligned float4.
template <int ROWS, int EXPERTS, int TURNS, bool ALIGNED>
WEFT_DEVICE RouterSums<ROWS, EXPERTS> own_sums(const Mixture &m, const FeedForward &f, int first_row,
                                               int first_expert) {
    RouterSums<ROWS, EXPERTS> sums = {};
    WEFT_NO_UNROLL
    for (int first = 4 * threadIdx.x; first < m.cols; first += TURNS * 4 * ROUTER_THREADS) {
        float4 norm[TURNS], weights[TURNS][EXPERTS], x[TURNS][ROWS];
        WEFT_UNROLL
        for (int turn = 0; turn < TURNS; turn++) {
            int col = first + turn * 4 * ROUTER_THREADS;
            auto load = [&](const float *rows, int row) {
                const float *from = rows + (int64_t)row * m.cols;
                if (col >= m.cols) return zeros4();
                return ALIGNED ? *(const float4 *)(from + col) : load4(from, col, m.cols);
            };
            norm[turn] = f.router_norm.weight ? load(f.router_norm.weight, 0) : make_float4(1, 1, 1, 1);
            WEFT_UNROLL
            for (int e = 0; e < EXPERTS; e++) weights[turn][e] = load(f.router, min(first_expert + e, f.count - 1));
            WEFT_UNROLL
            for (int r = 0; r < ROWS; r++) x[turn][r] = load(m.x, min(first_row + r, m.rows - 1));
        }
        WEFT_UNROLL
        for (int i = 0; i < TURNS * ROWS; i++) {
            int turn = i / ROWS;
            int r = i % ROWS;
            float4 weighted = mul4(x[turn][r], norm[turn]);
            WEFT_UNROLL
            for (int e = 0; e < EXPERTS; e++) sums.products[r * EXPERTS + e] += dot4(weighted, weights[turn][e]);
            sums.squares[r] += dot4(x[turn][r], x[turn][r]);
        }
    }
    return sums;
}

// Stores the warp_sum of each of COUNT values, a power of two. In each round a lane keeps half of its values and trades
// the rest, so this takes about one shuffle for each value, and not five. The additions are the same.
template <int COUNT, int LANES = 32>
WEFT_DEVICE void store_warp_sums(float *to, float *values) {
    if constexpr (COUNT == 1) {
        float sum = warp_sum<LANES>(values[0]);
        if (lane_index() % LANES == 0) *to = sum;
    } else {
        bool upper = lane_index() & LANES / 2;
        WEFT_UNROLL
        for (int i = 0; i < COUNT / 2; i++) {
            float kept = upper ? values[COUNT / 2 + i] : values[i];
            float traded = upper ? values[i] : values[COUNT / 2 + i];
            values[i] = kept + __shfl_xor_sync(ALL_LANES, traded, LANES / 2);
        }
        store_warp_sums<COUNT / 2, LANES / 2>(to + (upper ? COUNT / 2 : 0), values);
    }
}

template <int ROWS, int EXPERTS, int TURNS>
static __global__ void __launch_bounds__(ROUTER_THREADS) route_logits(const __grid_constant__ RouterParams p) {
    const Mixture &m = p.m;
    int kind = (int)blockIdx.y < p.routed_blocks ? ROUTED : SHARED;
    const FeedForward &f = m.kinds[kind];
    int first_row = blockIdx.x * ROWS;
    int first_expert = kind == ROUTED ? blockIdx.y * EXPERTS : 0;
    bool aligned = m.cols % 4 == 0 && aligned16(m.x) && aligned16(f.router) && aligned16(f.router_norm.weight);
    if (aligned && threadIdx.x == 0 && blockIdx.x == 0) {
        prefetch_l2(f.router + (int64_t)first_expert * m.cols, 4 * m.cols * min(EXPERTS, f.count - first_expert));
        if (first_expert == 0 && f.router_norm.weight) prefetch_l2(f.router_norm.weight, 4 * m.cols);
    }
    release_then_await(p.stamp);

    // The first threads each finish one logit.
    int r = threadIdx.x / EXPERTS;
    int expert = first_expert + threadIdx.x % EXPERTS;
    bool finishes = r < ROWS && first_row + r < m.rows && expert < f.count;
    float bias = finishes && f.router_bias ? f.router_bias[expert] : 0;
    float choice_bias = finishes && m.choice_bias ? m.choice_bias[expert] : 0;

    RouterSums<ROWS, EXPERTS> own = aligned ? own_sums<ROWS, EXPERTS, TURNS, true>(m, f, first_row, first_expert)
                                            : own_sums<ROWS, EXPERTS, TURNS, false>(m, f, first_row, first_expert);
    RouterSums<ROWS, EXPERTS> *of_warps = (RouterSums<ROWS, EXPERTS> *)shared_memory();
    store_warp_sums<ROWS * EXPERTS>(of_warps[threadIdx.x / 32].products, own.products);
    store_warp_sums<ROWS>(of_warps[threadIdx.x / 32].squares, own.squares);
    __syncthreads();
    if (!finishes) return;

    float sum = 0;
    float squares = 0;
    WEFT_UNROLL
    for (int warp = 0; warp < ROUTER_WARPS; warp++) {
        sum += of_warps[warp].products[threadIdx.x];
        squares += of_warps[warp].squares[r];
    }
    if (f.router_norm.weight) sum = __fmul_rn(sum, inverse_rms(squares, m.cols, f.router_norm.eps));
    int column = kind == ROUTED ? expert : m.kinds[ROUTED].count;
    int64_t at = (int64_t)(first_row + r) * p.logits.pitch + column;
    float logit = sum + bias;
    p.logits.values[at] = logit;
    p.logits.keys[at] = order_key(m.choice_bias ? sigmoid(logit) + choice_bias : logit);
}
