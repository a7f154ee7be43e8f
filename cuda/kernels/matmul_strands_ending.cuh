// The ending of matmul_strands, which rounds as finish_sums, activate_pairs and add_pairs do. A thread takes one output
// of one row, and has fetched all else that it needs by the time that the partials come. matmul_strands_params.cuh has
// the terms.
#pragma once

#include "intrinsics_hopper.cuh"
#include "matmul_ending.cuh"
#include "matmul_strands_params.cuh"

struct StrandOutput {
    int row;
    TilePlace place;
    int weight;
    int output, outputs;
    int partial; // its place among the floats of all of them, for the tile's first strand
};

// `partials` is the output's place in that of the first split.
WEFT_DEVICE float add_splits(const float *partials, int splits, int pitch) {
    float sum = partials[0];
    WEFT_UNROLL
    for (int split = 1; split < MAX_SPLITS; split++)
        if (split < splits) sum += partials[split * pitch];
    return sum;
}

// For DENSE and INNER.
WEFT_DEVICE void finish_product(const StrandsParams &p, const StrandOutput &own) {
    StrandsShared *shared = strands_shared();
    int kind = own.place.kind;
    float *to;
    float bias, gate_bias = 0;
    float residual = -0.0f; // which changes nothing, not even another zero
    bool is_capped = p.stage == DENSE && p.product.cap != 0;
    if (p.stage == DENSE) {
        const Part &part = p.product.parts[own.weight];
        to = part.out + row_start(part, own.row) + own.output;
        bias = load_bias(part, own.output, true);
        if (p.product.residual) residual = load_residual(p.product, part, own.row, own.output, true);
    } else {
        const FeedForward &f = p.m.kinds[kind];
        int pair = blockIdx.y * f.active + (kind == ROUTED ? own.place.choice : 0);
        to = p.inner[kind] + (int64_t)pair * own.outputs + own.output;
        bias = expert_bias(f.up_bias, shared->experts[own.place.choice], own.outputs, own.output);
        gate_bias = expert_bias(f.gate_bias, shared->experts[own.place.choice], own.outputs, own.output);
    }
    float inverse = shared->inverses[kind + own.row];
    float scale = inverse * p.weights[own.weight].factor;
    float gate_scale = inverse * p.weights[own.weight | 1].factor;
    Gating gating = p.gatings[kind];
    const float *partials = strand_partial(p, 0) + own.partial;
    int pitch = p.rows * TILE_ROWS;

    barrier_wait(&shared->multiplied, 0);
    float value = __fmul_rn(add_splits(partials, p.splits, pitch), scale) + bias;
    if (gating.gated) {
        float gate = __fmul_rn(add_splits(partials + p.splits * pitch, p.splits, pitch), gate_scale);
        value = gated_value(gating, value, gate + gate_bias);
    }
    value += residual;
    *to = is_capped ? capped(p.product, value) : value;
}

// For DOWN. An output's bias for each choice waits in shared memory, laid out as its partials are.
WEFT_DEVICE void finish_mixture(const StrandsParams &p, const StrandOutput &own) {
    StrandsShared *shared = strands_shared();
    const float *all_biases = p.m.kinds[ROUTED].down_bias;
    const float *partials = strand_partial(p, 0) + own.partial;
    float *biases = (float *)(shared_memory() + p.layout.biases_at) + own.partial;
    int64_t at = (int64_t)blockIdx.y * own.outputs + own.output;
    float residual = p.m.residual ? p.m.residual[at] : 0;
    WEFT_UNROLL_BY(4)
    for (int choice = 0; all_biases && choice < p.active; choice++)
        biases[choice * TILE_ROWS] = expert_bias(all_biases, shared->experts[choice], own.outputs, own.output);
    auto add_choice = [&](float total, int kind, int choice, float bias) {
        float scale = shared->inverses[choice] * p.weights[2 * kind].factor;
        return add_term(total, partials[choice * TILE_ROWS], scale, bias, shared->shares[choice]);
    };

    barrier_wait(&shared->multiplied, 0);
    float routed = 0;
    WEFT_UNROLL_BY(4)
    for (int choice = 0; choice < p.active; choice++)
        routed = add_choice(routed, ROUTED, choice, all_biases ? biases[choice * TILE_ROWS] : 0);
    float of_shared = p.tile_strands.value > p.active ? add_choice(0, SHARED, p.active, 0) : 0;
    store_mixture(p.m, at, routed + residual, of_shared);
}

// The block's outputs are numbered by row, tile and output. This takes every `stride`-th.
WEFT_DEVICE void finish_strands(const StrandsParams &p, OwnTiles tiles, unsigned first, int stride) {
    WEFT_NO_UNROLL
    for (unsigned number = first; (int)number < tiles.count * p.rows * TILE_ROWS; number += stride) {
        int tile_in_block = number / TILE_ROWS % tiles.count;
        StrandOutput own;
        own.row = number / TILE_ROWS / tiles.count;
        own.place = tile_place(p, tiles, tile_in_block);
        own.weight = tiles.part + 2 * own.place.kind;
        own.outputs = p.weights[own.weight].matrix.rows;
        own.output = own.place.tile * TILE_ROWS + number % TILE_ROWS;
        own.partial = (tile_in_block * p.tile_strands.value * p.rows + own.row) * TILE_ROWS + number % TILE_ROWS;
        if (own.output >= own.outputs) continue;
        barrier_wait(&strands_shared()->converted, 0);
        if (p.stage != DENSE) barrier_wait(&strands_shared()->routed, 0);
        if (p.stage == DOWN)
            finish_mixture(p, own);
        else
            finish_product(p, own);
    }
}
