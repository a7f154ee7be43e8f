// How x lies in memory for matmul_piped: in row blocks, each as [line][row][LINE_BYTES]. matmul_piped_jobs.cuh has the
// terms.
//
// In a line, the columns are in the order in which the lanes of a quad hold a weight's (formats.cuh): word i of each of
// the four lanes' 8 columns comes before word i + 1 of any. And wgmma wants the 16-byte pieces swizzled by the row.
#pragma once

#include "matmul.cuh"

// The byte at which a row's first line starts. block_rows is a power of two.
WEFT_DEVICE int64_t row_in_lines(int block_rows, int64_t row_bytes, int row) {
    return (row & -block_rows) * row_bytes + (row & (block_rows - 1)) * LINE_BYTES;
}

// Where a lane stores its four columns from `col` on, counted from there. A lane's two words of 16-bit values lie
// apart, but each beside one of the lane that is 8 columns away. So the two lanes trade_words first.
WEFT_DEVICE int64_t four_in_lines(int block_rows, unsigned row, unsigned col, int value_bytes) {
    if (value_bytes == 2 && col & 8) col -= 6;
    unsigned word = col % 8 * value_bytes / 4;
    unsigned byte = col / STEP_COLS * STEP_COLS * value_bytes + 16 * word + col % STEP_COLS / 8 * 4;
    return (int64_t)(byte - byte % LINE_BYTES) * block_rows + (byte % LINE_BYTES ^ row % 8 * 16);
}

// Each four lanes have 16 consecutive columns.
WEFT_DEVICE uint2 trade_words(uint2 pairs) {
    bool later = lane_index() & 2;
    uint32_t traded = __shfl_xor_sync(ALL_LANES, later ? pairs.x : pairs.y, 2);
    return later ? make_uint2(traded, pairs.y) : make_uint2(pairs.x, traded);
}

// A gated product can leave its result as the x of the next product, in float16, and so spare that its narrow_rows. But
// a row's Range must then be known beforehand, and is fitted to a bound: neither factor of an inner value can exceed
// the norm of x's row times that of the weight's. Values are usually 2^14 to 2^22 times smaller, and keep all their
// bits down to 2^27.
struct NarrowedResult {
    uint8_t *values;     // null if the result is stored as it is
    int block_rows;      // or 0 for plain rows: e4m3 needs the true Range, so narrow_rows then makes that x from them
    float *inverses;     // [row], which narrow_rows writes along with those of x
    float largest_norms; // the product of the two weights'
};

// Whether the weights allow it. Whole chunks leave no padding to be cleared.
static inline bool can_narrow_result(const wrt_matrix &up, const wrt_matrix &gate, const wrt_matrix &down) {
    bool has_bound = up.largest_norm * gate.largest_norm > 0 && up.largest_norm * gate.largest_norm < INFINITY;
    return has_bound && down.cols % CHUNK_COLS == 0 && !decodes_to_bfloat(down);
}

static inline NarrowedResult narrowed_result(const wrt_matrix &up, const wrt_matrix &gate, uint8_t *values,
                                             int block_rows, float *inverses) {
    NarrowedResult result;
    result.values = values;
    result.block_rows = block_rows;
    result.inverses = inverses;
    result.largest_norms = up.largest_norm * gate.largest_norm;
    return result;
}
