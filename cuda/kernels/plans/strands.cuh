// The plan of matmul_strands. cuda_plan_matmul.cu chooses among the plans.
#pragma once

#include "../matmul_strands_params.cuh"
#include "common.cuh"
#include "fused.cuh"

constexpr int STRANDS_MAX_TILES = 64; // of a product in a block, which bounds its partials

// Every block converts all of its input. Past these many values, the stages are quicker.
constexpr int STRANDS_MAX_VALUES = 1 << 16;

// What a block has to hold.
struct StrandsLoad {
    int64_t strands;
    int rows; // that each multiplies
    bool is_routed, has_biases;
    int64_t pieces, x_bytes;
    int slab_bytes, slot_bytes; // of the largest slab, and of the largest that goes through a ring
    bool unsuited;
};

static void add_weight(StrandsLoad *load, const wrt_matrix &weight) {
    load->slab_bytes = (int)wrt_max(load->slab_bytes, weight.slab_bytes);
    if (!is_row_major(weight)) load->slot_bytes = (int)wrt_max(load->slot_bytes, weight.slab_bytes);
    load->unsuited |= weight.fp8_products; // only wgmma gives their bits
}

// The kernel reads it as aligned float4.
static void add_input(StrandsLoad *load, const float *x, int rows, int cols, wrt_norm norm) {
    load->pieces += (int64_t)rows * row_pieces(rows, cols, norm);
    load->x_bytes += rows * (int64_t)strand_x_pitch(cols);
    load->unsuited |= (int64_t)rows * cols > STRANDS_MAX_VALUES;
    load->unsuited |= cols % 4 != 0 || !aligned16(x) || !aligned16(norm.weight);
}

// Fills in all but the blocks, and returns whether the kernel can take that load.
static bool fit_strands(const wrt_context *context, const StrandsLoad &load, StrandsPlan *plan) {
    int64_t partial_bytes = load.strands * load.rows * TILE_ROWS * (int64_t)sizeof(float);
    if (load.unsuited || (size_t)partial_bytes > context->shared_limit) return false;
    // A few pairs alone cannot keep up with memory, so all get about as many strands.
    plan->pairs = (int)wrt_ceil_div(load.strands, wrt_ceil_div(load.strands, STRAND_MAX_PAIRS));

    StrandsLayout &layout = plan->layout;
    layout.partials_at = (int)(sizeof(StrandsShared) + load.pieces * sizeof(float2));
    layout.biases_at = layout.partials_at + (int)partial_bytes;
    layout.x_at = (int)wrt_round_up(layout.biases_at + (load.has_biases ? partial_bytes : 0), 128);
    layout.rings_at = (int)wrt_round_up(layout.x_at + load.x_bytes, 128);

    // So many weights in flight keep memory busy. With more, the first slabs come late, and above all those of experts,
    // which all blocks ask for at the same moment.
    constexpr int EARLY_BYTES = 40 << 10;
    int bytes_in_flight = (load.is_routed ? 32 : 56) << 10;
    int bytes_of_slots = plan->pairs * load.slab_bytes; // one of each ring
    int64_t room = (int64_t)context->shared_limit - layout.rings_at;
    plan->slots = (int)clamp(wrt_min(bytes_in_flight, room) / bytes_of_slots, 2, STRAND_MAX_SLOTS);
    plan->early_slabs = (int)wrt_max(EARLY_BYTES / bytes_of_slots, 1);
    plan->slot_bytes = load.slot_bytes;
    plan->shared_bytes = layout.rings_at + plan->pairs * plan->slots * plan->slot_bytes;
    return (size_t)plan->shared_bytes <= context->shared_limit;
}

static bool plan_strands(const wrt_context *context, const Product &product, int splits, StrandsPlan *plan) {
    if (product.rows > FUSED_MAX_ROWS || !has_one_type_a_block(product)) return false;
    StrandsLoad load = {};
    load.rows = product.rows;
    add_input(&load, product.x, product.rows, product.cols, product.norm);
    for (int i = 0; i < product.part_count; i++) add_weight(&load, product.parts[i].weight);
    deal_blocks(product, context->sms, STRANDS_MAX_TILES, plan->blocks);
    load.strands = most_tiles_in_a_block(product, plan->blocks) * (product.gated ? 2 * splits : splits);
    return fit_strands(context, load, plan);
}
