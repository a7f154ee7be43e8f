// Attention for one-row spans, with the norms, the rotation and the cache write in the same launch. attention.cuh has
// the terms.
//
// clang-format off
// A block takes one row, one key head, up to 8 of the query heads that share it, and one split of the positions. Its
// warps take turns (attention_turn.cuh), 16 positions at a time:
//
//   | split 0                                 | split 1                                 |
//   | w0 | w1 | ... | w7 | w0 | w1 | ... | w7 | w0 | w1 | ... | w7 | w0 | w1 | ... | w7 |
//   |      a round       |
//
// The block merges its warps' partials. If there are several splits, the last block to finish then folds theirs.
//
// A block makes one slice of its heads' results: all of their values, unless a head is too large for that. The blocks
// of a row's slices each work out the same scores.
//
// blockIdx.x is the row and the slice, blockIdx.y the key head and which of its query heads, and blockIdx.z the split.
// clang-format on
//
// A wide block ends soonest, which is what counts with few rows. With many, blocks are narrow: an SM then holds enough
// of them that some read the cache while others prepare their heads or merge.
//
// For batch invariance a row has the same splits in any grid, so a narrow block may take several: every gridDim.z-th.
// One that takes them all folds them as it goes.
#pragma once

#include "attention_turn.cuh"

// Constants of a layer, which may be absent.
struct Constants {
    const float *values;
    int count;
};

struct DecodeParams {
    uint64_t *stamp;
    Attention a;
    int head_blocks;   // that share out the query heads of one key head
    int most_splits;   // of a row; gridDim.z or more
    void *partials;    // Partial [blockIdx.x][head][most_splits]
    uint32_t *arrived; // [blockIdx.x][blockIdx.y]: how many blocks have stored theirs
    Constants prefetch_list[WIDE_WARPS];
};

template <int DIM, int WARPS>
struct DecodeShared {
    StagedHeads<DIM> staged;
    float2 turns[DIM / 2];
    Partial<SLICE<DIM>> partials[WARPS][DECODE_HEADS]; // their values are in the order of stored_value
    bool arrived_last;
    // For each quartet, the block's earlier splits. A launch in which no block has several leaves this out.
    Merged folded[DECODE_HEADS * SLICE<DIM> / 4];
};

// ---- Who takes what ----

template <class Mask, int DIM>
WEFT_DEVICE DecodeWork decode_work(const DecodeParams &p) {
    constexpr unsigned SLICES = DIM / SLICE<DIM>;
    int group = p.a.heads / p.a.kv_heads;
    int first_in_group = blockIdx.y % p.head_blocks * DECODE_HEADS;
    DecodeWork work;
    work.piece = load_piece(p.a, blockIdx.x / SLICES);
    work.kv_head = blockIdx.y / p.head_blocks;
    work.first_head = work.kv_head * group + first_in_group;
    work.heads = min(group - first_in_group, DECODE_HEADS);
    work.first_value = blockIdx.x % SLICES * SLICE<DIM>;
    work.first_seen = Mask::first_seen(p.a, work.piece.start);
    work.cached = p.a.k ? work.piece.start : work.piece.start + 1;
    return work;
}

struct Split {
    int index;
    int count;    // of the row's splits
    int from, to; // `from` is a multiple of 16. From the count on, a split is empty.
};

template <int WARPS>
WEFT_DEVICE Split find_split(const DecodeParams &p, const DecodeWork &work, int index) {
    constexpr int ROUND = 16 * WARPS;
    // Rounding down stays in the same page, so no earlier page is looked up.
    static_assert(WEFT_PAGE_SIZE % 16 == 0, "a warp's 16 positions must lie in one page");
    int first = work.first_seen & ~15;
    int end = work.piece.start + 1;
    int even_share = (end - first + p.most_splits - 1) / p.most_splits;
    int in_whole_rounds = (even_share + ROUND - 1) & ~(ROUND - 1);
    int each = max(DECODE_SHORTEST_SPLIT, in_whole_rounds);
    Split split;
    split.index = index;
    split.count = (end - first + each - 1) / each;
    split.from = first + min(index, split.count) * each;
    split.to = min(split.from + each, end);
    return split;
}

// Past the row's own position there may be no page, so that one stands in.
template <class Cache>
WEFT_DEVICE typename Cache::Place locate_turn(const Attention &a, const DecodeWork &work, int position) {
    return Cache::locate(a, work.piece, work.kv_head, min(position, work.piece.start));
}

// A block that is alone goes on to the next split, so it asks for that too.
template <class Cache>
WEFT_DEVICE void prefetch_turn(const DecodeParams &p, const DecodeWork &work, const Split &split, int position) {
    int end = gridDim.z == 1 ? work.cached : min(split.to, work.cached);
    if (position < end && lane_index() == 0)
        Cache::prefetch(Cache::locate(p.a, work.piece, work.kv_head, position), min(end - position, 16));
}

// ---- The row's own heads ----

// The warps take turns over the queries. The last two, which are the least likely to have a query or positions, also
// stage the key and the value: this gives KEY or VALUE for those, and less for the others.
template <int WARPS>
WEFT_DEVICE int staged_kind(int warp) {
    return warp - (WARPS - 2);
}

// A warp's heads. One that it does not stage is empty.
template <int WARPS>
struct OwnSources {
    static constexpr int QUERIES = DECODE_HEADS / WARPS;
    HeadSource queries[QUERIES], fresh;
};

template <int WARPS>
WEFT_DEVICE OwnSources<WARPS> own_sources(const Attention &a, const DecodeWork &work, int warp) {
    int row = work.piece.first_row;
    OwnSources<WARPS> sources = {};
    WEFT_UNROLL
    for (int i = 0; i < sources.QUERIES; i++) {
        int head = i * WARPS + warp;
        if (head < work.heads) sources.queries[i] = query_source(a, row, work.first_head + head, work.piece.start);
    }
    int kind = staged_kind<WARPS>(warp);
    if (kind >= KEY && a.k) sources.fresh = cached_source(a, row, work.kv_head, kind);
    return sources;
}

template <int DIM, int WARPS>
struct OwnHeads {
    static constexpr int PAIRS = (DIM / 2 - 1) / (32 * WARPS) + 1; // whose turns a thread works out
    Frequency frequencies[PAIRS];
    FloatHead<DIM> queries[OwnSources<WARPS>::QUERIES], fresh;
};

template <int DIM, int WARPS>
WEFT_DEVICE OwnHeads<DIM, WARPS> load_own_heads(const Attention &a, const DecodeWork &work,
                                                const OwnSources<WARPS> &sources) {
    OwnHeads<DIM, WARPS> own;
    WEFT_UNROLL
    for (int i = 0; i < own.PAIRS; i++)
        own.frequencies[i] = load_frequency(a, work.piece.first_row, i * 32 * WARPS + threadIdx.x);
    WEFT_UNROLL
    for (int i = 0; i < sources.QUERIES; i++) own.queries[i] = load_source<DIM>(a, sources.queries[i]);
    own.fresh = load_source<DIM>(a, sources.fresh);
    return own;
}

// Puts the block's queries, and the row's key and value, in shared memory.
template <class Cache, int DIM, int WARPS>
WEFT_DEVICE void stage_own_heads(const Attention &a, const DecodeWork &work, const OwnSources<WARPS> &sources,
                                 const OwnHeads<DIM, WARPS> &own, DecodeShared<DIM, WARPS> *shared, int warp) {
    WeightedHead<DIM> queries[OwnSources<WARPS>::QUERIES];
    WEFT_UNROLL
    for (int i = 0; i < sources.QUERIES; i++) queries[i] = weigh_head(own.queries[i]);
    WeightedHead<DIM> fresh = weigh_head(own.fresh);
    WEFT_UNROLL
    for (int i = 0; i < own.PAIRS; i++)
        store_turn(a, work.piece.start, i * 32 * WARPS + threadIdx.x, own.frequencies[i], shared->turns);
    __syncthreads();

    WEFT_UNROLL
    for (int i = 0; i < sources.QUERIES; i++) {
        int head = i * WARPS + warp;
        if (head >= work.heads) break;
        prepare_head(shared->staged.queries[head], a, sources.queries[i], queries[i], shared->turns);
        Cache::adapt(shared->staged.queries[head]);
    }
    int kind = staged_kind<WARPS>(warp);
    if (kind >= KEY) {
        prepare_head(shared->staged.fresh[kind], a, sources.fresh, fresh, shared->turns);
        Cache::encode(shared->staged.fresh[kind], kind);
    }
    __syncthreads();
}

// ---- A split ----

// A warp's turns. The first is at `position`, and its cached positions are in `turn` if WHICH is UNCACHED.
template <class Cache, Positions WHICH, int DIM, int WARPS>
WEFT_DEVICE DecodeState<DIM> take_turns(const DecodeParams &p, const DecodeWork &work, const Split &split,
                                        const DecodeShared<DIM, WARPS> *shared, TurnFragment<Cache> &turn,
                                        typename Cache::Place place, int position) {
    constexpr int ROUND = 16 * WARPS;
    DecodeState<DIM> state = {};
    state.peak = NO_SCORE;
    if (position >= split.to) return state;
    load_turn<Cache, WHICH>(turn, work, &shared->staged, place, position);
    WEFT_NO_UNROLL
    while (true) {
        // The page table is read a turn ahead, so that the loads of keys never wait for it.
        place = locate_turn<Cache>(p.a, work, position + ROUND);
        float scores[4];
        score_turn(scores, work, &shared->staged, turn, position);
        prefetch_turn<Cache>(p, work, split, position + 2 * ROUND);
        add_turn(state, scores, turn);
        position += ROUND;
        if (position >= split.to) return state;
        load_turn<Cache, ALL_POSITIONS>(turn, work, &shared->staged, place, position);
    }
}

// ---- Merging ----

// Counts this block as having stored its partials, and tells all its threads whether it was the last to. That one also
// clears the counter for the next kernel.
WEFT_DEVICE void arrive(uint32_t *counter, int blocks, bool *was_last) {
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
        *was_last = atomicAdd(counter, 1u) == (uint32_t)blocks - 1;
        if (*was_last) atomicExch(counter, 0u);
        __threadfence();
    }
    __syncthreads();
}

// The threads take turns over the quartets of the block's results: the groups of four values.
struct Quartet {
    int head;   // among the block's
    int stored; // where it lies in a warp's partial
    int value;  // its first, in the slice
};

template <int DIM>
WEFT_DEVICE Quartet quartet_at(unsigned index) {
    Quartet quartet;
    quartet.head = 4 * index / SLICE<DIM>;
    quartet.stored = 4 * index % SLICE<DIM>;
    quartet.value = stored_value(quartet.stored);
    return quartet;
}

// Past the block's last head, this loads nothing.
WEFT_DEVICE HeadEnding quartet_ending(const Attention &a, const DecodeWork &work, Quartet quartet) {
    if (quartet.head >= work.heads) return {};
    return load_ending(a, work.piece.first_row, work.first_head + quartet.head, work.first_value + quartet.value);
}

// A thread's quartets, from one split to the row's results.
template <int DIM, int WARPS>
struct Results {
    static constexpr int THREADS = 32 * WARPS;
    static constexpr int EACH = (DECODE_HEADS * SLICE<DIM> / 4 - 1) / THREADS + 1;
    Merged merged[EACH];
    HeadEnding endings[EACH];

    WEFT_DEVICE int index(int i) { return i * THREADS + threadIdx.x; }
};

// Whether one block takes all of a row's splits.
WEFT_DEVICE bool is_alone(const Split &split) { return gridDim.z == 1 || split.count == 1; }

template <int DIM>
WEFT_DEVICE Partial<SLICE<DIM>> *partials_of_splits(const DecodeParams &p, const DecodeWork &work, Quartet quartet) {
    int64_t head = (int64_t)blockIdx.x * p.a.heads + work.first_head + quartet.head; // among all rows' and slices'
    return (Partial<SLICE<DIM>> *)p.partials + head * p.most_splits;
}

// Merges the warps' states. A block that is alone adds that to its earlier splits, and any other stores it.
template <int DIM, int WARPS>
WEFT_DEVICE Results<DIM, WARPS> end_split(const DecodeParams &p, const DecodeWork &work, const Split &split,
                                          const DecodeState<DIM> &state, DecodeShared<DIM, WARPS> *shared, int warp) {
    Results<DIM, WARPS> results = {};
    // The gates and the sinks arrive while the warps are merged.
    WEFT_UNROLL
    for (int i = 0; i < results.EACH; i++)
        results.endings[i] = quartet_ending(p.a, work, quartet_at<DIM>(results.index(i)));
    store_state(state, work.heads, shared->partials[warp]);
    __syncthreads();

    WEFT_UNROLL
    for (int i = 0; i < results.EACH; i++) {
        Quartet quartet = quartet_at<DIM>(results.index(i));
        if (quartet.head >= work.heads) break;
        Merged merged = merge_partials<WARPS>(&shared->partials[0][quartet.head], DECODE_HEADS, quartet.stored);
        if (!is_alone(split)) {
            store_partial(partials_of_splits<DIM>(p, work, quartet) + split.index, quartet.stored, merged);
        } else if (WARPS < WIDE_WARPS && split.count > 1) {
            if (split.index > 0) merged = fold(shared->folded[results.index(i)], merged);
            shared->folded[results.index(i)] = merged;
        }
        results.merged[i] = merged;
    }
    return results;
}

// After the block's last split: stores the row's results, unless another block has yet to end.
template <int DIM, int WARPS>
WEFT_DEVICE void finish_heads(const DecodeParams &p, const DecodeWork &work, const Split &split,
                              const Results<DIM, WARPS> &results, DecodeShared<DIM, WARPS> *shared) {
    if (!is_alone(split)) {
        int blocks = min(split.count, (int)gridDim.z);
        arrive(p.arrived + blockIdx.x * gridDim.y + blockIdx.y, blocks, &shared->arrived_last);
        if (!shared->arrived_last) return;
    }
    WEFT_UNROLL
    for (int i = 0; i < results.EACH; i++) {
        Quartet quartet = quartet_at<DIM>(results.index(i));
        if (quartet.head >= work.heads) break;
        Merged merged = results.merged[i];
        if (!is_alone(split))
            merged = fold_partials(partials_of_splits<DIM>(p, work, quartet), split.count, quartet.stored);
        store_attended(p.a, work.piece.first_row, work.first_head + quartet.head, work.first_value + quartet.value,
                       merged, results.endings[i]);
    }
}

template <class Cache, class Mask, int WARPS>
static __global__ void __launch_bounds__(32 * WARPS, decode_warps_per_sm(Cache::DIM) / WARPS)
    attend_decode(const __grid_constant__ DecodeParams p) {
    constexpr int DIM = Cache::DIM;
    constexpr bool WIDE = WARPS == WIDE_WARPS;
    const Attention &a = p.a;
    DecodeShared<DIM, WARPS> *shared = (DecodeShared<DIM, WARPS> *)shared_memory();
    dependency_release();
    const DecodeWork work = decode_work<Mask, DIM>(p);
    Split split = find_split<WARPS>(p, work, blockIdx.z);
    // A block with no positions makes room for the next kernel at once. The grid still cannot end before the kernel
    // ahead of it, since the first split always has positions, and waits.
    if (split.index >= split.count) return;

    int warp = warp_index();
    int position = split.from + 16 * warp;
    prefetch_turn<Cache>(p, work, split, position);
    prefetch_turn<Cache>(p, work, split, position + 16 * WARPS);
    if (WIDE && lane_index() == 0) prefetch_floats(p.prefetch_list[warp].values, p.prefetch_list[warp].count);
    typename Cache::Place place = locate_turn<Cache>(a, work, position);
    const OwnSources<WARPS> sources = own_sources<WARPS>(a, work, warp);
    await_inputs(p.stamp);

    // A warp of a wide block has few heads, and so has registers for its first turn while it prepares them.
    OwnHeads<DIM, WARPS> own = load_own_heads<DIM>(a, work, sources);
    TurnFragment<Cache> turn;
    if constexpr (WIDE) load_turn<Cache, CACHED>(turn, work, &shared->staged, place, position);
    stage_own_heads<Cache>(a, work, sources, own, shared, warp);

    // One block stores the row's own key and value, which no block reads from the cache.
    bool first_of_key_head = (int)blockIdx.y == work.kv_head * p.head_blocks && work.first_value == 0;
    int kind = staged_kind<WARPS>(warp);
    if (kind >= KEY && first_of_key_head && blockIdx.z == 0 && a.k)
        Cache::write(Cache::locate(a, work.piece, work.kv_head, work.piece.start), kind, shared->staged.fresh[kind]);

    WEFT_NO_UNROLL
    while (true) {
        constexpr Positions TO_LOAD = WIDE ? UNCACHED : ALL_POSITIONS;
        DecodeState<DIM> state = take_turns<Cache, TO_LOAD>(p, work, split, shared, turn, place, position);
        Results<DIM, WARPS> results = end_split(p, work, split, state, shared, warp);
        int next = split.index + gridDim.z;
        if (WIDE || next >= split.count) return finish_heads(p, work, split, results, shared);

        split = find_split<WARPS>(p, work, next);
        position = split.from + 16 * warp;
        place = locate_turn<Cache>(a, work, position);
        __syncthreads(); // the warps' partials are free again
    }
}
