// All that a chunk needs and that does not depend on S. delta_chunks.cuh has the terms.
//
// clang-format off
// A block takes one key head of one chunk, in three steps with a barrier between them:
//
//   warp          0        1        2        3        4        5        6        7
//   convolution | Q, 8 rows a warp                  | K                                 |
//   overlaps    | Q K^T, a quarter a warp           | K K^T                             |
//   mixers      | write  | read   | write  | read   | ...                 a lane for each row
//               | a value head    | the next one that shares the key head
// clang-format on
#pragma once

#include "delta_chunks.cuh"

constexpr int PREPARE_WARPS = 8;

struct PrepareShared {
    union {
        KeyRecord key;
        uint4 mixers[PREPARE_WARPS][CHUNK_ROWS * LINE_PIECES]; // once the overlaps are known
    };
    float overlaps[2][CHUNK_ROWS][CHUNK_ROWS + 4]; // of each with K. The padding spreads rows over the banks.
};

// ---- Q and K ----

// A warp convolves 8 rows of Q or K, from `first` in the chunk, and norms and splits them. A lane has four channels.
WEFT_DEVICE void prepare_rows(const DeltaParams &p, const Chunk &chunk, const Head &head, int part, int first,
                              PrepareShared *shared, KeyRecord *record) {
    const Convolution &c = p.convolution;
    int channel = first_channel(p, head, part) + 4 * lane_index();
    auto inputs = load_warp_inputs<float4>(p, chunk.span, chunk.first + first, channel);
    float4 taps[4];
    WEFT_UNROLL
    for (int i = 0; i < 4; i++) taps[i] = ((const float4 *)c.kernel)[channel + i];

    uint2 *copies[2] = {(uint2 *)shared->key.pieces, (uint2 *)record->pieces};
    WEFT_UNROLL
    for (int i = 0; i < WARP_ROWS; i++) {
        const float4 *in = inputs.rows + i;
        float4 v;
        v.x = convolve_and_activate(taps[0], in[0].x, in[1].x, in[2].x, in[3].x);
        v.y = convolve_and_activate(taps[1], in[0].y, in[1].y, in[2].y, in[3].y);
        v.z = convolve_and_activate(taps[2], in[0].z, in[1].z, in[2].z, in[3].z);
        v.w = convolve_and_activate(taps[3], in[0].w, in[1].w, in[2].w, in[3].w);
        v = scale4(v, inverse_length(warp_sum(squares4(v)), part == DELTA_Q ? p.key_dim : 1));

        SplitPair left = split_pair(v.x, v.y, UNIT_SCALE);
        SplitPair right = split_pair(v.z, v.w, UNIT_SCALE);
        PanelOperand place = key_operand(*record, part, first + i, lane_index() / 2 * 8);
        int high_at = 2 * swizzle_piece(place.high) + lane_index() % 2;
        int low_at = high_at + 2 * place.to_low;
        WEFT_UNROLL
        for (uint2 *half_pieces : copies) {
            half_pieces[high_at] = make_uint2(left.high, right.high);
            half_pieces[low_at] = make_uint2(left.low, right.low);
        }
    }
}

// A warp multiplies 16 rows of Q or K by 16 of K.
WEFT_DEVICE void find_overlaps(PrepareShared *shared, int part, int first_row, int first_col) {
    float tiles[2][4] = {};
    WEFT_UNROLL
    for (int dimension = 0; dimension < UsualDelta::DIM; dimension += 16) {
        PanelOperand rows =
            key_operand(shared->key, part, first_row + lane_index() % 16, dimension + lane_index() / 16 * 8);
        SplitOperand a;
        unpack4(a.high, load_matrices(rows.panels + swizzle_piece(rows.high)));
        unpack4(a.low, load_matrices(rows.panels + swizzle_piece(rows.high) + rows.to_low));
        PanelOperand cols = key_operand(shared->key, DELTA_K, first_col, dimension);
        const uint4 b[2] = {load_by_columns(cols, 0), load_by_columns(cols, 1)};
        add_split_products(tiles, a, b);
    }
    constexpr float INVERSE = 1 / (UNIT_SCALE * UNIT_SCALE);
    WEFT_UNROLL
    for (int i = 0; i < 4; i++) {
        const float *sums = tiles[i / 2] + i % 2 * 2;
        float *row = shared->overlaps[part][first_row + i % 2 * 8 + quad_index()];
        *(float2 *)(row + first_col + i / 2 * 8 + 2 * lane_in_quad()) =
            make_float2(sums[0] * INVERSE, sums[1] * INVERSE);
    }
}

// ---- The mixers ----

using MixerRow = float[CHUNK_ROWS];

// The lane's row of what is multiplied by T: of I for `write`, and of Q K^T up to its diagonal for `read`.
WEFT_DEVICE void start_row(MixerRow &row, const PrepareShared &shared, int mixer) {
    WEFT_UNROLL
    for (int j = 0; j < CHUNK_ROWS; j += 4) {
        float4 four = mixer == DELTA_READ ? *(const float4 *)&shared.overlaps[DELTA_Q][lane_index()][j] : zeros4();
        const float overlaps[4] = {four.x, four.y, four.z, four.w};
        WEFT_UNROLL
        for (int i = 0; i < 4; i++) {
            row[j + i] = j + i <= lane_index() ? overlaps[i] : 0;
            if (mixer == DELTA_WRITE && j + i == lane_index()) row[j + i] = 1;
        }
    }
}

// Multiplies the row by T, by substitution from its end. Lane j has the strength of row j.
WEFT_DEVICE void solve_row(MixerRow &row, const PrepareShared &shared, float strength) {
    WEFT_UNROLL
    for (int known = CHUNK_ROWS - 1; known >= 0; known--) {
        row[known] *= __shfl_sync(ALL_LANES, strength, known);
        WEFT_UNROLL
        for (int j = 0; j < known; j++) row[j] = fmaf(-row[known], shared.overlaps[DELTA_K][known][j], row[j]);
    }
}

// Multiplies entry j by kept(last, j), and returns kept(last). Lane j has the Gates::kept of row j.
WEFT_DEVICE float decay_row(MixerRow &row, int last, float kept) {
    float product = 1;
    WEFT_UNROLL
    for (int j = CHUNK_ROWS - 1; j >= 0; j--) {
        row[j] *= product;
        float factor = __shfl_sync(ALL_LANES, kept, j);
        if (j <= last) product *= factor;
    }
    return product;
}

WEFT_DEVICE Range fit_mixer(const MixerRow &row, int mixer) {
    float largest = 0;
    WEFT_UNROLL
    for (int j = 0; j < CHUNK_ROWS; j++) largest = fmaxf(largest, fabsf(row[j]));
    return fit_range(mixer == DELTA_READ ? largest : warp_max_magnitude(largest));
}

// The lines pass through the warp's own shared memory, so that its stores to `lines` are whole ones.
WEFT_DEVICE void store_mixer(const MixerRow &row, float scale, uint4 *staged, uint4 *lines) {
    WEFT_UNROLL
    for (int piece = 0; piece < CHUNK_ROWS / 8; piece++) {
        SplitPair pairs[4];
        WEFT_UNROLL
        for (int i = 0; i < 4; i++) pairs[i] = split_pair(row[8 * piece + 2 * i], row[8 * piece + 2 * i + 1], scale);
        int high = lane_index() * LINE_PIECES + piece;
        int low = high + LINE_PIECES / 2;
        staged[swizzle_piece(high)] = make_uint4(pairs[0].high, pairs[1].high, pairs[2].high, pairs[3].high);
        staged[swizzle_piece(low)] = make_uint4(pairs[0].low, pairs[1].low, pairs[2].low, pairs[3].low);
    }
    __syncwarp();
    WEFT_UNROLL
    for (int turn = 0; turn < LINE_PIECES; turn++) lines[32 * turn + lane_index()] = staged[32 * turn + lane_index()];
    __syncwarp();
}

// Those of the lane's row of the chunk.
WEFT_DEVICE Gates find_gates(const DeltaParams &p, const Chunk &chunk, const Head &head) {
    int i = chunk.first + lane_index();
    if (i < chunk.span.rows) return compute_gates(load_gate_inputs(p, chunk.span.first_row + i, head));
    Gates padding;
    padding.kept = 1;
    padding.strength = 0;
    return padding;
}

// A warp makes one mixer of one value head.
WEFT_DEVICE void prepare_mixer(int mixer, Gates gates, PrepareShared *shared, ValueRecord *record) {
    MixerRow row;
    start_row(row, *shared, mixer);
    solve_row(row, *shared, gates.strength);
    float kept = decay_row(row, mixer == DELTA_READ ? lane_index() : CHUNK_ROWS - 1, gates.kept);
    Range range = fit_mixer(row, mixer);
    store_mixer(row, range.scale, shared->mixers[threadIdx.x / 32],
                record->mixers.pieces + mixer * CHUNK_ROWS * LINE_PIECES);
    if (mixer == DELTA_READ) {
        record->factors.kept[lane_index()] = kept;
        record->factors.read_inverses[lane_index()] = range.inverse;
    } else if (lane_index() == 0) {
        record->factors.write_inverse = range.inverse;
    }
}

// ---- The kernel ----

// It does not release delta_carry early, whose few blocks would then crowd onto the first SMs to fall idle.
static __global__ void __launch_bounds__(32 * PREPARE_WARPS, 3) delta_prepare(const ChunkParams pass) {
    const DeltaParams p = with_constants<UsualDelta>(pass.delta);
    PrepareShared *shared = (PrepareShared *)shared_memory();
    int place = blockIdx.x / p.key_heads; // in the pass
    int key_head = blockIdx.x % p.key_heads;
    int warp = warp_index();
    int part = warp / 4;
    Chunk chunk;
    bool found = find_chunk(p.state, pass.first_place + place, &chunk);

    await_inputs(pass.stamp);
    if (!found) return;
    Head leader = find_sharer(p, key_head, 0);
    prepare_rows(p, chunk, leader, part, warp % 4 * WARP_ROWS, shared, key_record(pass, place, leader));
    __syncthreads();
    find_overlaps(shared, part, warp / 2 % 2 * 16, warp % 2 * 16);
    __syncthreads();
    WEFT_NO_UNROLL
    for (int task = warp; task < DELTA_MIXERS * p.sharing; task += PREPARE_WARPS) {
        Head head = find_sharer(p, key_head, task / DELTA_MIXERS);
        prepare_mixer(task % DELTA_MIXERS, find_gates(p, chunk, head), shared, value_record(pass, place, head));
    }
}
