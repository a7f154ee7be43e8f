// The ending of matmul_strands, which rounds as finish_sums, activate_pairs and add_pairs do. A thread takes one output
// of one row. matmul_strands_params.cuh has the terms.
#pragma once

#include "matmul_ending.cuh"
#include "matmul_strands_params.cuh"

// All that an output needs but its partials, so that it can be worked out while they are.
struct StrandOutput {
    float *to;   // null in the padding of a tile
    int partial; // its place among the floats of all of them, for the tile's first strand
    int kind;
    float scale, gate_scale;
    float bias, gate_bias;
    float residual;
};

// In DOWN, an output's bias for each choice lies as its partials do.
WEFT_DEVICE float *term_biases(const StrandsParams &p, const StrandOutput &output) {
    return (float *)(shared_memory() + p.layout.biases_at) + output.partial;
}

// The block's outputs are numbered by row, tile and output.
WEFT_DEVICE StrandOutput describe_output(const StrandsParams &p, OwnTiles own, unsigned number) {
    const StrandsShared *shared = strands_shared();
    int row = number / TILE_ROWS / own.count;
    int tile_in_block = number / TILE_ROWS % own.count;
    TilePlace place = tile_place(p, own, tile_in_block);
    int weight = own.part + 2 * place.kind;
    int outputs = p.weights[weight].rows;
    int output = place.tile * TILE_ROWS + number % TILE_ROWS;
    StrandOutput found = {};
    if (row >= p.rows || output >= outputs) return found;
    found.partial = (tile_in_block * p.tile_strands.value * p.rows + row) * TILE_ROWS + number % TILE_ROWS;
    found.kind = place.kind;
    float inverse = shared->inverses[place.kind + row];
    found.scale = inverse * p.factors[weight];
    found.gate_scale = inverse * p.factors[weight | 1];

    if (p.stage == DENSE) {
        const Part &part = p.product.parts[own.part];
        found.to = part.out + row_start(part, row) + output;
        found.bias = load_bias(part, output, true);
        found.residual = load_residual(p.product, part, row, output, true);
    } else if (p.stage == INNER) {
        const FeedForward &f = p.m.kinds[place.kind];
        int pair = blockIdx.y * f.active + (place.kind == ROUTED ? place.choice : 0);
        found.to = p.inner[place.kind] + (int64_t)pair * outputs + output;
        found.bias = expert_bias(f.up_bias, shared->experts[place.choice], outputs, output);
        found.gate_bias = expert_bias(f.gate_bias, shared->experts[place.choice], outputs, output);
    } else {
        int64_t at = (int64_t)blockIdx.y * outputs + output;
        const float *biases = p.m.kinds[ROUTED].down_bias;
        found.to = p.m.out + at;
        found.residual = p.m.residual ? p.m.residual[at] : 0;
        WEFT_UNROLL_BY(4)
        for (int choice = 0; biases && choice < p.active; choice++)
            term_biases(p, found)[choice * TILE_ROWS] = expert_bias(biases, shared->experts[choice], outputs, output);
    }
    return found;
}

// `partials` is the output's place in that of the first split.
WEFT_DEVICE float add_strands(const StrandsParams &p, const float *partials) {
    float sum = 0;
    WEFT_UNROLL
    for (int split = 0; split < MAX_SPLITS; split++) sum += split < p.splits ? partials[split * p.rows * TILE_ROWS] : 0;
    return sum;
}

WEFT_DEVICE void finish_product(const StrandsParams &p, const StrandOutput &output) {
    const float *partials = strand_partial(p, 0) + output.partial;
    const Gating &gating = p.gatings[output.kind];
    float value = __fmul_rn(add_strands(p, partials), output.scale) + output.bias;
    if (gating.gated) {
        float gate = __fmul_rn(add_strands(p, partials + p.splits * p.rows * TILE_ROWS), output.gate_scale);
        value = gated_value(gating, value, gate + output.gate_bias);
    }
    if (p.stage == DENSE && p.product.residual) value += output.residual;
    if (p.stage == DENSE && p.product.cap != 0) value = capped(p.product, value);
    *output.to = value;
}

WEFT_DEVICE void finish_mixture(const StrandsParams &p, const StrandOutput &output) {
    const StrandsShared *shared = strands_shared();
    const float *partials = strand_partial(p, 0) + output.partial;
    auto add_choice = [&](float total, int kind, int choice, float bias) {
        float scale = shared->inverses[choice] * p.factors[2 * kind];
        return add_term(total, partials[choice * TILE_ROWS], scale, bias, shared->shares[choice]);
    };
    float routed = 0;
    WEFT_UNROLL_BY(4)
    for (int choice = 0; choice < p.active; choice++) {
        float bias = p.m.kinds[ROUTED].down_bias ? term_biases(p, output)[choice * TILE_ROWS] : 0;
        routed = add_choice(routed, ROUTED, choice, bias);
    }
    float of_shared = p.tile_strands.value > p.active ? add_choice(0, SHARED, p.active, 0) : 0;
    store_mixture(p.m, output.to - p.m.out, routed + output.residual, of_shared);
}

WEFT_DEVICE void finish_output(const StrandsParams &p, const StrandOutput &output) {
    if (output.to && p.stage == DOWN) finish_mixture(p, output);
    if (output.to && p.stage != DOWN) finish_product(p, output);
}
