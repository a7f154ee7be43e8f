// The part of plain CUDA that kernels may use, for a host compiler.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>
#include <type_traits>

#include "calls.h"
#include "hooks.h"

// The tag marks a kernel's symbol for the coverage check, and `used` keeps one that nothing launches.
#define __global__ __attribute__((abi_tag("kernel"), used))
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(count)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Inlining is left to the compiler: forcing it would multiply the compile time.
#define __forceinline__ inline
#define __noinline__
// With it, a host compiler may move an access across a barrier.
#define __restrict__

// ---- Indices and vector types ----

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

#define threadIdx emu_thread_index
#define blockIdx emu_block_index
#define blockDim emu_block_size
#define gridDim emu_grid_size
constexpr int warpSize = 32;

#define EMU_VECTORS(name, T)                                                                                           \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                                                 \
    struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };                                                           \
    static inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                                  \
    static inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

EMU_VECTORS(uchar, unsigned char)
EMU_VECTORS(ushort, unsigned short)
EMU_VECTORS(int, int)
EMU_VECTORS(uint, unsigned)
EMU_VECTORS(float, float)

// ---- Bits and arithmetic ----

static inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }

static inline int __popc(unsigned x) { return __builtin_popcount(x); }
static inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
static inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
static inline int __ffs(int x) { return __builtin_ffs(x); }
static inline int __ffsll(long long x) { return __builtin_ffsll(x); }
static inline unsigned __umulhi(unsigned a, unsigned b) { return (uint64_t)a * b >> 32; }

static inline unsigned __byte_perm(unsigned a, unsigned b, unsigned selector) {
    uint64_t bytes = (uint64_t)b << 32 | a;
    auto pick = [=](int i) {
        unsigned source = selector >> 4 * i & 7;
        return (unsigned)(bytes >> 8 * source & 0xff) << 8 * i;
    };
    return pick(0) | pick(1) | pick(2) | pick(3);
}

template <class A, class B>
static inline std::common_type_t<A, B> min(A a, B b) {
    using T = std::common_type_t<A, B>;
    if constexpr (std::is_floating_point_v<T>) return fmin((T)a, (T)b);
    return (T)b < (T)a ? (T)b : (T)a;
}

template <class A, class B>
static inline std::common_type_t<A, B> max(A a, B b) {
    using T = std::common_type_t<A, B>;
    if constexpr (std::is_floating_point_v<T>) return fmax((T)a, (T)b);
    return (T)b > (T)a ? (T)b : (T)a;
}

// Macros, because some C libraries declare these names and others do not.
#define rsqrtf(x) (1.0f / sqrtf(x))
#define __expf(x) expf(x)
#define __logf(x) logf(x)
#define __log2f(x) log2f(x)
#define sincosf(x, s, c) emu_sincos(x, s, c)

static inline void emu_sincos(float x, float *sine, float *cosine) {
    *sine = sinf(x);
    *cosine = cosf(x);
}

static inline float __fmul_rn(float a, float b) { return a * b; }
static inline float __frcp_rn(float x) { return 1.0f / x; }

// The GPU multiplies by a reciprocal that it flushes to zero.
static inline float __fdividef(float a, float b) { return fabsf(b) > 0x1p126f ? a * copysignf(0.0f, b) : a / b; }

static inline int __float2int_rn(float x) {
    if (x != x) return 0;
    if (x >= 0x1p31f) return INT32_MAX;
    if (x <= -0x1p31f) return INT32_MIN;
    return (int)nearbyintf(x);
}

// ---- Barriers, votes and shuffles ----

#define __syncthreads() emu_sync_block(__FILE__ ":" EMU_TEXT(__LINE__))
static inline void __syncwarp(unsigned mask = ~0u) { emu_sync_warp(mask); }
static inline void __threadfence() { emu_fence(); }

static inline unsigned __ballot_sync(unsigned mask, int vote) { return emu_ballot(mask, vote); }
static inline int __any_sync(unsigned mask, int vote) { return emu_ballot(mask, vote) != 0; }
static inline int __all_sync(unsigned mask, int vote) { return emu_ballot(mask, !vote) == 0; }

// A shuffle works within each group of `width` lanes. Unary plus widens a narrow integer, as CUDA's overloads do.
template <class T>
static inline auto emu_shuffle_from(unsigned mask, T value, unsigned lane) {
    using Wide = decltype(+value);
    using Bits = std::conditional_t<sizeof(Wide) == 4, uint32_t, uint64_t>;
    return __builtin_bit_cast(Wide, (Bits)emu_shuffle(mask, __builtin_bit_cast(Bits, +value), lane));
}

template <class T>
static inline auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    unsigned first_of_group = threadIdx.x % 32 & -width;
    return emu_shuffle_from(mask, value, first_of_group | (source & (width - 1)));
}

template <class T>
static inline auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
    unsigned lane = threadIdx.x % 32;
    unsigned source = lane ^ (flip & 31);
    unsigned last_of_group = lane | (width - 1);
    return emu_shuffle_from(mask, value, source <= last_of_group ? source : lane);
}

template <class T>
static inline auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    unsigned lane = threadIdx.x % 32;
    return emu_shuffle_from(mask, value, lane % width >= delta % 32 ? lane - delta % 32 : lane);
}

template <class T>
static inline auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    unsigned lane = threadIdx.x % 32;
    return emu_shuffle_from(mask, value, lane % width + delta % 32 < (unsigned)width ? lane + delta % 32 : lane);
}

// ---- Atomics ----

template <class T, class Update>
static inline T emu_atomic(T *p, Update update) {
    static_assert(std::is_integral_v<T> && sizeof(T) >= 4, "float atomics would make results depend on thread order");
    T old = (T)emu_atomic_load(p, sizeof(T));
    emu_atomic_store(p, sizeof(T), update(old));
    return old;
}

// common_type_t keeps the value out of the deduction of T.
#define EMU_ATOMIC(name, result)                                                                                       \
    template <class T>                                                                                                 \
    static inline T name(T *p, std::common_type_t<T> value) {                                                          \
        return emu_atomic(p, [=]([[maybe_unused]] T old) { return result; });                                          \
    }

EMU_ATOMIC(atomicAdd, (uint64_t)old + (uint64_t)value)
EMU_ATOMIC(atomicSub, (uint64_t)old - (uint64_t)value)
EMU_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
EMU_ATOMIC(atomicMax, max(old, value))
EMU_ATOMIC(atomicMin, min(old, value))
EMU_ATOMIC(atomicAnd, (old & value))
EMU_ATOMIC(atomicOr, old | value)
EMU_ATOMIC(atomicExch, value)

template <class T>
static inline T atomicCAS(T *p, std::common_type_t<T> expected, std::common_type_t<T> value) {
    return emu_atomic(p, [=](T old) { return old == expected ? value : old; });
}
