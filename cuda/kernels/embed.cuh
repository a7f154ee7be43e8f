// Looking rows of a weight up by id. formats.cuh has the terms.
//
// A block takes one id. In a quantised table its warps take turns over the slabs of that row's tile; in a row-major one
// its threads take turns over the columns.
#pragma once

#include "formats.cuh"

constexpr int EMBED_WARPS = 16;

struct EmbedParams {
    uint64_t *stamp;
    float *out;         // [ids][table.cols]
    const int32_t *ids; // one for each block
    wrt_matrix table;
    float scale;
};

// The warp decodes the whole slab, and the quad that holds row `id` stores its weights.
template <class Format>
WEFT_DEVICE void embed_slab(const EmbedParams &p, float *out, int id, int slab) {
    if constexpr (!Format::ROW_MAJOR) {
        typename Format::Fragment fragment = load_slab<Format>(p.table, slab_address(p.table, id / TILE_ROWS, slab));
        float scale = __fdividef(p.scale, p.table.prescale);
        WEFT_UNROLL
        for (int step = 0; step < Format::COLS / STEP_COLS; step++) {
            StepWeights weights = decode_step<Format>(fragment, step);
            int col = slab * Format::COLS + step * STEP_COLS + lane_in_quad() * 8;
            WEFT_UNROLL
            for (int i = 0; i < 4; i++) {
                uint32_t pair = id % TILE_ROWS < 8 ? weights.upper[i] : weights.lower[i];
                if (quad_index() == id % 8 && col < p.table.cols) {
                    float2 values = widen2(pair, Format::BFLOAT);
                    out[col + 2 * i] = scale * values.x;
                    out[col + 2 * i + 1] = scale * values.y;
                }
            }
        }
    }
}

// One weight of a row-major table. Unlike a decoded slab, this keeps all the bits of an F32.
WEFT_DEVICE float float_weight(const wrt_matrix &table, int row, int col) {
    int64_t at = (int64_t)row * table.slabs * table.slab_cols + col;
    if (table.layout == LAYOUT_F32) return ((const float *)table.data)[at];
    uint16_t bits = ((const uint16_t *)table.data)[at];
    return table.layout == LAYOUT_F16 ? half_to_float(bits) : bfloat_first(bits);
}

static __global__ void __launch_bounds__(32 * EMBED_WARPS) embed_rows(const EmbedParams p) {
    release_then_await(p.stamp);
    float *out = p.out + (int64_t)blockIdx.x * p.table.cols;
    int id = p.ids[blockIdx.x];
    bool valid = id >= 0 && id < p.table.rows;
    if (!valid) {
        for (int col = threadIdx.x; col < p.table.cols; col += blockDim.x) out[col] = NAN;
        return;
    }
    if (is_row_major(p.table)) {
        // One request for the whole row spares the loop a trip to memory in each turn.
        int64_t row_bytes = (int64_t)p.table.slabs * FLOAT_SLAB_ROW_BYTES;
        if (threadIdx.x == 0) prefetch_l2(p.table.data + id * row_bytes, (uint32_t)row_bytes);
        for (int col = threadIdx.x; col < p.table.cols; col += blockDim.x)
            out[col] = p.scale * float_weight(p.table, id, col);
        return;
    }
    for (int slab = warp_index(); slab < p.table.slabs; slab += EMBED_WARPS) {
        switch (p.table.layout) {
#define CASE(layout, Format)                                                                                           \
    case layout: embed_slab<Format>(p, out, id, slab); break;
            FOR_EACH_FORMAT(CASE)
#undef CASE
        }
    }
}
