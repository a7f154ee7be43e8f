// A head's way from q, k or v into float16: the norm, the rotation and the scale. attention.cuh has the terms.
//
// clang-format off
// A warp takes one head. A lane holds two neighbouring values of every 64:
//
//   value   0 1   2 3   ...   62 63 | 64 65   66 67   ...
//   lane     0     1            31  |   0       1
// clang-format on
#pragma once

#include "attention.cuh"
#include "rope.cuh"

// Which value of the head is a lane's i-th.
WEFT_DEVICE int held_value(int i) { return i / 2 * 64 + 2 * lane_index() + i % 2; }

// One head of q, k or v, and what is to be done to it.
struct HeadSource {
    const float *values;
    wrt_norm norm;
    int rotated; // how many of its values are
    float scale;
};

WEFT_DEVICE HeadSource query_source(const Attention &a, int64_t row, int head) {
    HeadSource source;
    source.values = a.q + (row * a.heads + head) * a.head_dim;
    source.norm = a.q_norm;
    source.rotated = 2 * a.rope.pairs;
    source.scale = a.scale * LOG2_E;
    return source;
}

// A key or a value. A value is neither normalised nor rotated.
WEFT_DEVICE HeadSource cached_source(const Attention &a, int64_t row, int kv_head, int kind) {
    int64_t at = (row * a.kv_heads + kv_head) * a.head_dim;
    HeadSource source = {};
    source.scale = 1;
    if (kind == VALUE) {
        source.values = a.v + at;
    } else {
        source.values = a.k + at;
        source.norm = a.k_norm;
        source.rotated = 2 * a.rope.pairs;
    }
    return source;
}

// A lane's fragment of a head, each value with its partner in the rotation.
template <int DIM>
struct FloatHead {
    float own[DIM / 32];
    float partner[DIM / 32];
};

// A lane's fragment of a finished head.
template <int DIM>
struct HalfHead {
    uint32_t pairs[DIM / 64];
};

template <int DIM>
WEFT_DEVICE FloatHead<DIM> load_source(const Attention &a, const HeadSource &source) {
    FloatHead<DIM> head;
    WEFT_UNROLL
    for (int i = 0; i < DIM / 32; i++) {
        int d = held_value(i);
        head.own[i] = d < a.head_dim ? source.values[d] : 0;
        head.partner[i] = d < source.rotated ? source.values[rope_place(a.rope, d).partner] : 0;
    }
    return head;
}

// The block fills `turns` with rope_turn of each pair, for one position. A barrier must follow.
WEFT_DEVICE void compute_turns(const Attention &a, int position, float2 *turns) {
    if ((int)threadIdx.x < a.rope.pairs) turns[threadIdx.x] = rope_turn(a.rope, position, threadIdx.x);
}

// Unlike fminf and fmaxf, this keeps a NaN.
WEFT_DEVICE float clamp_to_half(float value) {
    constexpr float LARGEST_HALF = 65504;
    return fabsf(value) > LARGEST_HALF ? copysignf(LARGEST_HALF, value) : value;
}

// Normalises, rotates and scales a head.
template <int DIM>
WEFT_DEVICE HalfHead<DIM> prepare_head(const Attention &a, const HeadSource &source, FloatHead<DIM> head,
                                       const float2 *turns) {
    float scale = source.scale;
    if (source.norm.weight) {
        float squares = 0;
        WEFT_UNROLL
        for (int i = 0; i < DIM / 32; i++) {
            int d = held_value(i);
            squares += head.own[i] * head.own[i];
            head.own[i] *= d < a.head_dim ? source.norm.weight[d] : 0;
            head.partner[i] *= d < source.rotated ? source.norm.weight[rope_place(a.rope, d).partner] : 0;
        }
        scale *= inverse_rms(warp_sum(squares), a.head_dim, source.norm.eps);
    }
    WEFT_UNROLL
    for (int i = 0; i < DIM / 32; i++) {
        if (held_value(i) < source.rotated) {
            RopePlace place = rope_place(a.rope, held_value(i));
            float2 turn = turns[place.pair];
            head.own[i] = head.own[i] * turn.x + head.partner[i] * (place.second ? turn.y : -turn.y);
        }
        head.own[i] = clamp_to_half(head.own[i] * scale);
    }
    HalfHead<DIM> halves;
    WEFT_UNROLL
    for (int i = 0; i < DIM / 64; i++) halves.pairs[i] = pack_half2(head.own[2 * i], head.own[2 * i + 1]);
    return halves;
}

// To and from DIM consecutive float16.
template <int DIM>
WEFT_DEVICE void store_head(uint16_t *to, HalfHead<DIM> head) {
    WEFT_UNROLL
    for (int i = 0; i < DIM / 64; i++) *(uint32_t *)(to + held_value(2 * i)) = head.pairs[i];
}

template <int DIM>
WEFT_DEVICE HalfHead<DIM> load_head(const uint16_t *from) {
    HalfHead<DIM> head;
    WEFT_UNROLL
    for (int i = 0; i < DIM / 64; i++) head.pairs[i] = *(const uint32_t *)(from + held_value(2 * i));
    return head;
}
