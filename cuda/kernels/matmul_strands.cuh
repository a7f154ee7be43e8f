// The matmul of a batch-invariant Hopper card for a few rows, and their experts. In one launch it gives the very bits
// of narrow_rows, matmul_piped and the ending that follows. matmul_strands_params.cuh has the terms.
//
// A block has an SM to itself, as in matmul_fused. Its warps take the pieces of x from the first warp up, and form
// pairs from the last down, so few have both to do. They come in fours, since an SM has four schedulers:
//
// clang-format off
//   warps   0-3         4-7         ...   16-19       20-23       24-27       28-31
//           consumers   producers         consumers   producers   consumers   producers
//   pairs   15-12       15-12             7-4         7-4         3-0         3-0
// clang-format on
//
// The first pair's consumer also finds the experts, and the producers do the ending.
//
// All three stages are one kernel, which spares nvcc two thirds of the work.
#pragma once

#include "experts_choose.cuh"
#include "matmul_narrow.cuh"
#include "matmul_strands_ending.cuh"
#include "matmul_strands_ring.cuh"

// ---- The start ----

WEFT_DEVICE Choice *own_route(const StrandsParams &p) { return p.routes + blockIdx.y * choice_count(p.m); }

// Asks L2 for a strand's first slabs, if its expert can be guessed. The shared one needs no route, and by the time that
// DOWN starts the route is usually written.
WEFT_DEVICE void prefetch_strand(const StrandsParams &p, Strand strand) {
    const StrandWeight &weight = p.weights[strand.weight];
    if (p.stage != DENSE && strand.choice < p.active) {
        int expert = p.stage == DOWN ? peek(&own_route(p)[strand.choice].expert) : -1;
        if ((unsigned)expert >= (unsigned)p.m.kinds[ROUTED].count) return;
        strand.address += expert * weight.expert_bytes;
    }
    if (is_row_major(weight.matrix))
        prefetch_rows(weight.matrix, strand.address);
    else if (lane_index() == 0)
        prefetch_streaming(strand.address, min(strand.slabs, p.early_slabs) * weight.matrix.slab_bytes);
}

// Barriers are made one after another, so several warps share them out. Where every lane has written, every lane
// arrives: racecheck does not follow a write through __syncwarp() to another lane's arrival.
WEFT_DEVICE void make_strand_barriers(const StrandsParams &p, OwnTiles own, int warp, int pair, bool consumes) {
    StrandsShared *shared = strands_shared();
    if (consumes && lane_index() < 2 * p.slots) barrier_init(shared->rings[pair] + lane_index(), 1);
    if (warp == 0 && lane_index() == 0) {
        barrier_init(&shared->converted, 32 * p.pieces);
        barrier_init(&shared->routed, 32);
        barrier_init(&shared->multiplied, 32 * own.strands);
    }
    int row = threadIdx.x - 32;
    if (row >= 0 && row < p.input_rows)
        barrier_init(shared->measured + row, p.inputs[row >= p.inputs[ROUTED].rows].row_pieces.value);
    if (consumes || warp < 3) wgmma_publish_shared();
    __syncthreads();
}

// ---- The inputs ----

// The warp does what one of narrow_rows would.
WEFT_DEVICE void convert_piece(const StrandsParams &p, int part, int piece) {
    StrandsShared *shared = strands_shared();
    int kind = piece >= p.inputs[SHARED].first_piece ? SHARED : ROUTED;
    const StrandInput &input = p.inputs[kind];
    int index = divide(piece - input.first_piece, input.row_pieces);
    int in_row = piece - input.first_piece - index * input.row_pieces.value;
    bool bfloat = decodes_to_bfloat(p.weights[part + 2 * kind].matrix);
    uint8_t *to = shared_memory() + input.at + index * input.pitch;
    HeldRow row;
    row.x = input.x + (blockIdx.y * input.rows + index) * input.cols;
    row.norm = input.norm;
    row.cols = input.cols;
    row.pitch = (input.pitch - X_ROW_PADDING) / 2;
    row.thread = 32 * in_row + lane_index();
    row.threads = 32 * input.row_pieces.value;
    // All blocks read the same norm weight, so a few are enough to ask for it.
    if (row.thread == 0 && index == 0 && blockIdx.x % 32 == 0) prefetch_floats(row.norm.weight, row.cols);

    await_inputs(piece == 0 ? p.stamp : nullptr);
    FirstPass pass = first_pass<true>(row);
    float2 own = warp_measures(pass);
    float2 *of_row = piece_measures() + piece - in_row;
    if (lane_index() == 0) of_row[in_row] = own;
    arrive_as_warp(shared->measured + input.first_row + index);
    barrier_wait(shared->measured + input.first_row + index, 0);

    float2 of_warps = lane_index() < input.row_pieces.value ? of_row[lane_index()] : make_float2(0, 0);
    Range factors = row_factors(row, of_warps, input.ranged, false);
    if (row.thread == 0) shared->inverses[input.first_row + index] = factors.inverse;
    second_pass<true>(row, pass, [&](int first, const float4 *held) {
        WEFT_UNROLL
        for (int i = 0; i < NARROW_HELD; i++) {
            int col = held_col(row, first, i);
            if (col < row.pitch) *(uint2 *)(to + 2 * col) = narrow4(scale4(held[i], factors.scale), bfloat);
        }
    });
    barrier_arrive(&shared->converted);
}

// ---- The experts ----

// INNER chooses them in every block, and DOWN reads the route that it left.
WEFT_DEVICE void find_experts(const StrandsParams &p) {
    StrandsShared *shared = strands_shared();
    dependency_wait();
    if (p.stage == INNER) {
        if (lane_index() == 0) shared->experts[p.active] = 0;
        choose_experts(p.logits.keys + blockIdx.y * p.logits.pitch, p.m.kinds[ROUTED].count, p.active, shared->experts);
    } else {
        WEFT_NO_UNROLL
        for (int i = lane_index(); i < p.tile_strands.value; i += 32) {
            Choice choice = own_route(p)[i];
            shared->experts[i] = choice.expert;
            shared->shares[i] = choice.share;
        }
    }
    barrier_arrive(&shared->routed);
}

WEFT_DEVICE void leave_route(const StrandsParams &p) {
    barrier_wait(&strands_shared()->routed, 0);
    write_route(p.m, p.logits.values + blockIdx.y * p.logits.pitch, strands_shared()->experts, own_route(p));
}

// ---- The kernel ----

WEFT_DEVICE void run_strands(const StrandsParams &p) {
    int warp = warp_index();
    unsigned from_last = STRANDS_BLOCK_WARPS - 1 - warp;
    bool is_producer = from_last % 8 < 4;
    StrandRing ring = {};
    ring.pair = from_last / 8 * 4 + from_last % 4;
    OwnTiles own = own_tiles(p);
    bool has_strands = ring.pair < min(p.pairs, own.strands);
    if (has_strands && is_producer) prefetch_strand(p, find_strand(p, own, ring.pair));
    dependency_release();
    make_strand_barriers(p, own, warp, ring.pair, has_strands && !is_producer);

    if (p.stage != DENSE && ring.pair == 0 && !is_producer) find_experts(p);
    WEFT_NO_UNROLL
    for (int piece = warp; piece < p.pieces; piece += STRANDS_BLOCK_WARPS) convert_piece(p, own.part, piece);
    if (is_producer) {
        if (has_strands) produce_strands(p, own, ring);
        // The last pairs are the likeliest to have no strands.
        finish_strands(p, own, 32 * (STRAND_MAX_PAIRS - 1 - ring.pair) + lane_index(), 32 * STRAND_MAX_PAIRS);
    } else {
        if (p.stage == INNER && warp == 0 && blockIdx.x == gridDim.x - 1) leave_route(p); // it has the fewest tiles
        if (has_strands) consume_strands(p, own, ring);
    }
}

static __global__ void __launch_bounds__(32 * STRANDS_BLOCK_WARPS, 1)
    matmul_strands(const __grid_constant__ StrandsParams p) {
    if (WEFT_HAS_WGMMA) run_strands(p);
}
