// A mixture of experts for a few rows, in two launches after the router's. Nothing is sorted: each row, blockIdx.y,
// reads its own experts. experts.cuh has further terms.
//
// clang-format off
//   task          one tile of one expert's matrix, times one chunk of its input: what a warp does at once
//   partial       a task's 16 sums, in shared memory
//   input chunk   a chunk of x or of the inner values, converted in shared memory
//
// The tiles go round the blocks, and a block's tasks go round its warps:
//
//                   a block's tiles                      the tasks of one tile
//   experts_inner   some of | shared | choice 0 | ...    | gate: chunk 0, 1, ... | up: chunk 0, 1, ... |
//   experts_down    some of out's                        | choice 0: chunk 0, 1, ... | choice 1: ... | shared: ... |
// clang-format on
//
// Both kernels are short, so they are bound by latency as much as by memory. A routed expert's weights cannot be asked
// for before the route is known. So every block of experts_inner works the route out for itself, at once asks L2 for
// its weights, and then for its part of those of experts_down, which arrive while the one kernel gives way to the
// other.
#pragma once

#include "experts_choose.cuh"
#include "experts_fused_layout.cuh"

struct ExpertParams {
    uint64_t *stamp;
    Mixture m;
    wrt_matrix matrices[4]; // that the tasks read: each kind's gate and up, or each kind's down
    const float *logits;    // [row][logits_pitch]
    Choice *routes;         // [row][choice]
    float *inner;           // [row][inner_chunks][CHUNK_COLS]
    TaskLayout layout;
    int tasks_ahead;      // how far the requests to L2 run ahead of the warps
    int down_bytes_ahead; // of each expert's down matrix, that one block of experts_inner asks L2 for
    int mode;
};

WEFT_DEVICE Task *task_list() { return (Task *)shared_memory(); }
WEFT_DEVICE float *task_partials(const ExpertParams &p) { return (float *)(shared_memory() + p.layout.partials_at); }
WEFT_DEVICE ChunkScales *input_scales(const ExpertParams &p) {
    return (ChunkScales *)(shared_memory() + p.layout.scales_at);
}
WEFT_DEVICE uint8_t *input_values(const ExpertParams &p, int chunk) {
    return shared_memory() + p.layout.x_at + chunk * 2 * CHUNK_COLS;
}

WEFT_DEVICE int warp_count() { return blockDim.x / 32; }

// How many of so many tiles are this block's. Its i-th is blockIdx.x + i * gridDim.x.
WEFT_DEVICE int own_tiles(int tiles) { return (tiles - blockIdx.x + gridDim.x - 1) / gridDim.x; }

// ---- Tasks ----

WEFT_DEVICE Task make_task(const ExpertParams &p, int matrix, int choice, int tile, int chunk, int input_chunk) {
    const wrt_matrix &weight = p.matrices[matrix];
    int slabs_in_chunk = CHUNK_COLS / weight.slab_cols;
    Task task;
    task.address = slab_address(weight, tile, chunk * slabs_in_chunk);
    task.matrix = (int16_t)matrix;
    task.choice = (int16_t)choice;
    task.slabs = (int16_t)min(slabs_in_chunk, weight.slabs - chunk * slabs_in_chunk);
    task.input_chunk = (int16_t)input_chunk;
    return task;
}

WEFT_DEVICE int64_t matrix_bytes(const wrt_matrix &weight) {
    return (int64_t)tile_count(weight) * weight.slabs * weight.slab_bytes;
}

// One thread asks L2 for a task's weights. Those of a row-major weight do not lie together, and are left alone.
WEFT_DEVICE void prefetch_task(const ExpertParams &p, Task task, int expert) {
    const wrt_matrix &weight = p.matrices[task.matrix];
    if (!is_row_major(weight))
        prefetch_l2(task.address + expert * matrix_bytes(weight), task.slabs * weight.slab_bytes);
}

// Every quad gives the mma the same row of input, so a lane's sums[0] and sums[2] are those of its quad's two outputs.
template <class Format>
WEFT_DEVICE void multiply_task(const wrt_matrix &weight, const uint8_t *address, int slabs, const uint8_t *x,
                               float *sums) {
    WEFT_NO_UNROLL
    for (int left = slabs; left > 0; left--) {
        typename Format::Fragment fragment = load_slab<Format>(weight, address);
        __syncwarp(); // without this, ptxas puts some of the loads off until their values are needed
        WEFT_UNROLL
        for (int step = 0; step < Format::COLS / STEP_COLS; step++) {
            StepWeights weights = decode_step<Format>(fragment, step);
            multiply_step<Format::BFLOAT>(sums, weights, *(const uint4 *)(x + step * 2 * STEP_COLS));
        }
        address += Format::STRIDE;
        x += 2 * Format::COLS;
    }
}

// The warps take turns over the tasks. The expert of choice c is experts[c * stride].
WEFT_DEVICE void run_tasks(const ExpertParams &p, int count, const int *experts, int stride) {
    WEFT_NO_UNROLL
    for (int i = warp_index(); i < count; i += warp_count()) {
        if (lane_index() == 0 && i + p.tasks_ahead < count) {
            Task later = task_list()[i + p.tasks_ahead];
            prefetch_task(p, later, experts[later.choice * stride]);
        }
        Task task = task_list()[i];
        const wrt_matrix &weight = p.matrices[task.matrix];
        const uint8_t *address = task.address + experts[task.choice * stride] * matrix_bytes(weight);
        const uint8_t *x = input_values(p, task.input_chunk) + 16 * lane_in_quad();
        float sums[4] = {};
        switch (weight.layout) {
#define CASE(id, Format)                                                                                               \
    case id: multiply_task<Format>(weight, address, task.slabs, x, sums); break;
            FOR_EACH_FORMAT(CASE)
#undef CASE
        }
        float scale = __fdividef(input_scales(p)[task.input_chunk].inverse, weight.prescale);
        if (lane_in_quad() < 2)
            task_partials(p)[i * TILE_ROWS + 8 * lane_in_quad() + quad_index()] =
                scale * (lane_in_quad() ? sums[2] : sums[0]);
    }
}

// The sum of one output's partials over a run of tasks, in their order.
WEFT_DEVICE float add_tasks(const ExpertParams &p, int first_task, int count, int output_in_tile) {
    const float *own = task_partials(p) + first_task * TILE_ROWS + output_in_tile;
    float sum = 0;
    WEFT_UNROLL_BY(4)
    for (int i = 0; i < count; i++) sum += own[i * TILE_ROWS];
    return sum;
}

// ---- The gate and up products ----

// Which tile of which choice a block's i-th tile is.
struct InnerTile {
    int kind, choice, tile;
};

// The shared expert's come first, so that every block has some weights to ask for before the route is known.
WEFT_DEVICE InnerTile inner_tile(const Mixture &m, int i) {
    int index = blockIdx.x + i * gridDim.x;
    int among_routed = index - inner_tiles(m.kinds[SHARED]);
    InnerTile found;
    found.kind = among_routed < 0 ? SHARED : ROUTED;
    found.choice = among_routed < 0 ? m.kinds[ROUTED].active : among_routed / tile_count(m.kinds[ROUTED].gate);
    found.tile = among_routed < 0 ? index : among_routed - found.choice * tile_count(m.kinds[ROUTED].gate);
    return found;
}

WEFT_DEVICE void list_inner_tasks(const ExpertParams &p, int count) {
    int chunks = chunks_in(p.m.cols);
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        int chunk = i % chunks;
        int is_up = i / chunks % 2;
        InnerTile own = inner_tile(p.m, i / chunks / 2);
        Task task = make_task(p, 2 * own.kind + is_up, own.choice, own.tile, chunk, own.kind * chunks + chunk);
        task_list()[i] = task;
        if (own.kind == SHARED && i < p.tasks_ahead) prefetch_task(p, task, 0);
    }
}

// All the warps but the last take turns over the chunks of x.
WEFT_DEVICE void stage_x_chunks(const ExpertParams &p, int warp) {
    const Mixture &m = p.m;
    int chunks = chunks_in(m.cols);
    for (int i = warp; i < x_chunks(m); i += warp_count() - 1) {
        const FeedForward &f = m.kinds[i < chunks ? ROUTED : SHARED];
        int chunk = i < chunks ? i : i - chunks;
        ChunkFragment x = load_chunk<false>(m.x + (int64_t)blockIdx.y * m.cols, chunk, m.cols);
        ChunkFragment norm_weight = {};
        if (f.norm.weight) norm_weight = load_chunk<false>(f.norm.weight, chunk, m.cols);
        ChunkScales scales =
            convert_chunk(input_values(p, i), x, f.norm.weight, norm_weight, decodes_to_bfloat(f.gate));
        if (lane_index() == 0) input_scales(p)[i] = scales;
    }
}

// A lane for each choice asks L2 for this block's part of that expert's down matrix.
WEFT_DEVICE void prefetch_down(const ExpertParams &p, const int *chosen) {
    for (int choice = lane_index(); choice < choice_count(p.m); choice += 32) {
        const wrt_matrix &down = p.m.kinds[kind_of(p.m, choice)].down;
        int64_t bytes = matrix_bytes(down);
        int each = (int)min((float)p.down_bytes_ahead, __fdividef((float)bytes, (float)gridDim.x) + 128) & ~127;
        int64_t from = (int64_t)blockIdx.x * each;
        if (each > 0 && from < bytes)
            prefetch_l2(down.data + chosen[choice] * bytes + from, (uint32_t)min((int64_t)each, bytes - from));
    }
}

// One thread makes one inner value.
WEFT_DEVICE void finish_inner(const ExpertParams &p, const int *chosen, int tile_in_block, int output_in_tile) {
    const Mixture &m = p.m;
    InnerTile own = inner_tile(m, tile_in_block);
    const FeedForward &f = m.kinds[own.kind];
    int output = own.tile * TILE_ROWS + output_in_tile;
    if (output >= f.gate.rows) return;
    float gate_bias = expert_bias(f.gate_bias, chosen[own.choice], f.gate.rows, output);
    float up_bias = expert_bias(f.up_bias, chosen[own.choice], f.gate.rows, output);

    int chunks = chunks_in(m.cols);
    float squares = 0;
    WEFT_UNROLL_BY(4)
    for (int chunk = 0; chunk < chunks; chunk++) squares += input_scales(p)[own.kind * chunks + chunk].squares;
    float norm_factor = f.norm.weight ? inverse_rms(squares, m.cols, f.norm.eps) : 1;
    float gate = add_tasks(p, 2 * tile_in_block * chunks, chunks, output_in_tile);
    float up = add_tasks(p, (2 * tile_in_block + 1) * chunks, chunks, output_in_tile);

    int64_t first_chunk = (int64_t)blockIdx.y * inner_chunks(m) + own.choice * chunks_in(m.kinds[ROUTED].down.cols);
    p.inner[first_chunk * CHUNK_COLS + output] =
        inner_value(f, gate * norm_factor + gate_bias, up * norm_factor + up_bias);
}

// Asks L2 for the biases of a block's i-th tile, which nothing has read since the last step.
WEFT_DEVICE void prefetch_inner_biases(const Mixture &m, const int *chosen, int i) {
    InnerTile own = inner_tile(m, i);
    const FeedForward &f = m.kinds[own.kind];
    int64_t at = (int64_t)chosen[own.choice] * f.gate.rows + own.tile * TILE_ROWS;
    if (f.gate_bias && aligned16(f.gate_bias + at)) prefetch_line(f.gate_bias + at);
    if (f.up_bias && aligned16(f.up_bias + at)) prefetch_line(f.up_bias + at);
}

static __global__ void __launch_bounds__(32 * EXPERT_MAX_WARPS, 1)
    experts_inner(const __grid_constant__ ExpertParams p) {
    const Mixture &m = p.m;
    int tiles = own_tiles(inner_tiles(m.kinds[ROUTED]) + inner_tiles(m.kinds[SHARED]));
    int count = tiles * 2 * chunks_in(m.cols);
    if (!(p.mode & 1)) dependency_release();
    list_inner_tasks(p, count);
    ChoiceSpace *space = (ChoiceSpace *)(shared_memory() + p.layout.route_at);
    const float *logits = p.logits + (int64_t)blockIdx.y * logits_pitch(m);
    int warp = warp_index();
    bool routes = warp == warp_count() - 1;
    await_inputs(p.stamp);
    if (p.mode & 1) dependency_release();

    if (routes)
        choose_experts(m, logits, space);
    else
        stage_x_chunks(p, warp);
    __syncthreads();

    // The first tasks are about to be loaded anyway.
    if (routes) {
        for (int i = warp_count() + lane_index(); i < min(count, p.tasks_ahead); i += 32)
            prefetch_task(p, task_list()[i], space->chosen[task_list()[i].choice]);
        if (!(p.mode & 2)) prefetch_down(p, space->chosen);
    }
    if (warp == 0 && lane_index() < tiles && m.kinds[ROUTED].gate_bias)
        prefetch_inner_biases(m, space->chosen, lane_index());
    run_tasks(p, count, space->chosen, 1);
    if (routes && (p.mode & 2)) prefetch_down(p, space->chosen);
    if (routes && blockIdx.x == gridDim.x - 1)
        write_route(m, logits, space->chosen, p.routes + (int64_t)blockIdx.y * choice_count(m));
    __syncthreads();
    for (int i = threadIdx.x; i < tiles * TILE_ROWS; i += blockDim.x)
        finish_inner(p, space->chosen, i / TILE_ROWS, i % TILE_ROWS);
}

// ---- The down product ----

// Which chunk of which choice one of a row's inner chunks is.
struct InnerChunk {
    int kind, choice, chunk;
};

WEFT_DEVICE InnerChunk inner_chunk(const Mixture &m, int index) {
    int each = chunks_in(m.kinds[ROUTED].down.cols);
    InnerChunk found;
    found.choice = min(index / each, m.kinds[ROUTED].active);
    found.kind = kind_of(m, found.choice);
    found.chunk = index - found.choice * each;
    return found;
}

WEFT_DEVICE void list_down_tasks(const ExpertParams &p, int count) {
    int chunks = inner_chunks(p.m);
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        InnerChunk own = inner_chunk(p.m, i % chunks);
        task_list()[i] = make_task(p, own.kind, own.choice, blockIdx.x + i / chunks * gridDim.x, own.chunk, i % chunks);
    }
}

// The warps take turns over the row's inner chunks, each with the loads of three in flight. A chunk's scale gets its
// choice's share.
WEFT_DEVICE void stage_inner_chunks(const ExpertParams &p, const Choice *route) {
    constexpr int IN_FLIGHT = 3;
    const Mixture &m = p.m;
    int chunks = inner_chunks(m);
    const float *inner = p.inner + (int64_t)blockIdx.y * chunks * CHUNK_COLS;
    WEFT_NO_UNROLL
    for (int first = warp_index(); first < chunks; first += IN_FLIGHT * warp_count()) {
        ChunkFragment values[IN_FLIGHT];
        InnerChunk own[IN_FLIGHT];
        float shares[IN_FLIGHT];
        WEFT_UNROLL
        for (int i = 0; i < IN_FLIGHT; i++) {
            int index = first + i * warp_count();
            if (index >= chunks) break;
            values[i] = load_chunk<true>(inner, index, 0);
            own[i] = inner_chunk(m, index);
            shares[i] = route[own[i].choice].share;
        }
        WEFT_UNROLL
        for (int i = 0; i < IN_FLIGHT; i++) {
            int index = first + i * warp_count();
            if (index >= chunks) break;
            const wrt_matrix &down = m.kinds[own[i].kind].down;
            ChunkFragment kept = first_values(values[i], down.cols - own[i].chunk * CHUNK_COLS);
            ChunkScales scales = convert_chunk(input_values(p, index), kept, false, kept, decodes_to_bfloat(down));
            scales.inverse *= shares[i];
            if (lane_index() == 0) input_scales(p)[index] = scales;
        }
    }
}

// What is added to the products of one output.
WEFT_DEVICE float down_addend(const Mixture &m, const Choice *route, int output) {
    const FeedForward &routed = m.kinds[ROUTED];
    float addend = m.residual ? m.residual[(int64_t)blockIdx.y * m.cols + output] : 0;
    if (!routed.down_bias) return addend;
    WEFT_UNROLL_BY(4)
    for (int choice = 0; choice < routed.active; choice++)
        addend += route[choice].share * expert_bias(routed.down_bias, route[choice].expert, m.cols, output);
    return addend;
}

// A block has a thread for each output of its tiles.
static __global__ void __launch_bounds__(32 * EXPERT_MAX_WARPS, 1)
    experts_down(const __grid_constant__ ExpertParams p) {
    const Mixture &m = p.m;
    int tiles = own_tiles(tile_count(m.kinds[ROUTED].down));
    int chunks = inner_chunks(m);
    if (!(p.mode & 4)) dependency_release();
    list_down_tasks(p, tiles * chunks);
    // The last warps have the fewest tasks, and so time to wait for the addends.
    int finisher = blockDim.x - 1 - threadIdx.x;
    int tile = finisher / TILE_ROWS;
    int output = (blockIdx.x + tile * gridDim.x) * TILE_ROWS + finisher % TILE_ROWS;
    bool finishes = tile < tiles && output < m.cols;
    const Choice *stored_route = p.routes + (int64_t)blockIdx.y * choice_count(m);
    Choice *route = (Choice *)(shared_memory() + p.layout.route_at);
    await_inputs(p.stamp);
    if (p.mode & 4) dependency_release();

    Choice own = stored_route[min(finisher, choice_count(m) - 1)];
    stage_inner_chunks(p, stored_route);
    if (finisher < choice_count(m)) route[finisher] = own;
    __syncthreads();

    float addend = finishes ? down_addend(m, route, output) : 0;
    run_tasks(p, tiles * chunks, &route->expert, sizeof(Choice) / sizeof(int));
    __syncthreads();
    if (!finishes) return;

    int routed_chunks = inner_chunks(m.kinds[ROUTED]);
    float routed = add_tasks(p, tile * chunks, routed_chunks, finisher % TILE_ROWS);
    float shared = add_tasks(p, tile * chunks + routed_chunks, chunks - routed_chunks, finisher % TILE_ROWS);
    store_mixture(m, (int64_t)blockIdx.y * m.cols + output, routed + addend, shared);
}
