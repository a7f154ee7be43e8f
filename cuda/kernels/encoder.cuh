// What the kernels of an encoder's blocks share. Between a block's first kernel and its last, every matrix is float16.
//
// clang-format off
//   attention:      pack_and_norm -> multiply (q, k, v) -> attend_texts -> multiply (out), which writes x
//   feed-forward:   pack_and_norm -> multiply (up), with the GELU       -> multiply (down), which writes x
//
//   plane   PLANE_COLS columns of every row of such a matrix. A matrix is its planes, one after another.
//   line    one row of a plane: 128 bytes, whose octets are permuted by the row, as wgmma's swizzle wants
//   octet   8 consecutive columns: 16 bytes
// clang-format on
//
// So any run of rows of a plane is one contiguous copy, and is an operand of wgmma as it lands.
//
// No kernel's arithmetic depends on the number of rows or on a row's place, so the blocks are always batch-invariant.
#pragma once

#include "common.cuh"
#include "plan.cuh"

constexpr int PLANE_COLS = LINE_BYTES / 2;

struct Planes {
    uint8_t *data;
    int64_t plane_bytes;
    int count;
};

WEFT_DEVICE int swizzled(unsigned row, unsigned octet) { return (octet ^ row) % 8 * 16; }

// Where the value at (row, col) lies.
WEFT_DEVICE uint8_t *in_planes(const Planes &planes, unsigned row, unsigned col) {
    uint8_t *line = planes.data + col / PLANE_COLS * planes.plane_bytes + (int64_t)row * LINE_BYTES;
    return line + swizzled(row, col / 8) + col % 8 * 2;
}

// A layer normalisation. The bias may be null.
struct CentredNorm {
    const float *weight, *bias;
    float eps;
};

// What takes a row to a mean of 0 and a variance of 1.
struct Moments {
    float mean, inverse_deviation;
};

WEFT_DEVICE float standardised(float value, Moments moments) {
    return (value - moments.mean) * moments.inverse_deviation;
}

// Either GELU is max(x, 0) - |x| * tail(|x|), where the tail falls from a half to 0. Its log2 is nearly a polynomial,
// which makes this a third cheaper than any way through tanh or erf. These are the coefficients, from that of |x| on.
constexpr int GELU_TERMS = 5;
struct Gelu {
    float terms[GELU_TERMS];
};

// They are minimax fits. The first is everywhere within 6e-7 of GELU, and the second within 6e-6 of its tanh form. The
// last term of each is negative, so the tail stays 0 however large x is.
constexpr Gelu EXACT_GELU = {{-1.15100115f, -0.459593456f, -0.0521494583f, 0.00719997685f, -0.000488295242f}};
constexpr Gelu TANH_GELU = {{-1.15027664f, -0.461766319f, -0.0502346589f, 0.0097306636f, -0.00210776512f}};

WEFT_DEVICE float through_gelu(const Gelu &gelu, float x) {
    float slope = gelu.terms[GELU_TERMS - 1];
    WEFT_UNROLL
    for (int i = GELU_TERMS - 2; i >= 0; i--) slope = fmaf(slope, fabsf(x), gelu.terms[i]);
    return fmaf(-fabsf(x), fast_exp2(fmaf(slope, fabsf(x), -1)), fmaxf(x, 0));
}
