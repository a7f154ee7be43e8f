// Every choice of a kernel, a tile or a number of splits, as plain host functions. kernels/plan.cuh declares the plans.
//
// A limit that a kernel was compiled for decides what is possible. Every other threshold here decides only speed: each
// side of it gives a right result, though the order of the additions, and so the last bits, may differ.
#include "kernels/experts_task.cuh"
#include "kernels/matmul_fused_layout.cuh"

static int64_t clamp(int64_t value, int64_t least, int64_t most) { return wrt_min(wrt_max(value, least), most); }

// ---- The fused matmul ----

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

static bool suits_fused(const Product &product) {
    if (product.rows > FUSED_MAX_ROWS) return false;
    int64_t most_values = product.rows == 1 ? FUSED_MAX_VALUES_OF_ONE_ROW : FUSED_MAX_VALUES;
    if ((int64_t)product.rows * product.cols > most_values) return false;
    if (find_format_set(product) == NO_FORMAT_SET) return false;
    // A block keeps x in one type only, and takes a weight together with its gate.
    return !product.gated || decodes_to_bfloat(product.parts[0].weight) == decodes_to_bfloat(product.parts[1].weight);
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
static void deal_blocks(const Product &product, int sms, int *blocks) {
    int total = 0;
    for (int i = 0; i < result_count(product); i++) {
        blocks[i] = (int)wrt_ceil_div(tile_count(product.parts[i].weight), FUSED_FINISHERS);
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

static FusedPlan plan_fused(const wrt_context *context, const Product &product) {
    FusedPlan plan = {};
    plan.formats = find_format_set(product);
    deal_blocks(product, context->sms, plan.blocks);
    int64_t tiles = 0; // the most in a block
    for (int i = 0; i < result_count(product); i++)
        tiles = wrt_max(tiles, tiles_per_block(product.parts[i].weight, plan.blocks[i]));
    if (product.gated) tiles *= 2;
    int64_t partial_bytes = TILE_ROWS * sizeof(float) * product.rows;
    plan.group_shift = choose_group_shift(product, tiles * partial_bytes);
    int64_t partials = (tiles << plan.group_shift) + FUSED_WARPS;
    plan.shared_bytes = fused_layout(product).partials_at + partials * partial_bytes;
    return plan;
}

// ---- The staged matmul ----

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
    bool can_finish = !plan->needs_halves && blas_can_finish(product);
    bool better_as_one = product.part_count > 1 && product.rows <= BLAS_AS_ONE_ROWS && expands_as_one(product);
    plan->direct = can_finish && !better_as_one;
    plan->blas_as_one = !plan->direct && expands_as_one(product);
    plan->raw.splits = 1;
    // A gated product has the widest sums of a layer, and bfloat16 halves the bytes to write and read.
    plan->raw.bfloat = !plan->needs_halves && product.gated && product.cap == 0;
}

// The two sides of a paired block meet at barriers, so they must run the same loop equally often.
static bool can_pair(const wrt_context *context, const Product &product, const StagedPlan &plan) {
    if (2 * tiled_shared_bytes(plan.tiled_rows) > context->shared_limit || product.cap != 0) return false;
    if (product.gated) return plan.raw.splits == 1 && product.parts[0].weight.layout == product.parts[1].weight.layout;
    return product.cols == 2 * plan.chunks_per_split * CHUNK_COLS;
}

// The smallest block that holds all the rows wastes the fewest mma on padding.
static int choose_tiled_rows(int64_t rows) {
    if (rows <= 16) return 16;
    return rows <= 32 ? 32 : TILED_MAX_ROWS;
}

static void plan_tiled(const wrt_context *context, const Product &product, StagedPlan *plan) {
    plan->tiled_rows = choose_tiled_rows(product.rows);

    // An SM holds two blocks, so the columns are split until there are that many.
    int64_t blocks = 0;
    for (int i = 0; i < product.part_count; i++)
        blocks += tiled_blocks(product.parts[i].weight) * wrt_ceil_div(product.rows, plan->tiled_rows);
    int64_t splits = clamp(2 * context->sms / blocks, 1, TILED_MAX_SPLITS);
    plan->chunks_per_split = (int)wrt_ceil_div(chunk_count(product), splits);
    plan->raw.splits = (int)wrt_ceil_div(chunk_count(product), plan->chunks_per_split);
    plan->direct = can_pair(context, product, *plan);
}

// A pass has as many rows as the device's limit on working space allows, rounded up to fill its blocks.
static void plan_passes(const wrt_context *context, const Product &product, StagedPlan *plan) {
    plan->x_row_bytes = sizeof(uint16_t) * plan->x_pitch;
    plan->raw_row_bytes = plan->direct ? 0 : raw_sum_bytes(plan->raw) * plan->raw.pitch * plan->raw.splits;
    int x_types = plan->needs_halves + plan->needs_bfloats;
    int64_t row_bytes = x_types * plan->x_row_bytes + plan->raw_row_bytes + sizeof(float);
    int64_t most_rows = wrt_round_up(wrt_ceil_div(context->limits.pass_bytes, row_bytes), TILED_MAX_ROWS);
    plan->pass_rows = wrt_min(product.rows, most_rows);
    plan->scratch_bytes = plan->expansion_bytes + plan->pass_rows * row_bytes;
}

static StagedPlan plan_staged(wrt_call *call, const Product &product) {
    const wrt_context *context = call->context;
    StagedPlan plan = {};
    plan.x_pitch = chunk_count(product) * CHUNK_COLS;
    int64_t expansion_bytes = 0;
    for (int i = 0; i < product.part_count; i++) {
        plan.raw.first_col[i] = plan.raw.pitch;
        plan.raw.pitch += (int)padded_rows(product.parts[i].weight);
        expansion_bytes += expanded_bytes(product.parts[i].weight);
    }

    bool enough_rows = product.rows > (expansion_bytes ? BLAS_ROWS_EXPANDED : BLAS_ROWS_IN_PLACE);
    plan.blas = enough_rows && expansion_bytes <= context->limits.expansion_bytes && wrt_blas_ready(call);
    for (int i = 0; i < product.part_count; i++) {
        const wrt_matrix &weight = product.parts[i].weight;
        bool halves = plan.blas ? blas_reads_halves(weight) : !decodes_to_bfloat(weight);
        plan.needs_halves |= halves;
        plan.needs_bfloats |= !halves;
    }
    if (plan.blas) {
        plan.expansion_bytes = expansion_bytes;
        plan_blas(product, &plan);
    } else {
        plan_tiled(context, product, &plan);
    }
    plan_passes(context, product, &plan);
    return plan;
}

MatmulPlan wrt_plan_matmul(wrt_call *call, const Product &product) {
    MatmulPlan plan = {};
    if (suits_fused(product)) {
        plan.fused = plan_fused(call->context, product);
        plan.is_fused = plan.fused.shared_bytes <= call->context->shared_limit;
    }
    if (!plan.is_fused) plan.staged = plan_staged(call, product);
    return plan;
}

// ---- Mixtures of experts ----

// The fused kernels read an expert again for each row that has chosen it. Past these many rows, that costs more than
// the sorted way's further launches.
constexpr int EXPERT_MAX_ROWS = 8;

// About the time in which an H100's memory serves a slab to each SM. Several rows' blocks start at different times
// anyway.
constexpr int EXPERT_STAGGER_NANOSECONDS = 90;

static bool suits_fused(const Mixture &m) {
    for (const FeedForward &f : m.kinds)
        if (!has_fused_loop(f.gate.layout) || !has_fused_loop(f.up.layout) || !has_fused_loop(f.down.layout))
            return false;
    return m.rows <= EXPERT_MAX_ROWS;
}

// Deals a row's tiles out to its share of the SMs, in as few waves as a block's warps allow, and then takes the
// shortest runs for which there are warps. The plan has no blocks if not even one tile fits a block.
static TaskPlan plan_tasks(const wrt_context *context, const Mixture &m, int tiles, int input_chunks,
                           int (*tasks_of_tile)(const Mixture &, int)) {
    TaskPlan plan = {};
    int most_tiles = EXPERT_WARPS / tasks_of_tile(m, input_chunks);
    if (most_tiles == 0 || task_shared_bytes(input_chunks) > context->shared_limit) return plan;
    int64_t waves = wrt_ceil_div(wrt_ceil_div(tiles, most_tiles) * m.rows, context->sms);
    plan.blocks = (int)wrt_min(waves * context->sms / m.rows, tiles);
    int tiles_each = (int)wrt_ceil_div(tiles, plan.blocks);
    plan.run_chunks = 1;
    while (tiles_each * tasks_of_tile(m, plan.run_chunks) > EXPERT_WARPS) plan.run_chunks++;
    plan.input_chunks = input_chunks;
    return plan;
}

static SortedPlan plan_sorted(const wrt_context *context, const Mixture &m) {
    int64_t row_bytes = 0;
    for (const FeedForward &f : m.kinds)
        row_bytes += f.active * (2 * narrowed_pitch(f) + 4 * sums_pitch(f) + 4 * (int64_t)f.down.cols);
    SortedPlan plan = {};
    int64_t passes = wrt_ceil_div(m.rows, wrt_ceil_div(context->limits.pass_bytes, row_bytes));
    plan.pass_rows = wrt_ceil_div(m.rows, passes);
    for (int kind = ROUTED; kind <= SHARED && m.kinds[kind].active; kind++) {
        const FeedForward &f = m.kinds[kind];
        int64_t pairs = plan.pass_rows * f.active;
        plan.block_rows[kind] = choose_tiled_rows(wrt_ceil_div(pairs, f.count));
        // An expert's first pair starts a block, and so may every block's worth of the other pairs.
        int64_t experts = wrt_min(f.count, pairs);
        plan.blocks[kind] = (int)(experts + (pairs - experts) / plan.block_rows[kind]);
    }
    return plan;
}

ExpertsPlan wrt_plan_experts(const wrt_context *context, const Mixture &m) {
    ExpertsPlan plan = {};
    if (suits_fused(m)) {
        const FeedForward &routed = m.kinds[ROUTED];
        const FeedForward &shared = m.kinds[SHARED];
        int x_chunks = (1 + shared.active) * chunks_in(m.cols);
        plan.inner = plan_tasks(context, m, inner_tiles(routed) + inner_tiles(shared), x_chunks, inner_tasks);
        plan.down =
            plan_tasks(context, m, tile_count(routed.down), inner_chunks(routed) + inner_chunks(shared), down_tasks);
        plan.stagger_nanoseconds = m.rows == 1 ? EXPERT_STAGGER_NANOSECONDS : 0;
    }
    plan.is_fused = plan.inner.blocks > 0 && plan.down.blocks > 0;
    if (!plan.is_fused) plan.sorted = plan_sorted(context, m);
    return plan;
}

// A block for each row and expert has the shortest way to its result, but reads the router again for every row.
bool wrt_plan_wide_router(int rows) { return rows > 4; }

// ---- Attention ----

// The positions are split until the card is full: an SM holds two blocks. One block merges all the splits of its heads,
// eight at a time, so their number is bounded.
constexpr int DECODE_BLOCKS_PER_SM = 2;
constexpr int DECODE_MAX_SPLITS = 32;

DecodePlan wrt_plan_decode(const wrt_context *context, int spans, int heads, int kv_heads, int dim) {
    DecodePlan plan = {};
    plan.head_blocks = (int)wrt_ceil_div(heads / kv_heads, DECODE_HEADS);
    int64_t unsplit_blocks = wrt_max((int64_t)spans * decode_slices(dim) * kv_heads * plan.head_blocks, 1);
    // Each block that is split needs one of the device's counters.
    int64_t wanted_blocks = wrt_min(DECODE_BLOCKS_PER_SM * context->sms, WRT_COUNTERS);
    plan.splits = (int)clamp(wanted_blocks / unsplit_blocks, 1, DECODE_MAX_SPLITS);
    return plan;
}

// wgmma is used wherever the library was compiled with it, unless WEFT_CUDA_HOPPER turns it off.
bool wrt_plan_wgmma(const wrt_context *context) { return context->hopper; }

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
