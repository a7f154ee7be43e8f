// The matmul for more rows than the fused one takes: a block multiplies 128 rows of a weight by up to 64 rows of x
// over a share of the columns, and leaves raw sums.
//
// Each warp decodes one tile straight from global memory into registers, a slab ahead of its use. x goes through two
// buffers of shared memory that all the warps read.
//
// Where a result needs just two such shares, the halves of the columns or a weight and its gate, one block of twice
// the size takes the pair and finishes the result itself, which saves a launch.
#pragma once

#include "matmul_stages.cuh"

enum { TILED_WARPS = 8, TILED_THREADS = 32 * TILED_WARPS, TILED_PITCH = 2 * CHUNK + ROW_PADDING };

struct TiledParams {
    uint64_t *stamp;
    Product m;
    int groups[3]; // of TILED_WARPS tiles, in each weight
    const uint16_t *halves, *bfloats;
    const float *inverses; // of each row's range, or null
    int x_pitch, row_tiles;
    int chunks_per_split;
    RawSums raw;
};

// The share of TILED_WARPS warps.
struct TiledWork {
    int tile, first_row, first_slab, end_slab;
    uint8_t *buffers;
};

// A thread copies the same 16 bytes of every few rows, and `from` is its first. `left` counts the rows from there on.
template <int ROWS, int COLS>
WEFT_DEVICE void stage_x(uint8_t *to, const uint16_t *from, int pitch, int left) {
    constexpr int AT_ONCE = TILED_THREADS / (COLS / 8); // rows
    if (AT_ONCE <= ROWS || threadIdx.x % TILED_THREADS < ROWS * COLS / 8) {
        WEFT_UNROLL
        for (int row = 0; row < ROWS; row += AT_ONCE, from += AT_ONCE * (int64_t)pitch)
            copy_async(to + row * TILED_PITCH, from, row < left);
    }
    copy_commit();
}

template <int ROWS, class Format>
WEFT_DEVICE void multiply_tiles(const TiledParams &p, const wrt_matrix &weight, TiledWork work, float sums[][4]) {
    constexpr int BUFFER = ROWS * TILED_PITCH;
    int row = threadIdx.x % TILED_THREADS / (Format::COLS / 8), piece = threadIdx.x % (Format::COLS / 8),
        rows_left = p.m.rows - work.first_row - row;
    const uint16_t *from = Format::BFLOAT ? p.bfloats : p.halves;
    from += (int64_t)(work.first_row + row) * p.x_pitch + work.first_slab * Format::COLS + piece * 8;
    uint8_t *to = work.buffers + row * TILED_PITCH + piece * 16;
    const uint8_t *x = work.buffers + lane_index() / 4 * TILED_PITCH + lane_index() % 4 * 16;
    const uint8_t *at = slab_address(weight, work.tile, work.first_slab);

    // The first turn only loads, and waits for x. Given loads ahead of the loop, ptxas waits for each slab as soon as
    // it has asked.
    typename Format::Share next = {};
    int count = work.end_slab - work.first_slab;
    WEFT_NO_UNROLL
    for (int left = count, buffer = BUFFER; left >= 0; left--, buffer ^= BUFFER) {
        typename Format::Share share = next;
        if (left > 0) next = Format::fetch(weight, at);
        if (left == count) {
            await_inputs(p.stamp);
            dependency_release();
        }
        copy_wait<0>();
        __syncthreads();
        if (left > 0) stage_x<ROWS, Format::COLS>(to + (buffer ^ BUFFER), from, p.x_pitch, rows_left);
        from += Format::COLS, at += Format::STRIDE;
        if (left == count) continue;
        share = Format::arrange(share);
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

// Where sum i of a lane belongs: its row of x, and its row of the weight.
WEFT_DEVICE int sum_row(TiledWork work, int i) { return work.first_row + i / 4 * 8 + lane_index() % 4 * 2 + i % 2; }
WEFT_DEVICE int sum_output(TiledWork work, int i) { return work.tile * 16 + i % 4 / 2 * 8 + lane_index() / 4; }

// Both halves of the block leave their sums in shared memory, and each then finishes half of the rows.
template <int ROWS>
WEFT_DEVICE void finish_pair(const TiledParams &p, int output, TiledWork work, bool live, const float sums[][4]) {
    const Product &m = p.m;
    const Part &part = m.parts[output];
    float4 *both = (float4 *)shared_memory();
    int second = threadIdx.x / TILED_THREADS;
    float inverses[ROWS / 4], residuals[ROWS / 4], biases[2];
    WEFT_UNROLL
    for (int i = 0; i < ROWS / 4; i++) {
        int row = min(sum_row(work, i) + second * ROWS / 2, m.rows - 1);
        int n = min(sum_output(work, i), part.weight.rows - 1);
        inverses[i] = p.inverses ? p.inverses[row] : 1;
        residuals[i] = m.residual && live && row == sum_row(work, i) + second * ROWS / 2 && n == sum_output(work, i)
                           ? m.residual[(int64_t)row * part.weight.rows + n]
                           : 0;
        biases[i % 4 / 2] = part.bias ? part.bias[n] : 0;
    }
    float factor = __frcp_rn(m.parts[m.gated ? second : output].weight.prescale);
    __syncthreads();
    WEFT_UNROLL
    for (int i = 0; i < ROWS / 8; i++)
        both[2 * i * TILED_THREADS + threadIdx.x] =
            scale4(make_float4(sums[i][0], sums[i][1], sums[i][2], sums[i][3]), factor);
    __syncthreads();
    both += second * ROWS / 8 * TILED_THREADS + threadIdx.x % TILED_THREADS;
    WEFT_UNROLL
    for (int group = 0; group < ROWS / 16; group++) {
        float4 a = both[2 * group * TILED_THREADS], b = both[(2 * group + 1) * TILED_THREADS];
        const float firsts[4] = {a.x, a.y, a.z, a.w}, seconds[4] = {b.x, b.y, b.z, b.w};
        WEFT_UNROLL
        for (int j = 0; j < 4; j++) {
            int i = 4 * group + j, row = sum_row(work, i) + second * ROWS / 2, n = sum_output(work, i);
            float value = (firsts[j] + (m.gated ? 0 : seconds[j])) * inverses[i] + biases[j / 2];
            if (m.gated) value *= activate(seconds[j] * inverses[i], m.activation);
            if (live && row < m.rows && n < part.weight.rows)
                part.out[(int64_t)row * part.weight.rows + n] = value + residuals[i];
        }
    }
}

// Row tiles vary fastest, so that the blocks that read the same weights run together and find them in L2.
template <int ROWS>
static __global__ void __launch_bounds__(2 * TILED_THREADS, 1) matmul_tiled(const __grid_constant__ TiledParams p) {
    int output = 0, group = blockIdx.x / p.row_tiles, second = warp_index() / TILED_WARPS;
    while (group >= p.groups[output]) group -= p.groups[output++];
    const wrt_matrix &weight = p.m.parts[output + (p.m.gated ? second : 0)].weight;
    int tile = group * TILED_WARPS + warp_index() % TILED_WARPS, split = blockIdx.y + (p.m.gated ? 0 : second);
    int slabs = p.chunks_per_split * (CHUNK / weight.slab_cols);
    TiledWork work = {min(tile, tile_count(weight) - 1), (int)(blockIdx.x % p.row_tiles) * ROWS, split * slabs,
                      min((split + 1) * slabs, weight.slabs), shared_memory() + second * 2 * ROWS * TILED_PITCH};

    float sums[ROWS / 8][4] = {};
    switch (weight.layout) {
#define X(id, ...)                                                                                                     \
    case id: multiply_tiles<ROWS, __VA_ARGS__>(p, weight, work, sums); break;
        FOR_EACH_FORMAT(X)
#undef X
    }
    if (blockDim.x > TILED_THREADS) return finish_pair<ROWS>(p, output, work, tile == work.tile, sums);

    float *to = (float *)p.raw.data + (int64_t)split * p.m.rows * p.raw.pitch + p.raw.first_col[output];
    WEFT_UNROLL
    for (int i = 0; i < ROWS / 2; i++)
        if (sum_row(work, i) < p.m.rows && tile == work.tile)
            to[(int64_t)sum_row(work, i) * p.raw.pitch + sum_output(work, i)] = sums[i / 4][i % 4];
}
