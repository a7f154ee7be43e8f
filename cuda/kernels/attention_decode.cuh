// Attention for a few one-row spans, with the norms, the rotation and the cache write in the same launch. Its blocks
// are wide, so that they end soon. attention_split.cuh says who takes what.
//
// On a batch-invariant device only as many warps take turns as attend_many has. The others' partials add exactly zero.
#pragma once

#include "attention_split.cuh"

template <int DIM>
struct DecodeShared {
    StagedHeads<DIM> staged;
    float2 turns[DIM / 2];
    MergeShared<DIM, WIDE_WARPS> merge;
};

// Warp w stages query w, if the block has so many. The last two warps, which are the least likely to have a query or
// positions, also stage the key and the value: this gives KEY or VALUE for those, and less for the others.
WEFT_DEVICE int staged_kind(int warp) { return warp - (WIDE_WARPS - 2); }

// A warp's two heads. One that it does not stage is empty.
struct OwnSources {
    HeadSource query, fresh;
};

WEFT_DEVICE OwnSources own_sources(const Attention &a, const DecodeWork &work, int warp) {
    int row = work.piece.first_row;
    OwnSources sources = {};
    if (warp < work.heads) sources.query = query_source(a, row, work.first_head + warp, work.piece.start);
    if (staged_kind(warp) >= KEY && a.k) sources.fresh = cached_source(a, row, work.kv_head, staged_kind(warp));
    return sources;
}

template <int DIM>
struct OwnHeads {
    Frequency frequency;
    FloatHead<DIM> query, fresh;
};

template <int DIM>
WEFT_DEVICE OwnHeads<DIM> load_own_heads(const Attention &a, const DecodeWork &work, const OwnSources &sources) {
    static_assert(DIM / 2 <= 32 * WIDE_WARPS && DECODE_HEADS <= WIDE_WARPS, "a thread a pair, and a warp a query");
    OwnHeads<DIM> own;
    own.frequency = load_frequency(a, work.piece.first_row, threadIdx.x);
    own.query = load_source<DIM>(a, sources.query);
    own.fresh = load_source<DIM>(a, sources.fresh);
    return own;
}

// Puts the block's queries, and the row's key and value, in shared memory.
template <class Cache, int DIM>
WEFT_DEVICE void stage_own_heads(const Attention &a, const DecodeWork &work, const OwnSources &sources,
                                 const OwnHeads<DIM> &own, DecodeShared<DIM> *shared, int warp) {
    WeightedHead<DIM> query = weigh_head(own.query);
    WeightedHead<DIM> fresh = weigh_head(own.fresh);
    store_turn(a, work.piece.start, threadIdx.x, own.frequency, shared->turns);
    __syncthreads();
    if (warp < work.heads) {
        prepare_head(shared->staged.queries[warp], a, sources.query, query, shared->turns);
        Cache::adapt(shared->staged.queries[warp]);
    }
    int kind = staged_kind(warp);
    if (kind >= KEY) {
        prepare_head(shared->staged.fresh[kind], a, sources.fresh, fresh, shared->turns);
        Cache::encode(shared->staged.fresh[kind], kind);
    }
    __syncthreads();
}

template <class Cache, class Mask>
static __global__ void __launch_bounds__(32 * WIDE_WARPS, decode_warps_per_sm(Cache::DIM) / WIDE_WARPS)
    attend_decode(const __grid_constant__ DecodeParams p) {
    constexpr int DIM = Cache::DIM;
    const Attention &a = p.a;
    DecodeShared<DIM> *shared = (DecodeShared<DIM> *)shared_memory();
    dependency_release();
    const DecodeWork work = decode_work<Mask, DIM>(p);
    const Split split = find_split(p, work, blockIdx.z);
    // A block with no positions makes room for the next kernel at once. The grid still cannot end before the kernel
    // ahead of it, since the first split always has positions, and waits.
    if (split.index >= split.count) return;

    int warp = warp_index();
    int position = 16 * warp < p.round ? split.from + 16 * warp : work.piece.start + 1;
    prefetch_turn<Cache, false>(a, work, split, position);
    prefetch_turn<Cache, false>(a, work, split, position + p.round);
    if (lane_index() == 0) prefetch_floats(p.prefetch_list[warp].values, p.prefetch_list[warp].count);
    typename Cache::Place place = locate_turn<Cache>(a, work, position);
    const OwnSources sources = own_sources(a, work, warp);
    await_inputs(p.stamp);

    // The first turn's keys and values are on their way while the row's own heads are prepared.
    OwnHeads<DIM> own = load_own_heads<DIM>(a, work, sources);
    TurnFragment<Cache> turn;
    load_turn<CACHED>(turn, work, &shared->staged, place, position);
    stage_own_heads<Cache>(a, work, sources, own, shared, warp);

    // One block of the last split stores the row's own key and value.
    bool first_of_key_head = work.first_head == work.kv_head * p.group && work.first_value == 0;
    int kind = staged_kind(warp);
    if (kind >= KEY && first_of_key_head && split.to > work.cached)
        Cache::write(Cache::locate(a, work.piece, work.kv_head, work.piece.start), kind, shared->staged.fresh[kind]);

    if (position < split.to) load_turn<UNCACHED>(turn, work, &shared->staged, place, position);
    DecodeState<DIM> state = take_turns<ALL_POSITIONS>(p, work, split, &shared->staged, turn, position);
    auto endings = load_endings<DIM, WIDE_WARPS>(a, work);
    store_state(state, work.heads, shared->merge.partials[warp]);
    end_split(p, work, split, endings, &shared->merge);
}
