#include "memory.h"

#include <stdlib.h>

void *wrt_host_allocate(wrt_call *call, size_t bytes) {
    if (!wrt_ok(call)) return NULL;
    void *data = calloc(1, bytes);
    if (!data) wrt_fail(call, WEFT_ERROR_OUT_OF_MEMORY, "out of memory on the host: %zu bytes", bytes);
    return data;
}

static void fail_out_of_memory(wrt_call *call, double bytes) {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    (void)cudaMemGetInfo(&free_bytes, &total_bytes);
    wrt_fail(call, WEFT_ERROR_OUT_OF_MEMORY, "out of memory: it needs %.0f MB, and %s has %zu of %zu MB free",
             bytes / 0x1p20, call->context->name, free_bytes >> 20, total_bytes >> 20);
}

bool wrt_allocate(wrt_call *call, wrt_memory *memory, double bytes) {
    if (!wrt_ok(call)) return false;
    const double beyond_any_gpu = 0x1p50; /* a larger number might not even convert to a size_t */
    cudaError_t error = cudaErrorMemoryAllocation;
    if (bytes < beyond_any_gpu) error = cudaMalloc(&memory->data, (size_t)bytes);
    if (error == cudaErrorMemoryAllocation) fail_out_of_memory(call, bytes);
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
    /* Freeing must work after a fault, so errors are ignored here. The next call that waits reports them. */
    (void)cudaStreamSynchronize(context->stream);
    (void)cudaFree(memory->data);
    context->stats.memory_in_use -= (int64_t)memory->bytes;
    *memory = (wrt_memory){0};
}
