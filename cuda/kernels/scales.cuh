// How each quantised format stores the scales of a slab, and applies them. formats.cuh describes slabs.
//
// The scales of weight rows g and g + 8 are WORDS words. OWNERS is 8 if the four lanes of a g share them, and 16 if
// groups are 16 wide, so that lanes t < 2 and t >= 2 each have their own.
//   pack(source, row, k, word)     builds one word; (row, k) is the owner's first weight
//   factor(words, step, half)      what the 8 weights of that step in row g + 8 * half have in common
//   apply(codes, bias, factor)     two weights as float16, from two float16 that hold bias + code
#pragma once

#include "gguf_blocks.cuh"

// A pair of float16 1,024s. Their last bit is worth 1, so or-ing a small integer in adds it.
#define HALF2_1024 0x64006400u

// bias is 1,024 or 64, as a pair of float16; returns it plus n.
WEFT_DEVICE uint32_t bias_plus(uint32_t bias, uint32_t n) {
    return bias + n * (bias == HALF2_1024 ? 0x10001 : 0x100010);
}

// weight = (code - ZERO) * factor
template <int ZERO>
struct Centred {
    WEFT_DEVICE uint32_t apply(uint32_t codes, uint32_t bias, uint32_t factor) {
        return half2_mul(half2_sub(codes, bias_plus(bias, ZERO)), factor);
    }
};

// weight = code * the first half of factor + its second half
struct Affine {
    WEFT_DEVICE uint32_t apply(uint32_t codes, uint32_t bias, uint32_t factor) {
        return half2_fma(half2_sub(codes, bias), half2_first(factor), half2_second(factor));
    }
};

WEFT_DEVICE uint32_t half2_pick(uint32_t pair, int which) { return which ? half2_second(pair) : half2_first(pair); }

// Q4_0, Q5_0, Q8_0: a float16 for every 32. A word holds one step's, for both rows.
template <int ZERO, int STEPS>
struct BlockScales : Centred<ZERO> {
    static constexpr int WORDS = STEPS, OWNERS = 8;
    WEFT_DEVICE uint32_t pack(const Source &s, int row, int k, int word) {
        return source_half(s, row, k + 32 * word, 0) | source_half(s, row + 8, k + 32 * word, 0) << 16;
    }
    WEFT_DEVICE uint32_t factor(const uint32_t *words, int step, int half) { return half2_pick(words[step], half); }
};

// Q4_1, Q5_1: a float16 scale and offset for every 32.
struct BlockScalesAndOffsets : Affine {
    static constexpr int WORDS = 16, OWNERS = 8;
    WEFT_DEVICE uint32_t pack(const Source &s, int row, int k, int word) {
        row += word % 2 * 8, k += word / 2 * 32;
        return source_half(s, row, k, 0) | source_half(s, row, k, 2) << 16;
    }
    WEFT_DEVICE uint32_t factor(const uint32_t *words, int step, int half) { return words[2 * step + half]; }
};

// The block's float16 multipliers for scales and for minima, which follow each other at byte `at`; the second negated.
WEFT_DEVICE uint32_t source_multipliers(const Source &s, int row, int k, int at) {
    return source_half(s, row, k, at) | (source_half(s, row, k, at + 2) ^ 0x8000) << 16;
}

// Q4_K, Q5_K. A row has three words and its multipliers. Each word has scales in its low half and minima in its high
// half, so that one mask extracts both: two 6-bit fields, and 4 of the 12 bits of the last two steps.
struct SixBitScales : Affine {
    static constexpr int WORDS = 8, OWNERS = 8;
    WEFT_DEVICE uint32_t pack(const Source &s, int row, int k, int word) {
        row += word / 4 * 8;
        int i = word % 4;
        if (i == 3) return source_multipliers(s, row, k, 0);
        uint32_t last = source_scale_and_min(s, row, k + 192) | source_scale_and_min(s, row, k + 224) << 6;
        return source_scale_and_min(s, row, k + 64 * i) | source_scale_and_min(s, row, k + 64 * i + 32) << 6 |
               (last >> 4 * i & 0x000f000f) << 12;
    }
    WEFT_DEVICE uint32_t factor(const uint32_t *words, int step, int half) {
        const uint32_t *w = words + 4 * half;
        uint32_t last = and_or(w[0] >> 12, 0x000f000f, and_or(w[1] >> 8, 0x00f000f0, w[2] >> 4 & 0x0f000f00));
        uint32_t fields = (step < 6 ? w[step / 2] : last) >> step % 2 * 6;
        return half2_mul(half2_sub(and_or(fields, 0x003f003f, HALF2_1024), HALF2_1024), w[3]);
    }
};

// One word of the scale bytes of groups of 16: two steps, each for both rows.
WEFT_DEVICE uint32_t pack_scale_bytes(const Source &s, int row, int k, int word) {
    uint32_t bytes = 0;
    for (int i = 0; i < 4; i++) bytes |= source_scale_byte(s, row + i % 2 * 8, k + 64 * word + i / 2 * 32) << 8 * i;
    return bytes;
}

// Q3_K, Q6_K: a signed byte for every 16, times the float16 at byte AT of the block.
template <int ZERO, int AT>
struct ByteScales : Centred<ZERO> {
    static constexpr int WORDS = 5, OWNERS = 16;
    WEFT_DEVICE uint32_t pack(const Source &s, int row, int k, int word) {
        return word < 4 ? pack_scale_bytes(s, row, k, word)
                        : source_half(s, row, k, AT) | source_half(s, row + 8, k, AT) << 16;
    }
    WEFT_DEVICE uint32_t factor(const uint32_t *words, int step, int half) {
        uint32_t both_rows = __byte_perm(words[step / 2], HALF2_1024, step % 2 ? 0x5352 : 0x5150);
        return half2_pick(half2_mul(half2_sub(both_rows, bias_plus(HALF2_1024, 128)), words[4]), half);
    }
};

// Q2_K: a 4-bit scale and minimum for every 16.
struct NibbleScales : Affine {
    static constexpr int WORDS = 6, OWNERS = 16;
    WEFT_DEVICE uint32_t pack(const Source &s, int row, int k, int word) {
        return word < 4 ? pack_scale_bytes(s, row, k, word) : source_multipliers(s, row + (word - 4) * 8, k, 80);
    }
    WEFT_DEVICE uint32_t factor(const uint32_t *words, int step, int half) {
        uint32_t byte = words[step / 2] >> (step % 2 * 16 + half * 8) & 255;
        return half2_mul(half2_sub(and_or(byte * 0x1001, 0x000f000f, HALF2_1024), HALF2_1024), words[4 + half]);
    }
};

// AWQ: a float16 scale and a float16 zero point for every GROUP.
template <int GROUP>
struct ZeroPointScales {
    static constexpr int WORDS = 2 * 256 / GROUP, OWNERS = 8;
    WEFT_DEVICE uint32_t pack(const Source &s, int row, int k, int word) {
        row += word % 2 * 8, k += word / 2 * GROUP;
        if (!source_has(s, row, k)) return 0;
        int line = k / s.block_cols;
        return ((const uint16_t *)s.scales)[(int64_t)line * s.rows + row] |
               pack_half2(0, -(float)awq_nibble(s, s.zeros, line, row));
    }
    WEFT_DEVICE uint32_t factor(const uint32_t *words, int step, int half) {
        return words[step * 32 / GROUP * 2 + half];
    }
    WEFT_DEVICE uint32_t apply(uint32_t codes, uint32_t bias, uint32_t factor) {
        return half2_mul(half2_sub(codes, half2_sub(bias, half2_second(factor))), half2_first(factor));
    }
};
