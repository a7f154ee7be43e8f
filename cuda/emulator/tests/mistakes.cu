// Kernels with one planted mistake each. `mistakes NAME` runs one with its mistake and then without, and prints what
// CUDA says of each run. The comment on the faulty line lets the test check the line in the report.
#include "harness.cuh"

constexpr int THREADS = 64, BLOCKS = 3, WORDS = THREADS * BLOCKS, SHARED_BYTES = 1024;

struct params {
    uint32_t *in, *out; // WORDS each
    uint32_t *host;     // ordinary host memory
    uint32_t *freed, *settled;
    bool wrong;
};

#define KERNEL(name) static __global__ void name(params p)
#define TID threadIdx.x
#define GID (blockIdx.x * THREADS + threadIdx.x)
#define SHARED ((uint32_t *)shared_memory())
#define SHARED_ROWS ((uint4 *)shared_memory())

// ---- Bounds ----

KERNEL(read_past_end) { p.out[GID] = p.in[GID + p.wrong]; }                             // read_past_end
KERNEL(write_before_start) { (p.out - p.wrong)[GID] = 1; }                              // write_before_start
KERNEL(write_past_shared) { SHARED[192 + TID + p.wrong] = 1; }                          // write_past_shared
KERNEL(read_host_memory) { p.out[GID] = *(p.wrong ? p.host : p.in); }                   // read_host_memory
KERNEL(read_freed_memory) { p.out[GID] = *(p.wrong ? p.freed : p.in); }                 // read_freed_memory
KERNEL(read_null) { p.out[GID] = *(p.wrong ? nullptr : p.in); }                         // read_null
KERNEL(prefetch_past_end) { prefetch_l2(p.in, WORDS * 4 + 16 * p.wrong); }              // prefetch_past_end
KERNEL(stream_past_end) { p.out[GID] = load_streaming(p.in + WORDS - 4 * !p.wrong).x; } // stream_past_end
KERNEL(copy_past_end) { copy_async(SHARED_ROWS + TID, p.in + TID * 4, p.wrong || TID * 4 < WORDS); } // copy_past_end

KERNEL(vector_past_end) {
    uint4 v = ((const uint4 *)p.in)[WORDS / 4 - !p.wrong]; // vector_past_end
    if (GID == 0) *(uint4 *)p.out = v;                     // vector_past_end
}

KERNEL(index_past_local) {
    uint32_t values[4] = {1, 2, 3, 4};
    p.out[GID] = values[TID % (4 + p.wrong)]; // index_past_local
}

// ---- Alignment ----

KERNEL(misaligned_vector_load) {
    uint4 v = *(const uint4 *)(p.in + 4 - 2 * p.wrong); // misaligned_vector_load
    p.out[GID] = v.x + v.w;
}

KERNEL(misaligned_vector_store) {
    *(float2 *)(SHARED + 2 * TID + p.wrong) = make_float2(1, 2); // misaligned_vector_store
}

KERNEL(misaligned_copy) { copy_async(SHARED_ROWS + TID, p.in + p.wrong); } // misaligned_copy

KERNEL(misaligned_matrix_row) {
    SHARED_ROWS[TID] = make_uint4(1, 2, 3, 4);
    __syncthreads();
    p.out[GID] = load_matrices(SHARED + TID % 32 * 4 + p.wrong).x; // misaligned_matrix_row
}

// ---- Shared memory ----

KERNEL(read_unwritten) {
    if (TID != 9 || !p.wrong) SHARED[TID] = 1;
    __syncthreads();
    p.out[GID] = SHARED[TID ^ 32]; // read_unwritten
}

KERNEL(read_half_written) {
    ((uint16_t *)SHARED)[TID] = 1;
    if (!p.wrong) ((uint16_t *)SHARED)[THREADS + TID] = 1;
    __syncthreads();
    p.out[GID] = *(const uint32_t *)(SHARED + (TID == 5 ? THREADS / 2 : 0)); // read_half_written
}

KERNEL(missing_barrier) {
    SHARED[TID] = 0;
    __syncthreads();
    SHARED[TID] = TID; // missing_barrier
    if (!p.wrong) __syncthreads();
    p.out[GID] = SHARED[TID ^ 32]; // missing_barrier
}

KERNEL(missing_barrier_before_reuse) {
    for (int round = 0; round < 2; round++) {
        if (TID == 0) SHARED[0] = round; // missing_barrier_before_reuse
        __syncthreads();
        p.out[GID] = SHARED[0]; // missing_barrier_before_reuse
        if (!p.wrong) __syncthreads();
    }
}

KERNEL(missing_warp_barrier) {
    SHARED[TID] = TID;
    p.out[GID] = __shfl_xor_sync(~0u, TID, 1); // a shuffle orders no memory
    if (!p.wrong) __syncwarp();
    p.out[GID] = SHARED[TID ^ 1]; // missing_warp_barrier
}

KERNEL(narrow_warp_barrier) {
    SHARED[TID] = 0;
    __syncwarp();
    SHARED[TID] = TID; // narrow_warp_barrier
    __syncwarp(TID % 32 < 16 ? 0xffffu : 0xffff0000u);
    p.out[GID] = SHARED[TID ^ (p.wrong ? 16 : 8)]; // narrow_warp_barrier
}

KERNEL(two_writers) { shared_memory()[TID >> p.wrong] = 1; } // two_writers

KERNEL(read_beside_atomics) {
    if (TID == 0) SHARED[0] = 0;
    __syncthreads();
    atomicAdd(SHARED, 1); // read_beside_atomics
    if (!p.wrong) __syncthreads();
    p.out[GID] = SHARED[0]; // read_beside_atomics
}

// ---- cp.async ----

KERNEL(missing_copy_wait) {
    copy_async(SHARED_ROWS + TID, p.in);
    copy_commit();
    if (!p.wrong) copy_wait<0>();
    __syncthreads();
    p.out[GID] = SHARED[TID]; // missing_copy_wait
}

KERNEL(missing_copy_commit) {
    copy_async(SHARED_ROWS + TID, p.in);
    if (!p.wrong) copy_commit();
    copy_wait<0>();
    p.out[GID] = SHARED[4 * TID]; // missing_copy_commit
}

KERNEL(short_copy_wait) {
    for (int stage = 0; stage < 2; stage++) {
        if (TID < 32) copy_async(SHARED_ROWS + 32 * stage + TID, p.in);
        copy_commit();
    }
    copy_wait<1>();
    __syncthreads();
    p.out[GID] = load_matrices(SHARED_ROWS + 32 * p.wrong + TID % 32).x; // short_copy_wait
}

KERNEL(barrier_before_copy_wait) {
    copy_async(SHARED_ROWS + TID, p.in);
    copy_commit();
    __syncthreads();
    copy_wait<0>();
    if (!p.wrong) __syncthreads();
    p.out[GID] = SHARED[4 * (TID ^ 32)]; // barrier_before_copy_wait
}

// ---- Divergence ----

KERNEL(skipped_barrier) {
    if (TID < 32 || !p.wrong) __syncthreads(); // skipped_barrier
}

KERNEL(two_barriers) {
    if (TID < 32 && p.wrong)
        __syncthreads(); // two_barriers
    else
        __syncthreads(); // two_barriers
}

KERNEL(skipped_shuffle) {
    if (TID != 3 || !p.wrong) p.out[GID] = __shfl_sync(~0u, TID, 0); // skipped_shuffle
    __syncthreads();
}

KERNEL(skipped_mma) {
    float c[4] = {};
    if (TID == 3 && p.wrong) return;
    mma_half(c, 0, 0, 0, 0, 0, 0); // skipped_mma
}

KERNEL(mask_without_self) { p.out[GID] = __ballot_sync(p.wrong ? 0xffffu : ~0u, 1); } // mask_without_self

// ---- Between blocks and kernels ----

KERNEL(blocks_share_output) { p.out[p.wrong ? TID : GID] = 1; } // blocks_share_output

KERNEL(threads_share_output) {
    p.out[GID] = 1;
    if (!p.wrong) __syncthreads();
    SHARED[TID] = p.out[GID ^ 32] + p.out[GID ^ 1];
}

// Each block's second warp writes a word, and the last block to arrive reads them all. These are the steps on the way.
enum { FENCE = 1, BARRIER = 2, LEADER_FENCE = 4, FENCE_AFTER_ATOMIC = 8 };

WEFT_DEVICE void last_block_reads(params p, int steps) {
    if (TID == 32) p.out[4 * blockIdx.x] = 1;
    if (steps & FENCE) __threadfence();
    if (steps & BARRIER) __syncthreads();
    if (TID != 0) return;
    if (steps & LEADER_FENCE) __threadfence();
    bool last = atomicAdd(p.out + 100, 1) == BLOCKS - 1;
    if (steps & FENCE_AFTER_ATOMIC) __threadfence();
    for (unsigned block = 0; last && block < BLOCKS; block++)
        if (block != blockIdx.x) p.out[101] += load_coherent(p.out + 4 * block).x;
}

KERNEL(missing_fence) { last_block_reads(p, (p.wrong ? 0 : FENCE) | BARRIER | FENCE_AFTER_ATOMIC); }
KERNEL(fence_without_barrier) { last_block_reads(p, FENCE | (p.wrong ? 0 : BARRIER) | FENCE_AFTER_ATOMIC); }
KERNEL(fence_of_another_thread) { last_block_reads(p, (p.wrong ? 0 : BARRIER) | LEADER_FENCE | FENCE_AFTER_ATOMIC); }
KERNEL(missing_fence_in_reader) { last_block_reads(p, FENCE | BARRIER | (p.wrong ? 0 : FENCE_AFTER_ATOMIC)); }

KERNEL(fence_before_write) {
    if (TID != 0) return;
    if (p.wrong) __threadfence();
    p.out[4 * blockIdx.x] = 1;
    if (!p.wrong) __threadfence();
    if (atomicAdd(p.out + 100, 1) != BLOCKS - 1) return;
    __threadfence();
    for (int block = 0; block < BLOCKS; block++) p.out[101] += load_coherent(p.out + 4 * block).x; // fence_before_write
}

KERNEL(stream_own_output) {
    p.out[GID] = 1;
    __syncthreads();
    SHARED[TID] = load_streaming((p.wrong ? p.out : p.in) + blockIdx.x * THREADS).x; // stream_own_output
}

KERNEL(wait_for_other_block) {
    while (p.wrong && atomicAdd(p.out, 0) == 0) continue; // wait_for_other_block
}

// No kernel wrote p.out, but as far as this one knows, the one ahead is writing it.
KERNEL(overlap_early_read) {
    SHARED[TID] = (p.wrong ? p.out : p.settled)[GID]; // overlap_early_read
    if (TID == 0) dependency_wait();
    __syncthreads();
    p.out[GID] = p.in[GID];
}

KERNEL(overlap_early_write) {
    if (!p.wrong) dependency_wait();
    p.out[GID] = 1; // overlap_early_write
    dependency_wait();
}

KERNEL(overlap_without_wait) {
    if (!p.wrong) dependency_wait();
}

// ---- wgmma ----

constexpr int WARPGROUP = 128, TILE_BYTES = 64 * 128;
enum { PUBLISH = 1, PUBLISH_EARLY = 2, BEGIN = 4, TOUCH = 8, END = 16, REFILL = 32, ALL_STEPS = PUBLISH | BEGIN | END };

WEFT_DEVICE void fill_tile() {
    for (int i = TID; i < TILE_BYTES / 16; i += WARPGROUP) SHARED_ROWS[i] = make_uint4(0, 0, 0, 0);
}

WEFT_DEVICE void square_tile(int steps, unsigned threads = WARPGROUP) {
    if (steps & PUBLISH_EARLY) wgmma_publish_shared();
    fill_tile();
    if (steps & PUBLISH) wgmma_publish_shared();
    __syncthreads();
    float sums[32] = {};
    if (TID >= threads) return;
    if (steps & BEGIN) wgmma_begin<32>(sums);
    wgmma_half(sums, wgmma_operand(SHARED), wgmma_operand(SHARED));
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

// ---- Arithmetic that a GPU and a CPU do differently ----

KERNEL(divide_by_zero) { p.out[GID] = GID / !p.wrong; }       // divide_by_zero
KERNEL(shift_too_far) { p.out[GID] = GID << (31 + p.wrong); } // shift_too_far

KERNEL(fill_input) { p.in[GID] = GID; }

#define CASE(name) {#name, name}

static const struct {
    const char *name;
    void (*kernel)(params);
} cases[] = {
    CASE(read_past_end),
    CASE(write_before_start),
    CASE(write_past_shared),
    CASE(read_host_memory),
    CASE(read_freed_memory),
    CASE(read_null),
    CASE(prefetch_past_end),
    CASE(stream_past_end),
    CASE(copy_past_end),
    CASE(vector_past_end),
    CASE(index_past_local),
    CASE(misaligned_vector_load),
    CASE(misaligned_vector_store),
    CASE(misaligned_copy),
    CASE(misaligned_matrix_row),
    CASE(read_unwritten),
    CASE(read_half_written),
    CASE(missing_barrier),
    CASE(missing_barrier_before_reuse),
    CASE(missing_warp_barrier),
    CASE(narrow_warp_barrier),
    CASE(two_writers),
    CASE(read_beside_atomics),
    CASE(missing_copy_wait),
    CASE(missing_copy_commit),
    CASE(short_copy_wait),
    CASE(barrier_before_copy_wait),
    CASE(skipped_barrier),
    CASE(two_barriers),
    CASE(skipped_shuffle),
    CASE(skipped_mma),
    CASE(mask_without_self),
    CASE(blocks_share_output),
    CASE(threads_share_output),
    CASE(missing_fence),
    CASE(fence_without_barrier),
    CASE(fence_of_another_thread),
    CASE(missing_fence_in_reader),
    CASE(fence_before_write),
    CASE(stream_own_output),
    CASE(wait_for_other_block),
    CASE(overlap_early_read),
    CASE(overlap_early_write),
    CASE(overlap_without_wait),
    CASE(wgmma_without_proxy_fence),
    CASE(wgmma_proxy_fence_too_early),
    CASE(wgmma_without_begin),
    CASE(wgmma_without_end),
    CASE(wgmma_sums_touched),
    CASE(wgmma_tile_reused),
    CASE(wgmma_by_three_warps),
    CASE(divide_by_zero),
    CASE(shift_too_far),
};

static cudaError_t run(const char *name, void (*kernel)(params), bool wrong) {
    bool wgmma = strstr(name, "wgmma") == name;
    setenv("WEFT_EMULATOR_PROFILE", wgmma ? "hopper" : "sm_80", 1);
    cudaStream_t stream = new_stream();
    params p = {nullptr, nullptr, (uint32_t *)calloc(1, 4), nullptr, nullptr, wrong};
    REQUIRE_CUDA(cudaMalloc((void **)&p.freed, WORDS * 4));
    REQUIRE_CUDA(cudaFree(p.freed));
    REQUIRE_CUDA(cudaMalloc((void **)&p.in, WORDS * 4));
    REQUIRE_CUDA(cudaMalloc((void **)&p.out, WORDS * 4));
    REQUIRE_CUDA(cudaMalloc((void **)&p.settled, WORDS * 4));
    emuMarkSettled(p.settled);
    REQUIRE_CUDA(cudaMemsetAsync(p.out, 0, WORDS * 4, stream));
    REQUIRE_CUDA(WEFT_LAUNCH("fill_input", fill_input, BLOCKS, THREADS, 0, stream, false, p));
    bool overlap = strstr(name, "overlap") == name;
    REQUIRE_CUDA(WEFT_LAUNCH(name, kernel, BLOCKS, wgmma ? WARPGROUP : THREADS, wgmma ? TILE_BYTES : SHARED_BYTES,
                             stream, overlap, p));
    cudaError_t error = cudaStreamSynchronize(stream);
    REQUIRE(cudaStreamSynchronize(stream) == error);
    REQUIRE_CUDA(cudaStreamDestroy(stream));
    free(p.host);
    return error;
}

// With no argument, lists the cases. The fixed kernel runs second, to show that a fault leaves the emulator usable.
int main(int argc, char **argv) {
    for (const auto &c : cases) {
        if (argc == 1) puts(c.name);
        if (argc == 1 || strcmp(c.name, argv[1]) != 0) continue;
        puts(cudaGetErrorString(run(c.name, c.kernel, true)));
        puts(cudaGetErrorString(run(c.name, c.kernel, false)));
    }
    return 0;
}
