// What matmul_lines.cuh's bound and matmul_piped's quicker loops need to know of a quantised weight. A warp takes a
// tile.
#pragma once

#include "formats.cuh"

constexpr int MEASURE_WARPS = 4;

// The bits of floats that are not negative, which order as those do, with a NaN above them all. The weight's prescale
// is in them.
struct Measures {
    uint32_t largest_squares;  // of a row
    uint32_t smallest_squares; // of a row that is not all zeros, with every bit flipped, so that all start as 0
    uint32_t largest_scale;
    uint32_t scale_changes; // unless 0, a row of an FP8 weight has more than one scale
};

struct MeasureParams {
    uint64_t *stamp;
    wrt_matrix weight;
    Measures *measures;
};

// Adds the squares of a lane's weights of one slab to the sums of its two rows.
template <Layout LAYOUT, class Format>
WEFT_DEVICE void measure_slab(const wrt_matrix &weight, const uint8_t *slab, float2 *squares, float *largest_scale) {
    if constexpr (!Format::ROW_MAJOR) {
        typename Format::Fragment fragment = load_slab<Format>(weight, slab);
        if constexpr (has_boost(LAYOUT))
            *largest_scale = fmaxf(*largest_scale, Boosted<Format>::largest_scale(fragment));
        WEFT_UNROLL
        for (int step = 0; step < Format::COLS / STEP_COLS; step++) {
            StepWeights weights = decode_step<Format>(fragment, step);
            WEFT_UNROLL
            for (int pair = 0; pair < 4; pair++) {
                float2 upper = widen2(weights.upper[pair], Format::BFLOAT);
                float2 lower = widen2(weights.lower[pair], Format::BFLOAT);
                squares->x += upper.x * upper.x + upper.y * upper.y;
                squares->y += lower.x * lower.x + lower.y * lower.y;
            }
        }
    }
}

// The bits in which any of a lane's FP8 scales differ from those of the tile's first slab.
WEFT_DEVICE uint32_t scale_changes(const wrt_matrix &weight, int tile) {
    auto scales = [&](int slab) {
        return load_slab<Quantised<FP8_B128>>(weight, slab_address(weight, tile, slab)).scales[0];
    };
    uint32_t first = scales(0), changes = 0;
    for (int slab = 1; slab < weight.slabs; slab++) changes |= scales(slab) ^ first;
    return changes;
}

WEFT_DEVICE void raise_to(uint32_t *largest, uint32_t own) {
    uint32_t of_warp = warp_max_bits(own);
    if (lane_index() == 0) atomicMax(largest, of_warp);
}

static __global__ void __launch_bounds__(32 * MEASURE_WARPS) measure_rows(const MeasureParams p) {
    release_then_await(p.stamp);
    int tile = blockIdx.x * MEASURE_WARPS + warp_index();
    if (!WEFT_HAS_WGMMA || tile >= tile_count(p.weight)) return;
    float2 squares = make_float2(0, 0);
    float largest_scale = 0;
    for (int slab = 0; slab < p.weight.slabs; slab++) {
        switch (p.weight.layout) {
#define CASE(layout, Format)                                                                                           \
    case layout:                                                                                                       \
        measure_slab<layout, Format>(p.weight, slab_address(p.weight, tile, slab), &squares, &largest_scale);          \
        break;
            FOR_EACH_FORMAT(CASE)
#undef CASE
        }
    }
    uint32_t upper = __float_as_uint(warp_sum<4>(squares.x));
    uint32_t lower = __float_as_uint(warp_sum<4>(squares.y));
    raise_to(&p.measures->largest_squares, max(upper, lower));
    raise_to(&p.measures->smallest_squares, max(upper ? ~upper : 0, lower ? ~lower : 0));
    raise_to(&p.measures->largest_scale, __float_as_uint(largest_scale));
    if (p.weight.layout == LAYOUT_FP8) raise_to(&p.measures->scale_changes, scale_changes(p.weight, tile));
}
