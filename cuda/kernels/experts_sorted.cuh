// The small kernels of a mixture of experts for many rows. The products are matmul_piped's or matmul_tiled's.
// experts.cuh has further terms.
//
// clang-format off
//   pair    a row and one of its choices of one kind, numbered row * active + choice
//   place   a pair's row in the sorted matrices. An expert's pairs lie together, from the start of a block of the
//           multiplier's rows, so that each block has one expert. The rest of its last block holds anything.
//
//   route_logits -> choose_routes -> place_pairs
//   for each kind:  narrow_rows -> gate and up -> activate_pairs -> narrow_rows -> down
//   add_pairs
//
// matmul_piped usually does the work of activate_pairs. For few rows, experts_few_places.cuh joins two of the launches.
// clang-format on
//
// The order of an expert's pairs is left to the atomics, and has no bearing on their sums. The shared expert's pairs
// need no sorting: their places are their rows.
#pragma once

#include "experts_choose.cuh"

struct SortParams {
    uint64_t *stamp;
    Mixture m;
    Logits logits;
    Choice *routes; // [row][choice]
    int block_rows, blocks;
    int32_t *places;            // [pair]
    ExpertBlock *expert_blocks; // [blocks]
    int32_t *used_blocks;
};

// ---- choose_routes: a block of one warp takes a row ----

static __global__ void __launch_bounds__(32) choose_routes(const __grid_constant__ SortParams p) {
    const FeedForward &routed = p.m.kinds[ROUTED];
    int64_t at = (int64_t)blockIdx.x * p.logits.pitch;
    release_then_await(p.stamp);
    int *chosen = (int *)shared_memory();
    choose_experts(p.logits.keys + at, routed.count, routed.active, chosen);
    __syncwarp();
    write_route(p.m, p.logits.values + at, chosen, p.routes + (int64_t)blockIdx.x * choice_count(p.m));
}

// ---- place_pairs: one block sorts the routed pairs by counting ----

struct PlacesShared {
    uint32_t next[MAX_EXPERTS]; // how many pairs an expert has, and later its next free place
    int exchange[32];
};

// Calls visit(pair, expert) for a thread's share of the routed pairs, with several of their loads in flight.
template <class Visit>
WEFT_DEVICE void for_own_pairs(const SortParams &p, Visit visit) {
    constexpr int AT_ONCE = 4;
    int active = p.m.kinds[ROUTED].active;
    int pairs = p.m.rows * active;
    WEFT_NO_UNROLL
    for (int first = threadIdx.x; first < pairs; first += AT_ONCE * MAX_EXPERTS) {
        int experts[AT_ONCE];
        WEFT_UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            int pair = first + i * MAX_EXPERTS;
            int skipped = p.m.kinds[SHARED].active ? pair / active : 0;
            experts[i] = pair < pairs ? p.routes[(int64_t)pair + skipped].expert : -1;
        }
        WEFT_UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            if (experts[i] >= 0) visit(first + i * MAX_EXPERTS, experts[i]);
    }
}

WEFT_DEVICE void end_block_list(const SortParams &p, int used_blocks) {
    for (int i = used_blocks + threadIdx.x; i < p.blocks; i += blockDim.x) p.expert_blocks[i].expert = -1;
    if (threadIdx.x == 0) *p.used_blocks = used_blocks;
}

// It has a thread for every expert that there could be.
static __global__ void __launch_bounds__(MAX_EXPERTS) place_pairs(const __grid_constant__ SortParams p) {
    PlacesShared *shared = (PlacesShared *)shared_memory();
    int expert = threadIdx.x;
    int warp = warp_index();
    shared->next[expert] = 0;
    __syncthreads();
    release_then_await(p.stamp);
    for_own_pairs(p, [&](int, int chosen) { atomicAdd(&shared->next[chosen], 1u); });
    __syncthreads();

    int own_pairs = (int)shared->next[expert];
    int own_blocks = (own_pairs + p.block_rows - 1) / p.block_rows;
    int in_warp = warp_prefix(own_blocks);
    int of_warps = from_each_warp(__shfl_sync(ALL_LANES, in_warp, 31), shared->exchange);
    int first_block = warp_sum(lane_index() < warp ? of_warps : 0) + in_warp - own_blocks;
    int used_blocks = warp_sum(of_warps);
    shared->next[expert] = first_block * p.block_rows;
    ExpertBlock block;
    block.expert = expert;
    for (int i = 0; i < own_blocks; i++) {
        block.rows = min(own_pairs - i * p.block_rows, p.block_rows);
        p.expert_blocks[first_block + i] = block;
    }
    end_block_list(p, used_blocks);
    __syncthreads();

    for_own_pairs(p, [&](int pair, int chosen) { p.places[pair] = (int32_t)atomicAdd(&shared->next[chosen], 1u); });
}

// ---- The endings of the products: a block takes a pair or a row ----

constexpr int PAIR_THREADS = 256;

// The raw sums of one kind of expert.
struct PairSums {
    const float *sums; // [place][pitch]
    int pitch;
    const float *inverses; // [place]: what narrow_rows left to be multiplied in, or null
    float factors[2];      // what else the sums of each stack lack
    const int32_t *places; // [pair], or null if they are the pairs' own numbers
};

// What the endings need to know of a pair.
struct Pair {
    Choice choice;
    int place;
    float inverse;
};

WEFT_DEVICE Pair find_pair(const Mixture &m, const Choice *routes, const PairSums &from, int kind, int row, int i) {
    int number = row * m.kinds[kind].active + i;
    Pair pair;
    pair.choice = routes[(int64_t)row * choice_count(m) + (kind == SHARED ? m.kinds[ROUTED].active : i)];
    pair.place = from.places ? from.places[number] : number;
    pair.inverse = from.inverses ? from.inverses[pair.place] : 1;
    return pair;
}

struct ActivateParams {
    uint64_t *stamp;
    Mixture m;
    int kind;
    const Choice *routes; // [row][choice]
    PairSums from;        // the up product's sums fill the first half of a row, and the gate's the second
    float *inner;         // [place][inner_pitch]
};

static __global__ void __launch_bounds__(PAIR_THREADS) activate_pairs(const __grid_constant__ ActivateParams p) {
    const FeedForward &f = p.m.kinds[p.kind];
    int width = f.gate.rows;
    release_then_await(p.stamp);
    Pair pair = find_pair(p.m, p.routes, p.from, p.kind, blockIdx.x / f.active, blockIdx.x % f.active);
    const float *sums = p.from.sums + (int64_t)pair.place * p.from.pitch;
    float up_scale = pair.inverse * p.from.factors[0];
    float gate_scale = pair.inverse * p.from.factors[1];
    for (int i = threadIdx.x; i < width; i += PAIR_THREADS) {
        float up = __fmul_rn(sums[i], up_scale) + expert_bias(f.up_bias, pair.choice.expert, width, i);
        float gate = __fmul_rn(sums[p.from.pitch / 2 + i], gate_scale);
        gate += expert_bias(f.gate_bias, pair.choice.expert, width, i);
        p.inner[(int64_t)pair.place * inner_pitch(f) + i] = gated_value(f.gating, up, gate);
    }
}

struct AddPairsParams {
    uint64_t *stamp;
    Mixture m;
    const Choice *routes; // [row][choice]
    PairSums from[2];     // for each kind
};

// The sum of one kind's terms, for four outputs of the block's row. Lane i has the pair of choice i.
WEFT_DEVICE float4 add_choices(const AddPairsParams &p, int kind, Pair own, int output) {
    constexpr int AT_ONCE = 8;
    const FeedForward &f = p.m.kinds[kind];
    const PairSums &from = p.from[kind];
    float4 sum = zeros4();
    WEFT_NO_UNROLL
    for (int first = 0; first < f.active; first += AT_ONCE) {
        float4 sums[AT_ONCE] = {};
        WEFT_UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            int64_t place = __shfl_sync(ALL_LANES, own.place, first + i);
            if (first + i < f.active && output < p.m.cols)
                sums[i] = *(const float4 *)(from.sums + place * from.pitch + output);
        }
        WEFT_UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            if (first + i >= f.active) break;
            float scale = __shfl_sync(ALL_LANES, own.inverse, first + i) * from.factors[0];
            float share = __shfl_sync(ALL_LANES, own.choice.share, first + i);
            int64_t expert = __shfl_sync(ALL_LANES, own.choice.expert, first + i);
            float4 bias = f.down_bias ? load4(f.down_bias + expert * p.m.cols, output, p.m.cols) : zeros4();
            sum.x = add_term(sum.x, sums[i].x, scale, bias.x, share);
            sum.y = add_term(sum.y, sums[i].y, scale, bias.y, share);
            sum.z = add_term(sum.z, sums[i].z, scale, bias.z, share);
            sum.w = add_term(sum.w, sums[i].w, scale, bias.w, share);
        }
    }
    return sum;
}

// The blocks of one row, along blockIdx.y, take turns over its outputs.
static __global__ void __launch_bounds__(PAIR_THREADS) add_pairs(const __grid_constant__ AddPairsParams p) {
    const Mixture &m = p.m;
    release_then_await(p.stamp);
    Pair own[2] = {};
    WEFT_UNROLL
    for (int kind = ROUTED; kind <= SHARED; kind++)
        if (lane_index() < m.kinds[kind].active)
            own[kind] = find_pair(m, p.routes, p.from[kind], kind, blockIdx.x, lane_index());
    int64_t row_start = (int64_t)blockIdx.x * m.cols;
    for (int first = blockIdx.y * 4 * PAIR_THREADS; first < m.cols; first += gridDim.y * 4 * PAIR_THREADS) {
        int output = first + 4 * threadIdx.x;
        float4 residual = m.residual ? load4(m.residual + row_start, output, m.cols) : zeros4();
        float4 rest = add4(add_choices(p, ROUTED, own[ROUTED], output), residual);
        float4 shared = add_choices(p, SHARED, own[SHARED], output);
        store4(m.out + row_start, output, m.cols, m.shared_out ? rest : add4(rest, shared));
        if (m.shared_out) store4(m.shared_out + row_start, output, m.cols, shared);
    }
}
