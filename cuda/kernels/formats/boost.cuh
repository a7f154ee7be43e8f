// For decoders that have a quicker way to decode, at a price in range. Only matmul_piped, which is bound by decoding
// and by power, takes it.
//
// clang-format off
// With nothing else in its 16 bits, a code is a subnormal float16, so one multiplication gives the weight and no bias has to
// be taken off first. But the weight comes out 2^24 times too small. To make up for as much of that as float16 can hold,
// the scales are doubled wrt_matrix.boost times. A weight has a boost only if even its smallest row then keeps its bits.
//
// Such a decoder has three more members:
//
//   largest_scale(scales)    The largest value that decode_boosted would make from a lane's scales, without a boost.
//   boost(scales, factors)   Multiplies them by both halves of `factors`, each of which is at least 16.
//   decode_boosted           As decode, from those scales. The weights are 2^(boost - 24) times their values.
// clang-format on
#pragma once

#include "affine.cuh"
#include "dots.cuh"

constexpr int LEAST_BOOST = 8, MOST_BOOST = 30;
constexpr uint32_t HALF_ONE = 0x3c00, HALF_SIXTEENTH = 0x2c00;

// smallest_rms is that of the smallest row that is not all zeros.
static inline int choose_boost(float largest_scale, float smallest_rms) {
    if (!(largest_scale > 0 && largest_scale < INFINITY)) return 0;
    constexpr int LARGEST_EXPONENT = 15;     // of a float16
    constexpr float LEAST_RMS = 1.0f / 8192; // twice the least normal one
    int boost = (int)wrt_min(LARGEST_EXPONENT - ilogbf(largest_scale), MOST_BOOST);
    return boost >= LEAST_BOOST && ldexpf(smallest_rms, boost) / SUBNORMAL_UNITS >= LEAST_RMS ? boost : 0;
}

// Two powers of two, since one float16 could not hold their product.
WEFT_DEVICE uint32_t boost_factors(int boost) {
    return (HALF_ONE + (boost / 2 << 10)) | (HALF_ONE + ((boost + 1) / 2 << 10)) << 16;
}

// weight = code * scale + offset. The codes of odd pairs lie four bits up, so odd_scale is a sixteenth of even_scale.
template <class Codes>
WEFT_DEVICE void decode_subnormal(const uint32_t *codes, int step, int half, uint32_t even_scale, uint32_t odd_scale,
                                  uint32_t offset, uint32_t *pairs) {
    WEFT_UNROLL
    for (int pair = 0; pair < 4; pair++)
        pairs[pair] = half2_fma(Codes::extract(codes, step, half, pair, 0), pair % 2 ? odd_scale : even_scale, offset);
}
