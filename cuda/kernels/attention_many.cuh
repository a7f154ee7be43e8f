// Attention for many one-row spans, after append_rows has filled the cache. attention_split.cuh says who takes what.
//
// With many rows it is the number of instructions that counts, and not the time of one block. So a row's heads are
// prepared once, beforehand, and blocks are narrow: each warp has more turns to set against its start and its merge,
// and an SM holds enough blocks that some are always reading the cache.
//
// On a batch-invariant device a row has the same splits in any grid, so a block may take several: every gridDim.z-th.
// One that takes them all folds them as it goes.
#pragma once

#include "attention_split.cuh"

template <int DIM>
struct ManyShared {
    StagedHeads<DIM> staged; // the queries alone
    MergeShared<DIM, NARROW_WARPS> merge;
};

template <int DIM>
WEFT_DEVICE void copy_queries(const Attention &a, const DecodeWork &work, StagedHeads<DIM> *staged) {
    const uint16_t *first = prepared_query<DIM>(a, work.piece.first_row, work.first_head);
    WEFT_NO_UNROLL
    for (unsigned at = 8 * threadIdx.x; at < (unsigned)work.heads * DIM; at += 8 * 32 * NARROW_WARPS)
        copy_async(&staged->queries[at / DIM][at % DIM], first + at);
    copy_commit();
}

template <class Cache, class Mask>
static __global__ void __launch_bounds__(32 * NARROW_WARPS, decode_warps_per_sm(Cache::DIM) / NARROW_WARPS)
    attend_many(const __grid_constant__ DecodeParams p) {
    constexpr int DIM = Cache::DIM;
    const Attention &a = p.a;
    ManyShared<DIM> *shared = (ManyShared<DIM> *)shared_memory();
    dependency_release();
    const DecodeWork work = decode_work<Mask, DIM>(p);
    Split split = find_split(p, work, blockIdx.z);
    if (split.index >= split.count) return; // as in attend_decode

    int warp = warp_index();
    int position = split.from + 16 * warp;
    prefetch_turn<Cache, true>(a, work, split, position);
    typename Cache::Place place = locate_turn<Cache>(a, work, position);
    await_inputs(p.stamp);
    copy_queries(a, work, &shared->staged);

    WEFT_NO_UNROLL
    while (true) {
        TurnFragment<Cache> turn = {}; // or else its registers are kept from one split to the next
        if (position < split.to) load_turn<NEAREST>(turn, work, &shared->staged, place, position);
        // The queries have come, or the partials of the last split have been read.
        copy_wait<0>();
        __syncthreads();
        DecodeState<DIM> state = take_turns<NEAREST>(p, work, split, &shared->staged, turn, position);
        store_state(state, work.heads, shared->merge.partials[warp]);
        end_split(p, work, split, load_endings<DIM, NARROW_WARPS>(a, work), &shared->merge);
        int next = split.index + gridDim.z;
        if (next >= split.count) return;

        split = find_split(p, work, next);
        position = split.from + 16 * warp;
        place = locate_turn<Cache>(a, work, position);
    }
}
