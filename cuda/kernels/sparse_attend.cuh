// Attention over selected keys that all heads share, and whose first values are also V.
#pragma once

#include "sparse_keys.cuh"

// The tensor-core kernel takes keys of up to SELECTED_DIM values, of which up to SELECTED_VALUES are V.
constexpr int SELECTED_DIM = 576, SELECTED_VALUES = 512;
constexpr int SELECTED_TILE = 32;     // keys
constexpr int SELECTED_SPLITS = 32;   // the most blocks that share the keys of one head
constexpr int SELECTED_WINDOW = 1024; // entries of `selected` in shared memory at once
// For the scores, the warps split a tile into two halves of its keys and four quarters of each line of a key.
constexpr int QUARTERS = 4, QUARTER_DIM = SELECTED_DIM / QUARTERS;
// For the weighted sum, each takes some columns.
constexpr int WARP_VALUES = SELECTED_VALUES / SPARSE_WARPS;

struct SelectedParams {
    uint64_t *stamp;
    float *out;
    const float *q;
    const uint16_t *keys;
    const int32_t *selected;
    // With several splits, each leaves for a head its weighted sum, and its peak score and total weight.
    float *split_sums;    // [row][head][split][value_dim]
    float2 *split_states; // [row][head][split]
    int rows, heads, dim, value_dim, key_count, k;
    int head_groups, splits, split_keys, stages;
    float scale; // includes log2(e)
};

// Copies are fastest when a line of 128 bytes stays one line, so a key has no padding. Instead the eight pieces of each
// line are permuted, which puts the rows of an ldmatrix in different banks.
struct alignas(128) SelectedTile {
    uint16_t values[SELECTED_TILE][SELECTED_DIM];
    float forced[SELECTED_TILE]; // a score that replaces the key's own, unless 0
};

WEFT_DEVICE int swizzled(int row, int column) { return column ^ row % 8 * 8; }

// M is the number of mma tiles of 16 heads in a block. The ring of key tiles follows this.
template <int M>
struct alignas(128) SelectedShared {
    float scores[QUARTERS][16 * M][SELECTED_TILE + 8];
    TileRow<SELECTED_TILE> weights[16 * M];
    float factors[16 * M];
    int32_t window[SELECTED_WINDOW];
};

// An entry of -1 gets no weight, and one that an op left out of range makes the row NaN.
WEFT_DEVICE float forced_score(int32_t position, int key_count) {
    return position == -1 ? -INFINITY : positions_seen(position, key_count) ? 0 : NAN;
}

// With no key at all, a head's output is zero.
WEFT_DEVICE float inverse_total(float total) { return total == 0 ? 0 : 1 / total; }

// Loads return in order, so one in the main loop would wait for all the copies ahead of it and empty the ring. The
// entries come through shared memory instead, a window at a time.
struct WindowShare {
    int32_t at[SELECTED_WINDOW / SPARSE_THREADS];
};

WEFT_DEVICE WindowShare load_window(const int32_t *selected, int first, int end) {
    WindowShare share;
    WEFT_UNROLL
    for (int i = 0; i < SELECTED_WINDOW / SPARSE_THREADS; i++) {
        int entry = first + i * SPARSE_THREADS + threadIdx.x;
        share.at[i] = entry < end ? selected[entry] : -1;
    }
    return share;
}

WEFT_DEVICE void publish_window(int32_t *window, const WindowShare &share) {
    WEFT_UNROLL
    for (int i = 0; i < SELECTED_WINDOW / SPARSE_THREADS; i++) window[i * SPARSE_THREADS + threadIdx.x] = share.at[i];
    __syncthreads();
}

// Starts the copy of the tile at entry `first`, eight threads to a key.
WEFT_DEVICE void fetch_selected_tile(SelectedTile *tile, const SelectedParams &p, const int32_t *window, int first,
                                     int end) {
    if (first < end) {
        int slot = threadIdx.x / 8, column = threadIdx.x % 8 * 8;
        int32_t position = window[first % SELECTED_WINDOW + slot];
        float forced = forced_score(position, p.key_count);
        if (column == 0) tile->forced[slot] = forced;
        const uint16_t *from = p.keys + (forced == 0 ? (int64_t)position * p.dim : 0) + column;
        uint16_t *to = &tile->values[slot][swizzled(slot, column)];
        int left = forced == 0 ? p.dim - column : 0;
        WEFT_UNROLL
        for (int i = 0; i < SELECTED_DIM; i += 64) copy_streaming(to + i, from + i, i < left);
    }
    copy_commit();
}

// This warp's quarter of each head, as mma A operands.
template <int M>
struct SelectedQuery {
    uint4 q[M][QUARTER_DIM / 16];
};

// A thread's share of the block's heads on their way from global memory: 16 threads to a head.
template <int M>
struct QueryShare {
    float4 at[M][SELECTED_DIM / 64];
};

template <int M>
WEFT_DEVICE void load_query_share(QueryShare<M> &share, const float *q, int heads, int dim) {
    WEFT_UNROLL
    for (int m = 0; m < M; m++) {
        int head = 16 * m + threadIdx.x / 16, column = threadIdx.x % 16 * 4, left = head < heads ? dim - column : 0;
        const float *from = q + head * dim + column;
        WEFT_UNROLL
        for (int i = 0; i < SELECTED_DIM; i += 64) {
            share.at[m][i / 64] = make_float4(0, 0, 0, 0);
            if (i < left) share.at[m][i / 64] = *(const float4 *)(from + i);
        }
    }
}

template <int M>
WEFT_DEVICE void exchange_query(SelectedQuery<M> &query, const QueryShare<M> &share, SelectedTile *staging) {
    WEFT_UNROLL
    for (int m = 0; m < M; m++) {
        int head = 16 * m + threadIdx.x / 16;
        uint16_t *to = &staging->values[head][swizzled(head, threadIdx.x % 16 * 4)];
        WEFT_UNROLL
        for (int i = 0; i < SELECTED_DIM / 64; i++) {
            float4 v = share.at[m][i];
            *(uint2 *)(to + 64 * i) = make_uint2(pack_bfloat2(v.x, v.y), pack_bfloat2(v.z, v.w));
        }
    }
    __syncthreads();
    int lane = lane_index(), column = swizzled(lane, threadIdx.x / 32 % QUARTERS * 16 + lane / 16 * 8);
    WEFT_UNROLL
    for (int m = 0; m < M; m++) {
        const uint16_t *from = &staging->values[16 * m + lane % 16][column];
        WEFT_UNROLL
        for (int k = 0; k < QUARTER_DIM / 16; k++) query.q[m][k] = load_matrices(from + 64 * k);
    }
}

template <int M>
WEFT_DEVICE void score_quarter(const SelectedQuery<M> &query, const SelectedTile *tile, SelectedShared<M> *shared) {
    int lane = lane_index(), warp = threadIdx.x / 32, quarter = warp % QUARTERS, first = warp / QUARTERS * 16;
    const uint16_t *from =
        &tile->values[first + lane / 16 * 8 + lane % 8][swizzled(lane, quarter * 16 + lane / 8 % 2 * 8)];
    uint4 keys[QUARTER_DIM / 16];
    WEFT_UNROLL
    for (int k = 0; k < QUARTER_DIM / 16; k++) keys[k] = load_matrices(from + 64 * k);
    float dots[M][2][4] = {};
    WEFT_UNROLL
    for (int k = 0; k < QUARTER_DIM / 16; k++) {
        WEFT_UNROLL
        for (int m = 0; m < M; m++) {
            uint4 a = query.q[m][k];
            mma_bfloat(dots[m][0], a.x, a.y, a.z, a.w, keys[k].x, keys[k].y);
            mma_bfloat(dots[m][1], a.x, a.y, a.z, a.w, keys[k].z, keys[k].w);
        }
    }
    WEFT_UNROLL
    for (int i = 0; i < 4 * M; i++) {
        int m = i / 4, n = i / 2 % 2, half = i % 2;
        *(float2 *)&shared->scores[quarter][16 * m + 8 * half + lane / 4][first + 8 * n + lane % 4 * 2] =
            make_float2(dots[m][n][2 * half], dots[m][n][2 * half + 1]);
    }
}

// The running softmax of one head, which 16 neighbouring threads share: each has the peak and a part of the total.
struct RunningSoftmax {
    float peak = -FLT_MAX, total = 0;
};

// Turns a head's scores into weights, and leaves the factor that brings its earlier sums to the new peak.
template <int M>
WEFT_DEVICE void weigh_tile(RunningSoftmax (&heads)[M], float scale, const SelectedTile *tile,
                            SelectedShared<M> *shared) {
    int key = threadIdx.x % 16 * 2;
    float2 forced = *(const float2 *)&tile->forced[key], scores[M];
    float peaks[M];
    WEFT_UNROLL
    for (int m = 0; m < M; m++) {
        float2 dot = make_float2(0, 0);
        WEFT_UNROLL
        for (int quarter = 0; quarter < QUARTERS; quarter++) {
            float2 part = *(const float2 *)&shared->scores[quarter][16 * m + threadIdx.x / 16][key];
            dot.x += part.x, dot.y += part.y;
        }
        scores[m] = make_float2(forced.x == 0 ? dot.x * scale : forced.x, forced.y == 0 ? dot.y * scale : forced.y);
        peaks[m] = fmaxf(heads[m].peak, fmaxf(scores[m].x, scores[m].y));
    }
    WEFT_UNROLL
    for (int m = 0; m < M; m++) peaks[m] = warp_max<16>(peaks[m]);
    WEFT_UNROLL
    for (int m = 0; m < M; m++) {
        int head = 16 * m + threadIdx.x / 16;
        float keep = fast_exp2(heads[m].peak - peaks[m]);
        uint32_t pair = pack_bfloat2(fast_exp2(scores[m].x - peaks[m]), fast_exp2(scores[m].y - peaks[m]));
        *(uint32_t *)&shared->weights[head].values[key] = pair;
        if (key == 0) shared->factors[head] = keep;
        // The total is of the rounded weights, so that they still sum to one.
        heads[m].total = heads[m].total * keep + bfloat_first(pair) + bfloat_second(pair);
        heads[m].peak = peaks[m];
    }
}

// This warp's columns of each head's weighted sum, as mma accumulators.
template <int M>
struct WeightedSums {
    float at[M][WARP_VALUES / 8][4];
};

template <int M>
WEFT_DEVICE void scale_sums(WeightedSums<M> &sums, const float *factors) {
    WEFT_UNROLL
    for (int m = 0; m < M; m++) {
        float upper = factors[16 * m + lane_index() / 4], lower = factors[16 * m + 8 + lane_index() / 4];
        WEFT_UNROLL
        for (int i = 0; i < WARP_VALUES / 2; i++) sums.at[m][i / 4][i % 4] *= i % 4 < 2 ? upper : lower;
    }
}

template <int M>
WEFT_DEVICE void add_values(WeightedSums<M> &sums, const SelectedTile *tile, const SelectedShared<M> *shared) {
    int lane = lane_index(), line = threadIdx.x / 32 * WARP_VALUES;
    scale_sums(sums, shared->factors);
    WEFT_UNROLL
    for (int first = 0; first < SELECTED_TILE; first += 16) {
        uint4 a[M], b[WARP_VALUES / 16];
        WEFT_UNROLL
        for (int m = 0; m < M; m++)
            a[m] = load_matrices(&shared->weights[16 * m + lane % 16].values[first + lane / 16 * 8]);
        WEFT_UNROLL
        for (int n = 0; n < WARP_VALUES / 16; n++)
            b[n] = load_matrices_transposed(
                &tile->values[first + lane % 16][line + swizzled(lane, 16 * n + lane / 16 * 8)]);
        WEFT_UNROLL
        for (int i = 0; i < M * WARP_VALUES / 16; i++) {
            int m = i % M, n = i / M;
            mma_bfloat(sums.at[m][2 * n], a[m].x, a[m].y, a[m].z, a[m].w, b[n].x, b[n].y);
            mma_bfloat(sums.at[m][2 * n + 1], a[m].x, a[m].y, a[m].z, a[m].w, b[n].z, b[n].w);
        }
    }
}

// Writes `count` heads from number `first_head` of all rows' heads: finished, or as one split for the merge.
template <int M>
WEFT_DEVICE void write_heads(const SelectedParams &p, WeightedSums<M> &sums, const RunningSoftmax (&heads)[M],
                             int64_t first_head, int count, int split, SelectedShared<M> *shared) {
    __syncthreads();
    WEFT_UNROLL
    for (int m = 0; m < M; m++) {
        int head = 16 * m + threadIdx.x / 16;
        float total = warp_sum<16>(heads[m].total);
        if (threadIdx.x % 16 != 0) continue;
        shared->factors[head] = inverse_total(total);
        if (p.splits > 1 && head < count)
            p.split_states[(first_head + head) * p.splits + split] = make_float2(heads[m].peak, total);
    }
    __syncthreads();
    if (p.splits == 1) scale_sums(sums, shared->factors);
    // Each warp turns its columns round in the ring, so that it stores whole lines.
    int lane = lane_index(), column = threadIdx.x / 32 * WARP_VALUES;
    auto staged = (float (*)[SELECTED_VALUES + 8])(shared + 1);
    WEFT_UNROLL
    for (int i = 0; i < 2 * M; i++) {
        WEFT_UNROLL
        for (int n = 0; n < WARP_VALUES / 8; n++)
            *(float2 *)&staged[8 * i + lane / 4][column + 8 * n + lane % 4 * 2] =
                make_float2(sums.at[i / 2][n][i % 2 * 2], sums.at[i / 2][n][i % 2 * 2 + 1]);
    }
    __syncwarp();
    float *out = p.splits == 1 ? p.out : p.split_sums;
    column += lane % 16 * 4;
    WEFT_UNROLL
    for (int i = 0; i < 8 * M; i++) {
        int head = 2 * i + lane / 16;
        if (head < count && column < p.value_dim)
            *(float4 *)&out[((first_head + head) * p.splits + split) * p.value_dim + column] =
                *(const float4 *)&staged[head][column];
    }
}

// A block takes 16 M heads of one row through one split of its keys. Each key is fetched once, as K and as V.
template <int M>
static __global__ void __launch_bounds__(SPARSE_THREADS, 1) attend_selected(const SelectedParams p) {
    SelectedShared<M> *shared = (SelectedShared<M> *)shared_memory();
    SelectedTile *ring = (SelectedTile *)(shared + 1);
    int head = blockIdx.x % p.head_groups * 16 * M, count = min(16 * M, p.heads - head);
    int split = blockIdx.x / p.head_groups % p.splits;
    int64_t row = blockIdx.x / p.head_groups / p.splits, first_head = row * p.heads + head;
    int end = min(p.split_keys, p.k - split * p.split_keys), lead = (p.stages - 1) * SELECTED_TILE;
    const int32_t *selected = p.selected + row * p.k + split * p.split_keys;
    if (threadIdx.x == 0 && split == 0) prefetch_l2(p.q + first_head * p.dim, count * p.dim * 4);
    release_then_await(p.stamp);

    WindowShare entries = load_window(selected, 0, end);
    QueryShare<M> share;
    load_query_share(share, p.q + first_head * p.dim, count, p.dim);
    publish_window(shared->window, entries);
    WEFT_NO_UNROLL
    for (int i = 0; i < p.stages - 1; i++) fetch_selected_tile(ring + i, p, shared->window, i * SELECTED_TILE, end);
    SelectedQuery<M> query;
    exchange_query(query, share, ring + p.stages - 1);

    RunningSoftmax heads[M];
    WeightedSums<M> sums = {};
    bool copies_first = warp_index() < SPARSE_WARPS / 2;
    for (int first = 0, stage = 0, spare = p.stages - 1; first < end; first += SELECTED_TILE) {
        int ahead = first + lead;
        if (ahead % SELECTED_WINDOW == 0 && ahead < end)
            publish_window(shared->window, load_window(selected, ahead, end));
        ring_wait(p.stages);
        // Of the two warps that share a tensor core, one starts its copies while the other multiplies.
        if (copies_first) fetch_selected_tile(ring + spare, p, shared->window, ahead, end);
        score_quarter(query, ring + stage, shared);
        if (!copies_first) fetch_selected_tile(ring + spare, p, shared->window, ahead, end);
        __syncthreads();
        weigh_tile(heads, p.scale, ring + stage, shared);
        __syncthreads();
        add_values(sums, ring + stage, shared);
        spare = stage;
        stage = stage + 1 == p.stages ? 0 : stage + 1;
    }
    write_heads(p, sums, heads, first_head, count, split, shared);
}

constexpr int MERGE_SELECTED_THREADS = SELECTED_VALUES / 4;

// A block for each head of each row. Every warp works out the splits' shares, one in each lane.
template <int MOST_SPLITS>
static __global__ void __launch_bounds__(MERGE_SELECTED_THREADS) merge_selected(const SelectedParams p) {
    release_then_await(p.stamp);
    int lane = lane_index(), column = 4 * threadIdx.x;
    int64_t first = (int64_t)blockIdx.x * p.splits;
    float2 state = make_float2(-FLT_MAX, 0);
    if (lane < p.splits) state = p.split_states[first + lane];
    float4 parts[MOST_SPLITS];
    WEFT_UNROLL
    for (int i = 0; i < MOST_SPLITS; i++) {
        parts[i] = make_float4(0, 0, 0, 0);
        if (i < p.splits && column < p.value_dim)
            parts[i] = *(const float4 *)&p.split_sums[(first + i) * p.value_dim + column];
    }
    float share = fast_exp2(state.x - warp_max(state.x));
    share *= inverse_total(warp_sum(share * state.y));
    float4 sum = make_float4(0, 0, 0, 0);
    WEFT_UNROLL
    for (int i = 0; i < MOST_SPLITS; i++) sum = add4(sum, scale4(parts[i], __shfl_sync(ALL_LANES, share, i)));
    if (column < p.value_dim) *(float4 *)&p.out[(int64_t)blockIdx.x * p.value_dim + column] = sum;
}

// For every other shape: a warp takes one head through its keys one by one, and keeps the weighted sum in out.
static __global__ void __launch_bounds__(SPARSE_THREADS) attend_selected_plain(const SelectedParams p) {
    release_then_await(p.stamp);
    int lane = lane_index();
    int64_t count = (int64_t)p.rows * p.heads, stride = (int64_t)gridDim.x * SPARSE_WARPS;
    for (int64_t head = (int64_t)blockIdx.x * SPARSE_WARPS + threadIdx.x / 32; head < count; head += stride) {
        const float *q = p.q + head * p.dim;
        const int32_t *selected = p.selected + head / p.heads * p.k;
        float *out = p.out + head * p.value_dim;
        for (int i = lane; i < p.value_dim; i += 32) out[i] = 0;
        RunningSoftmax softmax;
        for (int entry = 0; entry < p.k; entry++) {
            float forced = forced_score(selected[entry], p.key_count), dot = 0;
            if (forced != 0) {
                softmax.total += fast_exp2(forced);
                continue;
            }
            const uint16_t *key = p.keys + (int64_t)selected[entry] * p.dim;
            for (int i = lane; i < p.dim; i += 32) dot += q[i] * bfloat_first(key[i]);
            float score = warp_sum(dot) * p.scale, peak = fmaxf(softmax.peak, score);
            float keep = fast_exp2(softmax.peak - peak), weight = fast_exp2(score - peak);
            for (int i = lane; i < p.value_dim; i += 32) out[i] = out[i] * keep + weight * bfloat_first(key[i]);
            softmax.peak = peak, softmax.total = softmax.total * keep + weight;
        }
        for (int i = lane; i < p.value_dim; i += 32) out[i] *= inverse_total(softmax.total);
    }
}

template <int M>
static void launch_attend_tiles(wrt_call *call, SelectedParams p) {
    p.head_groups = (int)wrt_ceil_div(p.heads, 16 * M);
    p.stages = ring_stages(call->context, sizeof(SelectedTile), sizeof(SelectedShared<M>));
    int64_t teams = (int64_t)p.rows * p.head_groups, heads = (int64_t)p.rows * p.heads;
    // Under four tiles, a split costs more to write and merge than it saves.
    int64_t splits = wrt_max(1, wrt_min(SELECTED_SPLITS, call->context->sms / teams));
    p.split_keys = (int)wrt_max(4 * (int64_t)SELECTED_TILE, wrt_round_up(wrt_ceil_div(p.k, splits), SELECTED_TILE));
    p.splits = (int)wrt_ceil_div(p.k, p.split_keys);
    if (p.splits > 1) {
        size_t sum_bytes = heads * p.splits * p.value_dim * sizeof(float);
        uint8_t *scratch = wrt_scratch(call, sum_bytes + heads * p.splits * sizeof(float2));
        if (!scratch) return;
        p.split_sums = (float *)scratch, p.split_states = (float2 *)(scratch + sum_bytes);
    }
    launch(call, "attend_selected", attend_selected<M>, dim3((unsigned)(teams * p.splits)), SPARSE_THREADS,
           sizeof(SelectedShared<M>) + p.stages * sizeof(SelectedTile), p);
    if (p.splits == 1) return;
    auto merge = p.splits <= 4    ? merge_selected<4>
                 : p.splits <= 16 ? merge_selected<16>
                                  : merge_selected<SELECTED_SPLITS>;
    launch(call, "merge_selected", merge, dim3((unsigned)heads), MERGE_SELECTED_THREADS, 0, p);
}

static inline void launch_attend_selected(wrt_call *call, const SelectedParams &p) {
    if (p.dim > SELECTED_DIM || p.value_dim > SELECTED_VALUES || p.dim % 8 != 0 || p.value_dim % 8 != 0) {
        auto grid = strided_grid(wrt_ceil_div((int64_t)p.rows * p.heads, SPARSE_WARPS));
        launch(call, "attend_selected_plain", attend_selected_plain, grid, SPARSE_THREADS, 0, p);
        return;
    }
    // Blocks of 32 heads halve the keys that pass through L2, but are worth it only if they can fill the card.
    int64_t wide_blocks = p.rows * wrt_ceil_div(p.heads, 32) * wrt_ceil_div(p.k, 4 * (int64_t)SELECTED_TILE);
    if (p.heads > 16 && wide_blocks >= call->context->sms)
        launch_attend_tiles<2>(call, p);
    else
        launch_attend_tiles<1>(call, p);
}
