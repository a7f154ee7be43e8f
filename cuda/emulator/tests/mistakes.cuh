// Runs kernels with one planted mistake each. `PROGRAM NAME` runs one with its mistake and then without, and prints
// what CUDA says of each run. The comment on the faulty line lets the test check the line in the report.
#pragma once

#include "harness.cuh"

constexpr int BLOCKS = 3;

struct params {
    uint32_t *in, *out;
    uint32_t *host; // ordinary host memory
    uint32_t *freed, *settled;
    bool wrong;
};

struct mistake {
    const char *name;
    void (*kernel)(params);
};

// What all the kernels of a program are launched with. Each allocation has so many words.
struct setting {
    const char *profile;
    int threads, shared_bytes, words;
};

#define KERNEL(name) static __global__ void name(params p)
#define CASE(name) {#name, name}
#define TID threadIdx.x
#define GID (blockIdx.x * blockDim.x + threadIdx.x)
#define SHARED ((uint32_t *)shared_memory())
#define SHARED_ROWS ((uint4 *)shared_memory())

KERNEL(fill_input) { p.in[GID] = GID; }

static cudaError_t run(const mistake &m, const setting &s, bool wrong) {
    setenv("WEFT_EMULATOR_PROFILE", s.profile, 1);
    cudaStream_t stream = new_stream();
    size_t bytes = s.words * sizeof(uint32_t);
    params p = {nullptr, nullptr, (uint32_t *)calloc(1, 4), nullptr, nullptr, wrong};
    REQUIRE_CUDA(cudaMalloc((void **)&p.freed, bytes));
    REQUIRE_CUDA(cudaFree(p.freed));
    REQUIRE_CUDA(cudaMalloc((void **)&p.in, bytes));
    REQUIRE_CUDA(cudaMalloc((void **)&p.out, bytes));
    REQUIRE_CUDA(cudaMalloc((void **)&p.settled, bytes));
    emuMarkSettled(p.settled);
    REQUIRE_CUDA(cudaMemsetAsync(p.out, 0, bytes, stream));
    REQUIRE_CUDA(WEFT_LAUNCH("fill_input", fill_input, BLOCKS, s.threads, 0, stream, false, p));
    bool overlap = strstr(m.name, "overlap") == m.name;
    REQUIRE_CUDA(WEFT_LAUNCH(m.name, m.kernel, BLOCKS, s.threads, s.shared_bytes, stream, overlap, p));
    cudaError_t error = cudaStreamSynchronize(stream);
    REQUIRE(cudaStreamSynchronize(stream) == error);
    REQUIRE_CUDA(cudaStreamDestroy(stream));
    free(p.host);
    return error;
}

// With no argument, lists the cases. The fixed kernel runs second, to show that a fault leaves the emulator usable.
template <size_t COUNT>
static int run_mistake(int argc, char **argv, const mistake (&cases)[COUNT], const setting &s) {
    for (const mistake &m : cases) {
        if (argc == 1) puts(m.name);
        if (argc == 1 || strcmp(m.name, argv[1]) != 0) continue;
        puts(cudaGetErrorString(run(m, s, true)));
        puts(cudaGetErrorString(run(m, s, false)));
    }
    return 0;
}
