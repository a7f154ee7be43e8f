// Decodes the weights of an encoder's block, in any format, to float16 planes. encoder.cuh and formats.cuh have the
// terms.
//
// A warp takes one slab. This is done anew in each call, which keeps no second copy of the weights, and costs a full
// step about a hundredth of its time.
#pragma once

#include "encoder_norm.cuh"
#include "formats.cuh"

constexpr int BLOCK_WEIGHTS = 4; // the most that a block has

// The second operand of a product: one weight, or several one above another. Each has whole planes of outputs, of which
// those past its own are zero. An output is its sum times the factor of its plane, plus its bias.
struct PackedWeights {
    Planes planes; // a row for each output, but see packed_row
    float *factors;
    float *biases;
    int outputs;
};

struct WeightToPack {
    wrt_matrix weight;
    const float *biases[2]; // either may be null
    float scale;            // multiplies the outputs
    PackedWeights to;
    int first_output; // in `to`
    int run;          // see packed_row
    int end_slab;     // the slabs of this weight and of those before it, with the padding to whole planes of outputs
};

// A tensor core leaves a lane with two of every eight columns of its sums. The rows of a weight are shuffled so that
// those are runs of 4 or 8 consecutive outputs, which a lane stores at once.
WEFT_DEVICE int packed_row(int output, int run) {
    int in_group = output % (4 * run);
    int lane = in_group / run, in_run = in_group % run;
    return output - in_group + in_run / 2 * 8 + 2 * lane + in_run % 2;
}

template <class Format>
WEFT_DEVICE uint4 to_halves(const uint32_t *pairs) {
    uint32_t out[4];
    WEFT_UNROLL
    for (int i = 0; i < 4; i++)
        out[i] = Format::BFLOAT ? pack_clamped_half2(bfloat_first(pairs[i]), bfloat_second(pairs[i])) : pairs[i];
    return make_uint4(out[0], out[1], out[2], out[3]);
}

// Stores a lane's octets of one step, which starts at column `col`.
WEFT_DEVICE void store_step(const WeightToPack &w, int tile, int col, uint4 upper, uint4 lower) {
    if (col >= w.to.planes.count * PLANE_COLS) return;
    int output = w.first_output + tile * TILE_ROWS + quad_index();
    col += 8 * lane_in_quad();
    *(uint4 *)in_planes(w.to.planes, packed_row(output, w.run), col) = upper;
    *(uint4 *)in_planes(w.to.planes, packed_row(output + 8, w.run), col) = lower;
}

template <class Format>
WEFT_DEVICE void pack_weight_slab(const WeightToPack &w, int tile, int slab) {
    static_assert(Format::COLS % PLANE_COLS == 0, "the slabs must fill the last plane");
    typename Format::Fragment fragment = load_slab<Format>(w.weight, slab_address(w.weight, tile, slab));
    WEFT_UNROLL
    for (int step = 0; step < Format::COLS / STEP_COLS; step++) {
        StepWeights weights = decode_step<Format>(fragment, step);
        int col = slab * Format::COLS + step * STEP_COLS;
        store_step(w, tile, col, to_halves<Format>(weights.upper), to_halves<Format>(weights.lower));
    }
}

WEFT_DEVICE void pack_biases(const WeightToPack &w, int tile) {
    if (lane_index() >= TILE_ROWS) return;
    int output = tile * TILE_ROWS + lane_index();
    float bias = 0;
    for (const float *biases : w.biases) bias += biases && output < w.weight.rows ? biases[output] : 0;
    w.to.biases[w.first_output + output] = bias * w.scale;
    if (output % PLANE_COLS == 0)
        w.to.factors[(w.first_output + output) / PLANE_COLS] = w.scale * __fdividef(1, w.weight.prescale);
}

// `index` counts the slabs of all the weights.
WEFT_DEVICE void pack_any_slab(const WeightToPack *weights, int index) {
    int which = 0;
    while (index >= weights[which].end_slab) which++;
    if (which > 0) index -= weights[which - 1].end_slab;
    const WeightToPack &w = weights[which];
    int tile = index / w.weight.slabs;
    int slab = index % w.weight.slabs;
    if (slab == 0) pack_biases(w, tile);
    if (tile >= tile_count(w.weight)) {
        uint4 zeros = make_uint4(0, 0, 0, 0);
        for (int col = 0; col < w.weight.slab_cols; col += STEP_COLS)
            store_step(w, tile, slab * w.weight.slab_cols + col, zeros, zeros);
        return;
    }
    switch (w.weight.layout) {
#define CASE(layout, Format)                                                                                           \
    case layout: pack_weight_slab<Format>(w, tile, slab); break;
        FOR_EACH_FORMAT(CASE)
#undef CASE
    }
}

// A block's first kernel does both things that its first product needs, since neither waits for the other.
struct BeginBlockParams {
    uint64_t *stamp;
    WeightToPack weights[BLOCK_WEIGHTS];
    int slabs;
    RowsToNorm rows;
};

static __global__ void __launch_bounds__(32 * NORM_WARPS) pack_and_norm(const __grid_constant__ BeginBlockParams p) {
    release_then_await(p.stamp);
    int index = blockIdx.x * NORM_WARPS + warp_index();
    if (index < p.slabs)
        pack_any_slab(p.weights, index);
    else if (index - p.slabs < p.rows.rows)
        norm_row<true>(p.rows, p.rows.rows - 1 - (index - p.slabs)); // L2 still has the rows that were written last
}
