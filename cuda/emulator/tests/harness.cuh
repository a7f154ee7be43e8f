// What the test programs in this folder share. tools/cudabuild/emulate_test.go builds and runs them.
#pragma once

#include "../../kernels/intrinsics.cuh"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                                                             \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            printf("FAIL %s:%d: %s\n", __FILE__, __LINE__, #condition);                                                \
            exit(1);                                                                                                   \
        }                                                                                                              \
    } while (0)

#define REQUIRE_CUDA(call)                                                                                             \
    do {                                                                                                               \
        cudaError_t error_ = (call);                                                                                   \
        if (error_ != cudaSuccess) {                                                                                   \
            printf("FAIL %s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(error_));                                \
            exit(1);                                                                                                   \
        }                                                                                                              \
    } while (0)

static inline cudaStream_t new_stream() {
    cudaStream_t stream;
    REQUIRE_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

// Zeroed memory that both the host and kernels may use.
template <class T>
static T *pinned(size_t count) {
    void *p;
    REQUIRE_CUDA(cudaMallocHost(&p, count * sizeof(T)));
    memset(p, 0, count * sizeof(T));
    return (T *)p;
}
