// The last stage of a matmul of many rows: it adds up the splits' raw sums, and does the ending.
//
// A thread takes four outputs of one row of x, and a block FINISH_COLS consecutive columns of that row's raw sums.
#pragma once

#include "matmul_ending.cuh"

constexpr int FINISH_THREADS = 256;
constexpr int FINISH_COLS = 4 * FINISH_THREADS;

struct FinishParams {
    uint64_t *stamp;
    Product product;
    Gating gating;
    RawSums raw;
    const float *inverses;    // [row]: what narrow_rows left to be multiplied in, or null
    float factors[MAX_PARTS]; // what else each part's sums lack
    int blocks_per_row;
};

// Four outputs' sums over all the splits. `at` is their place in the first.
template <bool BFLOAT, int SPLITS>
WEFT_DEVICE float4 add_splits(const RawSums &raw, int64_t at, int64_t split_pitch) {
    if constexpr (BFLOAT) return widen4(*(const uint2 *)((const uint16_t *)raw.data + at), true);
    const float *sums = (const float *)raw.data + at;
    uint4 terms[SPLITS] = {};
    WEFT_UNROLL
    for (int split = 0; split < SPLITS; split++, sums += split_pitch)
        if (split == 0 || split < raw.splits) terms[split] = *(const uint4 *)sums;
    float4 sum = zeros4();
    WEFT_UNROLL
    for (int split = 0; split < SPLITS; split++) sum = add4(sum, as_floats(terms[split]));
    return sum;
}

// SPLITS is at least raw.splits. As a constant, it lets the loads of all the splits be in flight together.
// CAPPED says whether there is a cap, whose code would otherwise slow every launch.
template <bool BFLOAT, int SPLITS, bool CAPPED = false>
static __global__ void __launch_bounds__(FINISH_THREADS, SPLITS == 1 ? 6 : 4)
    finish_sums(const __grid_constant__ FinishParams p) {
    const Product &product = p.product;
    int row = blockIdx.x / p.blocks_per_row;
    int raw_col = (blockIdx.x % p.blocks_per_row * FINISH_THREADS + threadIdx.x) * 4;
    int part_index = 0;
    while (part_index + 1 < result_count(product) && raw_col >= p.raw.first_col[part_index + 1]) part_index++;
    const Part &part = product.parts[part_index];
    int output = raw_col - p.raw.first_col[part_index];
    int outputs = part.weight.rows;
    int gate_index = product.gated ? 1 : part_index;
    int64_t at = settled((int64_t)row * p.raw.pitch + raw_col);
    int64_t gate_at = settled((int64_t)row * p.raw.pitch + p.raw.first_col[gate_index] + output);
    int64_t split_pitch = settled((int64_t)product.rows * p.raw.pitch);
    int64_t out_start = settled(row_start(part, row));
    float factor = p.factors[part_index];
    const float *biases = part.bias;
    float *out = part.out + out_start;
    release_then_await(p.stamp);
    if (output >= outputs) return;

    float inverse = p.inverses ? p.inverses[row] : 1;
    float4 bias = biases ? load4(biases, output, outputs) : zeros4();
    float4 residual = product.residual ? load4(product.residual + out_start, output, outputs) : zeros4();
    float4 sum = add_splits<BFLOAT, SPLITS>(p.raw, at, split_pitch);
    // With one split, the gate's load goes out beside the weight's, with no branch between them. If there is no gate it
    // repeats that load, which costs next to nothing.
    float4 gate_sum = sum;
    if (SPLITS == 1 || product.gated) gate_sum = add_splits<BFLOAT, SPLITS>(p.raw, gate_at, split_pitch);
    float4 value = add4(rescale4(sum, inverse * factor), bias);
    if (product.gated) value = through_gate4(p.gating, value, rescale4(gate_sum, inverse * p.factors[1]));
    if (product.residual) value = add4(value, residual); // adding 0 would change a gate's -0
    if constexpr (CAPPED)
        value = make_float4(capped(product, value.x), capped(product, value.y), capped(product, value.z),
                            capped(product, value.w));
    store4(out, output, outputs, value);
}
