/* The stand-in for NCCL: ids, joining and aborting. Its communicators are all non-blocking. */
#define _DEFAULT_SOURCE
#include "communicator.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { GREETING_PATIENCE_MS = 5000 };

/* ---- Errors and the version ---- */

static pthread_mutex_t error_lock = PTHREAD_MUTEX_INITIALIZER;
static char last_error[512];

ncclResult_t emu_nccl_error(ncclResult_t result, const char *format, ...) {
    va_list args;
    va_start(args, format);
    pthread_mutex_lock(&error_lock);
    (void)vsnprintf(last_error, sizeof last_error, format, args);
    pthread_mutex_unlock(&error_lock);
    va_end(args);
    return result;
}

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    static _Thread_local char copy[sizeof last_error];
    pthread_mutex_lock(&error_lock);
    memcpy(copy, last_error, sizeof copy);
    pthread_mutex_unlock(&error_lock);
    return copy;
}

const char *ncclGetErrorString(ncclResult_t result) {
    switch (result) {
    case ncclUnhandledCudaError: return "CUDA failed";
    case ncclSystemError: return "a system call failed";
    case ncclInvalidArgument: return "invalid argument";
    case ncclInvalidUsage: return "invalid usage";
    case ncclRemoteError: return "another rank failed";
    default: return "unknown error";
    }
}

ncclResult_t ncclGetVersion(int *version) {
    long claimed = NCCL_RELEASE(2, 28);
    emu_lock();
    cudaError_t error = emu_read_setting("WEFT_EMULATOR_NCCL", 0, INT32_MAX, &claimed);
    emu_unlock(cudaSuccess);
    if (error) return emu_nccl_error(ncclInvalidArgument, "%s", cudaGetErrorString(error));
    *version = (int)claimed;
    return ncclSuccess;
}

/* ---- Ids ---- */

/* The socket behind an id, until rank 0 takes it. */
typedef struct listener {
    struct listener *next;
    emu_meeting meeting;
    int socket;
} listener;

static listener *listeners; /* guarded by the emulator's lock */

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    emu_meeting meeting = {0};
    if (!emu_own_address(&meeting.address))
        return emu_nccl_error(ncclSystemError, "no interface is up that NCCL_SOCKET_IFNAME allows");
    listener *made = malloc(sizeof *made);
    int socket = made && getentropy(meeting.token, sizeof meeting.token) == 0 ? emu_listen(&meeting.address) : -1;
    if (socket < 0) {
        free(made);
        return emu_nccl_error(ncclSystemError, "cannot listen for the other ranks");
    }
    emu_lock();
    *made = (listener){.next = listeners, .meeting = meeting, .socket = socket};
    listeners = made;
    emu_unlock(cudaSuccess);
    *id = (ncclUniqueId){0};
    memcpy(id, &meeting, sizeof meeting);
    return ncclSuccess;
}

static bool same_token(const emu_meeting *a, const emu_meeting *b) {
    return memcmp(a->token, b->token, sizeof a->token) == 0;
}

/* Returns the socket of an id that this process made and has not used, or -1. */
static int take_listener(const emu_meeting *meeting) {
    emu_lock();
    listener **link = &listeners;
    while (*link && !same_token(&(*link)->meeting, meeting)) link = &(*link)->next;
    listener *taken = *link;
    if (taken) *link = taken->next;
    emu_unlock(cudaSuccess);
    int socket = taken ? taken->socket : -1;
    free(taken);
    return socket;
}

/* ---- Joining ---- */

/* Each process emulates a machine of its own, which is known by a random number. */
static uint64_t this_machine(void) {
    static uint64_t machine;
    emu_lock();
    if (machine == 0) (void)getentropy(&machine, sizeof machine);
    emu_unlock(cudaSuccess);
    return machine;
}

typedef struct {
    emu_meeting meeting;
    uint64_t machine;
    int64_t rank, ranks, gpu;
} greeting;

/* What rank 0 answers: why the group cannot be, or nothing. */
typedef struct {
    char refusal[128];
} verdict;

static greeting greeting_of(ncclComm_t comm) {
    return (greeting){.meeting = comm->meeting,
                      .machine = this_machine(),
                      .rank = comm->rank,
                      .ranks = comm->ranks,
                      .gpu = comm->gpu};
}

/* Checks the last of `count` greetings against those before it, of which the first is rank 0's own. */
static void judge(const greeting *all, int count, verdict *v) {
    const greeting *last = &all[count - 1];
    int rank = (int)last->rank;
    if (last->ranks != all->ranks)
        emu_append(v->refusal, sizeof v->refusal, "rank %d counts %d ranks, and rank 0 counts %d", rank,
                   (int)last->ranks, (int)all->ranks);
    for (const greeting *other = all; other < last && !*v->refusal; other++) {
        if (other->rank == rank)
            emu_append(v->refusal, sizeof v->refusal, "two ranks claim the number %d", rank);
        else if (other->machine == last->machine && other->gpu == last->gpu)
            emu_append(v->refusal, sizeof v->refusal, "ranks %d and %d are both on GPU %d", (int)other->rank, rank,
                       (int)last->gpu);
    }
}

/* Returns the socket of the next rank to connect, or -1 after an abort. */
static int accept_rank(ncclComm_t comm, int listening, greeting *heard) {
    for (int link; (link = emu_accept(listening, comm->stop)) >= 0; close(link)) {
        bool greeted = emu_receive(link, heard, sizeof *heard, comm->stop, GREETING_PATIENCE_MS);
        if (greeted && same_token(&heard->meeting, &comm->meeting)) return link;
    }
    return -1;
}

static ncclResult_t result_of(const verdict *v) {
    return *v->refusal ? emu_nccl_error(ncclInvalidUsage, "%.*s", (int)sizeof v->refusal, v->refusal) : ncclSuccess;
}

static ncclResult_t gather_ranks(ncclComm_t comm, int listening, greeting *heard) {
    verdict v = {0};
    heard[0] = greeting_of(comm);
    for (int count = 1; count < comm->ranks && !*v.refusal; count++) {
        int link = accept_rank(comm, listening, &heard[count]);
        if (link < 0) return emu_nccl_error(ncclSystemError, "rank 0 stopped listening");
        judge(heard, count + 1, &v);
        /* A rank that is refused needs only some free place, and that of rank 0 is one. */
        comm->links[*v.refusal ? 0 : heard[count].rank] = link;
    }
    for (int rank = 0; rank < comm->ranks; rank++)
        if (comm->links[rank] >= 0) (void)emu_send(comm->links[rank], &v, sizeof v, comm->stop);
    return result_of(&v);
}

static ncclResult_t lead(ncclComm_t comm) {
    int listening = take_listener(&comm->meeting);
    if (listening < 0) return emu_nccl_error(ncclInvalidArgument, "rank 0 needs an unused id from its own process");
    greeting *heard = calloc((size_t)comm->ranks, sizeof *heard);
    ncclResult_t result =
        heard ? gather_ranks(comm, listening, heard) : emu_nccl_error(ncclSystemError, "out of memory");
    free(heard);
    close(listening);
    return result;
}

static ncclResult_t follow(ncclComm_t comm) {
    const struct sockaddr_in *address = &comm->meeting.address;
    if (address->sin_family != AF_INET) return emu_nccl_error(ncclInvalidArgument, "the id holds no address");
    greeting own = greeting_of(comm);
    verdict v;
    int link = emu_connect(address, comm->stop);
    comm->links[0] = link;
    if (link >= 0 && emu_send(link, &own, sizeof own, comm->stop) &&
        emu_receive(link, &v, sizeof v, comm->stop, EMU_FOREVER))
        return result_of(&v);
    char host[INET_ADDRSTRLEN];
    return emu_nccl_error(ncclRemoteError, "rank 0 does not answer at %s:%d",
                          inet_ntop(AF_INET, &address->sin_addr, host, sizeof host), ntohs(address->sin_port));
}

static void *join(void *argument) {
    ncclComm_t comm = argument;
    ncclResult_t result = comm->rank == 0 ? lead(comm) : follow(comm);
    emu_lock();
    comm->state = result;
    emu_unlock(cudaSuccess);
    return NULL;
}

static void destroy(ncclComm_t comm) {
    for (int rank = 0; rank < comm->ranks; rank++)
        if (comm->links[rank] >= 0) close(comm->links[rank]);
    close(comm->stop);
    close(comm->trigger);
    free(comm);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t *config) {
    *comm = NULL;
    if (config->size != sizeof *config || config->magic != NCCL_CONFIG_MAGIC || config->blocking)
        return emu_nccl_error(ncclInvalidArgument, "the config is not that of a non-blocking communicator");
    if (rank < 0 || rank >= ranks) return emu_nccl_error(ncclInvalidArgument, "there is no rank %d of %d", rank, ranks);
    ncclComm_t made = malloc(sizeof *made + (size_t)ranks * sizeof *made->links);
    int ends[2];
    if (!made || pipe(ends) != 0) {
        free(made);
        return emu_nccl_error(ncclSystemError, "out of memory or of descriptors");
    }
    for (int i = 0; i < 2; i++) (void)fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    *made = (struct ncclComm){.rank = rank,
                              .ranks = ranks,
                              .gpu = emu_current_gpu(),
                              .stop = ends[0],
                              .trigger = ends[1],
                              .state = ncclInProgress};
    memcpy(&made->meeting, &id, sizeof made->meeting);
    for (int i = 0; i < ranks; i++) made->links[i] = -1;
    if (pthread_create(&made->joiner, NULL, join, made) != 0) {
        destroy(made);
        return emu_nccl_error(ncclSystemError, "cannot start a thread");
    }
    *comm = made;
    return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *result) {
    emu_lock();
    if (comm->full_stream && !emu_is_full(comm->full_stream)) comm->full_stream = NULL;
    *result = comm->full_stream ? ncclInProgress : comm->state;
    emu_unlock(cudaSuccess);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    if (write(comm->trigger, "", 1) != 1) return emu_nccl_error(ncclSystemError, "cannot write to a pipe");
    pthread_join(comm->joiner, NULL);
    emu_lock();
    while (comm->collectives > 0) emu_wait();
    emu_unlock(cudaSuccess);
    destroy(comm);
    return ncclSuccess;
}
