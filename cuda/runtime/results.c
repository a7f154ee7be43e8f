#include "results.h"

#include "peers.h"
#include "platform.h"

enum { POLLS_PER_CHECK = 16, DRAIN_PATIENCE_MS = 500 };

/* With no event, it asks about the whole stream. */
static cudaError_t query(const wrt_context *context, cudaEvent_t event) {
    cudaError_t state = event ? cudaEventQuery(event) : cudaStreamQuery(context->stream);
    if (state == cudaErrorNotReady) (void)cudaGetLastError();
    return state;
}

/* It spins, as CUDA's own waits do. */
static cudaError_t poll_until_done_or_spoiled(wrt_context *context, cudaEvent_t event) {
    while (!wrt_is_spoiled(context)) {
        for (int i = 0; i < POLLS_PER_CHECK; i++) {
            cudaError_t state = query(context, event);
            if (state != cudaErrorNotReady) return state;
            wrt_yield();
        }
    }
    return cudaSuccess;
}

static bool await(wrt_call *call, cudaEvent_t event) {
    if (!wrt_ok(call)) return false;
    wrt_context *context = call->context;
    if (context->shared_groups > 0)
        wrt_cuda_result(call, poll_until_done_or_spoiled(context, event));
    else
        wrt_cuda_result(call, event ? cudaEventSynchronize(event) : cudaStreamSynchronize(context->stream));
    if (wrt_is_spoiled(context))
        wrt_fail(call, WEFT_ERROR_DEVICE, "a group was aborted with collectives queued, so the results are lost");
    return wrt_ok(call);
}

bool wrt_await_results(wrt_call *call) {
    if (await(call, NULL)) wrt_note_collectives_finished(call->context);
    return wrt_ok(call);
}

bool wrt_await_event(wrt_call *call, cudaEvent_t event) { return await(call, event); }

bool wrt_await_collectives(wrt_call *call) {
    if (wrt_ok(call) && call->context->shared_groups > 0) wrt_await_results(call);
    return wrt_ok(call);
}

bool wrt_drains_soon(const wrt_context *context) {
    for (int ms = 0; ms < DRAIN_PATIENCE_MS; ms++) {
        if (query(context, NULL) != cudaErrorNotReady) return true;
        wrt_sleep_a_millisecond();
    }
    return false;
}
