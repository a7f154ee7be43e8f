// What every kernel family uses: the launcher, the wait for inputs, reductions and small conversions.
#pragma once

#include "../runtime/runtime.h"
#include "intrinsics.cuh"

#define ALL_LANES 0xffffffffu
#define LOG2_E 1.4426950408889634f

// Launches kernel(params) on the call's stream, unless the call has failed. Params has a field `uint64_t *stamp`, which
// this fills in, and the kernel calls await_inputs(p.stamp) before it touches anything that a kernel writes.
template <class Params>
static void launch(wrt_call *call, const char *name, void (*kernel)(Params), dim3 grid, int threads,
                   size_t shared_bytes, Params params) {
    if (wrt_ok(call)) params.stamp = wrt_note_launch(call, name);
    (void)WRT_CUDA(call, WEFT_LAUNCH(name, kernel, grid, threads, shared_bytes, call->context->stream,
                                     call->context->overlap, params));
}

// A grid for a kernel that strides over `items` pieces of work: a block for each, up to the device's limit.
struct StridedGrid {
    int64_t items;
};

static inline StridedGrid strided_grid(int64_t items) { return {items}; }

template <class Params>
static void launch(wrt_call *call, const char *name, void (*kernel)(Params), StridedGrid grid, int threads,
                   size_t shared_bytes, Params params) {
    if (!wrt_ok(call)) return;
    dim3 blocks((unsigned)wrt_min(grid.items, call->context->limits.strided_blocks));
    launch(call, name, kernel, blocks, threads, shared_bytes, params);
}

WEFT_DEVICE void await_inputs(uint64_t *stamp) {
    dependency_wait();
    if (stamp && (threadIdx.x | blockIdx.x | blockIdx.y | blockIdx.z) == 0) *stamp = clock_nanoseconds();
}

// For a short kernel: the one after it may start, and prefetch, while the one before it is still running.
WEFT_DEVICE void release_then_await(uint64_t *stamp) {
    dependency_release();
    await_inputs(stamp);
}

WEFT_DEVICE int lane_index() { return threadIdx.x % 32; }
// The shuffle tells the compiler that the result is the same in all lanes, so it can use uniform registers.
WEFT_DEVICE int warp_index() { return __shfl_sync(ALL_LANES, (int)threadIdx.x / 32, 0); }

// ---- Reductions. WIDTH lanes in a row share each result. ----

template <int WIDTH = 32, class T>
WEFT_DEVICE T warp_sum(T v) {
    WEFT_UNROLL
    for (int step = WIDTH / 2; step > 0; step /= 2) v += __shfl_xor_sync(ALL_LANES, v, step);
    return v;
}

template <int WIDTH = 32, class T>
WEFT_DEVICE T warp_max(T v) {
    WEFT_UNROLL
    for (int step = WIDTH / 2; step > 0; step /= 2) {
        T other = __shfl_xor_sync(ALL_LANES, v, step);
        v = other > v ? other : v;
    }
    return v;
}

// Gives lane w of every warp the value of warp w, and zero past the last warp. `slots` is 32 values of shared memory,
// which may be reused after the next barrier.
template <class T>
WEFT_DEVICE T from_each_warp(T v, T *slots) {
    if (lane_index() == 0) slots[threadIdx.x / 32] = v;
    __syncthreads();
    return lane_index() < (int)blockDim.x / 32 ? slots[lane_index()] : T{};
}

// ---- Rows of floats that may be unaligned and may end anywhere ----

WEFT_HOST_DEVICE bool aligned16(const void *p) { return (uintptr_t)p % 16 == 0; }

// row[at] to row[at + 3], with zeros from `count` on. at is a multiple of 4.
WEFT_DEVICE float4 load4(const float *row, int at, int count) {
    if (aligned16(row) && at + 4 <= count) return *(const float4 *)(row + at);
    return make_float4(at < count ? row[at] : 0, at + 1 < count ? row[at + 1] : 0, at + 2 < count ? row[at + 2] : 0,
                       at + 3 < count ? row[at + 3] : 0);
}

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

WEFT_DEVICE float4 add4(float4 a, float4 b) { return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w); }
WEFT_DEVICE float4 mul4(float4 a, float4 b) { return make_float4(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w); }
WEFT_DEVICE float4 scale4(float4 a, float s) { return make_float4(a.x * s, a.y * s, a.z * s, a.w * s); }
WEFT_DEVICE float squares4(float4 a) { return a.x * a.x + a.y * a.y + a.z * a.z + a.w * a.w; }
WEFT_DEVICE float largest4(float4 a) { return fmaxf(fmaxf(fabsf(a.x), fabsf(a.y)), fmaxf(fabsf(a.z), fabsf(a.w))); }

WEFT_DEVICE float4 as_floats(uint4 v) {
    return make_float4(__uint_as_float(v.x), __uint_as_float(v.y), __uint_as_float(v.z), __uint_as_float(v.w));
}

WEFT_DEVICE void unpack4(uint32_t *words, uint4 v) { words[0] = v.x, words[1] = v.y, words[2] = v.z, words[3] = v.w; }

// ---- Scalars ----

WEFT_DEVICE float bfloat_first(uint32_t pair) { return __uint_as_float(pair << 16); }
WEFT_DEVICE float bfloat_second(uint32_t pair) { return __uint_as_float(pair & 0xffff0000u); }

WEFT_DEVICE float inverse_rms(float squares, int count, float eps) { return rsqrtf(squares / (float)count + eps); }

// Both activations are x * sigmoid(z), since (1 + tanh(y)) / 2 = sigmoid(2y).
WEFT_DEVICE float activate(float x, int activation) {
    float z = activation == WEFT_SILU ? x : 1.5957691216057308f * x * (1 + 0.044715f * x * x);
    return x * __frcp_rn(1 + fast_exp2(-LOG2_E * z));
}

WEFT_DEVICE float4 activate4(float4 x, int activation) {
    return make_float4(activate(x.x, activation), activate(x.y, activation), activate(x.z, activation),
                       activate(x.w, activation));
}
