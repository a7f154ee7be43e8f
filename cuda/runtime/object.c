/* Handles. An id holds, from the top, 20 bits of its device's id, 24 of its slot's generation and 20 of the slot. */
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

enum { SLOT_BITS = 20, GENERATION_BITS = 24, MAX_SLOTS = 1 << SLOT_BITS, LAST_GENERATION = (1 << GENERATION_BITS) - 1 };

static const char *const kind_names[] = {"tensor", "readback", "weight", "cache", "batch", "graph"};

static uint64_t make_id(const wrt_context *context, uint32_t generation, size_t slot) {
    return (context->id << GENERATION_BITS | generation) << SLOT_BITS | slot;
}

static wrt_slot *free_slot(wrt_call *call) {
    wrt_context *context = call->context;
    size_t count = context->slot_count;
    for (size_t i = 0; i < count; i++)
        if (!context->slots[i].object && context->slots[i].generation < LAST_GENERATION) return &context->slots[i];
    if (count == MAX_SLOTS) wrt_fail(call, WEFT_ERROR_OUT_OF_MEMORY, "out of handles: %d are open", MAX_SLOTS);
    size_t grown = count ? 2 * count : 64;
    wrt_slot *slots = wrt_host_allocate(call, grown * sizeof *slots);
    if (!slots) return NULL;
    if (count) memcpy(slots, context->slots, count * sizeof *slots);
    free(context->slots);
    context->slots = slots;
    context->slot_count = grown;
    return &slots[count];
}

void *wrt_object_new(wrt_call *call, wrt_kind kind, size_t size) {
    wrt_slot *slot = wrt_ok(call) ? free_slot(call) : NULL;
    wrt_object *object = slot ? wrt_host_allocate(call, size) : NULL;
    if (!object) return NULL;
    object->id = make_id(call->context, ++slot->generation, (size_t)(slot - call->context->slots));
    object->kind = kind;
    return slot->object = object;
}

/* Kernels may read weights and batches before they wait for their inputs, and nothing else. */
static void note_early_reads(const wrt_object *object) {
#ifdef WEFT_EMULATOR
    if (object->kind == WRT_WEIGHT || object->kind == WRT_BATCH) emuMarkSettled(object->memory.data);
#endif
    (void)object;
}

weft_status wrt_publish(wrt_call *call, void *object, uint64_t *id) {
    if (object) note_early_reads(object);
    if (object && !wrt_ok(call)) wrt_destroy(call->context, object);
    if (id) *id = object && wrt_ok(call) ? ((wrt_object *)object)->id : 0;
    return wrt_end(call);
}

void *wrt_find(wrt_call *call, wrt_kind kind, const char *argument, uint64_t id) {
    size_t index = id % MAX_SLOTS;
    uint32_t generation = (id >> SLOT_BITS) & LAST_GENERATION;
    if (!WRT_REQUIRE(call, id != 0, "%s is missing", argument) ||
        !WRT_REQUIRE(call, id == make_id(call->context, generation, index), "%s belongs to another device", argument) ||
        !WRT_REQUIRE(call, index < call->context->slot_count && generation <= call->context->slots[index].generation,
                     "%s is not a handle", argument))
        return NULL;
    wrt_object *object = call->context->slots[index].object;
    if (!object || object->id != id) {
        wrt_fail(call, WEFT_ERROR_CLOSED, "%s is closed", argument);
        return NULL;
    }
    if (WRT_REQUIRE(call, object->kind == kind, "%s is a %s, not a %s", argument, kind_names[object->kind],
                    kind_names[kind]) &&
        call->context->recording)
        wrt_record_use(call, object);
    return wrt_ok(call) ? object : NULL;
}

void wrt_destroy(wrt_context *context, wrt_object *object) {
    context->slots[object->id % MAX_SLOTS].object = NULL;
    context->closes++;
    (void)cudaStreamSynchronize(context->stream); /* queued work may still use it */
    wrt_free(context, &object->memory);
    if (object->release) object->release(object);
    if (object->kind == WRT_GRAPH && --context->graph_count == 0) wrt_free_graph_scratch(context);
    free(object);
}

weft_status wrt_close(const char *name, weft_device device, wrt_kind kind, const char *argument, uint64_t id) {
    wrt_call call = wrt_begin(name, device, WRT_NOT_OP);
    wrt_object *object = wrt_find(&call, kind, argument, id);
    if (object) wrt_destroy(call.context, object);
    return wrt_end(&call);
}
