// The matmul for more rows than the fused one takes: a block multiplies 128 rows of a weight by up to 64 rows of x
// over a share of the columns, and leaves raw sums.
//
// Each warp decodes one tile straight from global memory into registers, a slab ahead of its use. x goes through two
// buffers of shared memory that all the warps read.
#pragma once

#include "matmul_stages.cuh"

enum { TILED_WARPS = 8 };

struct TiledParams {
    uint64_t *stamp;
    wrt_matrix weights[3];
    int groups[3]; // of TILED_WARPS tiles, in each weight
    const uint16_t *halves, *bfloats;
    int rows, x_pitch, row_tiles;
    int chunks_per_split;
    RawSums raw;
    int ahead;
};

template <int ROWS>
static constexpr int tiled_buffer_bytes = ROWS * (2 * CHUNK + ROW_PADDING);

// One block's share.
struct TiledWork {
    int tile, first_row, first_slab, end_slab, ahead;
};

template <int ROWS, class Format>
WEFT_DEVICE void stage_slab_of_x(const TiledParams &p, TiledWork work, int slab) {
    constexpr int PIECES = Format::COLS / 8; // of 16 bytes, in a row
    const uint16_t *x = (Format::BFLOAT ? p.bfloats : p.halves) + slab * Format::COLS;
    uint8_t *buffer = shared_memory() + slab % 2 * tiled_buffer_bytes<ROWS>;
    WEFT_UNROLL
    for (int first = 0; first < ROWS * PIECES; first += 32 * TILED_WARPS) {
        int i = first + threadIdx.x, row = work.first_row + i / PIECES;
        if (i < ROWS * PIECES)
            copy_async(buffer + i / PIECES * (2 * CHUNK + ROW_PADDING) + i % PIECES * 16,
                       x + (int64_t)min(row, p.rows - 1) * p.x_pitch + i % PIECES * 8, row < p.rows);
    }
    copy_commit();
}

template <int ROWS, class Format>
WEFT_DEVICE void multiply_tiles(const TiledParams &p, const wrt_matrix &weight, TiledWork work, float sums[][4]) {
    constexpr int PITCH = 2 * CHUNK + ROW_PADDING;
    stage_slab_of_x<ROWS, Format>(p, work, work.first_slab);
    typename Format::Share next = Format::load(weight, work.tile, work.first_slab);
    WEFT_NO_UNROLL
    for (int slab = work.first_slab; slab < work.end_slab; slab++) {
        typename Format::Share share = next;
        copy_wait<0>();
        __syncthreads();
        if (slab + 1 < work.end_slab) {
            stage_slab_of_x<ROWS, Format>(p, work, slab + 1);
            next = Format::load(weight, work.tile, slab + 1);
        }
        if (Format::QUANTISED && work.ahead > 1 && slab + work.ahead < work.end_slab)
            prefetch_slabs(weight, work.tile, slab + work.ahead, 1);
        const uint8_t *x =
            shared_memory() + slab % 2 * tiled_buffer_bytes<ROWS> + lane_index() / 4 * PITCH + lane_index() % 4 * 16;
        WEFT_UNROLL
        for (int step = 0; step < Format::COLS / 32; step++) {
            StepWeights w = decode_step<Format>(share, step);
            WEFT_UNROLL
            for (int i = 0; i < ROWS / 8; i++)
                multiply_step<Format::BFLOAT>(sums[i], w, *(const uint4 *)(x + 8 * i * PITCH + step * 64));
        }
    }
}

// Row tiles vary fastest, so that the blocks that read the same weights run together and find them in L2.
template <int ROWS>
static __global__ void __launch_bounds__(32 * TILED_WARPS, 2) matmul_tiled(const __grid_constant__ TiledParams p) {
    int part = 0, group = blockIdx.x / p.row_tiles;
    while (group >= p.groups[part]) group -= p.groups[part++];
    const wrt_matrix &weight = p.weights[part];
    int tile = group * TILED_WARPS + warp_index(), slabs = p.chunks_per_split * (CHUNK / weight.slab_cols);
    TiledWork work = {min(tile, tile_count(weight) - 1), (int)(blockIdx.x % p.row_tiles) * ROWS,
                      (int)blockIdx.y * slabs, min((int)(blockIdx.y + 1) * slabs, weight.slabs),
                      p.ahead / weight.slab_bytes};
    prefetch_slabs(weight, work.tile, work.first_slab, min(work.ahead, work.end_slab - work.first_slab));
    await_inputs(p.stamp);
    dependency_release();

    float sums[ROWS / 8][4] = {};
    switch (weight.layout) {
#define X(id, ...)                                                                                                     \
    case id: multiply_tiles<ROWS, __VA_ARGS__>(p, weight, work, sums); break;
        FOR_EACH_FORMAT(X)
#undef X
    }

    float *to = (float *)p.raw.data + (int64_t)blockIdx.y * p.rows * p.raw.pitch + p.raw.first_col[part] + tile * 16 +
                lane_index() / 4;
    WEFT_UNROLL
    for (int i = 0; i < ROWS / 2; i++) {
        int row = work.first_row + i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
        if (row < p.rows && tile == work.tile) to[(int64_t)row * p.raw.pitch + i % 4 / 2 * 8] = sums[i / 4][i % 4];
    }
}
