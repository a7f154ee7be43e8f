// Argmax and sampling.
//
// clang-format off
//   slice_maxima   Several blocks share a row of logits. Each finds the peaks of its stretches, and the largest of those.
//   pick_ids       One block takes a row. It finds the largest of those maxima and then, if the row has a temperature,
//                  applies top-k, top-p and min-p, and draws a column.
//
//   depth   how far a logit lies below the largest, in powers of two of probability, with DEPTH_BITS after the point
//   mass    a logit's probability as an integer, in which the largest logit has 2^31
//   cut     the greatest depth that a filter keeps
// clang-format on
//
// Masses are summed as integers, so the order of the additions cannot change a pick. Nothing is sorted: top-k and top-p
// each find their cut by a radix search on the depths. No pass reads a stretch whose peak is already cut.
#pragma once

#include "logits.cuh"

constexpr int PICK_WARPS = 32;
constexpr int PICK_THREADS = 32 * PICK_WARPS;

// The columns of a row's settings, and their number.
enum { TEMPERATURE, TOP_K, TOP_P, MIN_P, UNIFORM, SETTINGS };

// A count of logits, or a sum of their masses.
typedef unsigned long long Sum;

struct SampleParams {
    uint64_t *stamp;
    int32_t *ids;          // [row]
    const float *logits;   // [row][cols]
    const float *settings; // [row][SETTINGS], or null
    Rank *maxima;          // [row][slices]
    float *peaks;          // [row][stretch]
    int cols, slices;
};

// ---- The largest logit ----

// blockIdx.x is the row, and blockIdx.y the slice.
static __global__ void __launch_bounds__(32 * SLICE_WARPS) slice_maxima(const SampleParams p) {
    release_then_await(p.stamp);
    const float *row = p.logits + (int64_t)blockIdx.x * p.cols;
    int stretches = stretch_count(p.cols);
    Rank best = 0;
    for (int index = first_stretch(); index < stretches; index += stretch_stride()) {
        Rank rank = peak_rank(load_stretch(row, p.cols, index));
        if (lane_index() == 0) p.peaks[(int64_t)blockIdx.x * stretches + index] = logit_of(rank);
        best = rank > best ? rank : best;
    }
    Rank of_warps = from_each_warp(best, (Rank *)shared_memory());
    best = warp_best(of_warps);
    if (threadIdx.x == 0) p.maxima[(int64_t)blockIdx.x * p.slices + blockIdx.y] = best;
}

// ---- Depths ----

constexpr int DEPTH_BITS = 27;
constexpr float DEPTH_UNIT = 1 << DEPTH_BITS;    // the depth of half the largest probability
constexpr uint32_t MASSLESS = 31u << DEPTH_BITS; // anything deeper has a mass of 0

// Above this temperature, different logits would get the same depth and top-k would see ties. So depths are taken at
// this one, and the rest of the temperature goes into per_depth.
constexpr float HOTTEST = 1024;

// A row of logits, read as depths.
struct Depths {
    const float *row;
    const float *peaks; // or null, for a row of which every stretch is read
    int cols;
    float largest;
    float per_logit; // the depth of a logit that is 1 below the largest
    float per_depth; // the powers of two that a depth of 1 stands for
    uint32_t cut;    // of the filters so far
};

// The two clamps keep both factors finite and above zero at any temperature.
WEFT_DEVICE Depths make_depths(const float *row, const float *peaks, int cols, float largest, float temperature) {
    float capped = fminf(temperature, HOTTEST);
    Depths depths;
    depths.row = row;
    depths.peaks = peaks;
    depths.cols = cols;
    depths.largest = largest;
    depths.per_logit = fminf(LOG2_E * DEPTH_UNIT / capped, 0x1p120f);
    depths.per_depth = fmaxf(capped / temperature, 0x1p-60f) / DEPTH_UNIT;
    depths.cut = MASSLESS;
    return depths;
}

// A depth is a float until its digits are needed. Conversions share a slow unit with exp2, which bounds a pass.
WEFT_DEVICE float depth_of(const Depths &depths, float logit) {
    constexpr float LAST_BELOW_2_TO_32 = 0x1.fffffep31f;
    return fminf((depths.largest - logit) * depths.per_logit, LAST_BELOW_2_TO_32);
}

WEFT_DEVICE uint32_t mass_of(const Depths &depths, float depth) {
    return (uint32_t)(fast_exp2(depth * -depths.per_depth) * 0x1p31f);
}

// ---- Reading only what matters ----

// A warp's way through the columns up to `end`, in pieces of up to STRETCH that start `stride` apart. No piece may span
// two stretches. The lanes look at the peaks of 32 pieces at once, and those that are too deep are left out.
struct Walk {
    int next, end, stride;
    uint32_t deepest;
    int looked_at;   // the first column of those 32
    uint32_t unread; // a bit for each of them that is still to be read
};

WEFT_DEVICE Walk start_walk(int first, int end, int stride, uint32_t deepest) {
    Walk walk = {};
    walk.next = first;
    walk.end = end;
    walk.stride = stride;
    walk.deepest = deepest;
    return walk;
}

// Reads a lane's depths of the next piece, or returns false. Past the end they are deeper than any cut.
WEFT_DEVICE bool read_piece(const Depths &depths, Walk *walk, float *loaded) {
    while (!walk->unread) {
        if (walk->next >= walk->end) return false;
        int first = walk->next + lane_index() * walk->stride;
        bool matters = first < walk->end;
        if (matters && depths.peaks)
            matters = (uint32_t)depth_of(depths, depths.peaks[first / STRETCH]) <= walk->deepest;
        walk->unread = __ballot_sync(ALL_LANES, matters);
        walk->looked_at = walk->next;
        walk->next += 32 * walk->stride;
    }
    int first = walk->looked_at + (__ffs((int)walk->unread) - 1) * walk->stride + lane_index();
    walk->unread &= walk->unread - 1;
    WEFT_UNROLL
    for (int i = 0; i < STRETCH_EACH; i++)
        loaded[i] = depth_of(depths, first + 32 * i < walk->end ? depths.row[first + 32 * i] : -INFINITY);
    return true;
}

// ---- Top-k and top-p ----

// The search settles a digit of the cut in each of three passes, from a histogram in which a thread has two bins.
constexpr int ALL_DIGITS = 3;
constexpr int DIGIT_BITS = 11;
constexpr int BINS = 1 << DIGIT_BITS;
static_assert(BINS == 2 * PICK_THREADS, "a thread has two bins");

struct PickShared {
    Sum exchange[32];
    Sum before_chosen; // what lies in the bins before the chosen one
    // A bin is a Sum in two words, since atomics on shared memory are slow at 64 bits.
    uint32_t low[BINS];
    uint32_t high[BINS];
    uint32_t chosen_bin;
};

WEFT_DEVICE Sum from_last_lane(Sum value) { return __shfl_sync(ALL_LANES, value, 31); }

// The digits of a cut that are known so far.
struct Prefix {
    uint32_t digits;
    uint32_t mask; // which bits those are
};

// Fills the histogram of the digit at `shift`, over the depths that are still kept and begin with the prefix. Each
// counts as 1 or, unless `counting`, as its mass.
WEFT_DEVICE void fill_bins(const Depths &depths, PickShared *shared, Prefix prefix, int shift, bool counting) {
    WEFT_UNROLL
    for (int i = 0; i < 2; i++) {
        shared->low[2 * threadIdx.x + i] = 0;
        shared->high[2 * threadIdx.x + i] = 0;
    }
    __syncthreads();
    uint32_t deepest = min(depths.cut, prefix.digits | ~prefix.mask);
    Walk walk = start_walk(warp_index() * STRETCH, depths.cols, PICK_WARPS * STRETCH, deepest);
    for (float loaded[STRETCH_EACH]; read_piece(depths, &walk, loaded);) {
        WEFT_UNROLL
        for (int i = 0; i < STRETCH_EACH; i++) {
            uint32_t depth = (uint32_t)loaded[i];
            if (depth > depths.cut || (depth & prefix.mask) != prefix.digits) continue;
            uint32_t bin = depth >> shift & (BINS - 1);
            uint32_t amount = counting ? 1 : mass_of(depths, loaded[i]);
            bool carries = atomicAdd(&shared->low[bin], amount) + amount < amount;
            if (carries) atomicAdd(&shared->high[bin], 1u);
        }
    }
    __syncthreads();
}

WEFT_DEVICE Sum read_bin(const PickShared *shared, int bin) { return (Sum)shared->high[bin] << 32 | shared->low[bin]; }

// The least depth down to which there are `count` logits or, with a count of 0, `share` of the mass. With fewer
// than ALL_DIGITS it is rounded to a deeper one.
WEFT_DEVICE uint32_t find_cut(const Depths &depths, PickShared *shared, Sum count, float share, int digits) {
    Prefix prefix = {};
    Sum wanted = count; // from among the depths that begin with the prefix
    WEFT_NO_UNROLL
    for (int pass = 0; pass < digits; pass++) {
        int shift = max(32 - DIGIT_BITS * (pass + 1), 0); // the last two digits share a bit
        fill_bins(depths, shared, prefix, shift, count != 0);

        // `through` becomes the sum of all the bins up to this thread's second.
        int first_bin = 2 * threadIdx.x;
        Sum first = read_bin(shared, first_bin);
        Sum second = read_bin(shared, first_bin + 1);
        Sum through = warp_prefix(first + second);
        Sum through_warps = warp_prefix(from_each_warp(from_last_lane(through), shared->exchange));
        Sum total = from_last_lane(through_warps);
        int previous_warp = (threadIdx.x / 32 + 31) % 32;
        Sum before_warp = __shfl_sync(ALL_LANES, through_warps, previous_warp);
        through += threadIdx.x >= 32 ? before_warp : 0;

        if (pass == 0 && !count) wanted = (Sum)ceil((double)share * (double)total);
        if (wanted > total) return depths.cut;
        Sum before_second = through - second;
        Sum before_first = before_second - first;
        if (before_first < wanted && wanted <= through) {
            bool in_second = before_second < wanted;
            shared->chosen_bin = first_bin + in_second;
            shared->before_chosen = in_second ? before_second : before_first;
        }
        __syncthreads();
        prefix.digits |= shared->chosen_bin << shift;
        prefix.mask |= (uint32_t)(BINS - 1) << shift;
        wanted -= shared->before_chosen;
    }
    return min(prefix.digits | ~prefix.mask, depths.cut);
}

// The cut of top-k. The k highest peaks are k logits, so the cut lies no deeper than the last of them. That takes one
// short pass to know, and leaves about k stretches to search.
WEFT_DEVICE uint32_t cut_top_k(Depths depths, PickShared *shared, Sum k) {
    Depths of_peaks = depths;
    of_peaks.row = depths.peaks;
    of_peaks.peaks = nullptr;
    of_peaks.cols = stretch_count(depths.cols);
    depths.cut = find_cut(of_peaks, shared, k, 0, 1);
    return find_cut(depths, shared, k, 0, ALL_DIGITS);
}

// ---- The draw ----

// The first column at which the running mass passes `uniform` of the total. In each round the warps share out the
// columns that are left, and only the share in which the target lies is kept.
WEFT_DEVICE int draw_column(Depths depths, PickShared *shared, float uniform) {
    float cut = (float)depths.cut; // exact, since it is the whole part of some float
    int first = 0;
    int count = depths.cols;
    Sum target = 0; // counted from column `first`
    while (count > 1) {
        int each = (count + 31) / 32;
        if (count > STRETCH) each = stretch_count(each) * STRETCH;
        int from = first + warp_index() * each;
        Walk walk = start_walk(from, min(from + each, first + count), STRETCH, depths.cut);
        Sum mass = 0;
        for (float loaded[STRETCH_EACH]; read_piece(depths, &walk, loaded);) {
            WEFT_UNROLL
            for (int i = 0; i < STRETCH_EACH; i++) mass += loaded[i] - cut < 1 ? mass_of(depths, loaded[i]) : 0;
        }
        __syncthreads(); // the exchange may still be in use

        // From here on, lane w stands for the share of warp w.
        mass = from_each_warp(warp_sum(mass), shared->exchange);
        Sum through = warp_prefix(mass);
        bool first_round = count == depths.cols;
        if (first_round) target = (Sum)((double)uniform * (double)from_last_lane(through));
        int chosen = __ffs(__ballot_sync(ALL_LANES, through > target)) - 1;
        target -= __shfl_sync(ALL_LANES, through - mass, chosen);
        first += chosen * each;
        count = min(each, count - chosen * each);
        depths.peaks = nullptr; // so little is left that reading it is quicker than asking whether to
    }
    return first;
}

// Applies a row's filters in turn, and draws from what they keep.
WEFT_DEVICE int sample_row(Depths depths, const float *settings) {
    PickShared *shared = (PickShared *)shared_memory();
    if (settings[TOP_K] >= 1 && settings[TOP_K] < (float)depths.cols)
        depths.cut = cut_top_k(depths, shared, (Sum)settings[TOP_K]);
    if (settings[TOP_P] > 0 && settings[TOP_P] < 1)
        depths.cut = find_cut(depths, shared, 0, settings[TOP_P], ALL_DIGITS);
    if (settings[MIN_P] > 0) {
        float halvings = fmaxf(-log2f(settings[MIN_P]), 0);
        depths.cut = min(depths.cut, (uint32_t)fminf(halvings / depths.per_depth, (float)MASSLESS));
    }
    constexpr float LAST_BELOW_1 = 0x1.fffffep-1f;
    return draw_column(depths, shared, fminf(fmaxf(settings[UNIFORM], 0), LAST_BELOW_1));
}

// Without settings, the block may be a single warp with no shared memory. The bounds let ptxas use so many registers
// that an SM holds one block. Where two fit, a few rows share SMs while others idle, and take nearly twice as long.
static __global__ void __launch_bounds__(PICK_THREADS, 1) pick_ids(const SampleParams p) {
    release_then_await(p.stamp);
    Rank of_slice = lane_index() < p.slices ? p.maxima[(int64_t)blockIdx.x * p.slices + lane_index()] : 0;
    int id = column_of(warp_best(of_slice));
    const float *row = p.logits + (int64_t)blockIdx.x * p.cols;
    const float *settings = p.settings ? p.settings + (int64_t)blockIdx.x * SETTINGS : nullptr;
    if (id >= 0 && settings && settings[TEMPERATURE] > 0 && fabsf(row[id]) < INFINITY) {
        const float *peaks = p.peaks + (int64_t)blockIdx.x * stretch_count(p.cols);
        id = sample_row(make_depths(row, peaks, p.cols, row[id], settings[TEMPERATURE]), settings);
    }
    if (threadIdx.x == 0) p.ids[blockIdx.x] = id;
}
