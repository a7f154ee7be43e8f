// Attention for one-row spans, with the norms, the rotation and the cache write in the same launch.
//
// A block takes one key head, up to 8 of the query heads that share it, and a range of positions; the last block to
// finish merges the ranges. Keys and values go straight from global memory into mma operands, 16 positions a warp at a
// time: scores are Q * K^T, whose result is already laid out as the second operand of V^T * P^T.
#pragma once

#include "attention.cuh"

enum { DECODE_WARPS = 8, DECODE_HEADS = 8, DECODE_STRIDE = 16 * DECODE_WARPS, DECODE_MAX_SPLITS = 32 };
enum { DECODE_BLOCKS_PER_SM = 2 };

struct DecodeParams {
    uint64_t *stamp;
    Attention a;
    int teams;         // blocks that share a key head and a range
    float *partials;   // [piece][head][split][DIM values, then the largest score, the sum, and padding]
    uint32_t *arrived; // [piece][key head and team]
};

template <int DIM>
struct DecodeShared {
    uint16_t queries[DECODE_HEADS][DIM + 32]; // padded as rows of x are in the matmuls
    uint16_t fresh[2][DIM];                   // this step's key and value
    float2 turns[DIM / 2];
    float results[DECODE_WARPS][DECODE_HEADS][DIM + 4]; // laid out as the partials are
    bool last;
};

struct DecodeWork {
    wrt_piece piece;
    int kv_head, first_head, heads;
    int visible, from, to; // from is a multiple of 16
    int splits;            // that have positions
};

WEFT_DEVICE DecodeWork decode_work(const DecodeParams &p) {
    DecodeWork w;
    int group = p.a.heads / p.a.kv_heads, first = blockIdx.y % p.teams * DECODE_HEADS;
    w.piece = load_piece(p.a, blockIdx.x);
    w.kv_head = blockIdx.y / p.teams, w.first_head = w.kv_head * group + first,
    w.heads = min(group - first, (int)DECODE_HEADS);
    w.visible = first_visible(p.a, w.piece.start);
    // A merge costs about as much as two rounds of the warps, so no range is shorter than that.
    int base = w.visible & ~15, count = w.piece.start + 1 - base;
    int each = max(2 * DECODE_STRIDE,
                   ((count + (int)gridDim.z - 1) / (int)gridDim.z + DECODE_STRIDE - 1) & ~(DECODE_STRIDE - 1));
    w.splits = (count + each - 1) / each;
    w.from = base + min((int)blockIdx.z, w.splits) * each, w.to = min(w.from + each, w.piece.start + 1);
    return w;
}

template <int DIM>
WEFT_DEVICE void prefetch_positions(const Attention &a, const DecodeWork &w, int position) {
    if (position < w.to && lane_index() == 0) {
        const uint16_t *key = key_at<DIM>(a, w.piece, w.kv_head, position);
        prefetch_l2(key, 16 * DIM * 2);
        prefetch_l2(key + VALUE_OFFSET<DIM>, 16 * DIM * 2);
    }
}

// Puts the block's queries and the new key and value in shared memory, a warp a head.
template <int DIM>
WEFT_DEVICE void stage_heads(const Attention &a, const DecodeWork &w, DecodeShared<DIM> *s, int warp) {
    for (int i = warp, round = 0; round == 0 || i < w.heads + 2; i += DECODE_WARPS, round++) {
        bool live = i < w.heads + 2;
        Head head = i < 2 ? cached_head(a, w.piece.first_row, w.kv_head, i == 1)
                          : query_head(a, w.piece.first_row, w.first_head + (live ? i - 2 : 0));
        HeadShare<DIM> share = load_head<DIM>(a, head);
        if (round == 0) { // while those loads are in flight
            compute_turns(a, w.piece.start, s->turns);
            __syncthreads();
        }
        if (live) store_head<DIM>(a, head, share, s->turns, i < 2 ? s->fresh[i] : s->queries[i - 2]);
    }
    __syncthreads();
}

// A warp's running softmax. Lanes with g = h hold head h's largest score and a part of its sum; values[i][j] holds
// dimensions 64i + 8g + 2j and the next, of heads 2t and 2t + 1.
template <int DIM>
struct DecodeState {
    float largest, sum;
    float values[DIM / 64][4][4];
};

template <int DIM>
WEFT_DEVICE void attend_16(DecodeState<DIM> &state, const DecodeWork &w, const DecodeShared<DIM> *s,
                           const uint16_t *keys, int first) {
    int g = lane_index() / 4, t = lane_index() % 4;
    // The new position comes from shared memory, and so do masked ones, whose place in the page may hold anything.
    uint4 k[2][DIM / 32];
    uint32_t v[4][DIM / 64][4];
    WEFT_UNROLL
    for (int j = 0; j < 2; j++) {
        int i = 8 * j + g;
        const uint16_t *row = first + i >= w.visible && first + i < w.piece.start ? keys + i * DIM : s->fresh[0];
        WEFT_UNROLL
        for (int d = 0; d < DIM / 32; d++) k[j][d] = *(const uint4 *)(row + 32 * d + 8 * t);
    }
    WEFT_UNROLL
    for (int j = 0; j < 4; j++) {
        int i = j / 2 * 8 + 2 * t + j % 2;
        const uint16_t *row =
            first + i >= w.visible && first + i < w.piece.start ? keys + VALUE_OFFSET<DIM> + i * DIM : s->fresh[1];
        WEFT_UNROLL
        for (int d = 0; d < DIM / 64; d++) unpack4(v[j][d], *(const uint4 *)(row + 64 * d + 8 * g));
    }

    float scores[2][4] = {}, p[4], largest = state.largest;
    WEFT_UNROLL
    for (int d = 0; d < DIM / 32; d++) {
        uint4 q = *(const uint4 *)(s->queries[min(g, w.heads - 1)] + 32 * d + 8 * t);
        WEFT_UNROLL
        for (int j = 0; j < 2; j++) {
            mma_half(scores[j], q.x, 0, q.y, 0, k[j][d].x, k[j][d].y);
            mma_half(scores[j], q.z, 0, q.w, 0, k[j][d].z, k[j][d].w);
        }
    }
    WEFT_UNROLL
    for (int j = 0; j < 4; j++) {
        int position = first + j / 2 * 8 + 2 * t + j % 2;
        p[j] = position >= w.visible && position <= w.piece.start ? scores[j / 2][j % 2] : -INFINITY;
        largest = fmaxf(largest, p[j]);
    }
    largest = warp_max<4>(largest);
    float fade = fast_exp2(state.largest - largest);
    WEFT_UNROLL
    for (int j = 0; j < 4; j++) p[j] = fast_exp2(p[j] - largest);
    state.largest = largest, state.sum = state.sum * fade + (p[0] + p[1]) + (p[2] + p[3]);

    const float fades[2] = {__shfl_sync(ALL_LANES, fade, 8 * t), __shfl_sync(ALL_LANES, fade, 8 * t + 4)};
    uint32_t early = pack_half2(p[0], p[1]), late = pack_half2(p[2], p[3]);
    WEFT_UNROLL
    for (int i = 0; i < DIM / 16; i++) {
        int d = i / 4, j = i % 4;
        WEFT_UNROLL
        for (int c = 0; c < 4; c++) state.values[d][j][c] *= fades[c % 2];
        mma_half(state.values[d][j], __byte_perm(v[0][d][j], v[1][d][j], 0x5410),
                 __byte_perm(v[0][d][j], v[1][d][j], 0x7632), __byte_perm(v[2][d][j], v[3][d][j], 0x5410),
                 __byte_perm(v[2][d][j], v[3][d][j], 0x7632), early, late);
    }
}

template <int DIM>
WEFT_DEVICE void store_state(const DecodeState<DIM> &state, int heads, float (*results)[DIM + 4]) {
    int g = lane_index() / 4, t = lane_index() % 4;
    float sum = warp_sum<4>(state.sum);
    if (t == 0 && g < heads) *(float4 *)(results[g] + DIM) = make_float4(state.largest, sum, 0, 0);
    WEFT_UNROLL
    for (int i = 0; i < DIM / 16; i++) {
        int d = i / 4, j = i % 2 * 2, odd = i / 2 % 2;
        if (2 * t + odd < heads)
            *(float4 *)(results[2 * t + odd] + 64 * d + 8 * g + 2 * j) =
                make_float4(state.values[d][j][odd], state.values[d][j][2 + odd], state.values[d][j + 1][odd],
                            state.values[d][j + 1][2 + odd]);
    }
}

// Four dimensions of a softmax over some positions, not yet divided by its sum.
struct Merged {
    float4 values;
    float largest, sum;
};

// Merges `count` results that lie `stride` floats apart, eight loads at a time.
template <int DIM, bool GLOBAL>
WEFT_DEVICE Merged merge_results(const float *results, int stride, int count, int d) {
    Merged m = {make_float4(0, 0, 0, 0), NO_SCORE, 0};
    for (int first = 0; first < count; first += 8) {
        float4 values[8], totals[8];
        float largest = m.largest;
        WEFT_UNROLL
        for (int i = 0; i < 8; i++) {
            const float *r = results + min(first + i, count - 1) * stride;
            values[i] = GLOBAL ? as_floats(load_coherent(r + d)) : *(const float4 *)(r + d);
            totals[i] = GLOBAL ? as_floats(load_coherent(r + DIM)) : *(const float4 *)(r + DIM);
        }
        WEFT_UNROLL
        for (int i = 0; i < 8; i++) largest = fmaxf(largest, totals[i].x);
        float fade = fast_exp2(m.largest - largest);
        m = {scale4(m.values, fade), largest, m.sum * fade};
        WEFT_UNROLL
        for (int i = 0; i < 8; i++) {
            float weight = first + i < count ? fast_exp2(totals[i].x - largest) : 0;
            m.values = add4(m.values, scale4(values[i], weight)), m.sum += totals[i].y * weight;
        }
    }
    return m;
}

template <int DIM>
WEFT_DEVICE void finish_heads(const DecodeParams &p, const DecodeWork &w, DecodeShared<DIM> *s) {
    int64_t first_head = (int64_t)blockIdx.x * p.a.heads + w.first_head;
    float *out = p.a.out + ((int64_t)w.piece.first_row * p.a.heads + w.first_head) * p.a.head_dim;
    for (int i = threadIdx.x; i < w.heads * DIM / 4; i += blockDim.x) {
        int head = i / (DIM / 4), d = i % (DIM / 4) * 4;
        Merged m = merge_results<DIM, false>(s->results[0][head], DECODE_HEADS * (DIM + 4), DECODE_WARPS, d);
        if (w.splits == 1) {
            store4(out + head * p.a.head_dim, d, p.a.head_dim, scale4(m.values, __frcp_rn(m.sum)));
            continue;
        }
        float *partial = p.partials + ((first_head + head) * gridDim.z + blockIdx.z) * (DIM + 4);
        *(float4 *)(partial + d) = m.values;
        if (d == 0) *(float4 *)(partial + DIM) = make_float4(m.largest, m.sum, 0, 0);
    }
    if (w.splits == 1) return;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
        uint32_t *arrived = p.arrived + blockIdx.x * gridDim.y + blockIdx.y;
        s->last = atomicAdd(arrived, 1u) == (uint32_t)w.splits - 1;
        if (s->last) atomicExch(arrived, 0u);
        __threadfence();
    }
    __syncthreads();
    for (int i = threadIdx.x; s->last && i < w.heads * DIM / 4; i += blockDim.x) {
        int head = i / (DIM / 4), d = i % (DIM / 4) * 4;
        Merged m =
            merge_results<DIM, true>(p.partials + (first_head + head) * gridDim.z * (DIM + 4), DIM + 4, w.splits, d);
        store4(out + head * p.a.head_dim, d, p.a.head_dim, scale4(m.values, __frcp_rn(m.sum)));
    }
}

template <int DIM>
static __global__ void __launch_bounds__(32 * DECODE_WARPS, DIM <= 128 ? 2 : 1)
    attend_decode(const __grid_constant__ DecodeParams p) {
    const Attention &a = p.a;
    DecodeShared<DIM> *s = (DecodeShared<DIM> *)shared_memory();
    dependency_release();
    const DecodeWork w = decode_work(p);
    if (w.from >= w.to) // leaves at once, which makes room for the next kernel; the first range's block always waits
        return;
    int warp = warp_index(), position = w.from + 16 * warp;
    prefetch_positions<DIM>(a, w, position);
    prefetch_positions<DIM>(a, w, position + DECODE_STRIDE);
    if (threadIdx.x == 0 && a.rope.pairs >= 4 && aligned16(a.rope.freqs))
        prefetch_l2(a.rope.freqs, a.rope.pairs / 4 * 16);
    const uint16_t *keys = key_at<DIM>(a, w.piece, w.kv_head, min(position, w.piece.start));
    await_inputs(p.stamp);

    stage_heads<DIM>(a, w, s, warp);
    if (w.to > w.piece.start && blockIdx.y % p.teams == 0 && threadIdx.x < DIM / 4) {
        int which = threadIdx.x / (DIM / 8), d = threadIdx.x % (DIM / 8) * 8;
        *(uint4 *)(key_at<DIM>(a, w.piece, w.kv_head, w.piece.start) + which * VALUE_OFFSET<DIM> + d) =
            *(const uint4 *)(s->fresh[which] + d);
    }
    DecodeState<DIM> state = {NO_SCORE, 0, {}};
    WEFT_NO_UNROLL
    for (; position < w.to; position += DECODE_STRIDE) {
        const uint16_t *next = key_at<DIM>(a, w.piece, w.kv_head, min(position + DECODE_STRIDE, w.piece.start));
        attend_16<DIM>(state, w, s, keys, position);
        keys = next;
    }
    store_state<DIM>(state, w.heads, s->results[warp]);
    __syncthreads();
    finish_heads<DIM>(p, w, s);
}

// The grid depends on the batch's shape alone, so that a recorded launch serves any length.
struct DecodePlan {
    dim3 grid;
    int teams;
    size_t scratch_bytes;
};

template <int DIM>
static DecodePlan plan_decode(const wrt_context *context, const Attention &a, int pieces) {
    int teams = (int)wrt_ceil_div(a.heads / a.kv_heads, DECODE_HEADS);
    int64_t blocks = wrt_max((int64_t)pieces * a.kv_heads * teams, 1);
    int splits = (int)wrt_min(wrt_max(wrt_min(DECODE_BLOCKS_PER_SM * context->sms, WRT_COUNTERS) / blocks, 1),
                              DECODE_MAX_SPLITS);
    return {dim3(pieces, a.kv_heads * teams, splits), teams,
            splits > 1 ? sizeof(float) * pieces * a.heads * splits * (DIM + 4) : 0};
}
