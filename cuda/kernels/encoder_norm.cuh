// Layer normalisation, by itself or as the first stage of an encoder's block. encoder.cuh has the terms.
//
// A warp takes a row, and a lane every 32nd float4 of it. The lane holds its first NORM_HELD in registers. Only in a
// row too wide for that does it have further ones, which it loads again for the mean, the variance and the result.
#pragma once

#include "encoder.cuh"

constexpr int NORM_WARPS = 4;
constexpr int NORM_HELD = 8;
constexpr int NORM_STEP = 4 * 32; // from a lane's float4 to its next

struct RowsToNorm {
    const float *x; // [rows][cols]
    int rows, cols;
    CentredNorm norm;
    float *out; // [rows][cols]; it may be x

    // In a block, the result goes here instead. The block's last product works it out again from x and the moments,
    // which is cheaper than storing it in float32.
    Planes planes;
    Moments *moments; // [rows]
};

// Zeros from `cols` on. A block's rows are whole, aligned float4.
template <bool IN_BLOCK>
WEFT_DEVICE float4 load_four(const float *row, int col, int cols) {
    if constexpr (IN_BLOCK) return col < cols ? *(const float4 *)(row + col) : zeros4();
    return load4(row, col, cols);
}

// Calls visit(col, values) for each of the lane's float4 that starts before `end`.
template <bool IN_BLOCK, class Visit>
WEFT_DEVICE void for_each_four(const float *row, int cols, const float4 *held, int end, Visit visit) {
    int first = 4 * lane_index();
    WEFT_UNROLL
    for (int i = 0; i < NORM_HELD; i++)
        if (first + i * NORM_STEP < end) visit(first + i * NORM_STEP, held[i]);
    WEFT_NO_UNROLL
    for (int col = first + NORM_HELD * NORM_STEP; col < end; col += NORM_STEP)
        visit(col, load_four<IN_BLOCK>(row, col, cols));
}

template <bool IN_BLOCK>
WEFT_DEVICE Moments measure_row(const RowsToNorm &p, const float *row, const float4 *held) {
    float sum = 0, squares = 0;
    for_each_four<IN_BLOCK>(row, p.cols, held, p.cols, [&](int, float4 v) { sum += v.x + v.y + v.z + v.w; });
    float mean = warp_sum(sum) / (float)p.cols;
    for_each_four<IN_BLOCK>(row, p.cols, held, p.cols, [&](int col, float4 v) {
        const float values[4] = {v.x, v.y, v.z, v.w};
        WEFT_UNROLL
        for (int i = 0; i < 4; i++)
            if (IN_BLOCK || col + i < p.cols) squares = fmaf(values[i] - mean, values[i] - mean, squares);
    });
    Moments moments;
    moments.mean = mean;
    moments.inverse_deviation = inverse_rms(warp_sum(squares), p.cols, p.norm.eps);
    return moments;
}

template <bool IN_BLOCK>
WEFT_DEVICE void norm_row(const RowsToNorm &p, int row) {
    const float *x = p.x + (int64_t)row * p.cols;
    float4 held[NORM_HELD];
    WEFT_UNROLL
    for (int i = 0; i < NORM_HELD; i++) held[i] = load_four<IN_BLOCK>(x, 4 * lane_index() + i * NORM_STEP, p.cols);
    Moments moments = measure_row<IN_BLOCK>(p, x, held);
    if (IN_BLOCK && lane_index() == 0) p.moments[row] = moments;

    // The rest of the last plane gets zeros, since there the weight and the bias are zero.
    int end = IN_BLOCK ? p.planes.count * PLANE_COLS : p.cols;
    for_each_four<IN_BLOCK>(x, p.cols, held, end, [&](int col, float4 v) {
        float4 weight = load_four<IN_BLOCK>(p.norm.weight, col, p.cols);
        float4 bias = p.norm.bias ? load_four<IN_BLOCK>(p.norm.bias, col, p.cols) : zeros4();
        v.x = fmaf(standardised(v.x, moments), weight.x, bias.x);
        v.y = fmaf(standardised(v.y, moments), weight.y, bias.y);
        v.z = fmaf(standardised(v.z, moments), weight.z, bias.z);
        v.w = fmaf(standardised(v.w, moments), weight.w, bias.w);
        if constexpr (IN_BLOCK)
            *(uint2 *)in_planes(p.planes, row, col) =
                make_uint2(pack_clamped_half2(v.x, v.y), pack_clamped_half2(v.z, v.w));
        else
            store4(p.out + (int64_t)row * p.cols, col, p.cols, v);
    });
}

struct LayerNormParams {
    uint64_t *stamp;
    RowsToNorm rows;
};

static __global__ void __launch_bounds__(32 * NORM_WARPS) layer_norm(const __grid_constant__ LayerNormParams p) {
    release_then_await(p.stamp);
    int row = blockIdx.x * NORM_WARPS + warp_index();
    if (row < p.rows.rows) norm_row<false>(p.rows, row);
}
