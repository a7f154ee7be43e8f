// MXFP4: blocks of 32 e2m1 floats, each with a power of two for its scale. A block is one step of one row.
//
// The scales have the range of float32, so the weight's prescale brings the largest to the top of float16's. Blocks
// whose scales are up to 2^24 times smaller are then exact. Beyond that they are rounded, and beyond 2^29 they are
// zero.
#pragma once

#include "affine.cuh"
#include "e2m1.cuh"
#include "gguf.cuh"

struct BlockMXFP4 {
    static constexpr weft_dtype DTYPE = WEFT_MXFP4;
    uint8_t exponent; // of the scale, as the exponent field of a float32
    uint8_t codes[16];

    WEFT_DEVICE uint32_t code(const BlockMXFP4 &block, int i) { return bit_field(block.codes, i, 4, 16); }
};

// A scale is kept as the high byte of a float16. A word has those of two steps, in the order [step][half].
struct MXFP4 : GgufDecoder<BlockMXFP4> {
    typedef E2m1Codes Codes;
    static constexpr int SCALE_WORDS = 4;
    static constexpr int SCALE_OWNERS = 8;

    // What the prescale makes of the largest exponent field: 2^1, which decode_e2m1 wants as 2^15.
    static constexpr int LARGEST_EXPONENT = 127 + 15 - E2M1_HALVINGS;

    WEFT_DEVICE uint32_t scale_byte(const Source &source, const BlockMXFP4 &block) {
        constexpr int HALF_BIAS = 15, HALF_INFINITE = 31; // as exponent fields of a float16
        int doublings = (int)(__float_as_uint(source.prescale) >> 23) - 127 + E2M1_HALVINGS;
        int field = block.exponent - 127 + doublings + HALF_BIAS;
        return min(max(field, 0), HALF_INFINITE) << 2;
    }

    WEFT_DEVICE uint32_t pack_scales(const Source &source, int row, int col, int word) {
        uint32_t bytes = 0;
        for (int i = 0; i < 4; i++) {
            int step = 2 * word + i / 2;
            int half = i % 2;
            const BlockMXFP4 *block = find_block<BlockMXFP4>(source, row + 8 * half, col + STEP_COLS * step);
            if (block) bytes |= scale_byte(source, *block) << 8 * i;
        }
        return bytes;
    }

    WEFT_DEVICE void decode(const uint32_t *codes, const uint32_t *scales, int step, int half, uint32_t *pairs) {
        uint32_t both_rows = __byte_perm(scales[step / 2], 0, step % 2 ? 0x3424 : 0x1404); // byte 4 is a zero
        decode_e2m1(codes, step, half, half2_pick(both_rows, half), pairs);
    }
};
