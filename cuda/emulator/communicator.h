/* The stand-in for NCCL is a star of TCP connections, whose centre is rank 0. communicator.c makes and ends it, and
 * collectives.c sends values over it. */
#ifndef WEFT_EMULATOR_COMMUNICATOR_H
#define WEFT_EMULATOR_COMMUNICATOR_H

#include "../nccl_abi.h"
#include "sockets.h"
#include "stream.h"

/* What an ncclUniqueId holds. */
typedef struct {
    struct sockaddr_in address; /* where rank 0 listens */
    uint8_t token[16];          /* random; a connection that does not begin with it is dropped */
} emu_meeting;

struct ncclComm {
    int rank, ranks, gpu;
    emu_meeting meeting;
    pthread_t joiner;
    int stop;    /* becomes readable at the abort, */
    int trigger; /* which writes to this end of the pipe */

    /* Guarded by the emulator's lock: */
    ncclResult_t state;
    size_t collectives;       /* that are queued, or in a graph */
    cudaStream_t full_stream; /* set while the last collective waits for room in it */

    int links[]; /* a socket for each rank, or -1. Rank 0 has one to each of the others, and they have only links[0] */
};

/* Keeps a message for ncclGetLastError, and returns `result`. */
ncclResult_t emu_nccl_error(ncclResult_t result, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
