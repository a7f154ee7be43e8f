// Merging the splits of attend_selected. sparse_attend.cuh has the terms.
//
// A block takes one head of one row, and a thread four of its values. Every warp works out what share of the result
// each split has, with a lane for each split.
#pragma once

#include "sparse_attend.cuh"

constexpr int MERGE_SELECTED_THREADS = SELECTED_VALUES / 4;

// MOST_SPLITS is at least p.splits. As a constant, it lets the loads of all the splits be in flight together.
template <int MOST_SPLITS>
static __global__ void __launch_bounds__(MERGE_SELECTED_THREADS) merge_selected(const SelectedParams p) {
    release_then_await(p.stamp);
    int lane = lane_index();
    int col = 4 * threadIdx.x;
    int64_t first_split = (int64_t)blockIdx.x * p.splits; // among those of all heads
    float2 softmax = make_float2(NO_PEAK, 0);
    if (lane < p.splits) softmax = p.split_softmaxes[first_split + lane];
    float4 sums[MOST_SPLITS];
    WEFT_UNROLL
    for (int i = 0; i < MOST_SPLITS; i++) {
        sums[i] = zeros4();
        if (i < p.splits && col < p.value_dim)
            sums[i] = *(const float4 *)&p.split_sums[(first_split + i) * p.value_dim + col];
    }

    float peak = softmax.x;
    float total = softmax.y;
    float fade = fast_exp2(peak - warp_max(peak));
    float share = fade * inverse_total(warp_sum(fade * total));
    float4 merged = zeros4();
    WEFT_UNROLL
    for (int i = 0; i < MOST_SPLITS; i++) merged = add4(merged, scale4(sums[i], __shfl_sync(ALL_LANES, share, i)));
    if (col < p.value_dim) *(float4 *)&p.out[(int64_t)blockIdx.x * p.value_dim + col] = merged;
}
