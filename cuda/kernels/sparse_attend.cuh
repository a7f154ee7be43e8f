// Attention over selected keys that all heads share, and whose first values are also V.
#pragma once

#include "sparse_keys.cuh"

// The tensor-core kernel takes keys of up to SELECTED_DIM values, of which up to SELECTED_VALUES are V.
constexpr int SELECTED_DIM = 576, SELECTED_VALUES = 512;
constexpr int SELECTED_TILE = 32;   // keys
constexpr int SELECTED_SPLITS = 32; // the most blocks that share the keys of one head
// For the scores, the warps split a tile into two halves of its keys and four quarters of their values.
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

struct SelectedTile {
    TileRow<SELECTED_DIM> rows[SELECTED_TILE];
    float forced[SELECTED_TILE]; // a score that replaces the key's own, unless 0
};

// M is the number of mma tiles of 16 heads in a block. The ring of key tiles follows this.
template <int M>
struct alignas(16) SelectedShared {
    float scores[QUARTERS][16 * M][SELECTED_TILE + 8];
    TileRow<SELECTED_TILE> weights[16 * M];
    float factors[16 * M];
};

// An entry of -1 gets no weight, and one that an op left out of range makes the row NaN.
WEFT_DEVICE float forced_score(int32_t position, int key_count) {
    return position == -1 ? -INFINITY : positions_seen(position, key_count) ? 0 : NAN;
}

// With no key at all, a head's output is zero.
WEFT_DEVICE float inverse_total(float total) { return total == 0 ? 0 : 1 / total; }

// Eight threads fetch each key of the tile at entry `first`. This is the position of this thread's.
WEFT_DEVICE int32_t own_position(const int32_t *selected, int first, int end) {
    int entry = first + threadIdx.x / 8;
    return entry < end ? selected[entry] : -1;
}

WEFT_DEVICE void fetch_selected_tile(SelectedTile *tile, const SelectedParams &p, int32_t position, bool wanted) {
    if (wanted) {
        int slot = threadIdx.x / 8;
        float forced = forced_score(position, p.key_count);
        if (threadIdx.x % 8 == 0) tile->forced[slot] = forced;
        const uint16_t *key = p.keys + (forced == 0 ? (int64_t)position * p.dim : 0);
        WEFT_UNROLL
        for (int i = 0; i < SELECTED_DIM; i += 64) {
            int column = i + threadIdx.x % 8 * 8;
            bool valid = forced == 0 && column < p.dim;
            copy_async(&tile->rows[slot].values[column], key + (valid ? column : 0), valid);
        }
    }
    copy_commit();
}

// This warp's quarter of each head, as mma A operands.
template <int M>
struct SelectedQuery {
    uint4 q[M][QUARTER_DIM / 16];
};

template <int M>
WEFT_DEVICE void load_selected_query(SelectedQuery<M> &query, const float *q, int heads, int dim,
                                     SelectedTile *staging) {
    int lane = lane_index(), quarter = threadIdx.x / 32 % QUARTERS;
    stage_heads<16 * M>(staging->rows, dim, [&](int head) { return head < heads ? q + head * dim : nullptr; });
    __syncthreads();
    WEFT_UNROLL
    for (int m = 0; m < M; m++) {
        const uint16_t *from = &staging->rows[16 * m + lane % 16].values[quarter * QUARTER_DIM + lane / 16 * 8];
        WEFT_UNROLL
        for (int k = 0; k < QUARTER_DIM / 16; k++) query.q[m][k] = load_matrices(from + 16 * k);
    }
}

template <int M>
WEFT_DEVICE void score_quarter(const SelectedQuery<M> &query, const SelectedTile *tile, SelectedShared<M> *shared) {
    int lane = lane_index(), warp = threadIdx.x / 32, quarter = warp % QUARTERS, first = warp / QUARTERS * 16;
    const uint16_t *from =
        &tile->rows[first + lane / 16 * 8 + lane % 8].values[quarter * QUARTER_DIM + lane / 8 % 2 * 8];
    uint4 keys[QUARTER_DIM / 16];
    WEFT_UNROLL
    for (int k = 0; k < QUARTER_DIM / 16; k++) keys[k] = load_matrices(from + 16 * k);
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
    int lane = lane_index(), column = threadIdx.x / 32 * WARP_VALUES + lane / 16 * 8;
    scale_sums(sums, shared->factors);
    WEFT_UNROLL
    for (int first = 0; first < SELECTED_TILE; first += 16) {
        uint4 a[M], b[WARP_VALUES / 16];
        WEFT_UNROLL
        for (int m = 0; m < M; m++)
            a[m] = load_matrices(&shared->weights[16 * m + lane % 16].values[first + lane / 16 * 8]);
        WEFT_UNROLL
        for (int n = 0; n < WARP_VALUES / 16; n++)
            b[n] = load_matrices_transposed(&tile->rows[first + lane % 16].values[column + 16 * n]);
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
    float *out = p.splits == 1 ? p.out : p.split_sums;
    int lane = lane_index(), column = threadIdx.x / 32 * WARP_VALUES + lane % 4 * 2;
    WEFT_UNROLL
    for (int i = 0; i < 2 * M; i++) {
        int head = 8 * i + lane / 4;
        float *to = out + ((first_head + head) * p.splits + split) * p.value_dim + column;
        WEFT_UNROLL
        for (int n = 0; n < WARP_VALUES / 8; n++)
            if (head < count && column + 8 * n < p.value_dim)
                *(float2 *)(to + 8 * n) = make_float2(sums.at[i / 2][n][i % 2 * 2], sums.at[i / 2][n][i % 2 * 2 + 1]);
    }
}

// A block takes 16 M heads of one row through one split of its keys. Each key is fetched once, as K and as V.
template <int M>
static __global__ void __launch_bounds__(SPARSE_THREADS) attend_selected(const SelectedParams p) {
    SelectedShared<M> *shared = (SelectedShared<M> *)shared_memory();
    SelectedTile *ring = (SelectedTile *)(shared + 1);
    int head = blockIdx.x % p.head_groups * 16 * M, count = min(16 * M, p.heads - head);
    int split = blockIdx.x / p.head_groups % p.splits;
    int64_t row = blockIdx.x / p.head_groups / p.splits, first_head = row * p.heads + head;
    int first = split * p.split_keys, end = min(p.k, first + p.split_keys), lead = (p.stages - 1) * SELECTED_TILE;
    const int32_t *selected = p.selected + row * p.k;
    release_then_await(p.stamp);

    int32_t opening[DEEP_RING - 1], upcoming = own_position(selected, first + lead, end);
    WEFT_UNROLL
    for (int i = 0; i < DEEP_RING - 1; i++) opening[i] = own_position(selected, first + i * SELECTED_TILE, end);
    WEFT_UNROLL
    for (int i = 0; i < DEEP_RING - 1; i++)
        if (i < p.stages - 1) fetch_selected_tile(ring + i, p, opening[i], first + i * SELECTED_TILE < end);
    SelectedQuery<M> query;
    load_selected_query(query, p.q + first_head * p.dim, count, p.dim, ring + p.stages - 1);

    RunningSoftmax heads[M];
    WeightedSums<M> sums = {};
    for (int stage = 0, spare = p.stages - 1; first < end; first += SELECTED_TILE) {
        ring_wait(p.stages);
        fetch_selected_tile(ring + spare, p, upcoming, first + lead < end);
        upcoming = own_position(selected, first + lead + SELECTED_TILE, end);
        score_quarter(query, ring + stage, shared);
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
    // Under two tiles, a split would write more than it reads.
    int64_t splits = wrt_max(1, wrt_min(SELECTED_SPLITS, call->context->sms / teams));
    p.split_keys = (int)wrt_max(2 * (int64_t)SELECTED_TILE, wrt_round_up(wrt_ceil_div(p.k, splits), SELECTED_TILE));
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
    auto merge = p.splits <= 4 ? merge_selected<4> : merge_selected<SELECTED_SPLITS>;
    launch(call, "merge_selected", merge, dim3((unsigned)heads), MERGE_SELECTED_THREADS, 0, p);
}

static inline void launch_attend_selected(wrt_call *call, const SelectedParams &p) {
    if (p.dim > SELECTED_DIM || p.value_dim > SELECTED_VALUES || p.dim % 8 != 0 || p.value_dim % 8 != 0) {
        dim3 grid = strided_grid(wrt_ceil_div((int64_t)p.rows * p.heads, SPARSE_WARPS));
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
