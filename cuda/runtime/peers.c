/* NCCL has one way to stop a communicator, ncclCommAbort, which also frees it. So no other call may be using it then.
 * That call can also block, for as long as a graph holds the communicator. Hence:
 *
 *   - Communicators are non-blocking. A thread that uses one polls it, and can let go of it at any time.
 *   - Each has a thread of its own, the closer, which sleeps until the group is aborted and no call is using it. The
 *     closer then makes that call, so an abort only has to set a flag.
 *   - All connections are in one list, with a lock that is never held while waiting, so an abort needs no device. */
#include "peers.h"

#include <stdlib.h>
#include <string.h>

#include "memory.h"
#include "nccl.h"
#include "platform.h"

enum {
    QUICK_POLLS = 4000,        /* between which a thread only yields; a launch seldom takes longer */
    GRACE_MS = 50,             /* for a call of NCCL's to end by itself after an abort */
    STOP_PATIENCE_MS = 500,    /* for ncclCommAbort to stop one that has not */
    CLOSER_PATIENCE_MS = 2000, /* for ncclCommAbort to free everything */
};

struct wrt_peers {
    uint64_t device, group; /* handles */
    int gpu;
    wrt_nccl nccl;
    ncclComm_t comm; /* NULL until wrt_peers_connect */

    /* Guarded by list_lock: */
    wrt_peers *next;
    bool aborted;
    bool in_use;     /* a thread is calling or polling the communicator */
    bool has_closer; /* that thread has started, and not yet ended */
    bool forgotten;  /* the group's handle is closed */
    bool released;   /* and its object is gone too */
    bool unfinished; /* a collective was queued since the device last waited for all its work */
};

static wrt_peers *list;
static wrt_lock list_lock = WRT_LOCK_INITIALIZER;
static wrt_condition changed = WRT_CONDITION_INITIALIZER; /* some `aborted` or `in_use` */

_Static_assert(sizeof(weft_group_id) == sizeof(ncclUniqueId), "a group's id is NCCL's");

void wrt_new_group_id(wrt_call *call, weft_group_id *id) {
    wrt_nccl nccl;
    ncclUniqueId made;
    if (wrt_nccl_load(call, &nccl) && wrt_nccl_result(call, &nccl, nccl.GetUniqueId(&made)))
        memcpy(id, &made, sizeof made);
}

wrt_peers *wrt_peers_new(wrt_call *call, uint64_t group) {
    wrt_peers *peers = wrt_host_allocate(call, sizeof *peers);
    if (!peers || !wrt_nccl_load(call, &peers->nccl)) {
        free(peers);
        return NULL;
    }
    peers->device = call->context->id;
    peers->group = group;
    peers->gpu = call->context->gpu;
    wrt_acquire(&list_lock);
    peers->next = list;
    list = peers;
    wrt_release(&list_lock);
    return peers;
}

/* ---- Aborting ---- */

static bool is_set(const bool *guarded_flag) {
    wrt_acquire(&list_lock);
    bool set = *guarded_flag;
    wrt_release(&list_lock);
    return set;
}

/* With a group of 0, it aborts all of the device's. */
static bool abort_matching(uint64_t device, uint64_t group, bool forget) {
    bool found = false;
    wrt_acquire(&list_lock);
    for (wrt_peers *peers = list; peers; peers = peers->next) {
        if (peers->forgotten || peers->device != device || (group != 0 && peers->group != group)) continue;
        peers->aborted = true;
        peers->forgotten = forget;
        found = true;
    }
    if (found) wrt_wake_all(&changed);
    wrt_release(&list_lock);
    return found;
}

bool wrt_abort_group(uint64_t device, uint64_t group) { return group != 0 && abort_matching(device, group, false); }

void wrt_abort_device_groups(uint64_t device) { (void)abort_matching(device, 0, false); }

void wrt_forget_group(uint64_t device, uint64_t group) { (void)abort_matching(device, group, true); }

void wrt_forget_device_groups(uint64_t device) { (void)abort_matching(device, 0, true); }

static void fail_aborted(wrt_call *call) { wrt_fail(call, WEFT_ERROR_DEVICE, "group was aborted"); }

bool wrt_check_not_aborted(wrt_call *call, const wrt_peers *peers) {
    if (wrt_ok(call) && is_set(&peers->aborted)) fail_aborted(call);
    return wrt_ok(call);
}

/* ---- Closing ---- */

/* The group's object and the closer each keep a connection alive. The caller holds list_lock. */
static void free_if_unused(wrt_peers *peers) {
    if (!peers->released || peers->has_closer) return;
    wrt_peers **link = &list;
    while (*link && *link != peers) link = &(*link)->next;
    *link = peers->next;
    free(peers);
}

static wrt_thread_result run_closer(void *argument) {
    wrt_peers *peers = argument;
    wrt_acquire(&list_lock);
    while (!peers->aborted || peers->in_use) wrt_wait(&changed, &list_lock);
    wrt_release(&list_lock);

    (void)cudaSetDevice(peers->gpu);
    if (peers->comm) (void)peers->nccl.CommAbort(peers->comm);

    wrt_acquire(&list_lock);
    peers->has_closer = false;
    free_if_unused(peers);
    wrt_release(&list_lock);
    return 0;
}

static bool start_closer(wrt_call *call, wrt_peers *peers) {
    wrt_acquire(&list_lock);
    peers->has_closer = wrt_start_thread(run_closer, peers);
    if (!peers->has_closer) wrt_fail(call, WEFT_ERROR_OUT_OF_MEMORY, "the host cannot start another thread");
    wrt_release(&list_lock);
    return wrt_ok(call);
}

static bool any_closer_at_work(uint64_t device) {
    bool found = false;
    wrt_acquire(&list_lock);
    for (const wrt_peers *peers = list; peers; peers = peers->next)
        found = found || (peers->device == device && peers->aborted && peers->has_closer);
    wrt_release(&list_lock);
    return found;
}

static void await_closers(uint64_t device, int most_ms) {
    for (int ms = 0; ms < most_ms && any_closer_at_work(device); ms++) wrt_sleep_a_millisecond();
}

void wrt_await_disconnection(const wrt_context *context) { await_closers(context->id, CLOSER_PATIENCE_MS); }

void wrt_peers_close(wrt_peers *peers) {
    wrt_forget_group(peers->device, peers->group);
    wrt_acquire(&list_lock);
    peers->released = true;
    free_if_unused(peers);
    wrt_release(&list_lock);
}

/* ---- Calling NCCL ---- */

/* Keeps the closer off the communicator until end_use, which must follow if this succeeds. */
static bool begin_use(wrt_call *call, wrt_peers *peers) {
    if (!wrt_ok(call)) return false;
    wrt_acquire(&list_lock);
    if (peers->aborted) fail_aborted(call);
    peers->in_use = wrt_ok(call);
    wrt_release(&list_lock);
    return wrt_ok(call);
}

/* Returns the result of the call that is in progress. That is still ncclInProgress if the group was aborted. */
static ncclResult_t poll_for_result(const wrt_peers *peers) {
    ncclResult_t result = ncclInProgress;
    int quick_polls = QUICK_POLLS;
    int grace = GRACE_MS;
    while (result == ncclInProgress && grace > 0) {
        bool aborted = is_set(&peers->aborted);
        if (quick_polls > 0 && !aborted) {
            quick_polls--;
            wrt_yield();
        } else {
            if (aborted) grace--;
            wrt_sleep_a_millisecond();
        }
        ncclResult_t asked = peers->nccl.CommGetAsyncError(peers->comm, &result);
        if (asked != ncclSuccess) return asked;
    }
    return result;
}

/* Sees a call through, given what it returned. A communicator that has failed is of no more use, so it is aborted. */
static bool end_use(wrt_call *call, wrt_peers *peers, ncclResult_t result) {
    if (result == ncclInProgress) result = poll_for_result(peers);
    if (result == ncclInProgress) fail_aborted(call);
    wrt_nccl_result(call, &peers->nccl, result);

    wrt_acquire(&list_lock);
    peers->in_use = false;
    if (!wrt_ok(call)) peers->aborted = true;
    if (peers->aborted) wrt_wake_all(&changed);
    wrt_release(&list_lock);

    /* Until NCCL's own thread has stopped, it may still launch on our stream, with memory that the caller could free.
     */
    if (result == ncclInProgress) await_closers(peers->device, STOP_PATIENCE_MS);
    return wrt_ok(call);
}

bool wrt_peers_connect(wrt_call *call, wrt_peers *peers, const weft_group_id *id, int rank, int ranks) {
    if (!wrt_check_not_aborted(call, peers) || !start_closer(call, peers) || !begin_use(call, peers)) return false;
    ncclUniqueId nccl_id;
    memcpy(&nccl_id, id, sizeof nccl_id);
    ncclConfig_t config = {.size = sizeof config, .magic = NCCL_CONFIG_MAGIC, .version = NCCL_RELEASE(2, 14)};
    return end_use(call, peers, peers->nccl.CommInitRankConfig(&peers->comm, ranks, nccl_id, rank, &config));
}

static ncclResult_t start_collective(const wrt_peers *peers, wrt_collective collective, void *to, const void *from,
                                     size_t count, cudaStream_t stream) {
    const wrt_nccl *nccl = &peers->nccl;
    switch (collective) {
    case WRT_ALL_REDUCE: return nccl->AllReduce(from, to, count, ncclFloat32, ncclSum, peers->comm, stream);
    case WRT_ALL_GATHER: return nccl->AllGather(from, to, count, ncclFloat32, peers->comm, stream);
    default: return nccl->Broadcast(from, to, count, ncclFloat32, 0, peers->comm, stream);
    }
}

bool wrt_peers_exchange(wrt_call *call, wrt_peers *peers, wrt_collective collective, void *to, const void *from,
                        int64_t count) {
    if (!begin_use(call, peers)) return false;
    return end_use(call, peers, start_collective(peers, collective, to, from, (size_t)count, call->context->stream));
}

/* ---- Which results can be trusted ---- */

bool wrt_note_collective(wrt_call *call, wrt_peers *peers) {
    if (!wrt_ok(call)) return false;
    wrt_acquire(&list_lock);
    if (peers->aborted)
        fail_aborted(call);
    else if (peers->has_closer) /* a group of one has nothing to wait for */
        peers->unfinished = true;
    wrt_release(&list_lock);
    return wrt_ok(call);
}

void wrt_note_collectives_finished(const wrt_context *context) {
    if (context->shared_groups == 0) return;
    wrt_acquire(&list_lock);
    for (wrt_peers *peers = list; peers; peers = peers->next) {
        if (peers->device == context->id) peers->unfinished = false;
    }
    wrt_release(&list_lock);
}

bool wrt_is_spoiled(const wrt_context *context) {
    if (context->shared_groups == 0) return false;
    bool spoiled = false;
    wrt_acquire(&list_lock);
    for (const wrt_peers *peers = list; peers; peers = peers->next)
        spoiled = spoiled || (peers->device == context->id && peers->aborted && peers->unfinished);
    wrt_release(&list_lock);
    return spoiled;
}
