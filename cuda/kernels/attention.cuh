// What the attention kernels share: the checked arguments, the cache's layout, and a head's way into float16.
//
// DIM is the cache's padded head size. Queries are multiplied by scale * log2(e), so that softmax needs only exp2.
#pragma once

#include "rope.cuh"

struct Attention {
    float *out;
    const float *q, *k, *v;
    uint16_t *cache;
    const int32_t *batch; // written by copies alone, so it may be read before await_inputs
    int heads, kv_heads, head_dim;
    wrt_norm q_norm, k_norm;
    wrt_rope rope;
    float scale;
    int window; // at least 1
};

// Below any real score, but finite, so that a row with everything masked so far gives zeros and not NaN.
#define NO_SCORE (-1e30f)

WEFT_DEVICE wrt_piece load_piece(const Attention &a, int index) {
    int4 v = ((const int4 *)a.batch)[index];
    return {v.x, v.y, v.z, v.w};
}

WEFT_DEVICE int first_visible(const Attention &a, int position) { return max(position - a.window + 1, 0); }

// A position's value lies this many float16 after its key.
template <int DIM>
static constexpr int VALUE_OFFSET = WEFT_PAGE_SIZE * DIM;

template <int DIM>
WEFT_DEVICE uint16_t *key_at(const Attention &a, wrt_piece piece, int kv_head, int position) {
    int64_t page = a.batch[piece.page_table + (unsigned)position / WEFT_PAGE_SIZE];
    return a.cache + (page * a.kv_heads + kv_head) * 2 * VALUE_OFFSET<DIM> + (unsigned)position % WEFT_PAGE_SIZE * DIM;
}

// Unlike fminf and fmaxf, this keeps a NaN.
WEFT_DEVICE float clamp_to_half(float v) { return fabsf(v) > 65504 ? copysignf(65504, v) : v; }

// One head of q, k or v, and what is done to it.
struct Head {
    const float *x;
    wrt_norm norm;
    int rotated; // values
    float scale;
};

WEFT_DEVICE Head query_head(const Attention &a, int64_t row, int head) {
    return {a.q + (row * a.heads + head) * a.head_dim, a.q_norm, 2 * a.rope.pairs, a.scale * LOG2_E};
}

WEFT_DEVICE Head cached_head(const Attention &a, int64_t row, int kv_head, bool value) {
    int64_t at = (row * a.kv_heads + kv_head) * a.head_dim;
    return value ? Head{a.v + at, {nullptr, 0}, 0, 1} : Head{a.k + at, a.k_norm, 2 * a.rope.pairs, 1};
}

// A lane's share of a head: values 64i + 2 * lane and the next, each with its partner in the rotation.
template <int DIM>
struct HeadShare {
    float own[DIM / 32], partner[DIM / 32];
};

WEFT_DEVICE int head_index(int i) { return i / 2 * 64 + 2 * lane_index() + i % 2; }

template <int DIM>
WEFT_DEVICE HeadShare<DIM> load_head(const Attention &a, const Head &head) {
    HeadShare<DIM> share;
    WEFT_UNROLL
    for (int i = 0; i < DIM / 32; i++) {
        int d = head_index(i);
        share.own[i] = d < a.head_dim ? head.x[d] : 0;
        share.partner[i] = d < head.rotated ? head.x[rope_place(a.rope, d).partner] : 0;
    }
    return share;
}

// A warp normalises, rotates and scales a head, and writes DIM float16. `turns` holds rope_turn of each pair.
template <int DIM>
WEFT_DEVICE void store_head(const Attention &a, const Head &head, HeadShare<DIM> share, const float2 *turns,
                            uint16_t *to) {
    float scale = head.scale;
    if (head.norm.weight) {
        float squares = 0;
        WEFT_UNROLL
        for (int i = 0; i < DIM / 32; i++) {
            int d = head_index(i);
            squares += share.own[i] * share.own[i];
            share.own[i] *= d < a.head_dim ? head.norm.weight[d] : 0;
            share.partner[i] *= d < head.rotated ? head.norm.weight[rope_place(a.rope, d).partner] : 0;
        }
        scale *= inverse_rms(warp_sum(squares), a.head_dim, head.norm.eps);
    }
    WEFT_UNROLL
    for (int i = 0; i < DIM / 32; i++) {
        if (head_index(i) < head.rotated) {
            RopePlace place = rope_place(a.rope, head_index(i));
            float2 turn = turns[place.pair];
            share.own[i] = share.own[i] * turn.x + share.partner[i] * (place.second ? turn.y : -turn.y);
        }
        share.own[i] = clamp_to_half(share.own[i] * scale);
    }
    WEFT_UNROLL
    for (int i = 0; i < DIM / 32; i += 2)
        *(uint32_t *)(to + head_index(i)) = pack_half2(share.own[i], share.own[i + 1]);
}

// The block fills `turns` for one position. A barrier must follow.
WEFT_DEVICE void compute_turns(const Attention &a, int position, float2 *turns) {
    if ((int)threadIdx.x < a.rope.pairs) turns[threadIdx.x] = rope_turn(a.rope, position, threadIdx.x);
}
