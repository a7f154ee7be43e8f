// The IQ2 and IQ3 types. A block is 256 weights, and weight = +-scale * (2 * factor + 1) / 8 * magnitude.
//
// clang-format off
//   grid     a type's list of magnitudes, a byte each. An index picks 8 of them in IQ2, and 4 in IQ3.
//   factor   4 bits that 16 or 32 weights share
//   eight    8 consecutive weights: what a lane has in one step and half
//
// Every format is compiled into every matmul, so five types share three decoders. An XXS type is widened at upload to
// the fields of the next larger type, and each slab says which grid its indices are for.
// clang-format on
#pragma once

#include "affine.cuh"
#include "gguf.cuh"
#include "iq_grids.h"

// ---- The file's blocks. In place of code(), each has eight(block, i), which reads its i-th eight. ----

struct Eight {
    uint32_t indices[2]; // IQ2 has only the first
    uint32_t signs;      // a set bit makes that weight negative
    uint32_t factor;
};

// Some types store seven signs. The eighth makes the number of negative weights even.
WEFT_DEVICE uint32_t with_eighth_sign(uint32_t stored) { return (stored & 127) | __popc(stored & 127) % 2 << 7; }

// What four eights share in the XXS types: seven signs for each, and then the factor.
struct SignsAndFactor {
    uint16_t low, high;

    // Eight number i, but for its indices.
    WEFT_DEVICE Eight eight(SignsAndFactor shared, int i) {
        uint32_t word = shared.low | (uint32_t)shared.high << 16;
        Eight eight = {};
        eight.signs = with_eighth_sign(word >> 7 * i);
        eight.factor = word >> 28;
        return eight;
    }
};

struct BlockIQ2_XXS {
    static constexpr weft_dtype DTYPE = WEFT_IQ2_XXS;
    static constexpr int GRID = IQ2_XXS_GRID;
    uint16_t scale;
    struct {
        uint8_t indices[4];
        SignsAndFactor shared;
    } groups[8];

    WEFT_DEVICE Eight eight(const BlockIQ2_XXS &block, int i) {
        Eight eight = SignsAndFactor::eight(block.groups[i / 4].shared, i % 4);
        eight.indices[0] = block.groups[i / 4].indices[i % 4];
        return eight;
    }
};

struct BlockIQ2_XS {
    static constexpr weft_dtype DTYPE = WEFT_IQ2_XS;
    static constexpr int GRID = IQ2_XS_GRID;
    uint16_t scale;
    uint16_t codes[32]; // an index of 9 bits, and then seven signs
    uint8_t factors[8];

    WEFT_DEVICE Eight eight(const BlockIQ2_XS &block, int i) {
        Eight eight = {};
        eight.indices[0] = block.codes[i] & 511;
        eight.signs = with_eighth_sign(block.codes[i] >> 9);
        eight.factor = bit_field(block.factors, i / 2, 4, 1);
        return eight;
    }
};

struct BlockIQ2_S {
    static constexpr weft_dtype DTYPE = WEFT_IQ2_S;
    static constexpr int GRID = IQ2_S_GRID;
    uint16_t scale;
    uint8_t low_bits[32]; // of the indices
    uint8_t signs[32];
    uint8_t high_bits[8];
    uint8_t factors[8];

    WEFT_DEVICE Eight eight(const BlockIQ2_S &block, int i) {
        Eight eight = {};
        eight.indices[0] = block.low_bits[i] | bit_field(block.high_bits, i, 2, 1) << 8;
        eight.signs = block.signs[i];
        eight.factor = bit_field(block.factors, i / 2, 4, 1);
        return eight;
    }
};

struct BlockIQ3_XXS {
    static constexpr weft_dtype DTYPE = WEFT_IQ3_XXS;
    static constexpr int GRID = IQ3_XXS_GRID;
    uint16_t scale;
    uint8_t indices[64];
    SignsAndFactor shared[8];

    WEFT_DEVICE Eight eight(const BlockIQ3_XXS &block, int i) {
        Eight eight = SignsAndFactor::eight(block.shared[i / 4], i % 4);
        for (int j = 0; j < 2; j++) eight.indices[j] = block.indices[2 * i + j];
        return eight;
    }
};

struct BlockIQ3_S {
    static constexpr weft_dtype DTYPE = WEFT_IQ3_S;
    static constexpr int GRID = IQ3_S_GRID;
    uint16_t scale;
    uint8_t low_bits[64]; // of the indices
    uint8_t high_bits[8];
    uint8_t signs[32];
    uint8_t factors[4];

    WEFT_DEVICE Eight eight(const BlockIQ3_S &block, int i) {
        Eight eight = {};
        for (int j = 0; j < 2; j++)
            eight.indices[j] = block.low_bits[2 * i + j] | bit_field(block.high_bits, 2 * i + j, 1, 1) << 8;
        eight.signs = block.signs[i];
        eight.factor = bit_field(block.factors, i / 4, 4, 1);
        return eight;
    }
};

// The eight whose first weight is (row, col); zeros in padding.
template <class Block>
WEFT_DEVICE Eight read_eight(const Source &source, int row, int col) {
    const Block *block = find_block<Block>(source, row, col);
    return block ? Block::eight(*block, col % BlockSize<Block::DTYPE>::COLS / 8) : Eight{};
}

// ---- The decoders ----

// An arrangement with one code of BITS bits for each eight. A lane's 16 lie end to end, in the order [step][half].
template <int BITS>
struct EightCodes {
    static constexpr int COLS = 256;
    static constexpr int WORDS = 16 * BITS / 32;

    // The code is in the low bits of the result, and the rest are of no use.
    WEFT_DEVICE uint32_t code(const uint32_t *words, int step, int half) {
        int at = (2 * step + half) * BITS;
        uint32_t bits = words[at / 32] >> at % 32;
        return at % 32 + BITS > 32 ? bits | words[at / 32 + 1] << (32 - at % 32) : bits;
    }

    template <class Decoder>
    WEFT_DEVICE uint32_t pack(const Source &source, int row, int col, int word) {
        uint32_t packed = 0;
        WEFT_NO_UNROLL
        for (int i = 32 * word / BITS; i * BITS < 32 * (word + 1); i++) {
            uint32_t code = Decoder::read_code(source, row + 8 * (i % 2), col + STEP_COLS * (i / 2));
            int at = i * BITS - 32 * word;
            packed |= at < 0 ? code >> -at : code << at;
        }
        return packed;
    }
};

// Takes weights of Block's type and of Smaller's. A code is SIGN_BITS signs and then INDICES indices. A step has
// FACTORS factors in each row.
//
// A quad's scales are its factors, then a word with the block scales of both rows, and then the start of the grid. Each
// word of factors has four steps: the upper row's in its low half, and the lower row's above. Where a step has two
// factors, the words of its first 16 columns come first.
template <class Block, class Smaller, int SIGN_BITS, int INDICES, int INDEX_BITS, int FACTORS>
struct GridDecoder {
    static constexpr weft_dtype DTYPE = Block::DTYPE;
    static constexpr int BLOCK_COLS = BlockSize<DTYPE>::COLS;
    static constexpr bool BFLOAT = false;
    typedef EightCodes<SIGN_BITS + INDICES * INDEX_BITS> Codes;
    static constexpr int FACTOR_WORDS = 2 * FACTORS;
    static constexpr int SCALE_WORDS = FACTOR_WORDS + 2;
    static constexpr int SCALE_OWNERS = 8;

    WEFT_DEVICE Eight read(const Source &source, int row, int col) {
        return source.dtype == DTYPE ? read_eight<Block>(source, row, col) : read_eight<Smaller>(source, row, col);
    }

    // The code of the eight whose first weight is (row, col).
    WEFT_DEVICE uint32_t read_code(const Source &source, int row, int col) {
        Eight eight = read(source, row, col);
        uint32_t indices = eight.indices[0] | eight.indices[1] << INDEX_BITS;
        return eight.signs % (1 << SIGN_BITS) | indices << SIGN_BITS;
    }

    WEFT_DEVICE uint32_t pack_scales(const Source &source, int row, int col, int word) {
        bool own = source.dtype == DTYPE;
        if (word == FACTOR_WORDS + 1) return own ? Block::GRID : Smaller::GRID;
        if (word == FACTOR_WORDS)
            return own ? scales_of_both_rows<Block>(source, row, col) : scales_of_both_rows<Smaller>(source, row, col);
        uint32_t factors = 0;
        WEFT_NO_UNROLL
        for (int i = 0; i < 8; i++) {
            int step = word % 2 * 4 + i % 4;
            factors |= read(source, row + 8 * (i / 4), col + STEP_COLS * step + word / 2 * 16).factor << 4 * i;
        }
        return factors;
    }

    // scale * (2 * factor + 1) / 8 of both rows, as a pair.
    WEFT_DEVICE uint32_t step_scales(const uint32_t *scales, int step) {
        constexpr uint32_t HALF2_QUARTER = 0x34003400u, HALF2_EIGHTH = 0x30003000u;
        uint32_t factors = lane_in_quad() < 2 ? scales[step / 4] : scales[FACTOR_WORDS - 2 + step / 4];
        uint32_t both_rows = fields_to_halves(factors >> step % 4 * 4, 0x000f000f);
        return half2_mul(half2_fma(both_rows, HALF2_QUARTER, HALF2_EIGHTH), scales[FACTOR_WORDS]);
    }

    // The 8 magnitudes that a code's indices pick.
    WEFT_DEVICE uint2 look_up(const uint32_t *grid, uint32_t code) {
        uint32_t first = (code >> SIGN_BITS) % (1 << INDEX_BITS);
        if constexpr (INDICES == 1)
            return ((const uint2 *)grid)[first];
        else
            return make_uint2(grid[first], grid[(code >> (SIGN_BITS + INDEX_BITS)) % (1 << INDEX_BITS)]);
    }

    WEFT_DEVICE void decode(const uint32_t *codes, const uint32_t *scales, int step, int half, uint32_t *pairs) {
        uint32_t code = Codes::code(codes, step, half);
        uint2 magnitudes = look_up(GRID_WORDS + scales[FACTOR_WORDS + 1], code);
        uint32_t scale = half2_pick(step_scales(scales, step), half);
        // A second copy 15 bits up puts each odd sign 16 bits above the even one before it.
        uint32_t signs = (SIGN_BITS == 7 ? with_eighth_sign(code) : code & 255) * 0x8001;
        WEFT_UNROLL
        for (int pair = 0; pair < 4; pair++) {
            uint32_t biased = spread_bytes(pair < 2 ? magnitudes.x : magnitudes.y, pair % 2, in_register(HALF2_1024));
            uint32_t values = and_or(signs << (15 - 2 * pair), 0x80008000u, half2_sub(biased, HALF2_1024));
            pairs[pair] = half2_mul(values, scale);
        }
    }
};

// clang-format off
//                                                     signs  indices  bits each  factors
struct IQ2_XS : GridDecoder<BlockIQ2_XS, BlockIQ2_XXS, 7,     1,       9,         2> {};
struct IQ2_S  : GridDecoder<BlockIQ2_S,  BlockIQ2_S,   8,     1,       10,        2> {};
struct IQ3_S  : GridDecoder<BlockIQ3_S,  BlockIQ3_XXS, 8,     2,       9,         1> {};
// clang-format on

// The type whose decoder takes weights of this one.
static inline weft_dtype widened_type(weft_dtype dtype) {
    if (dtype == WEFT_IQ2_XXS) return WEFT_IQ2_XS;
    if (dtype == WEFT_IQ3_XXS) return WEFT_IQ3_S;
    return dtype;
}
