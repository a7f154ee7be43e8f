/* Streams and graphs are both lists of tasks. */
#ifndef WEFT_EMULATOR_STREAM_H
#define WEFT_EMULATOR_STREAM_H

#include "machine.h"

#include <pthread.h>

/* Work that the host does in its turn in a stream, such as a copy. */
typedef cudaError_t emu_call(const void *params);

typedef struct {
    unsigned references;
    /* Set for a collective, which differs from other tasks in three ways. Its call may give up the emulator's lock
     * while it waits. It starts without the host waiting for it, since other ranks do. And it is counted here while it
     * exists. */
    size_t *collectives;
    emu_launch launch;
    emu_call *call; /* if set, the task is this and not the launch */
    char name[96];
    max_align_t params[];
} emu_task;

struct emu_graph {
    emu_task **tasks;
    size_t count, capacity;
};

struct emu_stream {
    struct emu_stream *next;
    uint64_t id;
    int gpu;
    emu_history history;
    cudaError_t error;
    struct emu_graph queue;
    uint64_t finished; /* tasks that have left the queue */
    uint64_t due;      /* the value of `finished` after the last collective */
    bool running;      /* some thread is in the queue's first task */
    int visitors;      /* threads that use the stream though they do not own it */
    bool has_runner;   /* one of them works through the queue until `due` */

    struct emu_graph *capture;
    enum cudaStreamCaptureMode capture_mode;
    pthread_t capturer;
    bool capture_spoiled;
};

extern struct emu_stream *emu_streams;

bool emu_list_add(struct emu_graph *list, emu_task *task);
/* Removes the first `count` tasks. */
void emu_list_drop(struct emu_graph *list, size_t count);
/* Queues the task, or records it if the stream is capturing. Frees a task that nothing took. */
cudaError_t emu_submit(cudaStream_t stream, emu_task *task);
/* The same for a call, with a copy of its params. */
cudaError_t emu_submit_call(emu_call *call, const void *params, size_t bytes, cudaStream_t stream);
/* The same for a collective, which adds one to *count until it has run and no graph holds it. It never waits. */
cudaError_t emu_submit_collective(emu_call *call, const void *params, size_t bytes, size_t *count, cudaStream_t stream);
/* Sleeps for a fraction of a millisecond. The caller does not hold the emulator's lock. */
void emu_nap(void);
bool emu_is_full(cudaStream_t stream);
/* Runs all the stream's queued tasks. */
cudaError_t emu_finish(cudaStream_t stream);

#endif
