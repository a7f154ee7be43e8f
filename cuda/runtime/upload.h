/* Copies to the GPU. They pass through pinned memory, from which the GPU reads while the host goes on. */
#ifndef WEFT_RUNTIME_UPLOAD_H
#define WEFT_RUNTIME_UPLOAD_H

#include "error.h"

/* Queues a copy. The caller may reuse `from` at once. */
bool wrt_upload(wrt_call *call, void *to, const void *from, size_t bytes);

bool wrt_staging_open(wrt_call *call);
void wrt_staging_close(wrt_context *context);

#endif
