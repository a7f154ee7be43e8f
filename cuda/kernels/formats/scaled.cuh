// FP8_B128 and NVFP4_B256: blocks of small floats under one float32 scale. A block is one row of a slab.
//
// With its sign at bit 15 and its other bits at 13 to 7, an e4m3 float is a float16 of its value times 2^-8, subnormals
// included. The scale makes up for that. It is kept as a float16, so the weight's prescale brings the largest to
// between 2^13 and 2^14, and scales that are up to 2^27 times smaller keep all their bits.
#pragma once

#include "e2m1.cuh"
#include "gguf_k.cuh"

constexpr int E4M3_HALVINGS = 8;

// The scales of the blocks that hold (row, col) and (row + 8, col), doubled so many times, as a pair; 0 in padding.
template <class Block, int DOUBLINGS>
WEFT_DEVICE uint32_t narrowed_scales(const Source &source, int row, int col) {
    const Block *upper = find_block<Block>(source, row, col);
    const Block *lower = find_block<Block>(source, row + 8, col);
    float factor = source.prescale * (1 << DOUBLINGS);
    return pack_half2(upper ? upper->scale * factor : 0, lower ? lower->scale * factor : 0);
}

// ---- FP8_B128 ----

// A word is a quartet of codes, a byte each. The four words of a step are in the order that wgmma wants its operand in:
// the first quartets of both rows, and then the second.
struct E4m3Codes {
    static constexpr int COLS = 128;
    static constexpr int WORDS = 16;

    // A pair of float16: the values of two codes, halved E4M3_HALVINGS times.
    WEFT_DEVICE uint32_t halves(const uint32_t *words, int step, int half, int pair) {
        constexpr uint32_t SIGNS = 0x80008000, MAGNITUDES = 0x3f803f80;
        uint32_t sign_extended = pick_bytes(words[4 * step + pair / 2 * 2 + half], 0, pair % 2 ? 0xb3a2 : 0x9180);
        return sign_extended << 7 & (SIGNS | MAGNITUDES);
    }

    template <class Decoder>
    WEFT_DEVICE uint32_t pack(const Source &source, int row, int col, int word) {
        return ByteCodes::pack<Decoder>(source, row, col, quartet_of(word / 4, word % 2, word & 2));
    }
};

struct BlockFP8_B128 {
    static constexpr weft_dtype DTYPE = WEFT_FP8_B128;
    float scale;
    uint8_t codes[128];

    WEFT_DEVICE uint32_t code(const BlockFP8_B128 &block, int i) { return block.codes[i]; }
};

// The one word of scales has both rows'.
struct FP8_B128 : GgufDecoder<BlockFP8_B128> {
    typedef E4m3Codes Codes;
    static constexpr int SCALE_WORDS = 1;
    static constexpr int SCALE_OWNERS = 8;

    // What the prescale makes of the largest scale's exponent field.
    static constexpr int LARGEST_EXPONENT = 127 + 13 - E4M3_HALVINGS;

    WEFT_DEVICE uint32_t pack_scales(const Source &source, int row, int col, int) {
        return narrowed_scales<BlockFP8_B128, E4M3_HALVINGS>(source, row, col);
    }

    WEFT_DEVICE void decode(const uint32_t *codes, const uint32_t *scales, int step, int half, uint32_t *pairs) {
        WEFT_UNROLL
        for (int pair = 0; pair < 4; pair++)
            pairs[pair] = half2_mul(Codes::halves(codes, step, half, pair), half2_pick(scales[0], half));
    }

    static constexpr float ODD_PAIR_FACTOR = 1;

    // A row of the slab has one scale, so all columns get the same x, and each lane a quarter of the sum.
    WEFT_DEVICE float2 dot(const uint32_t *codes, const uint32_t *scales, SlabOfX x) {
        float sums[4] = {};
        WEFT_UNROLL
        for (int step = 0; step < Codes::COLS / STEP_COLS; step++) {
            uint32_t pairs[4];
            unpack4(pairs, x.values[4 * step + lane_in_quad()]);
            WEFT_UNROLL
            for (int pair = 0; pair < 4; pair += 2) {
                mma_half(sums, Codes::halves(codes, step, 0, pair), Codes::halves(codes, step, 1, pair),
                         Codes::halves(codes, step, 0, pair + 1), Codes::halves(codes, step, 1, pair + 1), pairs[pair],
                         pairs[pair + 1]);
            }
        }
        float2 scale = widen2(scales[0], false);
        return make_float2(sums[0] * scale.x / 4, sums[2] * scale.y / 4);
    }
};

// ---- NVFP4_B256: e2m1 codes, and an e4m3 factor with no sign for every 16 ----

struct BlockNVFP4_B256 {
    static constexpr weft_dtype DTYPE = WEFT_NVFP4_B256;
    float scale;
    uint8_t factors[16];
    uint8_t codes[128];

    WEFT_DEVICE uint32_t code(const BlockNVFP4_B256 &block, int i) { return bit_field(block.codes, i, 4, 1); }
    WEFT_DEVICE uint32_t group_byte(const BlockNVFP4_B256 &block, int group) { return block.factors[group] & 127; }
};

// After the factors comes one word with the scales of both rows.
struct NVFP4_B256 : GgufDecoder<BlockNVFP4_B256> {
    typedef E2m1Codes Codes;
    static constexpr int SCALE_WORDS = GROUP_BYTE_WORDS + 1;
    static constexpr int SCALE_OWNERS = 16;

    static constexpr int HALVINGS = E4M3_HALVINGS + E2M1_HALVINGS;
    static constexpr int LARGEST_EXPONENT = 127 + 13 - HALVINGS; // as for FP8_B128

    WEFT_DEVICE uint32_t pack_scales(const Source &source, int row, int col, int word) {
        if (word < GROUP_BYTE_WORDS) return pack_group_bytes<BlockNVFP4_B256>(source, row, col, word);
        return narrowed_scales<BlockNVFP4_B256, HALVINGS>(source, row, col);
    }

    // Both rows' factors are worked out as one pair, so the two halves of a step share those instructions.
    WEFT_DEVICE void decode(const uint32_t *codes, const uint32_t *scales, int step, int half, uint32_t *pairs) {
        uint32_t factors = spread_bytes(scales[step / 2], step % 2, 0) << 7;
        uint32_t both_rows = half2_mul(factors, scales[GROUP_BYTE_WORDS]);
        decode_e2m1(codes, step, half, half2_pick(both_rows, half), pairs);
    }
};
