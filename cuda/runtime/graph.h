/* Recording ops as a CUDA graph, and replaying it. */
#ifndef WEFT_RUNTIME_GRAPH_H
#define WEFT_RUNTIME_GRAPH_H

#include "error.h"

/* In a timed graph, charges the time from here to the next kernel to `name`. It is for work that cannot note its own
 * start, such as cuBLASLt's. */
void wrt_mark(wrt_call *call, const char *name);
/* Throws away the graph that is being recorded, if there is one. */
void wrt_abandon_recording(wrt_context *context);

#endif
