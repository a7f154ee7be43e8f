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
void wrt_peers_close(wrt_peers *peers);
/* Gives NCCL a moment to free what it holds for the device's closed groups. It cannot while a graph uses them. */
void wrt_await_disconnection(const wrt_context *context);

/* ---- Aborting. Only the last needs the device locked. ---- */

/* Returns whether the device has such a group. */
bool wrt_abort_group(uint64_t device, uint64_t group);
void wrt_abort_device_groups(uint64_t device);
/* These two also keep wrt_abort_group from finding the groups again. They are for handles that are closed. */
void wrt_forget_group(uint64_t device, uint64_t group);
void wrt_forget_device_groups(uint64_t device);
bool wrt_check_not_aborted(wrt_call *call, const wrt_peers *peers);

/* ---- Which results can be trusted ---- */

/* Requires that the group is not aborted, and notes that the device's results now depend on it. */
bool wrt_note_collective(wrt_call *call, wrt_peers *peers);
void wrt_note_collectives_finished(const wrt_context *context);
/* Whether a group was aborted while it may have had collectives queued. That is for good: see wrt_close. */
bool wrt_is_spoiled(const wrt_context *context);

#endif
