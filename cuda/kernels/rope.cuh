// The rotary embedding, for Rotate and for attention.
#pragma once

#include "common.cuh"

// The cosine and sine of one pair at one position, times the rope's scale. The angle is a float32 product, as in the
// frameworks that models are trained with.
WEFT_DEVICE float2 rope_turn(wrt_rope rope, int position, int pair) {
    float sine, cosine;
    sincosf((float)position * rope.freqs[pair], &sine, &cosine);
    return make_float2(cosine * rope.scale, sine * rope.scale);
}

// Where value d of a head stands in the rotation. d is below 2 * rope.pairs.
struct RopePlace {
    int pair, partner;
    bool second;
};

WEFT_DEVICE RopePlace rope_place(wrt_rope rope, int d) {
    if (rope.interleaved) return {d / 2, d ^ 1, d % 2 == 1};
    return d < rope.pairs ? RopePlace{d, d + rope.pairs, false} : RopePlace{d - rope.pairs, d - rope.pairs, true};
}
