// What experts_inner and experts_down share. They run a mixture of experts for a few rows, after the router's launch.
// Nothing is sorted: each row, blockIdx.y, reads its own experts. experts.cuh has further terms.
//
// clang-format off
//   task      all that a warp multiplies: a run of chunks of one tile of one expert's matrix
//   partial   a task's 16 sums, in shared memory
//   input     the chunks of x, or of a row's inner values, converted in shared memory
//
// The tiles go round the blocks, and each is cut into as many tasks as the block has warps for:
//
//                   the tiles                            the tasks of one tile
//   experts_inner   | shared | choice 0 | choice 1 ...   | gate: run 0, 1, ... | up: run 0, 1, ... |
//   experts_down    those of out                         | choice 0: run 0, 1, ... | choice 1: ... | shared: ... |
// clang-format on
//
// Both kernels are short, and one warp gets through only a few hundred instructions in a microsecond. So a warp works
// its task out before the wait for its inputs, all but the expert, and what the host can work out comes in the
// parameters.
#pragma once

#include "divisor.cuh"
#include "experts.cuh"
#include "matmul_chunks.cuh"

// The same matrix of each expert of one kind.
struct Stack {
    wrt_matrix first;
    int64_t expert_bytes;
    int chunk_shift; // a chunk is 1 << chunk_shift slabs
    float inverse_prescale;
};

static inline Stack make_stack(const wrt_matrix &first) {
    Stack stack = {};
    if (!first.data) return stack;
    stack.first = first;
    stack.expert_bytes = (int64_t)tile_count(first) * first.slabs * first.slab_bytes;
    while (first.slab_cols << stack.chunk_shift < CHUNK_COLS) stack.chunk_shift++;
    stack.inverse_prescale = 1 / first.prescale;
    return stack;
}

// What the ending of experts_inner needs for one output.
struct alignas(16) InnerOutput {
    int at; // among the row's inner values; negative in the padding of a tile
    int kind;
    float gate_bias, up_bias;
};

// A block's shared memory begins with this, and goes on with an InputChunk for each chunk of its input and a spare.
struct TaskShared {
    float partials[EXPERT_WARPS][TILE_ROWS];
    float addends[EXPERT_WARPS * TILE_ROWS]; // experts_down's, for each of the block's outputs
    // The rest is experts_inner's.
    InnerOutput outputs[EXPERT_WARPS / 2 * TILE_ROWS];
    int chosen[MAX_ACTIVE + 1]; // the expert of each choice
    float norm_factors[2];      // of each kind
};

struct alignas(16) InputChunk {
    uint16_t values[CHUNK_COLS];
    ChunkScales scales;
};

constexpr int INPUT_AT = (sizeof(TaskShared) + 15) / 16 * 16;

static inline size_t task_shared_bytes(int input_chunks) { return INPUT_AT + (input_chunks + 1) * sizeof(InputChunk); }

WEFT_DEVICE TaskShared *task_shared() { return (TaskShared *)shared_memory(); }
WEFT_DEVICE InputChunk *input_chunks() { return (InputChunk *)(shared_memory() + INPUT_AT); }

// A warp converts a chunk of the input.
WEFT_DEVICE void stage_input(int chunk, ChunkFragment values, bool normed, ChunkFragment norm_weight, bool bfloat) {
    InputChunk &to = input_chunks()[chunk];
    ChunkScales scales = convert_chunk((uint8_t *)to.values, values, normed, norm_weight, bfloat);
    if (lane_index() == 0) to.scales = scales;
}

// How many tasks a tile is cut into, by runs of so many chunks: in experts_inner, and in experts_down.
static inline int inner_tasks(const Mixture &m, int run_chunks) {
    return 2 * (int)wrt_ceil_div(chunks_in(m.cols), run_chunks);
}

static inline int down_tasks(const Mixture &m, int run_chunks) {
    int tasks = 0;
    for (const FeedForward &f : m.kinds) tasks += f.active * (int)wrt_ceil_div(chunks_in(f.down.cols), run_chunks);
    return tasks;
}

// These kernels have most of their weights in flight at once. If all warps asked together, all would be served at the
// end, and only then start to decode. So the first warps get a head start.
constexpr int EAGER_WARPS = 8;

// The last warps are the likeliest to have no task, so they have other jobs.
constexpr int REHEARSING_WARP = EXPERT_WARPS - 1;
constexpr int HELPER_WARP = EXPERT_WARPS - 2;

// The slabs of a task of the shared expert that are asked for before the wait, since they need no route.
constexpr int SHARED_SLABS_AHEAD = 3;

struct Task {
    const uint8_t *address; // of its first slab, in the first expert until the route is known
    int slabs;              // 0 or less if the warp has no task
    int first_input;        // chunk
};

// The run of chunks from first_chunk on. first_input is the chunk of the input that goes with the tile's first.
WEFT_DEVICE Task make_task(const Stack &stack, int tile, int first_chunk, int chunks, int first_input) {
    int first_slab = first_chunk << stack.chunk_shift;
    Task task;
    task.address = slab_address(stack.first, tile, first_slab);
    task.slabs = min(chunks << stack.chunk_shift, stack.first.slabs - first_slab);
    task.first_input = first_input + first_chunk;
    return task;
}

// The task of a rehearsal (matmul_chunks.cuh): any slab, times the spare chunk that follows the input.
WEFT_DEVICE Task rehearse(const Stack &stack, int spare_chunk) {
    stage_input(spare_chunk, ChunkFragment{}, false, ChunkFragment{}, false);
    __syncwarp();
    Task task;
    task.address = stack.first.data;
    task.slabs = 1;
    task.first_input = spare_chunk;
    return task;
}

// Asks L2 for a task's first slabs. Those of a row-major weight do not lie together, and are left alone.
WEFT_DEVICE void prefetch_task(const Stack &stack, const Task &task, int slabs) {
    if (task.slabs > 0 && lane_index() == 0 && !is_row_major(stack.first))
        prefetch_streaming(task.address, min(slabs, task.slabs) * stack.first.slab_bytes);
}

// Every quad gives the mma the same row of input, so all four lanes of a quad get the sums of its two outputs.
template <class Format>
WEFT_DEVICE float2 multiply_task(const wrt_matrix &weight, Task task) {
    constexpr int SLABS_IN_CHUNK = CHUNK_COLS / Format::COLS;
    float2 totals = make_float2(0, 0);
    WEFT_NO_UNROLL
    for (unsigned slab = 0; slab < (unsigned)task.slabs; slab++) {
        typename Format::Fragment fragment = load_slab<Format>(weight, task.address);
        __syncwarp(); // without this, ptxas puts some of the loads off until their values are needed
        const InputChunk &input = input_chunks()[task.first_input + slab / SLABS_IN_CHUNK];
        const uint16_t *values = input.values + slab % SLABS_IN_CHUNK * Format::COLS + 8 * lane_in_quad();
        float sums[4] = {};
        WEFT_UNROLL
        for (int step = 0; step < Format::COLS / STEP_COLS; step++) {
            StepWeights weights = decode_step<Format>(fragment, step);
            multiply_step<Format::BFLOAT>(sums, weights, *(const uint4 *)(values + step * STEP_COLS));
        }
        totals.x += sums[0] * input.scales.inverse;
        totals.y += sums[2] * input.scales.inverse;
        task.address += Format::STRIDE;
    }
    return totals;
}

// Stores the warp's partial, times `factor`.
WEFT_DEVICE void run_task(const Stack &stack, const Task &task, float factor) {
    if (task.slabs <= 0) return;
    float2 totals = make_float2(0, 0);
    switch (stack.first.layout) {
#define CASE(id, Format)                                                                                               \
    case id:                                                                                                           \
        if constexpr (has_fused_loop(id)) totals = multiply_task<Format>(stack.first, task);                           \
        break;
        FOR_EACH_FORMAT(CASE)
#undef CASE
    }
    float total = (lane_in_quad() == 0 ? totals.x : totals.y) * factor;
    if (lane_in_quad() < 2) task_shared()->partials[threadIdx.x / 32][8 * lane_in_quad() + quad_index()] = total;
}

// The sum of this thread's output over the partials of some consecutive warps, in their order. Half a warp takes a
// tile.
WEFT_DEVICE float add_partials(int first_warp, int count) {
    const float (*partials)[TILE_ROWS] = task_shared()->partials + first_warp;
    float sum = 0;
    WEFT_NO_UNROLL
    for (int first = 0; first < count; first += 8) {
        WEFT_UNROLL
        for (int i = first; i < first + 8; i++) sum += i < count ? partials[i][threadIdx.x % TILE_ROWS] : 0;
    }
    return sum;
}
