// The plans of matmul_fused and matmul_one_row. cuda_plan_matmul.cu chooses among the plans.
#pragma once

#include "../matmul_fused_layout.cuh"

// Every block converts all of x. Past these many values, that costs more than the staged way's two further launches.
constexpr int FUSED_MAX_VALUES_OF_ONE_ROW = 1 << 16;
constexpr int FUSED_MAX_VALUES = 1 << 15;

// The shared memory that the partials of larger groups may take. It leaves room for x on the smallest supported card.
constexpr int FUSED_PARTIAL_BYTES = 64 << 10;

// The first set that has the formats of all the parts.
static FormatSet find_format_set(const Product &product) {
    for (int i = 0; i < NO_FORMAT_SET; i++) {
        FormatSet set = (FormatSet)i;
        int held = 0;
        for (int part = 0; part < product.part_count; part++) held += is_in_set(product.parts[part].weight.layout, set);
        if (held == product.part_count) return set;
    }
    return NO_FORMAT_SET;
}

// A block keeps x in one type only, and takes a weight together with its gate.
static bool has_one_type_a_block(const Product &product) {
    return !product.gated || decodes_to_bfloat(product.parts[0].weight) == decodes_to_bfloat(product.parts[1].weight);
}

static bool suits_fused(const Product &product) {
    if (product.rows > FUSED_MAX_ROWS) return false;
    int64_t most_values = product.rows == 1 ? FUSED_MAX_VALUES_OF_ONE_ROW : FUSED_MAX_VALUES;
    if ((int64_t)product.rows * product.cols > most_values) return false;
    if (find_format_set(product) == NO_FORMAT_SET) return false;
    return has_one_type_a_block(product);
}

static int tiles_per_block(const wrt_matrix &weight, int blocks) {
    return (int)wrt_ceil_div(tile_count(weight), blocks);
}

// The part whose blocks have the most bytes to read, among those that could use another block; -1 if none could.
static int busiest_part(const Product &product, const int *blocks) {
    int busiest = -1;
    int64_t most_bytes = 0;
    for (int i = 0; i < result_count(product); i++) {
        const wrt_matrix &weight = product.parts[i].weight;
        int64_t bytes = (int64_t)tiles_per_block(weight, blocks[i]) * weight.slabs * weight.slab_bytes;
        if (blocks[i] < tile_count(weight) && bytes > most_bytes) {
            busiest = i;
            most_bytes = bytes;
        }
    }
    return busiest;
}

// The kernel takes as long as its busiest block. So each part starts with the fewest blocks that it can have, and the
// remaining SMs go one at a time to the busiest.
static void deal_blocks(const Product &product, int sms, int most_tiles, int *blocks) {
    int total = 0;
    for (int i = 0; i < result_count(product); i++) {
        blocks[i] = (int)wrt_ceil_div(tile_count(product.parts[i].weight), most_tiles);
        total += blocks[i];
    }
    // More blocks than SMs run in waves, and a last wave that is nearly empty cannot keep memory busy.
    for (int64_t whole_waves = wrt_round_up(total, sms); total < whole_waves; total++) {
        int busiest = busiest_part(product, blocks);
        if (busiest < 0) break;
        blocks[busiest]++;
    }
    // An SM that does not shorten the busiest block's work is better left to the kernels before and after. But a
    // product that adds to the residual has few tiles, and gains more from the blocks that then end early.
    for (int i = 0; i < result_count(product) && !product.residual; i++) {
        const wrt_matrix &weight = product.parts[i].weight;
        blocks[i] = (int)wrt_ceil_div(tile_count(weight), tiles_per_block(weight, blocks[i]));
    }
}

// The largest group of warps that divides every tile's slabs, and whose partials fit: each warp of a group needs
// bytes_per_warp. Formats of under 8 bits, whose slabs are a chunk wide, gain less from groups than the partials cost.
static int choose_group_shift(const Product &product, int64_t bytes_per_warp) {
    int shift = product.gated ? 4 : 5; // all the warps that are on one weight
    for (int i = 0; i < product.part_count; i++) {
        const wrt_matrix &weight = product.parts[i].weight;
        if (weight.slab_cols == CHUNK_COLS) return 0;
        while (weight.slabs % (1 << shift) != 0) shift--;
    }
    while (shift > 0 && bytes_per_warp << shift > FUSED_PARTIAL_BYTES) shift--;
    return shift;
}

static int64_t most_tiles_in_a_block(const Product &product, const int *blocks) {
    int64_t tiles = 0;
    for (int i = 0; i < result_count(product); i++)
        tiles = wrt_max(tiles, tiles_per_block(product.parts[i].weight, blocks[i]));
    return tiles;
}

static FusedPlan plan_fused(const wrt_context *context, const Product &product) {
    FusedPlan plan = {};
    plan.formats = find_format_set(product);
    deal_blocks(product, context->sms, FUSED_FINISHERS, plan.blocks);
    int64_t tiles = most_tiles_in_a_block(product, plan.blocks);
    if (product.gated) tiles *= 2;
    int64_t partial_bytes = TILE_ROWS * sizeof(float) * product.rows;
    plan.group_shift = choose_group_shift(product, tiles * partial_bytes);
    int64_t partials = (tiles << plan.group_shift) + FUSED_WARPS;
    plan.shared_bytes = fused_layout(product).partials_at + partials * partial_bytes;
    return plan;
}

static bool suits_one_row(const Product &product) {
    for (int i = 0; i < product.part_count; i++)
        if (!has_dot(product.parts[i].weight)) return false;
    if (product.gated && product.parts[0].weight.layout != product.parts[1].weight.layout) return false;
    return product.rows == 1 && chunk_count(product) <= ONE_ROW_MAX_CHUNKS && has_aligned_inputs(product);
}

static FusedPlan plan_one_row(const wrt_context *context, const Product &product) {
    FusedPlan plan = {};
    deal_blocks(product, context->sms, FUSED_WARPS, plan.blocks);
    int64_t partials = (most_tiles_in_a_block(product, plan.blocks) + 1) * FUSED_WARPS;
    int64_t x_bytes = 2 * CHUNK_COLS * (chunk_count(product) + 1);
    plan.shared_bytes = ONE_ROW_X_AT + x_bytes + partials * TILE_ROWS * sizeof(float);
    return plan;
}
