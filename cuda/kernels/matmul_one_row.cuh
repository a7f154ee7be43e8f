// The matmul of one sequence's decoding: a single row of x, with the norm before and the ending after, for formats that
// have a `dot` (formats/dots.cuh). matmul_fused takes all other products of few rows.
//
// clang-format off
// A block takes some consecutive tiles of one part, whose slabs lie one after another in memory. Its 32 warps take
// turns over those slabs. With a gate, 16 warps do that for the weight and 16 for the gate. With four warps:
//
//             slab 0   1   2   3   4   5
//   tile 0         w0  w1  w2  w3  w0  w1
//   tile 1         w2  w3  w0  w1  w2  w3
//
//   round     a slab for each of a weight's warps
//   partial   one warp's sums for one tile, in shared memory. Its number is that of the warp's first slab in the tile,
//             and a gate's come after the weight's. At the end warp i adds up those of tile i.
// clang-format on
//
// The kernel is bound by reading the weight once, and a block fills an SM, as matmul_fused.cuh explains. So memory is
// idle from one kernel's last load to the next one's first, and the ways to both are kept short.
#pragma once

#include "divisor.cuh"
#include "matmul_chunks.cuh"
#include "matmul_ending.cuh"

// How the blocks of one part share its weight, and its gate. The first `left_over` blocks have one tile more.
struct RowDeal {
    const uint8_t *data[2];
    int first_block;
    int tiles;
    int left_over;
    int slab_bytes;
    int layout;
    Divisor slabs;   // of a tile
    int round_tiles; // a round is this many tiles,
    int round_slabs; // and this many slabs more
    float odd_pair_factor;
    bool rehearses;
};

struct OneRowParams {
    uint64_t *stamp;
    int part_ends[MAX_PARTS - 1]; // the block after each part's last
    int warp_shift;               // 1 << warp_shift warps are on each weight
    int chunks;
    RowDeal deals[MAX_PARTS];
    Product product;
};

// It has no slab, chunk or tile of its own in a part that rehearses (matmul_chunks.cuh).
constexpr int ONE_ROW_REHEARSER = FUSED_WARPS - 2;

// ---- Shared memory, which plan.cuh lays out. Chunk -1 is all zeros. ----

WEFT_DEVICE float *row_inverses() { return (float *)(shared_memory() + ONE_ROW_INVERSES_AT) + 1; }
WEFT_DEVICE float *row_squares() { return (float *)(shared_memory() + ONE_ROW_SQUARES_AT) + 1; }
WEFT_DEVICE uint8_t *row_chunk(int chunk) { return shared_memory() + ONE_ROW_X_AT + 2 * CHUNK_COLS * (chunk + 1); }

// The lower half of a warp keeps its outputs' biases, and the upper half their residuals.
WEFT_DEVICE float *row_addend() { return (float *)shared_memory() + threadIdx.x; }

WEFT_DEVICE float *row_partials(const OneRowParams &p, int tile) {
    return (float *)row_chunk(p.chunks) + tile * FUSED_WARPS * TILE_ROWS;
}

// ---- Who takes what ----

struct RowBlock {
    int part;
    int first_tile;
    int tiles;
};

WEFT_DEVICE RowBlock own_row_block(const OneRowParams &p) {
    RowBlock block = {};
    for (int i = 0; i < MAX_PARTS - 1; i++) block.part += (int)blockIdx.x >= p.part_ends[i];
    const RowDeal &deal = p.deals[block.part];
    int index = blockIdx.x - deal.first_block;
    block.first_tile = index * deal.tiles + min(index, deal.left_over);
    block.tiles = deal.tiles + (index < deal.left_over);
    return block;
}

// A warp's slabs: `count` of them, a round apart.
struct RowWork {
    const uint8_t *address; // of the first
    int tile;               // within the block
    int slab;               // within that tile
    int count;
};

WEFT_DEVICE RowWork row_work(const OneRowParams &p, RowBlock block, int warp) {
    const RowDeal &deal = p.deals[block.part];
    int warps = 1 << p.warp_shift;
    int place = warp & (warps - 1);
    int64_t first = (int64_t)block.first_tile * deal.slabs.value + place; // among all the weight's slabs
    RowWork work;
    work.address = deal.data[warp >> p.warp_shift] + first * deal.slab_bytes;
    work.tile = divide(place, deal.slabs);
    work.slab = place - work.tile * deal.slabs.value;
    work.count = (block.tiles * deal.slabs.value - place + warps - 1) >> p.warp_shift;
    return work;
}

// The block's first slab times the zeros, for a tile that nobody finishes.
WEFT_DEVICE RowWork row_rehearsal(const RowDeal &deal, RowBlock block) {
    RowWork work;
    work.address = deal.data[0] + (int64_t)block.first_tile * deal.slabs.value * deal.slab_bytes;
    work.tile = block.tiles;
    work.slab = -1;
    work.count = 1;
    return work;
}

WEFT_DEVICE void go_to_next_round(const RowDeal &deal, RowWork &work) {
    work.tile += deal.round_tiles;
    work.slab += deal.round_slabs;
    if (work.slab >= deal.slabs.value) {
        work.slab -= deal.slabs.value;
        work.tile++;
    }
}

// ---- x into shared memory ----

WEFT_DEVICE void stage_row_chunk(int chunk, ChunkFragment x, bool normed, ChunkFragment norm_weight,
                                 float odd_pair_factor) {
    ChunkScales scales = convert_chunk(row_chunk(chunk), x, normed, norm_weight, false, odd_pair_factor);
    if (lane_index() == 0) {
        row_inverses()[chunk] = scales.inverse;
        row_squares()[chunk] = scales.squares;
    }
}

// Each warp has two loads in flight: a chunk and its norm weight, or else two chunks.
WEFT_DEVICE void stage_row(const OneRowParams &p, int warp, float odd_pair_factor) {
    const Product &product = p.product;
    bool normed = product.norm.weight;
    WEFT_NO_UNROLL
    for (int chunk = warp; chunk < p.chunks; chunk += normed ? FUSED_WARPS : 2 * FUSED_WARPS) {
        int other_chunk = normed ? chunk : chunk + FUSED_WARPS;
        ChunkFragment x = load_chunk<true>(product.x, chunk, product.cols);
        ChunkFragment other = load_chunk<true>(normed ? product.norm.weight : product.x, other_chunk, product.cols);
        stage_row_chunk(chunk, x, normed, other, odd_pair_factor);
        if (!normed && other_chunk < p.chunks) stage_row_chunk(other_chunk, other, false, other, odd_pair_factor);
    }
}

WEFT_DEVICE float load_row_addend(const Product &product, const Part &part, int tile) {
    const float *values = lane_index() < TILE_ROWS ? part.bias : product.residual;
    int output = tile * TILE_ROWS + lane_index() % TILE_ROWS;
    return values && output < part.weight.rows ? values[output] : 0;
}

// What needs no x is left to the warp that is least likely to have any to convert.
WEFT_DEVICE void prepare_row(const Product &product) {
    // All blocks read the same norm weight, so a few are enough to ask for it.
    if (blockIdx.x % 32 == 0 && lane_index() == 0) prefetch_floats(product.norm.weight, product.cols);
    ((uint4 *)row_chunk(-1))[lane_index()] = make_uint4(0, 0, 0, 0);
    if (lane_index() == 0) row_inverses()[-1] = 0;
    __syncwarp();
}

// ---- The products ----

// Adds up each quad's shares: its even lanes those of the upper row, and its odd lanes those of the lower.
WEFT_DEVICE void store_shares(float *partial, float2 shares) {
    bool odd = lane_index() % 2;
    float sum = (odd ? shares.y : shares.x) + __shfl_xor_sync(ALL_LANES, odd ? shares.x : shares.y, 1);
    sum += __shfl_xor_sync(ALL_LANES, sum, 2);
    if (lane_in_quad() < 2) partial[quad_index() + 8 * odd] = sum;
}

// A warp starts its first loads as soon as its own chunks of x have come, and only then waits for the others' chunks.
template <class Format>
WEFT_DEVICE void multiply_row(const OneRowParams &p, const RowDeal &deal, int warp, RowWork work, bool rehearses) {
    constexpr int CHUNK_SLABS = CHUNK_COLS / Format::COLS;
    int place_mask = (1 << p.warp_shift) - 1;
    typename Format::Fragment fragment = {};
    if (work.count > 0) fragment = Format::template load<false>(work.address);
    barrier_unless(rehearses);
    // The last warp has the fewest slabs, and so time to spare.
    if (warp == FUSED_WARPS - 1 && p.product.norm.weight) replace_by_norm_factor(p.product, row_squares(), p.chunks);

    float2 shares = make_float2(0, 0);
    WEFT_NO_UNROLL
    for (int left = work.count; left > 0; left--) {
        SlabOfX x;
        x.values = (const uint4 *)row_chunk(0) + work.slab * (Format::COLS / 8);
        x.zeros = (const uint4 *)row_chunk(-1);
        float2 sums = Format::Decoder::dot(fragment.codes, fragment.scales, x);
        float inverse = (row_inverses() - 1)[(unsigned)(work.slab + CHUNK_SLABS) / CHUNK_SLABS];
        shares.x += sums.x * inverse;
        shares.y += sums.y * inverse;

        work.address += Format::BYTES << p.warp_shift;
        if (left > 1) fragment = Format::template load<false>(work.address);
        int tile = work.tile;
        int partial = (warp & ~place_mask) + (work.slab & place_mask);
        go_to_next_round(deal, work);
        if (work.tile != tile || left == 1) {
            store_shares(row_partials(p, tile) + partial * TILE_ROWS, shares);
            shares = make_float2(0, 0);
        }
    }
}

// ---- The ending ----

// Of the first `count` of 16 partials, the sum for the lane's output. Each half of the warp reads every second one.
WEFT_DEVICE float add_row_partials(const float *partials, int count) {
    float sums[2] = {};
    WEFT_UNROLL
    for (int i = 0; i < 8; i++)
        sums[i % 2] += 2 * i < count - lane_index() / TILE_ROWS ? partials[32 * i + lane_index()] : 0;
    float sum = sums[0] + sums[1];
    return sum + __shfl_xor_sync(ALL_LANES, sum, TILE_ROWS);
}

WEFT_DEVICE void finish_row_tile(const OneRowParams &p, RowBlock block, int tile) {
    constexpr int HALF = FUSED_WARPS / 2; // the later half of a tile's partials are the gate's, if there is one
    const Product &product = p.product;
    const Part &part = product.parts[block.part];
    int slabs = p.deals[block.part].slabs.value;
    float addend = *row_addend();
    float norm_factor = product.norm.weight ? row_squares()[0] : 1;
    float earlier = add_row_partials(row_partials(p, tile), slabs);
    float later = add_row_partials(row_partials(p, tile) + HALF * TILE_ROWS, product.gated ? slabs : slabs - HALF);
    float residual = __shfl_xor_sync(ALL_LANES, addend, TILE_ROWS);

    float sum = __fdividef(product.gated ? earlier : earlier + later, part.weight.prescale);
    float gate_sum = product.gated ? __fdividef(later, product.parts[1].weight.prescale) : 0;
    float value = finish_value(product, sum, gate_sum, norm_factor, addend, residual);
    if (product.cap != 0) value = capped(product, value);
    int output = (block.first_tile + tile) * TILE_ROWS + lane_index();
    if (lane_index() < TILE_ROWS && output < part.weight.rows) store_result(part, 0, output, value);
}

static __global__ void __launch_bounds__(32 * FUSED_WARPS, 1) matmul_one_row(const __grid_constant__ OneRowParams p) {
    const Product &product = p.product;
    RowBlock block = own_row_block(p);
    const RowDeal &deal = p.deals[block.part];
    int warp = warp_index();
    RowWork work = row_work(p, block, warp);
    // About 5 MB in all on an H100, which keeps memory busy until x has come. Any more, and x waits behind it.
    constexpr int PREFETCHED_BYTES = 1152;
    if (work.count > 0 && lane_index() == 0) prefetch_streaming(work.address, PREFETCHED_BYTES);
    dependency_release();

    if (warp == ONE_ROW_REHEARSER) prepare_row(product);
    bool rehearses = warp == ONE_ROW_REHEARSER && deal.rehearses;
    if (rehearses) {
        work = row_rehearsal(deal, block);
    } else {
        await_inputs(p.stamp);
        float addend = 0;
        if (warp < block.tiles) addend = load_row_addend(product, product.parts[block.part], block.first_tile + warp);
        stage_row(p, warp, deal.odd_pair_factor);
        *row_addend() = addend;
    }
    switch (deal.layout) {
#define CASE(id, Format)                                                                                               \
    case id: multiply_row<Format>(p, deal, warp, work, rehearses); break;
        FOR_EACH_DOT_FORMAT(CASE)
#undef CASE
    }
    __syncthreads();
    if (warp < block.tiles) finish_row_tile(p, block, warp);
}
