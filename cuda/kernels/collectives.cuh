// What is left to do after NCCL has gathered every rank's tensor, one after another.
//
// clang-format off
//   add_ranks     a thread takes one value of the sum
//   join_ranks    a thread takes one value of the joined rows
// clang-format on
#pragma once

#include "each_element.cuh"

struct AddRanksParams {
    uint64_t *stamp;
    float *out;         // [count]
    const float *parts; // [rank][count]
    int64_t count;
    int ranks;
};

static __global__ void add_ranks(const AddRanksParams p) {
    release_then_await(p.stamp);
    FOR_EACH_ELEMENT(i, p.count) {
        float sum = p.parts[i];
        for (int rank = 1; rank < p.ranks; rank++) sum += p.parts[rank * p.count + i];
        p.out[i] = sum;
    }
}

struct JoinRanksParams {
    uint64_t *stamp;
    float *out;         // [rows][cols]
    const float *parts; // [rank][rows][part_cols]
    int64_t rows;
    int cols, part_cols;
};

static __global__ void join_ranks(const JoinRanksParams p) {
    release_then_await(p.stamp);
    FOR_EACH_ELEMENT(i, p.rows * p.cols) {
        int64_t row = i / p.cols;
        int col = (int)(i % p.cols);
        int rank = col / p.part_cols;
        p.out[i] = p.parts[(rank * p.rows + row) * p.part_cols + col % p.part_cols];
    }
}
