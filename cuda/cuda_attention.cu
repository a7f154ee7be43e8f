// The attention entry point.
#include "kernels/attention_decode.cuh"
#include "kernels/attention_prefill.cuh"

template <int DIM>
static void launch_attention(wrt_call *call, const Attention &a, wrt_batch_shape shape) {
    const wrt_context *context = call->context;
    DecodePlan plan = plan_decode<DIM>(context, a, shape.singles);
    int tiles = wrt_batch_tiles(shape);
    size_t query_bytes = tiles ? sizeof(uint16_t) * shape.rows * a.heads * DIM : 0;
    uint8_t *scratch = wrt_scratch(call, (size_t)wrt_max(plan.scratch_bytes, query_bytes));
    if (shape.singles)
        launch(call, "attend_decode", attend_decode<DIM>, plan.grid, 32 * DECODE_WARPS, sizeof(DecodeShared<DIM>),
               DecodeParams{nullptr, a, plan.teams, (float *)scratch, (uint32_t *)context->counters.data});
    if (!tiles) return;
    PrefillParams p = {nullptr, a, shape.singles, (uint16_t *)scratch};
    launch(call, "append_rows", append_rows<DIM>, dim3(tiles * WRT_TILE_ROWS), 32 * APPEND_WARPS,
           DIM / 2 * sizeof(float2), p);
    constexpr bool WGMMA = DIM <= 128;
    auto kernel = context->hopper ? attend_prefill<DIM, WGMMA> : attend_prefill<DIM, false>;
    size_t shared = 4 * Tile<DIM>::BYTES + (context->hopper ? Queries<DIM, WGMMA>::SHARED_BYTES : 0);
    launch(call, "attend_prefill", kernel, dim3((unsigned)tiles * a.heads), PREFILL_THREADS, shared, p);
}

static Attention check_attention(wrt_call *call, const weft_attention_args *args, const wrt_cache *cache,
                                 const wrt_batch *batch) {
    int64_t rows = batch->shape.rows, dim = cache->head_dim, kv_cols = cache->kv_heads * dim;
    (void)WRT_REQUIRE(call, rows > 0, "batch is empty: call weft_batch_set first");
    wrt_view in[6] = {wrt_tensor_arg(call, "q", args->q, WEFT_F32, rows, WRT_ANY),
                      wrt_tensor_arg(call, "k", args->k, WEFT_F32, rows, kv_cols),
                      wrt_tensor_arg(call, "v", args->v, WEFT_F32, rows, kv_cols)};
    (void)WRT_REQUIRE(call, in[0].cols % kv_cols == 0 && in[0].cols <= WRT_MAX_HEADS * dim,
                      "q has %lld columns; want a multiple of the cache's %d heads of %d, up to %d heads",
                      (long long)in[0].cols, cache->kv_heads, cache->head_dim, WRT_MAX_HEADS);
    (void)WRT_REQUIRE(call, args->window >= 0, "window is %d", args->window);
    wrt_view out = wrt_tensor_arg(call, "out", args->out, WEFT_F32, rows, in[0].cols);
    Attention a = {(float *)out.data,
                   (const float *)in[0].data,
                   (const float *)in[1].data,
                   (const float *)in[2].data,
                   (uint16_t *)cache->object.memory.data,
                   (const int32_t *)batch->object.memory.data,
                   (int)(in[0].cols / dim),
                   cache->kv_heads,
                   cache->head_dim,
                   wrt_norm_arg(call, "q_norm", args->q_norm, dim, &in[3]),
                   wrt_norm_arg(call, "k_norm", args->k_norm, dim, &in[4]),
                   wrt_rope_arg(call, args->rope, dim, &in[5]),
                   wrt_scale_arg(call, "scale", args->scale, (float)(1 / sqrt((double)dim))),
                   (int)(args->window ? wrt_min(args->window, WRT_MAX_DIM) : WRT_MAX_DIM)};
    for (wrt_view input : in) wrt_apart(call, out, input);
    wrt_guard_batch(call, batch, cache->pages);
    return a;
}

WEFT_API weft_status weft_op_attention(weft_device device, const weft_attention_args *args) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    if (!WRT_SIZED(&call, args)) return wrt_end(&call);
    const wrt_cache *cache = (const wrt_cache *)wrt_find(&call, WRT_CACHE, "cache", args->cache.id);
    const wrt_batch *batch = (const wrt_batch *)wrt_find(&call, WRT_BATCH, "batch", args->batch.id);
    if (!wrt_ok(&call)) return wrt_end(&call);
    Attention a = check_attention(&call, args, cache, batch);
    auto run = cache->padded_dim == 64    ? launch_attention<64>
               : cache->padded_dim == 128 ? launch_attention<128>
                                          : launch_attention<256>;
    if (wrt_ok(&call)) run(&call, a, batch->shape);
    return wrt_end(&call);
}
