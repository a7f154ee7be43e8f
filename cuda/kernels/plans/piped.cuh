// The plan of matmul_piped. cuda_plan_matmul.cu chooses among the plans.
#pragma once

#include "staged.cuh"

constexpr int BAND_ROWS = 1024;     // whose x stays in L2 beside the weights of one round of jobs
constexpr int PIPED_MAX_ROWS = 256; // their sums take more than half of a consumer's registers

// It needs an H100's shared memory for its rings.
static bool has_piped(const wrt_context *context) {
    return wrt_plan_wgmma(context) && context->shared_limit >= 227 << 10;
}

// The ending stores four outputs at a time, and has no cap, nor a residual after a gate. A warpgroup runs one loop for
// a weight and its gate.
static bool piped_can_finish(const Product &product) {
    for (int i = 0; i < result_count(product); i++)
        if (product.parts[i].weight.rows % 4 != 0 || !aligned16(product.parts[i].out)) return false;
    if (product.gated && (product.residual || !multiply_alike(product.parts[0].weight, product.parts[1].weight)))
        return false;
    return product.cap == 0 && aligned16(product.residual);
}

static int64_t piped_weight_blocks(const Product &product) {
    int64_t blocks = 0;
    for (int i = 0; i < product.part_count; i++) blocks += piped_blocks(product.parts[i].weight, false);
    return blocks;
}

static int64_t piped_jobs(const Product &product, const StagedPlan &plan) {
    int64_t weight_blocks = piped_weight_blocks(product);
    if (plan.direct && product.gated) weight_blocks = piped_blocks(product.parts[0].weight, true);
    return weight_blocks * wrt_ceil_div(product.rows, plan.block_rows) * plan.raw.splits;
}

static PipedRelay plan_relay(const wrt_context *context, const Product &product, const StagedPlan &plan) {
    // The blocks of a relay are out of step, so they share x only if L2 can keep all of a band's.
    constexpr int MOST_BAND_VALUES = 6 << 20;
    if (wrt_min(product.rows, BAND_ROWS) * product.cols > MOST_BAND_VALUES) return {};
    if (plan.splits > 1 || plan.pass_rows < product.rows || context->sms > WRT_COUNTERS) return {};

    // A block asks for its head when its producer of weights gets there: a few chunks early, or with row-major weights
    // at once. Its share must outlast a job by so much that the sums are then ready.
    constexpr int LEAD_CHUNKS = 6;
    int64_t jobs = piped_jobs(product, plan);
    int64_t rounds_before = wrt_max(jobs / context->sms - 2, 0);
    int64_t chunks = (jobs - rounds_before * context->sms) * chunk_count(product);
    if (is_row_major(product.parts[0].weight) || chunks / context->sms < chunk_count(product) + LEAD_CHUNKS) return {};
    PipedRelay relay;
    relay.rounds_before = (int)rounds_before;
    relay.chunks_each = (int)(chunks / context->sms);
    relay.chunks_left_over = (int)(chunks % context->sms);
    return relay;
}

// Whether an SM has two blocks, and the room for each to keep memory busy.
static bool piped_blocks_overlap(const wrt_context *context, const Product &product, int rows, int64_t jobs) {
    if (piped_blocks_per_sm(rows) == 1 || jobs <= context->sms) return false;
    int slab_bytes = 0;
    for (int i = 0; i < product.part_count; i++)
        slab_bytes = (int)wrt_max(slab_bytes, ringed_slab_bytes(product.parts[i].weight));
    return slab_bytes == 0 || wrt_plan_rings(context, rows, slab_bytes, 2 * context->sms).weight_slots > 2;
}

// An estimate in nanoseconds, fitted to an H100. Only comparisons of it count.
static int64_t piped_time(const wrt_context *context, const Product &product, const StagedPlan &plan) {
    // A job's chunk is bound by the decoding, until the tensor cores take longer. Its ending is bound by L2.
    int rows = plan.block_rows;
    int64_t chunk = wrt_max(750 + 6 * rows, 19 * rows / 2);
    if (product.parts[0].weight.fp8_products) chunk = 500 + 4 * rows;
    int64_t endings = plan.splits / plan.raw.splits + (plan.direct && product.residual);
    int64_t chunks = plan.raw.splits > 1 ? plan.chunks_per_split : chunk_count(product);
    int64_t jobs = piped_jobs(product, plan);
    int64_t ending = 200 + 20 * rows;
    int64_t job = chunks * chunk + endings * ending;
    int64_t time = wrt_ceil_div(jobs, context->sms) * job;
    if (!plan.relay.chunks_each && piped_blocks_overlap(context, product, rows, jobs)) time = time * 7 / 10;
    // A card that is full throughout runs at a lower clock, which takes back a part of a relay's gain.
    if (plan.relay.chunks_each) time = (time + 3 * (jobs * job / context->sms + ending)) / 4;
    if (plan.direct) return time;
    // finish_sums is a launch, and moves about a value a picosecond. After a gate it also rules a NarrowedResult out.
    return time + (product.gated ? 4500 : 1500) +
           (int64_t)product.rows * plan.raw.pitch * (plan.raw.splits + 1 + !!product.residual) / 1100;
}

// The splits of a batch-invariant device: those that fill the card when there is one row block.
static int64_t invariant_splits(const wrt_context *context, const Product &product) {
    constexpr int MOST = 4; // many rows pay for each with a trip of their sums to L2
    return wrt_min(context->sms / piped_weight_blocks(product), MOST);
}

// Tries each size of row block with each number of splits. A batch-invariant device can only choose to chain its own.
static void plan_piped(const wrt_context *context, const Product &product, StagedPlan *plan) {
    int64_t best = INT64_MAX;
    StagedPlan tried = *plan;
    int largest = fitting_rows(product.rows, PIPED_MAX_ROWS);
    for (tried.block_rows = largest; tried.block_rows >= wrt_min(largest, 64); tried.block_rows /= 2) {
        for (int apart = 1; apart <= MAX_SPLITS; apart++) {
            set_splits(product, context->invariant ? invariant_splits(context, product) : apart, &tried);
            if (apart == 1) tried.raw.splits = 1;
            tried.direct = tried.raw.splits == 1 && piped_can_finish(product);
            tried.pass_rows = plan_pass_rows(context, product, tried);
            const PipedRelay relays[] = {PipedRelay{}, plan_relay(context, product, tried)};
            for (PipedRelay relay : relays) {
                tried.relay = relay;
                int64_t time = piped_time(context, product, tried);
                if (time < best) *plan = tried;
                best = wrt_min(best, time);
            }
        }
    }
    plan->band_blocks = BAND_ROWS / plan->block_rows;
}
