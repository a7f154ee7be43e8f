// What the staged plans share, and those of cuBLASLt and matmul_tiled. cuda_plan_matmul.cu chooses among the plans.
#pragma once

#include "../matmul.cuh"
#include "common.cuh"

constexpr int TILED_MAX_ROWS = 64; // of x in a block; their sums already take half of a thread's registers

// cuBLASLt takes over above these many rows. Past one block's rows, matmul_tiled reads the weight more than once. But
// writing and reading an expansion costs about as much as 256 rows do in matmul_tiled.
constexpr int BLAS_ROWS_IN_PLACE = TILED_MAX_ROWS;
constexpr int BLAS_ROWS_EXPANDED = 256;

// Up to these many rows, one product of all the parts fills the card so much better than one for each that it pays for
// finish_sums.
constexpr int BLAS_AS_ONE_ROWS = 1024;

// Parts that are expanded one after another, to the same width, make one matrix.
static bool expands_as_one(const Product &product) {
    for (int i = 0; i < product.part_count; i++) {
        const wrt_matrix &weight = product.parts[i].weight;
        if (!needs_expansion(weight) || padded_cols(weight) != padded_cols(product.parts[0].weight)) return false;
    }
    return true;
}

// cuBLASLt adds a residual, but no other part of the ending, and it needs aligned rows.
static bool blas_can_finish(const Product &product) {
    for (int i = 0; i < product.part_count; i++) {
        const Part &part = product.parts[i];
        if (part.bias || part.weight.rows % 8 != 0 || !aligned16(part.out)) return false;
    }
    return !product.gated && product.cap == 0 && aligned16(product.residual);
}

static void plan_blas(const Product &product, StagedPlan *plan) {
    // With float16, x is scaled by a Range, which only finish_sums undoes.
    bool can_finish = !plan->needs[HALVES] && blas_can_finish(product);
    bool better_as_one = product.part_count > 1 && product.rows <= BLAS_AS_ONE_ROWS && expands_as_one(product);
    plan->direct = can_finish && !better_as_one;
    plan->blas_as_one = !plan->direct && expands_as_one(product);
    plan->raw.splits = 1;
    // A gated product has the widest sums of a layer, and bfloat16 halves the bytes to write and read.
    plan->raw.bfloat = !plan->needs[HALVES] && product.gated && product.cap == 0;
}

// A pass has as many rows as the device's limit on working space allows, rounded up to fill its blocks.
static int64_t plan_pass_rows(const wrt_context *context, const Product &product, const StagedPlan &plan) {
    int64_t row_bytes = sizeof(float);
    for (int type = 0; type < OPERAND_TYPES; type++)
        row_bytes += plan.needs[type] * operand_bytes(type) * (int64_t)plan.x_pitch;
    if (!plan.direct) row_bytes += raw_sum_bytes(plan.raw) * plan.raw.pitch * plan.raw.splits;
    int64_t most_rows = wrt_ceil_div(context->limits.pass_bytes, row_bytes);
    return wrt_min(product.rows, wrt_round_up(most_rows, wrt_max(plan.block_rows, TILED_MAX_ROWS)));
}

static void set_splits(const Product &product, int64_t wanted, StagedPlan *plan) {
    plan->chunks_per_split = (int)wrt_ceil_div(chunk_count(product), clamp(wanted, 1, MAX_SPLITS));
    plan->splits = (int)wrt_ceil_div(chunk_count(product), plan->chunks_per_split);
    plan->raw.splits = plan->splits;
}

// The smallest block that holds all the rows wastes the least on padding.
static int fitting_rows(int64_t rows, int most) {
    int block_rows = 16;
    while (block_rows < wrt_min(rows, most)) block_rows *= 2;
    return block_rows;
}

// The two sides of a paired block meet at barriers, so they must run the same loop equally often. Its ending rounds
// otherwise than finish_sums.
static bool can_pair(const wrt_context *context, const Product &product, const StagedPlan &plan) {
    if (context->invariant) return false;
    if (2 * tiled_shared_bytes(plan.block_rows) > context->shared_limit || product.cap != 0) return false;
    if (product.gated) return plan.splits == 1 && product.parts[0].weight.layout == product.parts[1].weight.layout;
    return product.cols == 2 * plan.chunks_per_split * CHUNK_COLS;
}

static void plan_tiled(const wrt_context *context, const Product &product, StagedPlan *plan) {
    plan->block_rows = fitting_rows(product.rows, TILED_MAX_ROWS);
    // An SM holds two blocks, so the columns are split until there are that many.
    int64_t row_blocks = context->invariant ? 1 : wrt_ceil_div(product.rows, plan->block_rows);
    int64_t blocks = 0;
    for (int i = 0; i < product.part_count; i++) blocks += tiled_blocks(product.parts[i].weight) * row_blocks;
    set_splits(product, 2 * context->sms / blocks, plan);
    plan->direct = can_pair(context, product, *plan);
}
