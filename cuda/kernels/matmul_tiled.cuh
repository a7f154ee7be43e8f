// The matmul for more rows than the fused one takes: a block multiplies 128 rows of a weight by up to 64 rows of x
// over a share of the columns, and leaves raw sums.
//
// Each warp decodes one tile straight from global memory into registers, a slab ahead of its use. x goes through two
// buffers of shared memory that all the warps read.
#pragma once

#include "matmul_stages.cuh"

static const int TILED_PREFETCH_BYTES = 4608; // for each warp, before its inputs are ready

enum { TILED_WARPS = 8, TILED_PITCH = 2 * CHUNK + ROW_PADDING };

struct TiledParams {
    uint64_t *stamp;
    wrt_matrix weights[3];
    int groups[3]; // of TILED_WARPS tiles, in each weight
    const uint16_t *halves, *bfloats;
    int rows, x_pitch, row_tiles;
    int chunks_per_split;
    RawSums raw;
    int prefetch_bytes;
};

// One block's share.
struct TiledWork {
    int tile, first_row, first_slab, end_slab, ahead;
};

// A thread copies the same 16 bytes of every few rows, and `from` is its first. `left` counts the rows from there on.
template <int ROWS, int COLS>
WEFT_DEVICE void stage_x(uint8_t *to, const uint16_t *from, int pitch, int left) {
    constexpr int AT_ONCE = 32 * TILED_WARPS / (COLS / 8); // rows
    if (AT_ONCE <= ROWS || threadIdx.x < ROWS * COLS / 8) {
        WEFT_UNROLL
        for (int row = 0; row < ROWS; row += AT_ONCE, from += AT_ONCE * (int64_t)pitch)
            copy_async(to + row * TILED_PITCH, from, row < left);
    }
    copy_commit();
}

template <int ROWS, class Format>
WEFT_DEVICE void multiply_tiles(const TiledParams &p, const wrt_matrix &weight, TiledWork work, float sums[][4]) {
    constexpr int BUFFER = ROWS * TILED_PITCH;
    int row = threadIdx.x / (Format::COLS / 8), piece = threadIdx.x % (Format::COLS / 8),
        rows_left = p.rows - work.first_row - row;
    const uint16_t *from = Format::BFLOAT ? p.bfloats : p.halves;
    from += (int64_t)(work.first_row + row) * p.x_pitch + work.first_slab * Format::COLS + piece * 8;
    uint8_t *to = shared_memory() + row * TILED_PITCH + piece * 16;
    const uint8_t *x = shared_memory() + lane_index() / 4 * TILED_PITCH + lane_index() % 4 * 16;
    const uint8_t *at = slab_address(weight, work.tile, work.first_slab);

    stage_x<ROWS, Format::COLS>(to, from, p.x_pitch, rows_left);
    typename Format::Share next = Format::load(weight, at);
    WEFT_NO_UNROLL
    for (int left = work.end_slab - work.first_slab, buffer = 0; left > 0; left--, buffer ^= BUFFER) {
        typename Format::Share share = next;
        copy_wait<0>();
        __syncthreads();
        if (left > 1) {
            stage_x<ROWS, Format::COLS>(to + (buffer ^ BUFFER), from += Format::COLS, p.x_pitch, rows_left);
            next = Format::load(weight, at += Format::STRIDE);
        }
        WEFT_UNROLL
        for (int step = 0; step < Format::COLS / 32; step++) {
            StepWeights w = decode_step<Format>(share, step);
            WEFT_UNROLL
            for (int i = 0; i < ROWS / 8; i++)
                multiply_step<Format::BFLOAT>(sums[i], w,
                                              *(const uint4 *)(x + buffer + 8 * i * TILED_PITCH + step * 64));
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
                      p.prefetch_bytes / weight.slab_bytes};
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
