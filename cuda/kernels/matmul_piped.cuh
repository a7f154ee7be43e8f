// The matmul of a Hopper card for more rows than the fused one takes, and for sorted experts. x has been narrowed.
//
// clang-format off
// A block stays on its SM and takes every gridDim.x-th job (matmul_piped_jobs.cuh). Its warps have three tasks:
//
//                        global memory            shared memory
//   warp 8, a producer   8 tiles' slabs     ->    ring of weights  ->  warps 0-3, consumers: decode in registers, and
//   warp 9, a producer   lines of ROWS rows ->    ring of x        ->  warps 4-7             multiply with wgmma
// clang-format on
//
// The weight is wgmma's first operand, since only that one can be in registers. So a warpgroup's sums are 64 outputs by
// ROWS rows.
//
// A sum's bits depend on the splits, but not on ROWS, nor on whether the splits are chained or left to finish_sums.
// They are also those of matmul_tiled with the same splits, since mma adds as wgmma does.
#pragma once

#include "matmul_piped_ending.cuh"
#include "matmul_piped_loops.cuh"

template <int ROWS>
WEFT_DEVICE void multiply_split(const PipedParams &p, Job job, int expert, int split, Consumer &self, float *sums) {
    WarpTile own = warp_tile(p, job, expert, self.warp);
    const wrt_matrix &weight = p.parts[own.part].weight;
    Strides strides = strides_of(p, weight, split, 1);
    WEFT_UNROLL
    for (int i = 0; i < ROWS / 2; i++) sums[i] = 0;
    pin_registers<ROWS / 2>(sums);
    if (weight.fp8_products)
        multiply_fp8<ROWS>(p, weight, strides, self, sums);
    else
        multiply_decoded<ROWS>(p, weight, own.tile, strides, self, sums);
}

// Adds the sums of a chain's earlier splits, and unless this is its last, keeps the result for the next.
template <int ROWS>
WEFT_DEVICE void carry_sums(const PipedParams &p, int split, float *sums) {
    constexpr int THREADS = 32 * PIPED_WARPS;
    float4 *own = p.carries + (int64_t)blockIdx.x * (ROWS / 8) * THREADS + threadIdx.x;
    if (split > 0) {
        WEFT_UNROLL
        for (int i = 0; i < ROWS / 8; i++) {
            float4 earlier = own[i * THREADS];
            sums[4 * i] += earlier.x;
            sums[4 * i + 1] += earlier.y;
            sums[4 * i + 2] += earlier.z;
            sums[4 * i + 3] += earlier.w;
        }
    }
    if (split + 1 == p.splits) return;
    WEFT_UNROLL
    for (int i = 0; i < ROWS / 8; i++)
        own[i * THREADS] = make_float4(sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]);
}

template <int ROWS>
WEFT_DEVICE void consume(const PipedParams &p, int warp) {
    Consumer self = {};
    self.warp = warp;
    await_inputs(p.stamp);
    dependency_release();
    int jobs = job_count(p);
    WEFT_NO_UNROLL
    for (int index = blockIdx.x; index < jobs; index += gridDim.x) {
        Job job = find_job(p, index);
        ExpertBlock block = row_block_of<ROWS>(p, job);
        float sums[ROWS / 2];
        int split = job.split;
        WEFT_NO_UNROLL
        do {
            multiply_split<ROWS>(p, job, block.expert, split, self, sums);
            if (p.carries) carry_sums<ROWS>(p, split, sums);
            split++;
        } while (p.carries && split < p.splits);
        if (p.gating.gated)
            finish_job<ROWS, true>(p, job, block, sums, warp);
        else
            finish_job<ROWS, false>(p, job, block, sums, warp);
    }
}

// The threads start with equal shares of the registers, and the producers' warpgroup hands most of its own over.
template <int ROWS>
WEFT_DEVICE void take_task(const PipedParams &p) {
    constexpr int OF_PRODUCER = ROWS == 256 ? 24 : 32;
    constexpr int OF_CONSUMER = (3 * piped_registers(ROWS) - OF_PRODUCER) / 2;
    make_barriers();
    int warp = warp_index();
    if (warp < PIPED_WARPS) {
        raise_registers<OF_CONSUMER>();
        consume<ROWS>(p, warp);
    } else {
        lower_registers<OF_PRODUCER>();
        if (warp == PIPED_WARPS) produce_weights(p);
        if (warp == PIPED_WARPS + 1) produce_x<ROWS>(p);
    }
}

template <int ROWS>
static __global__ void __maxnreg__(piped_registers(ROWS)) matmul_piped(const __grid_constant__ PipedParams p) {
    if (WEFT_HAS_WGMMA) take_task<ROWS>(p);
}
