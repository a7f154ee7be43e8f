// The matmul for more rows than the fused one takes. x has been narrowed to 16 bits, and matmul.cuh has the terms.
//
// clang-format off
// Eight warps multiply eight tiles of a weight by ROWS rows of x, over one split of the columns:
//
//                   split 0        split 1
//               +--------------+--------------+
//   ROWS of x   |  a slab's width at a time,  |    through two buffers of shared memory that all eight warps read
//               +--------------+--------------+
//   tile 0      |    warp 0    |              |
//   ...         |     ...      |              |    straight from global memory into registers, a slab ahead of its use
//   tile 7      |    warp 7    |              |
//               +--------------+--------------+
//
//   split    a range of whole chunks. Splitting the columns gives a small product enough blocks to fill the card.
//   paired   A block is normally those eight warps, and leaves raw sums for finish_sums. Where a result needs just two
//            such sums, of two splits or of a weight and its gate, a paired block of 16 warps computes both and does
//            the ending itself, which saves a launch.
//   side     which eight warps of a paired block: 0 or 1
// clang-format on
#pragma once

#include "matmul_ending.cuh"

struct TiledParams {
    uint64_t *stamp;
    Product product;
    int weight_blocks[MAX_PARTS]; // how many times TILED_WARPS tiles each part has
    const uint16_t *x_halves;     // [row][x_pitch]; null if no weight decodes to float16
    const uint16_t *x_bfloats;    // likewise
    const float *inverses;        // [row]: what narrow_rows left to be multiplied in, or null
    int x_pitch;
    int row_blocks; // how many times ROWS rows x has
    int chunks_per_split;
    RawSums raw;
    const ExpertBlock *expert_blocks; // [row_blocks], or null
};

struct TiledWork {
    int tile; // this warp's
    int first_row;
    int first_slab;
    int end_slab;
    uint8_t *buffers; // this side's two
};

// Starts the copy of ROWS x COLS values of x, with zeros past its last row. A thread copies the same 16 bytes of every
// few rows: `to` and `from` are its first, and rows_left counts the rows of x from that one on.
template <int ROWS, int COLS>
WEFT_DEVICE void stage_x(uint8_t *to, const uint16_t *from, int pitch, int rows_left) {
    constexpr int THREADS_PER_ROW = COLS / 8;
    constexpr int ROWS_AT_ONCE = TILED_THREADS / THREADS_PER_ROW;
    if (ROWS_AT_ONCE <= ROWS || threadIdx.x % TILED_THREADS < ROWS * THREADS_PER_ROW) {
        WEFT_UNROLL
        for (int row = 0; row < ROWS; row += ROWS_AT_ONCE) {
            copy_async(to + row * TILED_PITCH, from, row < rows_left);
            from += ROWS_AT_ONCE * (int64_t)pitch;
        }
    }
    copy_commit();
}

// sums[i] is the mma result for rows 8i to 8i + 7 of the block's x.
template <int ROWS, class Format>
WEFT_DEVICE void multiply_tiles(const TiledParams &p, const wrt_matrix &weight, TiledWork work, int expert,
                                float (*sums)[4]) {
    constexpr int BUFFER_BYTES = ROWS * TILED_PITCH;
    constexpr int THREADS_PER_ROW = Format::COLS / 8;
    // What this thread copies of x, and what it then reads.
    int row = threadIdx.x % TILED_THREADS / THREADS_PER_ROW;
    int piece = threadIdx.x % THREADS_PER_ROW;
    int rows_left = p.product.rows - work.first_row - row;
    const uint16_t *copy_from = Format::BFLOAT ? p.x_bfloats : p.x_halves;
    copy_from += (int64_t)(work.first_row + row) * p.x_pitch + work.first_slab * Format::COLS + piece * 8;
    uint8_t *copy_to = work.buffers + row * TILED_PITCH + piece * 16;
    const uint8_t *x = work.buffers + quad_index() * TILED_PITCH + lane_in_quad() * 16;
    const uint8_t *address = slab_address(weight, expert * tile_count(weight) + work.tile, work.first_slab);

    // Each turn starts the loads for the next, so the first turn only loads and the last only multiplies. The first
    // loads are not ahead of the loop, because ptxas would then wait for every slab as soon as it had asked for it.
    typename Format::Fragment next = {};
    int count = work.end_slab - work.first_slab;
    WEFT_NO_UNROLL
    for (int left = count; left >= 0; left--) {
        int buffer = (left & 1) * BUFFER_BYTES; // worked out anew, since registers are short here
        bool first_turn = left == count;
        typename Format::Fragment fragment = next;
        if (left > 0) next = Format::fetch(weight, address);
        if (first_turn) {
            await_inputs(p.stamp);
            dependency_release();
        }
        copy_wait<0>();
        __syncthreads();
        if (left > 0) stage_x<ROWS, Format::COLS>(copy_to + (buffer ^ BUFFER_BYTES), copy_from, p.x_pitch, rows_left);
        copy_from += Format::COLS;
        address += Format::STRIDE;
        if (first_turn) continue;

        fragment = Format::arrange(fragment);
        WEFT_UNROLL
        for (int step = 0; step < Format::COLS / STEP_COLS; step++) {
            StepWeights weights = decode_step<Format>(fragment, step);
            WEFT_UNROLL
            for (int i = 0; i < ROWS / 8; i++) {
                uint4 x_values = *(const uint4 *)(x + buffer + 8 * i * TILED_PITCH + step * 2 * STEP_COLS);
                multiply_step<Format::BFLOAT>(sums[i], weights, x_values);
            }
        }
    }
}

// The row of x and the output that a lane's sums[i / 4][i % 4] belongs to.
WEFT_DEVICE int sum_row(TiledWork work, int i) { return work.first_row + i / 4 * 8 + lane_in_quad() * 2 + i % 2; }
WEFT_DEVICE int sum_output(TiledWork work, int i) { return work.tile * TILE_ROWS + i % 4 / 2 * 8 + quad_index(); }

// The ending of a paired block. Both sides put their sums in shared memory. Then side 0 finishes the first half of the
// rows, and side 1 the second.
template <int ROWS>
WEFT_DEVICE void finish_pair(const TiledParams &p, int part_index, TiledWork work, bool has_tile,
                             const float (*sums)[4]) {
    constexpr int VALUES = ROWS / 4; // that a thread finishes
    const Product &product = p.product;
    const Part &part = product.parts[part_index];
    int side = threadIdx.x / TILED_THREADS;

    // These loads go first, so that the barriers hide them.
    float inverses[VALUES], residuals[VALUES], biases[2];
    WEFT_UNROLL
    for (int i = 0; i < VALUES; i++) {
        int row = sum_row(work, i) + side * ROWS / 2;
        int output = sum_output(work, i);
        inverses[i] = p.inverses ? p.inverses[min(row, product.rows - 1)] : 1;
        residuals[i] = load_residual(product, part, row, output, has_tile && in_result(product, part, row, output));
    }
    WEFT_UNROLL
    for (int half = 0; half < 2; half++) {
        int output = sum_output(work, 2 * half);
        biases[half] = load_bias(part, output, output < part.weight.rows);
    }
    float inverse_prescale = __frcp_rn(product.parts[product.gated ? side : part_index].weight.prescale);

    float4 *exchange = (float4 *)shared_memory(); // [8 rows of x][side][thread], in place of the buffers
    __syncthreads();
    WEFT_UNROLL
    for (int i = 0; i < ROWS / 8; i++) {
        float4 own = make_float4(sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
        exchange[2 * i * TILED_THREADS + threadIdx.x] = scale4(own, inverse_prescale);
    }
    __syncthreads();

    exchange += side * ROWS / 8 * TILED_THREADS + threadIdx.x % TILED_THREADS;
    WEFT_UNROLL
    for (int mma = 0; mma < VALUES / 4; mma++) {
        float4 first = exchange[2 * mma * TILED_THREADS];
        float4 second = exchange[(2 * mma + 1) * TILED_THREADS];
        const float of_side_0[4] = {first.x, first.y, first.z, first.w};
        const float of_side_1[4] = {second.x, second.y, second.z, second.w};
        WEFT_UNROLL
        for (int j = 0; j < 4; j++) {
            int i = 4 * mma + j;
            int row = sum_row(work, i) + side * ROWS / 2;
            int output = sum_output(work, i);
            float sum = of_side_0[j] + (product.gated ? 0 : of_side_1[j]);
            float value = finish_value(product, sum, of_side_1[j], inverses[i], biases[j / 2], residuals[i]);
            if (has_tile && in_result(product, part, row, output)) store_result(part, row, output, value);
        }
    }
}

template <int ROWS>
WEFT_DEVICE void store_raw_sums(const TiledParams &p, int part, int split, TiledWork work, bool has_tile,
                                const float (*sums)[4]) {
    float *to = (float *)p.raw.data + (int64_t)split * p.product.rows * p.raw.pitch + p.raw.first_col[part];
    WEFT_UNROLL
    for (int i = 0; i < ROWS / 2; i++) {
        if (sum_row(work, i) < p.product.rows && has_tile)
            to[(int64_t)sum_row(work, i) * p.raw.pitch + sum_output(work, i)] = sums[i / 4][i % 4];
    }
}

// blockIdx.y is the split. In blockIdx.x the rows of x vary fastest, so that the blocks that read the same weights run
// together and find them in L2. With experts, whose weights differ, it is the blocks that read the same rows of x.
template <int ROWS>
static __global__ void __launch_bounds__(2 * TILED_THREADS, 1) matmul_tiled(const __grid_constant__ TiledParams p) {
    int part = 0;
    int weight_block = blockIdx.x / p.row_blocks;
    int row_block = blockIdx.x % p.row_blocks;
    int expert = 0;
    if (p.expert_blocks) {
        int weight_blocks = gridDim.x / p.row_blocks;
        weight_block = blockIdx.x % weight_blocks;
        row_block = blockIdx.x / weight_blocks;
        dependency_wait();
        expert = p.expert_blocks[row_block].expert;
        if (expert < 0) return;
    }
    int side = warp_index() / TILED_WARPS;
    while (weight_block >= p.weight_blocks[part]) {
        weight_block -= p.weight_blocks[part];
        part++;
    }
    const wrt_matrix &weight = p.product.parts[part + (p.product.gated ? side : 0)].weight;
    int tile = weight_block * TILED_WARPS + warp_index() % TILED_WARPS;
    int split = blockIdx.y + (p.product.gated ? 0 : side);
    int slabs_per_split = p.chunks_per_split * (CHUNK_COLS / weight.slab_cols);

    // A warp past the last tile must still copy x and meet the barriers, so it repeats that tile and stores nothing.
    TiledWork work;
    work.tile = min(tile, tile_count(weight) - 1);
    work.first_row = row_block * ROWS;
    work.first_slab = split * slabs_per_split;
    work.end_slab = min((split + 1) * slabs_per_split, weight.slabs);
    work.buffers = shared_memory() + side * 2 * ROWS * TILED_PITCH;

    float sums[ROWS / 8][4] = {};
    switch (weight.layout) {
#define CASE(layout, Format)                                                                                           \
    case layout: multiply_tiles<ROWS, Format>(p, weight, work, expert, sums); break;
        FOR_EACH_FORMAT(CASE)
#undef CASE
    }
    bool has_tile = tile == work.tile;
    bool paired = blockDim.x > TILED_THREADS;
    if (paired)
        finish_pair<ROWS>(p, part, work, has_tile, sums);
    else
        store_raw_sums<ROWS>(p, part, split, work, has_tile, sums);
}

// Launches the kernel whose ROWS is tiled_rows, with one side or two. Only cuda_matmul_staged.cu compiles it.
void wrt_launch_tiled(wrt_call *call, const char *name, const TiledParams &p, int tiled_rows, dim3 grid, int sides);
