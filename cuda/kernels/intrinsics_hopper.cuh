// The inline PTX that only sm_90a has: pipelines of bulk copies, and wgmma that runs in the background. Elsewhere these
// do nothing, and their kernels are never launched. intrinsics.cuh has the rest, and the rules.
#pragma once

#include "intrinsics.cuh"

#ifdef WEFT_EMULATOR
#include "../emulator/intrinsics_hopper.h"
#else

#if WEFT_HAS_WGMMA
#define WEFT_HOPPER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define WEFT_HOPPER_ASM(...)
#endif

// ---- Warps with different jobs ----

// A __syncthreads() among only THREADS threads, in whole warps, which all name the same ID from 2 to 15.
template <int ID, int THREADS>
WEFT_DEVICE void sync_some_threads() {
    WEFT_HOPPER_ASM("bar.sync %0, %1;" ::"n"(ID), "n"(THREADS) : "memory");
}

// All four warps of a warpgroup lower, or raise, their registers to COUNT a thread. Raising waits for others to lower.
template <int COUNT>
WEFT_DEVICE void lower_registers() {
    WEFT_HOPPER_ASM("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
WEFT_DEVICE void raise_registers() {
    WEFT_HOPPER_ASM("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// ---- Adding in L2 ----

// Adds to four floats that no other thread touches, without waiting for them to be loaded. Subnormals count as zero.
WEFT_DEVICE void add_in_place(float4 *to, float4 v) {
    WEFT_HOPPER_ASM("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w));
}

// ---- Barriers in shared memory (mbarrier), and the bulk copies (TMA) that complete on them ----
//
// A barrier goes through phases 0, 1, 2 and so on. A phase ends once it has had all its arrivals, and all the bytes
// that they said to expect. What a thread did before it arrived is visible to those that wait for the phase.

// One thread makes the barrier. wgmma_publish_shared() and a __syncthreads() follow, before any other use.
WEFT_DEVICE void barrier_init(uint64_t *barrier, uint32_t arrivals) {
    WEFT_HOPPER_ASM("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
}

WEFT_DEVICE void barrier_arrive(uint64_t *barrier) {
    WEFT_HOPPER_ASM("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

WEFT_DEVICE void barrier_arrive_expecting(uint64_t *barrier, uint32_t bytes) {
    WEFT_HOPPER_ASM("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
                    "r"(bytes) : "memory");
}

// Waits until the phase at hand has not that parity. So a new barrier lets a wait for parity 1 pass.
WEFT_DEVICE void barrier_wait(uint64_t *barrier, uint32_t parity) {
    WEFT_HOPPER_ASM("{.reg .pred ended; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; "
                    "@!ended bra AGAIN;}" ::"r"(shared_address(barrier)),
                    "r"(parity) : "memory");
}

// One thread starts a copy to shared memory, whose bytes count towards the barrier's phase as they land. Both addresses
// and the size are multiples of 16. wgmma may read them as soon as the phase has ended.
WEFT_DEVICE void copy_bulk(void *shared, const void *global, uint32_t bytes, uint64_t *barrier) {
    WEFT_HOPPER_ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                        shared_address(shared)),
                    "l"(global), "r"(bytes), "r"(shared_address(barrier)) : "memory");
}

// copy_bulk for what no kernel writes, and is read once.
WEFT_DEVICE void copy_bulk_streaming(void *shared, const void *global, uint32_t bytes, uint64_t *barrier) {
    WEFT_HOPPER_ASM(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::
            "r"(shared_address(shared)),
        "l"(global), "r"(bytes), "r"(shared_address(barrier)), "l"(evict_first()) : "memory");
}

// ---- wgmma in groups ----
//
// A group is wgmma_fence(), some wgmma_tile, and wgmma_commit(). Its sums and its operands, in registers and in shared
// memory, stay in use until a wgmma_wait covers it. pin_registers follows that wait, before the sums are read.

// Has the compiler finish these operands here, ahead of the fence.
template <int COUNT>
WEFT_DEVICE void pin_words(uint32_t *words) {
    WEFT_UNROLL
    for (int i = 0; i < COUNT; i++) asm volatile("" : "+r"(words[i]));
}

WEFT_DEVICE void wgmma_fence() { WEFT_HOPPER_ASM("wgmma.fence.sync.aligned;" :: : "memory"); }
WEFT_DEVICE void wgmma_commit() { WEFT_HOPPER_ASM("wgmma.commit_group.sync.aligned;" :: : "memory"); }

// Waits until at most PENDING of the warp's groups are in flight.
template <int PENDING>
WEFT_DEVICE void wgmma_wait() {
    WEFT_HOPPER_ASM("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The sums of a tile of N columns, as operands and as text. The other operands are numbered after them.
#define WEFT_SUMS_16 WEFT_EIGHT(0)
#define WEFT_SUMS_32 WEFT_SUMS_16, WEFT_EIGHT(8)
#define WEFT_SUMS_64 WEFT_SUMS_32, WEFT_EIGHT(16), WEFT_EIGHT(24)
#define WEFT_SUMS_128 WEFT_SUMS_64, WEFT_EIGHT(32), WEFT_EIGHT(40), WEFT_EIGHT(48), WEFT_EIGHT(56)
#define WEFT_SUMS_192 WEFT_SUMS_128, WEFT_EIGHT(64), WEFT_EIGHT(72), WEFT_EIGHT(80), WEFT_EIGHT(88)
#define WEFT_SUMS_256 WEFT_SUMS_192, WEFT_EIGHT(96), WEFT_EIGHT(104), WEFT_EIGHT(112), WEFT_EIGHT(120)
#define WEFT_TEN(t)                                                                                                    \
    ", %" #t "0, %" #t "1, %" #t "2, %" #t "3, %" #t "4, %" #t "5, %" #t "6, %" #t "7, %" #t "8, %" #t "9"
#define WEFT_FIRST_10 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9"
#define WEFT_FIRST_30 WEFT_FIRST_10 WEFT_TEN(1) WEFT_TEN(2)
#define WEFT_FIRST_60 WEFT_FIRST_30 WEFT_TEN(3) WEFT_TEN(4) WEFT_TEN(5)
#define WEFT_FIRST_90 WEFT_FIRST_60 WEFT_TEN(6) WEFT_TEN(7) WEFT_TEN(8)
#define WEFT_FIRST_120 WEFT_FIRST_90 WEFT_TEN(9) WEFT_TEN(10) WEFT_TEN(11)
#define WEFT_TEXT_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define WEFT_TEXT_32 WEFT_FIRST_10 ", %10, %11, %12, %13, %14, %15"
#define WEFT_TEXT_64 WEFT_FIRST_30 ", %30, %31"
#define WEFT_TEXT_128 WEFT_FIRST_60 ", %60, %61, %62, %63"
#define WEFT_TEXT_192 WEFT_FIRST_90 ", %90, %91, %92, %93, %94, %95"
#define WEFT_TEXT_256 WEFT_FIRST_120 ", %120, %121, %122, %123, %124, %125, %126, %127"

// The last numbers of the text say that neither operand is negated, and for 16-bit ones that b is not transposed.
#define WEFT_TILE_OF(n, types, a_and_b, add_flag, ending)                                                              \
    WEFT_HOPPER_ASM("{.reg .pred add; setp.ne.u32 add, " add_flag ", 0; wgmma.mma_async.sync.aligned.m64n" #n types    \
                    " {" WEFT_TEXT_##n "}, " a_and_b ", add, " ending ";}" : WEFT_SUMS_##n : "r"(a[0]),                \
                    "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"((uint32_t)add))
#define WEFT_TILE(n, a_and_b, add_flag)                                                                                \
    if constexpr (N == (n) && TYPE == HALVES) WEFT_TILE_OF(n, "k16.f32.f16.f16", a_and_b, add_flag, "1, 1, 0");        \
    if constexpr (N == (n) && TYPE == BFLOATS) WEFT_TILE_OF(n, "k16.f32.bf16.bf16", a_and_b, add_flag, "1, 1, 0");     \
    if constexpr (N == (n) && TYPE == E4M3S) WEFT_TILE_OF(n, "k32.f32.e4m3.e4m3", a_and_b, add_flag, "1, 1");

// c (64 x N) = a * b, plus c if `add`, across four warps that hold 16 rows each. c is laid out as for N / 8 mma_half
// side by side. b is a wgmma_operand, of which a line is a column and the first 32 bytes count.
//
// a is 32 bytes of each row. a[0] has bytes 4t to 4t + 3 of row g, and a[1] those of row g + 8; a[2] and a[3] lie 16
// bytes further on. The sums of E4M3S keep only about 13 bits, so add them to others in float32 every few instructions.
template <int N, Operands TYPE>
WEFT_DEVICE void wgmma_tile(float *c, const uint32_t a[4], uint64_t b, bool add) {
    static_assert(N == 16 || N == 32 || N == 64 || N == 128 || N == 256, "no such tile is written out");
    WEFT_TILE(16, "{%8, %9, %10, %11}, %12", "%13")
    WEFT_TILE(32, "{%16, %17, %18, %19}, %20", "%21")
    WEFT_TILE(64, "{%32, %33, %34, %35}, %36", "%37")
    WEFT_TILE(128, "{%64, %65, %66, %67}, %68", "%69")
    WEFT_TILE(256, "{%128, %129, %130, %131}, %132", "%133")
}

// wgmma_half for 192 columns, as part of such a group: c (64 x 192) += a * b, both float16 in shared memory.
WEFT_DEVICE void wgmma_half_192(float *c, uint64_t a, uint64_t b) {
    WEFT_HOPPER_ASM("{.reg .pred add; setp.eq.u32 add, 0, 0; wgmma.mma_async.sync.aligned.m64n192k16.f32.f16.f16 "
                    "{" WEFT_TEXT_192 "}, %96, %97, add, 1, 1, 0, 0;}" : WEFT_SUMS_192 : "l"(a),
                    "l"(b));
}

#endif

// One arrival, which covers what all the warp's lanes have done.
WEFT_DEVICE void arrive_as_warp(uint64_t *barrier) {
    __syncwarp();
    if (threadIdx.x % 32 == 0) barrier_arrive(barrier);
}
