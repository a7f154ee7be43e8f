// Small device functions that every kernel family uses: a thread's place, reductions, float4 and conversions.
//
// Terms, in all the kernels:
//   quad       four consecutive lanes. mma gives each quad a row of its operands, so a warp's 8 quads hold 8 rows.
//   fragment   the part of a larger piece of data that one lane holds in registers
//   pair       two 16-bit floats in a uint32_t, the first in the low half
//   pitch      the distance from one row to the next
#pragma once

#include "launch.cuh"

#define ALL_LANES 0xffffffffu
#define LOG2_E 1.4426950408889634f

// ---- A thread's place ----

WEFT_DEVICE int lane_index() { return threadIdx.x % 32; }
WEFT_DEVICE int quad_index() { return lane_index() / 4; }
WEFT_DEVICE int lane_in_quad() { return lane_index() % 4; }

// The shuffle tells the compiler that the result is the same in all lanes, so it can use uniform registers.
WEFT_DEVICE int warp_index() { return __shfl_sync(ALL_LANES, (int)threadIdx.x / 32, 0); }

// ---- Reductions. Every WIDTH consecutive lanes reduce their own values, and all of them get the result. ----

template <int WIDTH = 32, class T>
WEFT_DEVICE T warp_sum(T value) {
    WEFT_UNROLL
    for (int step = WIDTH / 2; step > 0; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

template <int WIDTH = 32, class T>
WEFT_DEVICE T warp_max(T value) {
    WEFT_UNROLL
    for (int step = WIDTH / 2; step > 0; step /= 2) {
        T other = __shfl_xor_sync(ALL_LANES, value, step);
        value = other > value ? other : value;
    }
    return value;
}

// The largest of a warp's floats, none of them negative. Such floats order as their bits do, and the hardware reduces
// integers in one instruction.
WEFT_DEVICE float warp_max_magnitude(float value) { return __uint_as_float(warp_max_bits(__float_as_uint(value))); }

// Unlike those above, this gives each lane its own result: the sum over it and the lanes before it.
template <class T>
WEFT_DEVICE T warp_prefix(T value) {
    WEFT_UNROLL
    for (int step = 1; step < 32; step *= 2) {
        T below = __shfl_up_sync(ALL_LANES, value, step);
        value += lane_index() >= step ? below : 0;
    }
    return value;
}

// The middle of a reduction over the block: lane w of every warp gets the value of warp w, or zero past the last warp.
// `exchange` is 32 values of shared memory, which may be reused after the next barrier.
template <class T>
WEFT_DEVICE T from_each_warp(T value, T *exchange) {
    if (lane_index() == 0) exchange[threadIdx.x / 32] = value;
    __syncthreads();
    return lane_index() < (int)blockDim.x / 32 ? exchange[lane_index()] : T{};
}

// ---- Four floats at a time ----

WEFT_HOST_DEVICE bool aligned16(const void *p) { return (uintptr_t)p % 16 == 0; }

WEFT_DEVICE float4 zeros4() { return make_float4(0, 0, 0, 0); }

// row[at] to row[at + 3], with zeros from `count` on. The row may be unaligned; `at` is a multiple of 4.
WEFT_DEVICE float4 load4(const float *row, int at, int count) {
    if (aligned16(row) && at + 4 <= count) return *(const float4 *)(row + at);
    float4 v;
    v.x = at < count ? row[at] : 0;
    v.y = at + 1 < count ? row[at + 1] : 0;
    v.z = at + 2 < count ? row[at + 2] : 0;
    v.w = at + 3 < count ? row[at + 3] : 0;
    return v;
}

// The reverse of load4: it stores nothing from `count` on.
WEFT_DEVICE void store4(float *row, int at, int count, float4 v) {
    if (aligned16(row) && at + 4 <= count) {
        *(float4 *)(row + at) = v;
        return;
    }
    const float values[4] = {v.x, v.y, v.z, v.w};
    WEFT_UNROLL
    for (int i = 0; i < 4; i++)
        if (at + i < count) row[at + i] = values[i];
}

// One thread asks L2 for a layer's few constants, which other layers' weights have pushed out. They may be absent.
WEFT_DEVICE void prefetch_floats(const float *values, int count) {
    if (values && count >= 4 && aligned16(values)) prefetch_l2(values, count / 4 * 16);
}

WEFT_DEVICE float4 add4(float4 a, float4 b) { return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w); }
WEFT_DEVICE float4 mul4(float4 a, float4 b) { return make_float4(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w); }
WEFT_DEVICE float4 scale4(float4 a, float s) { return make_float4(a.x * s, a.y * s, a.z * s, a.w * s); }
WEFT_DEVICE float squares4(float4 a) { return a.x * a.x + a.y * a.y + a.z * a.z + a.w * a.w; }
WEFT_DEVICE float largest4(float4 a) { return fmaxf(fmaxf(fabsf(a.x), fabsf(a.y)), fmaxf(fabsf(a.z), fabsf(a.w))); }

// Written out, so that it rounds alike in every kernel.
WEFT_DEVICE float dot4(float4 a, float4 b) { return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, a.x * b.x))); }

WEFT_DEVICE float4 as_floats(uint4 v) {
    return make_float4(__uint_as_float(v.x), __uint_as_float(v.y), __uint_as_float(v.z), __uint_as_float(v.w));
}

WEFT_DEVICE void unpack4(uint32_t *words, uint4 v) {
    words[0] = v.x;
    words[1] = v.y;
    words[2] = v.z;
    words[3] = v.w;
}

// ---- 16-bit floats ----

// A bfloat16 is the top half of a float32.
WEFT_DEVICE float bfloat_first(uint32_t pair) { return __uint_as_float(pair << 16); }
WEFT_DEVICE float bfloat_second(uint32_t pair) { return __uint_as_float(pair & 0xffff0000u); }

// A pair of bfloat16, or else of float16, as floats.
WEFT_DEVICE float2 widen2(uint32_t pair, bool bfloat) {
    if (bfloat) return make_float2(bfloat_first(pair), bfloat_second(pair));
    return make_float2(half_to_float((uint16_t)pair), half_to_float((uint16_t)(pair >> 16)));
}

WEFT_DEVICE float4 widen4(uint2 pairs, bool bfloat) {
    float2 first = widen2(pairs.x, bfloat);
    float2 second = widen2(pairs.y, bfloat);
    return make_float4(first.x, first.y, second.x, second.y);
}

// Four floats as two pairs of bfloat16, or else of float16.
WEFT_DEVICE uint2 narrow4(float4 v, bool bfloat) {
    return bfloat ? make_uint2(pack_bfloat2(v.x, v.y), pack_bfloat2(v.z, v.w))
                  : make_uint2(pack_half2(v.x, v.y), pack_half2(v.z, v.w));
}

// float16 has the precision but not the range for activations. So x is multiplied by the power of two that brings its
// largest value to between 2^13 and 2^14, and the sums by the inverse. Both are exact.
struct Range {
    float scale;
    float inverse;
};

WEFT_DEVICE Range fit_range(float largest) {
    // These are exponent fields of a float32, in which 127 stands for 2^0. The clamp keeps both results normal numbers.
    uint32_t exponent = min(max(__float_as_uint(largest) >> 23, 14u), 254u);
    Range range;
    range.scale = __uint_as_float((2 * 127 + 13 - exponent) << 23);
    range.inverse = __uint_as_float((exponent - 13) << 23);
    return range;
}

// ---- Norms and activations ----

WEFT_DEVICE float inverse_rms(float squares, int count, float eps) { return rsqrtf(squares / (float)count + eps); }

WEFT_DEVICE float sigmoid(float x) { return __frcp_rn(1 + fast_exp2(-LOG2_E * x)); }

// x * sigmoid(z), without the exact reciprocal, which branches.
WEFT_DEVICE float times_sigmoid(float x, float z) { return __fdividef(x, 1 + fast_exp2(-LOG2_E * z)); }

// Both activations are x * sigmoid(z). SiLU has z = x. GELU is x * (1 + tanh(y)) / 2, which is x * sigmoid(2y), with
// y = sqrt(2 / pi) * x * (1 + 0.044715 x^2).
constexpr float TWICE_SQRT_2_OVER_PI = 1.5957691216057308f;
constexpr float GELU_CUBIC = 0.044715f;

WEFT_DEVICE float activate(float x, int activation) {
    float z = activation == WEFT_SILU ? x : TWICE_SQRT_2_OVER_PI * x * (1 + GELU_CUBIC * x * x);
    return times_sigmoid(x, z);
}
