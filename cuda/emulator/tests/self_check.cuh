// What the two checks of the intrinsics share. They compare with values that the host works out from the definitions.
// The same source runs on the emulator and, built with nvcc, on a GPU, which shows that the two agree.
#pragma once

#include "harness.cuh"

#include <algorithm>
#include <random>

static std::mt19937 generator(1);
static cudaStream_t stream;

template <class Params>
static void run(void (*kernel)(Params), int blocks, int threads, const Params &params, int shared_bytes = 16384) {
    REQUIRE_CUDA(WEFT_LAUNCH("check", kernel, blocks, threads, shared_bytes, stream, false, params));
    REQUIRE_CUDA(cudaStreamSynchronize(stream));
}

// ---- Narrow floats ----

struct format {
    int fraction_bits, bias;
    uint16_t infinity;

    // Reads infinity as the next power of two, which is how rounding treats it.
    long double magnitude(unsigned bits) const {
        int exponent = bits >> fraction_bits, one = 1 << fraction_bits;
        return ldexpl((bits & (one - 1)) + (exponent ? one : 0), std::max(exponent, 1) - bias - fraction_bits);
    }

    long double decode(uint16_t bits) const {
        unsigned rest = bits & 0x7fff;
        long double size = rest < infinity ? magnitude(rest) : rest == infinity ? INFINITY : NAN;
        return bits >> 15 ? -size : size;
    }

    // Searches for the two neighbours and takes the nearer, or on a tie the even one.
    uint16_t encode(long double x) const {
        if (x != x) return 0x7fff;
        unsigned low = 0, high = infinity;
        while (high - low > 1) {
            unsigned middle = (low + high) / 2;
            (magnitude(middle) <= fabsl(x) ? low : high) = middle;
        }
        long double tie = (magnitude(low) + magnitude(high)) / 2;
        return (fabsl(x) < tie || (fabsl(x) == tie && low % 2 == 0) ? low : high) | (signbit(x) ? 0x8000 : 0);
    }
};

constexpr format HALF = {10, 15, 0x7c00}, BFLOAT = {7, 127, 0x7f80};

constexpr int E4M3_LARGEST = 0x7e, E4M3_NAN = 0x7f;

static inline long double decode_e4m3(uint8_t code) {
    constexpr format E4M3 = {3, 7, E4M3_NAN};
    long double size = (code & 0x7f) == E4M3_NAN ? NAN : E4M3.magnitude(code & 0x7f);
    return code >> 7 ? -size : size;
}

// It has no infinity, and what is too large becomes the largest.
static inline uint8_t encode_e4m3(long double x) {
    constexpr format UP_TO_LARGEST = {3, 7, E4M3_LARGEST};
    if (x != x) return E4M3_NAN;
    uint16_t bits = UP_TO_LARGEST.encode(x);
    return (bits & 0x7f) | bits >> 15 << 7;
}
