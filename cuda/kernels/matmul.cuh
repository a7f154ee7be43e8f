// What the matmul kernels share: the checked arguments, the way x becomes 16-bit floats, and one step's products.
//
// A matmul multiplies rows of x by one to four weights. formats.cuh defines tile, slab, step and half. Further terms:
//   part     one of those weights, with its bias and its result
//   output   a row of a weight, and so a column of its result
//   chunk    CHUNK_COLS columns of one row of x
//
// The weight is the first operand of each mma and x the second, so a warp's sums are 16 outputs by 8 rows of x.
#pragma once

#include "formats.cuh"
#include "plan.cuh"

struct Part {
    wrt_matrix weight;
    float *out;        // [rows][weight.rows]
    const float *bias; // [weight.rows], or null
};

// The checked arguments of weft_op_matmul.
struct Product {
    const float *x; // [rows][cols]
    int rows, cols;
    wrt_norm norm;
    Part parts[MAX_PARTS];
    int part_count;
    bool gated; // parts[1] is the gate of parts[0], and has no out or bias of its own
    int activation;
    const float *residual; // shaped as parts[0].out, or null
    float cap;             // 0 if there is none
};

WEFT_HOST_DEVICE int chunk_count(const Product &product) { return (product.cols + CHUNK_COLS - 1) / CHUNK_COLS; }

// The parts that have an out.
WEFT_HOST_DEVICE int result_count(const Product &product) { return product.gated ? 1 : product.part_count; }

// cuBLASLt reads 16-bit floats in place. Every other weight is first expanded to bfloat16.
static inline bool needs_expansion(const wrt_matrix &weight) {
    return weight.layout != LAYOUT_F16 && weight.layout != LAYOUT_BF16;
}

static inline bool blas_reads_halves(const wrt_matrix &weight) { return weight.layout == LAYOUT_F16; }

static inline int64_t padded_rows(const wrt_matrix &weight) { return (int64_t)TILE_ROWS * tile_count(weight); }
static inline int64_t padded_cols(const wrt_matrix &weight) { return (int64_t)weight.slabs * weight.slab_cols; }

static inline int64_t expanded_bytes(const wrt_matrix &weight) {
    return needs_expansion(weight) ? 2 * padded_rows(weight) * padded_cols(weight) : 0;
}

// How many times TILED_WARPS tiles a weight has.
static inline int tiled_blocks(const wrt_matrix &weight) { return (int)wrt_ceil_div(tile_count(weight), TILED_WARPS); }

// float16 has the precision but not the range for activations. So x is multiplied by the power of two that brings its
// largest value to between 2^13 and 2^14, and the sums by the inverse. Both are exact.
struct Range {
    float scale;
    float inverse;
};

WEFT_DEVICE Range fit_range(float largest) {
    // These are exponent fields of a float32, in which 127 stands for 2^0. The clamp keeps both results normal numbers.
    uint32_t exponent = min(max(__float_as_uint(largest) >> 23, 14u), 254u);
    Range range;
    range.scale = __uint_as_float((2 * 127 + 13 - exponent) << 23);
    range.inverse = __uint_as_float((exponent - 13) << 23);
    return range;
}

// Adds one step to a warp's sums. A lane gives its 8 columns of row `quad` of x. Its sums[i] belongs to output
// quad + 8 * (i / 2) of the tile, and to row 2 * lane_in_quad + i % 2 of x.
template <bool BFLOAT>
WEFT_DEVICE void multiply_step(float *sums, const StepWeights &weights, uint4 x) {
    const uint32_t *upper = weights.upper;
    const uint32_t *lower = weights.lower;
    if constexpr (BFLOAT) {
        mma_bfloat(sums, upper[0], lower[0], upper[1], lower[1], x.x, x.y);
        mma_bfloat(sums, upper[2], lower[2], upper[3], lower[3], x.z, x.w);
    } else {
        mma_half(sums, upper[0], lower[0], upper[1], lower[1], x.x, x.y);
        mma_half(sums, upper[2], lower[2], upper[3], lower[3], x.z, x.w);
    }
}

// A kernel's name with what it fuses, so that a profile tells a layer's matmuls apart.
#define MATMUL_NAME(kernel, product)                                                                                   \
    ((product).gated                                   ? kernel " (gated)"                                             \
     : (product).part_count > 1                        ? kernel " (parts)"                                             \
     : !(product).residual                             ? kernel                                                        \
     : (product).cols > (product).parts[0].weight.rows ? kernel " (narrowing, residual)"                               \
                                                       : kernel " (residual)")

// Runs a product of many rows. It has a translation unit of its own, cuda_matmul_staged.cu, since it compiles slowly.
void wrt_staged_matmul(wrt_call *call, const Product &product, const StagedPlan &plan);
