// A head's way from q, k or v into float16: the norm, the rotation and the scale. attention.cuh has the terms.
//
// A warp takes one head, and its lanes take turns over the head's pairs, as pair_place in rope.cuh makes them. So a
// lane has both of the values that turn together. The head is put back in order in shared memory.
//
// Loading is apart from computing, so that a kernel can have all its loads in flight at once.
#pragma once

#include "attention.cuh"
#include "rope.cuh"

// ---- A row's turns ----

// What a thread needs to know the frequency of its pair. Both are loaded, so that neither waits for the choice.
struct Frequency {
    float usual, if_long;
    int32_t is_long;
};

WEFT_DEVICE Frequency load_frequency(const Attention &a, int64_t row, int pair) {
    Frequency frequency = {};
    if (pair < a.rope.pairs) frequency.usual = a.rope.freqs[pair];
    if (pair < a.rope.pairs && a.long_rows) {
        frequency.if_long = a.long_freqs[pair];
        frequency.is_long = a.long_rows[row];
    }
    return frequency;
}

// Sets a pair's entry of `turns`, which is in shared memory. A barrier must follow.
WEFT_DEVICE void store_turn(const Attention &a, int position, int pair, Frequency frequency, float2 *turns) {
    float chosen = frequency.is_long ? frequency.if_long : frequency.usual;
    if (pair < a.rope.pairs) turns[pair] = rope_turn(a.rope, position, chosen);
}

// ---- Preparing a head ----

// One head of q, k or v, and what is to be done to it.
struct HeadSource {
    const float *values;
    int count; // of values; with 0, the head is zeros
    wrt_norm norm;
    int rotated; // how many of its pairs are
    float scale;
};

WEFT_DEVICE HeadSource query_source(const Attention &a, int64_t row, int head, int position) {
    HeadSource source;
    source.values = a.q + query_offset(a, row, head);
    source.count = a.head_dim;
    source.norm = a.q_norm;
    source.rotated = a.rope.pairs;
    source.scale = a.scale * LOG2_E;
    if (a.growth != 0) source.scale *= 1 + a.growth * __logf((float)(1 + position / a.growth_period));
    return source;
}

// A key or a value. A value is not rotated.
WEFT_DEVICE HeadSource cached_source(const Attention &a, int64_t row, int kv_head, int kind) {
    int64_t at = (row * a.kv_heads + kv_head) * a.head_dim;
    HeadSource source = {};
    source.count = a.head_dim;
    source.scale = 1;
    if (kind == VALUE) {
        source.values = a.v + at;
        source.norm = a.v_norm;
    } else {
        source.values = a.k + at;
        source.norm = a.k_norm;
        source.rotated = a.rope.pairs;
    }
    return source;
}

// Which pair of the head is a lane's i-th.
WEFT_DEVICE int held_pair(int i) { return 32 * i + lane_index(); }

// A lane's fragment of a head, and of its norm's weight.
template <int DIM>
struct FloatHead {
    float2 values[DIM / 64];
    float2 weights[DIM / 64];
};

// Gives `otherwise` from `count` on.
WEFT_DEVICE float2 load_pair(const float *head, PairPlace place, int count, float otherwise) {
    return make_float2(place.first < count ? head[place.first] : otherwise,
                       place.second < count ? head[place.second] : otherwise);
}

template <int DIM>
WEFT_DEVICE FloatHead<DIM> load_source(const Attention &a, const HeadSource &source) {
    FloatHead<DIM> head;
    WEFT_UNROLL
    for (int i = 0; i < DIM / 64; i++) {
        PairPlace place = pair_place(a.rope, held_pair(i));
        head.values[i] = load_pair(source.values, place, source.count, 0);
        head.weights[i] = load_pair(source.norm.weight, place, source.norm.weight ? source.count : 0, 1);
    }
    return head;
}

// A lane's fragment of a head that has been multiplied by its norm's weight, and the squares from before that.
template <int DIM>
struct WeightedHead {
    float2 values[DIM / 64];
    float squares;
};

template <int DIM>
WEFT_DEVICE WeightedHead<DIM> weigh_head(const FloatHead<DIM> &loaded) {
    WeightedHead<DIM> head;
    float squares = 0;
    WEFT_UNROLL
    for (int i = 0; i < DIM / 64; i++) {
        float2 pair = loaded.values[i];
        squares = fmaf(pair.x, pair.x, fmaf(pair.y, pair.y, squares));
        head.values[i] = make_float2(pair.x * loaded.weights[i].x, pair.y * loaded.weights[i].y);
    }
    head.squares = warp_sum(squares);
    return head;
}

// Normalises, rotates and scales a head, and stores it as DIM float16 in shared memory.
template <int DIM>
WEFT_DEVICE void prepare_head(uint16_t *to, const Attention &a, const HeadSource &source, WeightedHead<DIM> head,
                              const float2 *turns) {
    float scale = source.scale;
    if (source.norm.weight) scale *= inverse_rms(head.squares, a.head_dim, source.norm.eps);
    // These loads come before any store, which the compiler would not move them past.
    WEFT_UNROLL
    for (int i = 0; i < DIM / 64; i++)
        if (held_pair(i) < source.rotated) head.values[i] = turned(head.values[i], turns[held_pair(i)]);
    WEFT_UNROLL
    for (int i = 0; i < DIM / 64; i++) {
        uint32_t halves = pack_clamped_half2(head.values[i].x * scale, head.values[i].y * scale);
        PairPlace place = pair_place(a.rope, held_pair(i));
        to[place.first] = (uint16_t)halves;
        to[place.second] = (uint16_t)(halves >> 16);
    }
}

// ---- A finished head ----

// A lane's fragment of it: two neighbouring values of every 64.
template <int DIM>
struct HalfHead {
    uint32_t pairs[DIM / 64];
};

// To and from DIM consecutive float16.
template <int DIM>
WEFT_DEVICE void store_head(uint16_t *to, HalfHead<DIM> head) {
    WEFT_UNROLL
    for (int i = 0; i < DIM / 64; i++) ((uint32_t *)to)[held_pair(i)] = head.pairs[i];
}

template <int DIM>
WEFT_DEVICE HalfHead<DIM> load_head(const uint16_t *from) {
    HalfHead<DIM> head;
    WEFT_UNROLL
    for (int i = 0; i < DIM / 64; i++) head.pairs[i] = ((const uint32_t *)from)[held_pair(i)];
    return head;
}
