// A warp's turn in attend_decode or attend_many: 16 positions, for up to 8 query heads of one row. attention.cuh has
// the terms.
//
// Keys and values go straight from global memory into mma operands. The scores are Q * K^T, which gives each quad a
// head. As they are then laid out, they are the second operand of V^T * weights^T.
#pragma once

#include "attention_cache.cuh"
#include "attention_merge.cuh"
#include "plan.cuh"

// The values of a head in one slice: the part of its result that one block makes.
template <int DIM>
constexpr int SLICE = DIM / decode_slices(DIM);

// What a block attends with, and to.
struct DecodeWork {
    wrt_piece piece; // its start is the row's position, which is the last that it sees
    int kv_head;
    int first_head;
    int heads;
    int first_value; // of the slice
    int first_seen;
    int cached; // before append_rows, the cache has the positions before this one
};

// The row's own heads, in shared memory.
template <int DIM>
struct StagedHeads {
    uint16_t queries[DECODE_HEADS][DIM + X_ROW_PADDING / 2];
    uint16_t fresh[2][DIM]; // its key and value, encoded; of zeros if the cache has them already
};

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
template <class Cache>
struct TurnFragment {
    // keys[j] is of position quad + 8j. Its octet i starts at dimension 32i + 8 * lane_in_quad.
    typename Cache::template Octets<Cache::DIM / 32> keys[2];
    // values[j] is of own_position(j). Its octet i starts at the slice's dimension 64i + 8 * quad.
    typename Cache::template Octets<SLICE<Cache::DIM> / 64> values[4];
};

WEFT_DEVICE bool is_cached(const DecodeWork &work, int position) {
    return position >= work.first_seen && position < work.cached;
}

// Which positions of a turn to load. Any that the cache does not have comes from the staged heads: the row's own, and
// hidden ones, whose place in the page may hold a NaN, which a weight of zero would not cancel. After append_rows
// nothing is staged, and the NEAREST cached position stands in for a hidden one.
enum Positions { CACHED, UNCACHED, ALL_POSITIONS, NEAREST };

// `first` is the turn's first position, and `ahead` counts from it.
template <class Cache, Positions WHICH, int STRIDE, int COUNT, int DIM>
WEFT_DEVICE void load_octets(typename Cache::template Octets<COUNT> &to, const DecodeWork &work,
                             const StagedHeads<DIM> *staged, typename Cache::Place place, int kind, int first,
                             int ahead, int first_value) {
    if (WHICH == NEAREST) ahead = min(max(ahead, work.first_seen - first), work.piece.start - first);
    bool cached = WHICH == NEAREST || is_cached(work, first + ahead);
    if (WHICH == (cached ? UNCACHED : CACHED)) return;
    constexpr bool ONCE = WHICH == NEAREST && SLICE<DIM> == DIM; // each slice reads all the keys
    to = Cache::template read<COUNT, STRIDE, ONCE>(place, kind, ahead, first_value, cached, staged->fresh[kind]);
}

template <Positions WHICH, class Cache, int DIM>
WEFT_DEVICE void load_keys(TurnFragment<Cache> &turn, const DecodeWork &work, const StagedHeads<DIM> *staged,
                           typename Cache::Place place, int first) {
    WEFT_UNROLL
    for (int j = 0; j < 2; j++)
        load_octets<Cache, WHICH, 32, DIM / 32>(turn.keys[j], work, staged, place, KEY, first, 8 * j + quad_index(),
                                                8 * lane_in_quad());
}

template <Positions WHICH, class Cache, int DIM>
WEFT_DEVICE void load_values(TurnFragment<Cache> &turn, const DecodeWork &work, const StagedHeads<DIM> *staged,
                             typename Cache::Place place, int first) {
    WEFT_UNROLL
    for (int j = 0; j < 4; j++)
        load_octets<Cache, WHICH, 64, SLICE<DIM> / 64>(turn.values[j], work, staged, place, VALUE, first,
                                                       own_position(j), work.first_value + 8 * quad_index());
}

template <Positions WHICH, class Cache, int DIM>
WEFT_DEVICE void load_turn(TurnFragment<Cache> &turn, const DecodeWork &work, const StagedHeads<DIM> *staged,
                           typename Cache::Place place, int first) {
    load_keys<WHICH>(turn, work, staged, place, first);
    load_values<WHICH>(turn, work, staged, place, first);
}

// scores[j] is that of own_position(j), for the quad's head. The heads fill only the upper 8 rows of each mma.
template <class Cache, int DIM>
WEFT_DEVICE void score_turn(float *scores, const DecodeWork &work, const StagedHeads<DIM> *staged,
                            const TurnFragment<Cache> &turn, int first) {
    const uint16_t *query = staged->queries[min(quad_index(), work.heads - 1)];
    float sums[2][4] = {};
    WEFT_UNROLL
    for (int i = 0; i < DIM / 32; i++) {
        uint4 q = *(const uint4 *)(query + 32 * i + 8 * lane_in_quad());
        WEFT_UNROLL
        for (int j = 0; j < 2; j++) {
            uint4 key = Cache::template halves<32>(turn.keys[j], KEY, i);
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

// Raises the peak of each head whose scores call for it, and fades what came before. With SKIPS, that is passed over if
// none does: it gives the same bits in fewer instructions, but the branch keeps the compiler from mixing the turns.
template <bool SKIPS, int DIM>
WEFT_DEVICE void raise_peaks(DecodeState<DIM> &state, const float *scores) {
    float peak = fmaxf(fmaxf(scores[0], scores[1]), fmaxf(scores[2], scores[3]));
    if (SKIPS && !__ballot_sync(ALL_LANES, rises(peak, state.peak))) return;
    peak = warp_max<4>(peak);
    if (!rises(peak, state.peak)) peak = state.peak;
    float fade = fast_exp2(state.peak - peak);
    state.peak = peak;
    state.total = __fmul_rn(state.total, fade);

    // The lane's sums belong to two other heads than its scores do, so it fetches their fades from their quads.
    int even_head = 2 * lane_in_quad();
    float even_fade = __shfl_sync(ALL_LANES, fade, 4 * even_head);
    float odd_fade = __shfl_sync(ALL_LANES, fade, 4 * even_head + 4);
    WEFT_UNROLL
    for (int i = 0; i < SLICE<DIM> / 4; i++) state.values[i / 16][i / 4 % 4][i % 4] *= i % 2 ? odd_fade : even_fade;
}

// Turns the scores into weights, and adds the weighted values to the state.
template <bool SKIPS, class Cache, int DIM>
WEFT_DEVICE void add_turn(DecodeState<DIM> &state, const float *scores, const TurnFragment<Cache> &turn) {
    raise_peaks<SKIPS>(state, scores);
    float weights[4];
    WEFT_UNROLL
    for (int j = 0; j < 4; j++) weights[j] = fast_exp2(scores[j] - state.peak);
    state.total += (weights[0] + weights[1]) + (weights[2] + weights[3]);

    uint32_t early_weights = pack_half2(weights[0], weights[1]);
    uint32_t late_weights = pack_half2(weights[2], weights[3]);
    WEFT_UNROLL
    for (int i = 0; i < SLICE<DIM> / 64; i++) {
        uint32_t v[4][4]; // [position][pair of dimensions]
        WEFT_UNROLL
        for (int j = 0; j < 4; j++) unpack4(v[j], Cache::template halves<64>(turn.values[j], VALUE, i));
        WEFT_UNROLL
        for (int j = 0; j < 4; j++) {
            float *sums = state.values[i][j];
            // A load gave pairs of dimensions, and V^T needs pairs of positions.
            mma_half(sums, first_halves(v[0][j], v[1][j]), second_halves(v[0][j], v[1][j]),
                     first_halves(v[2][j], v[3][j]), second_halves(v[2][j], v[3][j]), early_weights, late_weights);
        }
    }
}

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
