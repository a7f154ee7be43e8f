/* Readbacks: copies to the host that are started by one call and waited for by another. */
#include <string.h>

#include "call.h"
#include "numbers.h"
#include "results.h"
#include "tensor.h"

typedef struct {
    wrt_object object;
    void *pinned;         /* the host memory that the GPU copies to */
    size_t capacity;      /* its size */
    size_t pending_bytes; /* of the copy that was started; 0 if there is none */
    cudaEvent_t arrived;
} wrt_readback;

static void release_readback(wrt_object *object) {
    wrt_readback *readback = (wrt_readback *)object;
    if (readback->pinned) (void)cudaFreeHost(readback->pinned);
    if (readback->arrived) (void)cudaEventDestroy(readback->arrived);
}

WEFT_API weft_status weft_readback_new(weft_device device, size_t bytes, weft_readback *readback) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    (void)WRT_REQUIRE(&call, readback, "readback is NULL");
    (void)WRT_REQUIRE(&call, bytes >= 1 && bytes <= WRT_MAX_DIM, "bytes is %zu; want 1 to 2^30", bytes);
    wrt_readback *made = wrt_object_new(&call, WRT_READBACK, sizeof *made);
    if (made) {
        made->object.release = release_readback;
        made->capacity = bytes;
        (void)WRT_CUDA(&call, cudaMallocHost(&made->pinned, bytes));
        (void)WRT_CUDA(&call, cudaEventCreateWithFlags(&made->arrived, cudaEventDisableTiming));
    }
    return wrt_publish(&call, made, readback ? &readback->id : NULL);
}

WEFT_API weft_status weft_readback_close(weft_device device, weft_readback readback) {
    return wrt_close(__func__, device, WRT_READBACK, "readback", readback.id);
}

static void start_copy(wrt_call *call, wrt_readback *readback, wrt_view view) {
    size_t bytes = wrt_view_bytes(view);
    (void)WRT_REQUIRE(call, bytes <= readback->capacity, "tensor has %zu bytes, but readback holds %zu", bytes,
                      readback->capacity);
    wrt_download(call, readback->pinned, view);
    if (WRT_CUDA(call, cudaEventRecord(readback->arrived, call->context->stream))) readback->pending_bytes = bytes;
}

WEFT_API weft_status weft_readback_start(weft_device device, weft_readback readback, weft_tensor tensor) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_readback *found = wrt_find(&call, WRT_READBACK, "readback", readback.id);
    wrt_view view = wrt_any_tensor(&call, "tensor", tensor);
    if (wrt_ok(&call)) start_copy(&call, found, view);
    return wrt_end(&call);
}

static void finish_copy(wrt_call *call, wrt_readback *readback, void *data, size_t bytes) {
    (void)WRT_REQUIRE(call, readback->pending_bytes > 0, "readback was not started");
    wrt_check_host_buffer(call, data, bytes, readback->pending_bytes);
    if (!wrt_await_event(call, readback->arrived)) return;
    memcpy(data, readback->pinned, bytes);
    readback->pending_bytes = 0;
}

WEFT_API weft_status weft_readback_wait(weft_device device, weft_readback readback, void *data, size_t bytes) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_readback *found = wrt_find(&call, WRT_READBACK, "readback", readback.id);
    if (found) finish_copy(&call, found, data, bytes);
    return wrt_end(&call);
}
