#include "scratch.h"

#include "memory.h"
#include "numbers.h"

/* A GPU gets more than was asked for, so that the space seldom has to grow. The emulator gets the exact size, so that
 * it catches an overrun. */
static size_t with_headroom(size_t bytes) {
#ifdef WEFT_EMULATOR
    return bytes;
#else
    return (size_t)wrt_round_up((int64_t)bytes, 32 << 20);
#endif
}

/* A graph keeps the addresses that it was recorded with. So when recorded ops need more space, a larger allocation is
 * added and the earlier ones stay. */
static uint8_t *graph_scratch(wrt_call *call, size_t bytes) {
    wrt_context *context = call->context;
    int count = context->graph_scratch_count;
    wrt_memory largest = {0};
    if (count > 0) largest = context->graph_scratch[count - 1];
    if (bytes <= largest.bytes) return largest.data;

    size_t size = 2 * largest.bytes;
    if (bytes > size) size = with_headroom(bytes);
    wrt_memory *added = &context->graph_scratch[count];
    if (!wrt_allocate(call, added, (double)size)) return NULL;
    context->graph_scratch_count++;
    return added->data;
}

uint8_t *wrt_scratch(wrt_call *call, size_t bytes) {
    if (!wrt_ok(call) || bytes == 0) return NULL;
    wrt_context *context = call->context;
    /* A rank does not free its space between two collectives. cudaFree may wait for the GPUs of other ranks in this
     * process, which may already be waiting for this one in the second. */
    if (context->recording || context->shared_groups > 0) return graph_scratch(call, bytes);
    if (bytes > context->scratch.bytes) {
        wrt_free(context, &context->scratch);
        wrt_allocate(call, &context->scratch, (double)with_headroom(bytes));
    }
    return context->scratch.data;
}

void wrt_free_graph_scratch(wrt_context *context) {
    if (context->graph_count > 0 || context->shared_groups > 0) return;
    for (int i = 0; i < context->graph_scratch_count; i++) wrt_free(context, &context->graph_scratch[i]);
    context->graph_scratch_count = 0;
}

bool wrt_scratch_open(wrt_call *call) {
    wrt_memory *counters = &call->context->counters;
    wrt_allocate(call, counters, WRT_COUNTERS * sizeof(uint32_t));
    return wrt_zero(call, *counters);
}

void wrt_scratch_close(wrt_context *context) {
    wrt_free(context, &context->scratch);
    wrt_free(context, &context->counters);
    wrt_free_graph_scratch(context);
}
