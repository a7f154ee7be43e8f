#include "group.h"

#include "call.h"
#include "memory.h"
#include "numbers.h"
#include "scratch.h"

/* The floats of the largest collective that a join runs. The emulator's stand-in has one algorithm for all sizes. */
#ifdef WEFT_EMULATOR
enum { WARM_UP_FLOATS = WEFT_MAX_RANKS };
#else
enum { WARM_UP_FLOATS = 8 << 20 };
#endif

WEFT_API weft_status weft_group_id_new(weft_group_id *id) {
    wrt_call call = {.name = __func__, .status = WEFT_OK};
    if (WRT_REQUIRE(&call, id, "id is NULL")) wrt_new_group_id(&call, id);
    return call.status;
}

static void release_group(wrt_object *object) {
    wrt_group *group = (wrt_group *)object;
    wrt_context *context = group->context;
    wrt_peers_close(group->peers);
    if (group->ranks == 1) return;
    context->shared_groups--;
    if (context->graph_count == 0) wrt_await_disconnection(context);
    wrt_free_graph_scratch(context);
}

WEFT_API weft_status weft_group_new(weft_device device, int32_t rank, int32_t ranks, weft_group *group) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    (void)WRT_REQUIRE(&call, group, "group is NULL");
    wrt_check_count(&call, "ranks", ranks, WEFT_MAX_RANKS);
    (void)WRT_REQUIRE(&call, rank >= 0 && rank < ranks, "rank is %d; want 0 to %d", rank, ranks - 1);
    wrt_group *made = wrt_object_new(&call, WRT_GROUP, sizeof *made);
    if (made) made->peers = wrt_peers_new(&call, made->object.id);
    if (made && made->peers) {
        made->object.release = release_group;
        made->context = call.context;
        made->rank = rank;
        made->ranks = ranks;
        if (ranks > 1) call.context->shared_groups++;
    }
    return wrt_publish(&call, made, group ? &group->id : NULL);
}

/* NCCL picks an algorithm by the size of a collective, and makes each one's connections and buffers when it is first
 * used. That should be over before a graph is recorded, or the caller measures the free memory. */
static void warm_up(wrt_call *call, const wrt_group *group) {
    wrt_memory space = {.bytes = WARM_UP_FLOATS * sizeof(float)};
    space.data = wrt_scratch(call, space.bytes);
    wrt_zero(call, space);
    float *values = space.data;
    for (int64_t count = WARM_UP_FLOATS; wrt_ok(call) && count > 0; count /= 8) {
        int64_t share = wrt_max(count / group->ranks, 1);
        wrt_peers_exchange(call, group->peers, WRT_ALL_REDUCE, values, values, count);
        wrt_peers_exchange(call, group->peers, WRT_ALL_GATHER, values, values + group->rank * share, share);
        wrt_peers_exchange(call, group->peers, WRT_BROADCAST, values, values, count);
    }
    (void)WRT_CUDA(call, cudaStreamSynchronize(call->context->stream));
}

static void join(wrt_call *call, wrt_group *group, const weft_group_id *id) {
    if (!WRT_REQUIRE(call, !group->joined, "group is joined already")) return;
    if (!WRT_REQUIRE(call, id || group->ranks == 1, "id is NULL")) return;
    if (group->ranks > 1 && wrt_peers_connect(call, group->peers, id, group->rank, group->ranks)) warm_up(call, group);
    group->joined = wrt_check_not_aborted(call, group->peers);
    if (!group->joined) wrt_abort_group(call->context->id, group->object.id);
}

WEFT_API weft_status weft_group_join(weft_device device, weft_group group, const weft_group_id *id) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_group *found = wrt_find(&call, WRT_GROUP, "group", group.id);
    if (found) join(&call, found, id);
    return wrt_end(&call);
}

WEFT_API weft_status weft_group_abort(weft_device device, weft_group group) {
    wrt_call call = {.name = __func__, .status = WEFT_OK};
    if (WRT_REQUIRE(&call, group.id != 0, "group is missing") && !wrt_abort_group(device.id, group.id))
        wrt_fail(&call, WEFT_ERROR_CLOSED, "group is closed, or is not a group of this device");
    return call.status;
}

WEFT_API weft_status weft_group_close(weft_device device, weft_group group) {
    wrt_abort_group(device.id, group.id); /* a thread that waits for a collective holds the device's lock */
    weft_status status = wrt_close(__func__, device, WRT_GROUP, "group", group.id);
    if (status == WEFT_OK) wrt_forget_group(device.id, group.id); /* a spoiled device has kept the object */
    return status;
}

const wrt_group *wrt_group_arg(wrt_call *call, weft_group handle) {
    const wrt_group *group = wrt_find(call, WRT_GROUP, "group", handle.id);
    if (!group || !wrt_check_not_aborted(call, group->peers)) return NULL;
    return WRT_REQUIRE(call, group->joined, "group has not been joined") ? group : NULL;
}
