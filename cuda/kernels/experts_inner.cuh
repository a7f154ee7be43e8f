// The gate and up products of a few rows' experts, and their activation. experts_task.cuh has the terms.
//
// A routed expert's weights cannot be asked for before the route is known, and a launch of its own to find it would
// cost two microseconds. So the helper warp of every block finds it, while the others convert x.
#pragma once

#include "experts_choose.cuh"
#include "experts_task.cuh"

// What the kernel needs to know of one kind of expert, beside its stacks.
struct InnerKind {
    const float *norm_weight;
    bool bfloat;
};

struct InnerParams {
    uint64_t *stamp;
    Logits logits;
    const float *x;
    int cols, chunks;
    int input_chunks; // x is converted once for each kind, since their norms may differ
    bool aligned;     // x and the norms' weights are whole, aligned float4
    int experts, active;
    int tiles, shared_tiles;
    int tiles_each, tiles_left_over; // the first blocks take one each of those
    Divisor expert_tiles;            // of a routed one
    Divisor runs;                    // of one matrix's tile
    int run_chunks;
    int stagger_nanoseconds; // between the first loads of one warp and of the next
    float *inner;            // [row][inner_pitch]
    int inner_pitch, choice_pitch;
    Choice *routes; // [row][choice]
    InnerKind kinds[2];
    Stack stacks[2][2]; // [kind][gate, up]
    Mixture m;
};

// Which tile of which choice a block's i-th tile is.
struct InnerTile {
    bool exists;
    int kind, choice, tile;
};

// The shared expert's come first, so that every block has some weights to ask for before the route is known.
WEFT_DEVICE InnerTile inner_tile(const InnerParams &p, int i) {
    int index = blockIdx.x + i * gridDim.x;
    int among_routed = index - p.shared_tiles;
    InnerTile found;
    found.exists = index < p.tiles;
    found.kind = among_routed < 0 ? SHARED : ROUTED;
    found.choice = among_routed < 0 || !found.exists ? p.active : divide(among_routed, p.expert_tiles);
    found.tile = among_routed < 0 ? index : among_routed - found.choice * p.expert_tiles.value;
    return found;
}

// The warps below the helper take turns over the chunks of x.
template <bool ALIGNED>
WEFT_DEVICE void stage_x(const InnerParams &p, int warp) {
    WEFT_NO_UNROLL
    for (int i = warp; i < p.input_chunks; i += HELPER_WARP) {
        const InnerKind &kind = p.kinds[i < p.chunks ? ROUTED : SHARED];
        int chunk = i < p.chunks ? i : i - p.chunks;
        ChunkFragment x = load_chunk<ALIGNED>(p.x + (int64_t)blockIdx.y * p.cols, chunk, p.cols);
        ChunkFragment norm_weight = {};
        if (kind.norm_weight) norm_weight = load_chunk<ALIGNED>(kind.norm_weight, chunk, p.cols);
        stage_input(i, x, kind.norm_weight, norm_weight, kind.bfloat);
    }
}

// Half a warp adds up the sums of squares of each kind.
WEFT_DEVICE void compute_norm_factors(const InnerParams &p) {
    int kind = lane_index() / 16;
    float squares = 0;
    WEFT_NO_UNROLL
    for (int i = kind * p.chunks + lane_index() % 16; i < min((kind + 1) * p.chunks, p.input_chunks); i += 16)
        squares += input_chunks()[i].scales.squares;
    squares = warp_sum<16>(squares);
    const wrt_norm &norm = p.m.kinds[kind].norm;
    if (lane_index() % 16 == 0)
        task_shared()->norm_factors[kind] = norm.weight ? inverse_rms(squares, p.cols, norm.eps) : 1;
}

// A warp describes all the block's outputs, long before the ending. For a choice's last tile, it also fills the rest of
// the chunk with zeros.
WEFT_DEVICE void describe_outputs(const InnerParams &p, int outputs) {
    WEFT_NO_UNROLL
    for (int i = lane_index(); i < outputs; i += 32) {
        InnerTile own = inner_tile(p, i / TILE_ROWS);
        const FeedForward &f = p.m.kinds[own.kind];
        int width = f.gate.rows;
        int output = own.tile * TILE_ROWS + i % TILE_ROWS;
        int expert = task_shared()->chosen[own.choice];
        InnerOutput described = {};
        described.at = output < width ? own.choice * p.choice_pitch + output : -1;
        described.kind = own.kind;
        described.gate_bias = expert_bias(f.gate_bias, expert, width, min(output, width - 1));
        described.up_bias = expert_bias(f.up_bias, expert, width, min(output, width - 1));
        task_shared()->outputs[i] = described;

        if ((own.tile + 1) * TILE_ROWS < width) continue;
        float *inner = p.inner + (int64_t)blockIdx.y * p.inner_pitch + own.choice * p.choice_pitch;
        WEFT_NO_UNROLL
        for (int col = width + i % TILE_ROWS; col < chunks_in(width) * CHUNK_COLS; col += TILE_ROWS) inner[col] = 0;
    }
}

// Half a warp finishes a tile, from the block's first threads on.
WEFT_DEVICE void finish_inner(const InnerParams &p) {
    InnerOutput own = task_shared()->outputs[threadIdx.x];
    int runs = p.runs.value;
    int first_warp = 2 * (threadIdx.x / TILE_ROWS) * runs;
    float norm_factor = task_shared()->norm_factors[own.kind];
    float gate = add_partials(first_warp, runs) * norm_factor + own.gate_bias;
    float up = add_partials(first_warp + runs, runs) * norm_factor + own.up_bias;
    if (own.at >= 0)
        p.inner[(int64_t)blockIdx.y * p.inner_pitch + own.at] = gated_value(p.m.kinds[own.kind].gating, up, gate);
}

static __global__ void __launch_bounds__(32 * EXPERT_WARPS, 1) experts_inner(const __grid_constant__ InnerParams p) {
    dependency_release();
    int warp = warp_index();
    int matrix = divide(warp, p.runs); // two to a tile
    int run = warp - matrix * p.runs.value;
    InnerTile own = inner_tile(p, matrix / 2);
    const Stack &stack = p.stacks[own.kind][matrix % 2];
    Task task = make_task(stack, own.tile, run * p.run_chunks, own.exists ? p.run_chunks : 0, own.kind * p.chunks);
    if (own.kind == SHARED) prefetch_task(stack, task, SHARED_SLABS_AHEAD);
    if (p.aligned && blockIdx.x == 0 && lane_index() == 0 && warp <= SHARED && p.kinds[warp].norm_weight)
        prefetch_l2(p.kinds[warp].norm_weight, 4 * p.cols);
    int64_t expert_bytes = stack.expert_bytes;
    if (threadIdx.x == 0) task_shared()->chosen[p.active] = 0;
    bool rehearses = warp == REHEARSING_WARP && !own.exists;
    if (rehearses) {
        task = rehearse(stack, p.input_chunks);
    } else {
        await_inputs(p.stamp);
        if (warp == HELPER_WARP)
            choose_experts(p.logits.keys + (int64_t)blockIdx.y * p.logits.pitch, p.experts, p.active,
                           task_shared()->chosen);
        else if (p.aligned && warp < HELPER_WARP)
            stage_x<true>(p, warp);
        else if (warp < HELPER_WARP)
            stage_x<false>(p, warp);
    }
    barrier_unless(rehearses);

    if (!rehearses) task.address += task_shared()->chosen[own.choice] * expert_bytes;
    int outputs = (p.tiles_each + ((int)blockIdx.x < p.tiles_left_over)) * TILE_ROWS;
    if (warp == HELPER_WARP) {
        compute_norm_factors(p);
        describe_outputs(p, outputs);
    } else if (warp == HELPER_WARP - 1 && blockIdx.x == gridDim.x - 1) { // the last block has the fewest tiles
        write_route(p.m, p.logits.values + (int64_t)blockIdx.y * p.logits.pitch, task_shared()->chosen,
                    p.routes + (int64_t)blockIdx.y * choice_count(p.m));
    } else if (warp > EAGER_WARPS && own.exists && p.stagger_nanoseconds) {
        pause_nanoseconds((warp - EAGER_WARPS) * p.stagger_nanoseconds);
    }
    run_task(stack, task, stack.inverse_prescale);
    __syncthreads();
    if ((int)threadIdx.x < outputs) finish_inner(p);
}
