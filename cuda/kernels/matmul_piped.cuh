// The matmul of a Hopper card for more rows than the fused one takes, and for sorted experts. x has been narrowed.
//
// clang-format off
// A block stays on its SM and takes one job after another (matmul_piped_legs.cuh). Its warps have three tasks:
//
//                        global memory            shared memory
//   warp 8, a producer   8 tiles' slabs     ->    ring of weights  ->  warps 0-3, consumers: decode in registers, and
//   warp 9, a producer   lines of ROWS rows ->    ring of x        ->  warps 4-7             multiply with wgmma
// clang-format on
//
// The weight is wgmma's first operand, since only that one can be in registers. So a warpgroup's sums are 64 outputs by
// ROWS rows.
//
// On a batch-invariant device a sum's bits depend on the splits, but not on ROWS, nor on whether the splits are chained
// or left to finish_sums. They are also those of matmul_tiled with the same splits, since mma adds as wgmma does.
#pragma once

#include "matmul_piped_ending.cuh"
#include "matmul_piped_fp8.cuh"

template <int ROWS>
WEFT_DEVICE float4 *own_carry(const PipedParams &p, int block) {
    return p.carries + (int64_t)block * (ROWS / 8) * PIPED_CONSUMERS + threadIdx.x;
}

template <int ROWS>
WEFT_DEVICE void add_carry(const float4 *carry, float *sums) {
    WEFT_UNROLL
    for (int i = 0; i < ROWS / 8; i++) {
        float4 earlier = as_floats(load_coherent(carry + i * PIPED_CONSUMERS));
        sums[4 * i] += earlier.x;
        sums[4 * i + 1] += earlier.y;
        sums[4 * i + 2] += earlier.z;
        sums[4 * i + 3] += earlier.w;
    }
}

template <int ROWS>
WEFT_DEVICE void store_carry(float4 *carry, const float *sums) {
    WEFT_UNROLL
    for (int i = 0; i < ROWS / 8; i++)
        carry[i * PIPED_CONSUMERS] = make_float4(sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]);
}

// A tail goes on from its head's sums. But a chained split starts from zero, and is then added to those before it.
template <int ROWS>
WEFT_DEVICE void multiply_leg(const PipedParams &p, Leg leg, int expert, Consumer &self, float *sums) {
    WarpTile own = warp_tile(p, leg.job, expert, self.warp);
    const wrt_matrix &weight = p.parts[own.part].weight;
    int first = leg.first_chunk;
    WEFT_NO_UNROLL
    do {
        int end = min(first + p.chunks_per_split, leg.end_chunk);
        WEFT_UNROLL
        for (int i = 0; i < ROWS / 2; i++) sums[i] = 0;
        if (leg.is_tail) add_carry<ROWS>(own_carry<ROWS>(p, blockIdx.x), sums);
        pin_registers<ROWS / 2>(sums);
        Strides strides = strides_of(weight, first, end);
        if (weight.fp8_products)
            multiply_fp8<ROWS>(p, weight, strides, leg, self, sums);
        else
            multiply_16_bit<ROWS>(p, weight, own.tile, strides, self, sums);
        if (first > leg.first_chunk) add_carry<ROWS>(own_carry<ROWS>(p, blockIdx.x), sums);
        if (end < leg.end_chunk || leg.is_head) store_carry<ROWS>(own_carry<ROWS>(p, blockIdx.x + leg.is_head), sums);
        first = end;
    } while (first < leg.end_chunk);
}

template <int ROWS>
WEFT_DEVICE void consume(const PipedParams &p, uint64_t *stamp, int warp) {
    Consumer self = {};
    self.warp = warp;
    await_inputs(stamp);
    dependency_release();
    Leg leg;
    WEFT_NO_UNROLL
    for (int turn = 0; find_leg(p, turn, false, &leg); turn++) {
        ExpertBlock block = row_block_of<ROWS>(p, leg.job);
        float sums[ROWS / 2];
        multiply_leg<ROWS>(p, leg, block.expert, self, sums);
        if (leg.is_head)
            arrive_as_warp(&handover()->stored);
        else if (p.gating.gated)
            finish_job<ROWS, true>(p, leg.job, block, sums, warp);
        else
            finish_job<ROWS, false>(p, leg.job, block, sums, warp);
    }
}

// The threads start with equal shares of the registers, and the producers' warpgroup hands most of its own over.
template <int ROWS>
WEFT_DEVICE void take_task(const PipedParams &p, uint64_t *stamp) {
    constexpr int OF_PRODUCER = ROWS == 256 ? 24 : 32;
    constexpr int OF_CONSUMER = (3 * piped_registers(ROWS) - OF_PRODUCER) / 2;
    make_barriers();
    int warp = warp_index();
    if (warp < PIPED_WARPS) {
        raise_registers<OF_CONSUMER>();
        consume<ROWS>(p, stamp, warp);
    } else {
        lower_registers<OF_PRODUCER>();
        if (warp == PIPED_WARPS) produce_weights(p);
        if (warp == PIPED_WARPS + 1) produce_x<ROWS>(p);
        if (warp == PIPED_WARPS + 2) announce_head(p);
    }
}

// A product of few jobs leaves most of the card idle, so another may run beside it. The first one's blocks start first.
struct PipedLaunch {
    uint64_t *stamp;
    PipedParams products[2];
};

template <int ROWS>
static __global__ void __maxnreg__(piped_registers(ROWS)) matmul_piped(const __grid_constant__ PipedLaunch all) {
    bool is_second = ROWS == PIPED_BESIDE_ROWS && (int)blockIdx.x >= all.products[0].blocks;
    if (WEFT_HAS_WGMMA) take_task<ROWS>(all.products[is_second], all.stamp);
}
