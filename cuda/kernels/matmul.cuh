// What the matmul kernels share: the checked arguments, and the conversion of x to 16 bits.
#pragma once

#include "formats.cuh"

// x is converted and padded in chunks of this many columns, which every format's slab divides.
enum { CHUNK = 256 };

struct Part {
    wrt_matrix weight;
    float *out;
    const float *bias;
};

// A gate is the second of two parts, and has no out of its own.
struct Product {
    const float *x;
    int rows, cols;
    wrt_norm norm;
    Part parts[3];
    int part_count;
    bool gated;
    int activation;
    const float *residual;
};

WEFT_HOST_DEVICE int chunk_count(const Product &m) { return (m.cols + CHUNK - 1) / CHUNK; }
WEFT_HOST_DEVICE int output_count(const Product &m) { return m.gated ? 1 : m.part_count; }

// float16 has the precision but not the range for activations. So x is multiplied by the power of two that brings its
// largest value to between 2^13 and 2^14, and the sums by the inverse. Both are exact.
struct Range {
    float scale, inverse;
};

WEFT_DEVICE Range fit_range(float largest) {
    uint32_t exponent = min(max(__float_as_uint(largest) >> 23, 14u), 254u);
    return {__uint_as_float((267 - exponent) << 23), __uint_as_float((exponent - 13) << 23)};
}

WEFT_DEVICE uint2 narrow4(float4 v, bool bfloat) {
    return bfloat ? make_uint2(pack_bfloat2(v.x, v.y), pack_bfloat2(v.z, v.w))
                  : make_uint2(pack_half2(v.x, v.y), pack_half2(v.z, v.w));
}

// In shared memory a row of x is followed by this much padding, so that the two rows of a quarter warp's 16-byte loads
// fall in different banks.
enum { ROW_PADDING = 64 };

// A kernel's name with what it fuses, so that a profile tells a layer's matmuls apart.
#define MATMUL_NAME(kernel, m)                                                                                         \
    ((m).gated                             ? kernel " (gated)"                                                         \
     : (m).part_count > 1                  ? kernel " (parts)"                                                         \
     : !(m).residual                       ? kernel                                                                    \
     : (m).cols > (m).parts[0].weight.rows ? kernel " (narrowing, residual)"                                           \
                                           : kernel " (residual)")

// The way for whatever try_fused_matmul does not take. It has a translation unit of its own.
void wrt_staged_matmul(wrt_call *call, const Product &m);
