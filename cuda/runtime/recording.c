#include "recording.h"

#include <stdlib.h>
#include <string.h>

#include "memory.h"
#include "platform.h"

/* Each thread has its own, so the address tells threads apart. */
static WRT_THREAD_LOCAL char this_thread;

static bool grow(wrt_call *call, wrt_list *list, size_t item_size) {
    size_t capacity = 2 * list->capacity + 64;
    void *items = wrt_host_allocate(call, capacity * item_size);
    if (!items) return false;
    if (list->count > 0) memcpy(items, list->items, list->count * item_size);
    free(list->items);
    list->items = items;
    list->capacity = capacity;
    return true;
}

void wrt_list_append(wrt_call *call, wrt_list *list, const void *item, size_t item_size) {
    if (list->count == list->capacity && !grow(call, list, item_size)) return;
    memcpy((uint8_t *)list->items + list->count * item_size, item, item_size);
    list->count++;
}

void wrt_recording_claim(wrt_recording *recording) { recording->thread = &this_thread; }

bool wrt_recording_is_ours(const wrt_recording *recording) { return recording->thread == &this_thread; }

void wrt_recording_free(wrt_recording *recording) {
    free(recording->uses.items);
    free(recording->guards.items);
    free(recording->kernel_names.items);
}

uint64_t *wrt_note_launch(wrt_call *call, const char *kernel) {
    wrt_recording *recording = call->context->recording;
    if (!recording) {
        call->context->stats.launches++;
        return NULL;
    }
    if (!recording->stamps) return NULL;
    size_t index = recording->kernel_names.count;
    if (!WRT_REQUIRE(call, index < WRT_MAX_TIMED_KERNELS, "a timed graph holds at most %d kernels",
                     WRT_MAX_TIMED_KERNELS))
        return NULL;
    wrt_list_append(call, &recording->kernel_names, (const void *)&kernel, sizeof kernel);
    return &recording->stamps[index];
}
