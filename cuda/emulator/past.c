/* Vector clocks, for the barriers that order only some of a block's threads.
 *
 * The lanes of a warp mostly have the same past, so they share one, which is copied before it changes. */
#include "machine.h"

#include <stdlib.h>
#include <string.h>

static emu_past *all, *spare;

/* The last join, which the warp's other lanes are about to repeat. */
static struct {
    emu_past *mine, *theirs, *joined;
} last;

static size_t entries(void) { return EMU_MAX_BARRIERS + (size_t)emu_block.launch->threads; }

void emu_pasts_reset(void) {
    for (emu_past *p = all; p; p = p->next) p->next_spare = p->next;
    spare = all;
    memset(&last, 0, sizeof last);
}

/* It has no users, and its entries are not set. */
static emu_past *new_past(void) {
    emu_past *p = spare;
    if (p) {
        spare = p->next_spare;
    } else {
        p = malloc(sizeof *p);
        if (!p) emu_fault("the host is out of memory");
        p->next = all;
        all = p;
    }
    p->users = 0;
    return p;
}

void emu_share_past(emu_past **to, emu_past *from) {
    emu_past *old = *to;
    if (old == from) return;
    if (from) from->users++;
    *to = from;
    if (!old || --old->users) return;
    old->next_spare = spare;
    spare = old;
}

uint32_t *emu_edit_past(emu_past **mine) {
    if (*mine && (*mine)->users == 1) return (*mine)->entries;
    emu_past *copy = new_past();
    if (*mine)
        memcpy(copy->entries, (*mine)->entries, entries() * sizeof(uint32_t));
    else
        memset(copy->entries, 0, entries() * sizeof(uint32_t));
    emu_share_past(mine, copy);
    return copy->entries;
}

static bool covers(const emu_past *a, const emu_past *b) {
    uint32_t behind = 0;
    for (size_t i = 0, count = entries(); i < count; i++) behind |= a->entries[i] < b->entries[i];
    return !behind;
}

static emu_past *join(emu_past *a, emu_past *b) {
    if (covers(a, b)) return a;
    if (covers(b, a)) return b;
    emu_past *both = new_past();
    for (size_t i = 0, count = entries(); i < count; i++) both->entries[i] = emu_later(a->entries[i], b->entries[i]);
    return both;
}

void emu_learn(emu_past **mine, emu_past *theirs) {
    if (!theirs || theirs == *mine) return;
    if (!*mine) {
        emu_share_past(mine, theirs);
        return;
    }
    if (last.mine != *mine || last.theirs != theirs) {
        emu_share_past(&last.mine, *mine);
        emu_share_past(&last.theirs, theirs);
        emu_share_past(&last.joined, join(*mine, theirs));
    }
    emu_share_past(mine, last.joined);
}
