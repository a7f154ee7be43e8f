// Kernels that move weights between layouts: packing at upload, and looking rows up.
#pragma once

#include "formats.cuh"

enum { PACK_WARPS = 4 };

struct PackParams {
    uint64_t *stamp;
    wrt_matrix to; // starts at the source's first row
    Source from;
};

// A warp a slab.
static __global__ void pack_slabs(const PackParams p) {
    await_inputs(p.stamp);
    int64_t count = (int64_t)((p.from.rows + 15) / 16) * p.to.slabs;
    for (int64_t i = blockIdx.x * PACK_WARPS + warp_index(); i < count; i += (int64_t)gridDim.x * PACK_WARPS) {
        uint8_t *slab = const_cast<uint8_t *>(p.to.data) + i * p.to.slab_bytes;
        int row = (int)(i / p.to.slabs) * 16, k = (int)(i % p.to.slabs) * p.to.slab_cols;
        switch (p.to.layout) {
#define X(layout, ...)                                                                                                 \
    case layout: __VA_ARGS__::pack(slab, p.from, row, k); break;
            FOR_EACH_QUANTISED_FORMAT(X)
#undef X
        }
    }
}

static void launch_pack(wrt_call *call, wrt_matrix to, Source from) {
    auto grid = strided_grid(wrt_ceil_div(wrt_ceil_div(from.rows, 16) * to.slabs, PACK_WARPS));
    launch(call, "pack_slabs", pack_slabs, grid, 32 * PACK_WARPS, 0, PackParams{nullptr, to, from});
}

enum { EMBED_WARPS = 16 };

struct EmbedParams {
    uint64_t *stamp;
    float *out;
    const int32_t *ids;
    wrt_matrix table;
    float scale;
};

// The warp decodes a whole slab, and the four lanes that hold the row keep theirs.
template <class Format>
WEFT_DEVICE void embed_slab(const EmbedParams &p, float *out, int id, int slab) {
    typename Format::Share share = load_slab<Format>(p.table, slab_address(p.table, id / 16, slab));
    WEFT_UNROLL
    for (int step = 0; step < Format::COLS / 32; step++) {
        StepWeights w = decode_step<Format>(share, step);
        int k = slab * Format::COLS + step * 32 + lane_index() % 4 * 8;
        WEFT_UNROLL
        for (int j = 0; j < 4; j++) {
            uint32_t pair = id % 16 < 8 ? w.low[j] : w.high[j];
            if (lane_index() / 4 == id % 8 && k < p.table.cols) {
                out[k + 2 * j] = p.scale * half_to_float((uint16_t)pair);
                out[k + 2 * j + 1] = p.scale * half_to_float((uint16_t)(pair >> 16));
            }
        }
    }
}

WEFT_DEVICE float float_weight(const wrt_matrix &m, int row, int k) {
    int64_t at = (int64_t)row * m.slabs * m.slab_cols + k;
    if (m.layout == WEFT_F32) return ((const float *)m.data)[at];
    uint16_t bits = ((const uint16_t *)m.data)[at];
    return m.layout == WEFT_F16 ? half_to_float(bits) : bfloat_first(bits);
}

// A block a row.
static __global__ void __launch_bounds__(32 * EMBED_WARPS) embed_rows(const EmbedParams p) {
    release_then_await(p.stamp);
    float *out = p.out + (int64_t)blockIdx.x * p.table.cols;
    int id = p.ids[blockIdx.x];
    bool valid = id >= 0 && id < p.table.rows;
    if (!valid) {
        for (int k = threadIdx.x; k < p.table.cols; k += blockDim.x) out[k] = NAN;
        return;
    }
    if (!is_quantised(p.table)) {
        // One request for the row spares the loop a trip to memory in each turn.
        int64_t bytes = p.table.slabs * 256ll;
        if (threadIdx.x == 0) prefetch_l2(p.table.data + id * bytes, (uint32_t)bytes);
        for (int k = threadIdx.x; k < p.table.cols; k += blockDim.x) out[k] = p.scale * float_weight(p.table, id, k);
        return;
    }
    for (int slab = warp_index(); slab < p.table.slabs; slab += EMBED_WARPS) switch (p.table.layout) {
#define X(layout, ...)                                                                                                 \
    case layout: embed_slab<__VA_ARGS__>(p, out, id, slab); break;
            FOR_EACH_QUANTISED_FORMAT(X)
#undef X
        }
}
