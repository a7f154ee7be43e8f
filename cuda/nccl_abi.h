/* The part of NCCL's ABI that the runtime calls and the emulator stands in for. It is declared here so that no build
 * needs NCCL's own header. */
#ifndef WEFT_NCCL_ABI_H
#define WEFT_NCCL_ABI_H

#include <cuda_runtime_api.h>
#include <stddef.h>

/* NCCL's number for the release major.minor.0. */
#define NCCL_RELEASE(major, minor) (10000 * (major) + 100 * (minor))
#define NCCL_CONFIG_MAGIC 0xcafebeefu

typedef enum {
    ncclSuccess = 0,
    ncclUnhandledCudaError = 1,
    ncclSystemError = 2,
    ncclInternalError = 3,
    ncclInvalidArgument = 4,
    ncclInvalidUsage = 5,
    ncclRemoteError = 6,
    ncclInProgress = 7
} ncclResult_t;

typedef enum { ncclFloat32 = 7 } ncclDataType_t;
typedef enum { ncclSum = 0 } ncclRedOp_t;
typedef struct ncclComm *ncclComm_t;

typedef struct {
    char bytes[128];
} ncclUniqueId;

/* As release 2.14 had it. A later one takes its defaults for the fields that `version` lacks. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking; /* if 0, a call may return ncclInProgress, and ncclCommGetAsyncError later gives its result */
} ncclConfig_t;

ncclResult_t ncclGetVersion(int *version);
const char *ncclGetErrorString(ncclResult_t result);
/* The process's last warning, whatever comm is. */
const char *ncclGetLastError(ncclComm_t comm);

ncclResult_t ncclGetUniqueId(ncclUniqueId *id);
ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t *config);
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *result);
/* Ends the communicator's work at once, waits until every graph that holds some is destroyed, and frees it. */
ncclResult_t ncclCommAbort(ncclComm_t comm);

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream);
/* `to` gets the `count` values of each rank in turn. */
ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream);
ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream);

#endif
