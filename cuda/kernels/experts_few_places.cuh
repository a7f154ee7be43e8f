// place_pairs and the routed experts' first narrow_rows in one launch, for a batch that decodes. experts_sorted.cuh has
// the terms.
//
// A block takes one pair. So few pairs are quicker to sort than a launch is, and so every block sorts them all.
#pragma once

#include "divisor.cuh"
#include "experts_sorted.cuh"
#include "matmul_narrow.cuh"

struct FewPlacesParams {
    uint64_t *stamp;
    SortParams sort;
    NarrowParams narrow; // into float16, from an aligned x
    Divisor active;
};

// For each expert, a bit for each row that has chosen it.
WEFT_DEVICE uint32_t *expert_rows() { return (uint32_t *)(shared_memory() + NARROW_SHARED_BYTES); }

// The blocks of the multiplier's rows that the experts before `end` fill. block_rows is a power of two.
WEFT_DEVICE int blocks_before(const SortParams &p, int end) {
    int places = 0;
    for (int expert = lane_index(); expert < end; expert += 32)
        places += (__popc(expert_rows()[expert]) + p.block_rows - 1) & -p.block_rows;
    return warp_sum(places) >> __popc(p.block_rows - 1);
}

// An expert's pairs are in the order of their rows. The first pair of a block lists that block.
WEFT_DEVICE int place_own_pair(const SortParams &p, int row, int expert) {
    uint32_t rows = expert_rows()[expert];
    int earlier = __popc(rows & ((1u << row) - 1));
    int place = blocks_before(p, expert) * p.block_rows + earlier;
    if (threadIdx.x == 0) p.places[blockIdx.x] = place;
    if (threadIdx.x == 0 && (earlier & (p.block_rows - 1)) == 0) {
        ExpertBlock block;
        block.expert = expert;
        block.rows = min(__popc(rows) - earlier, p.block_rows);
        p.expert_blocks[place / p.block_rows] = block;
    }
    return place;
}

static __global__ void __launch_bounds__(NARROW_MAX_THREADS)
    place_and_narrow(const __grid_constant__ FewPlacesParams p) {
    const Mixture &m = p.sort.m;
    int experts = m.kinds[ROUTED].count;
    for (int expert = threadIdx.x; expert < experts; expert += blockDim.x) expert_rows()[expert] = 0;
    const float *x = p.narrow.x + prepare_narrowing(p.narrow);
    __syncthreads();
    release_then_await(p.stamp);

    auto row_of = [&](int pair) { return divide(pair, p.active); };
    auto expert_of = [&](int pair) { return p.sort.routes[pair + row_of(pair) * m.kinds[SHARED].active].expert; };
    int own_expert = expert_of(blockIdx.x);
    int chosen[FEW_PLACES_EACH];
    WEFT_UNROLL
    for (int i = 0; i < FEW_PLACES_EACH; i++) chosen[i] = expert_of(min(threadIdx.x + i * blockDim.x, gridDim.x - 1));
    narrow_row<HALVES, true, false>(p.narrow, x, [&] {
        WEFT_UNROLL
        for (int i = 0; i < FEW_PLACES_EACH; i++) {
            unsigned pair = threadIdx.x + i * blockDim.x;
            if (pair < gridDim.x) atomicAdd(expert_rows() + chosen[i], 1u << row_of(pair));
        }
        __syncthreads();
        return place_own_pair(p.sort, row_of(blockIdx.x), own_expert);
    });
    if (blockIdx.x == 0) end_block_list(p.sort, blocks_before(p.sort, experts));
}
