// How x and the weights reach the consumers of matmul_piped: through two rings in shared memory, each filled by a warp
// of its own. matmul_piped_legs.cuh has further terms.
//
// clang-format off
//   slot     a place in a ring. One of x holds a line or two of a row block, and one of weights a slab of each tile.
//   full     a slot's barrier that the copies complete
//   empty    a slot's barrier at which each consumer warp arrives once it has read the slot
//
//   shared memory:   | barriers | the ending's two pieces | slots of x | slots of weights |
// clang-format on
//
// The producers run ahead from one job into the next, so memory stays busy during an ending. Row-major weights would
// need a copy for each row, so the consumers load those for themselves.
#pragma once

#include "matmul_piped_legs.cuh"

enum RingKind { X_RING, WEIGHT_RING };

struct RingBarriers {
    uint64_t full[PIPED_MAX_SLOTS];
    uint64_t empty[PIPED_MAX_SLOTS];
};

static_assert(2 * sizeof(RingBarriers) <= PIPED_HANDOVER_AT && PIPED_HANDOVER_AT + sizeof(Handover) <= PIPED_PIECES_AT,
              "the barriers overlap");

WEFT_DEVICE RingBarriers *barriers_of(RingKind ring) { return (RingBarriers *)shared_memory() + ring; }

// Where a warp is in a ring. The parity changes with each round.
struct Cursor {
    int slot;
    uint32_t parity;
};

WEFT_DEVICE void advance(Cursor &cursor, int slots) {
    bool wraps = cursor.slot + 1 == slots;
    cursor.slot = wraps ? 0 : cursor.slot + 1;
    cursor.parity ^= wraps;
}

template <int ROWS>
WEFT_DEVICE uint8_t *x_slot(int slot) {
    return shared_memory() + piped_x_at(ROWS) + slot * piped_x_slot_bytes(ROWS);
}

WEFT_DEVICE uint8_t *weight_slot(const PipedRings &rings, int slot) {
    return shared_memory() + rings.weights_at + slot * rings.weight_slot_bytes;
}

WEFT_DEVICE void make_barriers() {
    if (threadIdx.x < 2 * PIPED_MAX_SLOTS) {
        RingKind ring = (RingKind)(threadIdx.x / PIPED_MAX_SLOTS);
        RingBarriers *barriers = barriers_of(ring);
        barrier_init(barriers->full + threadIdx.x % PIPED_MAX_SLOTS, 1);
        barrier_init(barriers->empty + threadIdx.x % PIPED_MAX_SLOTS, PIPED_WARPS);
        if (threadIdx.x == 0) barrier_init(&handover()->stored, PIPED_WARPS);
        if (threadIdx.x == 0) barrier_init(&handover()->met, 1);
        wgmma_publish_shared();
    }
    __syncthreads();
}

// ---- A consumer warp's side ----

WEFT_DEVICE void await_slot(RingKind ring, Cursor at) { barrier_wait(barriers_of(ring)->full + at.slot, at.parity); }

WEFT_DEVICE void release_slot(RingKind ring, int slot) { arrive_as_warp(barriers_of(ring)->empty + slot); }

// ---- The producer warps ----

// Waits until the slot is free, and returns the barrier for copies of so many bytes in all.
WEFT_DEVICE uint64_t *claim_slot(RingKind ring, Cursor at, uint32_t bytes) {
    RingBarriers *barriers = barriers_of(ring);
    __syncwarp();
    barrier_wait(barriers->empty + at.slot, at.parity ^ 1);
    __syncwarp();
    if (lane_index() == 0) barrier_arrive_expecting(barriers->full + at.slot, bytes);
    __syncwarp();
    return barriers->full + at.slot;
}

template <int ROWS>
WEFT_DEVICE void produce_x(const PipedParams &p) {
    dependency_wait();
    Cursor at = {};
    Leg leg;
    WEFT_NO_UNROLL
    for (int turn = 0; find_leg(p, turn, false, &leg); turn++) {
        Job job = leg.job;
        const PipedPart &part = p.parts[job.part];
        int stride_lines = part.weight.fp8_products ? 1 : 2;
        int slot_lines = min(stride_lines, piped_slot_lines(ROWS));
        uint32_t bytes = slot_lines * ROWS * LINE_BYTES;
        Strides strides = strides_of(part.weight, leg.first_chunk, leg.end_chunk);
        int64_t first_stride = (int64_t)job.row_block * (p.x_pitch / STRIDE_COLS) + strides.first;
        const uint8_t *from = part.x + first_stride * (stride_lines * ROWS * LINE_BYTES);
        int count = (strides.end - strides.first) * (slot_lines < stride_lines ? 2 : 1);
        WEFT_NO_UNROLL
        for (int left = count; left > 0; left--) {
            uint64_t *full = claim_slot(X_RING, at, bytes);
            if (lane_index() == 0) copy_bulk(x_slot<ROWS>(at.slot), from, bytes, full);
            from += bytes;
            advance(at, p.rings.x_slots);
        }
    }
}

// Asks L2 for the first slabs of the block's first job, which keeps memory busy until x has come.
WEFT_DEVICE void prefetch_experts(const PipedParams &p) {
    Job job = find_job(p, blockIdx.x - p.first_block);
    int expert = peek(&p.expert_blocks[job.row_block].expert);
    if (lane_index() >= PIPED_WARPS || (unsigned)expert >= (unsigned)p.guessable_experts) return;
    WarpTile own = warp_tile(p, job, expert, lane_index());
    const wrt_matrix &weight = p.parts[own.part].weight;
    prefetch_l2(slab_address(weight, own.tile, 0), min(weight.slabs, 3) * weight.slab_bytes);
}

// Lane w copies the slabs of consumer warp w. A weight that is no expert's is on its way before x is ready.
WEFT_DEVICE void produce_weights(const PipedParams &p) {
    if (p.guessable_experts) prefetch_experts(p);
    if (p.expert_blocks) dependency_wait();
    Cursor at = {};
    Leg leg;
    WEFT_NO_UNROLL
    for (int turn = 0; find_leg(p, turn, true, &leg); turn++) {
        Job job = leg.job;
        int expert = p.expert_blocks ? p.expert_blocks[job.row_block].expert : 0;
        WarpTile own = warp_tile(p, job, expert, lane_index() % PIPED_WARPS);
        const wrt_matrix &weight = p.parts[own.part].weight;
        if (is_row_major(weight)) continue;
        uint32_t bytes = weight.slab_bytes;
        Strides strides = strides_of(weight, leg.first_chunk, leg.end_chunk);
        int halvings = weight.slab_cols > STRIDE_COLS; // from strides to slabs
        const uint8_t *from = slab_address(weight, own.tile, strides.first >> halvings);
        WEFT_NO_UNROLL
        for (int left = (strides.end - strides.first) >> halvings; left > 0; left--) {
            uint64_t *full = claim_slot(WEIGHT_RING, at, PIPED_WARPS * bytes);
            if (lane_index() < PIPED_WARPS) {
                uint8_t *to = weight_slot(p.rings, at.slot) + lane_index() * bytes;
                if (p.weights_read_once)
                    copy_bulk_streaming(to, from, bytes, full);
                else
                    copy_bulk(to, from, bytes, full);
            }
            from += bytes;
            advance(at, p.rings.weight_slots);
        }
    }
}
