/* The stand-in for NCCL: collectives. Each rank sends its values to rank 0, which sends the result back.
 *
 * Like NCCL's, a collective that has lost a rank waits until it is aborted. It then ends with no error, and with
 * garbage for a result. */
#include "communicator.h"

#include <stdlib.h>
#include <string.h>

typedef enum { ALL_REDUCE, ALL_GATHER, BROADCAST } kind;

static const char *const kind_names[] = {"an all-reduce", "an all-gather", "a broadcast"};

/* What the ranks must agree on. It goes ahead of the values. */
typedef struct {
    uint64_t kind, count;
} request;

typedef struct {
    ncclComm_t comm;
    request request;
    const float *from;
    float *to;
} collective;

/* How the exchange with the other ranks ended. */
typedef struct {
    bool done;
    int dissenter; /* unless 0, a rank that asked for something else: */
    request asked;
} outcome;

static size_t part_bytes(const collective *c) { return c->request.count * sizeof(float); }

static size_t gathered_bytes(const collective *c) { return (size_t)c->comm->ranks * part_bytes(c); }

static size_t result_bytes(const collective *c) {
    return c->request.kind == ALL_GATHER ? gathered_bytes(c) : part_bytes(c);
}

/* The next two begin with this rank's values at the start of `values`, which has room for those of all ranks. They
 * leave the result there. */

static outcome exchange_as_leader(const collective *c, float *values) {
    ncclComm_t comm = c->comm;
    size_t count = c->request.count;
    for (int rank = 1; rank < comm->ranks; rank++) {
        request asked;
        if (!emu_receive(comm->links[rank], &asked, sizeof asked, comm->stop, EMU_FOREVER)) return (outcome){0};
        if (asked.kind != c->request.kind || asked.count != count) return (outcome){.dissenter = rank, .asked = asked};
        if (asked.kind == BROADCAST) continue;
        float *part = values + rank * count;
        if (!emu_receive(comm->links[rank], part, part_bytes(c), comm->stop, EMU_FOREVER)) return (outcome){0};
        for (size_t i = 0; asked.kind == ALL_REDUCE && i < count; i++) values[i] += part[i];
    }
    for (int rank = 1; rank < comm->ranks; rank++)
        if (!emu_send(comm->links[rank], values, result_bytes(c), comm->stop)) return (outcome){0};
    return (outcome){.done = true};
}

static outcome exchange_as_follower(const collective *c, float *values) {
    int link = c->comm->links[0], stop = c->comm->stop;
    size_t sent_bytes = c->request.kind == BROADCAST ? 0 : part_bytes(c);
    bool done = emu_send(link, &c->request, sizeof c->request, stop) && emu_send(link, values, sent_bytes, stop) &&
                emu_receive(link, values, result_bytes(c), stop, EMU_FOREVER);
    return (outcome){.done = done};
}

static bool on_gpu(const void *p, size_t bytes, int gpu) {
    const emu_allocation *a = emu_find_allocation(p);
    return a && a->gpu == gpu && emu_holds(a, p, bytes);
}

static cudaError_t check_buffers(const collective *c) {
    if (on_gpu(c->from, part_bytes(c), c->comm->gpu) && on_gpu(c->to, result_bytes(c), c->comm->gpu))
        return cudaSuccess;
    return emu_error("NCCL: out of bounds: a buffer of %s of %zu values is not in one allocation of GPU %d",
                     kind_names[c->request.kind], (size_t)c->request.count, c->comm->gpu);
}

static cudaError_t run_collective(const void *params) {
    const collective *c = params;
    cudaError_t error = check_buffers(c);
    if (error) return error;
    float *values = malloc(gathered_bytes(c));
    if (!values) return cudaErrorMemoryAllocation;
    memcpy(values, c->from, part_bytes(c));

    emu_unlock(cudaSuccess);
    outcome end = c->comm->rank == 0 ? exchange_as_leader(c, values) : exchange_as_follower(c, values);
    if (!end.done && !end.dissenter) {
        emu_await_stop(c->comm->stop);
        emu_nap(); /* so that a long queue takes a while to give up, as NCCL's does */
    }
    emu_lock();

    if (!end.done) memset(values, EMU_POISON, result_bytes(c));
    emu_copy_to((uint8_t *)c->to, (const uint8_t *)values, result_bytes(c));
    free(values);
    if (!end.dissenter) return cudaSuccess;
    return emu_error("NCCL: the ranks disagree: rank 0 runs %s of %zu values, and rank %d %s of %zu",
                     kind_names[c->request.kind], (size_t)c->request.count, end.dissenter,
                     kind_names[end.asked.kind % 3], (size_t)end.asked.count);
}

static ncclResult_t submit(collective c, bool supported, cudaStream_t stream) {
    ncclComm_t comm = c.comm;
    if (!supported) return emu_nccl_error(ncclInvalidArgument, "the stand-in has only floats, sums and a root of 0");
    ncclResult_t state;
    if (ncclCommGetAsyncError(comm, &state) != ncclSuccess || state != ncclSuccess)
        return emu_nccl_error(ncclInvalidUsage, "the communicator's last call has not succeeded");
    emu_lock();
    cudaError_t error = emu_submit_collective(run_collective, &c, sizeof c, &comm->collectives, stream);
    if (!error && emu_is_full(stream)) comm->full_stream = stream;
    emu_unlock(cudaSuccess);
    return error ? emu_nccl_error(ncclUnhandledCudaError, "%s", cudaGetErrorString(error)) : ncclInProgress;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    collective c = {.comm = comm, .request = {.kind = ALL_REDUCE, .count = count}, .from = from, .to = to};
    return submit(c, type == ncclFloat32 && op == ncclSum, stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
    collective c = {.comm = comm, .request = {.kind = ALL_GATHER, .count = count}, .from = from, .to = to};
    return submit(c, type == ncclFloat32, stream);
}

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
    collective c = {.comm = comm, .request = {.kind = BROADCAST, .count = count}, .from = from, .to = to};
    return submit(c, type == ncclFloat32 && root == 0, stream);
}
