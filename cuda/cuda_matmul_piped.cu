// Launches matmul_piped, which has a translation unit of its own since it compiles slowly.
#include "kernels/matmul_piped.cuh"

// The quicker loops round otherwise than the other kernels do. A weight and its gate share a loop.
static void choose_loops(const wrt_context *context, PipedParams *p) {
    const wrt_matrix &up = p->parts[0].weight, &gate = p->parts[1].weight;
    bool may_boost = !context->invariant && (!p->gating.gated || (up.boost && gate.boost));
    bool may_scale_last = !context->invariant && (!p->gating.gated || (up.has_row_scales && gate.has_row_scales));
    for (PipedPart &part : p->parts) {
        if (!may_scale_last) part.weight.has_row_scales = false;
        if (!may_boost) part.weight.boost = 0;
        if (part.weight.boost) part.factor *= ldexpf(SUBNORMAL_UNITS, -part.weight.boost);
    }
}

// Fills in what follows from the product and the card.
static void lay_out(const wrt_context *context, int block_rows, int first_block, PipedParams *p) {
    for (int i = 0; i < p->result_parts; i++) {
        p->weight_blocks += piped_blocks(p->parts[i].weight, p->gating.gated);
        p->parts[i].end_block = p->weight_blocks;
    }
    int64_t jobs = (int64_t)p->row_blocks * p->weight_blocks * parallel_splits(*p);
    p->first_block = first_block;
    p->blocks = p->relay.chunks_each ? context->sms : (int)wrt_min(jobs, piped_resident_blocks(context, block_rows));
    p->meetings = (uint32_t *)context->counters.data;
    choose_loops(context, p);
}

void wrt_launch_piped(wrt_call *call, const char *name, const PipedParams *products, int count, int block_rows) {
    if (!wrt_ok(call)) return;
    PipedLaunch all = {};
    int blocks = 0, shared_bytes = 0;
    for (int i = 0; i < count; i++) {
        all.products[i] = products[i];
        lay_out(call->context, block_rows, blocks, all.products + i);
        blocks += all.products[i].blocks;
    }
    for (int i = 0; i < count; i++) {
        PipedParams &p = all.products[i];
        int slab_bytes = 0;
        for (int part = 0; part < p.result_parts; part++)
            slab_bytes = (int)wrt_max(slab_bytes, ringed_slab_bytes(p.parts[part].weight));
        p.rings = wrt_plan_rings(call->context, block_rows, slab_bytes, blocks);
        shared_bytes = (int)wrt_max(shared_bytes, p.rings.shared_bytes);
    }

    auto kernel = matmul_piped<256>;
    if (block_rows == 128) kernel = matmul_piped<128>;
    if (block_rows == 64) kernel = matmul_piped<64>;
    if (block_rows == 32) kernel = matmul_piped<32>;
    if (block_rows == 16) kernel = matmul_piped<16>;
    launch(call, name, kernel, dim3(blocks), PIPED_THREADS, shared_bytes, all);
}
