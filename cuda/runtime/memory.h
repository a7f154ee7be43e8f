/* Allocation, on the host and on the GPU. */
#ifndef WEFT_RUNTIME_MEMORY_H
#define WEFT_RUNTIME_MEMORY_H

#include "error.h"

/* Returns zeroed host memory, which free() gives back. */
void *wrt_host_allocate(wrt_call *call, size_t bytes);
/* Allocates on the GPU. bytes is a double so that the caller's product of sizes cannot wrap. It is exact up to 2^53. */
bool wrt_allocate(wrt_call *call, wrt_memory *memory, double bytes);
/* Queues a fill with zeros. */
bool wrt_zero(wrt_call *call, wrt_memory memory);
/* Waits for the work queued so far, and frees the memory if there is any. */
void wrt_free(wrt_context *context, wrt_memory *memory);

#endif
