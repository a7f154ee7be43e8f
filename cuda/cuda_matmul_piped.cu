// Launches matmul_piped, which has a translation unit of its own since it compiles slowly.
#include "kernels/matmul_piped.cuh"

// A boost may change the last bit of a tiny weight, which other kernels would then not match. A weight and its gate
// share a loop.
static void choose_boosts(const wrt_context *context, PipedParams *p) {
    bool is_lopsided = p->gating.gated && !(p->parts[0].weight.boost && p->parts[1].weight.boost);
    for (PipedPart &part : p->parts) {
        if (context->invariant || is_lopsided) part.weight.boost = 0;
        if (part.weight.boost) part.factor *= ldexpf(SUBNORMAL_UNITS, -part.weight.boost);
    }
}

void wrt_launch_piped(wrt_call *call, const char *name, PipedParams p, int results, int block_rows) {
    if (!wrt_ok(call)) return;
    int slab_bytes = 0;
    for (int i = 0; i < results; i++) {
        const wrt_matrix &weight = p.parts[i].weight;
        p.weight_blocks += piped_blocks(weight, p.gating.gated);
        p.parts[i].end_block = p.weight_blocks;
        if (!is_row_major(weight)) slab_bytes = (int)wrt_max(slab_bytes, weight.slab_bytes);
    }
    int64_t jobs = (int64_t)p.row_blocks * p.weight_blocks * parallel_splits(p);
    int blocks = (int)wrt_min(jobs, piped_resident_blocks(call->context, block_rows));
    if (p.relay.chunks_each) blocks = call->context->sms;
    p.meetings = (uint32_t *)call->context->counters.data;
    choose_boosts(call->context, &p);
    p.rings = wrt_plan_rings(call->context, block_rows, slab_bytes, blocks);

    auto kernel = matmul_piped<256>;
    if (block_rows == 128) kernel = matmul_piped<128>;
    if (block_rows == 64) kernel = matmul_piped<64>;
    if (block_rows == 32) kernel = matmul_piped<32>;
    if (block_rows == 16) kernel = matmul_piped<16>;
    launch(call, name, kernel, dim3(blocks), PIPED_THREADS, p.rings.shared_bytes, p);
}
