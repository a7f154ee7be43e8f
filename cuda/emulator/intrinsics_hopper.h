// The emulator's version of everything in kernels/intrinsics_hopper.cuh, which says what each function means.
#pragma once

#include "intrinsics.h"

// ---- Warps with different jobs ----

template <int ID, int THREADS>
WEFT_DEVICE void sync_some_threads() {
    static_assert(ID >= 2 && ID < EMU_NAMED_BARRIERS && THREADS > 0 && THREADS % 32 == 0, "a GPU has no such barrier");
    emu_sync_some(ID, THREADS);
}

template <int COUNT>
WEFT_DEVICE void lower_registers() {
    static_assert(COUNT >= 24 && COUNT <= 256 && COUNT % 8 == 0, "a thread cannot have that many registers");
    emu_lower_registers(COUNT);
}

template <int COUNT>
WEFT_DEVICE void raise_registers() {
    static_assert(COUNT >= 24 && COUNT <= 256 && COUNT % 8 == 0, "a thread cannot have that many registers");
    emu_raise_registers(COUNT);
}

// ---- Adding in L2 ----

WEFT_DEVICE void add_in_place(float4 *to, float4 v) {
    auto flushed = [](float value) { return fpclassify(value) == FP_SUBNORMAL ? copysignf(0, value) : value; };
    auto add = [&](float a, float b) { return flushed(flushed(a) + flushed(b)); };
    float4 old = *to;
    *to = make_float4(add(old.x, v.x), add(old.y, v.y), add(old.z, v.z), add(old.w, v.w));
}

// ---- Barriers in shared memory, and bulk copies ----

WEFT_DEVICE void barrier_init(uint64_t *barrier, uint32_t arrivals) { emu_barrier_init(barrier, arrivals); }
WEFT_DEVICE void barrier_arrive(uint64_t *barrier) { emu_barrier_arrive(barrier, 0); }
WEFT_DEVICE void barrier_arrive_expecting(uint64_t *barrier, uint32_t bytes) { emu_barrier_arrive(barrier, bytes); }
WEFT_DEVICE void barrier_wait(uint64_t *barrier, uint32_t parity) { emu_barrier_wait(barrier, parity); }

WEFT_DEVICE void copy_bulk(void *shared, const void *global, uint32_t bytes, uint64_t *barrier) {
    emu_copy_bulk(shared, global, bytes, barrier);
}

WEFT_DEVICE void copy_bulk_streaming(void *shared, const void *global, uint32_t bytes, uint64_t *barrier) {
    emu_copy_bulk(shared, global, bytes, barrier);
}

// ---- wgmma in groups ----

template <int COUNT>
WEFT_DEVICE void pin_words(uint32_t *) {}

WEFT_DEVICE void wgmma_fence() { emu_wgmma_fence(nullptr, 0); }
WEFT_DEVICE void wgmma_commit() { emu_wgmma_commit(); }

template <int PENDING>
WEFT_DEVICE void wgmma_wait() {
    emu_wgmma_wait(PENDING);
}

template <int N, Operands TYPE>
WEFT_DEVICE void wgmma_tile(float *c, const uint32_t a[4], uint64_t b, bool add) {
    static_assert(N >= 8 && N <= 256 && N % 8 == 0, "a GPU has no such tile");
    constexpr emu_operands OPERANDS = TYPE == HALVES ? EMU_HALVES : TYPE == BFLOATS ? EMU_BFLOATS : EMU_E4M3S;
    emu_wgmma_from_registers(c, a, b, N, OPERANDS, add);
}

WEFT_DEVICE void wgmma_half_192(float *c, uint64_t a, uint64_t b) { emu_wgmma_from_shared(c, a, b, 192); }
