// The shared memory of matmul_fused, which both the kernel and its plan need to know. matmul_fused.cuh has the terms.
//
// clang-format off
//   finishers   Finisher [FUSED_FINISHERS]
//   x           16-bit   [row][chunks * CHUNK_COLS, and padding]   times the norm's weight and the chunk's Range
//   inverses    float    [row][chunk]                              of each chunk's Range
//   squares     float    [row][chunk]                              each chunk's sum of squares, for the norm
//   partials    float    [partial][row][TILE_ROWS]
// clang-format on
#pragma once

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

// All in bytes.
struct FusedLayout {
    int x_pitch;
    int inverses_at;
    int squares_at;
    int partials_at;
};

constexpr int FUSED_X_AT = FUSED_FINISHERS * sizeof(Finisher);

WEFT_HOST_DEVICE FusedLayout fused_layout(const Product &product) {
    int chunks = chunk_count(product);
    int float_per_chunk = 4 * product.rows * chunks;
    FusedLayout layout;
    layout.x_pitch = 2 * CHUNK_COLS * chunks + X_ROW_PADDING;
    layout.inverses_at = FUSED_X_AT + product.rows * layout.x_pitch;
    layout.squares_at = layout.inverses_at + float_per_chunk;
    layout.partials_at = layout.squares_at + float_per_chunk;
    return layout;
}
