// The shared memory of matmul_fused, which the host lays out. matmul_fused.cuh has the terms.
//
// clang-format off
//   finishers   Finisher [FUSED_FINISHERS]
//   x           16-bit   [row][chunks * CHUNK_COLS, and padding]   times the norm's weight and the chunk's Range
//   inverses    float    [row][chunk]                              of each chunk's Range
//   squares     float    [row][chunk]                              each chunk's sum of squares, for the norm
//   addends     Addends  [finisher][TILE_ROWS]                     of the finisher's first row, if there are any
//   partials    float    [partial][row][TILE_ROWS]
// clang-format on
#pragma once

#include "divisor.cuh"
#include "matmul.cuh"

// What half a warp does at the end: the 16 outputs of one tile, for every `row_stride`-th row of x.
struct Finisher {
    int first_output;
    int first_row;
    int row_stride;
    int first_partial[2]; // the tile's partials: of the weight, and of its gate
    int partial_count[2];
    int part;
};

// What a thread adds to its sum for one row.
struct Addends {
    float bias;
    float residual;
};

struct FusedLayout {
    Divisor chunks; // of a row of x; the rest is in bytes
    int x_pitch;
    int inverses_at;
    int squares_at;
    int addends_at;
    int partials_at;
};

constexpr int FUSED_X_AT = FUSED_FINISHERS * sizeof(Finisher);

static inline bool has_addends(const Product &product) {
    for (int i = 0; i < result_count(product); i++)
        if (product.parts[i].bias) return true;
    return product.residual;
}

static inline FusedLayout fused_layout(const Product &product) {
    int chunks = chunk_count(product) + (product.rows == 1); // a single row is followed by the spare chunk
    int float_per_chunk = 4 * product.rows * chunks;
    FusedLayout layout;
    layout.chunks = make_divisor(chunk_count(product));
    layout.x_pitch = 2 * CHUNK_COLS * chunks + X_ROW_PADDING;
    layout.inverses_at = FUSED_X_AT + product.rows * layout.x_pitch;
    layout.squares_at = layout.inverses_at + float_per_chunk;
    layout.addends_at = layout.squares_at + float_per_chunk;
    layout.partials_at = layout.addends_at + (has_addends(product) ? 32 * FUSED_WARPS * (int)sizeof(Addends) : 0);
    return layout;
}
