// Carries S through the chunks of a span, and writes the outputs as they are before the gated norm. delta_chunks.cuh
// has the terms and the formulas.
//
// clang-format off
// A block takes a strip of one span, with four carrier warps and four feeders (delta_feed.cuh). A carrier has 16 columns.
// It works on the transposes, so that S and all that follows from it are operands a, and stay in its registers:
//
//             a                       b, from the stage      sums
//   recall    S^T, 128 dimensions     Q and K                | Q S     | K S         |
//   mixing    errors, 32 rows         write and read         | changes | read errors |
//   update    changes, 32 rows        K                      | what S gains, in two halves of 64 dimensions |
// clang-format on
//
// Quad g has columns 2g and 2g + 1 as its rows of the tiles, so that it loads and stores them together.
#pragma once

#include "delta_feed.cuh"

constexpr int CARRIER_THREADS = STRIP_COLS / 16 * 32;
constexpr int CARRY_THREADS = CARRIER_THREADS + FEEDER_THREADS;

// With wgmma, the feeders give the carriers most of their registers, and then two blocks fit an SM.
constexpr int CARRIER_REGISTERS = 184, FEEDER_REGISTERS = 72;

using StateTiles = float[UsualDelta::DIM / 8][4];
using RowTiles = float[CHUNK_ROWS / 8][4];

// The first of a carrier's two columns in the strip.
WEFT_DEVICE int carrier_col() { return threadIdx.x / 4 * 2; }

// ---- S in memory ----

// Where the first two values of a lane's first column are. The second column follows it.
WEFT_DEVICE int lane_offset(const DeltaParams &p, const CarryWork &work) {
    return matrix_offset(p, work.head) + (work.first_col + carrier_col()) * p.key_dim + 2 * lane_in_quad();
}

// A stray's S is NaN, and so are its outputs.
WEFT_DEVICE void load_state(StateTiles &tiles, const DeltaParams &p, const CarryWork &work, const float *state) {
    bool stored = state && work.span.start + work.first > 0;
    float otherwise = state ? 0 : NAN;
    WEFT_UNROLL
    for (int i = 0; i < 2 * UsualDelta::DIM / 8; i++) {
        int at = lane_offset(p, work) + i % 2 * p.key_dim + i / 2 * 8;
        float2 two = stored ? *(const float2 *)(state + at) : make_float2(otherwise, otherwise);
        tiles[i / 2][i % 2 * 2] = two.x;
        tiles[i / 2][i % 2 * 2 + 1] = two.y;
    }
}

WEFT_DEVICE void store_state(const StateTiles &tiles, const DeltaParams &p, const CarryWork &work, float *state) {
    WEFT_UNROLL
    for (int i = 0; i < 2 * UsualDelta::DIM / 8; i++) {
        int at = lane_offset(p, work) + i % 2 * p.key_dim + i / 2 * 8;
        *(float2 *)(state + at) = make_float2(tiles[i / 2][i % 2 * 2], tiles[i / 2][i % 2 * 2 + 1]);
    }
}

// ---- One chunk ----

// Which of the chunk's rows, and which of the lane's two columns, value i of a RowTiles belongs to.
WEFT_DEVICE int row_in_chunk(int tile, int i) { return 8 * tile + 2 * lane_in_quad() + i % 2; }
WEFT_DEVICE int column_in_lane(int i) { return i / 2; }

// Starts Q S and K S.
template <class Products>
WEFT_DEVICE void start_recall(PanelSums &sums, const StateTiles &state, const RowRanges &ranges, const KeyRecord &key) {
    WEFT_UNROLL
    for (int dimension = 0; dimension < UsualDelta::DIM; dimension += 16) {
        SplitOperand a = split_tiles(state + dimension / 8, ranges);
        Products::by_columns(sums, a, key_operand(key, DELTA_Q, 0, dimension), dimension > 0);
    }
}

// One half of a product's sums, without their scales, and with each of the chunk's rows times its factor.
WEFT_DEVICE void take_half(RowTiles &tiles, const PanelSums &sums, int half, const RowRanges &ranges, float inverse,
                           const float *factors) {
    WEFT_UNROLL
    for (int tile = 0; tile < CHUNK_ROWS / 8; tile++) {
        WEFT_UNROLL
        for (int i = 0; i < 4; i++) {
            float sum = sums[half * CHUNK_ROWS / 8 + tile][i];
            tiles[tile][i] = sum * (ranges.rows[column_in_lane(i)].inverse * inverse) * factors[row_in_chunk(tile, i)];
        }
    }
}

// Starts the products of the errors with both mixers, and returns the errors' ranges.
template <class Products>
WEFT_DEVICE RowRanges start_mixing(PanelSums &sums, const RowTiles &recalled, const StagePanels &stage) {
    RowTiles errors;
    WEFT_UNROLL
    for (int tile = 0; tile < CHUNK_ROWS / 8; tile++) {
        float4 square = stage.values[row_in_chunk(tile, 0) / 2][square_at(lane_in_quad(), carrier_col() / 2)];
        const float values[4] = {square.x, square.y, square.z, square.w};
        WEFT_UNROLL
        for (int i = 0; i < 4; i++) errors[tile][i] = values[i] - recalled[tile][i];
    }
    RowRanges ranges = fit_ranges(errors);
    WEFT_UNROLL
    for (int row = 0; row < CHUNK_ROWS; row += 16) {
        SplitOperand a = split_tiles(errors + row / 8, ranges);
        Products::by_columns(sums, a, mixer_operand(stage.mixers, row), row > 0);
    }
    return ranges;
}

WEFT_DEVICE void decay_state(StateTiles &state, float kept) {
    WEFT_UNROLL
    for (int tile = 0; tile < UsualDelta::DIM / 8; tile++) {
        WEFT_UNROLL
        for (int i = 0; i < 4; i++) state[tile][i] *= kept;
    }
}

// A change is a sum of 32 products of numbers below 2^14. So this brings it into range, with no search for the largest.
constexpr float CHANGE_SCALE = 1.0f / (1 << 18);

// Starts K^T changes, in two halves. It is summed apart from S: tensor cores round towards zero, which would wear down
// an S that remembers thousands of rows.
template <class Products>
WEFT_DEVICE void start_update(PanelSums (&halves)[2], const PanelSums &mixed, const KeyRecord &key) {
    RowRanges ranges = {};
    ranges.rows[0].scale = CHANGE_SCALE;
    ranges.rows[1].scale = CHANGE_SCALE;
    SplitOperand changes[2] = {split_tiles(mixed, ranges), split_tiles(mixed + 2, ranges)};
    Products::prepare(halves[0]);
    Products::prepare(halves[1]);
    WEFT_UNROLL
    for (int i = 0; i < 4; i++)
        Products::by_rows(halves[i / 2], changes[i % 2], key_operand(key, DELTA_K, i % 2 * 16, i / 2 * 64));
}

// Adds a half of that to 64 dimensions of S.
WEFT_DEVICE void add_update(float (*state)[4], const PanelSums &sums, const RowRanges &errors,
                            const ChunkFactors &factors) {
    float inverse = factors.write_inverse / (CHANGE_SCALE * UNIT_SCALE);
    WEFT_UNROLL
    for (int tile = 0; tile < 8; tile++) {
        WEFT_UNROLL
        for (int i = 0; i < 4; i++)
            state[tile][i] = fmaf(sums[tile][i], errors.rows[column_in_lane(i)].inverse * inverse, state[tile][i]);
    }
}

// Stores the sum of the two, for the chunk that begins at row `first` of the span.
WEFT_DEVICE void store_outputs(const DeltaParams &p, const CarryWork &work, int first, const RowTiles &old,
                               const RowTiles &recent) {
    int lane_row = first + row_in_chunk(0, 0);
    int pitch = p.value_heads * p.value_dim / 2;
    float2 *out = (float2 *)(p.out + head_offset(p, work.span.first_row + lane_row, work.head.value) + work.first_col +
                             carrier_col());
    WEFT_UNROLL
    for (int tile = 0; tile < CHUNK_ROWS / 8; tile++) {
        WEFT_UNROLL
        for (int i = 0; i < 2; i++) {
            int row = 8 * tile + i;
            float2 two = make_float2(old[tile][i] + recent[tile][i], old[tile][2 + i] + recent[tile][2 + i]);
            store_if(lane_row + row < work.end, out + row * pitch, two);
        }
    }
}

// Takes S through the chunk that begins at row `first` of the span. What lies between the start of a product and its
// finish is there to be done in its shadow.
template <class Products>
WEFT_DEVICE void carry_chunk(const DeltaParams &p, const CarryWork &work, int first, const StagePanels &stage,
                             const ChunkFactors &factors, StateTiles &state, RowRanges &state_ranges) {
    PanelSums recalls;
    start_recall<Products>(recalls, state, state_ranges, stage.key);
    decay_state(state, factors.kept[CHUNK_ROWS - 1]);
    Products::template finish<0>(recalls);

    RowTiles recalled, old;
    take_half(recalled, recalls, DELTA_K, state_ranges, 1 / UNIT_SCALE, factors.kept);
    PanelSums mixed;
    RowRanges error_ranges = start_mixing<Products>(mixed, recalled, stage);
    take_half(old, recalls, DELTA_Q, state_ranges, 1 / UNIT_SCALE, factors.kept);
    Products::template finish<0>(mixed);

    RowTiles recent;
    take_half(recent, mixed, DELTA_READ, error_ranges, 1, factors.read_inverses);
    store_outputs(p, work, first, old, recent);

    PanelSums update[2] = {};
    start_update<Products>(update, mixed, stage.key);
    Products::template finish<2>(update[0]);
    add_update(state, update[0], error_ranges, factors);
    Products::template finish<0>(update[1]);
    add_update(state + 8, update[1], error_ranges, factors);
    state_ranges = fit_ranges(state);
}

// ---- The kernel ----

template <class Products>
WEFT_DEVICE void carry_chunks(const ChunkParams &pass, const CarryWork &work, const CarryShared &shared) {
    const DeltaParams p = with_constants<UsualDelta>(pass.delta);
    float *slot = find_state(p.state, work.span);
    StateTiles state;
    load_state(state, p, work, slot);
    RowRanges ranges = fit_ranges(state);
    WEFT_NO_UNROLL
    for (int first = work.first, turn = 0; first < work.end; first += CHUNK_ROWS, turn ^= 1) {
        swap_stages();
        carry_chunk<Products>(p, work, first, shared.panels[turn], shared.factors[turn], state, ranges);
    }
    if (slot) store_state(state, p, work, slot);
}

template <class Products>
static __global__ void __launch_bounds__(CARRY_THREADS, Products::HOPPER ? 2 : 1) delta_carry(const ChunkParams pass) {
    if (Products::HOPPER && !WEFT_HAS_WGMMA) return;
    CarryShared *shared = (CarryShared *)shared_memory();
    CarryWork work;
    bool found = find_carry_work(pass, &work);

    await_inputs(pass.stamp);
    if (!found) return;
    if (warp_index() < CARRIER_THREADS / 32) {
        if constexpr (Products::HOPPER) raise_registers<CARRIER_REGISTERS>();
        carry_chunks<Products>(pass, work, *shared);
    } else {
        if constexpr (Products::HOPPER) lower_registers<FEEDER_REGISTERS>();
        feed_chunks(pass, work, shared);
    }
}
