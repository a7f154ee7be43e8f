// Attention over selected keys that all heads share, and whose first values are also V. sparse_keys.cuh defines tile
// and ring, and attention.cuh score, weight, peak, total and fade.
//
// clang-format off
// A block takes one row, one or two mma tiles of 16 heads, and one split of the row's entries. Each key is fetched
// once, as K and as V. A tile of 32 keys goes through three steps, and each shares out the work differently:
//
//   scores    keys 0-15    | warp 0 | warp 1 | warp 2 | warp 3 |    all heads, over a quarter of the dimensions: 16 of
//             keys 16-31   | warp 4 | warp 5 | warp 6 | warp 7 |    every 64
//   softmax   16 threads take a head. Each adds up the quarters of two keys' scores, and turns them into weights.
//   values    | warp 0 | warp 1 | ... | warp 7 |                    all heads and keys, over 64 columns of V each
//
//   entry   an element of `selected`: the position of a key, or -1 for none
//   split   consecutive entries of a row. With several, merge_selected puts their results together.
// clang-format on
#pragma once

#include <float.h>

#include "sparse_keys.cuh"

constexpr int HELD_ENTRIES = 1024; // in shared memory at once
constexpr int QUARTERS = 4;
constexpr int QUARTER_DIM = SELECTED_DIM / QUARTERS;
constexpr int WARP_VALUES = SELECTED_VALUES / SPARSE_WARPS;

// The peak before any key. It is finite, so that entries of -1 alone give weights of zero and not NaN.
#define NO_PEAK (-FLT_MAX)

struct SelectedParams {
    uint64_t *stamp;
    float *out;              // [rows][heads][value_dim]
    const float *q;          // [rows][heads][dim]
    const uint16_t *keys;    // [key_count][dim]
    const int32_t *selected; // [rows][k]
    // With several splits, each leaves its weighted sums here in place of out, with their peak in x and their total in
    // y.
    float *split_sums;       // [rows][heads][splits][value_dim]
    float2 *split_softmaxes; // [rows][heads][splits]
    int rows, heads, dim, value_dim, key_count, k;
    int head_blocks, splits, split_keys; // from the SelectedPlan
    int stages;
    float scale; // includes log2(e)
};

// Copies are fastest when a line of 128 bytes stays one line, so a key has no padding. Instead the eight pieces of each
// line are permuted, which puts the rows of an ldmatrix in different banks.
struct alignas(128) SelectedTile {
    uint16_t values[SELECTED_TILE][SELECTED_DIM];
    float forced[SELECTED_TILE]; // a score that replaces the key's own, unless 0
};

// Where a tile keeps a column of one of its rows.
WEFT_DEVICE int swizzled(int row, int col) { return col ^ row % 8 * 8; }

// The ring follows this in shared memory.
template <int HEAD_TILES>
struct alignas(128) SelectedShared {
    float scores[QUARTERS][16 * HEAD_TILES][SELECTED_TILE + 8];
    TileRow<SELECTED_TILE> weights[16 * HEAD_TILES];
    float factors[16 * HEAD_TILES]; // for each head's sums: its fade, and at the end the inverse of its total
    int32_t entries[HELD_ENTRIES];
};

// An entry of -1 gets no weight. One that an earlier op left out of range makes the row NaN.
WEFT_DEVICE float forced_score(int32_t position, int key_count) {
    if (position == -1) return -INFINITY;
    return positions_seen(position, key_count) ? 0 : NAN;
}

// With no key at all, a head's output is zero.
WEFT_DEVICE float inverse_total(float total) { return total == 0 ? 0 : 1 / total; }

// Where 16 threads take a head: this thread's head in one tile of heads.
WEFT_DEVICE int own_head(int head_tile) { return 16 * head_tile + threadIdx.x / 16; }

// ---- The entries and their keys ----

// Loads return in order, so a load of an entry in the main loop would wait for all the copies ahead of it, and empty
// the ring. The entries come through shared memory instead, HELD_ENTRIES at a time. These are one thread's.
struct LoadedEntries {
    int32_t positions[HELD_ENTRIES / SPARSE_THREADS];
};

WEFT_DEVICE LoadedEntries load_selected(const int32_t *selected, int first, int end) {
    LoadedEntries loaded;
    WEFT_UNROLL
    for (int i = 0; i < HELD_ENTRIES / SPARSE_THREADS; i++) {
        int entry = first + i * SPARSE_THREADS + threadIdx.x;
        loaded.positions[i] = entry < end ? selected[entry] : -1;
    }
    return loaded;
}

WEFT_DEVICE void stage_selected(int32_t *entries, const LoadedEntries &loaded) {
    WEFT_UNROLL
    for (int i = 0; i < HELD_ENTRIES / SPARSE_THREADS; i++)
        entries[i * SPARSE_THREADS + threadIdx.x] = loaded.positions[i];
    __syncthreads();
}

// Starts the copy of the tile at entry `first`, with eight threads for each key. An entry that has no key gives zeros.
WEFT_DEVICE void fetch_selected_tile(SelectedTile *tile, const SelectedParams &p, const int32_t *entries, int first,
                                     int end) {
    if (first < end) {
        int key = threadIdx.x / 8;
        int col = threadIdx.x % 8 * 8;
        int32_t position = entries[first % HELD_ENTRIES + key];
        float forced = forced_score(position, p.key_count);
        if (col == 0) tile->forced[key] = forced;
        bool has_key = forced == 0;
        const uint16_t *from = p.keys + (has_key ? (int64_t)position * p.dim : 0) + col;
        uint16_t *to = &tile->values[key][swizzled(key, col)];
        int cols_left = has_key ? p.dim - col : 0;
        WEFT_UNROLL
        for (int i = 0; i < SELECTED_DIM; i += 64) copy_streaming(to + i, from + i, i < cols_left);
    }
    copy_commit();
}

// ---- The query: from global memory, through a stage of the ring, into registers ----

// A thread's four of every 64 values of its own heads.
template <int HEAD_TILES>
struct LoadedQuery {
    float4 values[HEAD_TILES][SELECTED_DIM / 64];
};

// A lane's fragment of its warp's quarter of all heads, as first operands of mma.
template <int HEAD_TILES>
struct SelectedQuery {
    uint4 q[HEAD_TILES][QUARTER_DIM / 16];
};

// What is missing becomes zeros.
template <int HEAD_TILES>
WEFT_DEVICE void load_query(LoadedQuery<HEAD_TILES> &loaded, const float *q, int heads, int dim) {
    WEFT_UNROLL
    for (int m = 0; m < HEAD_TILES; m++) {
        int head = own_head(m);
        int col = threadIdx.x % 16 * 4;
        int cols_left = head < heads ? dim - col : 0;
        const float *from = q + head * dim + col;
        WEFT_UNROLL
        for (int i = 0; i < SELECTED_DIM; i += 64) {
            loaded.values[m][i / 64] = zeros4();
            if (i < cols_left) loaded.values[m][i / 64] = *(const float4 *)(from + i);
        }
    }
}

template <int HEAD_TILES>
WEFT_DEVICE void exchange_query(SelectedQuery<HEAD_TILES> &query, const LoadedQuery<HEAD_TILES> &loaded,
                                SelectedTile *stage) {
    WEFT_UNROLL
    for (int m = 0; m < HEAD_TILES; m++) {
        int head = own_head(m);
        uint16_t *to = &stage->values[head][swizzled(head, threadIdx.x % 16 * 4)];
        WEFT_UNROLL
        for (int i = 0; i < SELECTED_DIM / 64; i++) *(uint2 *)(to + 64 * i) = narrow4(loaded.values[m][i], true);
    }
    __syncthreads();

    int lane = lane_index();
    int quarter = threadIdx.x / 32 % QUARTERS;
    int col = swizzled(lane, quarter * 16 + lane / 16 * 8);
    WEFT_UNROLL
    for (int m = 0; m < HEAD_TILES; m++) {
        const uint16_t *from = &stage->values[16 * m + lane % 16][col];
        WEFT_UNROLL
        for (int k = 0; k < QUARTER_DIM / 16; k++) query.q[m][k] = load_matrices(from + 64 * k);
    }
}

// ---- The three steps ----

// Leaves in shared->scores this warp's quarter of the products of its 16 keys.
template <int HEAD_TILES>
WEFT_DEVICE void score_quarter(const SelectedQuery<HEAD_TILES> &query, const SelectedTile *tile,
                               SelectedShared<HEAD_TILES> *shared) {
    int lane = lane_index();
    int warp = threadIdx.x / 32;
    int quarter = warp % QUARTERS;
    int first_key = warp / QUARTERS * 16;
    // An ldmatrix gives 16 dimensions of the first 8 keys in x and y, and of the other 8 in z and w.
    int key = first_key + lane / 16 * 8 + lane % 8;
    const uint16_t *from = &tile->values[key][swizzled(lane, quarter * 16 + lane / 8 % 2 * 8)];
    uint4 keys[QUARTER_DIM / 16];
    WEFT_UNROLL
    for (int k = 0; k < QUARTER_DIM / 16; k++) keys[k] = load_matrices(from + 64 * k);

    float dots[HEAD_TILES][2][4] = {}; // [tile of heads][8 keys]
    WEFT_UNROLL
    for (int k = 0; k < QUARTER_DIM / 16; k++) {
        WEFT_UNROLL
        for (int m = 0; m < HEAD_TILES; m++) {
            uint4 q = query.q[m][k];
            mma_bfloat(dots[m][0], q.x, q.y, q.z, q.w, keys[k].x, keys[k].y);
            mma_bfloat(dots[m][1], q.x, q.y, q.z, q.w, keys[k].z, keys[k].w);
        }
    }
    WEFT_UNROLL
    for (int i = 0; i < 4 * HEAD_TILES; i++) {
        int m = i / 4;
        int n = i / 2 % 2;
        int half = i % 2;
        float *of_head = shared->scores[quarter][16 * m + 8 * half + quad_index()];
        float2 two_keys = make_float2(dots[m][n][2 * half], dots[m][n][2 * half + 1]);
        *(float2 *)&of_head[first_key + 8 * n + lane_in_quad() * 2] = two_keys;
    }
}

// One head's softmax so far. Each of the head's threads has the peak, and a part of the total.
struct RunningSoftmax {
    float peak = NO_PEAK;
    float total = 0;
};

// Turns the scores into shared->weights, and leaves each head's fade in shared->factors.
template <int HEAD_TILES>
WEFT_DEVICE void weigh_tile(RunningSoftmax (&softmaxes)[HEAD_TILES], float scale, const SelectedTile *tile,
                            SelectedShared<HEAD_TILES> *shared) {
    int key = threadIdx.x % 16 * 2; // and the next
    float2 forced = *(const float2 *)&tile->forced[key];
    float2 scores[HEAD_TILES];
    float peaks[HEAD_TILES];
    WEFT_UNROLL
    for (int m = 0; m < HEAD_TILES; m++) {
        float2 dot = make_float2(0, 0);
        WEFT_UNROLL
        for (int quarter = 0; quarter < QUARTERS; quarter++) {
            float2 part = *(const float2 *)&shared->scores[quarter][own_head(m)][key];
            dot.x += part.x;
            dot.y += part.y;
        }
        scores[m].x = forced.x == 0 ? dot.x * scale : forced.x;
        scores[m].y = forced.y == 0 ? dot.y * scale : forced.y;
        peaks[m] = fmaxf(softmaxes[m].peak, fmaxf(scores[m].x, scores[m].y));
    }
    WEFT_UNROLL
    for (int m = 0; m < HEAD_TILES; m++) peaks[m] = warp_max<16>(peaks[m]);
    WEFT_UNROLL
    for (int m = 0; m < HEAD_TILES; m++) {
        int head = own_head(m);
        float fade = fast_exp2(softmaxes[m].peak - peaks[m]);
        uint32_t weights = pack_bfloat2(fast_exp2(scores[m].x - peaks[m]), fast_exp2(scores[m].y - peaks[m]));
        *(uint32_t *)&shared->weights[head].values[key] = weights;
        if (key == 0) shared->factors[head] = fade;
        // The total is of the rounded weights, so that they still sum to one.
        softmaxes[m].total = softmaxes[m].total * fade + bfloat_first(weights) + bfloat_second(weights);
        softmaxes[m].peak = peaks[m];
    }
}

// This warp's columns of each head's weighted sum: an mma result for every tile of heads and 8 columns.
template <int HEAD_TILES>
struct WeightedSums {
    float results[HEAD_TILES][WARP_VALUES / 8][4];
};

template <int HEAD_TILES>
WEFT_DEVICE void scale_sums(WeightedSums<HEAD_TILES> &sums, const float *factors) {
    WEFT_UNROLL
    for (int m = 0; m < HEAD_TILES; m++) {
        float upper = factors[16 * m + quad_index()];
        float lower = factors[16 * m + 8 + quad_index()];
        WEFT_UNROLL
        for (int i = 0; i < WARP_VALUES / 2; i++) sums.results[m][i / 4][i % 4] *= i % 4 < 2 ? upper : lower;
    }
}

// sums = sums * fade + weights * V
template <int HEAD_TILES>
WEFT_DEVICE void add_values(WeightedSums<HEAD_TILES> &sums, const SelectedTile *tile,
                            const SelectedShared<HEAD_TILES> *shared) {
    int lane = lane_index();
    int first_col = threadIdx.x / 32 * WARP_VALUES;
    scale_sums(sums, shared->factors);
    WEFT_UNROLL
    for (int first_key = 0; first_key < SELECTED_TILE; first_key += 16) {
        uint4 weights[HEAD_TILES];
        WEFT_UNROLL
        for (int m = 0; m < HEAD_TILES; m++)
            weights[m] = load_matrices(&shared->weights[16 * m + lane % 16].values[first_key + lane / 16 * 8]);
        uint4 values[WARP_VALUES / 16];
        WEFT_UNROLL
        for (int n = 0; n < WARP_VALUES / 16; n++) {
            int col = first_col + swizzled(lane, 16 * n + lane / 16 * 8);
            values[n] = load_matrices_transposed(&tile->values[first_key + lane % 16][col]);
        }
        WEFT_UNROLL
        for (int i = 0; i < HEAD_TILES * WARP_VALUES / 16; i++) {
            int m = i % HEAD_TILES;
            int n = i / HEAD_TILES;
            uint4 w = weights[m];
            mma_bfloat(sums.results[m][2 * n], w.x, w.y, w.z, w.w, values[n].x, values[n].y);
            mma_bfloat(sums.results[m][2 * n + 1], w.x, w.y, w.z, w.w, values[n].z, values[n].w);
        }
    }
}

// ---- The kernels ----

struct SelectedWork {
    int64_t row;
    int64_t first_head; // among those of all rows
    int heads;
    int split;
    int entries;
};

// In blockIdx.x the heads vary fastest, so that the blocks that read the same keys run together and find them in L2.
template <int HEAD_TILES>
WEFT_DEVICE SelectedWork selected_work(const SelectedParams &p) {
    int head_in_row = blockIdx.x % p.head_blocks * 16 * HEAD_TILES;
    SelectedWork work;
    work.heads = min(16 * HEAD_TILES, p.heads - head_in_row);
    work.split = blockIdx.x / p.head_blocks % p.splits;
    work.row = blockIdx.x / p.head_blocks / p.splits;
    work.first_head = work.row * p.heads + head_in_row;
    work.entries = min(p.split_keys, p.k - work.split * p.split_keys);
    return work;
}

// Writes the block's heads: finished, or as one split for the merge.
template <int HEAD_TILES>
WEFT_DEVICE void write_heads(const SelectedParams &p, SelectedWork work, WeightedSums<HEAD_TILES> &sums,
                             const RunningSoftmax (&softmaxes)[HEAD_TILES], SelectedShared<HEAD_TILES> *shared) {
    __syncthreads();
    WEFT_UNROLL
    for (int m = 0; m < HEAD_TILES; m++) {
        int head = own_head(m);
        float total = warp_sum<16>(softmaxes[m].total);
        if (threadIdx.x % 16 != 0) continue;
        shared->factors[head] = inverse_total(total);
        if (p.splits > 1 && head < work.heads)
            p.split_softmaxes[(work.first_head + head) * p.splits + work.split] = make_float2(softmaxes[m].peak, total);
    }
    __syncthreads();
    if (p.splits == 1) scale_sums(sums, shared->factors);

    // A lane has only two neighbouring columns. So the warp passes its sums through the ring's memory, and then stores
    // whole lines.
    int lane = lane_index();
    int first_col = threadIdx.x / 32 * WARP_VALUES;
    auto staged = (float (*)[SELECTED_VALUES + 8])(shared + 1); // [head][column]
    WEFT_UNROLL
    for (int i = 0; i < 2 * HEAD_TILES; i++) {
        int half = i % 2;
        WEFT_UNROLL
        for (int n = 0; n < WARP_VALUES / 8; n++) {
            const float *result = sums.results[i / 2][n];
            float *to = &staged[8 * i + quad_index()][first_col + 8 * n + lane_in_quad() * 2];
            *(float2 *)to = make_float2(result[2 * half], result[2 * half + 1]);
        }
    }
    __syncwarp();
    float *out = p.splits == 1 ? p.out : p.split_sums;
    int col = first_col + lane % 16 * 4;
    WEFT_UNROLL
    for (int i = 0; i < 8 * HEAD_TILES; i++) {
        int head = 2 * i + lane / 16;
        if (head < work.heads && col < p.value_dim) {
            int64_t at = ((work.first_head + head) * p.splits + work.split) * p.value_dim + col;
            *(float4 *)&out[at] = *(const float4 *)&staged[head][col];
        }
    }
}

template <int HEAD_TILES>
static __global__ void __launch_bounds__(SPARSE_THREADS, 1) attend_selected(const SelectedParams p) {
    SelectedShared<HEAD_TILES> *shared = (SelectedShared<HEAD_TILES> *)shared_memory();
    SelectedTile *ring = (SelectedTile *)(shared + 1);
    const SelectedWork work = selected_work<HEAD_TILES>(p);
    int end = work.entries;
    int lead = (p.stages - 1) * SELECTED_TILE; // how many entries the copies are ahead
    const int32_t *selected = p.selected + work.row * p.k + work.split * p.split_keys;
    if (threadIdx.x == 0 && work.split == 0) prefetch_l2(p.q + work.first_head * p.dim, work.heads * p.dim * 4);
    release_then_await(p.stamp);

    // The query borrows the last stage of the ring, while keys start to fill the others.
    LoadedEntries loaded_entries = load_selected(selected, 0, end);
    LoadedQuery<HEAD_TILES> loaded_query;
    load_query(loaded_query, p.q + work.first_head * p.dim, work.heads, p.dim);
    stage_selected(shared->entries, loaded_entries);
    WEFT_NO_UNROLL
    for (int i = 0; i < p.stages - 1; i++) fetch_selected_tile(ring + i, p, shared->entries, i * SELECTED_TILE, end);
    SelectedQuery<HEAD_TILES> query;
    exchange_query(query, loaded_query, ring + p.stages - 1);

    RunningSoftmax softmaxes[HEAD_TILES];
    WeightedSums<HEAD_TILES> sums = {};
    // Of the two warps that share a tensor core, one starts its copies while the other multiplies.
    bool copies_first = warp_index() < SPARSE_WARPS / 2;
    int stage = 0;
    int spare_stage = p.stages - 1;
    for (int first = 0; first < end; first += SELECTED_TILE) {
        int ahead = first + lead;
        if (ahead % HELD_ENTRIES == 0 && ahead < end)
            stage_selected(shared->entries, load_selected(selected, ahead, end));
        ring_wait(p.stages);
        if (copies_first) fetch_selected_tile(ring + spare_stage, p, shared->entries, ahead, end);
        score_quarter(query, ring + stage, shared);
        if (!copies_first) fetch_selected_tile(ring + spare_stage, p, shared->entries, ahead, end);
        __syncthreads();
        weigh_tile(softmaxes, p.scale, ring + stage, shared);
        __syncthreads();
        add_values(sums, ring + stage, shared);
        spare_stage = stage;
        stage = next_stage(stage, p.stages);
    }
    write_heads(p, work, sums, softmaxes, shared);
}

// For the shapes that attend_selected does not take. A warp takes one head through its keys one by one, and keeps the
// weighted sum in out.
static __global__ void __launch_bounds__(SPARSE_THREADS) attend_selected_plain(const SelectedParams p) {
    release_then_await(p.stamp);
    int lane = lane_index();
    int64_t count = (int64_t)p.rows * p.heads;
    int64_t stride = (int64_t)gridDim.x * SPARSE_WARPS;
    for (int64_t head = (int64_t)blockIdx.x * SPARSE_WARPS + threadIdx.x / 32; head < count; head += stride) {
        const float *q = p.q + head * p.dim;
        const int32_t *selected = p.selected + head / p.heads * p.k;
        float *out = p.out + head * p.value_dim;
        for (int i = lane; i < p.value_dim; i += 32) out[i] = 0;
        RunningSoftmax softmax;
        for (int entry = 0; entry < p.k; entry++) {
            float forced = forced_score(selected[entry], p.key_count);
            if (forced != 0) {
                softmax.total += fast_exp2(forced); // 0 or NaN
                continue;
            }
            const uint16_t *key = p.keys + (int64_t)selected[entry] * p.dim;
            float dot = 0;
            for (int i = lane; i < p.dim; i += 32) dot += q[i] * bfloat_first(key[i]);
            float score = warp_sum(dot) * p.scale;
            float peak = fmaxf(softmax.peak, score);
            float fade = fast_exp2(softmax.peak - peak);
            float weight = fast_exp2(score - peak);
            for (int i = lane; i < p.value_dim; i += 32) out[i] = out[i] * fade + weight * bfloat_first(key[i]);
            softmax.peak = peak;
            softmax.total = softmax.total * fade + weight;
        }
        for (int i = lane; i < p.value_dim; i += 32) out[i] *= inverse_total(softmax.total);
    }
}
