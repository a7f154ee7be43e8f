// What all formats share: the sizes of a tile and a step, and a weight as its file stores it. formats.cuh has the
// terms.
#pragma once

#include "../common.cuh"

constexpr int TILE_ROWS = 16;
constexpr int STEP_COLS = 32;

// A weight in device memory, on its way to being packed.
struct Source {
    const uint8_t *data;   // rows of blocks; for AWQ, the codes
    const uint8_t *zeros;  // AWQ only
    const uint8_t *scales; // AWQ only
    int rows, cols;
    int group_cols;   // AWQ only: the columns that share a scale
    float prescale;   // the weight's
    weft_dtype dtype; // of the blocks
};

// Whether (row, col) is a weight, and not padding.
WEFT_DEVICE bool source_has(const Source &source, int row, int col) { return row < source.rows && col < source.cols; }

// The size of a type's blocks, from the table that Go and C share. A type that it lacks does not compile.
template <weft_dtype DTYPE>
struct BlockSize;

#define DEFINE_SIZE(name, values, bytes)                                                                               \
    template <>                                                                                                        \
    struct BlockSize<WEFT_##name> {                                                                                    \
        static constexpr int COLS = values;                                                                            \
        static constexpr int BYTES = bytes;                                                                            \
    };
WRT_FOR_EACH_DTYPE(DEFINE_SIZE)
#undef DEFINE_SIZE
