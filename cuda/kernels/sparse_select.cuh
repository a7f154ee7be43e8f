// Exact top-k by radix selection.
//
// A score becomes a 32-bit rank, in which lower is better. One block for each row narrows down the rank of the k-th
// best with three histograms, and then writes out the better ones, and the first few that equal it, in order.
//
// A long row is filtered first, by many blocks: a sample suggests a bar that a little over 2k scores pass, and the
// selection reads only those. If too few pass, or too many to store, it reads the whole row, so the sample decides the
// speed and never the result. Every slot comes from a prefix sum, so the order of the threads changes nothing.
#pragma once

#include "sparse_keys.cuh"

constexpr int SELECT_WARPS = 32, SELECT_THREADS = 32 * SELECT_WARPS;
constexpr int SELECT_EACH = 8; // consecutive scores of one thread
constexpr int SELECT_TILE = SELECT_EACH * SELECT_THREADS;
constexpr int SELECT_BINS = 2 * SELECT_THREADS, BIN_WARPS = SELECT_BINS / SELECT_EACH / 32, SELECT_PASSES = 3;
constexpr int SELECT_CHUNKS = 32; // the most blocks that filter a row
// The sample holds 16 of the best k on average. The bar is the 32nd among the two best of each warp, which is about the
// 36th of the sample: too high for about one row of random scores in 10,000 at most.
constexpr int SAMPLED_OF_BEST = 16, BAR_PLACE = 32, SAMPLED_THAT_PASS = 36;
constexpr uint32_t NO_RANK = 0xffffffffu; // worse than any score's

struct Scan {
    int before, total;
};

// The entries that a row's block chooses from: what passed the filter, or else every score that the row sees.
struct Field {
    int filtered; // a bool would leave padding, which a copy out of shared memory reads unwritten
    int size, taken;
};

// What is known of the worst rank that is selected, and how many are wanted of the ranks that begin that way.
struct Cut {
    uint32_t rank;
    int wanted;
};

struct alignas(16) SelectShared {
    int counts[SELECT_PASSES][SELECT_BINS];
    int warp_sums[SELECT_WARPS];
    Scan warp_scans[SELECT_WARPS];
    uint2 samples[SELECT_WARPS];
    uint32_t bars[SELECT_WARPS];
    int chunk_starts[SELECT_CHUNKS];
    Field field;
    Cut cut;
};

struct SelectParams {
    uint64_t *stamp;
    int32_t *selected;
    const float *scores;
    const int32_t *positions;
    // The rank and column of what passed the filter, in order. NO_RANK pads each chunk to a multiple of SELECT_EACH.
    uint2 *passed;      // [row][chunk][capacity]
    int *passed_counts; // [row][chunk]
    int cols, k;
    int chunks, chunk_cols; // a row is filtered in chunks of whole tiles, or not at all if there are none
    int capacity, sample_stride;
};

// The last two digits share a bit, so that all three have one width.
WEFT_DEVICE int digit_shift(int pass) { return pass == 0 ? 21 : pass == 1 ? 10 : 0; }

WEFT_DEVICE uint32_t score_rank(uint32_t bits) {
    uint32_t size = bits & 0x7fffffffu;
    if (size > 0x7f800000u) return 0;
    return bits >> 31 ? 0x80000000u + size : 0x80000000u - size;
}

struct Eight {
    uint32_t at[SELECT_EACH];
};

WEFT_DEVICE Eight load_aligned_eight(const uint32_t *from) {
    uint4 a = *(const uint4 *)from, b = *(const uint4 *)(from + 4);
    return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
}

// Loads scores first to first + 7, with zeros from `end` on.
WEFT_DEVICE Eight load_scores(const float *scores, int first, int end) {
    const uint32_t *from = (const uint32_t *)scores + first;
    if (first + SELECT_EACH <= end && aligned16(from)) return load_aligned_eight(from);
    Eight eight;
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++) eight.at[i] = first + i < end ? from[i] : 0;
    return eight;
}

// The ranks of the first `count` scores, and NO_RANK for the rest.
WEFT_DEVICE Eight ranks_of(Eight scores, int count) {
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++) scores.at[i] = i < count ? score_rank(scores.at[i]) : NO_RANK;
    return scores;
}

WEFT_DEVICE Scan warp_scan(int value) {
    int running = value;
    WEFT_UNROLL
    for (int step = 1; step < 32; step *= 2) {
        int other = __shfl_up_sync(ALL_LANES, running, step);
        if (lane_index() >= step) running += other;
    }
    return {running - value, __shfl_sync(ALL_LANES, running, 31)};
}

// Sums `value` over the threads before this one, and over the whole block. With 32 warps on an SM an instruction that
// all of them run costs more than a barrier, so here and below few warps do what the rest can wait for.
WEFT_DEVICE Scan block_scan(int value, SelectShared *shared) {
    int warp = warp_index();
    Scan lanes = warp_scan(value);
    if (lane_index() == 0) shared->warp_sums[warp] = lanes.total;
    __syncthreads();
    if (warp == 0) shared->warp_scans[threadIdx.x] = warp_scan(shared->warp_sums[threadIdx.x]);
    __syncthreads();
    Scan warps = shared->warp_scans[warp];
    return {lanes.before + warps.before, warps.total};
}

// ---- The filter ----

// The best of this thread's samples. Neighbouring samples go to different warps, since good scores come in runs, and
// each lies anywhere in its stride, since they may also come at intervals.
WEFT_DEVICE uint32_t best_sample(const SelectParams &p, const float *scores, int seen) {
    uint32_t best = NO_RANK, stride = p.sample_stride;
    for (uint32_t i = lane_index() * SELECT_WARPS + threadIdx.x / 32; i * (uint64_t)stride < (uint64_t)p.cols;
         i += SELECT_THREADS) {
        uint32_t column = i * stride + (uint32_t)((uint64_t)(i * 0x9e3779b9u) * stride >> 32);
        // The load does not depend on the position, so that the two wait together.
        uint32_t rank = score_rank(__float_as_uint(scores[column < (uint32_t)p.cols ? column : 0]));
        if (column < (uint32_t)seen && rank < best) best = rank;
    }
    return best;
}

WEFT_DEVICE uint32_t warp_best(uint32_t rank) { return ~warp_max_bits(~rank); }

// The worst rank that passes. All the blocks of a row find the same.
WEFT_DEVICE uint32_t find_bar(uint32_t sample, SelectShared *shared) {
    uint32_t best = warp_best(sample), second = warp_best(sample == best ? NO_RANK : sample), bar = NO_RANK - 1;
    uint2 others = from_each_warp(make_uint2(best, second), shared->samples);
    auto place = [&](uint32_t rank) {
        return __popc(__ballot_sync(ALL_LANES, others.x <= rank)) + __popc(__ballot_sync(ALL_LANES, others.y <= rank));
    };
    if (place(second) >= BAR_PLACE && second < bar) bar = second;
    if (place(best) >= BAR_PLACE && best < bar) bar = best;
    return warp_best(from_each_warp(bar, shared->bars));
}

static __global__ void __launch_bounds__(SELECT_THREADS, 1) select_filter(const SelectParams p) {
    SelectShared *shared = (SelectShared *)shared_memory();
    int row = blockIdx.x / p.chunks, first = blockIdx.x % p.chunks * p.chunk_cols, own = threadIdx.x * SELECT_EACH;
    const float *scores = p.scores + (int64_t)row * p.cols;
    uint2 *passed = p.passed + (int64_t)blockIdx.x * p.capacity;
    release_then_await(p.stamp);

    int32_t position = p.positions[row];
    Eight next = load_scores(scores, first + own, p.cols);
    int seen = positions_seen(position, p.cols), count = 0;
    uint32_t bar = find_bar(best_sample(p, scores, seen), shared);
    for (int end = min(seen, first + p.chunk_cols); first < end; first += SELECT_TILE) {
        Eight ranks = ranks_of(next, end - first - own);
        if (first + SELECT_TILE < end) next = load_scores(scores, first + own + SELECT_TILE, end);
        int own_count = 0;
        WEFT_UNROLL
        for (int i = 0; i < SELECT_EACH; i++) own_count += ranks.at[i] <= bar;
        Scan scan = block_scan(own_count, shared);
        uint2 *to = passed + (count + scan.before);
        count += scan.total;
        if (count > p.capacity) break;
        WEFT_UNROLL
        for (int i = 0; i < SELECT_EACH; i++)
            if (ranks.at[i] <= bar) *to++ = make_uint2(ranks.at[i], first + own + i);
    }
    if (threadIdx.x == 0) p.passed_counts[blockIdx.x] = count;
    if (count < p.capacity && (int)threadIdx.x < (-count & (SELECT_EACH - 1)))
        passed[count + threadIdx.x] = make_uint2(NO_RANK, 0);
}

// ---- The selection ----

// A thread's entries of one tile.
struct Entries {
    Eight ranks, columns;
};

WEFT_DEVICE Field open_field(const SelectParams &p, SelectShared *shared) {
    if (warp_index() == 0) {
        int chunk = lane_index(),
            count = chunk < p.chunks ? p.passed_counts[(int64_t)blockIdx.x * p.chunks + chunk] : 0;
        int seen = positions_seen(p.positions[blockIdx.x], p.cols), taken = min(seen, p.k);
        Scan padded = warp_scan((count + SELECT_EACH - 1) & -SELECT_EACH);
        bool overflowed = __ballot_sync(ALL_LANES, count > p.capacity), enough = warp_sum(count) >= taken;
        shared->chunk_starts[chunk] = padded.before;
        bool filtered = enough && !overflowed;
        if (chunk == 0) shared->field = {filtered, filtered ? padded.total : seen, taken};
    }
    __syncthreads();
    return shared->field;
}

WEFT_DEVICE Entries load_entries(const SelectParams &p, Field field, int first, const SelectShared *shared) {
    int at = first + threadIdx.x * SELECT_EACH;
    Entries entries;
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++) entries.ranks.at[i] = NO_RANK, entries.columns.at[i] = at + i;
    if (at >= field.size) return entries;
    if (!field.filtered) {
        entries.ranks = ranks_of(load_scores(p.scores + (int64_t)blockIdx.x * p.cols, at, field.size), field.size - at);
        return entries;
    }
    int chunk = 0;
    WEFT_UNROLL
    for (int step = SELECT_CHUNKS / 2; step > 0; step /= 2)
        if (shared->chunk_starts[chunk + step] <= at) chunk += step;
    int64_t from = ((int64_t)blockIdx.x * p.chunks + chunk) * p.capacity + at - shared->chunk_starts[chunk];
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i += 2) {
        uint4 two = *(const uint4 *)(p.passed + from + i);
        entries.ranks.at[i] = two.x, entries.columns.at[i] = two.y;
        entries.ranks.at[i + 1] = two.z, entries.columns.at[i + 1] = two.w;
    }
    return entries;
}

// Counts, by their next digit, the ranks that begin as the cut does. NO_RANK comes last, so it does no harm.
WEFT_DEVICE void count_digits(const Eight &ranks, Cut cut, int pass, SelectShared *shared) {
    if (ranks.at[0] == NO_RANK) return;
    uint32_t known = pass == 0 ? 0 : ~0u << digit_shift(pass - 1);
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++)
        if ((ranks.at[i] & known) == cut.rank)
            atomicAdd(&shared->counts[pass][(ranks.at[i] >> digit_shift(pass)) % SELECT_BINS], 1);
}

// Adds to the cut the digit in whose bin the wanted ranks run out. If all that bin is wanted, the cut moves just past
// it and wants none, which ends the search.
WEFT_DEVICE Cut narrow(Cut cut, int pass, SelectShared *shared) {
    int warp = warp_index(), sum = 0, left = 0;
    const int *bins = shared->counts[pass] + (warp < BIN_WARPS ? threadIdx.x * SELECT_EACH : 0);
    Eight counts = {};
    __syncthreads();
    if (warp < BIN_WARPS) {
        counts = load_aligned_eight((const uint32_t *)bins);
        WEFT_UNROLL
        for (int i = 0; i < SELECT_EACH; i++) sum += (int)counts.at[i];
        Scan lanes = warp_scan(sum);
        left = cut.wanted - lanes.before;
        if (lane_index() == 0) shared->warp_sums[warp] = lanes.total;
    }
    __syncthreads();
    if (warp < BIN_WARPS) {
        WEFT_UNROLL
        for (int w = 0; w < BIN_WARPS; w++) {
            int warp_total = shared->warp_sums[w];
            left -= w < warp ? warp_total : 0;
        }
    }
    if (left > 0 && left <= sum) {
        int digit = 0;
        WEFT_UNROLL
        for (int i = 0; i < SELECT_EACH - 1; i++)
            if (digit == i && left > (int)counts.at[i]) left -= (int)counts.at[i], digit++;
        uint32_t step = 1u << digit_shift(pass), rank = cut.rank | (threadIdx.x * SELECT_EACH + digit) * step;
        shared->cut = left == bins[digit] ? Cut{rank + step, 0} : Cut{rank, left};
    }
    __syncthreads();
    return shared->cut;
}

// How many entries of the tiles so far are better than the cut, and equal to it.
struct Tally {
    int better, equal;
};

WEFT_DEVICE void write_selected(int32_t *selected, const Entries &entries, Cut cut, Tally &tally,
                                SelectShared *shared) {
    constexpr int EQUAL = 1 << 16; // a tile's two counts share one scan
    int sum = 0;
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++)
        sum += entries.ranks.at[i] == cut.rank ? EQUAL : entries.ranks.at[i] < cut.rank;
    Scan scan = block_scan(sum, shared);
    int ties_left = cut.wanted - tally.equal - scan.before / EQUAL;
    int32_t *to = selected + (tally.better + scan.before % EQUAL + cut.wanted - max(0, ties_left));
    tally.better += scan.total % EQUAL, tally.equal += scan.total / EQUAL;
    if (sum == 0) return;
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++) {
        uint32_t rank = entries.ranks.at[i];
        bool chosen = rank < cut.rank + (ties_left > 0);
        ties_left -= rank == cut.rank;
        if (chosen) *to++ = (int32_t)entries.columns.at[i];
    }
}

// A block for each row. The first tile, which is usually all, stays in registers.
static __global__ void __launch_bounds__(SELECT_THREADS, 1) select_row(const SelectParams p) {
    SelectShared *shared = (SelectShared *)shared_memory();
    int32_t *selected = p.selected + (int64_t)blockIdx.x * p.k;
    WEFT_UNROLL
    for (int i = 0; i < 2 * SELECT_PASSES; i++) shared->counts[i / 2][i % 2 * SELECT_THREADS + threadIdx.x] = 0;
    release_then_await(p.stamp);

    Field field = open_field(p, shared);
    Entries entries = load_entries(p, field, 0, shared);
    Cut cut = {0, field.taken};
    WEFT_NO_UNROLL
    for (int pass = 0; pass < SELECT_PASSES && cut.wanted > 0; pass++) {
        count_digits(entries.ranks, cut, pass, shared);
        WEFT_NO_UNROLL
        for (int first = SELECT_TILE; first < field.size; first += SELECT_TILE)
            count_digits(load_entries(p, field, first, shared).ranks, cut, pass, shared);
        cut = narrow(cut, pass, shared);
    }
    Tally tally = {0, 0};
    for (int first = 0; first < field.size; first += SELECT_TILE) {
        if (first > 0) entries = load_entries(p, field, first, shared);
        write_selected(selected, entries, cut, tally, shared);
    }
    WEFT_NO_UNROLL
    for (int slot = field.taken + threadIdx.x; slot < p.k; slot += SELECT_THREADS) selected[slot] = -1;
}

static inline void launch_select(wrt_call *call, SelectParams p, int64_t rows) {
    // A denser sample would cost more than it saves, since a tile is selected from at one price however full it is.
    constexpr int LEAST_STRIDE = 128;
    p.sample_stride = (int)wrt_max(LEAST_STRIDE, wrt_ceil_div(p.k, SAMPLED_OF_BEST));
    int64_t tiles = wrt_ceil_div(p.cols, SELECT_TILE), expected = (int64_t)SAMPLED_THAT_PASS * p.sample_stride;
    if (tiles > 1 && p.cols > expected) {
        int64_t chunks = wrt_max(1, wrt_min(SELECT_CHUNKS, call->context->sms / rows));
        p.chunk_cols = (int)wrt_ceil_div(tiles, chunks) * SELECT_TILE;
        p.chunks = (int)wrt_ceil_div(p.cols, p.chunk_cols);
        p.capacity = (int)wrt_min(p.chunk_cols, wrt_round_up(2 * expected, SELECT_EACH));
        int64_t blocks = rows * p.chunks, slots = blocks * p.capacity;
        p.passed = (uint2 *)wrt_scratch(call, slots * sizeof(uint2) + blocks * sizeof(int));
        if (!p.passed) return;
        p.passed_counts = (int *)(p.passed + slots);
        launch(call, "select_filter", select_filter, dim3((unsigned)blocks), SELECT_THREADS, sizeof(SelectShared), p);
    }
    launch(call, "select_row", select_row, dim3((unsigned)rows), SELECT_THREADS, sizeof(SelectShared), p);
}
