/* NCCL, which is opened at run time so that a program with one GPU does without it. */
#ifndef WEFT_RUNTIME_NCCL_H
#define WEFT_RUNTIME_NCCL_H

#include "../nccl_abi.h"
#include "error.h"

/* The functions that we call, without their prefix nccl. */
#define WRT_FOR_EACH_NCCL_FUNCTION(X)                                                                                  \
    X(GetVersion)                                                                                                      \
    X(GetErrorString)                                                                                                  \
    X(GetLastError)                                                                                                    \
    X(GetUniqueId)                                                                                                     \
    X(CommInitRankConfig)                                                                                              \
    X(CommGetAsyncError)                                                                                               \
    X(CommAbort)                                                                                                       \
    X(AllReduce)                                                                                                       \
    X(AllGather)                                                                                                       \
    X(Broadcast)

typedef struct wrt_nccl wrt_nccl;

#ifndef __cplusplus /* MSVC's C++ has no __typeof__ */
struct wrt_nccl {
#define WRT_DECLARE_NCCL_POINTER(name) __typeof__(nccl##name) *(name);
    WRT_FOR_EACH_NCCL_FUNCTION(WRT_DECLARE_NCCL_POINTER)
};
#endif

/* Fills in *nccl, or fails the call as UNAVAILABLE and says what to install. */
bool wrt_nccl_load(wrt_call *call, wrt_nccl *nccl);
/* Fails the call, in NCCL's own words, unless `result` is ncclSuccess. Returns wrt_ok(call). */
bool wrt_nccl_result(wrt_call *call, const wrt_nccl *nccl, ncclResult_t result);

#endif
