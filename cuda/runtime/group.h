/* Groups: joining, aborting and closing. Their ops are in cuda_collectives.cu. */
#ifndef WEFT_RUNTIME_GROUP_H
#define WEFT_RUNTIME_GROUP_H

#include "object.h"
#include "peers.h"

typedef struct {
    wrt_object object;
    wrt_context *context;
    int rank, ranks;
    bool joined;
    wrt_peers *peers;
} wrt_group;

/* Looks up a group that can take a collective. */
const wrt_group *wrt_group_arg(wrt_call *call, weft_group handle);

#endif
