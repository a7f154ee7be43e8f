// The matmul of a batch-invariant Hopper card for a few rows, and their experts. In one launch it gives the very bits
// of narrow_rows, matmul_piped and the ending that follows. matmul_strands_params.cuh has the terms.
//
// clang-format off
// A block has an SM to itself, as in matmul_fused. Any of its warps may convert x, and then they part:
//
//   warps 0-15    the consumers of pairs 0, 1, ... 15
//   warps 16-31   the producers of pairs 14, 13, ... 0 and 15. They then work out the ending, and do it.
//
// So those with the most to do at the start are the least likely to have x to convert. The last warp, the helper, also
// finds the experts.
// clang-format on
//
// All three stages are one kernel, which spares nvcc two thirds of the work and keeps a layer's code in the cache.
#pragma once

#include "experts_choose.cuh"
#include "matmul_narrow.cuh"
#include "matmul_strands_ending.cuh"
#include "matmul_strands_ring.cuh"

constexpr int STRANDS_HELPER = STRANDS_BLOCK_WARPS - 1;
constexpr int STRANDS_FINISHERS = 32 * STRAND_MAX_PAIRS; // threads

// ---- The inputs ----

// What a warp converts in one turn.
struct Conversion {
    bool has_row;
    HeldRow row;
    bool ranged, bfloat;
    float2 *measures; // of the row's warps
    float *inverse;
    uint8_t *to;
};

WEFT_DEVICE Conversion find_conversion(const StrandsParams &p, int part, int turn, int warp) {
    int number = turn * STRANDS_BLOCK_WARPS + warp;
    int kind = number >= p.inputs[SHARED].first_warp ? SHARED : ROUTED;
    const StrandInput &input = p.inputs[kind];
    unsigned in_input = number - input.first_warp;
    int row_in_turn = divide(in_input % STRANDS_BLOCK_WARPS, input.warps);
    int warp_in_row = in_input % STRANDS_BLOCK_WARPS - row_in_turn * input.warps.value;
    int row = in_input / STRANDS_BLOCK_WARPS * input.turn_rows + row_in_turn;
    Conversion found = {};
    found.has_row = row_in_turn < input.turn_rows && row < input.rows;
    if (!found.has_row) return found;
    found.row.x = input.x + (blockIdx.y * input.rows + row) * input.cols;
    found.row.norm = input.norm;
    found.row.cols = input.cols;
    found.row.pitch = (input.pitch - X_ROW_PADDING) / 2;
    found.row.thread = 32 * warp_in_row + lane_index();
    found.row.threads = 32 * input.warps.value;
    found.ranged = input.ranged;
    found.bfloat = decodes_to_bfloat(p.weights[part + 2 * kind]);
    found.measures = strands_shared()->measures[turn % 2] + warp - warp_in_row;
    found.inverse = strands_shared()->inverses + input.first_row + row;
    found.to = shared_memory() + input.at + row * input.pitch;
    return found;
}

// The warp does what one of narrow_rows would. All of the block's call this, since it has a barrier.
WEFT_DEVICE void convert_row(const Conversion &c) {
    FirstPass pass;
    if (c.has_row) {
        pass = first_pass<true>(c.row);
        float2 own = warp_measures(pass);
        if (lane_index() == 0) c.measures[c.row.thread / 32] = own;
    }
    __syncthreads();
    if (!c.has_row) return;

    float2 of_warps = 32 * lane_index() < c.row.threads ? c.measures[lane_index()] : make_float2(0, 0);
    Range factors = row_factors(c.row, of_warps, c.ranged, false);
    if (c.row.thread == 0) *c.inverse = factors.inverse;
    second_pass<true>(c.row, pass, [&](int first, const float4 *held) {
        WEFT_UNROLL
        for (int i = 0; i < NARROW_HELD; i++) {
            int col = held_col(c.row, first, i);
            if (col < c.row.pitch) *(uint2 *)(c.to + 2 * col) = narrow4(scale4(held[i], factors.scale), c.bfloat);
        }
    });
}

// ---- The experts ----

WEFT_DEVICE Choice *own_route(const StrandsParams &p) { return p.routes + blockIdx.y * choice_count(p.m); }

// INNER chooses them in every block, and DOWN reads the route that it left.
WEFT_DEVICE void find_experts(const StrandsParams &p) {
    StrandsShared *shared = strands_shared();
    if (p.stage == INNER) {
        if (lane_index() == 0) shared->experts[p.active] = 0;
        choose_experts(p.logits.keys + blockIdx.y * p.logits.pitch, p.m.kinds[ROUTED].count, p.active, shared->experts);
        return;
    }
    WEFT_NO_UNROLL
    for (int i = lane_index(); i < p.tile_strands.value; i += 32) {
        Choice choice = own_route(p)[i];
        shared->experts[i] = choice.expert;
        shared->shares[i] = choice.share;
    }
}

WEFT_DEVICE const uint8_t *in_expert(const StrandsParams &p, const Strand &strand, int expert) {
    const wrt_matrix &weight = p.weights[strand.weight];
    return strand.address + (int64_t)expert * tile_count(weight) * weight.slabs * weight.slab_bytes;
}

// Asks L2 for a strand's first slabs before the route is certain. The shared expert needs none, and by the time that
// DOWN starts it is usually written.
WEFT_DEVICE void prefetch_guess(const StrandsParams &p, const Strand &strand) {
    const wrt_matrix &weight = p.weights[strand.weight];
    int expert = strand.choice == p.active ? 0 : -1;
    if (p.stage == DOWN) expert = peek(&own_route(p)[strand.choice].expert);
    if (is_row_major(weight) || (unsigned)expert >= (unsigned)p.m.kinds[strand.choice == p.active].count) return;
    prefetch_streaming(in_expert(p, strand, expert), min((int)strand.slabs, p.early_slots) * weight.slab_bytes);
}

// ---- The kernel ----

// All that a producer can do before the wait. A lane describes its strand of one round.
WEFT_DEVICE void prepare_strands(const StrandsParams &p, OwnTiles own, StrandRing &ring, Supply &supply) {
    int index = ring.pair + lane_index() * p.pairs;
    if (index < ring.strands) {
        Strand strand = describe_strand(p, own, index);
        block_strands()[index] = strand;
        if (p.stage != DENSE && lane_index() == 0) prefetch_guess(p, strand);
    }
    __syncwarp();
    if (p.stage == DENSE) start_ring(p, ring, supply, p.early_slots);
}

// And all that it can do once x has come and the experts are known.
WEFT_DEVICE void start_strands(const StrandsParams &p, StrandRing &ring, Supply &supply) {
    int index = ring.pair + lane_index() * p.pairs;
    if (p.stage != DENSE && index < ring.strands) {
        Strand &strand = block_strands()[index];
        strand.address = in_expert(p, strand, strands_shared()->experts[strand.choice]);
    }
    __syncwarp();
    start_ring(p, ring, supply, p.early_slots);
}

WEFT_DEVICE void run_strands(const StrandsParams &p) {
    dependency_release();
    int warp = warp_index();
    OwnTiles own = own_tiles(p);
    bool is_second = warp >= STRAND_MAX_PAIRS;
    StrandRing ring = {};
    ring.pair = is_second ? (STRANDS_HELPER - 1 - warp) & (STRAND_MAX_PAIRS - 1) : warp;
    ring.strands = own.count * p.tile_strands.value;
    Supply supply = {};
    supply.next_strand = ring.pair;
    bool has_strands = ring.pair < p.pairs;
    StrandsShared *shared = strands_shared();
    if (has_strands) make_ring_barriers(p, is_second ? shared->full[ring.pair] : shared->empty[ring.pair]);
    if (has_strands && is_second) prepare_strands(p, own, ring, supply);
    // All blocks read the same norm weights, so a few are enough to ask for them.
    if (threadIdx.x <= SHARED && blockIdx.x % 32 == 0)
        prefetch_floats(p.inputs[threadIdx.x].norm.weight, p.inputs[threadIdx.x].cols);

    WEFT_NO_UNROLL
    for (int turn = 0; turn < p.turns; turn++) {
        Conversion conversion = find_conversion(p, own.part, turn, warp);
        if (turn == 0) await_inputs(p.stamp);
        if (turn == 0 && warp == STRANDS_HELPER && p.stage != DENSE) find_experts(p);
        convert_row(conversion);
    }
    if (has_strands && is_second) start_strands(p, ring, supply);
    __syncthreads();

    int finisher = threadIdx.x - STRANDS_FINISHERS; // the first are in the warps that are the likeliest to be idle
    StrandOutput output = {};
    if (is_second) {
        if (has_strands) produce_strands(p, ring, supply);
        if (warp == STRAND_MAX_PAIRS && p.stage == INNER && blockIdx.x == gridDim.x - 1) // it has the fewest tiles
            write_route(p.m, p.logits.values + blockIdx.y * p.logits.pitch, shared->experts, own_route(p));
        output = describe_output(p, own, finisher);
    } else if (has_strands) {
        consume_strands(p, ring);
    }
    __syncthreads();

    if (!is_second) return;
    WEFT_NO_UNROLL
    for (int next = finisher + STRANDS_FINISHERS;; next += STRANDS_FINISHERS) {
        finish_output(p, output);
        if (next >= own.count * p.rows * TILE_ROWS) break;
        output = describe_output(p, own, next);
    }
}

static __global__ void __launch_bounds__(32 * STRANDS_BLOCK_WARPS, 1)
    matmul_strands(const __grid_constant__ StrandsParams p) {
    if (WEFT_HAS_WGMMA) run_strands(p);
}
