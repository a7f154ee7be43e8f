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
    QUICK_POLLS = 4000, /* between which a thread only yields; a launch seldom takes longer */
    GRACE_MS = 50,      /* for a call of NCCL's to end by itself after an abort */
    CLOSER_PATIENCE_MS = 2000,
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
    bool closed;     /* the group's handle is gone */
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
static bool abort_matching(uint64_t device, uint64_t group) {
    bool found = false;
    wrt_acquire(&list_lock);
    for (wrt_peers *peers = list; peers; peers = peers->next) {
        if (peers->closed || peers->device != device || (group != 0 && peers->group != group)) continue;
        peers->aborted = true;
        found = true;
    }
    if (found) wrt_wake_all(&changed);
    wrt_release(&list_lock);
    return found;
}

bool wrt_abort_group(uint64_t device, uint64_t group) { return group != 0 && abort_matching(device, group); }

void wrt_abort_device_groups(uint64_t device) { (void)abort_matching(device, 0); }

static void fail_aborted(wrt_call *call) { wrt_fail(call, WEFT_ERROR_DEVICE, "group was aborted"); }

bool wrt_check_not_aborted(wrt_call *call, const wrt_peers *peers) {
    if (wrt_ok(call) && is_set(&peers->aborted)) fail_aborted(call);
    return wrt_ok(call);
}

/* ---- Closing ---- */

/* The handle and the closer each keep a connection alive. The caller holds list_lock. */
static void free_if_unused(wrt_peers *peers) {
    if (!peers->closed || peers->has_closer) return;
    wrt_peers **link = &list;
    while (*link != peers) link = &(*link)->next;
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

void wrt_await_disconnection(const wrt_context *context) {
    for (int ms = 0; ms < CLOSER_PATIENCE_MS && any_closer_at_work(context->id); ms++) wrt_sleep_a_millisecond();
}

void wrt_peers_close(wrt_context *context, wrt_peers *peers) {
    wrt_abort_group(peers->device, peers->group);
    wrt_acquire(&list_lock);
    if (peers->unfinished) context->spoiled = true;
    peers->closed = true;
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
        if (quick_polls > 0) {
            quick_polls--;
            wrt_yield();
        } else {
            if (is_set(&peers->aborted)) grace--;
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
    if (result == ncclInProgress) wrt_await_disconnection(call->context);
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

/* ---- Spoiled results ---- */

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

/* `all_done` says that the wait was for all the device's work. */
static bool check_results(wrt_call *call, bool all_done) {
    wrt_context *context = call->context;
    if (context->shared_groups > 0) {
        wrt_acquire(&list_lock);
        for (wrt_peers *peers = list; peers; peers = peers->next) {
            if (peers->device != context->id) continue;
            if (peers->aborted && peers->unfinished) context->spoiled = true;
            if (all_done) peers->unfinished = false;
        }
        wrt_release(&list_lock);
    }
    if (context->spoiled)
        wrt_fail(call, WEFT_ERROR_DEVICE,
                 "a group was aborted with collectives queued, so the device's results are lost");
    return wrt_ok(call);
}

bool wrt_check_unspoiled(wrt_call *call) { return wrt_ok(call) && check_results(call, false); }

bool wrt_await_results(wrt_call *call) {
    return WRT_CUDA(call, cudaStreamSynchronize(call->context->stream)) && check_results(call, true);
}
