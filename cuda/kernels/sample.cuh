// Argmax and sampling.
//
// Probabilities are summed as integers, so the order of the additions cannot change a pick. Nothing is sorted: top-k
// and top-p each find their cut by a radix search on how far a logit lies below the largest.
#pragma once

#include "common.cuh"

typedef unsigned long long Sum;

enum { MAXIMA_THREADS = 512, MAXIMA_EACH = 8, MAX_SLICES = 32, PICK_THREADS = 1024, BINS = 2 * PICK_THREADS };
enum { TEMPERATURE, TOP_K, TOP_P, MIN_P, UNIFORM, SETTINGS };

struct SampleParams {
    uint64_t *stamp;
    int32_t *ids;
    const float *logits, *settings;
    Sum *maxima; // [row][slice]
    int cols, slices;
};

// An integer that orders by value and then by lower column, with NaN above all.
WEFT_DEVICE Sum rank_of(float value, int col) {
    uint32_t bits = __float_as_uint(value == 0 ? 0.0f : value);
    return value != value ? ~0ull : (Sum)(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | (uint32_t)~col;
}

// One SM reads too slowly for a whole vocabulary, so blocks take a slice of a row each.
static __global__ void __launch_bounds__(MAXIMA_THREADS) slice_maxima(const SampleParams p) {
    release_then_await(p.stamp);
    const float *row = p.logits + (int64_t)blockIdx.x * p.cols;
    Sum best = 0;
    int stride = p.slices * MAXIMA_THREADS;
    for (int first = blockIdx.y * MAXIMA_THREADS + threadIdx.x; first < p.cols; first += MAXIMA_EACH * stride) {
        float values[MAXIMA_EACH];
        WEFT_UNROLL
        for (int i = 0; i < MAXIMA_EACH; i++) values[i] = row[min(first + i * stride, p.cols - 1)];
        WEFT_UNROLL
        for (int i = 0; i < MAXIMA_EACH; i++) {
            Sum rank = rank_of(values[i], min(first + i * stride, p.cols - 1));
            best = rank > best ? rank : best;
        }
    }
    best = warp_max(from_each_warp(warp_max(best), (Sum *)shared_memory()));
    if (threadIdx.x == 0) p.maxima[(int64_t)blockIdx.x * p.slices + blockIdx.y] = best;
}

struct PickShared {
    Sum slots[32], passed;
    uint32_t low[BINS], high[BINS], bin;
};

// A row as depths: how far below the largest logit, in powers of two of probability, as 5.27 fixed point.
struct Depths {
    const float *row;
    int cols;
    float largest, per_logit;
    float per_depth; // powers of two; less than usual above HOTTEST
    uint32_t limit;  // the deepest that the filters so far have kept
};

#define DEPTH_UNIT 0x1p27f
// Above this temperature depths would run together and top-k would see ties, so the rest of it goes into per_depth.
#define HOTTEST 1024.0f

WEFT_DEVICE uint32_t depth_at(const Depths &d, int col) {
    return (uint32_t)fminf((d.largest - d.row[col]) * d.per_logit, 0x1.fffffep31f);
}

WEFT_DEVICE uint32_t mass_of(const Depths &d, uint32_t depth) {
    return (uint32_t)(fast_exp2((float)depth * -d.per_depth) * 0x1p31f);
}

WEFT_DEVICE Sum warp_prefix(Sum v) {
    WEFT_UNROLL
    for (int step = 1; step < 32; step *= 2) {
        Sum below = __shfl_up_sync(ALL_LANES, v, step);
        v += lane_index() >= step ? below : 0;
    }
    return v;
}

// The least depth down to which there are `count` logits or, with count 0, `share` of the mass. Each pass settles 11
// bits.
WEFT_DEVICE uint32_t find_cut(const Depths &d, PickShared *s, Sum count, float share) {
    uint32_t cut = 0, settled = 0;
    Sum wanted = count;
    WEFT_NO_UNROLL
    for (int pass = 0; pass < 3; pass++) {
        int shift = max(21 - 11 * pass, 0), mine = 2 * threadIdx.x;
        s->low[mine] = s->low[mine + 1] = s->high[mine] = s->high[mine + 1] = 0;
        __syncthreads();
        for (int first = threadIdx.x; first < d.cols; first += 8 * PICK_THREADS) {
            uint32_t depths[8];
            WEFT_UNROLL
            for (int i = 0; i < 8; i++) depths[i] = depth_at(d, min(first + i * PICK_THREADS, d.cols - 1));
            WEFT_UNROLL
            for (int i = 0; i < 8; i++) {
                if (first + i * PICK_THREADS >= d.cols || depths[i] > d.limit || (depths[i] & settled) != cut) continue;
                uint32_t bin = depths[i] >> shift & (BINS - 1), weight = count ? 1 : mass_of(d, depths[i]);
                if (atomicAdd(&s->low[bin], weight) + weight < weight) atomicAdd(&s->high[bin], 1u);
            }
        }
        __syncthreads();
        Sum a = (Sum)s->high[mine] << 32 | s->low[mine], b = (Sum)s->high[mine + 1] << 32 | s->low[mine + 1];
        Sum through = warp_prefix(a + b),
            warps = warp_prefix(from_each_warp(__shfl_sync(ALL_LANES, through, 31), s->slots));
        Sum total = __shfl_sync(ALL_LANES, warps, 31),
            before = __shfl_sync(ALL_LANES, warps, (threadIdx.x / 32 + 31) % 32);
        through += threadIdx.x >= 32 ? before : 0;
        if (pass == 0 && !count) wanted = (Sum)ceil((double)share * (double)total);
        wanted = wanted > total ? total : wanted;
        if (through - a - b < wanted && wanted <= through) {
            bool second = through - b < wanted;
            s->bin = mine + second;
            s->passed = through - b - (second ? 0 : a);
        }
        __syncthreads();
        cut |= s->bin << shift, settled |= (uint32_t)(BINS - 1) << shift, wanted -= s->passed;
    }
    return cut;
}

// The first column at which the running mass passes `uniform` of the total. Each round keeps one warp's share.
WEFT_DEVICE int draw_column(const Depths &d, PickShared *s, float uniform) {
    int first = 0, count = d.cols;
    Sum target = 0;
    while (count > 1) {
        int each = (count + 31) / 32, from = first + threadIdx.x / 32 * each, to = min(from + each, first + count);
        Sum mass = 0;
        WEFT_UNROLL_BY(8)
        for (int col = from + lane_index(); col < to; col += 32) {
            uint32_t depth = depth_at(d, col);
            mass += depth <= d.limit ? mass_of(d, depth) : 0;
        }
        __syncthreads();
        mass = from_each_warp(warp_sum(mass), s->slots);
        Sum through = warp_prefix(mass);
        if (count == d.cols) target = (Sum)((double)uniform * (double)__shfl_sync(ALL_LANES, through, 31));
        int chosen = __ffs(__ballot_sync(ALL_LANES, through > target)) - 1;
        target -= __shfl_sync(ALL_LANES, through - mass, chosen);
        first += chosen * each, count = min(each, count - chosen * each);
    }
    return first;
}

// A block a row. Without settings one warp is enough.
static __global__ void __launch_bounds__(PICK_THREADS) pick_ids(const SampleParams p) {
    release_then_await(p.stamp);
    Sum best = warp_max(lane_index() < p.slices ? p.maxima[(int64_t)blockIdx.x * p.slices + lane_index()] : 0);
    int id = best == ~0ull ? -1 : (int)~(uint32_t)best;
    const float *row = p.logits + (int64_t)blockIdx.x * p.cols;
    const float *settings = p.settings ? p.settings + (int64_t)blockIdx.x * SETTINGS : nullptr;
    if (id >= 0 && settings && settings[TEMPERATURE] > 0 && fabsf(row[id]) < INFINITY) {
        PickShared *s = (PickShared *)shared_memory();
        float warmth = fminf(settings[TEMPERATURE], HOTTEST), per_logit = fminf(LOG2_E * DEPTH_UNIT / warmth, 0x1p120f);
        float per_depth = fmaxf(warmth / settings[TEMPERATURE], 0x1p-60f) / DEPTH_UNIT;
        Depths d = {row, p.cols, row[id], per_logit, per_depth, 31u << 27}; // any deeper has no mass
        if (settings[TOP_K] >= 1 && settings[TOP_K] < (float)p.cols) d.limit = find_cut(d, s, (Sum)settings[TOP_K], 0);
        if (settings[TOP_P] > 0 && settings[TOP_P] < 1) d.limit = find_cut(d, s, 0, settings[TOP_P]);
        if (settings[MIN_P] > 0)
            d.limit = min(d.limit, (uint32_t)fminf(fmaxf(-log2f(settings[MIN_P]), 0) / per_depth, 31 * DEPTH_UNIT));
        id = draw_column(d, s, fminf(fmaxf(settings[UNIFORM], 0), 0x1.fffffep-1f));
    }
    if (threadIdx.x == 0) p.ids[blockIdx.x] = id;
}

static void launch_sample(wrt_call *call, int32_t *ids, const float *logits, const float *settings, int rows,
                          int cols) {
    int slices = (int)wrt_min(wrt_ceil_div(cols, MAXIMA_EACH * MAXIMA_THREADS), MAX_SLICES);
    SampleParams p = {nullptr, ids,   logits, settings, (Sum *)wrt_scratch(call, sizeof(Sum) * rows * slices),
                      cols,    slices};
    launch(call, "slice_maxima", slice_maxima, dim3(rows, slices), MAXIMA_THREADS, 32 * sizeof(Sum), p);
    launch(call, "pick_ids", pick_ids, dim3(rows), settings ? PICK_THREADS : 32, settings ? sizeof(PickShared) : 0, p);
}
