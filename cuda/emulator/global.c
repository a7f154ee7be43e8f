/* Checks of global memory: its bounds, races between blocks, and the rules of dependent launch.
 *
 * Every block that runs gets the next serial number, and each 4 bytes of memory hold the serial of their last writer.
 * Comparing serials tells whether that was this block, another of this kernel, or a kernel that might still run. */
#include "machine.h"

#include <stdlib.h>
#include <string.h>

/* Marks a writer of only part of a word, whose other bytes may belong to another block. */
#define PARTLY 0x80000000u

static struct {
    uint32_t serial, first_serial, unfinished;
    bool waited, released_early;
    bool acquired; /* the running block has used an atomic, so it may know that another block is done */
    bool *fenced;  /* for each block so far, whether it called __threadfence() */
} kernel;

bool emu_global_begin_kernel(const emu_launch *launch, const emu_history *history, size_t blocks) {
    free(kernel.fenced);
    kernel.fenced = blocks < PARTLY - kernel.serial ? calloc(blocks, sizeof *kernel.fenced) : NULL;
    kernel.first_serial = kernel.serial + 1;
    kernel.unfinished = launch->overlap && history->unfinished ? history->unfinished : kernel.first_serial;
    kernel.waited = kernel.released_early = false;
    return kernel.fenced;
}

void emu_global_begin_block(void) {
    kernel.serial++;
    kernel.acquired = false;
}

cudaError_t emu_global_end_kernel(const emu_launch *launch, emu_history *history) {
    history->unfinished = kernel.released_early ? kernel.unfinished : kernel.first_serial;
    if (!launch->overlap || kernel.waited) return cudaSuccess;
    return emu_error("kernel %s: launched with overlap, it never calls dependency_wait(), so it could end before the "
                     "kernel ahead does",
                     launch->name);
}

void emu_dependency_wait(void) { emu_self->waited = kernel.waited = true; }
void emu_dependency_release(void) { kernel.released_early |= !emu_self->waited; }
void emu_fence(void) { kernel.fenced[kernel.serial - kernel.first_serial] = true; }

static emu_allocation *check_bounds(const void *p, size_t bytes, const char *verb) {
    emu_allocation *a = emu_find_allocation(p);
    if (!a)
        emu_fault("out of bounds: %s of %zu bytes at %p, which is %s", verb, bytes, p,
                  emu_in_arena(p) ? "freed or far from any allocation" : "not device memory");
    if (!emu_holds(a, p, bytes))
        emu_fault("out of bounds: %s of %zu bytes at byte %td of an allocation of %zu", verb, bytes,
                  (const uint8_t *)p - a->begin, a->bytes);
    return a;
}

static const char *conflict_with(uint32_t writer, const emu_thread *self, emu_access_kind kind) {
    uint32_t serial = writer & ~PARTLY;
    if (serial < kernel.unfinished) return NULL;
    if (serial < kernel.first_serial)
        return self->waited ? NULL : "missing dependency_wait(): a kernel that may still be running writes";
    if (kind == EMU_STREAM) return "load_streaming may give stale data: this kernel writes";
    if (serial == kernel.serial || writer & PARTLY) return NULL;
    if (!kernel.acquired) return "race between blocks: with no atomic to order them, another block writes";
    if (kind == EMU_READ && !kernel.fenced[serial - kernel.first_serial])
        return "race between blocks: with no __threadfence() after it, another block writes";
    return NULL;
}

void emu_check_global(emu_thread *self, const void *p, size_t bytes, emu_access_kind kind) {
    emu_allocation *a = check_bounds(p, bytes, emu_verb(kind));
    bool writes = kind == EMU_WRITE || kind == EMU_ATOMIC;
    if (!writes && a->last_writer < kernel.unfinished) return;
    size_t begin = (size_t)((const uint8_t *)p - a->begin), end = begin + bytes;
    if (writes && !self->waited)
        emu_fault("missing dependency_wait(): %s of global memory while the kernel ahead may run", emu_verb(kind));
    kernel.acquired |= kind == EMU_ATOMIC;
    for (size_t word = begin / 4; word * 4 < end; word++) {
        const char *conflict = conflict_with(a->writers[word], self, kind);
        if (conflict)
            emu_fault("%s the target of this %s, byte %zu of an allocation of %zu", conflict, emu_verb(kind), begin,
                      a->bytes);
        /* What an atomic wrote needs no fence to be seen, so it is exempt in the same way. */
        bool exempt = kind == EMU_ATOMIC || word * 4 < begin || word * 4 + 4 > end;
        if (writes) a->writers[word] = kernel.serial | (exempt ? PARTLY : 0);
    }
    if (writes) a->last_writer = kernel.serial;
}

void emu_prefetch(const void *p, uint32_t bytes) {
    emu_check_aligned(p, 16, "prefetch_l2");
    if (bytes % 16) emu_fault("misaligned prefetch_l2: %u bytes are not a multiple of 16", bytes);
    if (bytes) check_bounds(p, bytes, "prefetch");
}
