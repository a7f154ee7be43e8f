// Storing BF16 keys, and the pieces that the other sparse attention kernels share.
#pragma once

#include <float.h>

#include "common.cuh"

constexpr int SPARSE_WARPS = 8;
constexpr int SPARSE_THREADS = 32 * SPARSE_WARPS;
// Key tiles in shared memory at once: the deep ring needs an H100's or an A100's capacity.
constexpr int SHALLOW_RING = 2, DEEP_RING = 4;

// How many positions a row sees: none if an op left a position that is out of range.
WEFT_DEVICE int positions_seen(int32_t position, int limit) {
    return position >= 0 && position < limit ? position + 1 : 0;
}

// Waits for the oldest tile of a ring in which all stages but one are being filled.
WEFT_DEVICE void ring_wait(int stages) {
    if (stages == DEEP_RING)
        copy_wait<DEEP_RING - 2>();
    else
        copy_wait<SHALLOW_RING - 2>();
    __syncthreads();
}

static inline int ring_stages(const wrt_context *context, size_t tile_bytes, size_t other_bytes) {
    return DEEP_RING * tile_bytes + other_bytes <= context->shared_limit ? DEEP_RING : SHALLOW_RING;
}

// A tile of BF16 rows in shared memory. Eight spare values put the rows of an ldmatrix in different banks.
template <int WIDTH>
struct TileRow {
    uint16_t values[WIDTH + 8];
};

struct StoreKeysParams {
    uint64_t *stamp;
    uint16_t *keys;
    const float *x;
    const int32_t *positions;
    int rows, dim, key_count;
};

// A warp for each row. It stands back if a later row has its position, so no two warps write one key.
static __global__ void __launch_bounds__(SPARSE_THREADS) store_keys(const StoreKeysParams p) {
    release_then_await(p.stamp);
    int lane = lane_index(), row = blockIdx.x * SPARSE_WARPS + threadIdx.x / 32;
    if (row >= p.rows) return;
    int32_t position = p.positions[row];
    bool dropped = positions_seen(position, p.key_count) == 0;
    for (int later = row + 1 + lane; later < p.rows; later += 32) dropped |= p.positions[later] == position;
    if (__ballot_sync(ALL_LANES, dropped)) return;
    for (int i = lane; i < p.dim; i += 32)
        p.keys[(int64_t)position * p.dim + i] = (uint16_t)pack_bfloat2(p.x[(int64_t)row * p.dim + i], 0);
}
