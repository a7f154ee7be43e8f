// The decode matmul: up to 8 rows of x, with the norm before and everything after, in one launch.
//
// It is bound by reading the weight once, so there is a block for each SM, and its 16 warps share the slabs of its
// tiles evenly. A block uses at most half an SM, so that the next kernel can start beside it and have its first slabs
// brought into L2 while this one drains; memory then stays busy across the gap between the two.
#pragma once

#include "matmul.cuh"

enum { FUSED_WARPS = 16, FUSED_MAX_ROWS = 8, FUSED_MAX_TILES = 64 };

// For each warp. On an H100 that is 13 MB in all: what memory delivers in the gap between two kernels.
enum { FUSED_PREFETCH_BYTES = 6144 };

struct FusedParams {
    uint64_t *stamp;
    Product m;
    int blocks[3]; // of each output, in turn
    int ahead[3];  // slabs that a warp has asked L2 for, beyond the one that it works on
};

// Shared memory. A warp keeps one set of partial sums for each tile that it touches, and since warps take slabs in
// order, tile + warp numbers those sets without a clash.
struct FusedLayout {
    int x_pitch, inverses_at, squares_at, partials_at;
};

WEFT_HOST_DEVICE FusedLayout fused_layout(const Product &m) {
    int chunks = chunk_count(m), x_pitch = 2 * CHUNK * chunks + ROW_PADDING, inverses_at = m.rows * x_pitch;
    return {x_pitch, inverses_at, inverses_at + 4 * m.rows * chunks, inverses_at + 8 * m.rows * chunks};
}

// Converts x times the norm's weight into shared memory, a warp a chunk. Each chunk has a range of its own, so that no
// barrier is needed on the way; the norm's divisor is applied at the very end.
WEFT_DEVICE void stage_rows(const Product &m, FusedLayout layout, int warp) {
    constexpr int AT_ONCE = 4; // chunks whose loads are in flight together
    uint8_t *shared = shared_memory();
    int chunks = chunk_count(m), count = m.rows * chunks, lane = lane_index();
    bool bfloat = m.parts[0].weight.layout == WEFT_BF16;
    for (int first = warp; first < count; first += AT_ONCE * FUSED_WARPS) {
        float4 x[AT_ONCE][2];
        WEFT_UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            int item = first + i * FUSED_WARPS;
            if (item >= count) break;
            int row = m.rows == 1 ? 0 : item / chunks, k = (item - row * chunks) * CHUNK + 4 * lane;
            x[i][0] = load4(m.x + (int64_t)row * m.cols, k, m.cols);
            x[i][1] = load4(m.x + (int64_t)row * m.cols, k + 128, m.cols);
        }
        WEFT_UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            int item = first + i * FUSED_WARPS;
            if (item >= count) break;
            int row = m.rows == 1 ? 0 : item / chunks, k = (item - row * chunks) * CHUNK + 4 * lane;
            float4 a = x[i][0], b = x[i][1];
            float squares = 0;
            if (m.norm.weight) {
                float4 wa = load4(m.norm.weight, k, m.cols), wb = load4(m.norm.weight, k + 128, m.cols);
                squares = warp_sum(squares4(a) + squares4(b));
                a = mul4(a, wa), b = mul4(b, wb);
            }
            Range range = fit_range(__uint_as_float(warp_max_bits(__float_as_uint(fmaxf(largest4(a), largest4(b))))));
            uint2 *to = (uint2 *)(shared + row * layout.x_pitch + 2 * k);
            to[0] = narrow4(scale4(a, range.scale), bfloat);
            to[32] = narrow4(scale4(b, range.scale), bfloat);
            if (lane == 0) {
                ((float *)(shared + layout.inverses_at))[item] = range.inverse;
                ((float *)(shared + layout.squares_at))[item] = squares;
            }
        }
    }
}

// A warp's run of slabs.
struct Run {
    const uint8_t *first;
    int slab, count;
    int partial; // the number of its first set of partial sums
    int ahead;
};

template <class Format>
WEFT_DEVICE void multiply_run(const Product &m, const wrt_matrix &weight, FusedLayout layout, Run run) {
    uint8_t *shared = shared_memory();
    int g = lane_index() / 4, t = lane_index() % 4, last = m.rows - 1;
    // Columns of the mma past the last row of x repeat it, and are dropped.
    const uint8_t *x = shared + min(g, last) * layout.x_pitch + 16 * t;
    const float *even = (const float *)(shared + layout.inverses_at) + min(2 * t, last) * chunk_count(m);
    const float *odd = (const float *)(shared + layout.inverses_at) + min(2 * t + 1, last) * chunk_count(m);
    const uint8_t *at = run.first;
    float totals[4] = {};
    WEFT_NO_UNROLL
    for (int left = run.count; left > 0; left--) {
        typename Format::Share share = Format::load(weight, at);
        if (Format::QUANTISED && left > run.ahead && lane_index() == 0)
            prefetch_l2(at + run.ahead * Format::BYTES, Format::BYTES);
        at += Format::STRIDE;
        float sums[4] = {};
        WEFT_UNROLL
        for (int step = 0; step < Format::COLS / 32; step++)
            multiply_step<Format::BFLOAT>(sums, decode_step<Format>(share, step),
                                          *(const uint4 *)(x + run.slab * 2 * Format::COLS + step * 64));
        int chunk = (unsigned)run.slab / (CHUNK / Format::COLS);
        totals[0] += sums[0] * even[chunk], totals[2] += sums[2] * even[chunk];
        totals[1] += sums[1] * odd[chunk], totals[3] += sums[3] * odd[chunk];
        if (++run.slab < weight.slabs && left > 1) continue;
        float *partial = (float *)(shared + layout.partials_at) + (run.partial * m.rows + 2 * t) * 16 + g;
        WEFT_UNROLL
        for (int i = 0; i < 4; i++) {
            if (2 * t + i % 2 <= last) partial[i % 2 * 16 + i / 2 * 8] = totals[i];
            totals[i] = 0;
        }
        at += (int64_t)weight.slabs * (Format::BYTES - Format::STRIDE);
        run.partial++, run.slab = 0;
    }
}

// Adds up, in warp order, the partial sums of one value. `first` numbers the set of the weight's first tile and warp.
WEFT_DEVICE float collect(const float *partials, int rows, const wrt_matrix &weight, int per_warp, int first,
                          int tile) {
    float sum = 0;
    for (int warp = tile * weight.slabs / per_warp; warp * per_warp < (tile + 1) * weight.slabs; warp++)
        sum += partials[(first + tile + warp) * rows * 16];
    return sum * __frcp_rn(weight.prescale);
}

static __global__ void __launch_bounds__(32 * FUSED_WARPS, 2) matmul_fused(const __grid_constant__ FusedParams p) {
    const Product &m = p.m;
    int output = 0, block = blockIdx.x, warp = warp_index();
    while (block >= p.blocks[output]) block -= p.blocks[output++];
    const Part &part = m.parts[output];
    int base = tile_count(part.weight) / p.blocks[output], extra = tile_count(part.weight) % p.blocks[output];
    int first_tile = block * base + min(block, extra), tiles = base + (block < extra);

    // With a gate, the second half of the warps take it.
    int team = m.gated ? FUSED_WARPS / 2 : FUSED_WARPS, side = warp / team;
    const wrt_matrix &weight = m.parts[output + side].weight;
    int per_warp = (tiles * weight.slabs + team - 1) / team, from = warp % team * per_warp;
    int tile = first_tile + from / weight.slabs;
    Run run = {slab_address(weight, tile, from % weight.slabs), from % weight.slabs,
               min(per_warp, tiles * weight.slabs - from), side * tiles + from / weight.slabs + warp,
               p.ahead[output + side]};
    prefetch_slabs(weight, tile, run.slab, min(run.count, run.ahead));
    if (blockIdx.x == 0 && threadIdx.x == 0 && m.norm.weight && aligned16(m.norm.weight) && m.cols >= 4)
        prefetch_l2(m.norm.weight, m.cols / 4 * 16);
    FusedLayout layout = fused_layout(m);

    await_inputs(p.stamp);
    dependency_release();
    stage_rows(m, layout, warp);
    __syncthreads();
    switch (weight.layout) {
#define X(id, ...)                                                                                                     \
    case id: multiply_run<__VA_ARGS__>(m, weight, layout, run); break;
        FOR_EACH_FORMAT(X)
#undef X
    }

    // A thread a value, 16 to a row of a tile. What it adds comes from L2, so the first is fetched before the barrier.
    int col = threadIdx.x % 16, pairs = tiles * m.rows;
    const float *squares = (const float *)(shared_memory() + layout.squares_at);
    for (int first = 0; first < pairs; first += 2 * FUSED_WARPS) {
        int pair = min(first + (int)threadIdx.x / 16, pairs - 1), tile = pair / m.rows, row = pair % m.rows;
        int n = (first_tile + tile) * 16 + col;
        int64_t at = (int64_t)row * part.weight.rows + n;
        bool live = first + (int)threadIdx.x / 16 < pairs && n < part.weight.rows;
        float bias = live && part.bias ? part.bias[n] : 0, residual = live && m.residual ? m.residual[at] : 0, norm = 1;
        if (m.norm.weight) {
            float sum = 0;
            for (int chunk = col; chunk < chunk_count(m); chunk += 16) sum += squares[row * chunk_count(m) + chunk];
            norm = inverse_rms(warp_sum<16>(sum), m.cols, m.norm.eps);
        }
        if (first == 0) __syncthreads();
        if (!live) continue;
        const float *partials = (const float *)(shared_memory() + layout.partials_at) + row * 16 + col;
        int share = (tiles * part.weight.slabs + team - 1) / team;
        float value = norm * collect(partials, m.rows, part.weight, share, 0, tile) + bias;
        if (m.gated) {
            const wrt_matrix &gate = m.parts[1].weight;
            share = (tiles * gate.slabs + team - 1) / team;
            value *= activate(norm * collect(partials, m.rows, gate, share, tiles + team, tile), m.activation);
        }
        part.out[at] = value + residual;
    }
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
        if (busiest < 0) return;
        blocks[busiest]++;
    }
}

// Returns false, and does nothing, if the product does not suit this kernel.
static bool try_fused_matmul(wrt_call *call, const Product &m) {
    if (m.rows > FUSED_MAX_ROWS || m.cols > 1 << 16) return false;
    FusedParams p = {nullptr, m, {}, {}};
    share_blocks(m, call->context->sms, p.blocks);
    int64_t tiles = 0;
    for (int i = 0; i < m.part_count; i++) {
        const wrt_matrix &w = m.parts[i].weight;
        if ((w.layout == WEFT_BF16) != (m.parts[0].weight.layout == WEFT_BF16))
            return false; // x is staged in one type only
        p.ahead[i] = (FUSED_PREFETCH_BYTES + w.slab_bytes / 2) / w.slab_bytes;
        if (i < output_count(m)) tiles = wrt_max(tiles, wrt_ceil_div(tile_count(w), p.blocks[i]) * (m.gated ? 2 : 1));
    }
    size_t shared = fused_layout(m).partials_at + (tiles + FUSED_WARPS) * m.rows * 16 * sizeof(float);
    if (shared > (size_t)wrt_min(call->context->shared_limit, 112 << 10)) return false;
    launch(call, MATMUL_NAME("matmul_fused", m), matmul_fused, dim3(p.blocks[0] + p.blocks[1] + p.blocks[2]),
           32 * FUSED_WARPS, shared, p);
    return true;
}
