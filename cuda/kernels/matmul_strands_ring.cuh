// How a pair of warps of matmul_strands gets through its strands. matmul_strands_params.cuh has the terms.
//
// An SM has only a few strands, and each mma of one waits for the last. So the consumer has time for nothing else. The
// producer brings it the slabs through a ring in shared memory, as those of matmul_piped do (matmul_piped_rings.cuh),
// and runs ahead from one strand into the next. A row-major slab would need a copy for each row, so it is only asked
// into L2, and its slot stays empty.
#pragma once

#include "matmul_piped_rings.cuh"
#include "matmul_strands_params.cuh"

// Where a warp is in its pair's ring.
struct StrandRing {
    int pair;
    Cursor at;
};

WEFT_DEVICE uint64_t *full_barrier(const StrandRing &ring) {
    return strands_shared()->rings[ring.pair] + 2 * ring.at.slot;
}
WEFT_DEVICE uint64_t *empty_barrier(const StrandRing &ring) { return full_barrier(ring) + 1; }

WEFT_DEVICE uint8_t *ring_slot(const StrandsParams &p, const StrandRing &ring) {
    return shared_memory() + p.layout.rings_at + (ring.pair * p.slots + ring.at.slot) * p.slot_bytes;
}

// The address of a strand's first slab, once its expert is known.
WEFT_DEVICE const uint8_t *routed_address(const StrandsParams &p, const Strand &strand) {
    if (p.stage == DENSE) return strand.address;
    barrier_wait(&strands_shared()->routed, 0);
    return strand.address + strands_shared()->experts[strand.choice] * p.weights[strand.weight].expert_bytes;
}

// ---- The producer ----

// Each lane asks L2 for one line of a row-major slab.
WEFT_DEVICE void prefetch_rows(const wrt_matrix &weight, const uint8_t *slab) {
    prefetch_line(slab + (lane_index() / 2 * weight.slabs * FLOAT_SLAB_ROW_BYTES + lane_index() % 2 * 128));
}

WEFT_DEVICE void produce_strands(const StrandsParams &p, OwnTiles own, StrandRing ring) {
    WEFT_NO_UNROLL
    for (int index = ring.pair; index < own.strands; index += p.pairs) {
        Strand strand = find_strand(p, own, index);
        const wrt_matrix &weight = p.weights[strand.weight].matrix;
        const uint8_t *from = routed_address(p, strand);
        WEFT_NO_UNROLL
        for (int left = strand.slabs; left > 0; left--) {
            barrier_wait(empty_barrier(ring), ring.at.parity ^ 1);
            __syncwarp();
            if (is_row_major(weight)) {
                if (lane_index() == 0) barrier_arrive(full_barrier(ring));
                prefetch_rows(weight, from);
                from += FLOAT_SLAB_ROW_BYTES;
            } else {
                if (lane_index() == 0) {
                    barrier_arrive_expecting(full_barrier(ring), weight.slab_bytes);
                    copy_bulk_streaming(ring_slot(p, ring), from, weight.slab_bytes, full_barrier(ring));
                }
                from += weight.slab_bytes;
            }
            advance(ring.at, p.slots);
        }
    }
}

// ---- The consumer ----

// Releases the slot that the warp read last, if any, and waits for the next. Any sooner, the arrival could overtake
// loads whose results nothing has waited for.
WEFT_DEVICE void await_slab(const StrandRing &ring, uint64_t *&unreleased) {
    if (unreleased) arrive_as_warp(unreleased);
    unreleased = empty_barrier(ring);
    barrier_wait(full_barrier(ring), ring.at.parity);
}

// `x` is the lane's place in the strand's first step. The wait for it is here, so that the way here costs nothing.
template <class Format>
WEFT_DEVICE void multiply_strand(const StrandsParams &p, StrandRing &ring, uint64_t *&unreleased, const Strand &strand,
                                 const uint8_t *x, float *sums) {
    const uint8_t *address = Format::ROW_MAJOR ? routed_address(p, strand) : nullptr;
    barrier_wait(&strands_shared()->converted, 0);
    WEFT_NO_UNROLL
    for (int left = strand.slabs; left > 0; left--) {
        typename Format::Fragment fragment;
        await_slab(ring, unreleased);
        if constexpr (Format::ROW_MAJOR) {
            fragment = Format::fetch(p.weights[strand.weight].matrix, address);
            __syncwarp(); // without this, ptxas puts some of the loads off until their values are needed
            fragment = Format::arrange(fragment);
            address += Format::STRIDE;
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

WEFT_DEVICE void consume_strands(const StrandsParams &p, OwnTiles own, StrandRing ring) {
    // An mma takes 8 rows of x. Those past the last repeat it, and their sums are dropped.
    const uint8_t *x = shared_memory() + min(quad_index(), p.rows - 1) * p.inputs[0].pitch + 16 * lane_in_quad();
    uint64_t *unreleased = nullptr;
    WEFT_NO_UNROLL
    for (int index = ring.pair; index < own.strands; index += p.pairs) {
        Strand strand = find_strand(p, own, index);
        float sums[4] = {};
        switch (p.weights[strand.weight].matrix.layout) {
#define CASE(id, Format)                                                                                               \
    case id: multiply_strand<Format>(p, ring, unreleased, strand, x + strand.x_at, sums); break;
            FOR_EACH_FORMAT(CASE)
#undef CASE
        }
        store_strand(p, index, sums);
        barrier_arrive(&strands_shared()->multiplied);
    }
}
