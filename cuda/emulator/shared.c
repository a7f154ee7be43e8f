/* Shared memory and cp.async. A cell remembers who last wrote its bytes and who has read them since, and two accesses
 * race if no barrier lies between them, so a race is found whichever thread happens to run first. */
#include "machine.h"

#include <stdlib.h>
#include <string.h>

enum { MANY_WARPS = 0xff };

typedef enum { UNWRITTEN, WRITTEN, COPYING, SPLIT } cell_state;

/* The threads that made accesses of one kind, and the latest of those. */
typedef struct {
    const void *site;
    uint32_t time, lanes;
    uint16_t threads[2]; /* the latest, and if there are many warps, one from another warp */
    uint8_t warp;
} visitors;

typedef struct {
    visitors writer, readers, atomics;
    cell_state state;
} cell;

/* A cell covers 16 bytes until a narrower access splits it into four, of 4 bytes and then of one. */
enum { TOP_LEVEL = 2 };
static cell *levels[TOP_LEVEL + 1];

uint8_t *emu_shared;

typedef struct {
    emu_thread *self;
    emu_access_kind kind;
    const void *site;
    size_t begin, end;
} request;

bool emu_shared_init(void) {
    if (emu_shared) return true;
    for (int level = 0; level <= TOP_LEVEL; level++) {
        if (!levels[level]) levels[level] = emu_map((EMU_MAX_SHARED >> 2 * level) * sizeof(cell));
        if (!levels[level]) return false;
    }
    uint8_t *zone = emu_map((size_t)2 * EMU_NEAR);
    emu_shared = zone ? zone + EMU_NEAR : NULL;
    return zone;
}

void emu_shared_reset(size_t bytes) {
    memset(emu_shared, EMU_POISON, bytes);
    memset(levels[TOP_LEVEL], 0, (bytes + 15) / 16 * sizeof(cell));
}

uint8_t *emu_shared_memory(void) { return emu_shared; }

/* Returns a thread among them that no barrier separates from this one, or -1. */
static inline int find_rival(const visitors *v, const emu_thread *self) {
    if (v->time < emu_block.synced) return -1;
    unsigned warp = self->index / EMU_LANES;
    if (v->warp != warp) return v->threads[v->threads[0] / EMU_LANES == warp];
    if (v->time < self->warp->synced) return -1;
    for (uint32_t rest = v->lanes & ~emu_lane_bit(self); rest; rest &= rest - 1) {
        unsigned lane = (unsigned)__builtin_ctz(rest);
        if (v->time >= self->warp->seen[emu_lane(self)][lane]) return (int)(warp * EMU_LANES + lane);
    }
    return -1;
}

static inline void check_race(const request *r, const visitors *v, emu_access_kind their_kind) {
    int rival = find_rival(v, r->self);
    if (rival < 0) return;
    bool same_warp = (unsigned)rival / EMU_LANES == r->self->index / EMU_LANES;
    emu_fault("race on shared memory: no %s between this %s of byte %zu and thread %d's %s at %s",
              same_warp ? "__syncwarp() or __syncthreads()" : "__syncthreads()", emu_verb(r->kind), r->begin, rival,
              emu_verb(their_kind), emu_position(v->site));
}

static inline visitors only(const emu_thread *t, const void *site) {
    return (visitors){
        .site = site,
        .time = emu_block.time,
        .lanes = emu_lane_bit(t),
        .threads = {(uint16_t)t->index, 0},
        .warp = (uint8_t)(t->index / EMU_LANES),
    };
}

static inline void add_visitor(visitors *v, const request *r) {
    const emu_thread *self = r->self;
    unsigned warp = self->index / EMU_LANES;
    if (v->time < emu_block.synced || (v->warp == warp && v->time < self->warp->synced)) {
        *v = only(self, r->site);
        return;
    }
    if (v->threads[0] / EMU_LANES != warp) {
        v->warp = MANY_WARPS;
        v->threads[1] = v->threads[0];
    }
    v->threads[0] = (uint16_t)self->index;
    v->lanes |= emu_lane_bit(self);
    v->time = emu_block.time;
    v->site = r->site;
}

static inline void visit_cell(const request *r, cell *c) {
    if (c->state == COPYING)
        emu_fault("missing copy wait: %s of shared byte %zu while thread %u's copy_async to it, at %s, is in flight",
                  emu_verb(r->kind), r->begin, c->writer.threads[0], emu_position(c->writer.site));
    bool reads = r->kind == EMU_READ || r->kind == EMU_WGMMA_READ;
    if (c->state == UNWRITTEN && (reads || r->kind == EMU_ATOMIC))
        emu_fault("%s of unwritten shared memory at byte %zu: nothing writes it, or a __syncthreads() is missing",
                  emu_verb(r->kind), r->begin);
    check_race(r, &c->writer, EMU_WRITE);
    if (r->kind == EMU_WGMMA_READ && !emu_is_proxy_fenced(c->writer.threads[0], c->writer.time))
        emu_fault("missing wgmma_publish_shared(): wgmma reads shared byte %zu, and thread %u, which wrote it at %s, "
                  "has no proxy fence between that and a barrier",
                  r->begin, c->writer.threads[0], emu_position(c->writer.site));
    if (!reads) check_race(r, &c->readers, EMU_READ);
    if (r->kind != EMU_ATOMIC) check_race(r, &c->atomics, EMU_ATOMIC);
    if (reads) {
        add_visitor(&c->readers, r);
    } else if (r->kind == EMU_ATOMIC) {
        add_visitor(&c->atomics, r);
    } else {
        c->writer = only(r->self, r->site);
        c->readers.time = 0;
        c->atomics.time = 0;
        c->state = r->kind == EMU_COPY ? COPYING : WRITTEN;
    }
}

/* Visits the cells of one level that cover the bytes from begin to end. */
static void visit_cells(const request *r, int level, size_t begin, size_t end) {
    size_t width = (size_t)1 << 2 * level;
    for (size_t i = begin >> 2 * level; i * width < end; i++) {
        cell *c = &levels[level][i];
        size_t low = i * width, high = low + width;
        bool whole = begin <= low && high <= end;
        if (level == 0 || (c->state != SPLIT && (whole || c->state == COPYING))) {
            visit_cell(r, c);
            continue;
        }
        if (c->state != SPLIT)
            for (size_t part = 4 * i; part < 4 * i + 4; part++) levels[level - 1][part] = *c;
        c->state = SPLIT;
        visit_cells(r, level - 1, begin > low ? begin : low, end < high ? end : high);
        if (whole && (r->kind == EMU_WRITE || r->kind == EMU_COPY)) *c = levels[level - 1][4 * i];
    }
}

void emu_check_shared(emu_thread *self, const void *p, size_t bytes, emu_access_kind kind, const void *site) {
    size_t offset = (uintptr_t)p - (uintptr_t)emu_shared, size = emu_block.launch->shared_bytes;
    if (offset > size || bytes > size - offset) {
        if (!emu_near_shared(p)) emu_fault("out of bounds: %s at %p, which is not shared memory", emu_verb(kind), p);
        emu_fault("out of bounds: %s of %zu bytes at byte %td of %zu bytes of shared memory", emu_verb(kind), bytes,
                  (ptrdiff_t)offset, size);
    }
    request r = {.self = self, .kind = kind, .site = site, .begin = offset, .end = offset + bytes};
    visit_cells(&r, TOP_LEVEL, r.begin, r.end);
}

void emu_copy_async(void *shared, const void *global, bool valid) {
    emu_thread *self = emu_self;
    emu_check_aligned(shared, 16, "copy_async destination");
    emu_check_shared(self, shared, 16, EMU_COPY, EMU_CALLER);
    if (valid) {
        emu_check_aligned(global, 16, "copy_async source");
        emu_check_global(self, global, 16, EMU_READ);
    }
    if (self->copy_count == self->copy_capacity) {
        size_t capacity = 2 * self->copy_capacity + 16;
        emu_copy *copies = realloc(self->copies, capacity * sizeof *copies);
        if (!copies) emu_fault("the host is out of memory");
        self->copies = copies;
        self->copy_capacity = capacity;
    }
    self->copies[self->copy_count++] = (emu_copy){
        .to = shared,
        .from = valid ? global : NULL,
        .site = EMU_CALLER,
        .group = self->groups,
    };
}

void emu_copy_commit(void) { emu_self->groups++; }

/* A copy lands here, as late as it may, and counts as a write by this thread from now. */
void emu_copy_wait(unsigned pending) {
    emu_thread *self = emu_self;
    size_t landed = 0;
    for (; landed < self->copy_count && self->copies[landed].group + pending < self->groups; landed++) {
        const emu_copy *copy = &self->copies[landed];
        static const uint8_t zeros[16];
        memcpy(copy->to, copy->from ? copy->from : zeros, 16);
        cell *c = &levels[TOP_LEVEL][(copy->to - emu_shared) / 16];
        c->writer = only(self, copy->site);
        c->state = WRITTEN;
    }
    self->copy_count -= landed;
    if (landed) memmove(self->copies, self->copies + landed, self->copy_count * sizeof *self->copies);
}
