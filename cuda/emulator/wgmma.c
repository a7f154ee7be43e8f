/* wgmma, with its operands in registers or in shared memory (operands.c).
 *
 * An instruction is only noted when it is issued. Its work is done as late as it may be, at the wait that covers its
 * group, where each of the four warps works out its own 16 rows. Until then access.c keeps the thread off its sums. */
#include "machine.h"

#include <string.h>

enum { WARP_ROWS = 16, MAX_DEPTH = 32, GROUP_WARPS = 4, MAX_IN_FLIGHT = 64, MAX_HELD = 32 };

typedef struct {
    float *sums;
    uint64_t a, b; /* descriptors; a is 0 if it is in registers */
    uint32_t a_registers[4];
    unsigned columns;
    emu_operands operands;
    bool add;
    uint32_t group;
    const void *site;
} instruction;

/* Sums that the thread may not touch: until the wait for their last instruction, and then until they are pinned. */
typedef struct {
    const float *begin, *end;
    uint32_t last; /* the number of that instruction */
    const void *site;
} held_sums;

typedef struct {
    uint32_t issued, finished, groups;  /* counts since the block began */
    uint64_t history;                   /* a hash of what all four warps must agree on */
    bool fenced;                        /* and not yet committed */
    const float *covered, *covered_end; /* by that fence, or NULL for all sums */
    unsigned held_count;
} progress;

/* For each thread. */
static progress states[EMU_MAX_THREADS];
static instruction in_flight[EMU_MAX_THREADS][MAX_IN_FLIGHT];
static held_sums held[EMU_MAX_THREADS][MAX_HELD];

static instruction *numbered(const emu_thread *t, uint32_t number) {
    return &in_flight[t->index][number % MAX_IN_FLIGHT];
}

static progress *state_of(const emu_thread *self) {
    if (!emu_block.used_wgmma) {
        emu_need_hopper("wgmma");
        memset(states, 0, (size_t)emu_block.launch->threads * sizeof *states);
        emu_operands_reset();
        emu_block.used_wgmma = true;
    }
    return &states[self->index];
}

/* ---- Sums ---- */

static void watch_held_sums(emu_thread *self) {
    uintptr_t begin = UINTPTR_MAX, end = 0;
    for (const held_sums *h = held[self->index]; h < held[self->index] + states[self->index].held_count; h++) {
        if ((uintptr_t)h->begin < begin) begin = (uintptr_t)h->begin;
        if ((uintptr_t)h->end > end) end = (uintptr_t)h->end;
    }
    self->watched = end ? (emu_range){.begin = begin, .bytes = end - begin} : (emu_range){0};
    emu_watched = self->watched;
}

static void hold_sums(emu_thread *self, const instruction *in) {
    progress *s = &states[self->index];
    held_sums sums = {.begin = in->sums, .end = in->sums + in->columns / 2, .last = s->issued, .site = in->site};
    for (held_sums *h = held[self->index]; h < held[self->index] + s->held_count; h++) {
        if (h->begin != sums.begin || h->end != sums.end) continue;
        *h = sums;
        return;
    }
    if (s->held_count == MAX_HELD) emu_fault("wgmma holds more than %d sets of sums", MAX_HELD);
    held[self->index][s->held_count++] = sums;
    watch_held_sums(self);
}

void emu_check_sums(const void *p, size_t bytes, emu_access_kind kind) {
    const emu_thread *self = emu_self;
    const progress *s = &states[self->index];
    if (bytes == 0) return;
    for (const held_sums *h = held[self->index]; h < held[self->index] + s->held_count; h++) {
        if ((uintptr_t)p >= (uintptr_t)h->end || (uintptr_t)p + bytes <= (uintptr_t)h->begin) continue;
        if (h->last >= s->finished)
            emu_fault("missing wgmma wait: %s of the sums of the wgmma at %s, which is in flight", emu_verb(kind),
                      emu_position(h->site));
        emu_fault("missing pin_registers: nothing keeps this %s of the sums of the wgmma at %s after its wait",
                  emu_verb(kind), emu_position(h->site));
    }
}

void emu_pin_registers(const float *sums, int count) {
    emu_thread *self = emu_self;
    if (!self->watched.bytes) return;
    progress *s = &states[self->index];
    unsigned kept = 0;
    for (const held_sums *h = held[self->index]; h < held[self->index] + s->held_count; h++)
        if (h->last >= s->finished || h->begin < sums || h->end > sums + count) held[self->index][kept++] = *h;
    s->held_count = kept;
    watch_held_sums(self);
}

/* ---- Issuing ---- */

/* The patches that a warp reads: those of b, and then two of a, if that is in shared memory. */
static unsigned count_patches(const instruction *in) { return in->columns / 8 + (in->a ? 2 : 0); }

static unsigned patch_of(const instruction *in, unsigned warp, unsigned i) {
    unsigned of_b = in->columns / 8;
    if (i >= of_b) return emu_patch_at(in->a, warp % GROUP_WARPS * 2 + i - of_b, 0);
    return in->operands == EMU_HALVES_BY_ROWS ? emu_patch_at(in->b, i / 4, i % 4) : emu_patch_at(in->b, i, 0);
}

void emu_wgmma_fence(const float *sums, int count) {
    progress *s = state_of(emu_self);
    s->fenced = true;
    s->covered = sums;
    s->covered_end = sums ? sums + count : NULL;
}

static void issue(emu_thread *self, instruction in) {
    progress *s = state_of(self);
    if (!s->fenced || (s->covered && (in.sums < s->covered || in.sums + in.columns / 2 > s->covered_end)))
        emu_fault("missing wgmma_fence or wgmma_begin: no fence covers the sums of this wgmma");
    if ((uintptr_t)in.sums - self->stack >= EMU_STACK_BYTES) emu_fault("the sums of a wgmma must be in a local array");
    if (s->issued - s->finished == MAX_IN_FLIGHT) emu_fault("more than %d wgmma in flight", MAX_IN_FLIGHT);
    emu_check_descriptor(in.b, in.operands == EMU_HALVES_BY_ROWS ? 128 : 32);

    for (unsigned i = emu_lane(self); i < count_patches(&in); i += EMU_LANES)
        emu_begin_patch_read(self, patch_of(&in, self->index / EMU_LANES, i), in.site);
    hold_sums(self, &in);
    in.group = s->groups;
    s->history = s->history * 1000003 + in.a * 31 + in.b + in.columns + in.add;
    *numbered(self, s->issued++) = in;
}

void emu_wgmma_from_shared(float *sums, uint64_t a, uint64_t b, unsigned columns) {
    emu_check_descriptor(a, 32);
    issue(
        emu_self,
        (instruction){
            .sums = sums, .a = a, .b = b, .columns = columns, .operands = EMU_HALVES, .add = true, .site = EMU_CALLER});
}

void emu_wgmma_from_registers(float *sums, const uint32_t a[4], uint64_t b, unsigned columns, emu_operands operands,
                              bool add) {
    instruction in = {.sums = sums, .b = b, .columns = columns, .operands = operands, .add = add, .site = EMU_CALLER};
    emu_read_range(a, sizeof in.a_registers);
    memcpy(in.a_registers, a, sizeof in.a_registers);
    issue(emu_self, in);
}

void emu_wgmma_commit(void) {
    progress *s = state_of(emu_self);
    s->groups++;
    s->fenced = false;
}

void emu_wgmma_wait(unsigned pending) {
    emu_thread *self = emu_self;
    const progress *s = state_of(self);
    uint32_t end = s->finished;
    while (end < s->issued && numbered(self, end)->group + pending < s->groups) end++;
    emu_join_wgmma_wait(self, end, EMU_CALLER);
}

/* ---- Multiplying ---- */

typedef float quad __attribute__((vector_size(16), aligned(4)));
typedef float octet __attribute__((vector_size(32), aligned(4)));
typedef uint32_t quad_bits __attribute__((vector_size(16)));

/* One instruction of one warp. */
typedef struct {
    float a[MAX_DEPTH][WARP_ROWS];
    float *sums[EMU_LANES];
    const float *b[256 / 8]; /* [depth][8] for each 8 columns */
    unsigned depth, octets;
    uint32_t kept_before, kept_after; /* masks for the bits of the sums */
} product;

static void widen_registers(product *p, unsigned lane, const instruction *in) {
    for (unsigned i = 0; i < 4; i++) {
        unsigned row = lane / 4 + i % 2 * 8, word = lane % 4 + i / 2 * 4;
        uint32_t bits = in->a_registers[i];
        if (in->operands == EMU_E4M3S) {
            for (unsigned j = 0; j < 4; j++) p->a[4 * word + j][row] = emu_e4m3s[bits >> 8 * j & 0xff];
            continue;
        }
        for (unsigned j = 0; j < 2; j++) {
            uint16_t value = (uint16_t)(bits >> 16 * j);
            p->a[2 * word + j][row] = in->operands == EMU_BFLOATS ? emu_bfloat_to_float(value) : emu_halves[value];
        }
    }
}

static void load_shared_a(product *p, unsigned warp, const instruction *in) {
    for (size_t half = 0; half < 2; half++) {
        const float *rows = emu_patch_values(patch_of(in, warp, p->octets + (unsigned)half), EMU_HALVES);
        for (size_t k = 0; k < p->depth; k++) memcpy(&p->a[k][8 * half], rows + 8 * k, 8 * sizeof(float));
    }
}

/* A patch of this b is 8 rows of 16 columns. */
static void load_b_by_rows(product *p, const instruction *in) {
    static float b[8][16][8];
    for (size_t i = 0; i < 8; i++) {
        const float *rows = emu_patch_values(patch_of(in, 0, (unsigned)i), EMU_HALVES_BY_ROWS);
        for (size_t j = 0; j < 16; j++)
            memcpy(b[i % 4 * 2 + j % 2][i / 4 * 8 + j / 2], rows + 8 * j, 8 * sizeof(float));
        p->b[i] = b[i][0];
    }
}

/* Four rows, and the four that lie 8 below them, times 8 columns. */
__attribute__((always_inline)) static inline void multiply_part(const product *p, size_t first_row, size_t j) {
    octet upper[4] = {{0}}, lower[4] = {{0}};
    for (size_t k = 0; k < p->depth; k++) {
        octet b = ((const octet *)p->b[j])[k];
        for (size_t g = 0; g < 4; g++) {
            upper[g] += p->a[k][first_row + g] * b;
            lower[g] += p->a[k][first_row + g + 8] * b;
        }
    }
    const uint32_t before = p->kept_before, after = p->kept_after;
    for (size_t g = 0; g < 4; g++) {
        for (size_t t = 0; t < 4; t++) {
            quad *sums = (quad *)p->sums[4 * (first_row + g) + t] + j;
            quad more = {upper[g][2 * t], upper[g][2 * t + 1], lower[g][2 * t], lower[g][2 * t + 1]};
            quad total = (quad)((quad_bits)*sums & before) + more;
            *sums = (quad)((quad_bits)total & after);
        }
    }
}

__attribute__((always_inline)) static inline void multiply_all(const product *p) {
    for (size_t first_row = 0; first_row < 8; first_row += 4)
        for (size_t j = 0; j < p->octets; j++) multiply_part(p, first_row, j);
}

#ifdef __x86_64__
/* The same sums, eight at a time. */
__attribute__((target("avx"))) static void multiply_with_avx(const product *p) { multiply_all(p); }
#endif

static void multiply(const product *p) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx")) {
        multiply_with_avx(p);
        return;
    }
#endif
    multiply_all(p);
}

static void execute(const emu_thread *lanes, uint32_t number) {
    const instruction *in = numbered(lanes, number);
    unsigned warp = lanes->index / EMU_LANES;
    static product p;
    p.depth = in->operands == EMU_E4M3S ? 32 : 16;
    p.octets = in->columns / 8;
    p.kept_before = in->add ? ~0u : 0;
    p.kept_after = in->operands == EMU_E4M3S ? ~0u << 10 : ~0u; /* a tensor core keeps 13 bits of their fraction */
    for (unsigned lane = 0; lane < EMU_LANES; lane++) {
        const instruction *own = numbered(&lanes[lane], number);
        if (own->a != in->a || own->b != in->b || own->columns != in->columns || own->add != in->add)
            emu_fault("divergent warp: the lanes of the wgmma at %s name different operands", emu_position(in->site));
        p.sums[lane] = own->sums;
        if (!in->a) widen_registers(&p, lane, own);
    }
    if (in->a) load_shared_a(&p, warp, in);
    if (in->operands == EMU_HALVES_BY_ROWS)
        load_b_by_rows(&p, in);
    else
        for (unsigned j = 0; j < p.octets; j++) p.b[j] = emu_patch_values(patch_of(in, warp, j), in->operands);
    multiply(&p);
}

void emu_finish_wgmma(emu_thread *lanes, uint32_t end) {
    unsigned warp = lanes->index / EMU_LANES;
    uint32_t now = ++emu_block.time;
    for (uint32_t number = states[lanes->index].finished; number < end; number++) {
        const instruction *in = numbered(lanes, number);
        execute(lanes, number);
        for (unsigned i = 0; i < count_patches(in); i++) emu_end_patch_read(patch_of(in, warp, i), warp, now);
    }
    for (emu_thread *t = lanes; t < lanes + EMU_LANES; t++) {
        states[t->index].finished = end;
        t->time = now;
    }
}

void emu_wgmma_block_ends(void) {
    for (int i = 0; emu_block.used_wgmma && i < emu_block.launch->threads; i++) {
        int first = i - i % EMU_WARPGROUP;
        const progress *s = &states[i], *leader = &states[first];
        if (s->finished != s->issued)
            emu_fault("missing wgmma wait: thread %d ends with the wgmma at %s in flight", i,
                      emu_position(numbered(&emu_block.threads[i], s->finished)->site));
        bool whole_group = first + EMU_WARPGROUP <= emu_block.launch->threads;
        if (s->issued != (whole_group ? leader->issued : 0))
            emu_fault("divergent warpgroup: thread %d issued %u wgmma, which not all four warps from thread %d did", i,
                      s->issued, first);
        if (s->history != leader->history)
            emu_fault("divergent warpgroup: the wgmma of threads %d and %d name different operands", first, i);
    }
}
