// The small kernels of a mixture of experts for many rows. The products are matmul_tiled's. experts.cuh has further
// terms.
//
// clang-format off
//   pair    a row and one of its choices of one kind, numbered row * active + choice
//   place   a pair's row in the sorted matrices. An expert's pairs lie together, from the start of a block of
//           matmul_tiled's rows, so that each block has one expert. The rest of its last block holds anything.
//
//   route_logits -> choose_routes -> place_pairs
//   for each kind:  narrow_rows -> matmul_tiled (gate, up) -> activate_pairs -> narrow_rows -> matmul_tiled (down)
//   add_pairs
// clang-format on
//
// The order of an expert's pairs is left to the atomics, and has no bearing on their sums. The shared expert's pairs
// need no sorting: their places are their rows.
#pragma once

#include "experts_choose.cuh"

// ---- choose_routes: a block of one warp takes a row ----

struct RoutesParams {
    uint64_t *stamp;
    Mixture m;
    Logits logits;
    Choice *routes; // [row][choice]
};

static __global__ void __launch_bounds__(32) choose_routes(const __grid_constant__ RoutesParams p) {
    const FeedForward &routed = p.m.kinds[ROUTED];
    int64_t at = (int64_t)blockIdx.x * p.logits.pitch;
    release_then_await(p.stamp);
    int *chosen = (int *)shared_memory();
    choose_experts(p.logits.keys + at, routed.count, routed.active, chosen);
    __syncwarp();
    write_route(p.m, p.logits.values + at, chosen, p.routes + (int64_t)blockIdx.x * choice_count(p.m));
}

// ---- place_pairs: one block sorts the routed pairs by counting ----

struct PlacesParams {
    uint64_t *stamp;
    const Choice *routes; // [row][choices]
    int pairs, active, choices;
    int block_rows, blocks;
    int32_t *places;        // [pair]
    int32_t *block_experts; // [blocks]; -1 past the last that has pairs
};

struct PlacesShared {
    uint32_t next[MAX_EXPERTS]; // how many pairs an expert has, and later its next free place
    int exchange[32];
};

WEFT_DEVICE int expert_of_pair(const PlacesParams &p, int pair) {
    return p.routes[(int64_t)(pair / p.active) * p.choices + pair % p.active].expert;
}

// It has a thread for every expert that there could be.
static __global__ void __launch_bounds__(MAX_EXPERTS) place_pairs(const PlacesParams p) {
    PlacesShared *shared = (PlacesShared *)shared_memory();
    int expert = threadIdx.x;
    shared->next[expert] = 0;
    release_then_await(p.stamp);
    __syncthreads();
    for (int pair = threadIdx.x; pair < p.pairs; pair += MAX_EXPERTS)
        atomicAdd(&shared->next[expert_of_pair(p, pair)], 1u);
    __syncthreads();

    int own_blocks = ((int)shared->next[expert] + p.block_rows - 1) / p.block_rows;
    int in_warp = warp_prefix(own_blocks);
    int of_warps = from_each_warp(__shfl_sync(ALL_LANES, in_warp, 31), shared->exchange);
    int first_block = warp_sum(lane_index() < warp_index() ? of_warps : 0) + in_warp - own_blocks;
    int used_blocks = warp_sum(of_warps);
    shared->next[expert] = first_block * p.block_rows;
    for (int i = 0; i < own_blocks; i++) p.block_experts[first_block + i] = expert;
    for (int block = used_blocks + threadIdx.x; block < p.blocks; block += MAX_EXPERTS) p.block_experts[block] = -1;
    __syncthreads();

    for (int pair = threadIdx.x; pair < p.pairs; pair += MAX_EXPERTS)
        p.places[pair] = (int32_t)atomicAdd(&shared->next[expert_of_pair(p, pair)], 1u);
}

// ---- The endings of the products: a block takes a pair or a row ----

constexpr int PAIR_THREADS = 256;

// What matmul_tiled has left for one kind of expert.
struct PairSums {
    const float *sums; // [place][pitch]
    int pitch;
    const float *inverses; // [place]: what narrow_rows left to be multiplied in, or null
    const int32_t *places; // [pair], or null if they are the pairs' own numbers
};

// A pair's sums, and the factor that they lack apart from their weight's prescale.
struct PairRow {
    const float *sums;
    float scale;
};

WEFT_DEVICE PairRow find_pair(const PairSums &from, int64_t pair) {
    int64_t place = from.places ? from.places[pair] : pair;
    PairRow row;
    row.sums = from.sums + place * from.pitch;
    row.scale = from.inverses ? from.inverses[place] : 1;
    return row;
}

struct ActivateParams {
    uint64_t *stamp;
    FeedForward f;
    const Choice *routes; // from the first choice of this kind in the first row
    int choices;          // of a row, of both kinds
    PairSums from;        // the gate's sums fill the first half of a row, and the up product's the second
    float *inner;         // [pair][width]
};

static __global__ void __launch_bounds__(PAIR_THREADS) activate_pairs(const __grid_constant__ ActivateParams p) {
    const FeedForward &f = p.f;
    int width = f.gate.rows;
    int64_t pair = blockIdx.x;
    release_then_await(p.stamp);
    int expert = p.routes[(int64_t)(blockIdx.x / f.active) * p.choices + blockIdx.x % f.active].expert;
    PairRow row = find_pair(p.from, pair);
    float gate_scale = __fdividef(row.scale, f.gate.prescale);
    float up_scale = __fdividef(row.scale, f.up.prescale);
    for (int i = threadIdx.x; i < width; i += PAIR_THREADS) {
        float gate = row.sums[i] * gate_scale + expert_bias(f.gate_bias, expert, width, i);
        float up = row.sums[p.from.pitch / 2 + i] * up_scale + expert_bias(f.up_bias, expert, width, i);
        p.inner[pair * width + i] = inner_value(f, gate, up);
    }
}

struct AddPairsParams {
    uint64_t *stamp;
    Mixture m;
    const Choice *routes; // [row][choice]
    PairSums from[2];     // for each kind
};

// The sum of one kind's terms, for one output of the block's row.
WEFT_DEVICE float add_choices(const AddPairsParams &p, int kind, int output) {
    const FeedForward &f = p.m.kinds[kind];
    const Choice *route =
        p.routes + (int64_t)blockIdx.x * choice_count(p.m) + (kind == SHARED ? p.m.kinds[ROUTED].active : 0);
    float sum = 0;
    WEFT_UNROLL_BY(4)
    for (int i = 0; i < f.active; i++) {
        PairRow row = find_pair(p.from[kind], (int64_t)blockIdx.x * f.active + i);
        float result = row.sums[output] * __fdividef(row.scale, f.down.prescale);
        sum += route[i].share * (result + expert_bias(f.down_bias, route[i].expert, p.m.cols, output));
    }
    return sum;
}

// The blocks of one row, along blockIdx.y, take turns over its outputs.
static __global__ void __launch_bounds__(PAIR_THREADS) add_pairs(const __grid_constant__ AddPairsParams p) {
    const Mixture &m = p.m;
    release_then_await(p.stamp);
    for (int output = blockIdx.y * PAIR_THREADS + threadIdx.x; output < m.cols; output += gridDim.y * PAIR_THREADS) {
        int64_t at = (int64_t)blockIdx.x * m.cols + output;
        float residual = m.residual ? m.residual[at] : 0;
        store_mixture(m, at, add_choices(p, ROUTED, output) + residual, add_choices(p, SHARED, output));
    }
}
