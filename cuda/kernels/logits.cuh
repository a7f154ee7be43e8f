// What the kernels that read rows of logits share.
//
// clang-format off
//   stretch   STRETCH consecutive columns, which a warp reads at once: lane l takes columns l, l + 32 and so on
//   peak      the largest logit of a stretch. A search skips every stretch whose peak is too low to matter.
//   rank      a logit and its column as one integer
// clang-format on
#pragma once

#include "common.cuh"
#include "plan.cuh"

// The greater rank is the larger logit or, of two equal ones, the earlier column. 0 is below any logit's.
typedef unsigned long long Rank;
constexpr Rank RANK_OF_NAN = ~0ull;

WEFT_DEVICE Rank rank_of(float value, int col) {
    if (value != value) return RANK_OF_NAN;
    uint32_t bits = __float_as_uint(value == 0 ? 0.0f : value); // -0 equals 0
    // Negative floats order against their bits, so those are flipped. The others are moved above them.
    uint32_t ordered = bits >> 31 ? ~bits : bits | 0x80000000u;
    return (Rank)ordered << 32 | (uint32_t)~col;
}

// -1 for a NaN.
WEFT_DEVICE int column_of(Rank rank) { return rank == RANK_OF_NAN ? -1 : (int)~(uint32_t)rank; }

WEFT_DEVICE float logit_of(Rank rank) {
    uint32_t ordered = (uint32_t)(rank >> 32);
    return __uint_as_float(ordered >> 31 ? ordered & 0x7fffffffu : ~ordered);
}

// The best of a warp's ranks, in every lane. The hardware reduces 32 bits in one instruction, and shuffles take ten.
WEFT_DEVICE Rank warp_best(Rank rank) {
    uint32_t ordered = (uint32_t)(rank >> 32);
    uint32_t best = warp_max_bits(ordered);
    return (Rank)best << 32 | warp_max_bits(ordered == best ? (uint32_t)rank : 0);
}

WEFT_HOST_DEVICE int stretch_count(int cols) { return (cols + STRETCH - 1) / STRETCH; }

// A lane's logits of one stretch. Past the row's end they are -Inf, and so rank below every column that exists.
struct Stretch {
    float logits[STRETCH_EACH];
    int first; // the column of logits[0]
};

WEFT_DEVICE Stretch load_stretch(const float *row, int cols, int index) {
    Stretch stretch;
    stretch.first = index * STRETCH + lane_index();
    WEFT_UNROLL
    for (int i = 0; i < STRETCH_EACH; i++) {
        int col = stretch.first + 32 * i;
        stretch.logits[i] = col < cols ? row[col] : -INFINITY;
    }
    return stretch;
}

// The rank of a stretch's peak, in every lane. A lane compares floats and ranks only its best, or else arithmetic and
// not memory would bound a pass over many rows.
WEFT_DEVICE Rank peak_rank(const Stretch &stretch) {
    float best = stretch.logits[0];
    int at = 0;
    WEFT_UNROLL
    for (int i = 1; i < STRETCH_EACH; i++) {
        float logit = stretch.logits[i];
        bool better = logit > best || logit != logit; // nothing is greater than a NaN, so that stays
        best = better ? logit : best;
        at = better ? i : at;
    }
    return warp_best(rank_of(best, stretch.first + 32 * at));
}

// The best rank of a stretch that is below `limit`, in every lane.
WEFT_DEVICE Rank next_rank(const Stretch &stretch, Rank limit) {
    Rank best = 0;
    WEFT_UNROLL
    for (int i = 0; i < STRETCH_EACH; i++) {
        Rank rank = rank_of(stretch.logits[i], stretch.first + 32 * i);
        best = rank > best && rank < limit ? rank : best;
    }
    return warp_best(best);
}

// In a grid of rows by slices, the first stretch that a warp takes, and how far it is to its next.
WEFT_DEVICE int first_stretch() { return blockIdx.y * SLICE_WARPS + warp_index(); }
WEFT_DEVICE int stretch_stride() { return gridDim.y * SLICE_WARPS; }
