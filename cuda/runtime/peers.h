/* A rank's connection to the other ranks of its group: an NCCL communicator that any thread can abort. */
#ifndef WEFT_RUNTIME_PEERS_H
#define WEFT_RUNTIME_PEERS_H

#include "error.h"

typedef struct wrt_peers wrt_peers;

typedef enum { WRT_ALL_REDUCE, WRT_ALL_GATHER, WRT_BROADCAST } wrt_collective;

void wrt_new_group_id(wrt_call *call, weft_group_id *id);

/* Loads NCCL. From now on the group with that handle can be aborted. */
wrt_peers *wrt_peers_new(wrt_call *call, uint64_t group);
/* Waits for the other ranks. A group of one never calls it. */
bool wrt_peers_connect(wrt_call *call, wrt_peers *peers, const weft_group_id *id, int rank, int ranks);
/* Queues a collective on `count` floats of each rank. An all-gather leaves them in `to` one rank after another. */
bool wrt_peers_exchange(wrt_call *call, wrt_peers *peers, wrt_collective collective, void *to, const void *from,
                        int64_t count);
/* Aborts the connection, and leaves it to be freed. */
void wrt_peers_close(wrt_context *context, wrt_peers *peers);
/* Gives NCCL a moment to free what it holds for the device's closed groups. It cannot while a graph uses them. */
void wrt_await_disconnection(const wrt_context *context);

/* ---- Aborting. The first two need no lock on the device. ---- */

/* Returns whether the device has such a group. */
bool wrt_abort_group(uint64_t device, uint64_t group);
void wrt_abort_device_groups(uint64_t device);
bool wrt_check_not_aborted(wrt_call *call, const wrt_peers *peers);

/* ---- An aborted collective ends as if it had finished, so its results must not be handed out ---- */

/* Requires that the group is not aborted, and notes that the device's results now depend on it. */
bool wrt_note_collective(wrt_call *call, wrt_peers *peers);
/* Follows a wait for results. Fails the call if they may have come from an aborted collective. */
bool wrt_check_unspoiled(wrt_call *call);
/* Waits for all the work queued so far, and makes that check. */
bool wrt_await_results(wrt_call *call);

#endif
