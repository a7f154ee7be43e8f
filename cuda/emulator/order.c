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

static void raise_to(uint32_t *time, uint32_t least) { *time = *time > least ? *time : least; }

uint32_t emu_horizon(const emu_thread *self, unsigned other) {
    if (other == self->index) return UINT32_MAX;
    uint32_t horizon = emu_block.synced;
    if (other / EMU_LANES == self->index / EMU_LANES) {
        raise_to(&horizon, self->warp->synced);
        raise_to(&horizon, self->warp->seen[emu_lane(self)][other % EMU_LANES]);
    }
    return horizon;
}

static void note_fence(emu_fences *fences, const emu_thread *self) {
    if (fences->latest.time < emu_block.synced) fences->before_barrier = fences->latest;
    emu_block.time++;
    fences->latest = (emu_fence_time){
        .time = emu_block.time,
        .warp_synced = self->warp->synced,
        .block_synced = emu_block.synced,
    };
}

/* The last of another thread's fences that comes before what this thread does now. */
static emu_fence_time last_fence(const emu_fences *fences, const emu_thread *self, unsigned other) {
    return fences->latest.time < emu_horizon(self, other) ? fences->latest : fences->before_barrier;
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
    uint32_t *times = published[block], whole_block = 0, whole_warp[EMU_MAX_THREADS / EMU_LANES] = {0};
    if (!times) emu_fault("the host is out of memory");
    /* A fence covers its own thread's writes, and those that a barrier had put before it. */
    for (unsigned i = 0; i < threads; i++) {
        emu_fence_time fence = last_fence(&emu_block.threads[i].fences, self, i);
        raise_to(&times[i], fence.time);
        raise_to(&whole_warp[i / EMU_LANES], fence.warp_synced);
        raise_to(&whole_block, fence.block_synced);
    }
    for (unsigned i = 0; i < threads; i++) {
        raise_to(&times[i], whole_warp[i / EMU_LANES]);
        raise_to(&times[i], whole_block);
    }
}

bool emu_is_published(size_t block, unsigned thread, uint32_t time) {
    return published[block] && time < published[block][thread];
}

void emu_proxy_fence(void) { note_fence(&emu_self->proxy_fences, emu_self); }

bool emu_is_proxy_fenced(unsigned thread, uint32_t time) {
    /* All four warps of a wgmma read, so nothing less than a __syncthreads() carries the fence to them. */
    const emu_fences *fences = &emu_block.threads[thread].proxy_fences;
    return time < (fences->latest.time < emu_block.synced ? fences->latest : fences->before_barrier).time;
}
