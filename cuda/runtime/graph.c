/* Recording ops as a CUDA graph, and replaying it. */
#include <stdlib.h>
#include <string.h>

#include "platform.h"
#include "runtime.h"

enum { MAX_TIMED_KERNELS = 1 << 14 };

typedef struct {
    void *items;
    size_t count, capacity;
} list;

typedef struct {
    uint64_t id;
    wrt_kind kind;
} use;

struct wrt_graph {
    wrt_object object; /* in a timed graph, its memory holds a start time for each kernel */
    const void *thread;
    cudaGraphExec_t exec;
    list uses, guards, names;
    uint64_t closes;  /* the device's count when the uses were last seen open */
    uint64_t *starts; /* the host's copy of the times */
    bool replayed, starts_fresh;
};

static WRT_THREAD_LOCAL char this_thread;

static void append(wrt_call *call, list *l, const void *item, size_t size) {
    if (l->count == l->capacity) {
        size_t capacity = 2 * l->capacity + 64;
        void *items = wrt_host_allocate(call, capacity * size);
        if (!items) return;
        if (l->count) memcpy(items, l->items, l->count * size);
        free(l->items);
        l->items = items;
        l->capacity = capacity;
    }
    memcpy((uint8_t *)l->items + l->count++ * size, item, size);
}

bool wrt_recording_here(const wrt_context *context) { return context->recording->thread == &this_thread; }

void wrt_record_use(wrt_call *call, const wrt_object *object) {
    append(call, &call->context->recording->uses, &(use){object->id, object->kind}, sizeof(use));
}

void wrt_record_guard(wrt_call *call, const wrt_guard *guard) {
    append(call, &call->context->recording->guards, guard, sizeof *guard);
}

uint64_t *wrt_note_launch(wrt_call *call, const char *kernel) {
    wrt_graph *graph = call->context->recording;
    if (!graph) call->context->stats.launches++;
    if (!graph || !graph->starts ||
        !WRT_REQUIRE(call, graph->names.count < MAX_TIMED_KERNELS, "a timed graph holds at most %d kernels",
                     MAX_TIMED_KERNELS))
        return NULL;
    append(call, &graph->names, (const void *)&kernel, sizeof kernel);
    return (uint64_t *)graph->object.memory.data + graph->names.count - 1;
}

void wrt_mark(wrt_call *call, const char *name) {
    if (wrt_ok(call) && call->context->recording && call->context->recording->starts) wrt_launch_nothing(call, name);
}

static void release_graph(wrt_object *object) {
    wrt_graph *graph = (wrt_graph *)object;
    if (graph->exec) (void)cudaGraphExecDestroy(graph->exec);
    free(graph->uses.items);
    free(graph->guards.items);
    free(graph->names.items);
    free(graph->starts);
}

WEFT_API weft_status weft_graph_begin(weft_device device, uint32_t flags) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    (void)WRT_REQUIRE(&call, (flags & ~WEFT_GRAPH_TIMED) == 0, "flags is %u; want 0 or WEFT_GRAPH_TIMED", flags);
    wrt_graph *graph = wrt_object_new(&call, WRT_GRAPH, sizeof *graph);
    if (!graph) return wrt_end(&call);
    call.context->graph_count++;
    graph->object.release = release_graph;
    graph->thread = &this_thread;
    graph->closes = call.context->closes;
    if (flags & WEFT_GRAPH_TIMED && wrt_allocate(&call, &graph->object.memory, MAX_TIMED_KERNELS * sizeof(uint64_t)))
        graph->starts = wrt_host_allocate(&call, graph->object.memory.bytes);
    /* wrt_begin keeps unsafe calls off this stream. A stricter mode would bar this thread from other devices too. */
    if (WRT_CUDA(&call, cudaStreamBeginCapture(call.context->stream, cudaStreamCaptureModeRelaxed)))
        call.context->recording = graph;
    return wrt_publish(&call, graph, NULL);
}

void wrt_abandon_recording(wrt_context *context) {
    wrt_graph *graph = context->recording;
    if (!graph) return;
    context->recording = NULL;
    cudaGraph_t captured = NULL;
    if (cudaStreamEndCapture(context->stream, &captured) == cudaSuccess) (void)cudaGraphDestroy(captured);
    (void)cudaGetLastError();
    wrt_destroy(context, &graph->object);
}

WEFT_API weft_status weft_graph_end(weft_device device, weft_graph *graph) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    if (graph) graph->id = 0;
    if (!WRT_REQUIRE(&call, call.context->recording, "device is not recording")) return wrt_end(&call);
    wrt_mark(&call, "end");
    if (!graph || !wrt_ok(&call)) {
        wrt_abandon_recording(call.context);
        return wrt_end(&call);
    }
    wrt_graph *recorded = call.context->recording;
    call.context->recording = NULL;
    cudaGraph_t captured = NULL;
    if (WRT_CUDA(&call, cudaStreamEndCapture(call.context->stream, &captured))) {
        wrt_cuda_result(&call, cudaGraphInstantiate(&recorded->exec, captured, 0));
        (void)cudaGraphDestroy(captured);
    }
    return wrt_publish(&call, recorded, &graph->id);
}

static bool still_valid(wrt_call *call, wrt_graph *graph) {
    const use *uses = graph->uses.items;
    for (size_t i = 0; graph->closes != call->context->closes && i < graph->uses.count; i++)
        if (!wrt_find(call, uses[i].kind, "an argument of one of graph's ops", uses[i].id)) return false;
    graph->closes = call->context->closes;
    const wrt_guard *guards = graph->guards.items;
    for (size_t i = 0; i < graph->guards.count; i++)
        if (!wrt_guard_run(call, &guards[i])) return false;
    return true;
}

WEFT_API weft_status weft_graph_replay(weft_device device, weft_graph graph) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_graph *g = wrt_find(&call, WRT_GRAPH, "graph", graph.id);
    if (g && still_valid(&call, g) && WRT_CUDA(&call, cudaGraphLaunch(g->exec, call.context->stream))) {
        call.context->stats.replays++;
        g->replayed = true;
        g->starts_fresh = false;
    }
    return wrt_end(&call);
}

WEFT_API weft_status weft_graph_timing(weft_device device, weft_graph graph, int32_t index, const char **name,
                                       int64_t *nanoseconds) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_graph *g = wrt_find(&call, WRT_GRAPH, "graph", graph.id);
    if (!g || !WRT_REQUIRE(&call, name, "name is NULL") || !WRT_REQUIRE(&call, nanoseconds, "nanoseconds is NULL") ||
        !WRT_REQUIRE(&call, index >= 0, "index is %d", index) ||
        !WRT_REQUIRE(&call, g->starts, "graph was recorded without WEFT_GRAPH_TIMED") ||
        !WRT_REQUIRE(&call, g->replayed, "graph has not been replayed"))
        return wrt_end(&call);
    if (!g->starts_fresh)
        g->starts_fresh =
            WRT_CUDA(&call, cudaMemcpyAsync(g->starts, g->object.memory.data, g->names.count * sizeof *g->starts,
                                            cudaMemcpyDeviceToHost, call.context->stream)) &&
            WRT_CUDA(&call, cudaStreamSynchronize(call.context->stream));
    bool exists = wrt_ok(&call) && (size_t)index + 1 < g->names.count; /* the last start is the end mark's */
    *name = exists ? ((const char **)g->names.items)[index] : NULL;
    *nanoseconds = exists ? (int64_t)(g->starts[index + 1] - g->starts[index]) : 0;
    return wrt_end(&call);
}

WEFT_API weft_status weft_graph_close(weft_device device, weft_graph graph) {
    return wrt_close(__func__, device, WRT_GRAPH, "graph", graph.id);
}
