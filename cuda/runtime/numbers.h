/* Integer helpers. */
#ifndef WEFT_RUNTIME_NUMBERS_H
#define WEFT_RUNTIME_NUMBERS_H

#include <stdint.h>

/* The most rows, columns or positions. Each count then fits an int32_t, with room to round it up. */
#define WRT_MAX_DIM ((int64_t)1 << 30)

static inline int64_t wrt_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t wrt_round_up(int64_t a, int64_t b) { return wrt_ceil_div(a, b) * b; }
static inline int64_t wrt_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t wrt_max(int64_t a, int64_t b) { return a > b ? a : b; }

#endif
