// The decode matmul: a few rows of x, with the norm before and everything after, in one launch.
//
// It is bound by reading the weight once, so there is a block for each SM, and its 32 warps share the slabs of its
// tiles evenly. A block takes all of an SM's registers on purpose: under dependent launch, blocks that fit twice are
// placed two to an SM while other SMs stay empty. What is left is latency, so all that does not depend on x is worked
// out before the wait, and the first slabs are on their way to L2 by then.
#pragma once

#include "matmul.cuh"

enum { FUSED_WARPS = 32, FUSED_SLOTS = 2 * FUSED_WARPS, FUSED_MAX_TILES = FUSED_SLOTS };
enum { FUSED_MAX_ROWS = 8, FUSED_PARTIAL_BYTES = 64 << 10 };

struct FusedParams {
    uint64_t *stamp;
    Product m;
    int blocks[3]; // of each output, in turn
    int spread;    // a crew is 2^spread warps
};

// The work of 16 threads at the end: the outputs of one tile, for every `stride`th row of x.
struct Slot {
    int first_output, first_row, stride;
    int first_set[2], sets[2]; // of partial sums, for the weight and for the gate
    int output;                // which of the product's
};

// Shared memory: the slots, x, a range and a sum of squares for each chunk of x, and partial sums. A warp keeps one set
// of those for each tile that it touches, and since crews take slabs in order, tile + crew numbers them without a
// clash.
struct FusedLayout {
    int x_pitch, inverses_at, squares_at, partials_at;
};

enum { FUSED_X_AT = FUSED_SLOTS * sizeof(Slot) };

WEFT_HOST_DEVICE FusedLayout fused_layout(const Product &m) {
    int chunks = chunk_count(m), x_pitch = 2 * CHUNK * chunks + ROW_PADDING,
        inverses_at = FUSED_X_AT + m.rows * x_pitch;
    return {x_pitch, inverses_at, inverses_at + 4 * m.rows * chunks, inverses_at + 8 * m.rows * chunks};
}

// A lane's 8 values of a chunk: 4 from each half. With WHOLE, the row is known to be aligned and whole chunks long.
struct ChunkShare {
    float4 a, b;
};

template <bool WHOLE>
WEFT_DEVICE ChunkShare load_chunk(const float *row, int chunk, int cols) {
    int k = chunk * CHUNK + 4 * lane_index();
    if constexpr (WHOLE)
        return {*(const float4 *)(row + k), *(const float4 *)(row + k + CHUNK / 2)};
    else
        return {load4(row, k, cols), load4(row, k + CHUNK / 2, cols)};
}

// Each chunk has a range of its own, so that no barrier is needed on the way. The norm's divisor is applied at the end.
WEFT_DEVICE void stage_chunk(const Product &m, FusedLayout layout, int row, int chunk, ChunkShare x,
                             ChunkShare weight) {
    float squares = 0;
    if (m.norm.weight) {
        squares = warp_sum(squares4(x.a) + squares4(x.b));
        x = {mul4(x.a, weight.a), mul4(x.b, weight.b)};
    }
    Range range = fit_range(__uint_as_float(warp_max_bits(__float_as_uint(fmaxf(largest4(x.a), largest4(x.b))))));
    bool bfloat = m.parts[0].weight.layout == WEFT_BF16;
    uint2 *to = (uint2 *)(shared_memory() + FUSED_X_AT + row * layout.x_pitch + 2 * CHUNK * chunk) + lane_index();
    to[0] = narrow4(scale4(x.a, range.scale), bfloat);
    to[32] = narrow4(scale4(x.b, range.scale), bfloat);
    if (lane_index() == 0) {
        ((float *)(shared_memory() + layout.inverses_at))[row * chunk_count(m) + chunk] = range.inverse;
        ((float *)(shared_memory() + layout.squares_at))[row * chunk_count(m) + chunk] = squares;
    }
}

// Converts x times the norm's weight into shared memory, a warp a chunk, with two chunks' loads in flight.
template <bool WHOLE>
WEFT_DEVICE void stage_rows(const Product &m, FusedLayout layout, int warp) {
    int chunks = chunk_count(m), count = m.rows * chunks;
    for (int first = warp; first < count; first += 2 * FUSED_WARPS) {
        ChunkShare x[2], weight[2] = {};
        int rows[2], at[2];
        WEFT_UNROLL
        for (int i = 0; i < 2; i++) {
            int item = first + i * FUSED_WARPS < count ? first + i * FUSED_WARPS : first;
            rows[i] = m.rows == 1 ? 0 : item / chunks, at[i] = item - rows[i] * chunks;
            x[i] = load_chunk<WHOLE>(m.x + (int64_t)rows[i] * m.cols, at[i], m.cols);
            if (m.norm.weight) weight[i] = load_chunk<WHOLE>(m.norm.weight, at[i], m.cols);
        }
        stage_chunk(m, layout, rows[0], at[0], x[0], weight[0]);
        if (first + FUSED_WARPS < count) stage_chunk(m, layout, rows[1], at[1], x[1], weight[1]);
    }
}

// A warp's run of slabs. The warps of a crew take neighbouring slabs, since memory is faster read in long pieces.
struct Run {
    const uint8_t *first;
    int slab, count, step;
    int partial; // the number of its first set of partial sums
};

// Together the warps ask L2 for 4 to 10 MB on an H100. Any more, and the loads of x wait behind it.
WEFT_DEVICE void prefetch_run(const wrt_matrix &m, const uint8_t *first) {
    if (is_quantised(m) && lane_index() == 0) prefetch_l2(first, min(m.slab_bytes, 2304));
    if (!is_quantised(m) && lane_index() < 16)
        prefetch_line(first + lane_index() / 2 * 256ll * m.slabs + lane_index() % 2 * 128);
}

// Stores and clears a warp's totals for one tile.
WEFT_DEVICE void store_partial(const Product &m, FusedLayout layout, Run &run, float totals[4]) {
    int g = lane_index() / 4, t = lane_index() % 4;
    float *partial = (float *)(shared_memory() + layout.partials_at) + (run.partial * m.rows + 2 * t) * 16 + g;
    WEFT_UNROLL
    for (int i = 0; i < 4; i++) {
        if (2 * t + i % 2 < m.rows) partial[i % 2 * 16 + i / 2 * 8] = totals[i];
        totals[i] = 0;
    }
    run.partial += run.step;
}

template <class Format>
WEFT_DEVICE void multiply_run(const Product &m, const wrt_matrix &weight, FusedLayout layout, Run run) {
    uint8_t *shared = shared_memory();
    int g = lane_index() / 4, t = lane_index() % 4, last = m.rows - 1;
    // Columns of the mma past the last row of x repeat it, and are dropped.
    const uint8_t *x = shared + FUSED_X_AT + min(g, last) * layout.x_pitch + 16 * t;
    const float *even = (const float *)(shared + layout.inverses_at) + min(2 * t, last) * chunk_count(m);
    const float *odd = (const float *)(shared + layout.inverses_at) + min(2 * t + 1, last) * chunk_count(m);
    const uint8_t *at = run.first;
    float totals[4] = {};
    bool tile_ended = false;
    WEFT_NO_UNROLL
    for (int left = run.count; left > 0; left--) {
        typename Format::Share share = load_slab<Format>(weight, at);
        // With no branch here, ptxas leaves some of those loads until they are needed.
        if (tile_ended) store_partial(m, layout, run, totals);
        float sums[4] = {};
        WEFT_UNROLL
        for (int step = 0; step < Format::COLS / 32; step++)
            multiply_step<Format::BFLOAT>(sums, decode_step<Format>(share, step),
                                          *(const uint4 *)(x + run.slab * 2 * Format::COLS + step * 64));
        int chunk = (unsigned)run.slab / (CHUNK / Format::COLS);
        totals[0] += sums[0] * even[chunk], totals[2] += sums[2] * even[chunk];
        totals[1] += sums[1] * odd[chunk], totals[3] += sums[3] * odd[chunk];
        at += run.step * Format::STRIDE, run.slab += run.step;
        tile_ended = run.slab >= weight.slabs;
        if (tile_ended) at += (int64_t)weight.slabs * (Format::BYTES - Format::STRIDE), run.slab -= weight.slabs;
    }
    if (run.count > 0) store_partial(m, layout, run, totals);
}

// A block's tiles of one output. With a gate, the second half of the warps take the gate's.
struct BlockShare {
    int output, first_tile, tiles, team;
};

WEFT_DEVICE BlockShare block_share(const FusedParams &p) {
    int output = 0, block = blockIdx.x;
    while (block >= p.blocks[output]) block -= p.blocks[output++];
    int all = tile_count(p.m.parts[output].weight), base = all / p.blocks[output],
        extra = all - base * p.blocks[output];
    return {output, block * base + min(block, extra), base + (block < extra),
            p.m.gated ? FUSED_WARPS / 2 : FUSED_WARPS};
}

WEFT_DEVICE int slabs_per_warp(const Product &m, BlockShare share, const wrt_matrix &weight) {
    return (share.tiles * weight.slabs + share.team - 1) >> (m.gated ? 4 : 5);
}

WEFT_DEVICE Slot make_slot(const FusedParams &p, BlockShare share, int index) {
    const Product &m = p.m;
    int row = index / share.tiles, tile = index - row * share.tiles, stride = FUSED_SLOTS / share.tiles;
    Slot slot = {(share.first_tile + tile) * 16, row < stride ? row : m.rows, stride, {}, {}, share.output};
    WEFT_UNROLL
    for (int side = 0; side < 2; side++) {
        const wrt_matrix &weight = m.parts[m.gated ? side : share.output].weight;
        int each = slabs_per_warp(m, share, weight) << p.spread, first_crew = tile * weight.slabs / each;
        slot.first_set[side] = side * share.team + ((side * share.tiles + tile + first_crew) << p.spread);
        slot.sets[side] = (((tile + 1) * weight.slabs - 1) / each - first_crew + 1) << p.spread;
    }
    return slot;
}

// Adds up the partial sums of one value, in warp order.
WEFT_DEVICE float collect(const Product &m, FusedLayout layout, const Slot &slot, int side, int row) {
    const float *partial = (const float *)(shared_memory() + layout.partials_at) +
                           (slot.first_set[side] * m.rows + row) * 16 + threadIdx.x % 16;
    float sum = 0;
    for (int first = 0; first < slot.sets[side]; first += 8) {
        WEFT_UNROLL
        for (int i = first; i < first + 8; i++) sum += i < slot.sets[side] ? partial[i * m.rows * 16] : 0;
    }
    return __fdividef(sum, m.parts[slot.output + side].weight.prescale);
}

// What this thread adds to its value in a row. It comes from L2, so the first row's is fetched before the products.
WEFT_DEVICE float2 bias_and_residual(const Product &m, const Slot &slot, int row) {
    const Part &part = m.parts[slot.output];
    int n = slot.first_output + threadIdx.x % 16;
    bool live = row < m.rows && n < part.weight.rows;
    return make_float2(live && part.bias ? part.bias[n] : 0,
                       live && m.residual ? m.residual[(int64_t)row * part.weight.rows + n] : 0);
}

WEFT_DEVICE void finish_slot(const Product &m, FusedLayout layout, const Slot &slot, float2 added) {
    const Part &part = m.parts[slot.output];
    int n = slot.first_output + threadIdx.x % 16;
    for (int row = slot.first_row; row < m.rows && n < part.weight.rows; row += slot.stride) {
        float2 next = bias_and_residual(m, slot, row + slot.stride);
        float norm = m.norm.weight ? ((const float *)(shared_memory() + layout.squares_at))[row * chunk_count(m)] : 1;
        float value = norm * collect(m, layout, slot, 0, row) + added.x;
        if (m.gated) value *= activate(norm * collect(m, layout, slot, 1, row), m.activation);
        part.out[(int64_t)row * part.weight.rows + n] = value + added.y;
        added = next;
    }
}

// A warp replaces the first of a row's sums of squares with the norm's factor.
WEFT_DEVICE void settle_norm(const Product &m, FusedLayout layout, int row) {
    float *squares = (float *)(shared_memory() + layout.squares_at) + row * chunk_count(m), sum = 0;
    for (int chunk = lane_index(); chunk < chunk_count(m); chunk += 32) sum += squares[chunk];
    sum = warp_sum(sum);
    if (lane_index() == 0) squares[0] = inverse_rms(sum, m.cols, m.norm.eps);
}

static __global__ void __launch_bounds__(32 * FUSED_WARPS, 1) matmul_fused(const __grid_constant__ FusedParams p) {
    const Product &m = p.m;
    const BlockShare share = block_share(p);
    int warp = warp_index(), side = warp >= share.team;
    const wrt_matrix &weight = m.parts[share.output + side].weight;
    int step = 1 << p.spread, member = warp & (step - 1);
    int each = slabs_per_warp(m, share, weight), from = (warp - member - side * share.team) * each;
    int tile = from / weight.slabs, slab = from - tile * weight.slabs + member;
    Run run = {slab_address(weight, share.first_tile + tile, slab), slab,
               min(each, (share.tiles * weight.slabs - from) >> p.spread), step,
               ((side * share.tiles + tile) << p.spread) + warp};
    if (run.count > 0) prefetch_run(weight, run.first);
    dependency_release();
    const FusedLayout layout = fused_layout(m);
    Slot *slots = (Slot *)shared_memory();
    if (threadIdx.x < FUSED_SLOTS) slots[threadIdx.x] = make_slot(p, share, threadIdx.x);
    bool whole = m.cols % CHUNK == 0 && aligned16(m.x) && aligned16(m.norm.weight);
    if (threadIdx.x == 32 * FUSED_WARPS - 1 && blockIdx.x % 32 == 0 && m.norm.weight && whole)
        prefetch_l2(m.norm.weight, 4 * m.cols);

    await_inputs(p.stamp);
    if (whole)
        stage_rows<true>(m, layout, warp);
    else
        stage_rows<false>(m, layout, warp);
    __syncthreads();
    const Slot &slot = slots[threadIdx.x / 16];
    float2 added = bias_and_residual(m, slot, slot.first_row);
    if (m.norm.weight && FUSED_WARPS - 1 - warp < m.rows) // the last warps have the shortest runs
        settle_norm(m, layout, FUSED_WARPS - 1 - warp);
    switch (weight.layout) {
#define X(id, ...)                                                                                                     \
    case id: multiply_run<__VA_ARGS__>(m, weight, layout, run); break;
        FOR_EACH_FORMAT(X)
#undef X
    }
    __syncthreads();
    finish_slot(m, layout, slot, added);
}

// Shares the SMs among the outputs, each time to the one whose blocks have the most bytes to read.
static void share_blocks(const Product &m, int sms, int blocks[3]) {
    int total = 0;
    for (int i = 0; i < output_count(m); i++)
        total += blocks[i] = (int)wrt_ceil_div(tile_count(m.parts[i].weight), FUSED_MAX_TILES);
    for (; total < sms; total++) {
        int busiest = -1;
        int64_t most = 0;
        for (int i = 0; i < output_count(m); i++) {
            const wrt_matrix &w = m.parts[i].weight;
            int64_t bytes = wrt_ceil_div(tile_count(w), blocks[i]) * w.slabs * w.slab_bytes;
            if (blocks[i] < tile_count(w) && bytes > most) busiest = i, most = bytes;
        }
        if (busiest < 0) break;
        blocks[busiest]++;
    }
    // A block that does not shorten the longest share is better left to the kernels on either side.
    for (int i = 0; i < output_count(m); i++)
        blocks[i] =
            (int)wrt_ceil_div(tile_count(m.parts[i].weight), wrt_ceil_div(tile_count(m.parts[i].weight), blocks[i]));
}

// The largest crew that divides every tile's slabs and whose partial sums fit. Formats of under 8 bits gain less from
// crews than the further sums cost them.
static int choose_spread(const Product &m, int64_t member_bytes) {
    int spread = m.gated ? 4 : 5;
    for (int i = 0; i < m.part_count; i++) {
        const wrt_matrix &w = m.parts[i].weight;
        if (w.slab_cols == CHUNK) return 0;
        while (w.slabs % (1 << spread)) spread--;
    }
    while (spread > 0 && member_bytes << spread > FUSED_PARTIAL_BYTES) spread--;
    return spread;
}

// Returns false, and does nothing, if the product does not suit this kernel.
static bool try_fused_matmul(wrt_call *call, const Product &m) {
    // Every block converts all of x, which past this size costs more than the staged way's two further launches.
    if (m.rows > FUSED_MAX_ROWS || (int64_t)m.rows * m.cols > (m.rows == 1 ? 1 << 16 : 1 << 15)) return false;
    FusedParams p = {nullptr, m, {}, 0};
    share_blocks(m, call->context->sms, p.blocks);
    int64_t tiles = 0;
    for (int i = 0; i < m.part_count; i++) {
        const wrt_matrix &w = m.parts[i].weight;
        if ((w.layout == WEFT_BF16) != (m.parts[0].weight.layout == WEFT_BF16))
            return false; // x is staged in one type only
        if (i < output_count(m)) tiles = wrt_max(tiles, wrt_ceil_div(tile_count(w), p.blocks[i]) * (m.gated ? 2 : 1));
    }
    int64_t set_bytes = 16 * sizeof(float) * m.rows;
    p.spread = choose_spread(m, tiles * set_bytes);
    size_t shared = fused_layout(m).partials_at + ((tiles << p.spread) + FUSED_WARPS) * set_bytes;
    if (shared > call->context->shared_limit) return false;
    launch(call, MATMUL_NAME("matmul_fused", m), matmul_fused, dim3(p.blocks[0] + p.blocks[1] + p.blocks[2]),
           32 * FUSED_WARPS, shared, p);
    return true;
}
