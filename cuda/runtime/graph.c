#include "graph.h"

#include <stdlib.h>

#include "call.h"
#include "guard.h"
#include "memory.h"
#include "object.h"
#include "results.h"
#include "probe.h"
#include "recording.h"
#include "scratch.h"

typedef struct {
    wrt_object object; /* in a timed graph, its memory is recording.stamps */
    wrt_context *context;
    wrt_recording recording;
    cudaGraphExec_t executable;
    uint64_t closes_seen; /* context->closes, when all that the graph uses was last known to be open */
    bool replayed;

    uint64_t *host_stamps; /* in a timed graph, a copy of recording.stamps */
    bool host_stamps_fresh;
} wrt_graph;

static wrt_graph *graph_of(wrt_recording *recording) {
    return (wrt_graph *)((uint8_t *)recording - offsetof(wrt_graph, recording));
}

static void release_graph(wrt_object *object) {
    wrt_graph *graph = (wrt_graph *)object;
    if (graph->executable) (void)cudaGraphExecDestroy(graph->executable);
    wrt_recording_free(&graph->recording);
    free(graph->host_stamps);
    graph->context->graph_count--;
    wrt_free_graph_scratch(graph->context);
}

WEFT_API weft_status weft_graph_close(weft_device device, weft_graph graph) {
    return wrt_close(__func__, device, WRT_GRAPH, "graph", graph.id);
}

/* ---- Recording ---- */

static void allocate_stamps(wrt_call *call, wrt_graph *graph) {
    size_t bytes = WRT_MAX_TIMED_KERNELS * sizeof(uint64_t);
    wrt_allocate(call, &graph->object.memory, (double)bytes);
    graph->recording.stamps = graph->object.memory.data;
    graph->host_stamps = wrt_host_allocate(call, bytes);
}

WEFT_API weft_status weft_graph_begin(weft_device device, uint32_t flags) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    (void)WRT_REQUIRE(&call, (flags & ~WEFT_GRAPH_TIMED) == 0, "flags is %u; want 0 or WEFT_GRAPH_TIMED", flags);
    wrt_graph *graph = wrt_object_new(&call, WRT_GRAPH, sizeof *graph);
    if (!graph) return wrt_end(&call);

    wrt_context *context = call.context;
    context->graph_count++;
    graph->object.release = release_graph;
    graph->context = context;
    graph->closes_seen = context->closes;
    wrt_recording_claim(&graph->recording);
    if (flags & WEFT_GRAPH_TIMED) allocate_stamps(&call, graph);

    /* A stricter mode would forbid this thread to allocate, even on another device. It is not needed, since wrt_begin
     * refuses the calls that would disturb this stream. */
    if (WRT_CUDA(&call, cudaStreamBeginCapture(context->stream, cudaStreamCaptureModeRelaxed)))
        context->recording = &graph->recording;
    return wrt_publish(&call, graph, NULL); /* the caller gets the handle from weft_graph_end */
}

void wrt_mark(wrt_call *call, const char *name) {
    if (!wrt_ok(call)) return;
    const wrt_recording *recording = call->context->recording;
    if (recording && recording->stamps) wrt_launch_nothing(call, name);
}

void wrt_abandon_recording(wrt_context *context) {
    if (!context->recording) return;
    wrt_graph *graph = graph_of(context->recording);
    context->recording = NULL;
    cudaGraph_t captured = NULL;
    if (cudaStreamEndCapture(context->stream, &captured) == cudaSuccess) (void)cudaGraphDestroy(captured);
    (void)cudaGetLastError();
    wrt_destroy(context, &graph->object);
}

/* Ends the capture, and returns its graph even if that could not be made ready to launch. */
static wrt_graph *finish_recording(wrt_call *call) {
    wrt_graph *graph = graph_of(call->context->recording);
    call->context->recording = NULL;
    cudaGraph_t captured = NULL;
    if (WRT_CUDA(call, cudaStreamEndCapture(call->context->stream, &captured))) {
        (void)WRT_CUDA(call, cudaGraphInstantiate(&graph->executable, captured, 0));
        (void)cudaGraphDestroy(captured);
    }
    return graph;
}

WEFT_API weft_status weft_graph_end(weft_device device, weft_graph *graph) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    if (graph) graph->id = 0;
    if (!WRT_REQUIRE(&call, call.context->recording, "device is not recording")) return wrt_end(&call);
    wrt_mark(&call, "end"); /* its start is the end of the last kernel */
    if (!graph || !wrt_ok(&call)) {
        wrt_abandon_recording(call.context);
        return wrt_end(&call);
    }
    wrt_graph *recorded = finish_recording(&call);
    return wrt_publish(&call, recorded, &graph->id);
}

/* ---- Replay ---- */

/* Requires that every object which the graph uses is still open. It looks only if the device has closed some object
 * since the last check. */
static void check_uses(wrt_call *call, wrt_graph *graph) {
    if (graph->closes_seen == call->context->closes) return;
    const wrt_use *uses = graph->recording.uses.items;
    for (size_t i = 0; i < graph->recording.uses.count; i++) {
        if (!wrt_find(call, uses[i].kind, "an argument of one of graph's ops", uses[i].id)) return;
    }
    graph->closes_seen = call->context->closes;
}

static void replay(wrt_call *call, wrt_graph *graph) {
    check_uses(call, graph);
    wrt_run_guards(call, &graph->recording);
    if (!WRT_CUDA(call, cudaGraphLaunch(graph->executable, call->context->stream))) return;
    call->context->stats.replays++;
    graph->replayed = true;
    graph->host_stamps_fresh = false;
}

WEFT_API weft_status weft_graph_replay(weft_device device, weft_graph graph) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_graph *found = wrt_find(&call, WRT_GRAPH, "graph", graph.id);
    if (found) replay(&call, found);
    return wrt_end(&call);
}

/* ---- Timing ---- */

static void fetch_stamps(wrt_call *call, wrt_graph *graph) {
    if (graph->host_stamps_fresh) return;
    cudaStream_t stream = call->context->stream;
    size_t bytes = graph->recording.kernel_names.count * sizeof *graph->host_stamps;
    wrt_await_collectives(call);
    (void)WRT_CUDA(call,
                   cudaMemcpyAsync(graph->host_stamps, graph->recording.stamps, bytes, cudaMemcpyDeviceToHost, stream));
    graph->host_stamps_fresh = wrt_await_results(call);
}

/* A kernel is charged the time from its start to the start of the next. */
static void read_timing(wrt_call *call, wrt_graph *graph, int32_t index, const char **name, int64_t *nanoseconds) {
    if (!WRT_REQUIRE(call, name, "name is NULL")) return;
    if (!WRT_REQUIRE(call, nanoseconds, "nanoseconds is NULL")) return;
    if (!WRT_REQUIRE(call, index >= 0, "index is %d", index)) return;
    if (!WRT_REQUIRE(call, graph->host_stamps, "graph was recorded without WEFT_GRAPH_TIMED")) return;
    if (!WRT_REQUIRE(call, graph->replayed, "graph has not been replayed")) return;
    *name = NULL;
    *nanoseconds = 0;
    fetch_stamps(call, graph);

    const char *const *names = graph->recording.kernel_names.items;
    size_t kernel_count = graph->recording.kernel_names.count - 1; /* without the mark of the end */
    if (!wrt_ok(call) || (size_t)index >= kernel_count) return;
    *name = names[index];
    *nanoseconds = (int64_t)(graph->host_stamps[index + 1] - graph->host_stamps[index]);
}

WEFT_API weft_status weft_graph_timing(weft_device device, weft_graph graph, int32_t index, const char **name,
                                       int64_t *nanoseconds) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_graph *found = wrt_find(&call, WRT_GRAPH, "graph", graph.id);
    if (found) read_timing(&call, found, index, name, nanoseconds);
    return wrt_end(&call);
}
