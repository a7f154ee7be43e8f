// How a pair of warps of matmul_strands gets through its strands. matmul_strands_params.cuh has the terms.
//
// An SM has only a few strands, and each mma of one waits for the last. So the consumer, which multiplies, has time for
// nothing else. The producer brings it the slabs through a ring in shared memory, as those of matmul_piped do
// (matmul_piped_rings.cuh), and runs ahead from one strand into the next. A row-major slab would need a copy for each
// row, so it is only asked into L2, and its slot stays empty.
#pragma once

#include "matmul_piped_rings.cuh"
#include "matmul_strands_params.cuh"

// What both warps know. The pair takes every p.pairs-th strand of the block, from the one of its own number on.
struct StrandRing {
    int pair;
    int strands; // of the block
    Cursor at;
};

WEFT_DEVICE uint64_t *full_barrier(const StrandRing &ring) { return &strands_shared()->full[ring.pair][ring.at.slot]; }

WEFT_DEVICE uint64_t *empty_barrier(const StrandRing &ring) {
    return &strands_shared()->empty[ring.pair][ring.at.slot];
}

WEFT_DEVICE uint8_t *ring_slot(const StrandsParams &p, const StrandRing &ring) {
    return shared_memory() + p.layout.rings_at + (ring.pair * p.slots + ring.at.slot) * p.slot_bytes;
}

// Each warp makes the barriers at which it arrives. A __syncwarp() follows.
WEFT_DEVICE void make_ring_barriers(const StrandsParams &p, uint64_t *barriers) {
    if (lane_index() >= p.slots) return;
    barrier_init(barriers + lane_index(), 1);
    wgmma_publish_shared();
}

// ---- The producer ----

// The slabs that are yet to go into the ring.
struct Supply {
    int next_strand;
    const uint8_t *address; // of the next slab
    int left;               // of the strand at hand
    int slab_bytes;
    int row_pitch; // 0 unless the weight is row-major
};

// Goes on to the next strand if it must, and returns whether there is another slab.
WEFT_DEVICE bool has_slab(const StrandsParams &p, const StrandRing &ring, Supply &supply) {
    if (supply.left > 0) return true;
    if (supply.next_strand >= ring.strands) return false;
    Strand strand = block_strands()[supply.next_strand];
    const wrt_matrix &weight = p.weights[strand.weight];
    supply.next_strand += p.pairs;
    supply.address = strand.address;
    supply.left = strand.slabs;
    supply.slab_bytes = weight.slab_bytes;
    supply.row_pitch = is_row_major(weight) ? weight.slabs * FLOAT_SLAB_ROW_BYTES : 0;
    return true;
}

WEFT_DEVICE void fill_slot(const StrandsParams &p, StrandRing &ring, Supply &supply) {
    if (supply.row_pitch) {
        if (lane_index() == 0) barrier_arrive(full_barrier(ring));
        prefetch_line(supply.address + (lane_index() / 2 * supply.row_pitch + lane_index() % 2 * 128)); // ROWMAJOR
        supply.address += FLOAT_SLAB_ROW_BYTES;
    } else {
        if (lane_index() == 0) {
            barrier_arrive_expecting(full_barrier(ring), supply.slab_bytes);
            copy_bulk_streaming(ring_slot(p, ring), supply.address, supply.slab_bytes, full_barrier(ring));
        }
        supply.address += supply.slab_bytes;
    }
    supply.left--;
    advance(ring.at, p.slots);
}

// Fills the slots before `end` for the first time, which needs no wait.
WEFT_DEVICE void start_ring(const StrandsParams &p, StrandRing &ring, Supply &supply, int end) {
    WEFT_NO_UNROLL
    while (ring.at.parity == 0 && ring.at.slot < end && has_slab(p, ring, supply)) fill_slot(p, ring, supply);
}

WEFT_DEVICE void produce_strands(const StrandsParams &p, StrandRing &ring, Supply &supply) {
    WEFT_NO_UNROLL
    while (has_slab(p, ring, supply)) {
        barrier_wait(empty_barrier(ring), ring.at.parity ^ 1);
        __syncwarp();
        fill_slot(p, ring, supply);
    }
}

// ---- The consumer ----

// Releases the slot that the warp read last, if any, and waits for the next. Any sooner, the arrival could overtake
// loads whose results nothing has waited for.
WEFT_DEVICE void await_slab(const StrandRing &ring, uint64_t *&unreleased) {
    __syncwarp();
    if (unreleased && lane_index() == 0) barrier_arrive(unreleased);
    unreleased = empty_barrier(ring);
    barrier_wait(full_barrier(ring), ring.at.parity);
}

// `x` is the lane's place in the strand's first step.
template <class Format>
WEFT_DEVICE void multiply_strand(const StrandsParams &p, StrandRing &ring, uint64_t *&unreleased, Strand strand,
                                 const uint8_t *x, float *sums) {
    WEFT_NO_UNROLL
    for (int left = strand.slabs; left > 0; left--) {
        typename Format::Fragment fragment;
        await_slab(ring, unreleased);
        if constexpr (Format::ROW_MAJOR) {
            fragment = Format::fetch(p.weights[strand.weight], strand.address);
            __syncwarp(); // without this, ptxas puts some of the loads off until their values are needed
            fragment = Format::arrange(fragment);
            strand.address += Format::STRIDE;
        } else {
            fragment = Format::read_shared(ring_slot(p, ring));
        }
        WEFT_UNROLL
        for (int step = 0; step < Format::COLS / STEP_COLS; step++) {
            uint4 x_values = *(const uint4 *)(x + 2 * step * STEP_COLS);
            multiply_step<Format::BFLOAT>(sums, decode_step<Format>(fragment, step), x_values);
        }
        x += 2 * Format::COLS;
        advance(ring.at, p.slots);
    }
}

WEFT_DEVICE void store_strand(const StrandsParams &p, int strand, const float *sums) {
    int even_row = 2 * lane_in_quad();
    float *to = strand_partial(p, strand) + even_row * TILE_ROWS + quad_index();
    WEFT_UNROLL
    for (int i = 0; i < 4; i++)
        if (even_row + i % 2 < p.rows) to[i % 2 * TILE_ROWS + i / 2 * 8] = sums[i];
}

WEFT_DEVICE void consume_strands(const StrandsParams &p, StrandRing &ring) {
    // An mma takes 8 rows of x. Those past the last repeat it, and their sums are dropped.
    const uint8_t *x = shared_memory() + min(quad_index(), p.rows - 1) * p.inputs[0].pitch + 16 * lane_in_quad();
    uint64_t *unreleased = nullptr;
    WEFT_NO_UNROLL
    for (int index = ring.pair; index < ring.strands; index += p.pairs) {
        Strand strand = block_strands()[index];
        float sums[4] = {};
        switch (p.weights[strand.weight].layout) {
#define CASE(id, Format)                                                                                               \
    case id: multiply_strand<Format>(p, ring, unreleased, strand, x + strand.x_at, sums); break;
            FOR_EACH_FORMAT(CASE)
#undef CASE
        }
        store_strand(p, index, sums);
    }
}
