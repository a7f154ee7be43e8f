// For decoders that can multiply a slab by one row of x without decoding its weights. formats.cuh has the terms.
//
// clang-format off
// With nothing else in its 16 bits, a code is a subnormal float16, which tensor cores take as it is. An mma has eight
// columns of x and one row needs only one, so each group of weights that shares a scale is given a column of its own,
// which is zero outside the group. The sums of eight groups then stay apart, and each is scaled once, in float32.
//
//                                column 0    1    2   ...
//   codes of group 0    times         x0     0    0
//   codes of group 1    times          0    x1    0          a lane gets the sums of columns 2 * lane_in_quad and the
//   codes of group 2    times          0     0   x2          next, for both of its rows
//
// Such a decoder has two more members:
//
//   ODD_PAIR_FACTOR          What the odd pairs of x must have been multiplied by.
//   dot(codes, scales, x)    The lane's shares of the sums of its two rows. A quad's shares add up to the sums.
// clang-format on
#pragma once

#include "codes.cuh"

// A slab's columns of x, as float16 in shared memory.
struct SlabOfX {
    const uint4 *values;
    const uint4 *zeros; // 16 bytes of them
};

// An integer at the bottom of a float16 is worth this many times less. A code of an odd pair lies four bits up, and x
// makes up for that.
constexpr float SUBNORMAL_UNITS = 1 << 24;
constexpr float PLANE_ODD_PAIR_FACTOR = 1.0f / 16;

// Adds one step's codes times x to `sums`, which are as for mma_half. Lanes that are not `in_column` give zeros for x.
template <class Codes>
WEFT_DEVICE void add_codes(float *sums, const uint32_t *codes, int step, const uint4 *own_x, const uint4 *zeros,
                           bool in_column) {
    uint32_t x[4];
    unpack4(x, *(in_column ? own_x : zeros));
    WEFT_UNROLL
    for (int pair = 0; pair < 4; pair += 2) {
        mma_half(sums, Codes::extract(codes, step, 0, pair, 0), Codes::extract(codes, step, 1, pair, 0),
                 Codes::extract(codes, step, 0, pair + 1, 0), Codes::extract(codes, step, 1, pair + 1, 0), x[pair],
                 x[pair + 1]);
    }
}

// Adds CODE times the sum of each column of x.
template <int CODE>
WEFT_DEVICE void add_same_code(float *sums, uint4 x) {
    constexpr uint32_t SIGNS = CODE < 0 ? 0x80008000 : 0;
    constexpr uint32_t BOTH = (CODE < 0 ? -CODE : CODE) * 0x10001;
    constexpr uint32_t EVEN = SIGNS | BOTH, ODD = SIGNS | BOTH << 4;
    mma_half(sums, EVEN, EVEN, ODD, ODD, x.x, x.y);
    mma_half(sums, EVEN, EVEN, ODD, ODD, x.z, x.w);
}
