// GGUF's types with blocks of 32 weights: Q8_0, Q4_0, Q5_0, Q4_1 and Q5_1. A block is one step of one row.
#pragma once

#include "affine.cuh"
#include "gguf.cuh"

// ---- weight = (code - ZERO) * scale ----

// A word of scales is one step's, for both rows.
template <class Block, class Arrangement, int ZERO>
struct CentredDecoder : GgufDecoder<Block> {
    typedef Arrangement Codes;
    static constexpr int SCALE_WORDS = Codes::COLS / STEP_COLS;
    static constexpr int SCALE_OWNERS = 8;

    WEFT_DEVICE uint32_t pack_scales(const Source &source, int row, int col, int word) {
        return scales_of_both_rows<Block>(source, row, col + STEP_COLS * word);
    }

    WEFT_DEVICE void decode(const uint32_t *codes, const uint32_t *scales, int step, int half, uint32_t *pairs) {
        decode_centred<Codes, ZERO>(codes, step, half, half2_pick(scales[step], half), pairs);
    }
};

struct BlockQ8_0 {
    static constexpr weft_dtype DTYPE = WEFT_Q8_0;
    uint16_t scale;
    int8_t values[32];

    WEFT_DEVICE uint32_t code(const BlockQ8_0 &block, int i) { return block.values[i] + 128; }
};
struct Q8_0 : CentredDecoder<BlockQ8_0, ByteCodes, 128> {};

struct BlockQ4_0 {
    static constexpr weft_dtype DTYPE = WEFT_Q4_0;
    uint16_t scale;
    uint8_t codes[16];

    WEFT_DEVICE uint32_t code(const BlockQ4_0 &block, int i) { return bit_field(block.codes, i, 4, 16); }
};
struct Q4_0 : CentredDecoder<BlockQ4_0, PlaneCodes<4>, 8> {};

struct BlockQ5_0 {
    static constexpr weft_dtype DTYPE = WEFT_Q5_0;
    uint16_t scale;
    uint8_t high_bits[4];
    uint8_t low_bits[16];

    WEFT_DEVICE uint32_t code(const BlockQ5_0 &block, int i) {
        return bit_field(block.low_bits, i, 4, 16) | bit_field(block.high_bits, i, 1, 1) << 4;
    }
};
struct Q5_0 : CentredDecoder<BlockQ5_0, PlaneCodes<4, 1>, 16> {};

// ---- weight = code * scale + offset ----

// Word 2 * step + half of the scales is that block's scale and offset.
template <class Block, class Arrangement>
struct OffsetDecoder : GgufDecoder<Block> {
    typedef Arrangement Codes;
    static constexpr int SCALE_WORDS = 2 * Codes::COLS / STEP_COLS;
    static constexpr int SCALE_OWNERS = 8;

    WEFT_DEVICE uint32_t pack_scales(const Source &source, int row, int col, int word) {
        int step = word / 2;
        int half = word % 2;
        const Block *block = find_block<Block>(source, row + 8 * half, col + STEP_COLS * step);
        if (!block) return 0;
        return block->scale | (uint32_t)block->offset << 16;
    }

    WEFT_DEVICE void decode(const uint32_t *codes, const uint32_t *scales, int step, int half, uint32_t *pairs) {
        decode_offset<Codes>(codes, step, half, scales[2 * step + half], pairs);
    }
};

struct BlockQ4_1 {
    static constexpr weft_dtype DTYPE = WEFT_Q4_1;
    uint16_t scale;
    uint16_t offset;
    uint8_t codes[16];

    WEFT_DEVICE uint32_t code(const BlockQ4_1 &block, int i) { return bit_field(block.codes, i, 4, 16); }
};
struct Q4_1 : OffsetDecoder<BlockQ4_1, PlaneCodes<4>> {};

struct BlockQ5_1 {
    static constexpr weft_dtype DTYPE = WEFT_Q5_1;
    uint16_t scale;
    uint16_t offset;
    uint8_t high_bits[4];
    uint8_t low_bits[16];

    WEFT_DEVICE uint32_t code(const BlockQ5_1 &block, int i) {
        return bit_field(block.low_bits, i, 4, 16) | bit_field(block.high_bits, i, 1, 1) << 4;
    }
};
struct Q5_1 : OffsetDecoder<BlockQ5_1, PlaneCodes<4, 1>> {};
