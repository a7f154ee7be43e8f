#include "upload.h"

#include <string.h>

#include "numbers.h"
#include "results.h"

enum { HALF_BYTES = 4 << 20, CACHE_LINE = 64 };

/* Leaves the half that is being filled, and waits until the GPU has read all of the other. */
static bool switch_halves(wrt_call *call) {
    wrt_staging *staging = &call->context->staging;
    if (!WRT_CUDA(call, cudaEventRecord(staging->drained[staging->half], call->context->stream))) return false;
    staging->half = 1 - staging->half;
    staging->used = 0;
    return wrt_await_event(call, staging->drained[staging->half]);
}

/* Queues a copy of at most HALF_BYTES. */
static void upload_part(wrt_call *call, void *to, const void *from, size_t bytes) {
    wrt_context *context = call->context;
    wrt_staging *staging = &context->staging;
    bool fits = staging->used + bytes <= HALF_BYTES;
    if (!fits && !switch_halves(call)) return;
    uint8_t *pinned = staging->data + (size_t)staging->half * HALF_BYTES + staging->used;
    memcpy(pinned, from, bytes);
    wrt_cuda_result(call, cudaMemcpyAsync(to, pinned, bytes, cudaMemcpyHostToDevice, context->stream));
    staging->used += (size_t)wrt_round_up((int64_t)bytes, CACHE_LINE);
    context->stats.bytes_written += (int64_t)bytes;
}

bool wrt_upload(wrt_call *call, void *to, const void *from, size_t bytes) {
    for (size_t done = 0; wrt_ok(call) && done < bytes; done += HALF_BYTES) {
        size_t part = (size_t)wrt_min((int64_t)(bytes - done), HALF_BYTES);
        upload_part(call, (uint8_t *)to + done, (const uint8_t *)from + done, part);
    }
    return wrt_ok(call);
}

bool wrt_staging_open(wrt_call *call) {
    wrt_staging *staging = &call->context->staging;
    (void)WRT_CUDA(call, cudaMallocHost((void **)&staging->data, (size_t)2 * HALF_BYTES));
    for (int half = 0; half < 2; half++) {
        (void)WRT_CUDA(call, cudaEventCreateWithFlags(&staging->drained[half], cudaEventDisableTiming));
    }
    return wrt_ok(call);
}

void wrt_staging_close(wrt_context *context) {
    wrt_staging *staging = &context->staging;
    for (int half = 0; half < 2; half++) {
        if (staging->drained[half]) (void)cudaEventDestroy(staging->drained[half]);
    }
    if (staging->data) (void)cudaFreeHost(staging->data);
}
