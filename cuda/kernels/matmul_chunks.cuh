// How the kernels for a few rows bring x into shared memory: a warp takes one chunk through the norm's weight and into
// 16-bit floats. Each chunk has a Range of its own, and the norm's divisor is left for the ending, so no warp has to
// wait for the rest of the row. matmul.cuh has the terms.
//
// They also rehearse. When the kernels of a layer do not all fit an SM's instruction cache, the first warp through a
// format's loop waits for its instructions, line after line, for about a microsecond. So a warp that has no work goes
// through the loop as soon as the block starts, on a spare chunk of zeros, while the others still wait for x.
#pragma once

#include "matmul.cuh"

// A lane's 8 values of a chunk: 4 from each half of it.
struct ChunkFragment {
    float4 left;
    float4 right;
};

// Zeros past the row's end. With ALIGNED, the row is known to be whole, aligned float4.
template <bool ALIGNED>
WEFT_DEVICE ChunkFragment load_chunk(const float *row, int chunk, int cols) {
    int col = chunk * CHUNK_COLS + 4 * lane_index();
    ChunkFragment fragment = {};
    if constexpr (ALIGNED) {
        if (col < cols) fragment.left = *(const float4 *)(row + col);
        if (col + CHUNK_COLS / 2 < cols) fragment.right = *(const float4 *)(row + col + CHUNK_COLS / 2);
    } else {
        fragment.left = load4(row, col, cols);
        fragment.right = load4(row, col + CHUNK_COLS / 2, cols);
    }
    return fragment;
}

// What is left to be applied to the sums of a converted chunk.
struct ChunkScales {
    float inverse; // of its Range
    float squares; // its sum of them, if there is a norm
};

// Writes CHUNK_COLS values at `to`. Unless `normed`, norm_weight is ignored. Every second pair is multiplied by
// odd_pair_factor, a power of two (formats/dots.cuh).
WEFT_DEVICE ChunkScales convert_chunk(uint8_t *to, ChunkFragment x, bool normed, ChunkFragment norm_weight, bool bfloat,
                                      float odd_pair_factor = 1) {
    ChunkScales scales = {};
    if (normed) {
        scales.squares = warp_sum(squares4(x.left) + squares4(x.right));
        x.left = mul4(x.left, norm_weight.left);
        x.right = mul4(x.right, norm_weight.right);
    }
    Range range = fit_range(warp_max_magnitude(fmaxf(largest4(x.left), largest4(x.right))));
    uint2 *own = (uint2 *)to + lane_index();
    float odd_scale = range.scale * odd_pair_factor;
    float4 factors = make_float4(range.scale, range.scale, odd_scale, odd_scale);
    own[0] = narrow4(mul4(x.left, factors), bfloat);
    own[32] = narrow4(mul4(x.right, factors), bfloat);
    scales.inverse = range.inverse;
    return scales;
}

// A warp adds up a row's sums of squares, and replaces the first of them with the norm's factor.
WEFT_DEVICE void replace_by_norm_factor(const Product &product, float *squares, int chunks) {
    float sum = 0;
    WEFT_NO_UNROLL
    for (int chunk = lane_index(); chunk < chunks; chunk += 32) sum += squares[chunk];
    sum = warp_sum(sum);
    if (lane_index() == 0) squares[0] = inverse_rms(sum, product.cols, product.norm.eps);
}
