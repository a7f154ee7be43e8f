// The rotary embedding, for Rotate and for attention.
//
// clang-format off
// The first 2 * rope.pairs values of a head are rotated, two at a time. Here a pair is two such values.
// With three pairs, a to c, a head starts like this:
//
//   interleaved   a a' b b' c c'
//   otherwise     a b c a' b' c'
// clang-format on
#pragma once

#include "common.cuh"

// The cosine and sine of one pair at one position, times the rope's scale. The angle is a float32 product, as in the
// frameworks that models are trained with.
WEFT_DEVICE float2 rope_turn(wrt_rope rope, int position, float freq) {
    float sine, cosine;
    sincosf((float)position * freq, &sine, &cosine);
    return make_float2(cosine * rope.scale, sine * rope.scale);
}

// The roundings are spelt out, so that every kernel gets the same bits.
WEFT_DEVICE float2 turned(float2 pair, float2 turn) {
    return make_float2(fmaf(pair.x, turn.x, -pair.y * turn.y), fmaf(pair.y, turn.x, pair.x * turn.y));
}

// The indices of a pair's two values in their head.
struct PairPlace {
    int first, second;
};

// Past the rotated pairs, neighbours are paired, so the pairs cover a head of any size. This compiles to no branch,
// which would keep a lane's loads apart.
WEFT_DEVICE PairPlace pair_place(wrt_rope rope, int pair) {
    bool neighbours = rope.interleaved || pair >= rope.pairs;
    PairPlace place;
    place.first = neighbours ? 2 * pair : pair;
    place.second = place.first + (neighbours ? 1 : rope.pairs);
    return place;
}
