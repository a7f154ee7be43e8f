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

// How a gate acts on the sum of its weight: the result is g * sigmoid(g * (linear + cubic * g^2)) * (value + shift),
// where g is the gate up to the limit, and the value is within it on both sides. One formula for every activation keeps
// branches out of the endings.
struct Gating {
    bool gated;
    float linear, cubic;
    float limit, shift;
};

// What activate computes.
static inline Gating plain_gating(int activation) {
    Gating gating = {};
    gating.gated = true;
    gating.linear = activation == WEFT_SILU ? 1 : TWICE_SQRT_2_OVER_PI;
    gating.cubic = activation == WEFT_SILU ? 0 : TWICE_SQRT_2_OVER_PI * GELU_CUBIC;
    gating.limit = INFINITY;
    return gating;
}

// gpt-oss's clamped SwiGLU.
static inline Gating clamped_gating(float limit, float slope) {
    Gating gating = {};
    gating.gated = true;
    gating.linear = slope;
    gating.limit = limit;
    gating.shift = 1;
    return gating;
}

// The comparisons keep a NaN, as fminf would not. __fmul_rn is never fused with a later addition, so the bits do not
// depend on the kernel.
WEFT_DEVICE float gated_value(const Gating &gating, float value, float gate) {
    gate = gate > gating.limit ? gating.limit : gate;
    value = fabsf(value) > gating.limit ? copysignf(gating.limit, value) : value;
    float z = gate * fmaf(gating.cubic * gate, gate, gating.linear);
    return __fmul_rn(times_sigmoid(gate, z), value + gating.shift);
}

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

WEFT_HOST_DEVICE int chunks_in(int cols) { return (cols + CHUNK_COLS - 1) / CHUNK_COLS; }
WEFT_HOST_DEVICE int chunk_count(const Product &product) { return chunks_in(product.cols); }

static inline Gating gating_of(const Product &product) {
    return product.gated ? plain_gating(product.activation) : Gating{};
}

// Whether x and the norm's weight are whole, aligned float4.
static inline bool has_aligned_inputs(const Product &product) {
    return product.cols % 4 == 0 && aligned16(product.x) && aligned16(product.norm.weight);
}

// The parts that have an out.
WEFT_HOST_DEVICE int result_count(const Product &product) { return product.gated ? 1 : product.part_count; }

// cuBLASLt reads 16-bit floats in place. Every other weight is first expanded to bfloat16.
static inline bool needs_expansion(const wrt_matrix &weight) {
    return weight.layout != LAYOUT_F16 && weight.layout != LAYOUT_BF16;
}

static inline int64_t padded_rows(const wrt_matrix &weight) { return (int64_t)TILE_ROWS * tile_count(weight); }
static inline int64_t padded_cols(const wrt_matrix &weight) { return (int64_t)weight.slabs * weight.slab_cols; }

static inline int64_t expanded_bytes(const wrt_matrix &weight) {
    return needs_expansion(weight) ? 2 * padded_rows(weight) * padded_cols(weight) : 0;
}

// How many times TILED_WARPS tiles a weight has.
static inline int tiled_blocks(const wrt_matrix &weight) { return (int)wrt_ceil_div(tile_count(weight), TILED_WARPS); }

static inline int piped_blocks(const wrt_matrix &weight, bool gated) {
    return (int)wrt_ceil_div(tile_count(weight), piped_block_tiles(gated));
}

// What a slab takes in matmul_piped's ring, which row-major weights pass by.
static inline int ringed_slab_bytes(const wrt_matrix &weight) { return is_row_major(weight) ? 0 : weight.slab_bytes; }

// The type of x that a weight is multiplied by.
static inline Operands operands_of(const wrt_matrix &weight, Multiplier multiplier) {
    if (multiplier == BLAS) return weight.layout == LAYOUT_F16 ? HALVES : BFLOATS;
    if (multiplier == PIPED && weight.fp8_products) return E4M3S;
    return decodes_to_bfloat(weight) ? BFLOATS : HALVES;
}

static inline bool multiply_alike(const wrt_matrix &a, const wrt_matrix &b) {
    return a.layout == b.layout && a.fp8_products == b.fp8_products;
}

// bfloat16 alone has the range for x as it is.
static inline bool needs_range(const bool *needs) { return needs[HALVES] || needs[E4M3S]; }

static inline int operand_bytes(int type) { return type == E4M3S ? 1 : 2; }

// x becomes e4m3 at this much of what its Range makes of it.
constexpr float E4M3_OF_RANGE = 1.0f / 32;

// What the sums of that weight lack, apart from their row's inverse: a power of two.
static inline float sums_factor(const wrt_matrix &weight, Multiplier multiplier) {
    if (multiplier == BLAS) return 1; // expand_weight has undone the prescale
    bool fp8 = operands_of(weight, multiplier) == E4M3S;
    return (fp8 ? 1 / E4M3_OF_RANGE / (1 << E4M3_HALVINGS) : 1) / weight.prescale;
}

// For e4m3, a Range that takes the largest value to 448 exactly. That one often outweighs all the rest of its row, and
// is then not rounded, which spares a model a third of the loss.
WEFT_DEVICE Range fit_e4m3_range(float largest) {
    constexpr float TOP = 448 / E4M3_OF_RANGE;
    Range range = fit_range(largest);
    float fitted = fmaxf(largest * range.scale, TOP / 2);
    range.scale *= __fdividef(TOP, fitted);
    range.inverse *= fitted * (1 / TOP);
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

// With experts, each weight is the first of a stack, and a block of rows belongs to one of them.
struct ExpertBlock {
    int32_t expert; // negative if the block is not in use
    int32_t rows;   // that are
};

// Runs a product whose plan is for matmul_strands.
void wrt_strands_matmul(wrt_call *call, const Product &product, const MatmulPlan &plan);

// Runs a product of many rows. It has a translation unit of its own, cuda_matmul_staged.cu, since it compiles slowly.
void wrt_staged_matmul(wrt_call *call, const Product &product, const StagedPlan &plan);

// Runs a gated product and then one of its result, which never leaves the working space: see wrt_plan_narrowed_inner.
void wrt_staged_feed_forward(wrt_call *call, const Product &inner, const StagedPlan &inner_plan, const Product &down,
                             const StagedPlan &down_plan);
