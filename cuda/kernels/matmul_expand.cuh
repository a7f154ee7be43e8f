// Expanding a weight to a plain matrix of bfloat16, for cuBLASLt. formats.cuh has the terms.
//
// A warp takes one slab. Each lane decodes its fragment, and stores 16 bytes to each of its two rows in every step.
#pragma once

#include "formats.cuh"

constexpr int EXPAND_WARPS = 8;

struct ExpandParams {
    uint64_t *stamp;
    wrt_matrix weight;
    uint16_t *to; // [tiles * TILE_ROWS][slabs * slab_cols]
};

// Four decoded pairs, times `factor`, as bfloat16.
template <class Format>
WEFT_DEVICE uint4 to_bfloats(const uint32_t *pairs, float factor) {
    uint32_t out[4];
    WEFT_UNROLL
    for (int i = 0; i < 4; i++) {
        float2 values = widen2(pairs[i], Format::BFLOAT);
        out[i] = pack_bfloat2(factor * values.x, factor * values.y);
    }
    return make_uint4(out[0], out[1], out[2], out[3]);
}

template <class Format>
WEFT_DEVICE void expand_slab(const ExpandParams &p, int tile, int slab) {
    if constexpr (!Format::ROW_MAJOR || Format::DTYPE == WEFT_F32) { // cuBLASLt reads the others in place
        typename Format::Fragment fragment = load_slab<Format>(p.weight, slab_address(p.weight, tile, slab));
        int64_t pitch = (int64_t)p.weight.slabs * Format::COLS;
        uint16_t *to = p.to + (tile * TILE_ROWS + quad_index()) * pitch + slab * Format::COLS + lane_in_quad() * 8;
        float factor = __fdividef(1, p.weight.prescale); // exact for a power of two, and unlike __frcp_rn not a call
        WEFT_UNROLL
        for (int step = 0; step < Format::COLS / STEP_COLS; step++) {
            StepWeights weights = decode_step<Format>(fragment, step);
            *(uint4 *)(to + step * STEP_COLS) = to_bfloats<Format>(weights.upper, factor);
            *(uint4 *)(to + step * STEP_COLS + 8 * pitch) = to_bfloats<Format>(weights.lower, factor);
        }
    }
}

// Four blocks on an SM, each with registers to spare, are measurably faster than the six that the compiler would aim
// for.
static __global__ void __launch_bounds__(32 * EXPAND_WARPS, 4) expand_weight(const ExpandParams p) {
    dependency_release();
    int index = blockIdx.x * EXPAND_WARPS + warp_index();
    int tile = index / p.weight.slabs;
    int slab = index % p.weight.slabs;
    if (tile >= tile_count(p.weight)) return;
    // The weight is constant, so it can be on its way while the kernel before still uses the working space.
    if (lane_index() == 0 && !is_row_major(p.weight))
        prefetch_l2(slab_address(p.weight, tile, slab), p.weight.slab_bytes);
    await_inputs(p.stamp);
    switch (p.weight.layout) {
#define CASE(layout, Format)                                                                                           \
    case layout: expand_slab<Format>(p, tile, slab); break;
        FOR_EACH_FORMAT(CASE)
#undef CASE
    }
}
