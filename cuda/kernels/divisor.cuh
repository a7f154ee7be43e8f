// Division by a constant of the launch, in two instructions where the general kind takes twenty.
#pragma once

#include "launch.cuh"

struct Divisor {
    int value;
    uint32_t inverse; // 2^31 / value, rounded up
};

static inline Divisor make_divisor(int64_t value) {
    Divisor divisor;
    divisor.value = (int)value;
    divisor.inverse = (uint32_t)wrt_ceil_div((int64_t)1 << 31, wrt_max(value, 1));
    return divisor;
}

// Exact while number * divisor.value is from 0 to 2^31.
WEFT_DEVICE int divide(int number, Divisor divisor) { return (int)((uint64_t)(2u * number) * divisor.inverse >> 32); }
