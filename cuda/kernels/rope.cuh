// The rotary embedding, for Rotate and for attention.
//
// clang-format off
// The first 2 * rope.pairs values of a head are rotated, two at a time. Here a pair is two such values, each the
// other's partner. With three pairs, a to c, a head starts like this:
//
//   interleaved   a a' b b' c c'
//   otherwise     a b c a' b' c'
// clang-format on
#pragma once

#include "common.cuh"

// The cosine and sine of one pair at one position, times the rope's scale. The angle is a float32 product, as in the
// frameworks that models are trained with.
WEFT_DEVICE float2 rope_turn(wrt_rope rope, int position, int pair) {
    float sine, cosine;
    sincosf((float)position * rope.freqs[pair], &sine, &cosine);
    return make_float2(cosine * rope.scale, sine * rope.scale);
}

// Where a value stands in the rotation.
struct RopePlace {
    int pair;
    int partner; // its index in the head
    bool second; // of its pair
};

// d is below 2 * rope.pairs. This compiles to no branch, which would keep a lane's loads of partners apart.
WEFT_DEVICE RopePlace rope_place(wrt_rope rope, int d) {
    RopePlace place;
    int distance = rope.interleaved ? 1 : rope.pairs; // from the first of a pair to the second
    place.second = rope.interleaved ? d % 2 == 1 : d >= rope.pairs;
    place.partner = place.second ? d - distance : d + distance;
    place.pair = rope.interleaved ? d / 2 : min(d, place.partner);
    return place;
}
