/* wgmma, for float16 tiles of 64 x 64 x 16 with the 128-byte swizzle.
 *
 * An instruction is only noted when it is issued. Its work is done as late as it may be, at the wait, and until then
 * its sums hold NaN. Each of the four warps works out its own 16 rows. */
#include "machine.h"

#include <string.h>

enum { SUMS = 32, COLUMNS = 64, DEPTH = 16, WARP_ROWS = 16, GROUP_WARPS = 4, MAX_IN_FLIGHT = 32 };
/* An operand lies in lines of 128 bytes, eight to a group, and is read in pieces of 16 bytes. */
enum { LINE_BYTES = 128, PIECE_VALUES = 8 };

typedef struct {
    emu_wgmma operands;
    const void *site;
    float before[SUMS]; /* what the sums held, unless an earlier instruction in flight has them */
    bool first;
} instruction;

typedef struct {
    const float *fenced, *fenced_end; /* the sums of the last wgmma_begin */
    instruction in_flight[MAX_IN_FLIGHT];
} queue;

static queue queues[EMU_MAX_THREADS];

/* Where a piece of a line is. The swizzle acts on the address, so an operand may start anywhere in its first line. */
static const uint8_t *piece_at(uint64_t descriptor, unsigned line, unsigned piece) {
    size_t start = (descriptor & 0x3fff) * 16, group_stride = (descriptor >> 32 & 0x3fff) * 16;
    size_t address = start + line / 8 * group_stride + (size_t)line % 8 * LINE_BYTES + (size_t)piece * 16;
    return emu_shared + (address ^ address / LINE_BYTES % 8 * 16);
}

/* The 32 pieces of a warp's rows of a, and the 128 of b. */
static const uint8_t *piece_of_a(const emu_wgmma *w, const emu_thread *t, unsigned i) {
    return piece_at(w->a, t->index / EMU_LANES % GROUP_WARPS * WARP_ROWS + i / 2, i % 2);
}

static const uint8_t *piece_of_b(const emu_wgmma *w, unsigned i) {
    return w->by_rows ? piece_at(w->b, i / 8, i % 8) : piece_at(w->b, i / 2, i % 2);
}

static void check_reads(emu_thread *self, const instruction *in) {
    const emu_wgmma *w = &in->operands;
    if (!w->by_rows) emu_check_shared(self, piece_of_a(w, self, emu_lane(self)), 16, EMU_WGMMA_READ, in->site);
    for (unsigned i = emu_lane(self); i < DEPTH * COLUMNS / PIECE_VALUES; i += EMU_LANES)
        emu_check_shared(self, piece_of_b(w, i), 16, EMU_WGMMA_READ, in->site);
}

static void check_descriptor(uint64_t descriptor) {
    if (descriptor >> 62 != 1 || descriptor >> 49 & 7)
        emu_fault("the emulator's wgmma takes only the 128-byte swizzle, with no base offset");
}

void emu_wgmma_begin(const float *sums, int count) {
    emu_thread *self = emu_self;
    if (!emu_block.settings.hopper) emu_fault("wgmma needs sm_90a, and this card is an sm_80");
    queues[self->index].fenced = sums;
    queues[self->index].fenced_end = sums + count;
    self->wgmma_open = true;
    emu_block.used_wgmma = true;
}

void emu_wgmma_issue(const emu_wgmma *operands) {
    emu_thread *self = emu_self;
    queue *q = &queues[self->index];
    float *sums = operands->sums;
    if (!self->wgmma_open || sums < q->fenced || sums + SUMS > q->fenced_end)
        emu_fault("missing wgmma_begin: no fence covers the sums of this wgmma");
    if (self->wgmma_count == MAX_IN_FLIGHT) emu_fault("more than %d wgmma in flight", MAX_IN_FLIGHT);
    if (!operands->by_rows) check_descriptor(operands->a);
    check_descriptor(operands->b);

    instruction *in = &q->in_flight[self->wgmma_count++];
    in->operands = *operands;
    in->site = EMU_CALLER;
    in->first = true;
    for (const instruction *earlier = q->in_flight; earlier < in; earlier++)
        in->first &= earlier->operands.sums != sums;
    if (in->first) {
        memcpy(in->before, sums, sizeof in->before);
        memset(sums, EMU_POISON, sizeof in->before);
    }
    if (self->wgmma_count == 1) self->wgmma_issued_at = emu_block.time;
    self->wgmma_total++;
    check_reads(self, in);
}

static void widen_piece(float *to, size_t stride, const uint8_t *piece) {
    uint16_t halves[PIECE_VALUES];
    memcpy(halves, piece, sizeof halves);
    for (size_t i = 0; i < PIECE_VALUES; i++) to[i * stride] = emu_halves[halves[i]];
}

static void load_a(float a[WARP_ROWS][DEPTH], const emu_thread *lanes, unsigned number) {
    for (unsigned lane = 0; lane < EMU_LANES; lane++) {
        const emu_wgmma *w = &queues[lanes[lane].index].in_flight[number].operands;
        if (!w->by_rows) {
            widen_piece(&a[lane / 2][(size_t)lane % 2 * PIECE_VALUES], 1, piece_of_a(w, lanes, lane));
            continue;
        }
        for (unsigned i = 0; i < 4; i++) {
            float *pair = &a[lane / 4 + i % 2 * 8][lane % 4 * 2 + i / 2 * 8];
            pair[0] = emu_halves[w->a_registers[i] & 0xffff];
            pair[1] = emu_halves[w->a_registers[i] >> 16];
        }
    }
}

static void load_b(float b[DEPTH][COLUMNS], const emu_wgmma *w) {
    for (size_t i = 0; i < DEPTH * COLUMNS / PIECE_VALUES; i++) {
        if (w->by_rows)
            widen_piece(&b[i / 8][i % 8 * PIECE_VALUES], 1, piece_of_b(w, (unsigned)i));
        else
            widen_piece(&b[i % 2 * PIECE_VALUES][i / 2], COLUMNS, piece_of_b(w, (unsigned)i));
    }
}

static void multiply(const emu_thread *lanes, unsigned number) {
    const emu_wgmma *w = &queues[lanes->index].in_flight[number].operands;
    float a[WARP_ROWS][DEPTH], b[DEPTH][COLUMNS], product[WARP_ROWS][COLUMNS] = {{0}};
    load_a(a, lanes, number);
    load_b(b, w);
    for (int row = 0; row < WARP_ROWS; row++)
        for (int k = 0; k < DEPTH; k++)
            for (int column = 0; column < COLUMNS; column++) product[row][column] += a[row][k] * b[k][column];
    for (unsigned lane = 0; lane < EMU_LANES; lane++) {
        const emu_wgmma *own = &queues[lanes[lane].index].in_flight[number].operands;
        if (own->a != w->a || own->b != w->b) emu_fault("divergent warp: the lanes of a wgmma name different operands");
        for (unsigned i = 0; i < SUMS; i++)
            own->sums[i] += product[lane / 4 + i / 2 % 2 * 8][i / 4 * 8 + lane % 4 * 2 + i % 2];
    }
}

void emu_finish_wgmma(emu_thread *lanes) {
    for (unsigned number = 0; number < lanes->wgmma_count; number++) multiply(lanes, number);
    for (int lane = 0; lane < EMU_LANES; lane++) lanes[lane].wgmma_count = 0;
}

static void restore_sums(const instruction *in) {
    uint8_t poison[sizeof in->before];
    memset(poison, EMU_POISON, sizeof poison);
    if (memcmp((const uint8_t *)in->operands.sums, poison, sizeof poison) != 0)
        emu_fault("missing wgmma_end: the sums of the wgmma at %s were changed while it was in flight",
                  emu_position(in->site));
    memcpy(in->operands.sums, in->before, sizeof in->before);
}

void emu_wgmma_end(const float *sums, int count) {
    emu_thread *self = emu_self;
    for (unsigned i = 0; i < self->wgmma_count; i++) {
        const instruction *in = &queues[self->index].in_flight[i];
        if (in->operands.sums < sums || in->operands.sums + SUMS > sums + count)
            emu_fault("missing wgmma_end: this one does not cover the sums of the wgmma at %s", emu_position(in->site));
        /* Its reads last until now, which matters if a barrier has let other threads go on. */
        if (self->wgmma_issued_at < emu_block.synced) check_reads(self, in);
        if (in->first) restore_sums(in);
    }
    self->wgmma_open = false;
    emu_join_wgmma_wait(self, EMU_CALLER);
}

void emu_wgmma_block_ends(void) {
    enum { GROUP_THREADS = GROUP_WARPS * EMU_LANES };
    for (int i = 0; i < emu_block.launch->threads; i++) {
        const emu_thread *t = &emu_block.threads[i], *leader = t - i % GROUP_THREADS;
        if (t->wgmma_count)
            emu_fault("missing wgmma_end: thread %d ends with the wgmma at %s in flight", i,
                      emu_position(queues[i].in_flight[0].site));
        bool whole_group = (int)leader->index + GROUP_THREADS <= emu_block.launch->threads;
        if (t->wgmma_total != (whole_group ? leader->wgmma_total : 0))
            emu_fault("divergent warpgroup: thread %d issued %u wgmma, which not all four warps from thread %u did", i,
                      t->wgmma_total, leader->index);
    }
}
