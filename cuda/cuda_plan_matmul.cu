// Which kernels run a product or a mixture of experts. kernels/plans/ cuts the work up for each, and cuda_plan.cu has
// the rules that all plans keep to.
#include "kernels/experts_task.cuh"
#include "kernels/matmul_lines.cuh"
#include "kernels/plans/piped.cuh"
#include "kernels/plans/strands.cuh"

// ---- Products ----

PipedRings wrt_plan_rings(const wrt_context *context, int rows, int slab_bytes, int blocks) {
    // A grid that has no more blocks than there are SMs takes whole SMs, or else it is placed two to some and none to
    // others.
    int per_sm = blocks > context->sms ? piped_blocks_per_sm(rows) : 1;
    // An SM keeps 1 KB for each block, and has that much more than one may use. The short kernels need a little too.
    constexpr int OF_EACH_BLOCK = 1 << 10, FOR_OTHERS = 4 << 10;
    int room = ((int)context->shared_limit + OF_EACH_BLOCK - FOR_OTHERS) / per_sm - OF_EACH_BLOCK - piped_x_at(rows);
    // One slot of weights is being read, and two or three in flight keep memory busy. x comes from L2, and gets the
    // rest.
    int weight_room = room - (rows == PIPED_MAX_ROWS ? 4 : 3) * piped_x_slot_bytes(rows);
    PipedRings rings = {};
    rings.weight_slot_bytes = PIPED_WARPS * slab_bytes;
    if (slab_bytes > 0) rings.weight_slots = (int)wrt_min(per_sm == 1 ? 4 : 3, weight_room / rings.weight_slot_bytes);
    int weight_bytes = rings.weight_slots * rings.weight_slot_bytes;
    rings.x_slots = (int)wrt_min((room - weight_bytes) / piped_x_slot_bytes(rows), PIPED_MAX_SLOTS);
    rings.weights_at = piped_x_at(rows) + rings.x_slots * piped_x_slot_bytes(rows);
    rings.shared_bytes =
        (int)wrt_max(rings.weights_at + weight_bytes, per_sm == 1 ? context->shared_limit / 2 + OF_EACH_BLOCK : 0);
    return rings;
}

// An SM that holds one block alone leaves memory idle while it converts, so many long rows take smaller blocks and
// several segments. But a long prompt in float32 gains nothing, and a norm's sum of squares must not depend on the
// number of rows.
int wrt_plan_narrow_threads(int rows, int cols, bool normed, bool is_half) {
    bool is_smaller = !normed && rows > 128 && (is_half || rows <= 1024);
    int most = is_smaller ? NARROW_MAX_THREADS / 2 : NARROW_MAX_THREADS;
    int64_t segments = wrt_ceil_div(cols, 4 * NARROW_HELD * most);
    return threads_for_row(wrt_ceil_div(cols, segments), 4 * NARROW_HELD, most);
}

// On a few rows matmul_tiled is the quicker, and up to a whole block if the weights need no decoding.
static bool suits_piped(const Product &product, bool is_quantised) {
    if (product.parts[0].weight.fp8_products) return true;
    return product.rows > (is_quantised ? 16 : TILED_MAX_ROWS);
}

// cuBLASLt's order of additions depends on the rows. Where there is matmul_piped, an expansion does not pay.
static Multiplier choose_multiplier(wrt_call *call, const Product &product, int64_t expansion_bytes) {
    const wrt_context *context = call->context;
    bool piped = has_piped(context) && (context->invariant || suits_piped(product, expansion_bytes > 0));
    Multiplier own = piped ? PIPED : TILED;
    if (context->invariant || (piped && expansion_bytes > 0)) return own;
    bool enough_rows = product.rows > (expansion_bytes ? BLAS_ROWS_EXPANDED : BLAS_ROWS_IN_PLACE);
    return enough_rows && expansion_bytes <= context->limits.expansion_bytes && wrt_blas_ready(call) ? BLAS : own;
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
    plan.multiplier = choose_multiplier(call, product, expansion_bytes);
    for (int i = 0; i < product.part_count; i++)
        plan.needs[operands_of(product.parts[i].weight, plan.multiplier)] = true;
    if (plan.multiplier == BLAS) {
        plan.expansion_bytes = expansion_bytes;
        plan_blas(product, &plan);
    }
    if (plan.multiplier == TILED) plan_tiled(context, product, &plan);
    if (plan.multiplier == PIPED) plan_piped(context, product, &plan);
    plan.pass_rows = plan_pass_rows(context, product, plan);
    return plan;
}

MatmulPlan wrt_plan_matmul(wrt_call *call, const Product &product) {
    MatmulPlan plan = {};
    if (!call->context->invariant && suits_one_row(product)) {
        plan.fused = plan_one_row(call->context, product);
        plan.is_one_row = plan.fused.shared_bytes <= call->context->shared_limit;
        if (plan.is_one_row) return plan;
    }
    if (!call->context->invariant && suits_fused(product)) {
        plan.fused = plan_fused(call->context, product);
        plan.is_fused = plan.fused.shared_bytes <= call->context->shared_limit;
    }
    if (!plan.is_fused) plan.staged = plan_staged(call, product);
    if (call->context->invariant && plan.staged.multiplier == PIPED)
        plan.has_strands = plan_strands(call->context, product, plan.staged.splits, &plan.strands);
    return plan;
}

// The result's Range would not be the one that other numbers of rows get, so a batch-invariant device does without.
bool wrt_plan_narrowed_inner(const wrt_context *context, const Product &inner, const MatmulPlan &inner_plan,
                             const Product &down, const MatmulPlan &down_plan) {
    auto is_piped_at_once = [&](const StagedPlan &plan) {
        return plan.multiplier == PIPED && plan.pass_rows == inner.rows;
    };
    if (!is_piped_at_once(inner_plan.staged) || !is_piped_at_once(down_plan.staged)) return false;
    if (context->invariant || !inner_plan.staged.direct) return false;
    return can_narrow_result(inner.parts[0].weight, inner.parts[1].weight, down.parts[0].weight);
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

// Some experts get more pairs than the average. In matmul_piped a second block costs them more than padding does, until
// blocks are so large that the tensor cores are the limit.
static int expert_block_rows(Multiplier multiplier, int64_t pairs, int experts) {
    int64_t average = wrt_ceil_div(pairs, experts);
    if (multiplier == TILED) return fitting_rows(average, TILED_MAX_ROWS);
    if (experts == 1) return fitting_rows(pairs, 128);
    return fitting_rows(average * 3 / 2, average < 1024 ? 128 : PIPED_MAX_ROWS);
}

// The shared expert is then decoded again for each small block of rows, which pays only if there are few.
static bool suits_side_by_side(const Mixture &m, const SortedPlan &plan) {
    const FeedForward &routed = m.kinds[ROUTED];
    if (plan.multiplier != PIPED || !m.kinds[SHARED].active || plan.pass_rows > 4 * PIPED_BESIDE_ROWS) return false;
    return expert_block_rows(PIPED, plan.pass_rows * routed.active, routed.count) == PIPED_BESIDE_ROWS;
}

static bool suits_few_places(const Mixture &m, const SortedPlan &plan) {
    const FeedForward &routed = m.kinds[ROUTED];
    int threads = wrt_plan_narrow_threads(m.rows, chunks_in(m.cols) * CHUNK_COLS, routed.norm.weight);
    if (m.rows > FEW_PLACES_ROWS || m.rows * routed.active > FEW_PLACES_EACH * threads) return false;
    bool aligned = m.cols % 4 == 0 && aligned16(m.x) && aligned16(routed.norm.weight);
    return aligned && operands_of(routed.up, plan.multiplier) == HALVES;
}

static SortedPlan plan_sorted(const wrt_context *context, const Mixture &m) {
    int64_t row_bytes = 0;
    for (const FeedForward &f : m.kinds)
        row_bytes += f.active * (2 * narrowed_pitch(f) + 4 * sums_pitch(f) + 4 * (int64_t)f.down.cols);
    SortedPlan plan = {};
    plan.multiplier = has_piped(context) ? PIPED : TILED;
    int64_t passes = wrt_ceil_div(m.rows, wrt_ceil_div(context->limits.pass_bytes, row_bytes));
    plan.pass_rows = wrt_ceil_div(m.rows, passes);
    plan.few_places = suits_few_places(m, plan);
    plan.side_by_side = suits_side_by_side(m, plan);
    for (int kind = ROUTED; kind <= SHARED && m.kinds[kind].active; kind++) {
        const FeedForward &f = m.kinds[kind];
        int64_t pairs = plan.pass_rows * f.active;
        plan.block_rows[kind] =
            plan.side_by_side ? PIPED_BESIDE_ROWS : expert_block_rows(plan.multiplier, pairs, f.count);
        // The bound allows for no bias, and for no shift.
        bool is_plain =
            !f.gate_bias && !f.up_bias && f.gating.shift == 0 && f.up.layout == f.gate.layout && !f.down.fp8_products;
        plan.narrows_inner[kind] =
            plan.multiplier == PIPED && !context->invariant && is_plain && can_narrow_result(f.up, f.gate, f.down);
        // An expert's first pair starts a block, and so may every block's worth of the other pairs.
        int64_t experts = wrt_min(f.count, pairs);
        plan.blocks[kind] = (int)(experts + (pairs - experts) / plan.block_rows[kind]);
    }
    return plan;
}

// Each row has its share of the SMs.
static bool plan_row_strands(const wrt_context *context, const Mixture &m, int tiles, int tile_strands,
                             StrandsLoad load, StrandsPlan *plan) {
    plan->blocks[0] = (int)clamp(context->sms / m.rows, 1, tiles);
    load.strands = wrt_ceil_div(tiles, plan->blocks[0]) * tile_strands;
    load.rows = 1;
    load.is_routed = true;
    return fit_strands(context, load, plan);
}

static bool plan_expert_strands(const wrt_context *context, const Mixture &m, ExpertsPlan *plan) {
    StrandsLoad inner = {}, down = {};
    int tiles = 0;
    for (int kind = ROUTED; kind <= SHARED && m.kinds[kind].active; kind++) {
        const FeedForward &f = m.kinds[kind];
        tiles += inner_tiles(f);
        add_input(&inner, m.x, 1, m.cols, f.norm);
        add_weight(&inner, f.up);
        add_weight(&inner, f.gate);
        add_input(&down, nullptr, f.active, f.down.cols, wrt_norm{});
        add_weight(&down, f.down);
    }
    down.has_biases = m.kinds[ROUTED].down_bias;
    return plan_row_strands(context, m, tiles, 2, inner, &plan->inner_strands) &&
           plan_row_strands(context, m, tile_count(m.kinds[ROUTED].down), choice_count(m), down, &plan->down_strands);
}

ExpertsPlan wrt_plan_experts(const wrt_context *context, const Mixture &m) {
    ExpertsPlan plan = {};
    if (!context->invariant && suits_fused(m)) {
        const FeedForward &routed = m.kinds[ROUTED];
        const FeedForward &shared = m.kinds[SHARED];
        int x_chunks = (1 + shared.active) * chunks_in(m.cols);
        plan.inner = plan_tasks(context, m, inner_tiles(routed) + inner_tiles(shared), x_chunks, inner_tasks);
        plan.down =
            plan_tasks(context, m, tile_count(routed.down), inner_chunks(routed) + inner_chunks(shared), down_tasks);
        plan.stagger_nanoseconds = m.rows == 1 ? EXPERT_STAGGER_NANOSECONDS : 0;
    }
    plan.is_fused = plan.inner.blocks > 0 && plan.down.blocks > 0;
    if (context->invariant && has_piped(context) && m.rows <= EXPERT_MAX_ROWS)
        plan.has_strands = plan_expert_strands(context, m, &plan);
    if (!plan.is_fused && !plan.has_strands) plan.sorted = plan_sorted(context, m);
    return plan;
}

// A smaller block has a shorter way to its results, but x and the router are then read more often.
RouterBlock wrt_plan_router(int rows) {
    if (rows <= 4) return SINGLE_LOGITS;
    return rows <= 64 ? FEW_LOGITS : MANY_LOGITS;
}
