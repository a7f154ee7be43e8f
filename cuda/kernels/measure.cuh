// The largest norm of a quantised weight's rows, for matmul_lines.cuh's bound. A warp takes a tile.
#pragma once

#include "formats.cuh"

constexpr int MEASURE_WARPS = 4;

struct MeasureParams {
    uint64_t *stamp;
    wrt_matrix weight;
    uint32_t *largest; // the bits of a sum of squares, with the weight's prescale in it
};

// Adds the squares of a lane's weights of one slab to the sums of its two rows.
template <class Format>
WEFT_DEVICE void add_squares(const wrt_matrix &weight, const uint8_t *slab, float2 *squares) {
    if constexpr (!Format::ROW_MAJOR) {
        typename Format::Fragment fragment = load_slab<Format>(weight, slab);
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

static __global__ void __launch_bounds__(32 * MEASURE_WARPS) measure_rows(const MeasureParams p) {
    release_then_await(p.stamp);
    int tile = blockIdx.x * MEASURE_WARPS + warp_index();
    if (!WEFT_HAS_WGMMA || tile >= tile_count(p.weight)) return;
    float2 squares = make_float2(0, 0);
    for (int slab = 0; slab < p.weight.slabs; slab++) {
        switch (p.weight.layout) {
#define CASE(layout, Format)                                                                                           \
    case layout: add_squares<Format>(p.weight, slab_address(p.weight, tile, slab), &squares); break;
            FOR_EACH_FORMAT(CASE)
#undef CASE
        }
    }
    // Sums of squares order as their bits do, and a NaN above them all.
    uint32_t own = max(__float_as_uint(warp_sum<4>(squares.x)), __float_as_uint(warp_sum<4>(squares.y)));
    uint32_t largest = warp_max_bits(own);
    if (lane_index() == 0) atomicMax(p.largest, largest);
}
