// Join: out = (residual + norm(the sum of one or two branches, each with its own norm)) * scale.
//
// A block takes one row, and a thread four columns of it. A step of a model waits for this kernel, so a thread asks for
// all its inputs at once and keeps them in registers. Only in a row too wide for that does it have further columns,
// which it loads again for each of the three stages: the branches' norms, the norm of their sum, and the result.
#pragma once

#include "common.cuh"

constexpr int JOIN_MAX_THREADS = 1024;
constexpr int JOIN_BRANCHES = 2;

struct JoinParams {
    uint64_t *stamp;
    float *out;                    // [row][cols]
    const float *residual;         // likewise
    const float *x[JOIN_BRANCHES]; // likewise; the second may be null
    wrt_norm branch_norms[JOIN_BRANCHES];
    wrt_norm norm;
    float scale;
    int rows, cols;
};

// For from_each_warp.
struct JoinShared {
    float2 branch_squares[32];
    float sum_squares[32];
};

// Four columns of every input. An absent branch is zeros, and an absent weight is ones.
struct JoinInputs {
    float4 x[JOIN_BRANCHES];
    float4 branch_weights[JOIN_BRANCHES];
    float4 weight;
    float4 residual;
};

WEFT_DEVICE float4 load_weight4(wrt_norm norm, int col, int cols) {
    return norm.weight ? load4(norm.weight, col, cols) : make_float4(1, 1, 1, 1);
}

WEFT_DEVICE JoinInputs load_inputs(const JoinParams &p, int64_t row_start, int col) {
    JoinInputs in;
    WEFT_UNROLL
    for (int i = 0; i < JOIN_BRANCHES; i++) {
        in.x[i] = p.x[i] ? load4(p.x[i] + row_start, col, p.cols) : zeros4();
        in.branch_weights[i] = load_weight4(p.branch_norms[i], col, p.cols);
    }
    in.weight = load_weight4(p.norm, col, p.cols);
    in.residual = load4(p.residual + row_start, col, p.cols);
    return in;
}

// What a norm multiplies a row by, beside its weight. Lane w has the sum of the squares of warp w.
WEFT_DEVICE float norm_factor(wrt_norm norm, float squares, int cols) {
    float factor = inverse_rms(warp_sum(squares), cols, norm.eps);
    return norm.weight ? factor : 1;
}

WEFT_DEVICE float4 sum_branches(const JoinInputs &in, float2 factors) {
    return add4(mul4(scale4(in.x[0], factors.x), in.branch_weights[0]),
                mul4(scale4(in.x[1], factors.y), in.branch_weights[1]));
}

WEFT_DEVICE float4 joined(const JoinParams &p, const JoinInputs &in, float2 factors, float sum_factor) {
    float4 sum = mul4(scale4(sum_branches(in, factors), sum_factor), in.weight);
    return scale4(add4(in.residual, sum), p.scale);
}

// A thread stores only the columns that it alone loads, so out may be any of the inputs.
WEFT_DEVICE void join_row(const JoinParams &p, int64_t row_start, JoinShared *shared) {
    int first = 4 * threadIdx.x;
    int step = 4 * blockDim.x;
    const JoinInputs held = load_inputs(p, row_start, first);

    float2 squares = make_float2(squares4(held.x[0]), squares4(held.x[1]));
    for (int col = first + step; col < p.cols; col += step) {
        JoinInputs in = load_inputs(p, row_start, col);
        squares.x += squares4(in.x[0]);
        squares.y += squares4(in.x[1]);
    }
    squares = from_each_warp(make_float2(warp_sum(squares.x), warp_sum(squares.y)), shared->branch_squares);
    float2 factors = make_float2(norm_factor(p.branch_norms[0], squares.x, p.cols),
                                 norm_factor(p.branch_norms[1], squares.y, p.cols));

    float sum_factor = 1;
    if (p.norm.weight) {
        float sum_squares = squares4(sum_branches(held, factors));
        for (int col = first + step; col < p.cols; col += step)
            sum_squares += squares4(sum_branches(load_inputs(p, row_start, col), factors));
        sum_factor = norm_factor(p.norm, from_each_warp(warp_sum(sum_squares), shared->sum_squares), p.cols);
    }

    store4(p.out + row_start, first, p.cols, joined(p, held, factors, sum_factor));
    for (int col = first + step; col < p.cols; col += step)
        store4(p.out + row_start, col, p.cols, joined(p, load_inputs(p, row_start, col), factors, sum_factor));
}

static __global__ void __launch_bounds__(JOIN_MAX_THREADS) join_rows(const __grid_constant__ JoinParams p) {
    dependency_release();
    if (threadIdx.x == 0 && blockIdx.x == 0) {
        prefetch_floats(p.branch_norms[0].weight, p.cols);
        prefetch_floats(p.branch_norms[1].weight, p.cols);
        prefetch_floats(p.norm.weight, p.cols);
    }
    await_inputs(p.stamp);
    for (int64_t row = blockIdx.x; row < p.rows; row += gridDim.x) {
        join_row(p, row * p.cols, (JoinShared *)shared_memory());
        __syncthreads(); // the next row reuses the shared memory
    }
}
