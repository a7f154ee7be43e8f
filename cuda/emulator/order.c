/* Fences, and the atomics that publish what lies before them.
 *
 * A write reaches another block in five steps, in this order: the write, a __threadfence(), an atomic; and in the other
 * block an atomic, and a __threadfence() before the read. Two steps of one block are in order if one thread takes both,
 * or if a barrier lies between them. */
#include "machine.h"

#include <stdlib.h>

/* For each block of the running kernel, NULL or the time before which each thread's writes are published. */
static uint32_t **published;
static size_t block_count;

bool emu_order_begin_kernel(size_t blocks) {
    for (size_t i = 0; i < block_count; i++) free(published[i]);
    free((void *)published);
    published = (uint32_t **)calloc(blocks, sizeof *published);
    block_count = published ? blocks : 0;
    return published;
}

static void raise_to(uint32_t *time, uint32_t least) { *time = emu_later(*time, least); }

static uint32_t advance(emu_thread *self) {
    raise_to(&emu_block.time, ++self->time);
    return self->time;
}

void emu_tell_past(emu_thread *self, emu_past **past) {
    emu_learn(past, self->past);
    uint32_t *times = emu_edit_past(past) + EMU_MAX_BARRIERS;
    unsigned first = self->index - emu_lane(self);
    EMU_EACH(lane, self->warp->present & ~emu_lane_bit(self)) {
        raise_to(&times[first + lane], emu_horizon(self, first + lane));
    }
    self->last_barrier = advance(self);
    times[self->index] = self->time;
}

static void note_fence(emu_fences *fences, emu_thread *self) {
    if (fences->latest.time < self->last_barrier) {
        emu_share_past(&fences->before_barrier.past, NULL);
        fences->before_barrier = fences->latest;
        fences->latest.past = NULL;
    }
    fences->latest.time = advance(self);
    fences->latest.warp_synced = self->warp->synced;
    fences->latest.block_synced = emu_block.synced;
    emu_share_past(&fences->latest.past, self->past);
}

/* The last of a thread's fences that lies before that time. */
static const emu_fence_time *last_fence(const emu_fences *fences, uint32_t horizon) {
    static const emu_fence_time none;
    if (fences->latest.time < horizon) return &fences->latest;
    return fences->before_barrier.time < horizon ? &fences->before_barrier : &none;
}

void emu_fence(void) {
    emu_thread *self = emu_self;
    note_fence(&self->fences, self);
    emu_block.fenced = true;
    if (emu_knows(self, EMU_SAW_ATOMIC)) self->knows |= EMU_ACQUIRED;
}

void emu_publish(emu_thread *self, size_t block) {
    self->knows |= EMU_SAW_ATOMIC;
    if (!emu_block.fenced) return;
    unsigned threads = (unsigned)emu_block.launch->threads;
    if (!published[block]) published[block] = calloc(threads, sizeof **published);
    uint32_t *times = published[block], whole_block = 0, whole_warp[EMU_MAX_WARPS] = {0};
    if (!times) emu_fault("the host is out of memory");
    /* A fence covers its own thread's writes, and those that a barrier had put before it. */
    emu_past *past = NULL;
    for (unsigned i = 0; i < threads; i++) {
        const emu_fence_time *fence = last_fence(&emu_block.threads[i].fences, emu_horizon(self, i));
        raise_to(&times[i], fence->time);
        raise_to(&whole_warp[i / EMU_LANES], fence->warp_synced);
        raise_to(&whole_block, fence->block_synced);
        emu_learn(&past, fence->past);
    }
    for (unsigned i = 0; i < threads; i++) {
        raise_to(&times[i], whole_warp[i / EMU_LANES]);
        raise_to(&times[i], whole_block);
        if (past) raise_to(&times[i], past->entries[EMU_MAX_BARRIERS + i]);
    }
    emu_share_past(&past, NULL);
}

bool emu_is_published(size_t block, unsigned thread, uint32_t time) {
    return published[block] && time < published[block][thread];
}

void emu_proxy_fence(void) { note_fence(&emu_self->proxy_fences, emu_self); }

bool emu_is_proxy_fenced(const emu_thread *self, unsigned thread, uint32_t time) {
    uint32_t horizon = self ? emu_horizon(self, thread) : emu_block.synced;
    return time < last_fence(&emu_block.threads[thread].proxy_fences, horizon)->time;
}
