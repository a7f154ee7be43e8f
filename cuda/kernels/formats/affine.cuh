// For decoders whose weights are an affine function of their codes: integers to float16 with no conversion instruction.
//
// The last bit of the float16 1,024 is worth 1. So or-ing a small integer into it gives 1,024 plus that integer, and
// subtracting 1,024 leaves the integer as a float16, two at a time. For an integer that starts at bit 4, the float16 64
// does the same and saves a shift. That 1,024 or 64 is called the bias.
#pragma once

#include "codes.cuh"

constexpr uint32_t HALF2_1024 = 0x64006400u;
constexpr uint32_t HALF2_64 = 0x54005400u;

// A pair of the bias plus n, for integers that start at bit `shift`, which is 0 or 4.
WEFT_DEVICE uint32_t bias_plus(uint32_t n, int shift) {
    uint32_t bias = shift ? HALF2_64 : HALF2_1024;
    return bias + ((n << 16 | n) << shift);
}

// The bits that `mask` picks from the bottom of each half of `fields`, as a pair of float16.
WEFT_DEVICE uint32_t fields_to_halves(uint32_t fields, uint32_t mask) {
    return half2_sub(and_or(fields, mask, HALF2_1024), HALF2_1024);
}

// Both halves set to the first half of `pair`, or with `second` to its second.
WEFT_DEVICE uint32_t half2_pick(uint32_t pair, int second) { return second ? half2_second(pair) : half2_first(pair); }

// Two codes as float16, each plus the bias.
template <class Codes>
WEFT_DEVICE uint32_t biased_codes(const uint32_t *codes, int step, int half, int pair) {
    return Codes::extract(codes, step, half, pair, bias_plus(0, Codes::shift(pair)));
}

// weight = (code - ZERO) * scale, where both halves of `scale` are the same.
template <class Codes, int ZERO>
WEFT_DEVICE void decode_centred(const uint32_t *codes, int step, int half, uint32_t scale, uint32_t *pairs) {
    WEFT_UNROLL
    for (int pair = 0; pair < 4; pair++) {
        uint32_t centred = half2_sub(biased_codes<Codes>(codes, step, half, pair), bias_plus(ZERO, Codes::shift(pair)));
        pairs[pair] = half2_mul(centred, scale);
    }
}

// weight = code * scale + offset, which are the two halves of `scale_and_offset`.
template <class Codes>
WEFT_DEVICE void decode_offset(const uint32_t *codes, int step, int half, uint32_t scale_and_offset, uint32_t *pairs) {
    WEFT_UNROLL
    for (int pair = 0; pair < 4; pair++) {
        uint32_t values = half2_sub(biased_codes<Codes>(codes, step, half, pair), bias_plus(0, Codes::shift(pair)));
        pairs[pair] = half2_fma(values, half2_first(scale_and_offset), half2_second(scale_and_offset));
    }
}
