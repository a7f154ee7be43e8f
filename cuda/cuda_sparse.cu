// The entry points of sparse attention.
#include "kernels/sparse_attend.cuh"
#include "kernels/sparse_index.cuh"
#include "kernels/sparse_select.cuh"

// How many heads as wide as a key a row of q holds, and never 0.
static int64_t shared_key_heads(wrt_call *call, wrt_view q, wrt_view keys) {
    int64_t dim = wrt_max(1, keys.cols);
    (void)WRT_REQUIRE(call, q.cols % dim == 0, "q has %lld columns; want a multiple of the %lld of keys",
                      (long long)q.cols, (long long)dim);
    return wrt_max(1, q.cols / dim);
}

WEFT_API weft_status weft_op_store_keys(weft_device device, weft_tensor keys, weft_tensor x, weft_tensor positions) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    wrt_view to = wrt_tensor_arg(&call, "keys", keys, WEFT_BF16, WRT_ANY, WRT_ANY);
    wrt_view in = wrt_tensor_arg(&call, "x", x, WEFT_F32, WRT_ANY, to.cols);
    wrt_view at = wrt_tensor_arg(&call, "positions", positions, WEFT_I32, in.rows, 1);
    if (wrt_guard_indices(&call, at, 0, to.rows))
        launch(&call, "store_keys", store_keys, dim3((unsigned)wrt_ceil_div(in.rows, SPARSE_WARPS)), SPARSE_THREADS, 0,
               StoreKeysParams{nullptr, (uint16_t *)to.data, (const float *)in.data, (const int32_t *)at.data,
                               (int)in.rows, (int)to.cols, (int)to.rows});
    return wrt_end(&call);
}

WEFT_API weft_status weft_op_index_scores(weft_device device, weft_tensor scores, weft_tensor q, weft_tensor weights,
                                          weft_tensor keys, weft_tensor positions) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    wrt_view in = wrt_tensor_arg(&call, "q", q, WEFT_F32, WRT_ANY, WRT_ANY);
    wrt_view k = wrt_tensor_arg(&call, "keys", keys, WEFT_BF16, WRT_ANY, WRT_ANY);
    wrt_view w = wrt_tensor_arg(&call, "weights", weights, WEFT_F32, in.rows, shared_key_heads(&call, in, k));
    wrt_view at = wrt_tensor_arg(&call, "positions", positions, WEFT_I32, in.rows, 1);
    wrt_view out = wrt_tensor_arg(&call, "scores", scores, WEFT_F32, in.rows, k.rows);
    if (wrt_apart(&call, out, in) && wrt_apart(&call, out, w) && wrt_guard_indices(&call, at, 0, k.rows)) {
        IndexParams p = {};
        p.scores = (float *)out.data, p.q = (const float *)in.data, p.weights = (const float *)w.data;
        p.keys = (const uint16_t *)k.data, p.positions = (const int32_t *)at.data;
        p.rows = (int)in.rows, p.heads = (int)w.cols, p.dim = (int)k.cols, p.key_count = (int)k.rows;
        launch_index_scores(&call, p);
    }
    return wrt_end(&call);
}

WEFT_API weft_status weft_op_top_k(weft_device device, weft_tensor selected, weft_tensor scores,
                                   weft_tensor positions) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    wrt_view in = wrt_tensor_arg(&call, "scores", scores, WEFT_F32, WRT_ANY, WRT_ANY);
    wrt_view at = wrt_tensor_arg(&call, "positions", positions, WEFT_I32, in.rows, 1);
    wrt_view out = wrt_tensor_arg(&call, "selected", selected, WEFT_I32, in.rows, WRT_ANY);
    if (wrt_apart(&call, out, at) && wrt_guard_indices(&call, at, 0, in.cols) && wrt_guard_computed(&call, out)) {
        SelectParams p = {};
        p.selected = (int32_t *)out.data, p.scores = (const float *)in.data, p.positions = (const int32_t *)at.data;
        p.cols = (int)in.cols, p.k = (int)out.cols;
        launch_select(&call, p, in.rows);
    }
    return wrt_end(&call);
}

WEFT_API weft_status weft_op_sparse_attention(weft_device device, const weft_sparse_attention_args *args) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    if (!WRT_SIZED(&call, args)) return wrt_end(&call);
    wrt_view q = wrt_tensor_arg(&call, "q", args->q, WEFT_F32, WRT_ANY, WRT_ANY);
    wrt_view keys = wrt_tensor_arg(&call, "keys", args->keys, WEFT_BF16, WRT_ANY, WRT_ANY);
    int64_t heads = shared_key_heads(&call, q, keys);
    wrt_view selected = wrt_tensor_arg(&call, "selected", args->selected, WEFT_I32, q.rows, WRT_ANY);
    wrt_view out = wrt_tensor_arg(&call, "out", args->out, WEFT_F32, q.rows, WRT_ANY);
    (void)WRT_REQUIRE(&call, out.cols % heads == 0 && out.cols <= q.cols,
                      "out has %lld columns; want q's %lld heads of up to %lld values each", (long long)out.cols,
                      (long long)heads, (long long)keys.cols);
    float scale = wrt_scale_arg(&call, "scale", args->scale, (float)(1 / sqrt((double)keys.cols)));
    if (wrt_apart(&call, out, q) && wrt_guard_indices(&call, selected, -1, keys.rows)) {
        SelectedParams p = {};
        p.out = (float *)out.data, p.q = (const float *)q.data, p.keys = (const uint16_t *)keys.data;
        p.selected = (const int32_t *)selected.data, p.k = (int)selected.cols, p.key_count = (int)keys.rows;
        p.rows = (int)q.rows, p.heads = (int)heads, p.dim = (int)keys.cols, p.value_dim = (int)(out.cols / heads);
        p.scale = scale * LOG2_E;
        launch_attend_selected(&call, p);
    }
    return wrt_end(&call);
}
