// Entry points that upload weights and look their rows up.
#include <string.h>

#include "kernels/weights.cuh"

struct BlockSize {
    int cols, bytes;
};

static BlockSize block_size(weft_dtype dtype) {
    static const BlockSize sizes[] = {{1, 4},   {1, 2},   {1, 2},    {0, 0},     {32, 34},   {32, 18},   {32, 20},
                                      {32, 22}, {32, 24}, {256, 84}, {256, 110}, {256, 144}, {256, 176}, {256, 210}};
    return dtype >= WEFT_F32 && dtype <= WEFT_Q6_K ? sizes[dtype - WEFT_F32] : BlockSize{0, 0};
}

static wrt_weight *allocate_weight(wrt_call *call, int layout, int64_t rows, int64_t cols) {
    wrt_weight *weight = (wrt_weight *)wrt_object_new(call, WRT_WEIGHT, sizeof *weight);
    if (!weight) return nullptr;
    wrt_matrix &m = weight->matrix;
    m = {nullptr, layout, (int32_t)rows, (int32_t)cols, 0, 1, 0, 1};
#define X(id, ...)                                                                                                     \
    if (layout == (id)) m.slab_cols = __VA_ARGS__::COLS, m.slab_bytes = __VA_ARGS__::BYTES;
    FOR_EACH_FORMAT(X)
#undef X
    m.slabs = (int32_t)wrt_ceil_div(cols, m.slab_cols);
    wrt_allocate(call, &weight->object.memory, (double)tile_count(m) * m.slabs * m.slab_bytes);
    m.data = (const uint8_t *)weight->object.memory.data;
    return weight;
}

// The power of two that brings the largest finite value to between 2^13 and 2^14.
static float prescale_of(const uint8_t *data, size_t bytes) {
    uint32_t largest = 0;
    for (size_t at = 0; at < bytes; at += 4) {
        uint32_t bits;
        memcpy(&bits, data + at, 4);
        uint32_t exponent = bits >> 23 & 255;
        largest = exponent > largest && exponent < 255 ? exponent : largest;
    }
    return ldexpf(1, (int)wrt_min(140 - (int)largest, 100));
}

static void upload_floats(wrt_call *call, wrt_weight *weight, const uint8_t *data, size_t row_bytes) {
    const wrt_matrix &m = weight->matrix;
    uint8_t *to = (uint8_t *)weight->object.memory.data;
    size_t pitch = (size_t)m.slabs * 256;
    if (pitch * m.rows != weight->object.memory.bytes || pitch != row_bytes) wrt_zero(call, weight->object.memory);
    if (pitch == row_bytes) {
        wrt_upload(call, to, data, row_bytes * m.rows);
        return;
    }
    int64_t most = wrt_min(m.rows, wrt_ceil_div(call->context->limits.upload_bytes, (int64_t)row_bytes));
    uint8_t *stage = wrt_scratch(call, most * row_bytes);
    for (int64_t row = 0; wrt_ok(call) && row < m.rows; row += most) {
        size_t rows = (size_t)wrt_min(most, m.rows - row);
        wrt_upload(call, stage, data + row * row_bytes, rows * row_bytes);
        (void)WRT_CUDA(call, cudaMemcpy2DAsync(to + row * pitch, pitch, stage, row_bytes, row_bytes, rows,
                                               cudaMemcpyDeviceToDevice, call->context->stream));
    }
}

static void upload_blocks(wrt_call *call, wrt_matrix m, const uint8_t *data, size_t row_bytes, BlockSize block) {
    int64_t most =
        wrt_min(m.rows, wrt_round_up(wrt_ceil_div(call->context->limits.upload_bytes, (int64_t)row_bytes), 16));
    uint8_t *stage = wrt_scratch(call, most * row_bytes);
    for (int64_t row = 0; wrt_ok(call) && row < m.rows; row += most) {
        int rows = (int)wrt_min(most, m.rows - row);
        wrt_upload(call, stage, data + row * row_bytes, rows * row_bytes);
        wrt_matrix part = m;
        part.data += row / 16 * m.slabs * m.slab_bytes;
        launch_pack(call, part, Source{stage, nullptr, nullptr, m.layout, rows, m.cols, block.cols, block.bytes});
    }
}

// Kernels read a weight before they wait for their inputs, so it must be complete before it has a handle.
static weft_status publish_weight(wrt_call *call, wrt_weight *w, weft_weight *weight) {
    (void)WRT_CUDA(call, cudaStreamSynchronize(call->context->stream));
    return wrt_publish(call, w, weight ? &weight->id : nullptr);
}

WEFT_API weft_status weft_weight_new(weft_device device, weft_dtype dtype, int64_t rows, int64_t cols, const void *data,
                                     size_t bytes, weft_weight *weight) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    BlockSize block = block_size(dtype);
    size_t row_bytes = 0;
    if (WRT_REQUIRE(&call, weight, "weight is NULL") && WRT_REQUIRE(&call, data, "data is NULL") &&
        WRT_REQUIRE(&call, block.cols, "dtype is %s; want a float type or a GGUF block type", wrt_dtype_name(dtype)) &&
        wrt_check_shape(&call, rows, cols) &&
        WRT_REQUIRE(&call, cols % block.cols == 0, "cols is %lld; %s needs a multiple of %d", (long long)cols,
                    wrt_dtype_name(dtype), block.cols))
        row_bytes = (size_t)(cols / block.cols * block.bytes);
    (void)WRT_REQUIRE(&call, bytes == rows * row_bytes, "bytes is %zu; this shape and type take %zu", bytes,
                      (size_t)(rows * row_bytes));
    wrt_weight *w = allocate_weight(&call, dtype, rows, cols);
    if (wrt_ok(&call) && dtype == WEFT_F32) w->matrix.prescale = prescale_of((const uint8_t *)data, bytes);
    if (wrt_ok(&call) && is_quantised(w->matrix))
        upload_blocks(&call, w->matrix, (const uint8_t *)data, row_bytes, block);
    else if (wrt_ok(&call))
        upload_floats(&call, w, (const uint8_t *)data, row_bytes);
    return publish_weight(&call, w, weight);
}

WEFT_API weft_status weft_weight_new_awq(weft_device device, int64_t rows, int64_t cols, int64_t group,
                                         const void *qweight, const void *qzeros, const void *scales,
                                         weft_weight *weight) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    (void)(WRT_REQUIRE(&call, weight, "weight is NULL") && WRT_REQUIRE(&call, qweight, "qweight is NULL") &&
           WRT_REQUIRE(&call, qzeros, "qzeros is NULL") && WRT_REQUIRE(&call, scales, "scales is NULL") &&
           wrt_check_shape(&call, rows, cols) &&
           WRT_REQUIRE(&call, rows % 8 == 0, "rows is %lld; want a multiple of 8", (long long)rows) &&
           WRT_REQUIRE(&call, group >= 32 && group % 32 == 0 && cols % group == 0,
                       "group is %lld; want a multiple of 32 that divides cols", (long long)group));
    int layout = group % 128 == 0 ? LAYOUT_AWQ_128 : group % 64 == 0 ? LAYOUT_AWQ_64 : LAYOUT_AWQ_32;
    wrt_weight *w = allocate_weight(&call, layout, rows, cols);
    if (wrt_ok(&call)) {
        size_t codes = (size_t)(cols * rows / 2), zeros = codes / group;
        uint8_t *stage = wrt_scratch(&call, codes + 5 * zeros);
        if (wrt_upload(&call, stage, qweight, codes) && wrt_upload(&call, stage + codes, qzeros, zeros) &&
            wrt_upload(&call, stage + codes + zeros, scales, 4 * zeros))
            launch_pack(
                &call, w->matrix,
                Source{stage, stage + codes, stage + codes + zeros, WEFT_AWQ, (int)rows, (int)cols, (int)group, 0});
    }
    return publish_weight(&call, w, weight);
}

WEFT_API weft_status weft_weight_close(weft_device device, weft_weight weight) {
    return wrt_close(__func__, device, WRT_WEIGHT, "weight", weight.id);
}

WEFT_API weft_status weft_op_embed(weft_device device, weft_tensor out, weft_tensor ids, weft_weight table,
                                   float scale) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    wrt_matrix m = wrt_weight_arg(&call, "table", table, WRT_ANY, WRT_ANY);
    wrt_view i = wrt_tensor_arg(&call, "ids", ids, WEFT_I32, WRT_ANY, 1);
    wrt_view o = wrt_tensor_arg(&call, "out", out, WEFT_F32, i.rows, m.cols);
    scale = wrt_scale_arg(&call, "scale", scale, 1);
    wrt_guard_indices(&call, i, 0, m.rows);
    launch(&call, "embed_rows", embed_rows, dim3((unsigned)i.rows), 32 * EMBED_WARPS, 0,
           EmbedParams{nullptr, (float *)o.data, (const int32_t *)i.data, m, scale});
    return wrt_end(&call);
}
