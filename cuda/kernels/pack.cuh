// Packing a quantised weight at upload, from its file's layout into slabs. formats.cuh has the terms.
//
// A warp packs one slab at a time, and the grid strides over the slabs.
#pragma once

#include "formats.cuh"

constexpr int PACK_WARPS = 4;

struct PackParams {
    uint64_t *stamp;
    wrt_matrix to; // starts at the source's first row
    Source from;
};

template <class Format>
WEFT_DEVICE void pack_slab(uint8_t *slab, const Source &source, int row, int col) {
    if constexpr (!Format::ROW_MAJOR) Format::pack(slab, source, row, col);
}

static __global__ void pack_slabs(const PackParams p) {
    await_inputs(p.stamp);
    int tiles = (p.from.rows + TILE_ROWS - 1) / TILE_ROWS;
    int64_t count = (int64_t)tiles * p.to.slabs;
    for (int64_t i = blockIdx.x * PACK_WARPS + warp_index(); i < count; i += (int64_t)gridDim.x * PACK_WARPS) {
        uint8_t *slab = const_cast<uint8_t *>(p.to.data) + i * p.to.slab_bytes;
        int row = (int)(i / p.to.slabs) * TILE_ROWS;
        int col = (int)(i % p.to.slabs) * p.to.slab_cols;
        switch (p.to.layout) {
#define CASE(layout, Format)                                                                                           \
    case layout: pack_slab<Format>(slab, p.from, row, col); break;
            FOR_EACH_FORMAT(CASE)
#undef CASE
        }
    }
}
