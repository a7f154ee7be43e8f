/* Groups, with each rank on a GPU of this process. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 3, ROWS = 2, COLS = 3 };

#define FAILED(word, call) REFUSED(WEFT_ERROR_DEVICE, word, call)

typedef struct {
    weft_device device;
    weft_group group;
    weft_group_id id;
    weft_tensor x; /* ROWS x COLS */
    weft_readback readback;

    pthread_t thread;
    weft_status status; /* what the thread's call returned */
    char message[256];
} member;

static void *keep_result(member *m, weft_status status) {
    m->status = status;
    if (status != WEFT_OK) strncpy(m->message, weft_last_error(), sizeof m->message - 1);
    return NULL;
}

static void start(member *m, void *(*run)(void *)) { CHECK(pthread_create(&m->thread, NULL, run, m) == 0); }

static weft_status finish(member *m) {
    pthread_join(m->thread, NULL);
    return m->status;
}

/* Lets another thread get to where it waits. The checks hold even if it has not. */
static void pause_briefly(void) { poll(NULL, 0, 20); }

static void *join(void *argument) {
    member *m = argument;
    return keep_result(m, weft_group_join(m->device, m->group, &m->id));
}

static member new_member(int gpu_number, int rank, int ranks, weft_group_id id) {
    member m = {.id = id};
    OK(weft_device_open(gpu_number, &m.device));
    OK(weft_group_new(m.device, rank, ranks, &m.group));
    m.x = new_tensor(m.device, WEFT_F32, ROWS, COLS);
    OK(weft_readback_new(m.device, ROWS * COLS * sizeof(float), &m.readback));
    return m;
}

static weft_group_id new_id(void) {
    weft_group_id id = {0};
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    OK(weft_group_id_new(&id));
    return id;
}

static void join_all(member *members, int ranks) {
    weft_group_id id = new_id();
    for (int rank = 0; rank < ranks; rank++) members[rank] = new_member(rank + 1, rank, ranks, id);
    for (int rank = 0; rank < ranks; rank++) start(&members[rank], join);
    for (int rank = 0; rank < ranks; rank++) CHECK(finish(&members[rank]) == WEFT_OK);
}

static void close_all(member *members, int ranks) {
    for (int rank = 0; rank < ranks; rank++) OK(weft_device_close(members[rank].device));
}

static weft_graph record_all_reduce(const member *m) {
    weft_graph graph = {0};
    OK(weft_graph_begin(m->device, 0));
    OK(weft_op_all_reduce(m->device, m->x, m->group));
    OK(weft_graph_end(m->device, &graph));
    return graph;
}

/* ---- Bad calls ---- */

static void check_making(void) {
    weft_group group;
    weft_group_id id;
    INVALID("id", weft_group_id_new(NULL));
    INVALID("device", weft_group_new((weft_device){0}, 0, 1, &group));
    INVALID("group", weft_group_new(gpu, 0, 1, NULL));
    INVALID("ranks", weft_group_new(gpu, 0, 0, &group));
    INVALID("ranks", weft_group_new(gpu, 0, WEFT_MAX_RANKS + 1, &group));
    INVALID("rank", weft_group_new(gpu, -1, 2, &group));
    INVALID("rank", weft_group_new(gpu, 2, 2, &group));

    setenv("WEFT_EMULATOR_NCCL", "0", 1);
    REFUSED(WEFT_ERROR_UNAVAILABLE, "libnccl2", weft_group_new(gpu, 0, 1, &group));
    CHECK(group.id == 0);
    REFUSED(WEFT_ERROR_UNAVAILABLE, "WEFT_NCCL", weft_group_id_new(&id));
    setenv("WEFT_EMULATOR_NCCL", "21805", 1);
    REFUSED(WEFT_ERROR_UNAVAILABLE, "2.18.5", weft_group_new(gpu, 0, 1, &group));
    setenv("WEFT_EMULATOR_NCCL", "2708", 1);
    REFUSED(WEFT_ERROR_UNAVAILABLE, "2.7.8", weft_group_new(gpu, 0, 1, &group));
    setenv("WEFT_EMULATOR_NCCL", "new", 1);
    FAILED("WEFT_EMULATOR_NCCL", weft_group_new(gpu, 0, 1, &group));
    unsetenv("WEFT_EMULATOR_NCCL");

    setenv("NCCL_COMM_BLOCKING", "1", 1);
    REFUSED(WEFT_ERROR_UNAVAILABLE, "NCCL_COMM_BLOCKING", weft_group_new(gpu, 0, 1, &group));
    unsetenv("NCCL_COMM_BLOCKING");

    setenv("NCCL_SOCKET_IFNAME", "=l,nothing", 1);
    FAILED("NCCL_SOCKET_IFNAME", weft_group_id_new(&id));

    OK(weft_group_new(gpu, 1, 2, &group));
    INVALID("id", weft_group_join(gpu, group, NULL));
    weft_tensor x = new_floats(1, 1);
    INVALID("joined", weft_op_all_reduce(gpu, x, group));
    memset(&id, 0, sizeof id);
    FAILED("NCCL", weft_group_join(gpu, group, &id));
    FAILED("aborted", weft_group_join(gpu, group, &id));
    OK(weft_device_sync(gpu));
    OK(weft_group_close(gpu, group));
}

static void check_bad_group(weft_status status, weft_group bad, weft_tensor out, weft_tensor x) {
    REFUSED(status, "group", weft_op_all_reduce(gpu, x, bad));
    REFUSED(status, "group", weft_op_all_gather(gpu, out, x, bad));
    REFUSED(status, "group", weft_op_broadcast(gpu, x, bad));
    REFUSED(status, "group", weft_group_join(gpu, bad, NULL));
}

static void check_arguments(void) {
    weft_group group;
    OK(weft_group_new(gpu, 0, 1, &group));
    OK(weft_group_join(gpu, group, NULL));
    INVALID("already", weft_group_join(gpu, group, NULL));
    weft_tensor x = new_floats(ROWS, COLS), out = new_floats(ROWS, COLS), ints = new_tensor(gpu, WEFT_I32, ROWS, COLS);
    weft_tensor too_wide = new_floats(ROWS, COLS + 1), none = {0};
    INVALID("x", weft_op_all_reduce(gpu, none, group));
    INVALID("x", weft_op_all_reduce(gpu, ints, group));
    INVALID("x", weft_op_broadcast(gpu, none, group));
    INVALID("x", weft_op_broadcast(gpu, ints, group));
    INVALID("x", weft_op_all_gather(gpu, out, ints, group));
    INVALID("out", weft_op_all_gather(gpu, ints, x, group));
    INVALID("out", weft_op_all_gather(gpu, none, x, group));
    INVALID("out", weft_op_all_gather(gpu, (weft_tensor){out.id, 0, 1}, x, group));
    INVALID("columns", weft_op_all_gather(gpu, too_wide, x, group));
    INVALID("out", weft_op_all_gather(gpu, x, x, group));

    member other = new_member(1, 0, 1, (weft_group_id){0});
    check_bad_group(WEFT_ERROR_INVALID, (weft_group){0}, out, x);
    check_bad_group(WEFT_ERROR_INVALID, (weft_group){x.id}, out, x);
    check_bad_group(WEFT_ERROR_INVALID, other.group, out, x);
    INVALID("group", weft_group_abort(gpu, (weft_group){0}));
    INVALID("group", weft_group_close(gpu, (weft_group){0}));
    CLOSED("group", weft_group_abort(gpu, other.group));
    INVALID("group", weft_group_close(gpu, other.group));
    OK(weft_group_join(other.device, other.group, NULL)); /* none of those aborted it */
    OK(weft_device_close(other.device));
    CLOSED("group", weft_group_abort(other.device, other.group));

    weft_graph graph;
    weft_group unmade;
    OK(weft_graph_begin(gpu, 0));
    INVALID("recording", weft_group_new(gpu, 0, 1, &unmade));
    INVALID("recording", weft_group_join(gpu, group, NULL));
    OK(weft_op_all_reduce(gpu, x, group));
    OK(weft_graph_end(gpu, &graph));
    OK(weft_graph_replay(gpu, graph));

    OK(weft_group_abort(gpu, group));
    OK(weft_group_abort(gpu, group));
    FAILED("aborted", weft_graph_replay(gpu, graph));
    FAILED("aborted", weft_op_all_reduce(gpu, x, group));
    FAILED("aborted", weft_op_all_gather(gpu, out, x, group));
    FAILED("aborted", weft_op_broadcast(gpu, x, group));
    OK(weft_group_close(gpu, group));
    check_bad_group(WEFT_ERROR_CLOSED, group, out, x);
    CLOSED("group", weft_group_abort(gpu, group));
    CLOSED("group", weft_group_close(gpu, group));
    CLOSED("closed", weft_graph_replay(gpu, graph));
}

/* ---- Joining ---- */

/* Both ranks must fail, with NCCL's reason. */
static void check_misfit(int second_gpu, int second_counts, const char *reason) {
    weft_group_id id = new_id();
    member members[] = {new_member(1, 0, 2, id), new_member(second_gpu, 1, second_counts, id)};
    for (int rank = 0; rank < 2; rank++) start(&members[rank], join);
    for (int rank = 0; rank < 2; rank++)
        CHECK(finish(&members[rank]) == WEFT_ERROR_DEVICE && strstr(members[rank].message, reason));
    close_all(members, 2);
}

static void check_stranger(void) {
    weft_group_id id = new_id(), forged = id;
    forged.bytes[20] ^= 1; /* of the stand-in's token */
    member leader = new_member(1, 0, 2, id), stranger = new_member(2, 1, 2, forged), worker = new_member(3, 1, 2, id);
    start(&leader, join);
    FAILED("NCCL", weft_group_join(stranger.device, stranger.group, &forged));
    OK(weft_group_join(worker.device, worker.group, &id));
    CHECK(finish(&leader) == WEFT_OK);
    close_all((member[]){leader, stranger, worker}, 3);
}

static void check_aborted_join(void) {
    weft_group_id id = new_id();
    member members[] = {new_member(1, 0, 3, id), new_member(2, 1, 3, id)};
    for (int rank = 0; rank < 2; rank++) start(&members[rank], join);
    pause_briefly();
    for (int rank = 1; rank >= 0; rank--) {
        OK(weft_group_abort(members[rank].device, members[rank].group));
        CHECK(finish(&members[rank]) == WEFT_ERROR_DEVICE && strstr(members[rank].message, "aborted"));
        OK(weft_device_sync(members[rank].device));
    }
    close_all(members, 2);
}

/* ---- Results ---- */

/* One thread drives all the ranks, and waits for the leader alone: the others' collectives must start by themselves. */
static void check_sums(void) {
    member members[MOST_RANKS];
    weft_graph graphs[MOST_RANKS];
    float values[ROWS * COLS];
    join_all(members, MOST_RANKS);
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        member *m = &members[rank];
        graphs[rank] = record_all_reduce(m);
        for (int i = 0; i < ROWS * COLS; i++) values[i] = (float)(10 * rank + i);
        OK(weft_tensor_write(m->device, m->x, values, sizeof values));
    }
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        OK(weft_op_all_reduce(members[rank].device, members[rank].x, members[rank].group));
        OK(weft_graph_replay(members[rank].device, graphs[rank]));
    }
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        member *m = &members[rank];
        OK(weft_tensor_read(m->device, m->x, values, sizeof values));
        for (int i = 0; i < ROWS * COLS; i++) CHECK(values[i] == (float)(3 * (30 + 3 * i)));
        OK(weft_group_close(m->device, m->group));
        OK(weft_device_sync(m->device)); /* nothing was queued, so nothing is lost */
    }
    close_all(members, MOST_RANKS);
}

static void check_disagreement(void) {
    member members[2];
    join_all(members, 2);
    OK(weft_op_all_reduce(members[0].device, members[0].x, members[0].group));
    OK(weft_op_broadcast(members[1].device, members[1].x, members[1].group));
    FAILED("disagree", weft_device_sync(members[0].device));
    close_all(members, 2);
}

/* ---- Aborting a rank that waits for a dead one ---- */

static void *wait_in_sync(void *argument) {
    member *m = argument;
    return keep_result(m, weft_device_sync(m->device));
}

static void *wait_in_read(void *argument) {
    member *m = argument;
    float values[ROWS * COLS];
    return keep_result(m, weft_tensor_read(m->device, m->x, values, sizeof values));
}

static void *wait_in_readback(void *argument) {
    member *m = argument;
    float values[ROWS * COLS];
    return keep_result(m, weft_readback_wait(m->device, m->readback, values, sizeof values));
}

static void *wait_in_free(void *argument) {
    member *m = argument;
    (void)weft_tensor_close(m->device, m->x);
    return wait_in_sync(m);
}

static void *wait_in_upload(void *argument) {
    enum { BEYOND_STAGING = 64, VALUES = sizeof zeros / sizeof *zeros };
    member *m = argument;
    weft_tensor large = {0};
    weft_status status = weft_tensor_new(m->device, WEFT_F32, 1, VALUES, &large);
    for (int i = 0; status == WEFT_OK && i < BEYOND_STAGING; i++)
        status = weft_tensor_write(m->device, large, zeros, sizeof zeros);
    return wait_in_sync(m);
}

static void *wait_in_nccl(void *argument) {
    member *m = argument;
    weft_status status = WEFT_OK;
    while (status == WEFT_OK) status = weft_op_broadcast(m->device, m->x, m->group); /* until the queue is full */
    return keep_result(m, status);
}

typedef enum { BY_ABORT, BY_CLOSING_GROUP, BY_CLOSING_DEVICE } ending;

static void check_release(void *(*wait)(void *), ending end, bool recorded) {
    member members[2], *m = &members[0];
    join_all(members, 2);
    OK(weft_device_close(members[1].device));
    OK(recorded ? weft_graph_replay(m->device, record_all_reduce(m)) : weft_op_all_reduce(m->device, m->x, m->group));
    OK(weft_readback_start(m->device, m->readback, m->x));
    start(m, wait);
    pause_briefly();
    if (end == BY_ABORT) OK(weft_group_abort(m->device, m->group));
    if (end == BY_CLOSING_GROUP) OK(weft_group_close(m->device, m->group));
    if (end == BY_CLOSING_DEVICE) OK(weft_device_close(m->device));
    weft_status status = finish(m);
    CHECK(status == WEFT_ERROR_DEVICE || (end != BY_ABORT && status == WEFT_ERROR_CLOSED));
    if (end == BY_ABORT) OK(weft_group_close(m->device, m->group));
    CLOSED("group", weft_group_abort(m->device, m->group));
    CLOSED("closed", weft_group_close(m->device, m->group));
    if (end == BY_CLOSING_DEVICE) return;
    FAILED("aborted", weft_device_sync(m->device));
    OK(weft_device_close(m->device));
}

/* No wait sees the abort before the group is gone. */
static void check_close_with_work_queued(void) {
    member members[2];
    join_all(members, 2);
    OK(weft_op_broadcast(members[1].device, members[1].x, members[1].group));
    OK(weft_group_close(members[1].device, members[1].group));
    FAILED("aborted", weft_device_sync(members[1].device));
    close_all(members, 2);
}

static void check_releases(void) {
    weft_device observer;
    OK(weft_device_open(1, &observer));
    int64_t was_free = free_memory(observer);
    void *(*const waits[])(void *) = {wait_in_sync, wait_in_read, wait_in_readback, wait_in_free, wait_in_upload};
    for (size_t i = 0; i < sizeof waits / sizeof *waits; i++) {
        for (ending end = BY_ABORT; end <= BY_CLOSING_DEVICE; end++) check_release(waits[i], end, (i + end) % 2);
    }
    for (ending end = BY_ABORT; end <= BY_CLOSING_DEVICE; end++) check_release(wait_in_nccl, end, false);
    /* The last devices had long queues to give up, so other threads free them. */
    for (int tries = 0; tries < 3000 && free_memory(observer) != was_free; tries++) pause_briefly();
    CHECK(free_memory(observer) == was_free);
    OK(weft_device_close(observer));
}

void check_groups(void) {
    check_making();
    check_arguments();
    check_misfit(1, 2, "both on GPU 1");
    check_misfit(2, 3, "counts 3 ranks");
    check_stranger();
    check_aborted_join();
    check_sums();
    check_disagreement();
    check_close_with_work_queued();
    check_releases();
}
