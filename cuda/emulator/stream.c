/* Streams and events. Tasks wait in the queue until the host waits for them, so a host that reads a result too early,
 * or reuses a pinned buffer too early, gets wrong data here every time and not just now and then.
 * Only a collective does not wait for that. */
#define _POSIX_C_SOURCE 200809L
#include "stream.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A GPU's queue is finite too. */
enum { MAX_QUEUED = 4096 };

struct emu_event {
    uint64_t stream_id, position;
};

struct emu_stream *emu_streams;

bool emu_list_add(struct emu_graph *list, emu_task *task) {
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 16;
        emu_task **tasks = realloc(list->tasks, capacity * sizeof(emu_task *));
        if (!tasks) return false;
        list->tasks = tasks;
        list->capacity = capacity;
    }
    list->tasks[list->count++] = task;
    task->references++;
    return true;
}

static void free_if_unused(emu_task *task) {
    if (task->references > 0) return;
    if (task->collectives) {
        --*task->collectives;
        emu_wake_all();
    }
    free(task);
}

void emu_list_drop(struct emu_graph *list, size_t count) {
    for (size_t i = 0; i < count; i++) {
        list->tasks[i]->references--;
        free_if_unused(list->tasks[i]);
    }
    list->count -= count;
    if (list->count) memmove(list->tasks, list->tasks + count, list->count * sizeof(emu_task *));
}

void emu_nap(void) { nanosleep(&(struct timespec){.tv_nsec = 200 * 1000}, NULL); }

static uint64_t end_of_queue(cudaStream_t stream) { return stream->finished + stream->queue.count; }

static void run_first_task(cudaStream_t stream) {
    const emu_task *task = stream->queue.tasks[0];
    stream->running = true;
    if (!stream->error)
        stream->error = task->call ? task->call(task->params) : emu_run_kernel(&task->launch, &stream->history);
    stream->running = false;
    emu_list_drop(&stream->queue, 1);
    stream->finished++;
    emu_wake_all();
}

/* Other threads can get the lock meanwhile, but only if the queue holds a collective. */
static cudaError_t run_until(cudaStream_t stream, uint64_t position) {
    while (stream->finished < position) {
        if (stream->running)
            emu_wait();
        else
            run_first_task(stream);
    }
    return stream->error;
}

static void leave(cudaStream_t stream) {
    stream->visitors--;
    emu_wake_all();
}

cudaError_t emu_finish(cudaStream_t stream) {
    if (!stream) return cudaErrorInvalidValue;
    if (!stream->capture) return run_until(stream, end_of_queue(stream));
    stream->capture_spoiled = true;
    return cudaErrorStreamCaptureUnsupported;
}

void emu_finish_all_streams(int gpu) {
    for (cudaStream_t stream = emu_streams; stream; stream = stream->next) {
        if (stream->gpu != gpu) continue;
        stream->visitors++;
        run_until(stream, end_of_queue(stream));
        leave(stream);
    }
}

static void *run_collectives(void *argument) {
    cudaStream_t stream = argument;
    emu_lock();
    while (stream->finished < stream->due) run_until(stream, stream->due);
    stream->has_runner = false;
    leave(stream);
    emu_unlock(cudaSuccess);
    return NULL;
}

/* Has a thread of its own run all that is queued now. */
static cudaError_t start_runner(cudaStream_t stream) {
    stream->due = end_of_queue(stream);
    if (stream->has_runner) return cudaSuccess;
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_collectives, stream) != 0) return cudaErrorMemoryAllocation;
    pthread_detach(thread);
    stream->has_runner = true;
    stream->visitors++;
    return cudaSuccess;
}

static cudaError_t add_task(cudaStream_t stream, emu_task *task) {
    cudaError_t error = stream->capture_spoiled ? cudaErrorStreamCaptureInvalidated : stream->error;
    if (!error && !emu_list_add(stream->capture ? stream->capture : &stream->queue, task))
        error = cudaErrorMemoryAllocation;
    if (!error && task->collectives && !stream->capture) error = start_runner(stream);
    free_if_unused(task);
    return error;
}

bool emu_is_full(cudaStream_t stream) { return stream->queue.count >= MAX_QUEUED; }

cudaError_t emu_submit(cudaStream_t stream, emu_task *task) {
    cudaError_t error = add_task(stream, task);
    return !error && emu_is_full(stream) ? run_until(stream, stream->finished + MAX_QUEUED / 2) : error;
}

static emu_task *new_call(emu_call *call, const void *params, size_t bytes) {
    emu_task *task = calloc(1, sizeof *task + bytes);
    if (!task) return NULL;
    task->call = call;
    memcpy(task->params, params, bytes);
    return task;
}

cudaError_t emu_submit_call(emu_call *call, const void *params, size_t bytes, cudaStream_t stream) {
    emu_task *task = new_call(call, params, bytes);
    return task ? emu_submit(stream, task) : cudaErrorMemoryAllocation;
}

cudaError_t emu_submit_collective(emu_call *call, const void *params, size_t bytes, size_t *count,
                                  cudaStream_t stream) {
    emu_task *task = new_call(call, params, bytes);
    if (!task) return cudaErrorMemoryAllocation;
    task->collectives = count;
    ++*count;
    return add_task(stream, task);
}

static cudaError_t check_launch(const emu_launch *l, cudaStream_t stream) {
    if (!stream) return emu_error("kernel %s: launched on the default stream", l->name);
    emu_index grid = l->grid;
    if (grid.x - 1 >= INT32_MAX || grid.y - 1 >= 65535 || grid.z - 1 >= 65535)
        return emu_error("kernel %s: a GPU takes no grid of (%u, %u, %u) blocks", l->name, grid.x, grid.y, grid.z);
    if (l->threads < 1 || l->threads > EMU_MAX_THREADS)
        return emu_error("kernel %s: a GPU takes no block of %d threads", l->name, l->threads);
    size_t most = (size_t)stream->history.settings.shared_kib << 10;
    if (l->shared_bytes > most)
        return emu_error("kernel %s: asks for %zu bytes of shared memory, of %zu", l->name, l->shared_bytes, most);
    return cudaSuccess;
}

cudaError_t emu_enqueue_launch(const emu_launch *launch, cudaStream_t stream) {
    emu_lock();
    cudaError_t error = emu_take_launcher_error();
    if (!error) error = check_launch(launch, stream);
    if (error) return emu_unlock(error);
    emu_task *task = calloc(1, sizeof *task + launch->params_bytes);
    if (!task) return emu_unlock(cudaErrorMemoryAllocation);
    (void)snprintf(task->name, sizeof task->name, "%s", launch->name);
    task->launch = *launch;
    task->launch.name = task->name;
    task->launch.params = memcpy(task->params, launch->params, launch->params_bytes);
    return emu_unlock(emu_submit(stream, task));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    static uint64_t last_id;
    (void)flags;
    emu_lock();
    emu_settings settings;
    cudaError_t error = emu_read_settings(&settings);
    if (error) return emu_unlock(error);
    *stream = malloc(sizeof **stream);
    if (!*stream) return emu_unlock(cudaErrorMemoryAllocation);
    emu_history history = {.settings = settings, .random = (uint64_t)settings.seed * 0x9e3779b97f4a7c15u};
    **stream = (struct emu_stream){.next = emu_streams, .id = ++last_id, .gpu = emu_current_gpu(), .history = history};
    emu_streams = *stream;
    return emu_unlock(cudaSuccess);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    emu_lock();
    return emu_unlock(emu_finish(stream));
}

/* A query counts as a wait, unless a collective is in the way. It then sleeps a little, since its caller spins. */
static cudaError_t query(cudaStream_t stream, uint64_t position) {
    if (stream->finished >= position || stream->finished >= stream->due) return run_until(stream, position);
    emu_unlock(cudaSuccess);
    emu_nap();
    emu_lock();
    return cudaErrorNotReady;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    emu_lock();
    return emu_unlock(!stream || stream->capture ? emu_finish(stream) : query(stream, end_of_queue(stream)));
}

/* Returns the pointer to a stream in the list of all, or the NULL at its end. */
static cudaStream_t *link_to(cudaStream_t stream) {
    cudaStream_t *link = &emu_streams;
    while (*link && *link != stream) link = &(*link)->next;
    return link;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    emu_lock();
    if (!*link_to(stream)) return emu_unlock(cudaErrorInvalidValue);
    run_until(stream, end_of_queue(stream));
    while (stream->visitors > 0) emu_wait();
    *link_to(stream) = stream->next;
    emu_unlock(cudaSuccess);
    if (stream->capture) cudaGraphDestroy(stream->capture);
    free(stream->queue.tasks);
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    (void)flags;
    emu_lock();
    *event = calloc(1, sizeof **event);
    return emu_unlock(*event ? cudaSuccess : cudaErrorMemoryAllocation);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    emu_lock();
    if (!event || !stream) return emu_unlock(cudaErrorInvalidValue);
    if (stream->capture)
        return emu_unlock(emu_error("cudaEventRecord during a capture: the host could not wait on it"));
    *event = (struct emu_event){.stream_id = stream->id, .position = end_of_queue(stream)};
    return emu_unlock(stream->error);
}

static cudaError_t reach_event(cudaEvent_t event, cudaError_t (*reach)(cudaStream_t, uint64_t position)) {
    emu_lock();
    if (!event) return emu_unlock(cudaErrorInvalidValue);
    cudaStream_t stream = emu_streams;
    while (stream && stream->id != event->stream_id) stream = stream->next;
    return emu_unlock(stream ? reach(stream, event->position) : cudaSuccess);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) { return reach_event(event, run_until); }

cudaError_t cudaEventQuery(cudaEvent_t event) { return reach_event(event, query); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    emu_lock();
    cudaError_t error = event ? cudaSuccess : cudaErrorInvalidValue;
    free(event);
    return emu_unlock(error);
}
