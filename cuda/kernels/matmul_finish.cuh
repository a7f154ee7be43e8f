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

// Four outputs' sums over all the splits, with every scale undone.
template <bool BFLOAT, int SPLITS>
WEFT_DEVICE float4 add_splits(const FinishParams &p, int part, int row, int output) {
    int64_t at = (int64_t)row * p.raw.pitch + p.raw.first_col[part] + output;
    float inverse = p.inverses ? p.inverses[row] : 1;
    float4 sum = zeros4();
    if constexpr (BFLOAT) {
        uint2 pairs = *(const uint2 *)((const uint16_t *)p.raw.data + at);
        sum = make_float4(bfloat_first(pairs.x), bfloat_second(pairs.x), bfloat_first(pairs.y), bfloat_second(pairs.y));
    } else {
        const float *sums = (const float *)p.raw.data;
        float4 terms[SPLITS] = {};
        WEFT_UNROLL
        for (int split = 0; split < SPLITS; split++) {
            if (split == 0 || split < p.raw.splits)
                terms[split] = *(const float4 *)(sums + (int64_t)split * p.product.rows * p.raw.pitch + at);
        }
        WEFT_UNROLL
        for (int split = 0; split < SPLITS; split++) sum = add4(sum, terms[split]);
    }
    return rescale4(sum, inverse * p.factors[part]);
}

// SPLITS is at least raw.splits. As a constant, it lets the loads of all the splits be in flight together.
// CAPPED says whether there is a cap, whose code would otherwise slow every launch.
template <bool BFLOAT, int SPLITS, bool CAPPED = false>
static __global__ void __launch_bounds__(FINISH_THREADS) finish_sums(const __grid_constant__ FinishParams p) {
    const Product &product = p.product;
    int row = blockIdx.x / p.blocks_per_row;
    int raw_col = (blockIdx.x % p.blocks_per_row * FINISH_THREADS + threadIdx.x) * 4;
    int part_index = 0;
    while (part_index + 1 < result_count(product) && raw_col >= p.raw.first_col[part_index + 1]) part_index++;
    const Part &part = product.parts[part_index];
    int output = raw_col - p.raw.first_col[part_index];
    int outputs = part.weight.rows;
    release_then_await(p.stamp);
    if (output >= outputs) return;

    float4 residual = load_residual4(product, part, row, output);
    float4 sum = add_splits<BFLOAT, SPLITS>(p, part_index, row, output);
    // With one split, the gate's load goes out beside the weight's, with no branch between them. If there is no gate it
    // repeats that load, which costs next to nothing.
    float4 gate_sum = sum;
    if (SPLITS == 1 || product.gated)
        gate_sum = add_splits<BFLOAT, SPLITS>(p, product.gated ? 1 : part_index, row, output);
    float4 value = add4(sum, load_bias4(part, output));
    if (product.gated) value = through_gate4(p.gating, value, gate_sum);
    if (product.residual) value = add4(value, residual); // adding 0 would change a gate's -0
    if constexpr (CAPPED)
        value = make_float4(capped(product, value.x), capped(product, value.y), capped(product, value.z),
                            capped(product, value.w));
    store_result4(part, row, output, value);
}
