// Log-probabilities, and the likeliest columns.
//
// clang-format off
//   sum_stretches   Several blocks share a row of logits. For each stretch, a warp finds the best rank, and the sum of
//                   exp(logit - peak).
//   list_logprobs   One warp takes a row, and each lane every 32nd stretch. It joins the sums. Then, for each column that
//                   it lists, it takes the best of those ranks and reads that one stretch again for its next best.
// clang-format on
#pragma once

#include "logits.cuh"

struct LogprobsParams {
    uint64_t *stamp;
    float *out;          // [row][1 + top_count]
    int32_t *top;        // [row][top_count]
    const float *logits; // [row][cols]
    const int32_t *ids;  // [row]
    Rank *best;          // [row][stretch]: of the columns that are not listed yet
    float *sums;         // [row][stretch]
    int cols, top_count;
};

// exp(logit - above), which is 0 for -Inf even if `above` is -Inf too.
WEFT_DEVICE float exp_below(float logit, float above) {
    return logit == -INFINITY ? 0 : fast_exp2((logit - above) * LOG2_E);
}

// blockIdx.x is the row, and blockIdx.y the slice.
static __global__ void __launch_bounds__(32 * SLICE_WARPS) sum_stretches(const LogprobsParams p) {
    release_then_await(p.stamp);
    const float *row = p.logits + (int64_t)blockIdx.x * p.cols;
    int stretches = stretch_count(p.cols);
    for (int index = first_stretch(); index < stretches; index += stretch_stride()) {
        Stretch stretch = load_stretch(row, p.cols, index);
        Rank best = peak_rank(stretch);
        float sum = 0;
        WEFT_UNROLL
        for (int i = 0; i < STRETCH_EACH; i++) sum += exp_below(stretch.logits[i], logit_of(best));
        sum = warp_sum(sum);
        if (lane_index() == 0) {
            p.best[(int64_t)blockIdx.x * stretches + index] = best;
            p.sums[(int64_t)blockIdx.x * stretches + index] = sum;
        }
    }
}

// The best rank among the stretches of this lane.
WEFT_DEVICE Rank best_of_lane(const Rank *best, int stretches) {
    Rank found = 0;
    WEFT_UNROLL_BY(8)
    for (int index = lane_index(); index < stretches; index += 32) found = best[index] > found ? best[index] : found;
    return found;
}

static __global__ void __launch_bounds__(32) list_logprobs(const LogprobsParams p) {
    release_then_await(p.stamp);
    int stretches = stretch_count(p.cols);
    const float *row = p.logits + (int64_t)blockIdx.x * p.cols;
    const float *sums = p.sums + (int64_t)blockIdx.x * stretches;
    Rank *best = p.best + (int64_t)blockIdx.x * stretches;
    float *out = p.out + (int64_t)blockIdx.x * (1 + p.top_count);

    Rank of_lane = best_of_lane(best, stretches);
    float largest = logit_of(warp_best(of_lane));
    float total = 0;
    WEFT_UNROLL_BY(8)
    for (int index = lane_index(); index < stretches; index += 32)
        total += sums[index] * exp_below(logit_of(best[index]), largest);
    bool is_finite = fabsf(largest) < INFINITY;
    total = warp_sum(total);
    float log_total = is_finite ? logf(total) : NAN;

    int id = p.ids[blockIdx.x];
    if (lane_index() == 0) out[0] = id >= 0 && id < p.cols ? row[id] - largest - log_total : NAN;
    for (int listed = 0; listed < p.top_count; listed++) {
        Rank rank = warp_best(of_lane);
        if (lane_index() == 0) {
            p.top[(int64_t)blockIdx.x * p.top_count + listed] = is_finite ? column_of(rank) : -1;
            out[1 + listed] = logit_of(rank) - largest - log_total;
        }
        if (!is_finite) continue;
        int index = column_of(rank) / STRETCH;
        Rank next = next_rank(load_stretch(row, p.cols, index), rank);
        if (lane_index() == index % 32) {
            best[index] = next;
            of_lane = best_of_lane(best, stretches);
        }
    }
}
