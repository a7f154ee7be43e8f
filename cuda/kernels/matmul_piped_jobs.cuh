// The arguments of matmul_piped, and how its work is cut into jobs. matmul.cuh has further terms.
//
// clang-format off
//   line          128 bytes of one row of x: 64 values of 16 bits, or 128 of 8
//   stride        128 columns, which a consumer multiplies at once
//   row block     ROWS rows of x. matmul_lines.cuh lays each out so that one copy brings a line of all its rows.
//   weight block  8 tiles of a weight; with a gate, 4 tiles of the weight and the same 4 of the gate
//   job           a row block times a weight block, over one split of the columns or, if they are chained, over all
//   band          a few row blocks. Its jobs come together, so that what the SMs read at one time fits L2.
//
//                   weight block 0   1   2
//   band 0   row block 0     job 0   2   4
//            row block 1         1   3   5
//   band 1   row block 2         6   8  10
//            row block 3         7   9  11
// clang-format on
#pragma once

#include "matmul_lines.cuh"

struct PipedPart {
    wrt_matrix weight;
    const uint8_t *x;  // in the type that this weight multiplies
    float factor;      // what the sums lack, apart from their row's inverse
    const float *bias; // [expert][weight.rows], or null
    float *out;        // [split, unless they are chained][row][out_pitch], aligned to 16 bytes
    int out_pitch;     // a multiple of 4
    int end_block;     // the weight block after its last, among those of all parts
};

// A part that leaves raw sums. x has a pointer for each type.
static inline PipedPart raw_piped_part(const wrt_matrix &weight, uint8_t *const *x, float *sums, int pitch) {
    PipedPart part = {};
    part.weight = weight;
    part.x = x[operands_of(weight, PIPED)];
    part.factor = 1;
    part.out = sums;
    part.out_pitch = pitch;
    return part;
}

// Has it leave its result instead.
static inline void finish_in_place(PipedPart *part, const float *bias, float *out, int pitch) {
    part->factor = sums_factor(part->weight, PIPED);
    part->bias = bias;
    part->out = out;
    part->out_pitch = pitch;
}

struct PipedParams {
    PipedPart parts[MAX_PARTS];
    int result_parts; // the first so many have an out
    int weight_blocks;
    Gating gating;           // if there is a gate, parts[1] is that of parts[0]
    const float *inverses;   // [row]: what narrow_rows left to be multiplied in, or null
    const float *residual;   // shaped as parts[0].out, or null
    bool adds_to_out;        // instead of that: out is the residual, and L2 does the adding
    NarrowedResult narrowed; // with a gate; its rows are as wide as those of parts[0].out would be

    int rows, row_blocks, band_blocks;
    int x_pitch; // values in a row
    int chunks_per_split, splits;
    bool chained; // a job takes all the splits, one after another
    PipedRelay relay;
    float4 *carries;    // for either of those, [block][ROWS / 8][consumer thread]: a job's sums so far
    uint32_t *meetings; // for a relay, a counter for each block
    bool weights_read_once;
    PipedRings rings;
    int first_block, blocks; // of the grid

    const ExpertBlock *expert_blocks; // [row_blocks], or null
    const int32_t *used_row_blocks;   // with those: how many have rows
    // How many experts there are, if expert_blocks is worth reading before the wait for it; otherwise 0.
    int guessable_experts;
};

struct Job {
    int part;
    int first_tile;
    int row_block;
    int split; // the first
};

// The splits that are jobs of their own.
WEFT_HOST_DEVICE int parallel_splits(const PipedParams &p) { return p.chained ? 1 : p.splits; }

WEFT_DEVICE int job_count(const PipedParams &p) {
    int row_blocks = p.expert_blocks ? *p.used_row_blocks : p.row_blocks;
    return row_blocks * p.weight_blocks * parallel_splits(p);
}

WEFT_DEVICE Job find_job(const PipedParams &p, unsigned index) {
    Job job = {};
    if (parallel_splits(p) > 1) {
        job.split = index % p.splits;
        index /= p.splits;
    }
    unsigned first_row_block = index / (p.band_blocks * p.weight_blocks) * p.band_blocks;
    unsigned in_band = index - first_row_block * p.weight_blocks;
    unsigned band_blocks = min(p.band_blocks, p.row_blocks - (int)first_row_block);
    int weight_block = in_band / band_blocks;
    job.row_block = first_row_block + in_band % band_blocks;

    WEFT_NO_UNROLL
    while (weight_block >= p.parts[job.part].end_block) job.part++;
    if (job.part > 0) weight_block -= p.parts[job.part - 1].end_block;
    job.first_tile = weight_block * piped_block_tiles(p.gating.gated);
    return job;
}

constexpr int STRIDE_COLS = 128;

struct Strides {
    int first, end;
};

// Those of the chunks from `first` up to `end`, as far as the weight has slabs.
WEFT_DEVICE Strides strides_of(const wrt_matrix &weight, int first, int end) {
    constexpr int OF_CHUNK = CHUNK_COLS / STRIDE_COLS;
    Strides strides;
    strides.first = first * OF_CHUNK;
    strides.end = min(end * OF_CHUNK, (weight.slabs * weight.slab_cols + STRIDE_COLS - 1) / STRIDE_COLS);
    return strides;
}

// What one of the eight consumer warps multiplies.
struct WarpTile {
    int part;
    int tile; // in the whole stack
};

// With a gate, the first two warps of each warpgroup take the weight, and the other two the same tiles of the gate. A
// warp past the last tile repeats that one, since wgmma needs all four.
WEFT_DEVICE WarpTile warp_tile(const PipedParams &p, Job job, int expert, int warp) {
    bool gated = p.gating.gated;
    int tiles = tile_count(p.parts[job.part].weight);
    WarpTile own;
    own.part = job.part + (gated ? warp / 2 % 2 : 0);
    own.tile = expert * tiles + min(job.first_tile + (gated ? warp / 4 * 2 + warp % 2 : warp), tiles - 1);
    return own;
}

template <int ROWS>
WEFT_DEVICE ExpertBlock row_block_of(const PipedParams &p, Job job) {
    if (p.expert_blocks) return p.expert_blocks[job.row_block];
    ExpertBlock block = {};
    block.rows = min(p.rows - job.row_block * ROWS, ROWS);
    return block;
}

// Launches the kernel for one product, or for two if a block has PIPED_BESIDE_ROWS. It sets their weight blocks, rings,
// meetings and places in the grid. Only cuda_matmul_piped.cu compiles the kernel.
void wrt_launch_piped(wrt_call *call, const char *name, const PipedParams *products, int count, int block_rows);
