/* Working space for kernels. The ops of a device run one after another, so they all share it. */
#ifndef WEFT_RUNTIME_SCRATCH_H
#define WEFT_RUNTIME_SCRATCH_H

#include "error.h"

/* Returns space for the kernels of this op, aligned to 256 bytes. Ask once an op: a second call may move it. */
uint8_t *wrt_scratch(wrt_call *call, size_t bytes);
/* Frees the space of recorded ops and of ranks, unless a graph or a group of several ranks is still open. */
void wrt_free_graph_scratch(wrt_context *context);

bool wrt_scratch_open(wrt_call *call);
void wrt_scratch_close(wrt_context *context);

#endif
