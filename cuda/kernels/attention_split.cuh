// What the two kernels for one-row spans share: who takes which positions, and how their parts come together.
// attention.cuh has the terms.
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
// blockIdx.x is the key head, which of its query heads, and the slice; blockIdx.y is the row, and blockIdx.z the split.
// So a page's heads are read together, and a launch ends with a batch's newest rows, which are its shortest.
// clang-format on
#pragma once

#include "attention_turn.cuh"
#include "divisor.cuh"

// Constants of a layer, which may be absent.
struct Constants {
    const float *values;
    int count;
};

struct DecodeParams {
    uint64_t *stamp;
    Attention a;
    int group;           // query heads for each key head
    Divisor head_blocks; // that share them out
    int first_span;      // of the launch
    int round;           // the positions that a block takes at once: 16 for each warp that has turns
    int most_splits;     // of a row; gridDim.z or more
    void *partials;      // Partial [blockIdx.y][slice][head][most_splits]
    uint32_t *arrived;   // [blockIdx.y][blockIdx.x]: how many blocks have stored theirs
    Constants prefetch_list[WIDE_WARPS];
};

// ---- Who takes what ----

static_assert(WRT_MAX_HEADS * decode_slices(512) <= UINT16_MAX, "a row has more blocks than block_in_row allows");

// The compiler saves registers if it knows how few there are.
WEFT_DEVICE unsigned block_in_row() { return blockIdx.x & UINT16_MAX; }

template <class Mask, int DIM>
WEFT_DEVICE DecodeWork decode_work(const DecodeParams &p) {
    constexpr unsigned SLICES = DIM / SLICE<DIM>;
    DecodeWork work;
    work.piece = load_piece(p.a, p.first_span + blockIdx.y);
    work.kv_head = __shfl_sync(ALL_LANES, divide(block_in_row() / SLICES, p.head_blocks), 0); // as in warp_index
    int first_in_group = (block_in_row() / SLICES - work.kv_head * p.head_blocks.value) * DECODE_HEADS;
    work.first_head = work.kv_head * p.group + first_in_group;
    work.heads = min(p.group - first_in_group, DECODE_HEADS);
    work.first_value = block_in_row() % SLICES * SLICE<DIM>;
    work.first_seen = Mask::first_seen(p.a, work.piece.start);
    work.cached = p.a.k ? work.piece.start : work.piece.start + 1;
    return work;
}

struct Split {
    int index;
    int count;    // of the row's splits
    int from, to; // `from` is a multiple of 16. They mean nothing from the count on.
};

WEFT_DEVICE Split find_split(const DecodeParams &p, const DecodeWork &work, int index) {
    // Rounding down stays in the same page, so no earlier page is looked up.
    static_assert(WEFT_PAGE_SIZE % 16 == 0, "a warp's 16 positions must lie in one page");
    int first = work.first_seen & ~15;
    int end = work.piece.start + 1;
    Split split = {index, 1, first, end};
    if (p.most_splits == 1 || end - first <= DECODE_SHORTEST_SPLIT) return split;

    int even_share = (end - first + p.most_splits - 1) / p.most_splits;
    int in_whole_rounds = (even_share + p.round - 1) & ~(p.round - 1);
    int each = max(DECODE_SHORTEST_SPLIT, in_whole_rounds);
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

template <class Cache, bool ONCE>
WEFT_DEVICE void prefetch_turn(const Attention &a, const DecodeWork &work, const Split &split, int position) {
    if (position < split.to && lane_index() == 0)
        Cache::template prefetch<ONCE>(Cache::locate(a, work.piece, work.kv_head, position),
                                       min(split.to - position, 16));
}

// A warp's turns in a split. The first, if it has one, is at `position` and is in `turn` already.
template <Positions WHICH, class Cache, int DIM>
WEFT_DEVICE DecodeState<DIM> take_turns(const DecodeParams &p, const DecodeWork &work, const Split &split,
                                        const StagedHeads<DIM> *staged, TurnFragment<Cache> &turn, int position) {
    // A turn of bytes has half the loads and twice the instructions. So with many rows its next keys are asked for as
    // soon as their registers are free, and it fades only when it must.
    constexpr bool HURRIES = WHICH == NEAREST && !Cache::STORES_HALVES;
    DecodeState<DIM> state = {};
    state.peak = NO_SCORE;
    if (position >= split.to) return state;
    WEFT_NO_UNROLL
    while (true) {
        // The page table is read a turn ahead, so that the loads of keys never wait for it.
        typename Cache::Place place = locate_turn<Cache>(p.a, work, position + p.round);
        float scores[4];
        score_turn(scores, work, staged, turn, position);
        position += p.round;
        if (HURRIES && position < split.to) load_keys<WHICH>(turn, work, staged, place, position);
        add_turn<HURRIES>(state, scores, turn);
        if (position >= split.to) return state;
        if (!HURRIES) load_keys<WHICH>(turn, work, staged, place, position);
        load_values<WHICH>(turn, work, staged, place, position);
    }
}

// ---- Merging ----

template <int DIM, int WARPS>
struct MergeShared {
    Partial<SLICE<DIM>> partials[WARPS][DECODE_HEADS]; // their values are in the order of stored_value
    bool arrived_last;
    // For each quartet, the block's earlier splits. A launch in which no block has several leaves this out.
    Merged folded[DECODE_HEADS * SLICE<DIM> / 4];
};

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
    index = settled(index); // or else what follows from it is kept in registers through all the turns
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

WEFT_DEVICE void store_quartet(const Attention &a, const DecodeWork &work, Quartet quartet, Merged merged,
                               HeadEnding ending) {
    int head = work.first_head + quartet.head;
    store_attended(a, work.piece.first_row, head, work.first_value + quartet.value, merged, ending);
}

template <int DIM>
WEFT_DEVICE Partial<SLICE<DIM>> *partials_of_splits(const DecodeParams &p, const DecodeWork &work, Quartet quartet) {
    constexpr unsigned SLICES = DIM / SLICE<DIM>;
    unsigned slice = blockIdx.y * SLICES + block_in_row() % SLICES; // among all the rows'
    int head = slice * p.a.heads + work.first_head + quartet.head;
    return (Partial<SLICE<DIM>> *)p.partials + head * p.most_splits;
}

// For each of a thread's quartets. They arrive while the warps are merged.
template <int DIM, int WARPS>
struct Endings {
    static constexpr int THREADS = 32 * WARPS;
    static constexpr int EACH = (DECODE_HEADS * SLICE<DIM> / 4 + THREADS - 1) / THREADS;
    HeadEnding of[EACH];
};

template <int DIM, int WARPS>
WEFT_DEVICE Endings<DIM, WARPS> load_endings(const Attention &a, const DecodeWork &work) {
    Endings<DIM, WARPS> endings;
    WEFT_UNROLL
    for (int i = 0; i < endings.EACH; i++)
        endings.of[i] = quartet_ending(a, work, quartet_at<DIM>(i * endings.THREADS + threadIdx.x));
    return endings;
}

// Merges the states that the warps have stored. A block that has all of the row's splits folds that into the earlier
// ones, and any other stores it for the last to arrive. Whichever block has the whole stores the results.
template <int DIM, int WARPS>
WEFT_DEVICE void end_split(const DecodeParams &p, const DecodeWork &work, const Split &split,
                           const Endings<DIM, WARPS> &endings, MergeShared<DIM, WARPS> *shared) {
    constexpr int THREADS = Endings<DIM, WARPS>::THREADS, EACH = Endings<DIM, WARPS>::EACH;
    constexpr bool MAY_HAVE_SEVERAL = WARPS == NARROW_WARPS;
    bool has_all = split.count == 1 || (MAY_HAVE_SEVERAL && gridDim.z == 1);
    bool has_more = MAY_HAVE_SEVERAL && split.index + (int)gridDim.z < split.count;
    __syncthreads();

    WEFT_UNROLL
    for (int i = 0; i < EACH; i++) {
        Quartet quartet = quartet_at<DIM>(i * THREADS + threadIdx.x);
        if (quartet.head >= work.heads) break;
        Merged merged = merge_partials<WARPS>(&shared->partials[0][quartet.head], DECODE_HEADS, quartet.stored);
        Merged &earlier = shared->folded[i * THREADS + threadIdx.x];
        if (MAY_HAVE_SEVERAL && has_all && split.index > 0) merged = fold(earlier, merged);
        if (!has_all)
            store_partial(partials_of_splits<DIM>(p, work, quartet) + split.index, quartet.stored, merged);
        else if (has_more)
            earlier = merged;
        else
            store_quartet(p.a, work, quartet, merged, endings.of[i]);
    }
    if (has_all || has_more) return;

    arrive(p.arrived + blockIdx.y * gridDim.x + blockIdx.x, min(split.count, (int)gridDim.z), &shared->arrived_last);
    WEFT_UNROLL
    for (int i = 0; i < EACH; i++) {
        Quartet quartet = quartet_at<DIM>(i * THREADS + threadIdx.x);
        if (!shared->arrived_last || quartet.head >= work.heads) break;
        Merged merged = fold_partials(partials_of_splits<DIM>(p, work, quartet), split.count, quartet.stored);
        store_quartet(p.a, work, quartet, merged, endings.of[i]);
    }
}
