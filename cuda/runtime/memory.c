/* GPU allocations, working space and the pinned road to the GPU. */
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

enum { STAGING_HALF = 4 << 20 };

void *wrt_host_allocate(wrt_call *call, size_t bytes) {
    void *p = wrt_ok(call) ? calloc(1, bytes) : NULL;
    if (!p) wrt_fail(call, WEFT_ERROR_OUT_OF_MEMORY, "out of memory on the host: %zu bytes", bytes);
    return p;
}

/* bytes is a double so that a caller's product of sizes cannot wrap. It is exact up to 2^53. */
bool wrt_allocate(wrt_call *call, wrt_memory *memory, double bytes) {
    if (!wrt_ok(call)) return false;
    cudaError_t error = bytes < 0x1p50 ? cudaMalloc(&memory->data, (size_t)bytes) : cudaErrorMemoryAllocation;
    if (error == cudaErrorMemoryAllocation) {
        size_t free_bytes = 0, total_bytes = 0;
        (void)cudaMemGetInfo(&free_bytes, &total_bytes);
        wrt_fail(call, WEFT_ERROR_OUT_OF_MEMORY, "out of memory: it needs %.0f MB, and %s has %zu of %zu MB free",
                 bytes / 0x1p20, call->context->name, free_bytes >> 20, total_bytes >> 20);
    }
    if (!wrt_cuda_result(call, error)) {
        memory->data = NULL;
        return false;
    }
    memory->bytes = (size_t)bytes;
    call->context->stats.memory_in_use += (int64_t)memory->bytes;
    return true;
}

bool wrt_zero(wrt_call *call, wrt_memory memory) {
    return WRT_CUDA(call, cudaMemsetAsync(memory.data, 0, memory.bytes, call->context->stream));
}

void wrt_free(wrt_context *context, wrt_memory *memory) {
    if (!memory->data) return;
    /* Errors are left for the next call that waits: freeing must work after a fault. */
    (void)cudaStreamSynchronize(context->stream);
    (void)cudaFree(memory->data);
    context->stats.memory_in_use -= (int64_t)memory->bytes;
    *memory = (wrt_memory){0};
}

/* Under the emulator working space is exact, so that an overrun is caught. */
static size_t with_headroom(size_t bytes) {
#ifdef WEFT_EMULATOR
    return bytes;
#else
    return (size_t)wrt_round_up((int64_t)bytes, 32 << 20);
#endif
}

/* Graphs keep the addresses that they were recorded with, so their space is added to and never moved. */
static uint8_t *graph_scratch(wrt_call *call, size_t bytes) {
    wrt_context *context = call->context;
    int count = context->graph_scratch_count;
    size_t last = count ? context->graph_scratch[count - 1].bytes : 0;
    if (bytes <= last) return context->graph_scratch[count - 1].data;
    size_t size = bytes > 2 * last ? with_headroom(bytes) : 2 * last;
    if (!wrt_allocate(call, &context->graph_scratch[count], (double)size)) return NULL;
    return context->graph_scratch[context->graph_scratch_count++].data;
}

uint8_t *wrt_scratch(wrt_call *call, size_t bytes) {
    if (!wrt_ok(call) || bytes == 0) return NULL;
    wrt_context *context = call->context;
    if (context->recording) return graph_scratch(call, bytes);
    if (bytes > context->scratch.bytes) {
        wrt_free(context, &context->scratch);
        wrt_allocate(call, &context->scratch, (double)with_headroom(bytes));
    }
    return context->scratch.data;
}

void wrt_free_graph_scratch(wrt_context *context) {
    while (context->graph_scratch_count > 0) wrt_free(context, &context->graph_scratch[--context->graph_scratch_count]);
}

static bool switch_halves(wrt_call *call) {
    wrt_staging *staging = &call->context->staging;
    if (!WRT_CUDA(call, cudaEventRecord(staging->drained[staging->half], call->context->stream))) return false;
    staging->half ^= 1;
    staging->used = 0;
    return WRT_CUDA(call, cudaEventSynchronize(staging->drained[staging->half]));
}

bool wrt_upload(wrt_call *call, void *to, const void *from, size_t bytes) {
    for (size_t done = 0; wrt_ok(call) && done < bytes;) {
        wrt_staging *staging = &call->context->staging;
        size_t part = bytes - done < STAGING_HALF ? bytes - done : STAGING_HALF;
        if (staging->used + part > STAGING_HALF && !switch_halves(call)) break;
        uint8_t *pinned = staging->data + (size_t)staging->half * STAGING_HALF + staging->used;
        memcpy(pinned, (const uint8_t *)from + done, part);
        wrt_cuda_result(
            call, cudaMemcpyAsync((uint8_t *)to + done, pinned, part, cudaMemcpyHostToDevice, call->context->stream));
        staging->used += (size_t)wrt_round_up((int64_t)part, 64);
        call->context->stats.bytes_written += (int64_t)part;
        done += part;
    }
    return wrt_ok(call);
}

bool wrt_memory_open(wrt_call *call) {
    wrt_context *context = call->context;
    return WRT_CUDA(call, cudaMallocHost((void **)&context->staging.data, (size_t)2 * STAGING_HALF)) &&
           WRT_CUDA(call, cudaEventCreateWithFlags(&context->staging.drained[0], cudaEventDisableTiming)) &&
           WRT_CUDA(call, cudaEventCreateWithFlags(&context->staging.drained[1], cudaEventDisableTiming)) &&
           wrt_allocate(call, &context->counters, WRT_COUNTERS * sizeof(uint32_t)) && wrt_zero(call, context->counters);
}

void wrt_memory_close(wrt_context *context) {
    wrt_free(context, &context->scratch);
    wrt_free(context, &context->counters);
    wrt_free_graph_scratch(context);
    for (int i = 0; i < 2; i++)
        if (context->staging.drained[i]) (void)cudaEventDestroy(context->staging.drained[i]);
    if (context->staging.data) (void)cudaFreeHost(context->staging.data);
}
