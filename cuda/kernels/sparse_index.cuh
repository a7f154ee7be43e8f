// Index scores: scores[r][s] = sum over heads j of weights[r][j] * ReLU(q[r][j] . keys[s]).
#pragma once

#include "sparse_keys.cuh"

// The tensor-core kernel takes up to INDEX_HEADS heads of up to INDEX_DIM values.
constexpr int INDEX_HEADS = 64, INDEX_DIM = 128;
constexpr int INDEX_TILE = 16 * SPARSE_WARPS; // keys

struct IndexTile {
    TileRow<INDEX_DIM> rows[INDEX_TILE];
};

struct IndexParams {
    uint64_t *stamp;
    float *scores;
    const float *q, *weights;
    const uint16_t *keys;
    const int32_t *positions;
    int rows, heads, dim, key_count;
    int block_rows; // 1, 2, 4 or 8 rows share a block's keys, and the warps of a row share out each tile
    int slices;     // blocks that take turns over the tiles of the same rows
    int stages;
};

// ReLU in one instruction. Unlike fmaxf it keeps a NaN, since those that a GPU computes are positive.
WEFT_DEVICE float rectified(float x) { return __int_as_float(max(__float_as_int(x), 0)); }

WEFT_DEVICE float unseen_score(int seen) { return seen ? -INFINITY : NAN; }

// One row's heads as mma B operands, eight heads to a group, with the weights of the columns that this lane gets.
template <int GROUPS>
struct IndexQuery {
    uint4 q[GROUPS][INDEX_DIM / 32];
    float2 weights[GROUPS];
};

// How many tiles the heads of a block's rows fill, on their way to the registers.
WEFT_HOST_DEVICE int query_tiles(int block_rows, int groups) { return (block_rows * 8 * groups - 1) / INDEX_TILE + 1; }

// A thread's share of one tile of heads on their way from global memory: a warp to a head.
struct HeadsShare {
    float4 at[INDEX_TILE / SPARSE_WARPS];
};

// Loads the tile of heads that begins with `first_row`. What is missing becomes zeros.
template <int GROUPS>
WEFT_DEVICE void load_heads(HeadsShare &share, const IndexParams &p, int first_row, int end_row) {
    int warp = threadIdx.x / 32, column = 4 * lane_index(), heads_left = column < p.dim ? p.heads - warp : 0;
    const float *from = p.q + ((int64_t)first_row * p.heads + warp) * p.dim + column;
    WEFT_UNROLL
    for (int i = 0; i < INDEX_TILE / SPARSE_WARPS; i++) {
        int row = i / GROUPS, head = i % GROUPS * 8;
        share.at[i] = make_float4(0, 0, 0, 0);
        if (row < end_row - first_row && head < heads_left)
            share.at[i] = *(const float4 *)(from + (row * p.heads + head) * p.dim);
    }
}

WEFT_DEVICE void stage_heads(IndexTile *tile, const HeadsShare &share) {
    WEFT_UNROLL
    for (int i = 0; i < INDEX_TILE / SPARSE_WARPS; i++) {
        float4 v = share.at[i];
        *(uint2 *)&tile->rows[8 * i + threadIdx.x / 32].values[4 * lane_index()] =
            make_uint2(pack_bfloat2(v.x, v.y), pack_bfloat2(v.z, v.w));
    }
}

template <int GROUPS>
WEFT_DEVICE void load_index_weights(IndexQuery<GROUPS> &query, const IndexParams &p, int row) {
    int lane = lane_index();
    const float *weights = p.weights + (int64_t)min(row, p.rows - 1) * p.heads;
    WEFT_UNROLL
    for (int g = 0; g < GROUPS; g++) {
        int head = 8 * g + lane % 4 * 2;
        query.weights[g] = make_float2(head < p.heads ? weights[head] : 0, head + 1 < p.heads ? weights[head + 1] : 0);
    }
}

// The block stages all its rows, of which `share` holds the first tile, and each warp takes its own.
template <int GROUPS>
WEFT_DEVICE void exchange_heads(IndexQuery<GROUPS> &query, HeadsShare &share, const IndexParams &p, int first_row,
                                int end_row, int own, IndexTile *staging) {
    constexpr int HEADS = 8 * GROUPS;
    int lane = lane_index();
    stage_heads(staging, share);
    WEFT_NO_UNROLL
    for (int tile = 1; tile < query_tiles(p.block_rows, GROUPS); tile++) {
        load_heads<GROUPS>(share, p, first_row + tile * (INDEX_TILE / HEADS), end_row);
        stage_heads(staging + tile, share);
    }
    __syncthreads();
    const TileRow<INDEX_DIM> *heads = staging[own * HEADS / INDEX_TILE].rows + own * HEADS % INDEX_TILE + lane % 8;
    WEFT_UNROLL
    for (int g = 0; g < GROUPS; g++) {
        WEFT_UNROLL
        for (int k = 0; k < INDEX_DIM / 32; k++)
            query.q[g][k] = load_matrices(&heads[8 * g].values[32 * k + lane / 8 * 8]);
    }
    __syncthreads();
}

// Starts the copy of the tile at key `first`, with zeros from key `end` on.
WEFT_DEVICE void fetch_index_tile(IndexTile *tile, const IndexParams &p, int first, int end) {
    constexpr int PIECES = INDEX_DIM / 8, ROWS_AT_ONCE = SPARSE_THREADS / PIECES;
    int column = threadIdx.x % PIECES * 8, row = threadIdx.x / PIECES;
    if (first < end) {
        const uint16_t *from = p.keys + (int64_t)(first + row) * p.dim + column;
        int left = column < p.dim ? end - first - row : 0;
        WEFT_UNROLL
        for (int i = 0; i < INDEX_TILE; i += ROWS_AT_ONCE)
            copy_streaming(&tile->rows[row + i].values[column], from + i * p.dim, i < left);
    }
    copy_commit();
}

// The products of 16 keys with every head, as mma accumulators.
template <int GROUPS>
struct Dots {
    float at[GROUPS][4];
};

template <int GROUPS>
WEFT_DEVICE Dots<GROUPS> multiply_keys(const IndexQuery<GROUPS> &query, const TileRow<INDEX_DIM> *keys) {
    int lane = lane_index();
    const uint16_t *from = &keys[lane % 16].values[lane / 16 * 8];
    Dots<GROUPS> dots = {};
    WEFT_UNROLL
    for (int k = 0; k < INDEX_DIM / 32; k++) {
        uint4 a = load_matrices(from + 32 * k), b = load_matrices(from + 32 * k + 16);
        WEFT_UNROLL
        for (int g = 0; g < GROUPS; g++) mma_bfloat(dots.at[g], a.x, a.y, a.z, a.w, query.q[g][k].x, query.q[g][k].y);
        WEFT_UNROLL
        for (int g = 0; g < GROUPS; g++) mma_bfloat(dots.at[g], b.x, b.y, b.z, b.w, query.q[g][k].z, query.q[g][k].w);
    }
    return dots;
}

// This lane's part of the scores of keys g and g + 8, where g is lane / 4.
template <int GROUPS>
WEFT_DEVICE float2 partial_scores(const IndexQuery<GROUPS> &query, const Dots<GROUPS> &dots) {
    float sums[4] = {};
    WEFT_UNROLL
    for (int g = 0; g < GROUPS; g++) {
        WEFT_UNROLL
        for (int i = 0; i < 4; i++)
            sums[i] += (i % 2 ? query.weights[g].y : query.weights[g].x) * rectified(dots.at[g][i]);
    }
    return make_float2(sums[0] + sums[1], sums[2] + sums[3]);
}

// Two lanes `step` apart each hold a part of two sums. The lower lane gets the first sum, and the upper the second.
WEFT_DEVICE float fold_lanes(float first, float second, int step) {
    bool upper = lane_index() & step;
    return (upper ? second : first) + __shfl_xor_sync(ALL_LANES, upper ? first : second, step);
}

// Scores 16 keys. Lanes 4g and 4g + 1 return the scores of keys g and g + 8.
template <int GROUPS>
WEFT_DEVICE float score_keys(const IndexQuery<GROUPS> &query, const TileRow<INDEX_DIM> *keys) {
    float2 parts = partial_scores(query, multiply_keys(query, keys));
    float sum = fold_lanes(parts.x, parts.y, 1);
    return sum + __shfl_xor_sync(ALL_LANES, sum, 2);
}

WEFT_DEVICE void store_32_scores(float *scores, float2 first, float2 second) {
    scores[lane_index() % 4 * 8 + lane_index() / 4] =
        fold_lanes(fold_lanes(first.x, first.y, 1), fold_lanes(second.x, second.y, 1), 2);
}

// The sums of each 16 keys hide behind the mma of the next. Unrolled, the compiler would leave all the sums to the end.
template <int GROUPS>
WEFT_DEVICE void score_whole_tile(float *scores, const IndexQuery<GROUPS> &query, const IndexTile *tile) {
    constexpr int LAST = INDEX_TILE - 32;
    Dots<GROUPS> even = multiply_keys(query, tile->rows);
    WEFT_NO_UNROLL
    for (int at = 0; at < LAST; at += 32) {
        Dots<GROUPS> odd = multiply_keys(query, tile->rows + at + 16);
        float2 first = partial_scores(query, even);
        even = multiply_keys(query, tile->rows + at + 32);
        store_32_scores(scores + at, first, partial_scores(query, odd));
    }
    Dots<GROUPS> odd = multiply_keys(query, tile->rows + LAST + 16);
    store_32_scores(scores + LAST, partial_scores(query, even), partial_scores(query, odd));
}

// A warp keeps a whole row of q in registers while the keys stream through shared memory.
template <int GROUPS>
static __global__ void __launch_bounds__(SPARSE_THREADS, 1) score_index(const IndexParams p) {
    IndexTile *ring = (IndexTile *)shared_memory();
    int lane = lane_index(), warp = warp_index();
    int first_row = blockIdx.x / p.slices * p.block_rows, own = warp % p.block_rows, row = first_row + own;
    int first = blockIdx.x % p.slices * INDEX_TILE, stride = p.slices * INDEX_TILE;
    // L2 stays coherent, so it may fill while the kernel ahead still writes keys.
    int64_t ahead = first + (int64_t)warp * stride;
    if (lane == 0 && warp < 2 && ahead < p.key_count)
        prefetch_streaming(p.keys + ahead * p.dim, min(INDEX_TILE, p.key_count - (int)ahead) * p.dim * 2);
    if (threadIdx.x == SPARSE_THREADS - 1 && first == 0)
        prefetch_l2(p.q + (int64_t)first_row * p.heads * p.dim,
                    min(p.block_rows, p.rows - first_row) * p.heads * p.dim * 4);
    release_then_await(p.stamp);

    // Loads return in order, so the query's go ahead of the copies of keys.
    int end_row = min(p.rows, first_row + p.block_rows);
    int32_t position = first_row + lane < end_row ? p.positions[first_row + lane] : -1;
    IndexQuery<GROUPS> query;
    HeadsShare heads;
    load_heads<GROUPS>(heads, p, first_row, end_row);
    load_index_weights(query, p, row);
    int end = positions_seen(position, p.key_count), seen = __shfl_sync(ALL_LANES, end, own);
    end = (int)warp_max_bits(end);

    // The query borrows the end of the ring, and keys start to fill the rest at once.
    int early = p.stages - query_tiles(p.block_rows, GROUPS);
    WEFT_NO_UNROLL
    for (int i = 0; i < early; i++) fetch_index_tile(ring + i, p, first + i * stride, end);
    exchange_heads(query, heads, p, first_row, end_row, own, ring + early);
    WEFT_NO_UNROLL
    for (int i = early; i < p.stages - 1; i++) fetch_index_tile(ring + i, p, first + i * stride, end);

    float *scores = p.scores + (int64_t)row * p.key_count;
    int share = 16 * p.block_rows, offset = warp / p.block_rows * share;
    for (int stage = 0, spare = p.stages - 1; first < p.key_count; first += stride) {
        if (first < end) {
            ring_wait(p.stages);
            fetch_index_tile(ring + spare, p, first + (p.stages - 1) * stride, end);
        }
        bool whole = share == INDEX_TILE && first + INDEX_TILE <= seen;
        if (whole) score_whole_tile(scores + first, query, ring + stage);
        WEFT_NO_UNROLL
        for (int at = offset; !whole && at < offset + share; at += 16) {
            float score = first + at < seen ? score_keys(query, ring[stage].rows + at) : 0;
            int key = first + at + lane / 4 + lane % 2 * 8;
            if (lane % 4 < 2 && key < p.key_count && row < p.rows)
                scores[key] = key < seen ? score : unseen_score(seen);
        }
        spare = stage;
        stage = stage + 1 == p.stages ? 0 : stage + 1;
    }
}

// For every other shape: a thread for each score.
static __global__ void __launch_bounds__(SPARSE_THREADS) score_index_plain(const IndexParams p) {
    release_then_await(p.stamp);
    int64_t count = (int64_t)p.rows * p.key_count, stride = (int64_t)gridDim.x * SPARSE_THREADS;
    for (int64_t at = (int64_t)blockIdx.x * SPARSE_THREADS + threadIdx.x; at < count; at += stride) {
        int64_t row = at / p.key_count, position = at % p.key_count;
        int seen = positions_seen(p.positions[row], p.key_count);
        const uint16_t *key = p.keys + position * p.dim;
        float sum = 0;
        for (int head = 0; head < p.heads && position < seen; head++) {
            const float *q = p.q + (row * p.heads + head) * p.dim;
            float dot = 0;
            for (int i = 0; i < p.dim; i++) dot += bfloat_first(pack_bfloat2(q[i], 0)) * bfloat_first(key[i]);
            sum += p.weights[row * p.heads + head] * rectified(dot);
        }
        p.scores[at] = position < seen ? sum : unseen_score(seen);
    }
}

static inline void launch_index_scores(wrt_call *call, IndexParams p) {
    if (p.heads > INDEX_HEADS || p.dim > INDEX_DIM || p.dim % 8 != 0) {
        auto grid = strided_grid(wrt_ceil_div((int64_t)p.rows * p.key_count, SPARSE_THREADS));
        launch(call, "score_index_plain", score_index_plain, grid, SPARSE_THREADS, 0, p);
        return;
    }
    int groups = p.heads <= 32 ? 4 : 8, sms = call->context->sms;
    p.stages = ring_stages(call->context, sizeof(IndexTile), 0);
    p.block_rows = 1;
    while (p.block_rows < wrt_min(p.rows, SPARSE_WARPS) && query_tiles(2 * p.block_rows, groups) <= p.stages)
        p.block_rows *= 2;
    // An SM holds one block. Either one wave all but fills the card, or there are enough that the last hardly counts.
    int64_t teams = wrt_ceil_div(p.rows, p.block_rows);
    int64_t slices =
        8 * (sms / teams * teams) >= 7 * (int64_t)sms ? sms / teams : wrt_ceil_div(8 * (int64_t)sms, teams);
    p.slices = (int)wrt_min(slices, wrt_ceil_div(p.key_count, INDEX_TILE));
    auto kernel = groups == 4 ? score_index<4> : score_index<8>;
    launch(call, "score_index", kernel, dim3((unsigned)(teams * p.slices)), SPARSE_THREADS,
           p.stages * sizeof(IndexTile), p);
}
