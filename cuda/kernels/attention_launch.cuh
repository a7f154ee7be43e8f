// Launching attention. Each cache format has a unit of its own, so that they compile side by side.
//
// clang-format off
//   a few one-row spans    attend_decode
//   many of them           append_rows, then attend_many
//   longer spans           append_rows, then attend_prefill
// clang-format on
#pragma once

#include "attention_append.cuh"
#include "attention_decode.cuh"
#include "attention_many.cuh"
#include "attention_mask.cuh"
#include "attention_prefill.cuh"

template <class Cache>
static void launch_append(wrt_call *call, const Attention &a, wrt_batch_shape shape, bool with_singles) {
    AppendParams p = {};
    p.a = a;
    p.singles = with_singles ? shape.singles : 0;
    p.first_piece = shape.singles;
    dim3 grid(p.singles + (unsigned)wrt_batch_tiles(shape) * WRT_TILE_ROWS);
    int warps = wrt_plan_append(call->context, shape.rows - shape.singles + p.singles, Cache::DIM);
    size_t shared_bytes = offsetof(AppendShared<Cache::DIM>, heads) + warps * 2 * Cache::DIM * sizeof(uint16_t);
    launch(call, "append_rows", append_rows<Cache>, grid, 32 * warps, shared_bytes, p);
}

template <class Cache, class Mask>
static void launch_decode(wrt_call *call, const Attention &a, int spans, DecodePlan plan, uint8_t *partials) {
    constexpr int DIM = Cache::DIM;
    DecodeParams p = {};
    p.a = a;
    p.group = a.heads / a.kv_heads;
    p.head_blocks = make_divisor(plan.head_blocks);
    p.round = 16 * plan.turn_warps;
    p.most_splits = plan.most_splits;
    p.partials = partials;
    p.arrived = (uint32_t *)call->context->counters.data;
    p.prefetch_list[0] = {a.rope.freqs, a.rope.pairs};
    p.prefetch_list[1] = {a.long_freqs, a.rope.pairs};
    p.prefetch_list[2] = {a.q_norm.weight, a.head_dim};
    p.prefetch_list[3] = {a.k_norm.weight, a.head_dim};
    p.prefetch_list[4] = {a.v_norm.weight, a.head_dim};
    p.prefetch_list[5] = {a.sinks, a.heads};
    size_t unused_bytes = plan.most_splits > plan.split_blocks ? 0 : sizeof(ManyShared<DIM>{}.merge.folded);
    int most_spans = call->context->limits.grid_height;
    for (; p.first_span < spans; p.first_span += most_spans) {
        unsigned height = (unsigned)wrt_min(spans - p.first_span, most_spans);
        dim3 grid(a.kv_heads * plan.head_blocks * decode_slices(DIM), height, plan.split_blocks);
        if (plan.many) {
            size_t shared_bytes = sizeof(ManyShared<DIM>) - unused_bytes;
            launch(call, "attend_many", attend_many<Cache, Mask>, grid, 32 * NARROW_WARPS, shared_bytes, p);
        } else {
            size_t shared_bytes = sizeof(DecodeShared<DIM>) - unused_bytes;
            launch(call, "attend_decode", attend_decode<Cache, Mask>, grid, 32 * WIDE_WARPS, shared_bytes, p);
        }
    }
}

template <class Cache, class Mask>
static void launch_prefill(wrt_call *call, const Attention &a, wrt_batch_shape shape) {
    constexpr int DIM = Cache::DIM;
    PrefillParams p = {};
    p.a = a;
    p.first_piece = shape.singles;
    auto kernel = attend_prefill<Cache, Mask, false>;
    size_t shared_bytes = prefill_shared_bytes<DIM, false>();
    if constexpr (prefill_has_wgmma(DIM)) {
        if (wrt_plan_wgmma(call->context)) {
            kernel = attend_prefill<Cache, Mask, true>;
            shared_bytes = prefill_shared_bytes<DIM, true>();
        }
    }
    dim3 grid((unsigned)wrt_batch_tiles(shape) * Sides<DIM>::COUNT * a.heads);
    launch(call, "attend_prefill", kernel, grid, PREFILL_THREADS, shared_bytes, p);
}

template <class Cache>
static void launch_attention(wrt_call *call, Attention a, wrt_batch_shape shape) {
    constexpr int DIM = Cache::DIM;
    DecodePlan plan = wrt_plan_decode(call->context, shape.singles, a.heads, a.kv_heads, DIM);
    bool has_longer_spans = wrt_batch_tiles(shape) > 0;
    bool appends = has_longer_spans || plan.many;
    // The working space has the prepared queries, and then the partials.
    size_t query_bytes = appends ? sizeof(uint16_t) * shape.rows * a.heads * DIM : 0;
    size_t head_bytes = sizeof(Partial<SLICE<DIM>>) * decode_slices(DIM);
    size_t partial_bytes = plan.split_blocks > 1 ? head_bytes * shape.singles * a.heads * plan.most_splits : 0;
    uint8_t *scratch = wrt_scratch(call, query_bytes + partial_bytes);
    if (!wrt_ok(call)) return;
    a.prepared = (uint16_t *)scratch;
    if (appends) launch_append<Cache>(call, a, shape, plan.many);
    if (shape.singles) launch_decode<Cache, CausalMask>(call, a, shape.singles, plan, scratch + query_bytes);
    if (!has_longer_spans) return;
    if (!a.tile_spans)
        launch_prefill<Cache, CausalMask>(call, a, shape);
    else if constexpr (Cache::STORES_HALVES)
        launch_prefill<Cache, BidirectionalMask>(call, a, shape);
}

// Each line compiles the kernels for one head size.
template <template <int> class Format>
static void launch_for_format(wrt_call *call, const Attention &a, int padded_dim, wrt_batch_shape shape) {
    switch (padded_dim) {
    case 64: launch_attention<Format<64>>(call, a, shape); break;
    case 128: launch_attention<Format<128>>(call, a, shape); break;
    case 256: launch_attention<Format<256>>(call, a, shape); break;
    case 512: launch_attention<Format<512>>(call, a, shape); break;
    default: wrt_fail(call, WEFT_ERROR_INVALID, "no kernel takes heads padded to %d values", padded_dim);
    }
}

void wrt_launch_attention_fp8(wrt_call *call, const Attention &a, int padded_dim, wrt_batch_shape shape);
