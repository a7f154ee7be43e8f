// Exact top-k by radix selection.
//
// A score becomes a 32-bit rank, in which lower is better. Three histograms of 11 bits each narrow down the rank of
// the k-th best, and a last pass writes out the better ones, and the first few that equal it, in order. Counts are
// integers and every output slot comes from a prefix sum, so the order of the threads changes nothing.
#pragma once

#include "sparse_keys.cuh"

constexpr int SELECT_EACH = 8; // consecutive scores, or bins, of one thread
constexpr int SELECT_TILE = SELECT_EACH * SPARSE_THREADS;
constexpr int SELECT_BINS = SELECT_TILE, SELECT_PASSES = 3;
constexpr int SELECT_CHUNKS = 64; // the most blocks that share a row

// What is known of the worst rank that is selected, and how many are wanted of the ranks that begin that way.
struct Cut {
    uint32_t rank;
    int wanted;
};

// The global scratch of a row that several blocks share.
struct alignas(16) SelectRow {
    int later_counts[SELECT_PASSES - 1][SELECT_BINS];
    Cut cuts[SELECT_PASSES]; // as each pass found it
};

// running[3 + d] and running[4 + d] count a chunk's ranks that are below, and at most, the cut whose last digit is d.
struct alignas(16) SelectChunk {
    int running[4 + SELECT_BINS];
};

struct alignas(16) SelectShared {
    int counts[SELECT_BINS];
    int warp_sums[SPARSE_WARPS];
    Cut cut;
};

struct SelectParams {
    uint64_t *stamp;
    int32_t *selected;
    const float *scores;
    const int32_t *positions;
    int *first_counts; // [row][bin], zero before the first pass and again after the last
    SelectRow *row_scratch;
    SelectChunk *chunk_scratch;
    int cols, k;
    int chunks, chunk_cols; // a row is cut into chunks of whole tiles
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

// Loads values first to first + 7, with zeros from `end` on.
WEFT_DEVICE Eight load_eight(const void *values, int first, int end) {
    const uint32_t *from = (const uint32_t *)values + first;
    if (first + SELECT_EACH <= end && (uintptr_t)from % 16 == 0) {
        uint4 a = *(const uint4 *)from, b = *(const uint4 *)(from + 4);
        return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
    }
    Eight eight;
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++) eight.at[i] = first + i < end ? from[i] : 0;
    return eight;
}

WEFT_DEVICE Eight own_bins(const int *counts) { return load_eight(counts, threadIdx.x * SELECT_EACH, SELECT_BINS); }

WEFT_DEVICE void clear_bins(int *counts) {
    for (int bin = 4 * threadIdx.x; bin < SELECT_BINS; bin += 4 * SPARSE_THREADS)
        *(int4 *)&counts[bin] = make_int4(0, 0, 0, 0);
}

WEFT_DEVICE int sum_of(const Eight &bins) {
    int sum = 0;
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++) sum += (int)bins.at[i];
    return sum;
}

struct Scan {
    int before, total;
};

// Sums `value` over the threads before this one, and over the whole block.
WEFT_DEVICE Scan block_scan(int value, SelectShared *shared) {
    int lane = lane_index(), warp = threadIdx.x / 32, running = value;
    WEFT_UNROLL
    for (int step = 1; step < 32; step *= 2) {
        int other = __shfl_up_sync(ALL_LANES, running, step);
        if (lane >= step) running += other;
    }
    if (lane == 31) shared->warp_sums[warp] = running;
    __syncthreads();
    Scan scan = {running - value, 0};
    WEFT_UNROLL
    for (int w = 0; w < SPARSE_WARPS; w++) {
        int sum = shared->warp_sums[w];
        scan.total += sum;
        if (w < warp) scan.before += sum;
    }
    __syncthreads();
    return scan;
}

// The columns of one row that a block goes through.
struct Chunk {
    const float *scores;
    int32_t *selected;
    int row, index;
    int first, end; // end stops at the row's position
    int taken;      // by the whole row
    Eight opening;  // this thread's scores of the first tile
};

// The first tile is loaded whatever the position, so that the two loads wait together.
WEFT_DEVICE Chunk open_chunk(const SelectParams &p) {
    Chunk c;
    c.row = blockIdx.x / p.chunks, c.index = blockIdx.x % p.chunks, c.first = c.index * p.chunk_cols;
    c.scores = p.scores + (int64_t)c.row * p.cols, c.selected = p.selected + (int64_t)c.row * p.k;
    int32_t position = p.positions[c.row];
    c.opening = load_eight(c.scores, c.first + threadIdx.x * SELECT_EACH, p.cols);
    int seen = positions_seen(position, p.cols);
    c.end = min(seen, c.first + p.chunk_cols), c.taken = min(seen, p.k);
    return c;
}

// Every thread calls visit(column, scores) once for each tile, while the next one loads.
template <class Visit>
WEFT_DEVICE void for_each_tile(const Chunk &c, Visit visit) {
    Eight scores = c.opening;
    for (int first = c.first; first < c.end; first += SELECT_TILE) {
        int column = first + threadIdx.x * SELECT_EACH;
        Eight next = load_eight(c.scores, column + SELECT_TILE, c.end);
        visit(column, scores);
        scores = next;
    }
}

// Counts, by their next digit, the ranks that begin as the cut does. Returns how many better ones this thread saw.
WEFT_DEVICE int count_digits(const Chunk &c, Cut cut, int pass, SelectShared *shared) {
    clear_bins(shared->counts);
    __syncthreads();
    uint32_t known = pass == 0 ? 0 : ~0u << digit_shift(pass - 1);
    int better = 0, shift = digit_shift(pass);
    for_each_tile(c, [&](int column, const Eight &scores) {
        WEFT_UNROLL
        for (int i = 0; i < SELECT_EACH; i++) {
            uint32_t rank = score_rank(scores.at[i]);
            bool seen = column + i < c.end;
            better += seen && rank < cut.rank;
            if (seen && (rank & known) == cut.rank) atomicAdd(&shared->counts[(rank >> shift) % SELECT_BINS], 1);
        }
    });
    __syncthreads();
    return better;
}

// Adds to the cut the digit in whose bin the wanted ranks run out.
WEFT_DEVICE Cut narrow(Cut cut, const Eight &bins, int pass, SelectShared *shared) {
    int sum = sum_of(bins), left = cut.wanted - block_scan(sum, shared).before;
    if ((left > 0 || threadIdx.x == 0) && left <= sum) {
        uint32_t digit = threadIdx.x * SELECT_EACH;
        bool found = false;
        WEFT_UNROLL
        for (int i = 0; i < SELECT_EACH; i++) {
            found |= left <= (int)bins.at[i];
            if (!found) left -= (int)bins.at[i], digit++;
        }
        shared->cut = {cut.rank | digit << digit_shift(pass), left};
    }
    __syncthreads();
    return shared->cut;
}

// Writes the chunk's part of the selection, given how many ranks before it are better than the cut and equal to it.
WEFT_DEVICE void write_selected(const SelectParams &p, const Chunk &c, Cut cut, int better, int equal,
                                SelectShared *shared) {
    constexpr int EQUAL = 1 << 16; // a tile's two counts share one scan
    for_each_tile(c, [&](int column, const Eight &scores) {
        int marks[SELECT_EACH], sum = 0;
        WEFT_UNROLL
        for (int i = 0; i < SELECT_EACH; i++) {
            uint32_t rank = score_rank(scores.at[i]);
            marks[i] = column + i >= c.end || rank > cut.rank ? 0 : rank == cut.rank ? EQUAL : 1;
            sum += marks[i];
        }
        Scan scan = block_scan(sum, shared);
        int ties_left = cut.wanted - equal - scan.before / EQUAL;
        int slot = better + scan.before % EQUAL + cut.wanted - max(0, ties_left);
        WEFT_UNROLL
        for (int i = 0; i < SELECT_EACH; i++)
            if (marks[i] == 1 || (marks[i] == EQUAL && ties_left-- > 0)) c.selected[slot++] = column + i;
        better += scan.total % EQUAL, equal += scan.total / EQUAL;
    });
    for (int slot = c.taken + c.index * SPARSE_THREADS + threadIdx.x; slot < p.k; slot += p.chunks * SPARSE_THREADS)
        c.selected[slot] = -1;
}

// ---- A block for each row ----

static __global__ void __launch_bounds__(SPARSE_THREADS) select_row(const SelectParams p) {
    SelectShared *shared = (SelectShared *)shared_memory();
    release_then_await(p.stamp);
    Chunk c = open_chunk(p);
    Cut cut = {0, c.taken};
    for (int pass = 0; pass < SELECT_PASSES; pass++) {
        count_digits(c, cut, pass, shared);
        cut = narrow(cut, own_bins(shared->counts), pass, shared);
    }
    write_selected(p, c, cut, 0, 0, shared);
}

// ---- Several blocks for each row, and a kernel for each pass ----

WEFT_DEVICE int *row_counts(const SelectParams &p, int row, int pass) {
    return pass == 0 ? p.first_counts + row * SELECT_BINS : p.row_scratch[row].later_counts[pass - 1];
}

static __global__ void __launch_bounds__(SPARSE_THREADS) select_clear(const SelectParams p) {
    release_then_await(p.stamp);
    clear_bins(row_counts(p, blockIdx.x, 0));
}

// Opens the block's chunk, and works out the cut from the passes before this one.
template <int PASS>
WEFT_DEVICE Cut resume_select(const SelectParams &p, Chunk &c, SelectShared *shared) {
    if constexpr (PASS == 0) {
        c = open_chunk(p);
        return {0, c.taken};
    } else {
        int row = blockIdx.x / p.chunks;
        Cut cut = p.row_scratch[row].cuts[PASS - 1];
        Eight bins = own_bins(row_counts(p, row, PASS - 1));
        c = open_chunk(p);
        return narrow(cut, bins, PASS - 1, shared);
    }
}

WEFT_DEVICE void save_running_counts(SelectChunk *chunk, int better, SelectShared *shared) {
    Eight bins = own_bins(shared->counts);
    better = block_scan(better, shared).total;
    bins.at[0] += better + block_scan(sum_of(bins), shared).before;
    WEFT_UNROLL
    for (int i = 1; i < SELECT_EACH; i++) bins.at[i] += bins.at[i - 1];
    uint4 *to = (uint4 *)&chunk->running[4 + threadIdx.x * SELECT_EACH];
    to[0] = make_uint4(bins.at[0], bins.at[1], bins.at[2], bins.at[3]);
    to[1] = make_uint4(bins.at[4], bins.at[5], bins.at[6], bins.at[7]);
    if (threadIdx.x == 0) chunk->running[3] = better;
}

template <int PASS>
static __global__ void __launch_bounds__(SPARSE_THREADS) select_count(const SelectParams p) {
    SelectShared *shared = (SelectShared *)shared_memory();
    release_then_await(p.stamp);
    Chunk c;
    Cut cut = resume_select<PASS>(p, c, shared);
    if (c.index == 0) {
        if (threadIdx.x == 0) p.row_scratch[c.row].cuts[PASS] = cut;
        clear_bins(row_counts(p, c.row, (PASS + 1) % SELECT_PASSES));
    }
    int better = count_digits(c, cut, PASS, shared);
    // Neighbouring lanes take neighbouring bins, because L2 does the atomics of one sector at once.
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++) {
        int bin = i * SPARSE_THREADS + threadIdx.x, count = shared->counts[bin];
        if (count) atomicAdd(row_counts(p, c.row, PASS) + bin, count);
    }
    if (PASS == SELECT_PASSES - 1) save_running_counts(p.chunk_scratch + blockIdx.x, better, shared);
}

static __global__ void __launch_bounds__(SPARSE_THREADS) select_write(const SelectParams p) {
    SelectShared *shared = (SelectShared *)shared_memory();
    release_then_await(p.stamp);
    Chunk c;
    Cut cut = resume_select<SELECT_PASSES>(p, c, shared);
    int better = 0, equal = 0;
    if ((int)threadIdx.x < c.index) {
        const int *running = p.chunk_scratch[blockIdx.x - 1 - threadIdx.x].running + cut.rank % SELECT_BINS;
        better = running[3], equal = running[4] - better;
    }
    better = block_scan(better, shared).total, equal = block_scan(equal, shared).total;
    write_selected(p, c, cut, better, equal, shared);
}

static inline void launch_select(wrt_call *call, SelectParams p, int64_t rows) {
    constexpr int FEW_TILES = 4; // one block goes through these sooner than four kernels can start
    int64_t tiles = wrt_ceil_div(p.cols, SELECT_TILE);
    int64_t chunks =
        tiles <= FEW_TILES ? 1 : wrt_max(1, wrt_min(SELECT_CHUNKS, 4 * (int64_t)call->context->sms / rows));
    p.chunk_cols = (int)wrt_ceil_div(tiles, chunks) * SELECT_TILE;
    p.chunks = (int)wrt_ceil_div(p.cols, p.chunk_cols);
    auto run = [&](const char *name, void (*kernel)(SelectParams), int64_t blocks) {
        launch(call, name, kernel, dim3((unsigned)blocks), SPARSE_THREADS, sizeof(SelectShared), p);
    };
    if (p.chunks == 1) {
        run("select_row", select_row, rows);
        return;
    }
    size_t row_bytes = rows * sizeof(SelectRow), chunk_bytes = rows * p.chunks * sizeof(SelectChunk);
    uint8_t *scratch = wrt_scratch(call, row_bytes + chunk_bytes + rows * SELECT_BINS * sizeof(int));
    if (!scratch) return;
    p.row_scratch = (SelectRow *)scratch, p.chunk_scratch = (SelectChunk *)(scratch + row_bytes);
    // The device's counters are zero already, which saves a decode step one kernel.
    p.first_counts = (int *)call->context->counters.data;
    if (rows * SELECT_BINS > WRT_COUNTERS) {
        p.first_counts = (int *)(scratch + row_bytes + chunk_bytes);
        run("select_clear", select_clear, rows);
    }
    run("select_count", select_count<0>, rows * p.chunks);
    run("select_count", select_count<1>, rows * p.chunks);
    run("select_count", select_count<2>, rows * p.chunks);
    run("select_write", select_write, rows * p.chunks);
}
