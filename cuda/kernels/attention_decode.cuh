// Attention for one-row spans, with the norms, the rotation and the cache write in the same launch. attention.cuh has
// the terms.
//
// clang-format off
// A block takes one row, one key head, up to 8 of the query heads that share it, and one split of the positions. Its
// warps take turns, 16 positions at a time:
//
//   | split 0                                 | split 1                                 |
//   | w0 | w1 | ... | w7 | w0 | w1 | ... | w7 | w0 | w1 | ... | w7 | w0 | w1 | ... | w7 |
//   |      a round       |
//
// The block merges its warps' partials. If there are several splits, the last block to finish then merges theirs.
//
// A block makes one slice of its heads' results: all of their values, unless a head is too large for that. The blocks
// of a row's slices each work out the same scores.
//
// blockIdx.x is the row and the slice, blockIdx.y the key head and which of its query heads, and blockIdx.z the split.
// clang-format on
//
// Keys and values go straight from global memory into mma operands. The scores are Q * K^T, which gives each quad a
// head. As they are then laid out, they are the second operand of V^T * weights^T.
#pragma once

#include "attention_cache.cuh"
#include "attention_merge.cuh"
#include "plan.cuh"

// Constants of a layer, which may be absent.
struct Constants {
    const float *values;
    int count;
};

struct DecodeParams {
    uint64_t *stamp;
    Attention a;
    int head_blocks;   // that share out the query heads of one key head
    void *partials;    // Partial [blockIdx.x][head][split]
    uint32_t *arrived; // [blockIdx.x][blockIdx.y]: how many splits have stored theirs
    Constants prefetch_list[DECODE_WARPS];
};

// The values of a head in one slice.
template <int DIM>
constexpr int SLICE = DIM / decode_slices(DIM);

template <int DIM>
struct DecodeShared {
    uint16_t queries[DECODE_HEADS][DIM + X_ROW_PADDING / 2];
    uint16_t fresh[2][DIM]; // this row's own key and value; zeros if the cache has them already
    float2 turns[DIM / 2];
    Partial<SLICE<DIM>> partials[DECODE_WARPS][DECODE_HEADS]; // their values are in the order of stored_value
    bool arrived_last;
};

// ---- Who takes what ----

struct DecodeWork {
    wrt_piece piece; // its start is the row's position, which is the last that it sees
    int kv_head;
    int first_head;
    int heads;
    int first_value; // of the slice
    int first_seen;
    int cached;   // the cache has the positions before this one
    int from, to; // this block's split; `from` is a multiple of 16
    int splits;   // that have positions
};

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

    // Rounding down stays in the same page, so no earlier page is looked up.
    static_assert(WEFT_PAGE_SIZE % 16 == 0, "a warp's 16 positions must lie in one page");
    int first = work.first_seen & ~15;
    int end = work.piece.start + 1;
    int even_share = (end - first + (int)gridDim.z - 1) / (int)gridDim.z;
    int in_whole_rounds = (even_share + DECODE_ROUND - 1) & ~(DECODE_ROUND - 1);
    int each = max(DECODE_SHORTEST_SPLIT, in_whole_rounds);
    work.splits = (end - first + each - 1) / each;
    work.from = first + min((int)blockIdx.z, work.splits) * each;
    work.to = min(work.from + each, end);
    return work;
}

// Past the row's own position there may be no page, so that one stands in.
template <class Cache>
WEFT_DEVICE typename Cache::Place locate_turn(const Attention &a, const DecodeWork &work, int position) {
    return Cache::locate(a, work.piece, work.kv_head, min(position, work.piece.start));
}

template <class Cache>
WEFT_DEVICE void prefetch_turn(const Attention &a, const DecodeWork &work, int position) {
    if (position < work.to && lane_index() == 0)
        Cache::prefetch(Cache::locate(a, work.piece, work.kv_head, position), 16);
}

// ---- The row's own heads ----

// Warp w stages query w, if the block has so many. The last two warps, which are the least likely to have a query or
// positions, also stage the key and the value: this gives KEY or VALUE for those, and less for the others.
WEFT_DEVICE int staged_kind(int warp) { return warp - (DECODE_WARPS - 2); }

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
    static_assert(DIM / 2 <= 32 * DECODE_WARPS && DECODE_HEADS <= DECODE_WARPS, "a thread a pair, and a warp a query");
    OwnHeads<DIM> own;
    own.frequency = load_frequency(a, work.piece.first_row, threadIdx.x);
    own.query = load_source<DIM>(a, sources.query);
    own.fresh = load_source<DIM>(a, sources.fresh);
    return own;
}

// Puts the block's queries, and the row's key and value, in shared memory.
template <int DIM>
WEFT_DEVICE void stage_own_heads(const Attention &a, const DecodeWork &work, const OwnSources &sources,
                                 const OwnHeads<DIM> &own, DecodeShared<DIM> *shared, int warp) {
    WeightedHead<DIM> query = weigh_head(own.query);
    WeightedHead<DIM> fresh = weigh_head(own.fresh);
    store_turn(a, work.piece.start, threadIdx.x, own.frequency, shared->turns);
    __syncthreads();
    if (warp < work.heads) prepare_head(shared->queries[warp], a, sources.query, query, shared->turns);
    int kind = staged_kind(warp);
    if (kind >= KEY) prepare_head(shared->fresh[kind], a, sources.fresh, fresh, shared->turns);
    __syncthreads();
}

// ---- A warp's turn: 16 positions ----

// A warp's running softmax. Quad h has the peak of head h, and each of its lanes a part of the total.
//
// values[i][j] is an mma result. It has the slice's dimensions 64i + 8 * quad + 2j (in [0] and [1]) and the next (in
// [2] and [3]), of heads 2 * lane_in_quad and the next.
template <int DIM>
struct DecodeState {
    float peak;
    float total;
    float values[SLICE<DIM> / 64][4][4];
};

// Of the 16 positions, the j-th of the four whose scores a lane gets and whose values it loads.
WEFT_DEVICE int own_position(int j) { return j / 2 * 8 + 2 * lane_in_quad() + j % 2; }

// A lane's fragment of the 16 keys and values.
template <int DIM>
struct TurnFragment {
    uint4 keys[2][DIM / 32];          // [j][i]: of position quad + 8j, from dimension 32i + 8 * lane_in_quad
    uint4 values[4][SLICE<DIM> / 64]; // [j][i]: of own_position(j), from the slice's dimension 64i + 8 * quad
};

WEFT_DEVICE bool is_cached(const DecodeWork &work, int position) {
    return position >= work.first_seen && position < work.cached;
}

// Which positions of a turn to load.
enum Positions { CACHED, UNCACHED, ALL_POSITIONS };

template <Positions WHICH>
WEFT_DEVICE bool is_among(bool cached) {
    return WHICH == ALL_POSITIONS || cached == (WHICH == CACHED);
}

// The row's own position comes from shared memory. So do hidden ones, whose place in the page may hold a NaN, which a
// weight of zero would not cancel.
template <class Cache, Positions WHICH, int DIM>
WEFT_DEVICE void load_turn(TurnFragment<DIM> &turn, const DecodeWork &work, const DecodeShared<DIM> *shared,
                           typename Cache::Place place, int first) {
    WEFT_UNROLL
    for (int j = 0; j < 2; j++) {
        int ahead = 8 * j + quad_index();
        bool cached = is_cached(work, first + ahead);
        if (!is_among<WHICH>(cached)) continue;
        Cache::template read<DIM / 32, 32>(turn.keys[j], place, KEY, ahead, 8 * lane_in_quad(), cached,
                                           shared->fresh[KEY]);
    }
    WEFT_UNROLL
    for (int j = 0; j < 4; j++) {
        int ahead = own_position(j);
        bool cached = is_cached(work, first + ahead);
        if (!is_among<WHICH>(cached)) continue;
        Cache::template read<SLICE<DIM> / 64, 64>(turn.values[j], place, VALUE, ahead,
                                                  work.first_value + 8 * quad_index(), cached, shared->fresh[VALUE]);
    }
}

// scores[j] is that of own_position(j), for the quad's head. The heads fill only the upper 8 rows of each mma.
template <int DIM>
WEFT_DEVICE void score_turn(float *scores, const DecodeWork &work, const DecodeShared<DIM> *shared,
                            const TurnFragment<DIM> &turn, int first) {
    const uint16_t *query = shared->queries[min(quad_index(), work.heads - 1)];
    float sums[2][4] = {};
    WEFT_UNROLL
    for (int i = 0; i < DIM / 32; i++) {
        uint4 q = *(const uint4 *)(query + 32 * i + 8 * lane_in_quad());
        WEFT_UNROLL
        for (int j = 0; j < 2; j++) {
            uint4 key = turn.keys[j][i];
            mma_half(sums[j], q.x, 0, q.y, 0, key.x, key.y);
            mma_half(sums[j], q.z, 0, q.w, 0, key.z, key.w);
        }
    }
    WEFT_UNROLL
    for (int j = 0; j < 4; j++) {
        int position = first + own_position(j);
        bool seen = position >= work.first_seen && position <= work.piece.start;
        scores[j] = seen ? sums[j / 2][j % 2] : -INFINITY;
    }
}

// The pair of the first halves of a and b, and that of their second halves.
WEFT_DEVICE uint32_t first_halves(uint32_t a, uint32_t b) { return __byte_perm(a, b, 0x5410); }
WEFT_DEVICE uint32_t second_halves(uint32_t a, uint32_t b) { return __byte_perm(a, b, 0x7632); }

// Turns the scores into weights, and adds the weighted values to the state.
template <int DIM>
WEFT_DEVICE void add_turn(DecodeState<DIM> &state, const float *scores, const TurnFragment<DIM> &turn) {
    float peak = state.peak;
    WEFT_UNROLL
    for (int j = 0; j < 4; j++) peak = fmaxf(peak, scores[j]);
    peak = warp_max<4>(peak);
    float fade = fast_exp2(state.peak - peak);
    float weights[4];
    WEFT_UNROLL
    for (int j = 0; j < 4; j++) weights[j] = fast_exp2(scores[j] - peak);
    state.peak = peak;
    state.total = state.total * fade + (weights[0] + weights[1]) + (weights[2] + weights[3]);

    // The lane's sums belong to two other heads than its scores do, so it fetches their fades from their quads.
    int even_head = 2 * lane_in_quad();
    float even_fade = __shfl_sync(ALL_LANES, fade, 4 * even_head);
    float odd_fade = __shfl_sync(ALL_LANES, fade, 4 * even_head + 4);
    uint32_t early_weights = pack_half2(weights[0], weights[1]);
    uint32_t late_weights = pack_half2(weights[2], weights[3]);
    WEFT_UNROLL
    for (int i = 0; i < SLICE<DIM> / 64; i++) {
        uint32_t v[4][4]; // [position][pair of dimensions]
        WEFT_UNROLL
        for (int j = 0; j < 4; j++) unpack4(v[j], turn.values[j][i]);
        WEFT_UNROLL
        for (int j = 0; j < 4; j++) {
            float *sums = state.values[i][j];
            WEFT_UNROLL
            for (int c = 0; c < 4; c++) sums[c] *= c % 2 ? odd_fade : even_fade;
            // A load gave pairs of dimensions, and V^T needs pairs of positions.
            mma_half(sums, first_halves(v[0][j], v[1][j]), second_halves(v[0][j], v[1][j]),
                     first_halves(v[2][j], v[3][j]), second_halves(v[2][j], v[3][j]), early_weights, late_weights);
        }
    }
}

// ---- Merging ----

// A lane has eight consecutive values of every 64. In a warp's partial, the first four of all the quads come before
// their other four, which keeps the stores free of bank conflicts. This returns the value that lies at a multiple of 4.
WEFT_DEVICE int stored_value(unsigned at) { return at / 64 * 64 + at % 32 * 2 + at % 64 / 32 * 4; }

// Stores a warp's state as a partial for each head.
template <int DIM>
WEFT_DEVICE void store_state(const DecodeState<DIM> &state, int heads, Partial<SLICE<DIM>> *partials) {
    float total = warp_sum<4>(state.total);
    if (lane_in_quad() == 0 && quad_index() < heads)
        partials[quad_index()].softmax = make_float4(state.peak, total, 0, 0);
    WEFT_UNROLL
    for (int i = 0; i < SLICE<DIM> / 64; i++) {
        WEFT_UNROLL
        for (int odd = 0; odd < 2; odd++) {
            int head = 2 * lane_in_quad() + odd;
            WEFT_UNROLL
            for (int j = 0; j < 4; j += 2) {
                const float *left = state.values[i][j];
                const float *right = state.values[i][j + 1];
                float4 four = make_float4(left[odd], left[2 + odd], right[odd], right[2 + odd]);
                if (head < heads) *(float4 *)(partials[head].values + 64 * i + 16 * j + 4 * quad_index()) = four;
            }
        }
    }
}

// Counts this block as having stored its partials, and tells all its threads whether it was the last to. That one also
// clears the counter for the next kernel.
WEFT_DEVICE void arrive(uint32_t *counter, int splits, bool *was_last) {
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
        *was_last = atomicAdd(counter, 1u) == (uint32_t)splits - 1;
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

WEFT_DEVICE void store_quartet(const Attention &a, const DecodeWork &work, Quartet quartet, Merged merged,
                               HeadEnding ending) {
    int head = work.first_head + quartet.head;
    store_attended(a, work.piece.first_row, head, work.first_value + quartet.value, merged, ending);
}

// Merges the warps' states, and then the splits, and stores the results.
template <int DIM>
WEFT_DEVICE void finish_heads(const DecodeParams &p, const DecodeWork &work, const DecodeState<DIM> &state,
                              DecodeShared<DIM> *shared, int warp) {
    constexpr int THREADS = 32 * DECODE_WARPS;
    constexpr int EACH = (DECODE_HEADS * SLICE<DIM> / 4 + THREADS - 1) / THREADS; // quartets of a thread
    const Attention &a = p.a;
    // The gates and the sinks arrive while the warps are merged.
    HeadEnding endings[EACH];
    WEFT_UNROLL
    for (int i = 0; i < EACH; i++) endings[i] = quartet_ending(a, work, quartet_at<DIM>(i * THREADS + threadIdx.x));
    store_state(state, work.heads, shared->partials[warp]);
    __syncthreads();

    Partial<SLICE<DIM>> *of_splits = (Partial<SLICE<DIM>> *)p.partials;
    int64_t first_head = (int64_t)blockIdx.x * a.heads + work.first_head; // among those of all rows and slices
    WEFT_UNROLL
    for (int i = 0; i < EACH; i++) {
        Quartet quartet = quartet_at<DIM>(i * THREADS + threadIdx.x);
        if (quartet.head >= work.heads) break;
        Merged merged =
            merge_partials<false>(&shared->partials[0][quartet.head], DECODE_HEADS, DECODE_WARPS, quartet.stored);
        if (work.splits == 1)
            store_quartet(a, work, quartet, merged, endings[i]);
        else
            store_partial(of_splits + ((first_head + quartet.head) * gridDim.z + blockIdx.z), quartet.stored, merged);
    }
    if (work.splits == 1) return;

    arrive(p.arrived + blockIdx.x * gridDim.y + blockIdx.y, work.splits, &shared->arrived_last);
    WEFT_UNROLL
    for (int i = 0; i < EACH; i++) {
        Quartet quartet = quartet_at<DIM>(i * THREADS + threadIdx.x);
        if (!shared->arrived_last || quartet.head >= work.heads) break;
        Merged merged =
            merge_partials<true>(of_splits + (first_head + quartet.head) * gridDim.z, 1, work.splits, quartet.stored);
        store_quartet(a, work, quartet, merged, endings[i]);
    }
}

template <class Cache, class Mask>
static __global__ void __launch_bounds__(32 * DECODE_WARPS, Cache::DIM <= 128 ? 2 : 1)
    attend_decode(const __grid_constant__ DecodeParams p) {
    constexpr int DIM = Cache::DIM;
    const Attention &a = p.a;
    DecodeShared<DIM> *shared = (DecodeShared<DIM> *)shared_memory();
    dependency_release();
    const DecodeWork work = decode_work<Mask, DIM>(p);
    // A block with no positions makes room for the next kernel at once. The grid still cannot end before the kernel
    // ahead of it, since the first split always has positions, and waits.
    if (work.from >= work.to) return;

    int warp = warp_index();
    int position = work.from + 16 * warp;
    prefetch_turn<Cache>(a, work, position);
    prefetch_turn<Cache>(a, work, position + DECODE_ROUND);
    if (lane_index() == 0) prefetch_floats(p.prefetch_list[warp].values, p.prefetch_list[warp].count);
    typename Cache::Place place = locate_turn<Cache>(a, work, position);
    const OwnSources sources = own_sources(a, work, warp);
    await_inputs(p.stamp);

    // The first turn's keys and values are on their way while the row's own heads are prepared.
    OwnHeads<DIM> own = load_own_heads<DIM>(a, work, sources);
    TurnFragment<DIM> turn;
    load_turn<Cache, CACHED>(turn, work, shared, place, position);
    stage_own_heads(a, work, sources, own, shared, warp);

    // One block of the last split stores the row's own key and value.
    bool first_of_key_head = (int)blockIdx.y == work.kv_head * p.head_blocks && work.first_value == 0;
    int kind = staged_kind(warp);
    if (kind >= KEY && first_of_key_head && work.to > work.cached) {
        typename Cache::Place own_place = Cache::locate(a, work.piece, work.kv_head, work.piece.start);
        Cache::write(own_place, kind, load_head<DIM>(shared->fresh[kind]));
    }

    DecodeState<DIM> state = {};
    state.peak = NO_SCORE;
    if (position < work.to) {
        load_turn<Cache, UNCACHED>(turn, work, shared, place, position);
        WEFT_NO_UNROLL
        while (true) {
            // The page table is read a turn ahead, so that the loads of keys never wait for it.
            place = locate_turn<Cache>(a, work, position + DECODE_ROUND);
            float scores[4];
            score_turn(scores, work, shared, turn, position);
            add_turn(state, scores, turn);
            position += DECODE_ROUND;
            if (position >= work.to) break;
            load_turn<Cache, ALL_POSITIONS>(turn, work, shared, place, position);
        }
    }
    finish_heads(p, work, state, shared, warp);
}
