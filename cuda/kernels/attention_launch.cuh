// Launching attention. One-row spans take attend_decode, and longer ones append_rows and then attend_prefill. Each cache
// format has a unit of its own, so that they compile side by side.
#pragma once

#include "attention_decode.cuh"
#include "attention_mask.cuh"
#include "attention_prefill.cuh"

template <class Cache, class Mask, int WARPS>
static void launch_decode(wrt_call *call, const Attention &a, int spans, DecodePlan plan, uint8_t *scratch) {
    DecodeParams p = {};
    p.a = a;
    p.head_blocks = plan.head_blocks;
    p.most_splits = plan.most_splits;
    p.partials = scratch;
    p.arrived = (uint32_t *)call->context->counters.data;
    p.prefetch_list[0] = {a.rope.freqs, a.rope.pairs};
    p.prefetch_list[1] = {a.long_freqs, a.rope.pairs};
    p.prefetch_list[2] = {a.q_norm.weight, a.head_dim};
    p.prefetch_list[3] = {a.k_norm.weight, a.head_dim};
    p.prefetch_list[4] = {a.v_norm.weight, a.head_dim};
    p.prefetch_list[5] = {a.sinks, a.heads};
    dim3 grid(spans * decode_slices(Cache::DIM), a.kv_heads * plan.head_blocks, plan.split_blocks);
    typedef DecodeShared<Cache::DIM, WARPS> Shared;
    size_t shared_bytes = plan.most_splits > plan.split_blocks ? sizeof(Shared) : offsetof(Shared, folded);
    launch(call, "attend_decode", attend_decode<Cache, Mask, WARPS>, grid, 32 * WARPS, shared_bytes, p);
}

template <class Cache, class Mask>
static void launch_prefill(wrt_call *call, const Attention &a, wrt_batch_shape shape, uint8_t *scratch) {
    constexpr int DIM = Cache::DIM;
    unsigned pieces = wrt_batch_tiles(shape);
    PrefillParams p = {};
    p.a = a;
    p.first_piece = shape.singles;
    p.queries = (uint16_t *)scratch;
    size_t append_bytes = sizeof(AppendShared<DIM>);
    int append_warps = wrt_plan_append(call->context, shape.rows - shape.singles, DIM);
    launch(call, "append_rows", append_rows<Cache>, dim3(pieces * WRT_TILE_ROWS), 32 * append_warps, append_bytes, p);

    auto kernel = attend_prefill<Cache, Mask, false>;
    size_t shared_bytes = prefill_shared_bytes<DIM, false>();
    if constexpr (prefill_has_wgmma(DIM)) {
        if (wrt_plan_wgmma(call->context)) {
            kernel = attend_prefill<Cache, Mask, true>;
            shared_bytes = prefill_shared_bytes<DIM, true>();
        }
    }
    dim3 grid(pieces * Sides<DIM>::COUNT * a.heads);
    launch(call, "attend_prefill", kernel, grid, PREFILL_THREADS, shared_bytes, p);
}

template <class Cache, class Mask>
static void launch_attention(wrt_call *call, const Attention &a, wrt_batch_shape shape) {
    constexpr int DIM = Cache::DIM;
    DecodePlan plan = wrt_plan_decode(call->context, shape.singles, a.heads, a.kv_heads, DIM);
    bool has_longer_spans = wrt_batch_tiles(shape) > 0;
    // The partials are merged before the queries are written, so the two share the working space.
    size_t head_bytes = sizeof(Partial<SLICE<DIM>>) * decode_slices(DIM);
    size_t partial_bytes = plan.split_blocks > 1 ? head_bytes * shape.singles * a.heads * plan.most_splits : 0;
    size_t query_bytes = has_longer_spans ? sizeof(uint16_t) * shape.rows * a.heads * DIM : 0;
    uint8_t *scratch = wrt_scratch(call, (size_t)wrt_max(partial_bytes, query_bytes));
    auto decode = plan.warps == WIDE_WARPS ? launch_decode<Cache, Mask, WIDE_WARPS> : launch_decode<Cache, Mask, NARROW_WARPS>;
    if (shape.singles) decode(call, a, shape.singles, plan, scratch);
    if (has_longer_spans) launch_prefill<Cache, Mask>(call, a, shape, scratch);
}

// Each line compiles the kernels for one head size and one mask.
template <template <int> class Format>
static void launch_for_format(wrt_call *call, const Attention &a, int padded_dim, wrt_batch_shape shape) {
    switch (padded_dim) {
    case 64: launch_attention<Format<64>, CausalMask>(call, a, shape); break;
    case 128: launch_attention<Format<128>, CausalMask>(call, a, shape); break;
    case 256: launch_attention<Format<256>, CausalMask>(call, a, shape); break;
    case 512: launch_attention<Format<512>, CausalMask>(call, a, shape); break;
    default: wrt_fail(call, WEFT_ERROR_INVALID, "no kernel takes heads padded to %d values", padded_dim);
    }
}

void wrt_launch_attention_fp8(wrt_call *call, const Attention &a, int padded_dim, wrt_batch_shape shape);
