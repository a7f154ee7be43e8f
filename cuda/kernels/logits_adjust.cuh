// Biases, penalties and masks.
//
// A block takes ADJUST_COLS columns of one row. It copies and masks them, and then goes through all of the row's edits
// for those that name one of its columns. In place, a row with no mask touches only what it edits.
#pragma once

#include "common.cuh"

constexpr int ADJUST_THREADS = 512;
constexpr int ADJUST_EACH = 8;
constexpr int ADJUST_COLS = ADJUST_THREADS * ADJUST_EACH;

// An edit is a float4 of column, bias, repeat factor and penalty.
constexpr int EDIT_VALUES = 4;

struct AdjustParams {
    uint64_t *stamp;
    float *out;               // [row][cols]; may be logits
    const float *logits;      // [row][cols]
    const float *edits;       // [edit_count][EDIT_VALUES], or null
    const int32_t *edit_ends; // [row]
    const uint32_t *masks;    // [mask_count][mask_words], or null
    const int32_t *mask_rows; // [row]
    int cols, edit_count, mask_count, mask_words;
};

// A null mask allows every column.
WEFT_DEVICE bool allows(const uint32_t *mask, int col) { return !mask || (mask[col / 32] >> col % 32 & 1); }

WEFT_DEVICE void copy_and_mask(float *out, const float *logits, const uint32_t *mask, int first, int end) {
    bool in_place = out == logits;
    bool allowed[ADJUST_EACH];
    float values[ADJUST_EACH];
    WEFT_UNROLL
    for (int i = 0; i < ADJUST_EACH; i++) {
        int col = first + i * ADJUST_THREADS + threadIdx.x;
        allowed[i] = col < end && allows(mask, col);
        values[i] = col < end && !in_place ? logits[col] : 0;
    }
    WEFT_UNROLL
    for (int i = 0; i < ADJUST_EACH; i++) {
        int col = first + i * ADJUST_THREADS + threadIdx.x;
        if (col < end && !(in_place && allowed[i])) out[col] = allowed[i] ? values[i] : -INFINITY;
    }
}

WEFT_DEVICE float edited(float logit, float4 edit) {
    float biased = logit + edit.y;
    return (biased > 0 ? biased / edit.z : biased * edit.z) - edit.w;
}

// blockIdx.x is the row. An index that an op wrote, and that is out of range, stands for no mask and no further edits.
static __global__ void __launch_bounds__(ADJUST_THREADS) adjust_logits(const AdjustParams p) {
    release_then_await(p.stamp);
    int row = blockIdx.x;
    int first = blockIdx.y * ADJUST_COLS;
    int end = min(first + ADJUST_COLS, p.cols);
    float *out = p.out + (int64_t)row * p.cols;
    int mask_row = p.masks ? p.mask_rows[row] : -1;
    const uint32_t *mask =
        mask_row >= 0 && mask_row < p.mask_count ? p.masks + (int64_t)mask_row * p.mask_words : nullptr;
    copy_and_mask(out, p.logits + (int64_t)row * p.cols, mask, first, end);
    if (!p.edits) return;

    int first_edit = row > 0 ? min(max(p.edit_ends[row - 1], 0), p.edit_count) : 0;
    int end_edit = min(p.edit_ends[row], p.edit_count);
    __syncthreads();
    for (int i = first_edit + threadIdx.x; i < end_edit; i += ADJUST_THREADS) {
        float4 edit = ((const float4 *)p.edits)[i];
        bool is_ours = edit.x >= (float)first && edit.x < (float)end;
        if (is_ours && allows(mask, (int)edit.x)) out[(int)edit.x] = edited(out[(int)edit.x], edit);
    }
}
