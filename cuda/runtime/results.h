/* Waiting for the GPU's results.
 *
 * An aborted collective ends as if it had finished, so a device that had one queued is spoiled: its results must not be
 * handed out. NCCL also takes tens of milliseconds to give up each of them, and hundreds may be queued. So nothing
 * waits for a spoiled device. */
#ifndef WEFT_RUNTIME_RESULTS_H
#define WEFT_RUNTIME_RESULTS_H

#include "error.h"

/* Waits for all the work queued so far. Like the next two, it fails the call as soon as the device is spoiled. */
bool wrt_await_results(wrt_call *call);
bool wrt_await_event(wrt_call *call, cudaEvent_t event);
/* Comes before a copy to ordinary host memory, which waits for the work ahead of it whatever happens. */
bool wrt_await_collectives(wrt_call *call);

/* Gives a spoiled device a moment to work off its queue. Returns whether it has. */
bool wrt_drains_soon(const wrt_context *context);

#endif
