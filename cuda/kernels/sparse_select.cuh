// Exact top-k by radix selection.
//
// clang-format off
//   select_filter   Only for a long row. A block takes one chunk of it, and copies out the scores that pass the bar.
//   select_row      A block takes one row. With three histograms it finds the cut. Then it writes out, in the order of
//                   their columns, the candidates that are better than that, and the first few that equal it.
//
//   | chunk 0                     | chunk 1                     | ...
//   | tile         | tile         | tile         | tile         |       a thread takes 8 consecutive scores of a tile
//
//   rank         a score as a 32-bit integer, in which lower is better
//   bar          the worst rank that passes the filter. A sample of the row suggests one that a little over 2k pass.
//   candidates   what select_row chooses from: the scores that passed, or else all that the row sees
//   cut          the rank of the k-th best
// clang-format on
//
// If too few scores pass, or too many to store, select_row reads the whole row. So the sample decides the speed and
// never the result. Every place that is written to comes from a prefix sum, so the order of the threads changes
// nothing.
#pragma once

#include "sparse_keys.cuh"

constexpr int SELECT_PASSES = 3;
constexpr int SELECT_BINS = 2 * SELECT_THREADS;           // for a digit of 11 bits
constexpr int BIN_WARPS = SELECT_BINS / SELECT_EACH / 32; // that read a histogram
constexpr uint32_t NO_RANK = 0xffffffffu;                 // worse than any score's

// The sum of a value over the threads before this one, and over all.
struct Scan {
    int before;
    int total;
};

struct Candidates {
    int filtered; // a bool would leave padding, which a copy out of shared memory reads unwritten
    int count;    // with the padding of each chunk, if filtered
    int to_select;
};

// The digits of the cut that are known so far, and how many are wanted of the ranks that begin with them.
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
    int chunk_starts[SELECT_MAX_CHUNKS]; // among the candidates
    Candidates candidates;
    Cut cut;
};

struct SelectParams {
    uint64_t *stamp;
    int32_t *selected;        // [row][k]
    const float *scores;      // [row][cols]
    const int32_t *positions; // [row]
    // The rank and column of what passed the filter, in order. NO_RANK pads each chunk to a multiple of SELECT_EACH.
    uint2 *passed;      // [row][chunk][capacity]
    int *passed_counts; // [row][chunk]
    int cols, k;
    SelectPlan filter;
};

// ---- Ranks and scans ----

// NaN is the best of all, and -0 equals 0.
WEFT_DEVICE uint32_t score_rank(uint32_t bits) {
    constexpr uint32_t INFINITY_BITS = 0x7f800000u;
    constexpr uint32_t RANK_OF_ZERO = 0x80000000u;
    uint32_t magnitude = bits & 0x7fffffffu;
    if (magnitude > INFINITY_BITS) return 0;
    bool negative = bits >> 31;
    return negative ? RANK_OF_ZERO + magnitude : RANK_OF_ZERO - magnitude;
}

// A thread's part of a tile, or of a histogram.
struct Eight {
    uint32_t at[SELECT_EACH];
};

WEFT_DEVICE Eight load_aligned_eight(const uint32_t *from) {
    Eight eight;
    unpack4(eight.at, *(const uint4 *)from);
    unpack4(eight.at + 4, *(const uint4 *)(from + 4));
    return eight;
}

// Loads the bits of scores first to first + 7, with zeros from `end` on.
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
    Eight ranks;
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++) ranks.at[i] = i < count ? score_rank(scores.at[i]) : NO_RANK;
    return ranks;
}

// How many NO_RANK follow a chunk's `count` scores that passed.
WEFT_DEVICE int chunk_padding(int count) { return -count & (SELECT_EACH - 1); }

WEFT_DEVICE Scan warp_scan(int value) {
    int running = warp_prefix(value);
    Scan scan;
    scan.before = running - value;
    scan.total = __shfl_sync(ALL_LANES, running, 31);
    return scan;
}

// With 32 warps on an SM, an instruction that all of them run costs more than a barrier. So here and below, a few warps
// work out what all need, while the others wait.
WEFT_DEVICE Scan block_scan(int value, SelectShared *shared) {
    int warp = warp_index();
    Scan lanes = warp_scan(value);
    if (lane_index() == 0) shared->warp_sums[warp] = lanes.total;
    __syncthreads();
    if (warp == 0) shared->warp_scans[threadIdx.x] = warp_scan(shared->warp_sums[threadIdx.x]);
    __syncthreads();
    Scan scan = shared->warp_scans[warp];
    scan.before += lanes.before;
    return scan;
}

// ---- The filter ----

// The best of this thread's samples. Good scores come in runs, so neighbouring samples go to different warps. They may
// also come at intervals, so a hash says where in its stride each sample lies.
WEFT_DEVICE uint32_t best_sample(const SelectParams &p, const float *scores, int seen) {
    constexpr uint32_t GOLDEN_RATIO = 0x9e3779b9u; // its fraction, times 2^32
    uint32_t stride = p.filter.sample_stride;
    uint32_t first = lane_index() * SELECT_WARPS + threadIdx.x / 32;
    uint32_t best = NO_RANK;
    for (uint32_t i = first; i * (uint64_t)stride < (uint64_t)p.cols; i += SELECT_THREADS) {
        uint32_t hash = i * GOLDEN_RATIO;
        uint32_t col = i * stride + (uint32_t)((uint64_t)hash * stride >> 32);
        // The load does not depend on `seen`, so it need not wait for the load of the row's position.
        uint32_t rank = score_rank(__float_as_uint(scores[col < (uint32_t)p.cols ? col : 0]));
        if (col < (uint32_t)seen && rank < best) best = rank;
    }
    return best;
}

WEFT_DEVICE uint32_t warp_best(uint32_t rank) { return ~warp_max_bits(~rank); }

// How many of a warp's 64 ranks, two in each lane, are at least as good as `rank`.
WEFT_DEVICE int place_among(uint2 ranks, uint32_t rank) {
    return __popc(__ballot_sync(ALL_LANES, ranks.x <= rank)) + __popc(__ballot_sync(ALL_LANES, ranks.y <= rank));
}

// Each warp puts up its two best samples, and the one in BAR_PLACE becomes the bar. All the blocks of a row find the
// same.
WEFT_DEVICE uint32_t find_bar(uint32_t sample, SelectShared *shared) {
    uint32_t best = warp_best(sample);
    uint32_t second = warp_best(sample == best ? NO_RANK : sample);
    uint2 of_warps = from_each_warp(make_uint2(best, second), shared->samples);
    uint32_t bar = NO_RANK - 1; // every score passes this
    if (place_among(of_warps, second) >= BAR_PLACE && second < bar) bar = second;
    if (place_among(of_warps, best) >= BAR_PLACE && best < bar) bar = best;
    return warp_best(from_each_warp(bar, shared->bars));
}

static __global__ void __launch_bounds__(SELECT_THREADS, 1) select_filter(const SelectParams p) {
    SelectShared *shared = (SelectShared *)shared_memory();
    int row = blockIdx.x / p.filter.chunks;
    int first = blockIdx.x % p.filter.chunks * p.filter.chunk_cols; // the first column of the tile at hand
    int own = threadIdx.x * SELECT_EACH;                            // this thread's first, within a tile
    const float *scores = p.scores + (int64_t)row * p.cols;
    uint2 *passed = p.passed + (int64_t)blockIdx.x * p.filter.capacity;
    release_then_await(p.stamp);

    // Each tile is loaded a turn ahead.
    int32_t position = p.positions[row];
    Eight next = load_scores(scores, first + own, p.cols);
    int seen = positions_seen(position, p.cols);
    uint32_t bar = find_bar(best_sample(p, scores, seen), shared);
    int end = min(seen, first + p.filter.chunk_cols);
    int count = 0;
    for (; first < end; first += SELECT_TILE) {
        Eight ranks = ranks_of(next, end - first - own);
        if (first + SELECT_TILE < end) next = load_scores(scores, first + own + SELECT_TILE, end);
        int own_count = 0;
        WEFT_UNROLL
        for (int i = 0; i < SELECT_EACH; i++) own_count += ranks.at[i] <= bar;
        Scan scan = block_scan(own_count, shared);
        uint2 *to = passed + (count + scan.before);
        count += scan.total;
        if (count > p.filter.capacity) break;
        WEFT_UNROLL
        for (int i = 0; i < SELECT_EACH; i++) {
            if (ranks.at[i] <= bar) {
                *to = make_uint2(ranks.at[i], first + own + i);
                to++;
            }
        }
    }
    if (threadIdx.x == 0) p.passed_counts[blockIdx.x] = count;
    if (count < p.filter.capacity && (int)threadIdx.x < chunk_padding(count))
        passed[count + threadIdx.x] = make_uint2(NO_RANK, 0);
}

// ---- The selection ----

// The first warp decides whether what passed the filter will do, with a lane for each chunk.
WEFT_DEVICE Candidates find_candidates(const SelectParams &p, SelectShared *shared) {
    if (warp_index() == 0) {
        int chunk = lane_index();
        int count = chunk < p.filter.chunks ? p.passed_counts[(int64_t)blockIdx.x * p.filter.chunks + chunk] : 0;
        int seen = positions_seen(p.positions[blockIdx.x], p.cols);
        int to_select = min(seen, p.k);
        Scan padded = warp_scan(count + chunk_padding(count));
        bool overflowed = __ballot_sync(ALL_LANES, count > p.filter.capacity);
        bool enough = warp_sum(count) >= to_select;
        bool filtered = enough && !overflowed;
        shared->chunk_starts[chunk] = padded.before;
        if (chunk == 0) {
            shared->candidates.filtered = filtered;
            shared->candidates.count = filtered ? padded.total : seen;
            shared->candidates.to_select = to_select;
        }
    }
    __syncthreads();
    return shared->candidates;
}

// A thread's candidates in one tile. Past the last they have NO_RANK.
struct OwnCandidates {
    Eight ranks;
    Eight cols;
};

// The chunk that candidate `at` came from, by binary search.
WEFT_DEVICE int chunk_of(int at, const SelectShared *shared) {
    int chunk = 0;
    WEFT_UNROLL
    for (int step = SELECT_MAX_CHUNKS / 2; step > 0; step /= 2)
        if (shared->chunk_starts[chunk + step] <= at) chunk += step;
    return chunk;
}

// Loads the tile that starts at candidate `first`.
WEFT_DEVICE OwnCandidates load_candidates(const SelectParams &p, Candidates candidates, int first,
                                          const SelectShared *shared) {
    int at = first + threadIdx.x * SELECT_EACH;
    OwnCandidates own;
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++) {
        own.ranks.at[i] = NO_RANK;
        own.cols.at[i] = at + i;
    }
    if (at >= candidates.count) return own;
    if (!candidates.filtered) {
        Eight scores = load_scores(p.scores + (int64_t)blockIdx.x * p.cols, at, candidates.count);
        own.ranks = ranks_of(scores, candidates.count - at);
        return own;
    }
    int chunk = chunk_of(at, shared);
    int64_t chunk_start = ((int64_t)blockIdx.x * p.filter.chunks + chunk) * p.filter.capacity;
    const uint2 *from = p.passed + (chunk_start + at - shared->chunk_starts[chunk]);
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i += 2) {
        uint4 two = *(const uint4 *)(from + i);
        own.ranks.at[i] = two.x;
        own.cols.at[i] = two.y;
        own.ranks.at[i + 1] = two.z;
        own.cols.at[i + 1] = two.w;
    }
    return own;
}

// Where a pass's digit starts in a rank. The last two digits share a bit, so that all three have 11.
WEFT_DEVICE int digit_shift(int pass) {
    if (pass == 0) return 21;
    return pass == 1 ? 10 : 0;
}

// Counts, by their next digit, the ranks that begin as the cut does. NO_RANK comes last, so counting it does no harm.
WEFT_DEVICE void count_digits(const Eight &ranks, Cut cut, int pass, SelectShared *shared) {
    if (ranks.at[0] == NO_RANK) return;
    uint32_t known_bits = pass == 0 ? 0 : ~0u << digit_shift(pass - 1);
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++) {
        uint32_t digit = (ranks.at[i] >> digit_shift(pass)) % SELECT_BINS;
        if ((ranks.at[i] & known_bits) == cut.rank) atomicAdd(&shared->counts[pass][digit], 1);
    }
}

// Adds to the cut the digit in whose bin the wanted ranks run out. If all of that bin is wanted, the cut moves just
// past it and wants none, which ends the search. Each thread of the first BIN_WARPS warps reads eight bins.
WEFT_DEVICE Cut extend_cut(Cut cut, int pass, SelectShared *shared) {
    int warp = warp_index();
    const int *bins = shared->counts[pass] + (warp < BIN_WARPS ? threadIdx.x * SELECT_EACH : 0);
    Eight counts = {};
    int in_own_bins = 0;
    int still_wanted = 0; // after all the bins before this thread's
    __syncthreads();
    if (warp < BIN_WARPS) {
        counts = load_aligned_eight((const uint32_t *)bins);
        WEFT_UNROLL
        for (int i = 0; i < SELECT_EACH; i++) in_own_bins += (int)counts.at[i];
        Scan lanes = warp_scan(in_own_bins);
        still_wanted = cut.wanted - lanes.before;
        if (lane_index() == 0) shared->warp_sums[warp] = lanes.total;
    }
    __syncthreads();
    if (warp < BIN_WARPS) {
        WEFT_UNROLL
        for (int other = 0; other < BIN_WARPS; other++) {
            int in_other = shared->warp_sums[other];
            still_wanted -= other < warp ? in_other : 0;
        }
    }
    if (still_wanted > 0 && still_wanted <= in_own_bins) {
        // The loop has no early exit, so that `counts` has constant indices and stays in registers.
        int bin = 0;
        WEFT_UNROLL
        for (int i = 0; i < SELECT_EACH - 1; i++) {
            if (bin == i && still_wanted > (int)counts.at[i]) {
                still_wanted -= (int)counts.at[i];
                bin++;
            }
        }
        uint32_t ranks_per_bin = 1u << digit_shift(pass);
        uint32_t rank = cut.rank | (threadIdx.x * SELECT_EACH + bin) * ranks_per_bin;
        bool whole_bin = still_wanted == bins[bin];
        shared->cut.rank = whole_bin ? rank + ranks_per_bin : rank;
        shared->cut.wanted = whole_bin ? 0 : still_wanted;
    }
    __syncthreads();
    return shared->cut;
}

// How many candidates of the tiles so far are better than the cut, and how many equal it.
struct Tally {
    int better;
    int equal;
};

// Writes the columns of a tile's chosen candidates after those of the tiles before it.
WEFT_DEVICE void write_selected(int32_t *selected, const OwnCandidates &own, Cut cut, Tally &tally,
                                SelectShared *shared) {
    // The two counts share one scan: the better candidates in its low half, and the equal ones above.
    constexpr int ONE_EQUAL = 1 << 16;
    int own_counts = 0;
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++)
        own_counts += own.ranks.at[i] == cut.rank ? ONE_EQUAL : own.ranks.at[i] < cut.rank;
    Scan scan = block_scan(own_counts, shared);

    int better_before = tally.better + scan.before % ONE_EQUAL;
    int ties_left = cut.wanted - tally.equal - scan.before / ONE_EQUAL;
    int ties_before = cut.wanted - max(0, ties_left);
    int32_t *to = selected + (better_before + ties_before);
    tally.better += scan.total % ONE_EQUAL;
    tally.equal += scan.total / ONE_EQUAL;
    if (own_counts == 0) return;
    WEFT_UNROLL
    for (int i = 0; i < SELECT_EACH; i++) {
        uint32_t rank = own.ranks.at[i];
        uint32_t best_refused = cut.rank + (ties_left > 0);
        ties_left -= rank == cut.rank;
        if (rank < best_refused) {
            *to = (int32_t)own.cols.at[i];
            to++;
        }
    }
}

// The first tile of candidates, which is usually all of them, stays in registers.
static __global__ void __launch_bounds__(SELECT_THREADS, 1) select_row(const SelectParams p) {
    SelectShared *shared = (SelectShared *)shared_memory();
    int32_t *selected = p.selected + (int64_t)blockIdx.x * p.k;
    WEFT_UNROLL
    for (int pass = 0; pass < SELECT_PASSES; pass++) {
        shared->counts[pass][threadIdx.x] = 0;
        shared->counts[pass][SELECT_THREADS + threadIdx.x] = 0;
    }
    release_then_await(p.stamp);

    Candidates candidates = find_candidates(p, shared);
    OwnCandidates own = load_candidates(p, candidates, 0, shared);
    Cut cut = {};
    cut.wanted = candidates.to_select;
    WEFT_NO_UNROLL
    for (int pass = 0; pass < SELECT_PASSES && cut.wanted > 0; pass++) {
        count_digits(own.ranks, cut, pass, shared);
        WEFT_NO_UNROLL
        for (int first = SELECT_TILE; first < candidates.count; first += SELECT_TILE)
            count_digits(load_candidates(p, candidates, first, shared).ranks, cut, pass, shared);
        cut = extend_cut(cut, pass, shared);
    }

    Tally tally = {};
    for (int first = 0; first < candidates.count; first += SELECT_TILE) {
        if (first > 0) own = load_candidates(p, candidates, first, shared);
        write_selected(selected, own, cut, tally, shared);
    }
    WEFT_NO_UNROLL
    for (int entry = candidates.to_select + threadIdx.x; entry < p.k; entry += SELECT_THREADS) selected[entry] = -1;
}
