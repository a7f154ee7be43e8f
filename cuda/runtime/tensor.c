/* Tensors, and copies to and from them. */
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

static int64_t element_bytes(weft_dtype dtype) { return dtype == WEFT_BF16 ? 2 : 4; }

static size_t view_bytes(wrt_view view) { return (size_t)(view.rows * view.cols * element_bytes(view.tensor->dtype)); }

wrt_view wrt_any_tensor(wrt_call *call, const char *argument, weft_tensor t) {
    wrt_tensor *tensor = wrt_find(call, WRT_TENSOR, argument, t.id);
    if (!tensor || !WRT_REQUIRE(call, t.first_row >= 0 && t.rows >= 1 && t.rows <= tensor->rows - t.first_row,
                                "%s has first_row %lld and rows %lld, but its allocation has %lld rows", argument,
                                (long long)t.first_row, (long long)t.rows, (long long)tensor->rows))
        return (wrt_view){0};
    uint8_t *data = (uint8_t *)tensor->object.memory.data + t.first_row * tensor->cols * element_bytes(tensor->dtype);
    return (wrt_view){argument, tensor, data, t.first_row, t.rows, tensor->cols};
}

static void release_tensor(wrt_object *object) { free(((wrt_tensor *)object)->written); }

WEFT_API weft_status weft_tensor_new(weft_device device, weft_dtype dtype, int64_t rows, int64_t cols,
                                     weft_tensor *tensor) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    (void)WRT_REQUIRE(&call, tensor, "tensor is NULL");
    (void)WRT_REQUIRE(&call, dtype == WEFT_F32 || dtype == WEFT_I32 || dtype == WEFT_BF16,
                      "dtype is %s; a tensor is F32, I32 or BF16", wrt_dtype_name(dtype));
    wrt_check_shape(&call, rows, cols);
    wrt_tensor *t = wrt_object_new(&call, WRT_TENSOR, sizeof *t);
    if (t) {
        t->object.release = release_tensor;
        t->dtype = dtype;
        t->rows = rows;
        t->cols = cols;
        if (wrt_allocate(&call, &t->object.memory, (double)(rows * cols * element_bytes(dtype))) &&
            wrt_zero(&call, t->object.memory) && dtype == WEFT_I32)
            t->written = wrt_host_allocate(&call, t->object.memory.bytes);
    }
    if (tensor) *tensor = (weft_tensor){.rows = wrt_ok(&call) ? rows : 0};
    return wrt_publish(&call, t, tensor ? &tensor->id : NULL);
}

WEFT_API weft_status weft_tensor_close(weft_device device, weft_tensor tensor) {
    return wrt_close(__func__, device, WRT_TENSOR, "tensor", tensor.id);
}

static bool check_data(wrt_call *call, const void *data, size_t bytes, size_t want) {
    return WRT_REQUIRE(call, data, "data is NULL") &&
           WRT_REQUIRE(call, bytes == want, "bytes is %zu, but the tensor has %zu", bytes, want);
}

static bool download(wrt_call *call, void *to, wrt_view view) {
    call->context->stats.bytes_read += (int64_t)view_bytes(view);
    return WRT_CUDA(call,
                    cudaMemcpyAsync(to, view.data, view_bytes(view), cudaMemcpyDeviceToHost, call->context->stream));
}

WEFT_API weft_status weft_tensor_write(weft_device device, weft_tensor tensor, const void *data, size_t bytes) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_view view = wrt_any_tensor(&call, "tensor", tensor);
    if (view.tensor && check_data(&call, data, bytes, view_bytes(view)) && wrt_upload(&call, view.data, data, bytes) &&
        view.tensor->written)
        wrt_note_written(view, data);
    return wrt_end(&call);
}

WEFT_API weft_status weft_tensor_read(weft_device device, weft_tensor tensor, void *data, size_t bytes) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_view view = wrt_any_tensor(&call, "tensor", tensor);
    if (view.tensor && check_data(&call, data, bytes, view_bytes(view)) && download(&call, data, view))
        wrt_cuda_result(&call, cudaStreamSynchronize(call.context->stream));
    return wrt_end(&call);
}

typedef struct {
    wrt_object object;
    void *pinned;
    size_t capacity, pending;
    cudaEvent_t arrived;
} wrt_readback;

static void release_readback(wrt_object *object) {
    wrt_readback *r = (wrt_readback *)object;
    if (r->pinned) (void)cudaFreeHost(r->pinned);
    if (r->arrived) (void)cudaEventDestroy(r->arrived);
}

WEFT_API weft_status weft_readback_new(weft_device device, size_t bytes, weft_readback *readback) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    (void)WRT_REQUIRE(&call, readback, "readback is NULL");
    (void)WRT_REQUIRE(&call, bytes >= 1 && bytes <= WRT_MAX_DIM, "bytes is %zu; want 1 to 2^30", bytes);
    wrt_readback *r = wrt_object_new(&call, WRT_READBACK, sizeof *r);
    if (r) {
        r->object.release = release_readback;
        r->capacity = bytes;
        if (WRT_CUDA(&call, cudaMallocHost(&r->pinned, bytes)))
            wrt_cuda_result(&call, cudaEventCreateWithFlags(&r->arrived, cudaEventDisableTiming));
    }
    return wrt_publish(&call, r, readback ? &readback->id : NULL);
}

WEFT_API weft_status weft_readback_close(weft_device device, weft_readback readback) {
    return wrt_close(__func__, device, WRT_READBACK, "readback", readback.id);
}

WEFT_API weft_status weft_readback_start(weft_device device, weft_readback readback, weft_tensor tensor) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_readback *r = wrt_find(&call, WRT_READBACK, "readback", readback.id);
    wrt_view view = wrt_any_tensor(&call, "tensor", tensor);
    if (view.tensor &&
        WRT_REQUIRE(&call, view_bytes(view) <= r->capacity, "tensor has %zu bytes, but readback holds %zu",
                    view_bytes(view), r->capacity) &&
        download(&call, r->pinned, view) && WRT_CUDA(&call, cudaEventRecord(r->arrived, call.context->stream)))
        r->pending = view_bytes(view);
    return wrt_end(&call);
}

WEFT_API weft_status weft_readback_wait(weft_device device, weft_readback readback, void *data, size_t bytes) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_readback *r = wrt_find(&call, WRT_READBACK, "readback", readback.id);
    if (r && WRT_REQUIRE(&call, r->pending, "readback was not started") && check_data(&call, data, bytes, r->pending) &&
        WRT_CUDA(&call, cudaEventSynchronize(r->arrived))) {
        memcpy(data, r->pinned, bytes);
        r->pending = 0;
    }
    return wrt_end(&call);
}
