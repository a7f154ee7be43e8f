// The down products of a few rows' experts, added up in the order of the choices. experts_task.cuh has the terms.
#pragma once

#include "experts_task.cuh"

struct DownParams {
    uint64_t *stamp;
    const float *inner;   // [row][input_chunks][CHUNK_COLS]
    const Choice *routes; // [row][choices]
    int active, choices;
    int input_chunks, routed_chunks;
    int choice_chunks; // of a routed one
    bool bfloat[2];    // for each kind
    int tiles;
    Divisor tile_tasks;  // of both kinds
    Divisor choice_runs; // of a routed one
    int run_chunks;
    Stack stacks[2];
    Mixture m;
};

// Which output the block's i-th is. Half a warp finishes a tile, from the block's first threads on.
WEFT_DEVICE int down_output(int i) { return (blockIdx.x + i / TILE_ROWS * gridDim.x) * TILE_ROWS + i % TILE_ROWS; }

// The warps below the rehearsing one take turns over the row's inner chunks, each with the loads of two in flight. The
// highest go first, since the lowest are busy asking for their weights.
WEFT_DEVICE void stage_inner(const DownParams &p, int warp) {
    int cols = p.input_chunks * CHUNK_COLS;
    const float *inner = p.inner + (int64_t)blockIdx.y * cols;
    WEFT_NO_UNROLL
    for (int first = HELPER_WARP - warp; first < p.input_chunks; first += 2 * REHEARSING_WARP) {
        ChunkFragment values[2];
        WEFT_UNROLL
        for (int i = 0; i < 2; i++) values[i] = load_chunk<true>(inner, first + i * REHEARSING_WARP, cols);
        WEFT_UNROLL
        for (int i = 0; i < 2; i++) {
            int chunk = first + i * REHEARSING_WARP;
            bool bfloat = chunk < p.routed_chunks ? p.bfloat[ROUTED] : p.bfloat[SHARED];
            if (chunk < p.input_chunks) stage_input(chunk, values[i], false, values[i], bfloat);
        }
    }
}

// The helper warp adds up the residual and the experts' biases for all the block's outputs, long before they are
// needed.
WEFT_DEVICE void stage_addends(const DownParams &p) {
    const Mixture &m = p.m;
    const Choice *route = p.routes + (int64_t)blockIdx.y * p.choices;
    WEFT_NO_UNROLL
    for (int i = lane_index(); down_output(i) < m.cols; i += 32) {
        int output = down_output(i);
        float addend = m.residual ? m.residual[(int64_t)blockIdx.y * m.cols + output] : 0;
        const float *biases = m.kinds[ROUTED].down_bias;
        WEFT_UNROLL_BY(4)
        for (int choice = 0; biases && choice < p.active; choice++)
            addend += route[choice].share * biases[(int64_t)route[choice].expert * m.cols + output];
        task_shared()->addends[i] = addend;
    }
}

static __global__ void __launch_bounds__(32 * EXPERT_WARPS, 1) experts_down(const __grid_constant__ DownParams p) {
    dependency_release();
    int warp = warp_index();
    int tile_in_block = divide(warp, p.tile_tasks);
    int tile = blockIdx.x + tile_in_block * gridDim.x;
    int in_tile = warp - tile_in_block * p.tile_tasks.value;
    int choice = min(divide(in_tile, p.choice_runs), p.active);
    int run = in_tile - choice * p.choice_runs.value;
    int kind = choice < p.active || tile >= p.tiles ? ROUTED : SHARED;
    const Stack &stack = p.stacks[kind];
    Task task = make_task(stack, tile, run * p.run_chunks, tile < p.tiles ? p.run_chunks : 0, choice * p.choice_chunks);
    if (kind == SHARED) prefetch_task(stack, task, SHARED_SLABS_AHEAD);
    int64_t expert_bytes = stack.expert_bytes;
    const Choice *route = p.routes + (int64_t)blockIdx.y * p.choices + choice;
    bool rehearses = warp == REHEARSING_WARP && tile >= p.tiles;
    Choice own = {};
    if (rehearses) {
        task = rehearse(stack, p.input_chunks);
    } else {
        await_inputs(p.stamp);
        own = *route;
        task.address += own.expert * expert_bytes;
        if (warp < EAGER_WARPS) prefetch_task(stack, task, 1);
        if (warp < REHEARSING_WARP) stage_inner(p, warp);
    }
    barrier_unless(rehearses);
    if (warp == HELPER_WARP) stage_addends(p);
    run_task(stack, task, own.share * stack.inverse_prescale);
    __syncthreads();

    int output = down_output(threadIdx.x);
    if (output >= p.m.cols) return;
    int first_warp = threadIdx.x / TILE_ROWS * p.tile_tasks.value;
    int routed_tasks = p.active * p.choice_runs.value;
    float routed = add_partials(first_warp, routed_tasks) + task_shared()->addends[threadIdx.x];
    float shared = add_partials(first_warp + routed_tasks, p.tile_tasks.value - routed_tasks);
    store_mixture(p.m, (int64_t)blockIdx.y * p.m.cols + output, routed, shared);
}
