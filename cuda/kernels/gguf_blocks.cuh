// Reading weights as their files store them. Only the repacking at upload uses this.
#pragma once

#include "common.cuh"

// Rows of GGUF blocks, or the three arrays of an AWQ matrix.
struct Source {
    const uint8_t *data, *zeros, *scales;
    int dtype;
    int rows, cols;
    int block_cols, block_bytes; // for AWQ, block_cols is the group
};

WEFT_DEVICE bool source_has(const Source &s, int row, int k) { return row < s.rows && k < s.cols; }

WEFT_DEVICE const uint8_t *source_block(const Source &s, int row, int k) {
    return s.data + ((int64_t)row * (s.cols / s.block_cols) + k / s.block_cols) * s.block_bytes;
}

// The float16 at byte `at` of the block that holds (row, k); 0 in padding.
WEFT_DEVICE uint32_t source_half(const Source &s, int row, int k, int at) {
    return source_has(s, row, k) ? *(const uint16_t *)(source_block(s, row, k) + at) : 0;
}

// Output `row` from one line of AWQ words.
WEFT_DEVICE uint32_t awq_nibble(const Source &s, const uint8_t *words, int line, int row) {
    uint32_t word = ((const uint32_t *)words)[(int64_t)line * (s.rows / 8) + row / 8];
    return word >> (row % 8 / 2 * 4 + row % 2 * 16) & 15;
}

// Most planes put `run` consecutive values in the lowest field of as many bytes, the next `run` in the next field, and
// so on.
WEFT_DEVICE uint32_t plane_field(const uint8_t *plane, int i, int bits, int run) {
    int fields = 8 / bits;
    return plane[i / (run * fields) * run + i % run] >> (i / run % fields * bits) & ((1 << bits) - 1);
}

// The unsigned code of a weight; 0 in padding.
WEFT_DEVICE uint32_t source_code(const Source &s, int row, int k) {
    if (!source_has(s, row, k)) return 0;
    if (s.dtype == WEFT_AWQ) return awq_nibble(s, s.data, k, row);
    const uint8_t *b = source_block(s, row, k);
    int i = k & (s.block_cols - 1);
    switch (s.dtype) {
    case WEFT_Q8_0: return b[2 + i] ^ 0x80;
    case WEFT_Q4_0: return plane_field(b + 2, i, 4, 16);
    case WEFT_Q4_1: return plane_field(b + 4, i, 4, 16);
    case WEFT_Q5_0: return plane_field(b + 6, i, 4, 16) | plane_field(b + 2, i, 1, 1) << 4;
    case WEFT_Q5_1: return plane_field(b + 8, i, 4, 16) | plane_field(b + 4, i, 1, 1) << 4;
    case WEFT_Q2_K: return plane_field(b + 16, i, 2, 32);
    case WEFT_Q3_K: return plane_field(b + 32, i, 2, 32) | plane_field(b, i, 1, 32) << 2;
    case WEFT_Q4_K: return plane_field(b + 16, i, 4, 32);
    case WEFT_Q5_K: return plane_field(b + 48, i, 4, 32) | plane_field(b + 16, i, 1, 32) << 4;
    default: // Q6_K
        return plane_field(b, i, 4, 64) | plane_field(b + 128, i, 2, 32) << 4;
    }
}

// Q4_K and Q5_K: the 6-bit scale of a group of 32 in the low half, and its 6-bit minimum in the high half.
WEFT_DEVICE uint32_t source_scale_and_min(const Source &s, int row, int k) {
    if (!source_has(s, row, k)) return 0;
    const uint8_t *q = source_block(s, row, k) + 4;
    int j = k % 256 / 32;
    if (j < 4) return (q[j] & 63) | (q[j + 4] & 63) << 16;
    return ((q[j + 4] & 15) | q[j - 4] >> 6 << 4) | (q[j + 4] >> 4 | q[j] >> 6 << 4) << 16;
}

// The scale byte of a group of 16: for Q2_K as it is stored, for Q3_K and Q6_K the signed scale plus 128.
WEFT_DEVICE uint32_t source_scale_byte(const Source &s, int row, int k) {
    if (!source_has(s, row, k)) return 0;
    const uint8_t *b = source_block(s, row, k);
    int j = k % 256 / 16;
    if (s.dtype == WEFT_Q2_K) return b[j];
    if (s.dtype == WEFT_Q3_K) return (plane_field(b + 96, j, 4, 8) | plane_field(b + 104, j, 2, 4) << 4) + 128 - 32;
    return b[192 + j] ^ 0x80;
}
