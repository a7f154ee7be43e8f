// The decode matmul: a few rows of x, with the norm before and the ending after, in one launch.
//
// clang-format off
// A block takes some consecutive tiles of one part. It lines their slabs up, tile after tile, and deals them out to its
// 32 warps in equal stretches. With a gate, 16 warps do that for the weight and 16 for the gate.
//
//             slab 0   1   2   3   4   5                  slab 0   1   2   3   4   5
//   tile 0       | w0  w0  w0  w0| w1  w1        tile 0      | w0  w1  w0  w1  w0  w1
//   tile 1         w1  w1| w2  w2  w2  w2|       tile 1        w0  w1| w2  w3  w2  w3  ...
//                  groups of one warp                          groups of two warps
//
//   group      1, 2, 4, ... neighbouring warps that share a stretch and take turns over its slabs. Together they read
//              a longer piece of each row at once, which memory serves faster.
//   partial    one warp's sums for one tile, in shared memory. Groups take tiles in order, so tile + group is different
//              for every pair that meets. A warp's partial is number (tile + group) * group size + its place.
//   finisher   half a warp, which at the end adds up one tile's partials and stores the results
//   run        the blocks of one part that have the same number of tiles
// clang-format on
//
// The kernel is bound by reading the weight once, so there is a block for each SM. A block takes all of an SM's
// registers on purpose: under dependent launch, blocks that fit twice are placed two to an SM while other SMs stay
// empty. What is left is latency, so all that does not depend on x is worked out before the wait for x, and the first
// slabs are on their way to L2 by then.
#pragma once

#include "matmul_chunks.cuh"
#include "matmul_ending.cuh"
#include "matmul_fused_layout.cuh"

// How the blocks of one size cut up their slabs of one weight.
struct Stretches {
    int slabs_per_warp;  // the block's slabs over the warps that are on the weight, rounded up
    Divisor group_slabs; // a group's stretch
    Divisor tile_slabs;
};

// The blocks of one part that have the same number of tiles.
struct BlockRun {
    int first_block;
    int part;
    int first_tile;
    int finishers;      // that have work
    int rehearser;      // a warp with nothing else to do, or -1
    int spare_slab;     // the one whose x lies past the row
    Divisor tiles;      // in each
    Stretches sides[2]; // of the weight, and of its gate
};

// A kernel that follows a full one starts late, and its 32 warps then get through some 200 instructions each in a
// microsecond. So the host works out all that it can.
struct FusedParams {
    uint64_t *stamp;
    int group_shift;              // a group is 1 << group_shift warps
    int warps;                    // on each weight: all of them, or half if there is a gate
    int run_ends[2 * MAX_PARTS];  // the block after each run's last
    BlockRun runs[2 * MAX_PARTS]; // the first blocks of a part take one each of the tiles that are left over
    FusedLayout layout;
    bool aligned; // x and the norm's weight are whole, aligned float4
    bool has_addends;
    Product product;
};

// ---- Who takes what ----

WEFT_DEVICE const BlockRun &own_run(const FusedParams &p) {
    int index = 0;
    for (int i = 0; i < 2 * MAX_PARTS - 1; i++) index += (int)blockIdx.x >= p.run_ends[i];
    return p.runs[index];
}

WEFT_DEVICE int first_tile(const BlockRun &run) {
    return run.first_tile + (blockIdx.x - run.first_block) * run.tiles.value;
}

// A warp's slabs: `count` of them, `stride` apart, going on into the next tile where one ends.
struct WarpWork {
    const uint8_t *address; // of the first
    int slab;               // within its tile
    int count;              // 0 or less if the warp has none
    int stride;             // the warps in a group
    int partial;            // for the tile at hand
};

// on_gate is 1 for the warps that take the gate, and `weight` is the one that this warp reads.
WEFT_DEVICE WarpWork warp_work(const FusedParams &p, const BlockRun &run, const wrt_matrix &weight, int warp,
                               int on_gate) {
    const Stretches &stretches = run.sides[on_gate];
    int group_size = 1 << p.group_shift;
    int place = warp & (group_size - 1);
    int group_start = (warp - place - on_gate * p.warps) * stretches.slabs_per_warp; // among all the block's slabs
    int tile = divide(group_start, stretches.tile_slabs);
    bool rehearses = warp == run.rehearser;
    WarpWork work;
    int slab = group_start - tile * weight.slabs + place;
    int count = min(stretches.slabs_per_warp, (run.tiles.value * weight.slabs - group_start) >> p.group_shift);
    // A rehearsal (matmul_chunks.cuh) takes the weight's first slab and the spare chunk of x. Nobody reads its partial.
    work.address = slab_address(weight, rehearses ? 0 : first_tile(run) + tile, rehearses ? 0 : slab);
    work.slab = rehearses ? run.spare_slab : slab;
    work.count = rehearses ? 1 : count;
    work.stride = group_size;
    work.partial = ((on_gate * run.tiles.value + min(tile, run.tiles.value)) << p.group_shift) + warp;
    return work;
}

// Finishers go round the block's tiles. As many rounds as are complete each take a row of x, and the rest stay idle.
WEFT_DEVICE Finisher make_finisher(const FusedParams &p, const BlockRun &run, int index) {
    int round = divide(index, run.tiles);
    int tile = index - round * run.tiles.value;
    Finisher finisher;
    finisher.first_output = (first_tile(run) + tile) * TILE_ROWS;
    finisher.first_row = round;
    finisher.row_stride = divide(FUSED_FINISHERS, run.tiles);
    finisher.part = run.part;
    WEFT_UNROLL
    for (int on_gate = 0; on_gate < 2; on_gate++) {
        const Stretches &stretches = run.sides[on_gate];
        int first_group = divide(tile * stretches.tile_slabs.value, stretches.group_slabs);
        int last_group = divide((tile + 1) * stretches.tile_slabs.value - 1, stretches.group_slabs);
        int tile_plus_group = on_gate * run.tiles.value + tile + first_group;
        finisher.first_partial[on_gate] = on_gate * p.warps + (tile_plus_group << p.group_shift);
        finisher.partial_count[on_gate] = (last_group - first_group + 1) << p.group_shift;
    }
    return finisher;
}

// Asks L2 for a warp's first slab: 4 to 10 MB in all on an H100. Any more, and the loads of x wait behind it.
WEFT_DEVICE void prefetch_slab(const wrt_matrix &weight, const uint8_t *slab) {
    constexpr int MOST_BYTES = 2304; // a slab of Q4_K
    if (!is_row_major(weight) && lane_index() == 0) prefetch_streaming(slab, min(weight.slab_bytes, MOST_BYTES));
    if (is_row_major(weight) && lane_index() < 16) { // both lines of the first 8 rows
        int64_t row = lane_index() / 2;
        prefetch_line(slab + row * FLOAT_SLAB_ROW_BYTES * weight.slabs + lane_index() % 2 * 128);
    }
}

// ---- x into shared memory ----

WEFT_DEVICE void stage_chunk(FusedLayout layout, int row, int chunk, ChunkFragment x, bool normed,
                             ChunkFragment norm_weight, bool bfloat) {
    uint8_t *to = shared_memory() + FUSED_X_AT + row * layout.x_pitch + 2 * CHUNK_COLS * chunk;
    ChunkScales scales = convert_chunk(to, x, normed, norm_weight, bfloat);
    if (lane_index() == 0) {
        ((float *)(shared_memory() + layout.inverses_at))[row * layout.chunks.value + chunk] = scales.inverse;
        ((float *)(shared_memory() + layout.squares_at))[row * layout.chunks.value + chunk] = scales.squares;
    }
}

// The warps take turns over the chunks of all rows, each with the loads of some chunks in flight. There are registers
// for three only if there is no norm.
template <bool ALIGNED, int IN_FLIGHT>
WEFT_DEVICE void stage_rows(const Product &product, FusedLayout layout, int warp, bool bfloat) {
    int chunks = layout.chunks.value;
    int count = product.rows * chunks;
    bool normed = IN_FLIGHT < 3 && product.norm.weight;
    for (int first = warp; first < count; first += IN_FLIGHT * FUSED_WARPS) {
        ChunkFragment x[IN_FLIGHT];
        ChunkFragment norm_weight[IN_FLIGHT] = {};
        int row[IN_FLIGHT], chunk[IN_FLIGHT];
        WEFT_UNROLL
        for (int i = 0; i < IN_FLIGHT; i++) {
            // Loading the first again, where there are no more, keeps a branch from between the loads.
            int item = first + i * FUSED_WARPS < count ? first + i * FUSED_WARPS : first;
            row[i] = divide(item, layout.chunks);
            chunk[i] = item - row[i] * chunks;
            x[i] = load_chunk<ALIGNED>(product.x + (int64_t)row[i] * product.cols, chunk[i], product.cols);
            if (normed) norm_weight[i] = load_chunk<ALIGNED>(product.norm.weight, chunk[i], product.cols);
        }
        WEFT_UNROLL
        for (int i = 0; i < IN_FLIGHT; i++) {
            if (i == 0 || first + i * FUSED_WARPS < count)
                stage_chunk(layout, row[i], chunk[i], x[i], normed, norm_weight[i], bfloat);
        }
    }
}

WEFT_DEVICE void stage_x(const FusedParams &p, int warp, bool bfloat) {
    const Product &product = p.product;
    if (!p.aligned)
        stage_rows<false, 2>(product, p.layout, warp, bfloat);
    else if (product.norm.weight || product.rows * p.layout.chunks.value <= 2 * FUSED_WARPS)
        stage_rows<true, 2>(product, p.layout, warp, bfloat);
    else
        stage_rows<true, 3>(product, p.layout, warp, bfloat);
}

WEFT_DEVICE void compute_norm_factor(const Product &product, FusedLayout layout, int row) {
    float *squares = (float *)(shared_memory() + layout.squares_at) + row * layout.chunks.value;
    replace_by_norm_factor(product, squares, layout.chunks.value);
}

// ---- The products ----

// Stores a warp's totals as its partial for the tile at hand, and makes ready for the next tile.
WEFT_DEVICE void store_partial(const Product &product, FusedLayout layout, WarpWork &work, float *totals) {
    int even_row = 2 * lane_in_quad();
    float *partials = (float *)(shared_memory() + layout.partials_at);
    float *to = partials + (work.partial * product.rows + even_row) * TILE_ROWS + quad_index();
    WEFT_UNROLL
    for (int i = 0; i < 4; i++) {
        if (even_row + i % 2 < product.rows) to[i % 2 * TILE_ROWS + i / 2 * 8] = totals[i];
        totals[i] = 0;
    }
    work.partial += work.stride;
}

template <class Format>
WEFT_DEVICE void multiply_slabs(const Product &product, const wrt_matrix &weight, FusedLayout layout, WarpWork work) {
    // An mma takes 8 rows of x. Those past the last repeat it, and their sums are dropped.
    int last_row = product.rows - 1;
    const uint8_t *x =
        shared_memory() + FUSED_X_AT + min(quad_index(), last_row) * layout.x_pitch + 16 * lane_in_quad();
    // A lane's sums belong to two rows of x, an even one and the next.
    const float *inverses = (const float *)(shared_memory() + layout.inverses_at);
    const float *even_inverses = inverses + min(2 * lane_in_quad(), last_row) * layout.chunks.value;
    const float *odd_inverses = inverses + min(2 * lane_in_quad() + 1, last_row) * layout.chunks.value;

    const uint8_t *address = work.address;
    float totals[4] = {};
    bool tile_ended = false;
    WEFT_NO_UNROLL
    for (int left = work.count; left > 0; left--) {
        typename Format::Fragment fragment = load_slab<Format>(weight, address);
        // The last tile's partial is stored here, and not at the end of its turn, because the branch makes ptxas start
        // all the loads above. Without one it puts some of them off until their values are needed.
        if (tile_ended) store_partial(product, layout, work, totals);

        float sums[4] = {};
        WEFT_UNROLL
        for (int step = 0; step < Format::COLS / STEP_COLS; step++) {
            StepWeights weights = decode_step<Format>(fragment, step);
            uint4 x_values = *(const uint4 *)(x + work.slab * 2 * Format::COLS + step * 2 * STEP_COLS);
            multiply_step<Format::BFLOAT>(sums, weights, x_values);
        }
        int chunk = (unsigned)work.slab / (CHUNK_COLS / Format::COLS);
        totals[0] += sums[0] * even_inverses[chunk];
        totals[2] += sums[2] * even_inverses[chunk];
        totals[1] += sums[1] * odd_inverses[chunk];
        totals[3] += sums[3] * odd_inverses[chunk];

        address += work.stride * Format::STRIDE;
        work.slab += work.stride;
        tile_ended = work.slab >= weight.slabs;
        if (tile_ended) {
            // In a row-major weight the address has gone along the tile's first row only, and skips the other 15.
            address += (int64_t)weight.slabs * (Format::BYTES - Format::STRIDE);
            work.slab -= weight.slabs;
        }
    }
    if (work.count > 0) store_partial(product, layout, work, totals);
}

// ---- The ending ----

// This thread's sum for one row. The partials are added in the order of the warps, eight loads at a time.
WEFT_DEVICE float add_partials(const Product &product, FusedLayout layout, const Finisher &finisher, int on_gate,
                               int row) {
    const float *partials = (const float *)(shared_memory() + layout.partials_at);
    const float *own =
        partials + (finisher.first_partial[on_gate] * product.rows + row) * TILE_ROWS + threadIdx.x % TILE_ROWS;
    float sum = 0;
    WEFT_NO_UNROLL
    for (int first = 0; first < finisher.partial_count[on_gate]; first += 8) {
        WEFT_UNROLL
        for (int i = first; i < first + 8; i++)
            sum += i < finisher.partial_count[on_gate] ? own[i * product.rows * TILE_ROWS] : 0;
    }
    return __fdividef(sum, product.parts[finisher.part + on_gate].weight.prescale);
}

WEFT_DEVICE Addends load_addends(const Product &product, const Finisher &finisher, int row) {
    const Part &part = product.parts[finisher.part];
    int output = finisher.first_output + threadIdx.x % TILE_ROWS;
    bool wanted = in_result(product, part, row, output);
    Addends addends;
    addends.bias = load_bias(part, output, wanted);
    addends.residual = load_residual(product, part, row, output, wanted);
    return addends;
}

// `addends` are those of the finisher's first row. Each row's are loaded a turn ahead.
WEFT_DEVICE void finish_tile(const Product &product, FusedLayout layout, const Finisher &finisher, Addends addends) {
    const Part &part = product.parts[finisher.part];
    const float *norm_factors = (const float *)(shared_memory() + layout.squares_at);
    int output = finisher.first_output + threadIdx.x % TILE_ROWS;
    WEFT_NO_UNROLL
    for (int row = finisher.first_row; row < product.rows && output < part.weight.rows; row += finisher.row_stride) {
        Addends next = {};
        if (row + finisher.row_stride < product.rows) next = load_addends(product, finisher, row + finisher.row_stride);
        float norm_factor = product.norm.weight ? norm_factors[row * layout.chunks.value] : 1;
        float sum = add_partials(product, layout, finisher, 0, row);
        float gate_sum = product.gated ? add_partials(product, layout, finisher, 1, row) : 0;
        float value = finish_value(product, sum, gate_sum, norm_factor, addends.bias, addends.residual);
        if (product.cap != 0) value = capped(product, value);
        store_result(part, row, output, value);
        addends = next;
    }
}

template <FormatSet SET>
static __global__ void __launch_bounds__(32 * FUSED_WARPS, 1) matmul_fused(const __grid_constant__ FusedParams p) {
    const Product &product = p.product;
    const BlockRun &run = own_run(p);
    int warp = warp_index();
    int on_gate = warp >= p.warps;
    const wrt_matrix &weight = product.parts[run.part + on_gate].weight;
    WarpWork work = warp_work(p, run, weight, warp, on_gate);
    if (work.count > 0) prefetch_slab(weight, work.address);
    dependency_release();

    // Finishers are counted from the block's end, since the last warps have the least of x to convert.
    const FusedLayout layout = p.layout;
    Finisher *finishers = (Finisher *)shared_memory();
    Addends *addends = (Addends *)(shared_memory() + layout.addends_at) + threadIdx.x;
    int finisher_index = FUSED_FINISHERS - 1 - threadIdx.x / TILE_ROWS;
    bool finishes = finisher_index < run.finishers;
    if (finishes && threadIdx.x % TILE_ROWS == 0) {
        // All blocks read the same norm weight, so a few are enough to ask for it.
        if (finisher_index == 0 && blockIdx.x % 32 == 0 && product.norm.weight && p.aligned)
            prefetch_l2(product.norm.weight, 4 * product.cols);
        finishers[finisher_index] = make_finisher(p, run, finisher_index);
    }
    __syncwarp();
    const Finisher &finisher = finishers[finisher_index];

    bool rehearses = warp == run.rehearser;
    if (rehearses) {
        stage_chunk(layout, 0, layout.chunks.value, ChunkFragment{}, false, ChunkFragment{}, false);
        __syncwarp();
    } else {
        await_inputs(p.stamp);
        Addends first_addends = {};
        if (finishes && p.has_addends) first_addends = load_addends(product, finisher, finisher.first_row);
        stage_x(p, warp, decodes_to_bfloat(weight));
        if (finishes && p.has_addends) *addends = first_addends;
    }
    // x has come, so memory is free again. A short stretch would only delay other warps' first slabs.
    constexpr int LONG_STRETCH = 4;
    if (work.count >= LONG_STRETCH && !is_row_major(weight) && lane_index() == 0)
        prefetch_streaming(work.address + work.stride * weight.slab_bytes, weight.slab_bytes);
    barrier_unless(rehearses);

    int norm_row = FUSED_WARPS - 1 - warp; // the last warps have the fewest slabs, and so time to spare
    if (product.norm.weight && norm_row < product.rows) compute_norm_factor(product, layout, norm_row);
    switch (weight.layout) {
#define CASE(id, Format)                                                                                               \
    case id:                                                                                                           \
        if constexpr (is_in_set(id, SET)) multiply_slabs<Format>(product, weight, layout, work);                       \
        break;
        FOR_EACH_FORMAT(CASE)
#undef CASE
    }
    __syncthreads();
    if (finishes) finish_tile(product, layout, finisher, p.has_addends ? *addends : Addends{});
}
