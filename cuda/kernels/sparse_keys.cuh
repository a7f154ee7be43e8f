// Storing BF16 keys, in which a warp takes one row, and what the other sparse attention kernels share.
//
// clang-format off
//   position   a key's row in the tensor of keys. A row of q at some position sees the keys up to that one.
//   tile       the keys that a block works on at once
//   ring       shared memory for a few tiles, which are its stages. The block works on one while copies fill the others.
// clang-format on
#pragma once

#include "common.cuh"
#include "plan.cuh"

// How many positions a row sees. An earlier op may have computed a position that is out of range, and that sees none.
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

WEFT_DEVICE int next_stage(int stage, int stages) { return stage + 1 == stages ? 0 : stage + 1; }

// A row of BF16 in shared memory. Eight spare values put the rows of an ldmatrix in different banks.
template <int WIDTH>
struct TileRow {
    uint16_t values[WIDTH + 8];
};

struct StoreKeysParams {
    uint64_t *stamp;
    uint16_t *keys;           // [key_count][dim]
    const float *x;           // [rows][dim]
    const int32_t *positions; // [rows]
    int rows, dim, key_count;
};

// Of several rows with one position only the last is stored, so no two warps write the same key.
static __global__ void __launch_bounds__(SPARSE_THREADS) store_keys(const StoreKeysParams p) {
    release_then_await(p.stamp);
    int lane = lane_index();
    int row = blockIdx.x * SPARSE_WARPS + threadIdx.x / 32;
    if (row >= p.rows) return;
    int32_t position = p.positions[row];
    bool dropped = positions_seen(position, p.key_count) == 0;
    for (int later = row + 1 + lane; later < p.rows; later += 32) dropped |= p.positions[later] == position;
    if (__ballot_sync(ALL_LANES, dropped)) return;
    for (int i = lane; i < p.dim; i += 32)
        p.keys[(int64_t)position * p.dim + i] = (uint16_t)pack_bfloat2(p.x[(int64_t)row * p.dim + i], 0);
}
