// Index scores: scores[r][s] = sum over heads j of weights[r][j] * ReLU(q[r][j] . keys[s]). sparse_keys.cuh has the
// terms.
//
// clang-format off
// A block takes 1, 2, 4 or 8 rows of q, and every so many tiles of 128 keys. A warp keeps all the heads of one row in
// registers while the keys stream through the ring. The warps that have the same row share out each tile:
//
//              keys 0-31   32-63    64-95    96-127
//   row 0     |  warp 0 | warp 2 | warp 4 | warp 6 |      with two rows in the block
//   row 1     |  warp 1 | warp 3 | warp 5 | warp 7 |
//
//   group   8 heads. An mma multiplies 16 keys by one group, so a quad gets keys `quad` and `quad + 8`, and each of its
//           lanes two of the heads.
//   split   one of the blocks that take turns over the tiles of the same rows
// clang-format on
#pragma once

#include "sparse_keys.cuh"

struct IndexTile {
    TileRow<INDEX_DIM> rows[INDEX_TILE];
};

struct IndexParams {
    uint64_t *stamp;
    float *scores;            // [rows][key_count]
    const float *q;           // [rows][heads][dim]
    const float *weights;     // [rows][heads]
    const uint16_t *keys;     // [key_count][dim]
    const int32_t *positions; // [rows]
    int rows, heads, dim, key_count;
    int block_rows, splits, stages; // from the IndexPlan
};

// ReLU in one instruction. Unlike fmaxf it keeps a NaN, since those that a GPU computes are positive.
WEFT_DEVICE float rectified(float x) { return __int_as_float(max(__float_as_int(x), 0)); }

// The score of a key past those that a row sees. A row that sees none had a bad position, and is all NaN.
WEFT_DEVICE float unseen_score(int seen) { return seen ? -INFINITY : NAN; }

// ---- The query: from global memory, through the ring, into registers ----

// A lane's fragment of one row.
template <int GROUPS>
struct IndexQuery {
    uint4 q[GROUPS][INDEX_DIM / 32]; // the second operands of two mma for every 32 dimensions
    float2 weights[GROUPS];          // of the two heads whose products this lane gets
};

// A lane's fragment of the 128 heads that fill one stage. Warp w has head w of every group.
struct LoadedHeads {
    float4 values[INDEX_TILE / SPARSE_WARPS];
};

// Loads a stage's worth of heads, from the first of `first_row` on. What is missing becomes zeros.
template <int GROUPS>
WEFT_DEVICE void load_heads(LoadedHeads &loaded, const IndexParams &p, int first_row, int end_row) {
    int warp = threadIdx.x / 32;
    int col = 4 * lane_index();
    int heads_left = col < p.dim ? p.heads - warp : 0;
    const float *from = p.q + ((int64_t)first_row * p.heads + warp) * p.dim + col;
    WEFT_UNROLL
    for (int i = 0; i < INDEX_TILE / SPARSE_WARPS; i++) {
        int row = i / GROUPS;
        int head = i % GROUPS * 8;
        loaded.values[i] = zeros4();
        if (row < end_row - first_row && head < heads_left)
            loaded.values[i] = *(const float4 *)(from + (row * p.heads + head) * p.dim);
    }
}

WEFT_DEVICE void stage_heads(IndexTile *stage, const LoadedHeads &loaded) {
    WEFT_UNROLL
    for (int i = 0; i < INDEX_TILE / SPARSE_WARPS; i++) {
        uint16_t *head = stage->rows[8 * i + threadIdx.x / 32].values;
        *(uint2 *)&head[4 * lane_index()] = narrow4(loaded.values[i], true);
    }
}

template <int GROUPS>
WEFT_DEVICE void load_index_weights(IndexQuery<GROUPS> &query, const IndexParams &p, int row) {
    const float *weights = p.weights + (int64_t)min(row, p.rows - 1) * p.heads;
    WEFT_UNROLL
    for (int group = 0; group < GROUPS; group++) {
        int head = 8 * group + lane_in_quad() * 2;
        query.weights[group].x = head < p.heads ? weights[head] : 0;
        query.weights[group].y = head + 1 < p.heads ? weights[head + 1] : 0;
    }
}

// The block puts the heads of all its rows in `stages`, and each warp takes those of its own row from there. `loaded`
// already holds the first stage's.
template <int GROUPS>
WEFT_DEVICE void exchange_heads(IndexQuery<GROUPS> &query, LoadedHeads &loaded, const IndexParams &p, int first_row,
                                int end_row, int row_in_block, IndexTile *stages) {
    constexpr int HEADS = 8 * GROUPS;
    int lane = lane_index();
    stage_heads(stages, loaded);
    WEFT_NO_UNROLL
    for (int stage = 1; stage < query_tiles(p.block_rows, GROUPS); stage++) {
        load_heads<GROUPS>(loaded, p, first_row + stage * (INDEX_TILE / HEADS), end_row);
        stage_heads(stages + stage, loaded);
    }
    __syncthreads();

    int first_head = row_in_block * HEADS; // among the block's
    const TileRow<INDEX_DIM> *heads = stages[first_head / INDEX_TILE].rows + first_head % INDEX_TILE + lane % 8;
    WEFT_UNROLL
    for (int group = 0; group < GROUPS; group++) {
        WEFT_UNROLL
        for (int k = 0; k < INDEX_DIM / 32; k++)
            query.q[group][k] = load_matrices(&heads[8 * group].values[32 * k + lane / 8 * 8]);
    }
    __syncthreads();
}

// ---- The keys ----

// Starts the copy of the tile at key `first`, with zeros from key `end` on.
WEFT_DEVICE void fetch_index_tile(IndexTile *tile, const IndexParams &p, int first, int end) {
    constexpr int THREADS_PER_KEY = INDEX_DIM / 8;
    constexpr int KEYS_AT_ONCE = SPARSE_THREADS / THREADS_PER_KEY;
    int col = threadIdx.x % THREADS_PER_KEY * 8;
    int key = threadIdx.x / THREADS_PER_KEY;
    if (first < end) {
        const uint16_t *from = p.keys + (int64_t)(first + key) * p.dim + col;
        int keys_left = col < p.dim ? end - first - key : 0;
        WEFT_UNROLL
        for (int i = 0; i < INDEX_TILE; i += KEYS_AT_ONCE)
            copy_streaming(&tile->rows[key + i].values[col], from + i * p.dim, i < keys_left);
    }
    copy_commit();
}

// The products of 16 keys with every head: an mma result for each group.
template <int GROUPS>
struct Dots {
    float of_group[GROUPS][4];
};

template <int GROUPS>
WEFT_DEVICE Dots<GROUPS> multiply_keys(const IndexQuery<GROUPS> &query, const TileRow<INDEX_DIM> *keys) {
    int lane = lane_index();
    const uint16_t *from = &keys[lane % 16].values[lane / 16 * 8];
    Dots<GROUPS> dots = {};
    WEFT_UNROLL
    for (int k = 0; k < INDEX_DIM / 32; k++) {
        uint4 left = load_matrices(from + 32 * k);
        uint4 right = load_matrices(from + 32 * k + 16);
        WEFT_UNROLL
        for (int group = 0; group < GROUPS; group++) {
            uint4 q = query.q[group][k];
            mma_bfloat(dots.of_group[group], left.x, left.y, left.z, left.w, q.x, q.y);
        }
        WEFT_UNROLL
        for (int group = 0; group < GROUPS; group++) {
            uint4 q = query.q[group][k];
            mma_bfloat(dots.of_group[group], right.x, right.y, right.z, right.w, q.z, q.w);
        }
    }
    return dots;
}

// What this lane's heads add to the scores of keys `quad` and `quad + 8`.
template <int GROUPS>
WEFT_DEVICE float2 partial_scores(const IndexQuery<GROUPS> &query, const Dots<GROUPS> &dots) {
    float sums[4] = {};
    WEFT_UNROLL
    for (int group = 0; group < GROUPS; group++) {
        WEFT_UNROLL
        for (int i = 0; i < 4; i++) {
            float weight = i % 2 ? query.weights[group].y : query.weights[group].x;
            sums[i] += weight * rectified(dots.of_group[group][i]);
        }
    }
    return make_float2(sums[0] + sums[1], sums[2] + sums[3]);
}

// Two lanes `step` apart each hold a part of two sums. The lower lane gets the first sum, and the upper the second.
WEFT_DEVICE float fold_lanes(float first, float second, int step) {
    bool upper = lane_index() & step;
    float kept = upper ? second : first;
    float given = upper ? first : second;
    return kept + __shfl_xor_sync(ALL_LANES, given, step);
}

// Scores 16 keys. A quad's even lanes get the score of key `quad`, and its odd lanes that of key `quad + 8`.
template <int GROUPS>
WEFT_DEVICE float score_keys(const IndexQuery<GROUPS> &query, const TileRow<INDEX_DIM> *keys) {
    float2 parts = partial_scores(query, multiply_keys(query, keys));
    float sum = fold_lanes(parts.x, parts.y, 1);
    return sum + __shfl_xor_sync(ALL_LANES, sum, 2);
}

// From the partial_scores of 16 keys and of the next 16, each lane gets one whole score to store.
WEFT_DEVICE void store_32_scores(float *scores, float2 early, float2 late) {
    float of_early = fold_lanes(early.x, early.y, 1);
    float of_late = fold_lanes(late.x, late.y, 1);
    scores[lane_in_quad() * 8 + quad_index()] = fold_lanes(of_early, of_late, 2);
}

// The additions for each 16 keys run while the mma of the next 16 do. If the loop were unrolled, the compiler would
// leave all the additions to the end.
template <int GROUPS>
WEFT_DEVICE void score_whole_tile(float *scores, const IndexQuery<GROUPS> &query, const IndexTile *tile) {
    constexpr int LAST = INDEX_TILE - 32;
    Dots<GROUPS> early = multiply_keys(query, tile->rows);
    WEFT_NO_UNROLL
    for (int at = 0; at < LAST; at += 32) {
        Dots<GROUPS> late = multiply_keys(query, tile->rows + at + 16);
        float2 early_scores = partial_scores(query, early);
        early = multiply_keys(query, tile->rows + at + 32);
        store_32_scores(scores + at, early_scores, partial_scores(query, late));
    }
    Dots<GROUPS> late = multiply_keys(query, tile->rows + LAST + 16);
    store_32_scores(scores + LAST, partial_scores(query, early), partial_scores(query, late));
}

// Asks L2 for the block's first two tiles, and in the first split for its rows of q. L2 stays coherent, so this may run
// while the kernel ahead still writes them.
WEFT_DEVICE void prefetch_index(const IndexParams &p, int warp, int first_row, int first, int stride) {
    int64_t key = first + (int64_t)warp * stride;
    if (lane_index() == 0 && warp < 2 && key < p.key_count) {
        int keys = min(INDEX_TILE, p.key_count - (int)key);
        prefetch_streaming(p.keys + key * p.dim, keys * p.dim * 2);
    }
    if (threadIdx.x == SPARSE_THREADS - 1 && first == 0) {
        int rows = min(p.block_rows, p.rows - first_row);
        prefetch_l2(p.q + (int64_t)first_row * p.heads * p.dim, rows * p.heads * p.dim * 4);
    }
}

template <int GROUPS>
static __global__ void __launch_bounds__(SPARSE_THREADS, 1) score_index(const IndexParams p) {
    IndexTile *ring = (IndexTile *)shared_memory();
    int lane = lane_index();
    int warp = warp_index();
    int first_row = blockIdx.x / p.splits * p.block_rows;
    int row_in_block = warp % p.block_rows;
    int row = first_row + row_in_block;
    int first = blockIdx.x % p.splits * INDEX_TILE; // the first key of the tile at hand
    int stride = p.splits * INDEX_TILE;
    prefetch_index(p, warp, first_row, first, stride);
    release_then_await(p.stamp);

    // Loads return in order, so the query's go ahead of the copies of keys. Lane i loads the position of row i.
    int end_row = min(p.rows, first_row + p.block_rows);
    int32_t position = first_row + lane < end_row ? p.positions[first_row + lane] : -1;
    IndexQuery<GROUPS> query;
    LoadedHeads loaded;
    load_heads<GROUPS>(loaded, p, first_row, end_row);
    load_index_weights(query, p, row);
    int seen_by_lane = positions_seen(position, p.key_count);
    int seen = __shfl_sync(ALL_LANES, seen_by_lane, row_in_block); // by this warp's row
    int end = (int)warp_max_bits(seen_by_lane);                    // by any of the block's

    // The query borrows the last stages of the ring, and keys start to fill the others at once.
    int free_stages = p.stages - query_tiles(p.block_rows, GROUPS);
    WEFT_NO_UNROLL
    for (int i = 0; i < free_stages; i++) fetch_index_tile(ring + i, p, first + i * stride, end);
    exchange_heads(query, loaded, p, first_row, end_row, row_in_block, ring + free_stages);
    WEFT_NO_UNROLL
    for (int i = free_stages; i < p.stages - 1; i++) fetch_index_tile(ring + i, p, first + i * stride, end);

    float *scores = p.scores + (int64_t)row * p.key_count;
    int own_keys = 16 * p.block_rows; // of each tile
    int own_first = warp / p.block_rows * own_keys;
    int stage = 0;
    int spare_stage = p.stages - 1;
    for (; first < p.key_count; first += stride) {
        if (first < end) {
            ring_wait(p.stages);
            fetch_index_tile(ring + spare_stage, p, first + (p.stages - 1) * stride, end);
        }
        bool whole = own_keys == INDEX_TILE && first + INDEX_TILE <= seen;
        if (whole) score_whole_tile(scores + first, query, ring + stage);
        WEFT_NO_UNROLL
        for (int at = own_first; !whole && at < own_first + own_keys; at += 16) {
            float score = first + at < seen ? score_keys(query, ring[stage].rows + at) : 0;
            int key = first + at + quad_index() + lane % 2 * 8;
            if (lane_in_quad() < 2 && key < p.key_count && row < p.rows)
                scores[key] = key < seen ? score : unseen_score(seen);
        }
        spare_stage = stage;
        stage = next_stage(stage, p.stages);
    }
}

// For the shapes that score_index does not take. A thread computes one score at a time.
static __global__ void __launch_bounds__(SPARSE_THREADS) score_index_plain(const IndexParams p) {
    release_then_await(p.stamp);
    int64_t count = (int64_t)p.rows * p.key_count;
    int64_t stride = (int64_t)gridDim.x * SPARSE_THREADS;
    for (int64_t at = (int64_t)blockIdx.x * SPARSE_THREADS + threadIdx.x; at < count; at += stride) {
        int64_t row = at / p.key_count;
        int64_t position = at % p.key_count;
        int seen = positions_seen(p.positions[row], p.key_count);
        const uint16_t *key = p.keys + position * p.dim;
        float sum = 0;
        for (int head = 0; head < p.heads && position < seen; head++) {
            const float *q = p.q + (row * p.heads + head) * p.dim;
            float dot = 0;
            for (int i = 0; i < p.dim; i++) {
                float rounded = bfloat_first(pack_bfloat2(q[i], 0)); // as score_index rounds it
                dot += rounded * bfloat_first(key[i]);
            }
            sum += p.weights[row * p.heads + head] * rectified(dot);
        }
        p.scores[at] = position < seen ? sum : unseen_score(seen);
    }
}
