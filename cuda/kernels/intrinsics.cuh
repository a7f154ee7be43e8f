// Every line of inline PTX, and the launch macro.
//
// Kernels use this file and a small part of plain CUDA, so that the emulator can build the same source: it supplies
// its own version of everything here. The plain part is threadIdx, blockIdx, blockDim, gridDim, __syncthreads,
// __syncwarp, __threadfence, the __shfl_*_sync family, __ballot_sync, integer atomics, __byte_perm, __popc, __clz,
// __ffs, the bit casts, the vector types and <math.h>. Shared memory is dynamic only. 16-bit floats are never a C type:
// they travel as uint16_t, or in pairs as uint32_t with the first value in the low half.
#pragma once

#include <math.h>
#include <stdint.h>

// What tensor cores multiply.
enum Operands { HALVES, BFLOATS, E4M3S, OPERAND_TYPES };

#ifdef WEFT_EMULATOR
#include "../emulator/intrinsics.h"
#else

#include <cuda_fp8.h>
#include <cuda_runtime.h>

#define WEFT_DEVICE static __device__ __forceinline__
#define WEFT_HOST_DEVICE static __host__ __device__ __forceinline__
#define WEFT_UNROLL _Pragma("unroll")
#define WEFT_NO_UNROLL _Pragma("unroll 1")
#define WEFT_TEXT(x) #x
#define WEFT_UNROLL_BY(n) _Pragma(WEFT_TEXT(unroll n))

#define WEFT_VERSION_TEXT(major, minor, build) WEFT_TEXT(major) "." WEFT_TEXT(minor) "." WEFT_TEXT(build)
#define WEFT_COMPILER_VERSION WEFT_VERSION_TEXT(__CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__, __CUDACC_VER_BUILD__)

// What the architecture being compiled for has. They mean something in device code only.
#if __CUDA_ARCH__ >= 900
#define WEFT_HAS_DEPENDENT_LAUNCH 1
#else
#define WEFT_HAS_DEPENDENT_LAUNCH 0
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define WEFT_HAS_WGMMA 1
#else
#define WEFT_HAS_WGMMA 0
#endif

// ---- Launching ----

template <class Params>
static cudaError_t launch_on_gpu(void (*kernel)(Params), dim3 grid, int threads, size_t shared_bytes,
                                 cudaStream_t stream, bool overlap, const Params &params) {
    if (shared_bytes > 48 * 1024) {
        // A kernel must ask for more than this. It always asks for the card's maximum, since the attribute is shared by
        // all the host threads that launch it.
        int gpu = 0;
        int most = 0;
        cudaGetDevice(&gpu);
        cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu);
        cudaError_t error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
        if (error != cudaSuccess) return error;
    }
    cudaLaunchAttribute attribute = {};
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = dim3(threads);
    config.dynamicSmemBytes = shared_bytes;
    config.stream = stream;
    config.attrs = &attribute;
    config.numAttrs = overlap ? 1 : 0;
    return cudaLaunchKernelEx(&config, kernel, params);
}

// Launches kernel(params) on a one-dimensional block and returns a cudaError_t. With `overlap`, the kernel may start
// before the one ahead of it ends, so it must call dependency_wait() before it touches what any kernel writes.
#define WEFT_LAUNCH(name, kernel, grid, threads, shared_bytes, stream, overlap, params)                                \
    launch_on_gpu(kernel, grid, threads, shared_bytes, stream, overlap, params)

// The block's shared memory, aligned to 1,024 bytes.
WEFT_DEVICE uint8_t *shared_memory() {
    extern __shared__ __align__(1024) uint8_t weft_shared[];
    return weft_shared;
}

WEFT_DEVICE uint32_t shared_address(const void *p) { return (uint32_t)__cvta_generic_to_shared(p); }

// ---- Dependent launch (sm_90 and later; before that, kernels do not overlap and these do nothing) ----

// Waits until the kernels ahead have ended and their writes are visible.
WEFT_DEVICE void dependency_wait() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel start, once every block has called this or ended.
WEFT_DEVICE void dependency_release() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

WEFT_DEVICE uint64_t clock_nanoseconds() {
    uint64_t t;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t));
    return t;
}

// A __syncthreads() at which a warp that `passes` only says that it has come. That warp then sees nothing that
// the others wrote before it.
WEFT_DEVICE void barrier_unless(bool passes) {
    asm volatile("{.reg .pred passes; setp.ne.u32 passes, %0, 0; @passes bar.arrive 1, %1; @!passes bar.sync 1, %1;}"
                 :
                 : "r"((uint32_t)passes), "r"(blockDim.x)
                 : "memory");
}

// Holds the warp back for about that long.
WEFT_DEVICE void pause_nanoseconds(uint32_t nanoseconds) { __nanosleep(nanoseconds); }

// ---- Global memory ----

// A cache policy for what is read once: L2 drops it first, and so keeps code, activations and the like.
WEFT_DEVICE uint64_t evict_first() {
    uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    return policy;
}

// Loads 16 bytes that no kernel writes and that this block reads once, such as weights. A file whose kernels read each
// weight once in all defines WEFT_WEIGHTS_ARE_READ_ONCE before its includes.
WEFT_DEVICE uint4 load_streaming(const void *p) {
    uint4 v;
#if WEFT_HAS_WGMMA && defined(WEFT_WEIGHTS_ARE_READ_ONCE)
    // This is what evict_first() gives on sm_90. As a constant it takes no registers, which the matmuls cannot spare.
    constexpr uint64_t EVICT_FIRST = 0x12F0000000000000;
    asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(p), "l"(EVICT_FIRST));
#else
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(p));
#endif
    return v;
}

// Loads 16 bytes that are read once, and that the kernel just ahead may have written.
WEFT_DEVICE uint4 load_once(const void *p) {
    uint4 v;
    asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(p), "l"(evict_first())
                 : "memory");
    return v;
}

// Gives the same offset, but hides its bits from the compiler. Knowing them, it turns each constant that is added into
// a bitwise or, and keeps every result in registers of its own, where a load could have added the constant for nothing.
WEFT_DEVICE int64_t opaque(int64_t offset) {
    asm("" : "+l"(offset));
    return offset;
}

// Gives the same offset, but has it worked out here: ahead of a dependency_wait(), and not after.
WEFT_DEVICE int64_t settled(int64_t offset) {
    asm volatile("" : "+l"(offset));
    return offset;
}

// Loads 16 bytes from L2, so that it sees what another block wrote before its __threadfence().
WEFT_DEVICE uint4 load_coherent(const void *p) {
    uint4 v;
    asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(p)
                 : "memory");
    return v;
}

// Loads a word before dependency_wait(), when the kernel ahead may yet write it. So the value is only a guess, good for
// choosing what to prefetch. It passes L1 by, where it would be in the way of the real one.
WEFT_DEVICE int32_t peek(const int32_t *p) {
    int32_t v;
    asm volatile("ld.relaxed.gpu.global.s32 %0, [%1];" : "=r"(v) : "l"(p) : "memory");
    return v;
}

// A store that the compiler cannot turn into a branch, across which it would not mix the work on either side.
WEFT_DEVICE void store_if(bool wanted, float2 *p, float2 v) {
    asm volatile("{.reg .pred wanted; setp.ne.u32 wanted, %0, 0; @wanted st.global.v2.f32 [%1], {%2, %3};}"
                 :
                 : "r"((uint32_t)wanted), "l"(p), "f"(v.x), "f"(v.y)
                 : "memory");
}

// Asks for the 128-byte line at p to be brought into L2.
WEFT_DEVICE void prefetch_line(const void *p) { asm volatile("prefetch.global.L2 [%0];" ::"l"(p)); }

// One thread asks for a run of bytes to be brought into L2. p and bytes are multiples of 16, inside one allocation.
WEFT_DEVICE void prefetch_l2(const void *p, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(p), "r"(bytes));
#else
    for (uint32_t at = 0; at < bytes; at += 128) prefetch_line((const uint8_t *)p + at);
#endif
}

// Starts a 16-byte copy to shared memory. Where `valid` is false it writes zeros and reads nothing.
WEFT_DEVICE void copy_async(void *shared, const void *global, bool valid = true) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
                 "r"(valid ? 16 : 0)
                 : "memory");
}

// prefetch_l2 and copy_async for what is read once.
WEFT_DEVICE void prefetch_streaming(const void *p, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(p), "r"(bytes),
                 "l"(evict_first()));
#else
    prefetch_l2(p, bytes);
#endif
}

// ptxas 13.0 miscompiles a cp.async with a policy when it takes PTX for sm_90 or earlier to sm_100 or later, as a
// driver does for a newer card. So only sm_90a, whose PTX goes no further, and later targets get the policy.
WEFT_DEVICE void copy_streaming(void *shared, const void *global, bool valid) {
#if WEFT_HAS_WGMMA || __CUDA_ARCH__ >= 1000
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(shared_address(shared)),
                 "l"(global), "r"(valid ? 16 : 0), "l"(evict_first())
                 : "memory");
#else
    copy_async(shared, global, valid);
#endif
}

// Closes this thread's group of copies.
WEFT_DEVICE void copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most PENDING of this thread's groups are in flight. Other threads see the data after a barrier.
template <int PENDING>
WEFT_DEVICE void copy_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// ---- Scalar and packed arithmetic ----

// (a & mask) | bits in one instruction, which the compiler does not find when both are constants. 0xea is that
// expression's truth table.
WEFT_DEVICE uint32_t and_or(uint32_t a, uint32_t mask, uint32_t bits) {
    uint32_t d;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(d) : "r"(a), "r"(mask), "r"(bits));
    return d;
}

// Byte i of the result is the one that nibble i of `selector` picks from the 8 bytes of `low` and `high`. Unlike
// __byte_perm, this heeds the nibble's top bit: if that is set, the byte's own top bit fills all of it.
WEFT_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
    uint32_t d;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(d) : "r"(low), "r"(high), "r"(selector));
    return d;
}

// Gives `constant`, in a way that makes ptxas keep it in a register. A byte permutation takes one constant at most, and
// ptxas would move any other into a new register before each use. Lane 31 is below no lane, so this adds 0.
WEFT_DEVICE uint32_t in_register(uint32_t constant) {
    uint32_t lanes_below;
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lanes_below));
    return constant + (lanes_below >> 31);
}

// The largest of a warp's values, in one instruction.
WEFT_DEVICE uint32_t warp_max_bits(uint32_t v) { return __reduce_max_sync(0xffffffffu, v); }

// c plus the dot product of four signed bytes.
WEFT_DEVICE int32_t dot4(uint32_t a, uint32_t b, int32_t c) { return __dp4a((int)a, (int)b, c); }

WEFT_DEVICE float fast_exp2(float x) {
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

WEFT_DEVICE float half_to_float(uint16_t h) {
    float f;
    asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(h));
    return f;
}

// Rounds to nearest even; values out of range become infinite.
WEFT_DEVICE uint32_t pack_half2(float first, float second) {
    uint32_t d;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(d) : "f"(second), "f"(first));
    return d;
}

// The same, but they become 65,504 or -65,504. A NaN stays one.
WEFT_DEVICE uint32_t pack_clamped_half2(float first, float second) {
    uint32_t d;
    asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(d) : "f"(second), "f"(first));
    return d;
}

WEFT_DEVICE uint32_t pack_bfloat2(float first, float second) {
    uint32_t d;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(d) : "f"(second), "f"(first));
    return d;
}

// Four e4m3 floats, the first in the low byte. Rounds to nearest even; values out of range become 448 or -448.
WEFT_DEVICE uint32_t pack_e4m3(float4 v) {
    uint32_t low = __nv_cvt_float2_to_fp8x2(make_float2(v.x, v.y), __NV_SATFINITE, __NV_E4M3);
    uint32_t high = __nv_cvt_float2_to_fp8x2(make_float2(v.z, v.w), __NV_SATFINITE, __NV_E4M3);
    return high << 16 | low;
}

// Two e4m3 floats as a pair of float16. What the codes of NaN give depends on the card.
WEFT_DEVICE uint32_t unpack_e4m3(uint16_t two) {
    uint32_t d;
#if __CUDA_ARCH__ >= 890
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(d) : "h"(two));
#else
    // With its sign at bit 15 and its other bits at 13 to 7, a code is the float16 of its value over 256.
    constexpr uint32_t PLACES = 0xbf80bf80, TIMES_256 = 0x5c005c00;
    uint32_t sign_extended = pick_bytes(two, 0, 0x9180);
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(d) : "r"(sign_extended << 7 & PLACES), "r"(TIMES_256));
#endif
    return d;
}

WEFT_DEVICE uint32_t half2_sub(uint32_t a, uint32_t b) {
    uint32_t d;
    asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(d) : "r"(a), "r"(b));
    return d;
}

WEFT_DEVICE uint32_t half2_mul(uint32_t a, uint32_t b) {
    uint32_t d;
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(d) : "r"(a), "r"(b));
    return d;
}

WEFT_DEVICE uint32_t half2_fma(uint32_t a, uint32_t b, uint32_t c) {
    uint32_t d;
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(d) : "r"(a), "r"(b), "r"(c));
    return d;
}

// Both halves set to the first, or to the second, of a. Written as moves, these fold into the instruction that uses
// them.
WEFT_DEVICE uint32_t half2_first(uint32_t a) {
    uint32_t d;
    asm("{.reg .f16 lo, hi; mov.b32 {lo, hi}, %1; mov.b32 %0, {lo, lo};}" : "=r"(d) : "r"(a));
    return d;
}

WEFT_DEVICE uint32_t half2_second(uint32_t a) {
    uint32_t d;
    asm("{.reg .f16 lo, hi; mov.b32 {lo, hi}, %1; mov.b32 %0, {hi, hi};}" : "=r"(d) : "r"(a));
    return d;
}

// ---- Tensor cores ----
//
// c (16x8, float32) += a (16x16) * b (16x8), across a whole warp. With g = lane / 4 and t = lane % 4, a lane holds
//   a0: row g, k 2t and 2t+1     a1: row g+8, the same k     a2: row g, k 2t+8 and 2t+9     a3: row g+8, the same k
//   b0: column g, k 2t and 2t+1                              b1: column g, k 2t+8 and 2t+9
//   c[0], c[1]: row g, columns 2t and 2t+1                   c[2], c[3]: row g+8, the same columns

WEFT_DEVICE void mma_half(float c[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
                 "{%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

WEFT_DEVICE void mma_bfloat(float c[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
                 "{%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

// Loads four 8x8 matrices of 16-bit values from shared memory. Lane 8m + r gives the address of row r of matrix m,
// and component m of a lane's result holds row g, columns 2t and 2t+1 of that matrix.
WEFT_DEVICE uint4 load_matrices(const void *row) {
    uint4 v;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(shared_address(row))
                 : "memory");
    return v;
}

// The same, but component m holds column g, rows 2t and 2t+1.
WEFT_DEVICE uint4 load_matrices_transposed(const void *row) {
    uint4 v;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(shared_address(row))
                 : "memory");
    return v;
}

// ---- Warpgroup tensor cores (sm_90a alone; elsewhere these are empty, and their kernels are never launched) ----

// Makes this thread's finished writes and copies to shared memory visible to wgmma. A barrier follows.
WEFT_DEVICE void wgmma_publish_shared() {
#if WEFT_HAS_WGMMA
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// wgmma works on its registers in the background, so the compiler must not move their other uses across this point.
template <int COUNT>
WEFT_DEVICE void pin_registers(float *c) {
    WEFT_UNROLL
    for (int i = 0; i < COUNT; i++) asm volatile("" : "+f"(c[i])::"memory");
}

// These two bracket a run of wgmma_half on COUNT sums.
template <int COUNT>
WEFT_DEVICE void wgmma_begin(float *c) {
    pin_registers<COUNT>(c);
#if WEFT_HAS_WGMMA
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#endif
}

template <int COUNT>
WEFT_DEVICE void wgmma_end(float *c) {
#if WEFT_HAS_WGMMA
    asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
#endif
    pin_registers<COUNT>(c);
}

// The descriptor of an operand in shared memory, in lines of 128 bytes with the 128-byte swizzle. It counts in units of
// 16 bytes, so adding n moves the operand on by 16n bytes.
WEFT_DEVICE uint64_t wgmma_operand(const void *p) {
    constexpr uint64_t EIGHT_LINES = 8 * 128 / 16; // both of its strides
    constexpr uint64_t SWIZZLE_128 = 1;
    uint64_t start = (shared_address(p) & 0x3ffff) >> 4;
    return start | EIGHT_LINES << 16 | EIGHT_LINES << 32 | SWIZZLE_128 << 62;
}

// The two wgmma below share their 32 sums, and the start of their text. The predicate `add` is always true: it says to
// add to the sums, and not to replace them.
#define WEFT_EIGHT(i)                                                                                                  \
    "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3]), "+f"(c[i + 4]), "+f"(c[i + 5]), "+f"(c[i + 6]),        \
        "+f"(c[i + 7])
#define WEFT_WGMMA_SUMS WEFT_EIGHT(0), WEFT_EIGHT(8), WEFT_EIGHT(16), WEFT_EIGHT(24)
#define WEFT_WGMMA_TEXT                                                                                                \
    "{.reg .pred add; setp.eq.u32 add, 0, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {"                     \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, "   \
    "%24, %25, %26, %27, %28, %29, %30, %31}, "

// c (64x64) += a (64x16) * b (16x64), across four warps that hold 16 rows each, laid out as for eight mma_half side by
// side. A line of shared memory is a row of a, or a column of b. The last four numbers in the text say that neither
// operand is negated, and whether each is transposed.
WEFT_DEVICE void wgmma_half(float *c, uint64_t a, uint64_t b) {
#if WEFT_HAS_WGMMA
    asm volatile(WEFT_WGMMA_TEXT "%32, %33, add, 1, 1, 0, 0;}" : WEFT_WGMMA_SUMS : "l"(a), "l"(b));
#endif
}

// The same, but a is in registers as for mma_half, and a line is a row of b. Never use an `a` again in a later turn of
// a loop: nvcc 13.0 may give its registers to something else.
WEFT_DEVICE void wgmma_half_by_rows(float *c, const uint32_t a[4], uint64_t b) {
#if WEFT_HAS_WGMMA
    asm volatile(WEFT_WGMMA_TEXT "{%32, %33, %34, %35}, %36, add, 1, 1, 1;}"
                 : WEFT_WGMMA_SUMS
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
#endif
}

#endif
