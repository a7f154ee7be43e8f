// Planted mistakes in the use of Hopper's instructions. mistakes.cuh says how they are run.
#include "../../kernels/intrinsics_hopper.cuh"
#include "mistakes.cuh"

constexpr int WARPGROUP = 128, THREADS = 3 * WARPGROUP, WORDS = 2048, SHARED_BYTES = 16384;

// ---- wgmma on a tile that threads write ----

constexpr int TILE_BYTES = 64 * 128;
enum { PUBLISH = 1, PUBLISH_EARLY = 2, BEGIN = 4, TOUCH = 8, END = 16, REFILL = 32, ALL_STEPS = PUBLISH | BEGIN | END };

WEFT_DEVICE void fill_tile() {
    for (int i = TID; i < TILE_BYTES / 16; i += THREADS) SHARED_ROWS[i] = make_uint4(0, 0, 0, 0);
}

WEFT_DEVICE void square_tile(int steps, unsigned threads = THREADS, int offset = 0) {
    if (steps & PUBLISH_EARLY) wgmma_publish_shared();
    fill_tile();
    if (steps & PUBLISH) wgmma_publish_shared();
    __syncthreads();
    float sums[32] = {};
    if (TID >= threads) return;
    if (steps & BEGIN) wgmma_begin<32>(sums);
    wgmma_half(sums, wgmma_operand(SHARED), wgmma_operand(SHARED) + offset);
    if (steps & TOUCH) sums[3] = 1;
    if (steps & REFILL) {
        __syncthreads();
        fill_tile();
    }
    if (steps & END) wgmma_end<32>(sums);
}

KERNEL(wgmma_without_proxy_fence) { square_tile(ALL_STEPS ^ (p.wrong ? PUBLISH : 0)); }
KERNEL(wgmma_proxy_fence_too_early) { square_tile(ALL_STEPS ^ (p.wrong ? PUBLISH | PUBLISH_EARLY : 0)); }
KERNEL(wgmma_without_begin) { square_tile(ALL_STEPS ^ (p.wrong ? BEGIN : 0)); }
KERNEL(wgmma_without_end) { square_tile(ALL_STEPS ^ (p.wrong ? END : 0)); }
KERNEL(wgmma_sums_touched) { square_tile(ALL_STEPS | (p.wrong ? TOUCH : 0)); }
KERNEL(wgmma_tile_reused) { square_tile(ALL_STEPS | (p.wrong ? REFILL : 0)); }
KERNEL(wgmma_by_three_warps) { square_tile(ALL_STEPS, p.wrong ? 96 : WARPGROUP); }
KERNEL(wgmma_operands_differ) { square_tile(ALL_STEPS, THREADS, p.wrong && TID < 32 ? 2 : 0); }
KERNEL(wgmma_operand_misaligned) { square_tile(ALL_STEPS, THREADS, p.wrong ? 1 : 2); }

// ---- A pipeline ----
//
// Warp 8 copies weights and x into a ring of two stages, and two warpgroups multiply them with a group in flight. Each
// warp of theirs frees a stage once its wgmma has ended.

constexpr int CONSUMERS = 2 * WARPGROUP, TURNS = 5, COLUMNS = 16;
constexpr int X_BYTES = COLUMNS * 128, WEIGHT_BYTES = 1024, STAGE_BYTES = X_BYTES + WEIGHT_BYTES;

enum Fault {
    NO_FAULT,
    NO_INIT,
    NO_INIT_FENCE,
    NO_FULL_WAIT,
    FULL_PARITY,
    NO_EMPTY_WAIT,
    EMPTY_PARITY,
    EARLY_FREE,
    ALL_LANES_FREE,
    ONE_WARP_FREES,
    NO_FREE,
    FEW_BYTES,
    MANY_BYTES,
    EXTRA_TURN,
    EARLY_X,
    NO_FENCE,
    NO_COMMIT,
    NO_LAST_WAIT,
    NO_PIN,
    READ_IN_FLIGHT
};

WEFT_DEVICE uint8_t *stage(int turn) { return shared_memory() + turn % 2 * STAGE_BYTES; }
WEFT_DEVICE uint64_t *full(int turn) { return (uint64_t *)(shared_memory() + 2 * STAGE_BYTES) + turn % 2; }
WEFT_DEVICE uint64_t *empty(int turn) { return full(turn) + 2; }

WEFT_DEVICE void make_ring(Fault fault) {
    for (int turn = 0; TID == 0 && turn < 2; turn++) {
        if (fault != NO_INIT) barrier_init(full(turn), 1); // barrier_before_fence
        barrier_init(empty(turn), fault == ONE_WARP_FREES ? 1 : CONSUMERS / 32);
    }
    if (TID == 0 && fault != NO_INIT_FENCE) wgmma_publish_shared();
    __syncthreads();
}

WEFT_DEVICE void produce(params p, Fault fault) {
    int lane = TID % 32, bytes = STAGE_BYTES + 16 * (fault == MANY_BYTES) - 16 * (fault == FEW_BYTES);
    for (int turn = 0; turn < TURNS + (fault == EXTRA_TURN); turn++) {
        int parity = turn / 2 % 2 ^ (fault != EMPTY_PARITY);
        if (fault != NO_EMPTY_WAIT) barrier_wait(empty(turn), parity); // wrong_first_parity
        if (lane == 0) barrier_arrive_expecting(full(turn), bytes);    // refill_without_wait
        __syncwarp();
        if (lane == 0) copy_bulk_streaming(stage(turn) + X_BYTES, p.settled, WEIGHT_BYTES, full(turn));
        if (fault != EARLY_X) dependency_wait();
        if (lane < COLUMNS) copy_bulk(stage(turn) + 128 * lane, p.in, 128, full(turn)); // overlap_early_bulk_copy
    }
}

WEFT_DEVICE void free_stage(int turn, Fault fault) {
    __syncwarp();
    bool frees = fault == ONE_WARP_FREES ? TID == 0 : fault == ALL_LANES_FREE || TID % 32 == 0;
    if (frees && !(fault == NO_FREE && TID == 32)) barrier_arrive(empty(turn)); // too_many_arrivals
}

WEFT_DEVICE void consume(params p, Fault fault) {
    float sums[COLUMNS / 2];
    for (int turn = 0; turn < TURNS; turn++) {
        int parity = fault == FULL_PARITY ? 0 : turn / 2 % 2;
        if (fault != NO_FULL_WAIT) barrier_wait(full(turn), parity);      // too_many_bytes_expected
        uint32_t word = ((const uint32_t *)(stage(turn) + X_BYTES))[TID]; // read_without_wait
        uint32_t a[4] = {word, word, word, word};
        if (fault != NO_FENCE || turn == 0) wgmma_fence();
        wgmma_tile<COLUMNS, HALVES>(sums, a, wgmma_operand(stage(turn)), turn > 0); // group_without_fence
        if (fault != NO_COMMIT) wgmma_commit();
        if (fault == EARLY_FREE && turn > 0) free_stage(turn - 1, fault);
        wgmma_wait<1>();
        if (fault != EARLY_FREE && turn > 0) free_stage(turn - 1, fault);
    }
    if (fault == NO_LAST_WAIT) return;
    if (fault != READ_IN_FLIGHT) wgmma_wait<0>();
    if (fault != NO_PIN) pin_registers<COLUMNS / 2>(sums);
    p.out[GID] = __float_as_uint(sums[5]); // sums_read_in_flight
}

WEFT_DEVICE void pipeline(params p, Fault planted) {
    Fault fault = p.wrong ? planted : NO_FAULT;
    make_ring(fault);
    if (TID < CONSUMERS)
        consume(p, fault);
    else if (TID < CONSUMERS + 32)
        produce(p, fault);
}

KERNEL(barrier_never_made) { pipeline(p, NO_INIT); }
KERNEL(barrier_before_fence) { pipeline(p, NO_INIT_FENCE); }
KERNEL(read_without_wait) { pipeline(p, NO_FULL_WAIT); }
KERNEL(stale_parity) { pipeline(p, FULL_PARITY); }
KERNEL(refill_without_wait) { pipeline(p, NO_EMPTY_WAIT); }
KERNEL(wrong_first_parity) { pipeline(p, EMPTY_PARITY); }
KERNEL(freed_before_wgmma_ends) { pipeline(p, EARLY_FREE); }
KERNEL(too_many_arrivals) { pipeline(p, ALL_LANES_FREE); }
KERNEL(freed_by_one_warp) { pipeline(p, ONE_WARP_FREES); }
KERNEL(too_few_arrivals) { pipeline(p, NO_FREE); }
KERNEL(too_few_bytes_expected) { pipeline(p, FEW_BYTES); }
KERNEL(too_many_bytes_expected) { pipeline(p, MANY_BYTES); }
KERNEL(ends_with_copy_in_flight) { pipeline(p, EXTRA_TURN); }
KERNEL(overlap_early_bulk_copy) { pipeline(p, EARLY_X); }
KERNEL(group_without_fence) { pipeline(p, NO_FENCE); }
KERNEL(group_without_commit) { pipeline(p, NO_COMMIT); }
KERNEL(ends_with_group_in_flight) { pipeline(p, NO_LAST_WAIT); }
KERNEL(sums_not_pinned) { pipeline(p, NO_PIN); }
KERNEL(sums_read_in_flight) { pipeline(p, READ_IN_FLIGHT); }

// ---- One barrier ----

WEFT_DEVICE uint64_t *make_barrier(int arrivals, int number = 0) {
    uint64_t *barrier = (uint64_t *)(shared_memory() + SHARED_BYTES / 2) + number;
    if (TID == 0) barrier_init(barrier, arrivals);
    wgmma_publish_shared();
    __syncthreads();
    return barrier;
}

WEFT_DEVICE void copy_and_wait(uint64_t *barrier, void *to, const void *from, int bytes) {
    if (TID == 0) {
        barrier_arrive_expecting(barrier, bytes);
        copy_bulk(to, from, bytes, barrier);
    }
    barrier_wait(barrier, 0);
}

KERNEL(bulk_misaligned_source) { copy_and_wait(make_barrier(1), SHARED, p.in + 2 * p.wrong, 32); }
KERNEL(bulk_misaligned_destination) { copy_and_wait(make_barrier(1), SHARED + 2 * p.wrong, p.in, 32); }
KERNEL(bulk_odd_size) { copy_and_wait(make_barrier(1), SHARED, p.in, 32 + 8 * p.wrong); }
KERNEL(bulk_past_source) { copy_and_wait(make_barrier(1), SHARED, p.in + WORDS - 4, 16 + 16 * p.wrong); }
KERNEL(bulk_past_shared) { copy_and_wait(make_barrier(1), SHARED + SHARED_BYTES / 4 - 4, p.in, 16 + 16 * p.wrong); }
KERNEL(bulk_over_barrier) { copy_and_wait(make_barrier(1), SHARED + 4 * p.wrong, p.in, SHARED_BYTES / 2); }

KERNEL(bulk_of_own_output) {
    p.out[GID] = 1;
    copy_and_wait(make_barrier(1), SHARED, (p.wrong ? p.out : p.in) + blockIdx.x * THREADS, 16); // bulk_of_own_output
}

KERNEL(bulk_over_unpublished_write) {
    uint64_t *barrier = make_barrier(1);
    SHARED[TID] = 1; // bulk_over_unpublished_write
    if (!p.wrong) wgmma_publish_shared();
    __syncthreads();
    copy_and_wait(barrier, SHARED, p.in, 16);
}

// One thread's wait reaches the others through any barrier.
KERNEL(wait_of_another_thread) {
    uint64_t *barrier = make_barrier(1);
    if (TID == 0) copy_and_wait(barrier, SHARED, p.in, 16);
    if (!p.wrong) __syncthreads();
    if (p.wrong) __syncwarp();
    if (TID < 33) p.out[GID] = SHARED[0]; // wait_of_another_thread
}

// A lane's arrival says nothing of the other lanes, unless a __syncwarp() came first.
KERNEL(arrival_for_other_lanes) {
    uint64_t *barrier = make_barrier(THREADS / 32);
    SHARED[TID] = 0;
    __syncthreads();
    SHARED[TID] = 1; // arrival_for_other_lanes
    if (!p.wrong) __syncwarp();
    if (TID % 32 == 0) barrier_arrive(barrier);
    barrier_wait(barrier, 0);
    p.out[GID] = SHARED[TID ^ 32];
}

// Every warp reads one word, and the thread that then writes it has heard from all but the first, or from all.
KERNEL(one_reader_unheard) {
    if (TID == 0) SHARED[0] = 0;
    uint64_t *barrier = make_barrier(THREADS - 32 * p.wrong);
    p.out[GID] = SHARED[0]; // one_reader_unheard
    if (TID >= 32 || !p.wrong) barrier_arrive(barrier);
    if (TID != THREADS - 1) return;
    barrier_wait(barrier, 0);
    SHARED[0] = 1;
}

// Thread 0 ends two phases, and nothing holds it back until thread 32 has seen the first.
KERNEL(phase_missed) {
    uint64_t *barrier = make_barrier(1), *ready = make_barrier(1, 1);
    if (TID == 32) {
        barrier_arrive(ready);
        barrier_wait(barrier, 0); // phase_missed
    }
    if (TID != 0) return;
    barrier_wait(ready, 0);
    barrier_arrive(barrier);
    barrier_wait(barrier, 0);
    if (p.wrong) barrier_arrive(barrier);
}

// The second wait is for the same phase as the first, so it passes before the second copy has landed.
KERNEL(wait_with_old_parity) {
    uint64_t *barrier = make_barrier(1);
    if (TID != 0) return;
    copy_and_wait(barrier, SHARED, p.in, 16);
    copy_and_wait(barrier, SHARED, p.in, 16);
    if (!p.wrong) barrier_wait(barrier, 1);
    p.out[GID] = SHARED[0]; // wait_with_old_parity
}

KERNEL(copy_after_phase_ended) {
    uint64_t *barrier = make_barrier(1);
    if (TID != 0) return;
    barrier_arrive_expecting(barrier, p.wrong ? 0 : 16);
    copy_bulk(SHARED, p.in, 16, barrier); // copy_after_phase_ended
    barrier_wait(barrier, 0);
}

KERNEL(barrier_used_at_once) {
    uint64_t *barrier = (uint64_t *)shared_memory(), *ready = make_barrier(1);
    if (TID == 0) {
        barrier_arrive(ready);
        barrier_init(barrier, 1);
        wgmma_publish_shared();
    }
    barrier_wait(ready, 0);
    if (!p.wrong) __syncthreads();
    if (TID == 32) barrier_arrive(barrier); // barrier_used_at_once
}

// ---- sync_some_threads ----

KERNEL(barrier_of_too_few) {
    SHARED[TID] = 0;
    __syncthreads();
    if (TID >= CONSUMERS) return;
    SHARED[TID] = 1; // barrier_of_too_few
    if (!p.wrong) sync_some_threads<2, CONSUMERS>();
    if (TID < WARPGROUP) sync_some_threads<3, WARPGROUP>();
    if (TID >= WARPGROUP) sync_some_threads<4, WARPGROUP>();
    p.out[GID] = SHARED[TID ^ WARPGROUP];
}

KERNEL(barrier_of_too_many) {
    if (TID < WARPGROUP || (TID < CONSUMERS && !p.wrong)) sync_some_threads<2, CONSUMERS>(); // barrier_of_too_many
}

KERNEL(barrier_counts_differ) {
    if (TID < 32 && p.wrong)
        sync_some_threads<2, WARPGROUP>();
    else if (TID < CONSUMERS)
        sync_some_threads<2, CONSUMERS>();
}

KERNEL(barrier_of_half_warps) {
    if (p.wrong ? TID % 32 < 16 : TID < THREADS / 2) sync_some_threads<2, THREADS / 2>(); // barrier_of_half_warps
}

// Twice over, the consumers write, and in the last block to arrive they read what the others wrote. The second time,
// the mistake leaves the second warpgroup out of the barrier before the leader's fence.
KERNEL(fence_misses_a_warpgroup) {
    for (int turn = 0; TID < CONSUMERS && turn < 2; turn++) {
        uint32_t *parts = p.out + turn * BLOCKS * CONSUMERS;
        parts[blockIdx.x * CONSUMERS + TID] = 1;
        if (!p.wrong || turn == 0) sync_some_threads<2, CONSUMERS>();
        if (TID < WARPGROUP) sync_some_threads<3, WARPGROUP>();
        if (TID == 0) {
            __threadfence();
            SHARED[turn] = atomicAdd(p.out + WORDS - 1 - turn, 1);
            __threadfence();
        }
        sync_some_threads<2, CONSUMERS>();
        for (int block = 0; SHARED[turn] == BLOCKS - 1 && block < BLOCKS; block++)
            SHARED[4 + TID] = load_coherent(parts + block * CONSUMERS + TID / 4 * 4).x; // fence_misses_a_warpgroup
    }
}

KERNEL(overlap_wait_of_other_warps) {
    if (TID == (p.wrong ? CONSUMERS : 0)) dependency_wait();
    if (TID >= CONSUMERS) return;
    sync_some_threads<2, CONSUMERS>();
    p.out[GID] = 1; // overlap_wait_of_other_warps
}

// ---- Registers: each thread starts with 168 ----

KERNEL(registers_over_budget) {
    if (TID >= CONSUMERS)
        lower_registers<40>();
    else if (p.wrong)
        raise_registers<240>(); // registers_over_budget
    else
        raise_registers<232>();
}

KERNEL(registers_lowered_by_one_warp) {
    if (TID < (p.wrong ? 32 : WARPGROUP)) lower_registers<40>();
}

KERNEL(registers_lowered_upwards) {
    if (p.wrong) lower_registers<176>(); // registers_lowered_upwards
}

static const mistake cases[] = {
    CASE(wgmma_without_proxy_fence),
    CASE(wgmma_proxy_fence_too_early),
    CASE(wgmma_without_begin),
    CASE(wgmma_without_end),
    CASE(wgmma_sums_touched),
    CASE(wgmma_tile_reused),
    CASE(wgmma_by_three_warps),
    CASE(wgmma_operands_differ),
    CASE(wgmma_operand_misaligned),
    CASE(barrier_never_made),
    CASE(barrier_before_fence),
    CASE(read_without_wait),
    CASE(stale_parity),
    CASE(refill_without_wait),
    CASE(wrong_first_parity),
    CASE(freed_before_wgmma_ends),
    CASE(too_many_arrivals),
    CASE(freed_by_one_warp),
    CASE(too_few_arrivals),
    CASE(too_few_bytes_expected),
    CASE(too_many_bytes_expected),
    CASE(ends_with_copy_in_flight),
    CASE(overlap_early_bulk_copy),
    CASE(group_without_fence),
    CASE(group_without_commit),
    CASE(ends_with_group_in_flight),
    CASE(sums_not_pinned),
    CASE(sums_read_in_flight),
    CASE(bulk_misaligned_source),
    CASE(bulk_misaligned_destination),
    CASE(bulk_odd_size),
    CASE(bulk_past_source),
    CASE(bulk_past_shared),
    CASE(bulk_over_barrier),
    CASE(bulk_of_own_output),
    CASE(bulk_over_unpublished_write),
    CASE(wait_of_another_thread),
    CASE(arrival_for_other_lanes),
    CASE(one_reader_unheard),
    CASE(phase_missed),
    CASE(wait_with_old_parity),
    CASE(copy_after_phase_ended),
    CASE(barrier_used_at_once),
    CASE(barrier_of_too_few),
    CASE(barrier_of_too_many),
    CASE(barrier_counts_differ),
    CASE(barrier_of_half_warps),
    CASE(fence_misses_a_warpgroup),
    CASE(overlap_wait_of_other_warps),
    CASE(registers_over_budget),
    CASE(registers_lowered_by_one_warp),
    CASE(registers_lowered_upwards),
};

int main(int argc, char **argv) { return run_mistake(argc, argv, cases, {"hopper", THREADS, SHARED_BYTES, WORDS}); }
