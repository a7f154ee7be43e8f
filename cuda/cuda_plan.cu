// Every choice of a kernel, a tile or a number of splits, as plain host functions. kernels/plan.cuh declares the plans,
// and cuda_plan_matmul.cu has those of products and experts.
//
// A limit that a kernel was compiled for decides what is possible. Every other threshold here decides only speed: each
// side of it gives a right result, though the order of the additions, and so the last bits, may differ. On a
// batch-invariant device, no choice that changes that order may depend on the number of rows.
#include "kernels/plans/common.cuh"

// ---- Attention ----

// The positions are split until the card is full. One block folds all the splits of its heads, so their number is
// bounded.
constexpr int DECODE_MAX_SPLITS = 32;

// Each block that is split needs one of the device's counters.
static int64_t blocks_to_fill(const wrt_context *context, int of_each_sm) {
    return wrt_min(context->sms * of_each_sm, WRT_COUNTERS);
}

DecodePlan wrt_plan_decode(const wrt_context *context, int spans, int heads, int kv_heads, int dim) {
    constexpr int WIDE_BLOCKS = 2; // that fill an SM
    DecodePlan plan = {};
    plan.head_blocks = (int)wrt_ceil_div(heads / kv_heads, DECODE_HEADS);
    int64_t unsplit_blocks = wrt_max((int64_t)spans * decode_slices(dim) * kv_heads * plan.head_blocks, 1);
    if (context->invariant) {
        // The order of the sums is fixed, and attend_decode needs a block for every split that there may be. Most of
        // those end at once, so two waves of them cost less than append_rows.
        plan.many = unsplit_blocks * DECODE_MAX_SPLITS > 2 * blocks_to_fill(context, WIDE_BLOCKS);
        plan.turn_warps = NARROW_WARPS;
    } else {
        // attend_decode runs if the card holds all its blocks at once.
        plan.many = unsplit_blocks * WIDE_WARPS > context->sms * decode_warps_per_sm(dim);
        plan.turn_warps = plan.many ? NARROW_WARPS : WIDE_WARPS;
    }
    int64_t to_fill = blocks_to_fill(context, plan.many ? decode_warps_per_sm(dim) / NARROW_WARPS : WIDE_BLOCKS);
    plan.split_blocks = (int)clamp(to_fill / unsplit_blocks, 1, DECODE_MAX_SPLITS);
    plan.most_splits = context->invariant ? DECODE_MAX_SPLITS : plan.split_blocks;
    if (!plan.many) plan.split_blocks = plan.most_splits;
    return plan;
}

// A warp waits for each of its loads in turn, so few rows get more warps, until the card is full.
int wrt_plan_append(const wrt_context *context, int rows, int dim) {
    constexpr int FULL_SM = 32; // warps
    int warps = append_max_warps(dim);
    while (warps > 4 && (int64_t)rows * warps > context->sms * FULL_SM) warps /= 2;
    return warps;
}

// wgmma is used wherever the library was compiled with it, unless WEFT_CUDA_HOPPER turns it off.
bool wrt_plan_wgmma(const wrt_context *context) { return context->hopper; }

// ---- Encoders ----

// multiply_in_turns hides each job's ending behind another's products, so its blocks stay, one on each SM.
// multiply_planes runs on any card, and has a block for each job.
EncoderProductPlan wrt_plan_encoder_product(const wrt_context *context, int jobs, size_t turns_bytes) {
    EncoderProductPlan plan = {};
    plan.in_turns = wrt_plan_wgmma(context) && turns_bytes <= context->shared_limit;
    plan.blocks = plan.in_turns ? (int)wrt_min(jobs, context->sms) : jobs;
    return plan;
}

// A head whose size is no multiple of 8 must move a value at a time. Few models have one, so it has no version for
// wgmma.
TextsPlan wrt_plan_texts(const wrt_context *context, int head_dim) {
    TextsPlan plan = {};
    plan.small_heads = head_dim <= SMALL_TEXT_HEAD;
    plan.whole = head_dim % 8 == 0;
    plan.wgmma = wrt_plan_wgmma(context);
    return plan;
}

// ---- Sampling ----

// One SM reads too slowly for a whole vocabulary, so a block takes as much as it can have in flight at once. pick_ids
// gives each block's result a lane.
int wrt_plan_slices(int cols) { return (int)wrt_min(wrt_ceil_div(cols, SLICE_WARPS * STRETCH), 32); }

// ---- Sparse attention ----

// The deep ring hides more of memory's latency, but needs the shared memory of an A100 or an H100.
int wrt_plan_ring(const wrt_context *context, size_t tile_bytes, size_t other_bytes) {
    return DEEP_RING * tile_bytes + other_bytes <= context->shared_limit ? DEEP_RING : SHALLOW_RING;
}

// An SM holds one block. Either one wave of blocks fills 7/8 of the card, or there are 8 waves, so that it hardly
// counts how full the last is.
static int64_t index_splits(int64_t sms, int64_t row_blocks) {
    int64_t in_one_wave = sms / row_blocks;
    if (8 * in_one_wave * row_blocks >= 7 * sms) return in_one_wave;
    return wrt_ceil_div(8 * sms, row_blocks);
}

IndexPlan wrt_plan_index(const wrt_context *context, int rows, int heads, int dim, int keys, size_t tile_bytes) {
    IndexPlan plan = {};
    // Keys are copied 8 values at a time.
    plan.plain = heads > INDEX_HEADS || dim > INDEX_DIM || dim % 8 != 0;
    if (plan.plain) return plan;
    plan.head_groups = heads <= 32 ? 4 : 8;
    plan.stages = wrt_plan_ring(context, tile_bytes, 0);
    // The rows of a block share each key that it fetches. So it takes up to one for each warp, if their heads fit the
    // ring.
    plan.block_rows = 1;
    while (plan.block_rows < wrt_min(rows, SPARSE_WARPS) &&
           query_tiles(2 * plan.block_rows, plan.head_groups) <= plan.stages)
        plan.block_rows *= 2;
    int64_t splits = index_splits(context->sms, wrt_ceil_div(rows, plan.block_rows));
    plan.splits = (int)wrt_min(splits, wrt_ceil_div(keys, INDEX_TILE));
    return plan;
}

// A denser sample would cost more than it saves, since select_row takes as long over a tile however full it is.
constexpr int LEAST_SAMPLE_STRIDE = 128;

SelectPlan wrt_plan_select(const wrt_context *context, int rows, int cols, int k) {
    SelectPlan plan = {};
    plan.sample_stride = (int)wrt_max(LEAST_SAMPLE_STRIDE, wrt_ceil_div(k, SAMPLED_OF_BEST));
    int64_t tiles = wrt_ceil_div(cols, SELECT_TILE);
    int64_t expected_to_pass = (int64_t)SAMPLED_THAT_PASS * plan.sample_stride;
    // The filter cannot help a row of one tile, or one that would all pass.
    if (tiles == 1 || cols <= expected_to_pass) return plan;
    int64_t wanted_chunks = clamp(context->sms / rows, 1, SELECT_MAX_CHUNKS);
    plan.chunk_cols = (int)wrt_ceil_div(tiles, wanted_chunks) * SELECT_TILE;
    plan.chunks = (int)wrt_ceil_div(cols, plan.chunk_cols);
    // The best scores may all lie in one chunk, so each has room for twice what the whole row is expected to pass.
    plan.capacity = (int)wrt_min(plan.chunk_cols, wrt_round_up(2 * expected_to_pass, SELECT_EACH));
    return plan;
}

// With fewer keys than this, a split costs more to write and merge than it saves.
constexpr int SELECTED_SHORTEST_SPLIT = 4 * SELECTED_TILE;

SelectedPlan wrt_plan_selected(const wrt_context *context, int rows, int heads, int dim, int value_dim, int k) {
    SelectedPlan plan = {};
    // Keys are copied 8 values at a time, and an mma gives 8 values of V.
    plan.plain = dim > SELECTED_DIM || value_dim > SELECTED_VALUES || dim % 8 != 0 || value_dim % 8 != 0;
    if (plan.plain) return plan;

    // Blocks of 32 heads halve the keys that pass through L2, but are worth it only if they can fill the card.
    int64_t wide_blocks = rows * wrt_ceil_div(heads, 32) * wrt_ceil_div(k, SELECTED_SHORTEST_SPLIT);
    plan.head_tiles = heads > 16 && wide_blocks >= context->sms ? 2 : 1;
    plan.head_blocks = (int)wrt_ceil_div(heads, 16 * plan.head_tiles);

    // An SM holds one block, so the keys are split until each has one.
    int64_t wanted_splits = clamp(context->sms / ((int64_t)rows * plan.head_blocks), 1, SELECTED_MAX_SPLITS);
    int64_t keys_each = wrt_round_up(wrt_ceil_div(k, wanted_splits), SELECTED_TILE);
    plan.split_keys = (int)wrt_max(SELECTED_SHORTEST_SPLIT, keys_each);
    plan.splits = (int)wrt_ceil_div(k, plan.split_keys);

    // The merge holds every split in registers, so the smallest version that is enough is the quickest.
    plan.merge_splits = SELECTED_MAX_SPLITS;
    if (plan.splits <= 16) plan.merge_splits = 16;
    if (plan.splits <= 4) plan.merge_splits = 4;
    return plan;
}
