/* Streams and graphs are both lists of tasks. */
#ifndef WEFT_EMULATOR_STREAM_H
#define WEFT_EMULATOR_STREAM_H

#include "machine.h"

#include <pthread.h>

/* Work that the host does in its turn in a stream, such as a copy. */
typedef cudaError_t emu_call(const void *params);

typedef struct {
    unsigned references;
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
    emu_history history;
    cudaError_t error;
    struct emu_graph queue;
    uint64_t finished; /* tasks that have left the queue */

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
/* Runs all the stream's queued tasks. */
cudaError_t emu_finish(cudaStream_t stream);

#endif
