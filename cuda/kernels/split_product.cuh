// Products on the tensor cores that are nearly as exact as float32's.
//
//   split      a number as the sum of two float16s: its first 11 bits, `high`, and the nearest to what is left, `low`.
//              That keeps 22 bits, and a product takes three multiplications, since low * low is too small to count.
//   scale      the power of two that takes a run of numbers to the top of float16's range before they are split. Those
//              within 2^-16 of the largest keep all their bits.
//   tile       the 16x8 sums of one mma, as a float[4] in each lane. Two neighbours are laid out as an operand a is, so
//              a result goes into the next product without leaving its registers.
//   piece      16 bytes: eight high parts, or eight low ones
//   panel      64 lines of 8 pieces, which holds operands b in shared memory
#pragma once

#include "common.cuh"
#include "intrinsics_hopper.cuh"

// ---- Splitting ----

// The scale of numbers that are at most 1.
constexpr float UNIT_SCALE = 1 << 14;

struct SplitPair {
    uint32_t high, low;
};

// A mask, since widening a float16 again would compete with the tensor cores for their pipe.
WEFT_DEVICE float high_part(float x) { return __uint_as_float(__float_as_uint(x) & 0xffffe000); }

WEFT_DEVICE SplitPair split_pair(float first, float second, float scale) {
    float2 whole = make_float2(first * scale, second * scale);
    float2 high = make_float2(high_part(whole.x), high_part(whole.y));
    SplitPair pair;
    pair.high = pack_half2(high.x, high.y);
    pair.low = pack_half2(whole.x - high.x, whole.y - high.y);
    return pair;
}

// ---- Operands a ----

// The ranges of a lane's two rows in a line of tiles.
struct RowRanges {
    Range rows[2];
};

template <int TILES>
WEFT_DEVICE RowRanges fit_ranges(const float (&tiles)[TILES][4]) {
    RowRanges ranges;
    WEFT_UNROLL
    for (int row = 0; row < 2; row++) {
        float largest = 0;
        WEFT_UNROLL
        for (int tile = 0; tile < TILES; tile++)
            largest = fmaxf(largest, fmaxf(fabsf(tiles[tile][2 * row]), fabsf(tiles[tile][2 * row + 1])));
        ranges.rows[row] = fit_range(warp_max<4>(largest));
    }
    return ranges;
}

struct SplitOperand {
    uint32_t high[4], low[4];
};

// Makes one from tiles[0] and tiles[1].
WEFT_DEVICE SplitOperand split_tiles(const float (*tiles)[4], const RowRanges &ranges) {
    SplitOperand a;
    WEFT_UNROLL
    for (int i = 0; i < 4; i++) {
        const float *sums = tiles[i / 2] + i % 2 * 2;
        SplitPair pair = split_pair(sums[0], sums[1], ranges.rows[i % 2].scale);
        a.high[i] = pair.high;
        a.low[i] = pair.low;
    }
    return a;
}

// ---- Operands b ----

constexpr int LINE_PIECES = 8, PANEL_PIECES = 64 * LINE_PIECES;

// Where a piece is stored: a line's pieces are permuted by its number. That is wgmma's 128-byte swizzle, and it also
// keeps ldmatrix free of bank conflicts. Panels are aligned to 1,024 bytes.
WEFT_DEVICE int swizzle_piece(unsigned piece) { return piece ^ piece / LINE_PIECES % 8; }

// Pieces are counted from `panels`, before the swizzle.
struct PanelOperand {
    const uint4 *panels;
    int high;   // the first piece of the high part
    int to_low; // from there to the low part
};

// A lane's address for ldmatrix, where half the warp takes each part. `b` begins in a line that is a multiple of 8, and
// shares no bits with `from_start`, so the lanes' part of the swizzle is the same for many operands.
WEFT_DEVICE const uint4 *lane_piece(const PanelOperand &b, int from_start) {
    int own = swizzle_piece(lane_index() / 16 * b.to_low + from_start);
    return b.panels + (own ^ b.high % LINE_PIECES) + b.high / LINE_PIECES * LINE_PIECES;
}

// One tile's b for mma, where a line is a column of b. The high part is in x and y, and the low part in z and w.
WEFT_DEVICE uint4 load_by_columns(PanelOperand b, int tile) {
    b.high += tile * 8 * LINE_PIECES;
    return load_matrices(lane_piece(b, lane_index() % 8 * LINE_PIECES + lane_index() / 8 % 2));
}

// The same where a line is a row of b.
WEFT_DEVICE uint4 load_by_rows(PanelOperand b, int tile) {
    b.high += tile;
    return load_matrices_transposed(lane_piece(b, lane_index() % 16 * LINE_PIECES));
}

// Adds a * b[i] to tiles[i]. The tiles take turns, so that no mma waits for the one before it.
template <int TILES>
WEFT_DEVICE void add_split_products(float (*tiles)[4], const SplitOperand &a, const uint4 (&b)[TILES]) {
    WEFT_UNROLL
    for (int i = 0; i < TILES; i++) mma_half(tiles[i], a.high[0], a.high[1], a.high[2], a.high[3], b[i].z, b[i].w);
    WEFT_UNROLL
    for (int i = 0; i < TILES; i++) mma_half(tiles[i], a.low[0], a.low[1], a.low[2], a.low[3], b[i].x, b[i].y);
    WEFT_UNROLL
    for (int i = 0; i < TILES; i++) mma_half(tiles[i], a.high[0], a.high[1], a.high[2], a.high[3], b[i].x, b[i].y);
}

// ---- Products, a policy ----
//
// Four warps call these together, each with its own a and sums, and all with the same b.
//
//   by_columns(sums, a, b, add)   Starts sums = a * b, plus the sums if `add`, where a line is a column of b.
//   by_rows(sums, a, b)           Starts sums += a * b, where a line is a row of b.
//   prepare(sums)                 Comes between setting the sums and adding to them.
//   finish<PENDING>(sums)         Waits for all but the last PENDING products. Until then the sums are out of reach.

using PanelSums = float[8][4];

struct MmaProducts {
    static constexpr bool HOPPER = false;

    // Four tiles at a time, which is what the registers allow.
    template <uint4 (*LOAD)(PanelOperand, int)>
    WEFT_DEVICE void add_products(PanelSums &sums, const SplitOperand &a, const PanelOperand &b) {
        WEFT_UNROLL
        for (int first = 0; first < 8; first += 4) {
            const uint4 parts[4] = {LOAD(b, first), LOAD(b, first + 1), LOAD(b, first + 2), LOAD(b, first + 3)};
            add_split_products(sums + first, a, parts);
        }
    }

    WEFT_DEVICE void by_columns(PanelSums &sums, SplitOperand &a, const PanelOperand &b, bool add) {
        WEFT_UNROLL
        for (int i = 0; i < 32 && !add; i++) sums[i / 4][i % 4] = 0;
        add_products<load_by_columns>(sums, a, b);
    }

    WEFT_DEVICE void by_rows(PanelSums &sums, SplitOperand &a, const PanelOperand &b) {
        add_products<load_by_rows>(sums, a, b);
    }

    WEFT_DEVICE void prepare(PanelSums &) {}

    template <int PENDING>
    WEFT_DEVICE void finish(PanelSums &) {}
};

// The four warps read b once between them, and go on with other work meanwhile.
struct WgmmaProducts {
    static constexpr bool HOPPER = true;

    WEFT_DEVICE void begin(SplitOperand &a) {
        pin_words<4>(a.high);
        pin_words<4>(a.low);
        wgmma_fence();
    }

    WEFT_DEVICE void by_columns(PanelSums &sums, SplitOperand &a, const PanelOperand &b, bool add) {
        uint64_t high = wgmma_operand(b.panels) + b.high;
        begin(a);
        wgmma_tile<64, HALVES>((float *)sums, a.high, high + b.to_low, add);
        wgmma_tile<64, HALVES>((float *)sums, a.low, high, true);
        wgmma_tile<64, HALVES>((float *)sums, a.high, high, true);
        wgmma_commit();
    }

    WEFT_DEVICE void by_rows(PanelSums &sums, SplitOperand &a, const PanelOperand &b) {
        uint64_t high = wgmma_operand(b.panels) + b.high;
        begin(a);
        wgmma_half_by_rows((float *)sums, a.high, high + b.to_low);
        wgmma_half_by_rows((float *)sums, a.low, high);
        wgmma_half_by_rows((float *)sums, a.high, high);
        wgmma_commit();
    }

    WEFT_DEVICE void prepare(PanelSums &sums) { pin_registers<32>((float *)sums); }

    template <int PENDING>
    WEFT_DEVICE void finish(PanelSums &sums) {
        wgmma_wait<PENDING>();
        pin_registers<32>((float *)sums);
    }
};
