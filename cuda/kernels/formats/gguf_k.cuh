// GGUF's K types: Q2_K to Q6_K. A block is 256 weights, which is one row of a slab.
//
// A block is cut into groups of 16 or 32 weights. Each group has a small integer scale, which the block's float16
// `scale` multiplies. In some types it also has a small integer minimum, which the block's `min_scale` multiplies.
#pragma once

#include "affine.cuh"
#include "boost.cuh"
#include "dots.cuh"
#include "gguf.cuh"

constexpr int K_BLOCK_COLS = 256;

// The pair (scale, -min_scale). Times a group's (scale, minimum), it gives the scale and offset for decode_offset.
template <class Block>
WEFT_DEVICE uint32_t block_multipliers(const Block *block) {
    constexpr uint32_t SIGN = 0x8000;
    if (!block) return 0;
    return block->scale | (block->min_scale ^ SIGN) << 16;
}

// For groups of 16, whose Block has group_byte(block, group): the bytes of steps 2 * word and 2 * word + 1, in the
// order [step][half]. They fill an owner's first GROUP_BYTE_WORDS words.
constexpr int GROUP_BYTE_WORDS = 4;

template <class Block>
WEFT_DEVICE uint32_t pack_group_bytes(const Source &source, int row, int col, int word) {
    uint32_t bytes = 0;
    for (int i = 0; i < 4; i++) {
        int step = 2 * word + i / 2;
        int half = i % 2;
        int group = (col % K_BLOCK_COLS + STEP_COLS * step) / 16;
        const Block *block = find_block<Block>(source, row + 8 * half, col);
        if (block) bytes |= Block::group_byte(*block, group) << 8 * i;
    }
    return bytes;
}

// ---- Q2_K: a 4-bit scale and a 4-bit minimum for every 16 weights ----

struct BlockQ2_K {
    static constexpr weft_dtype DTYPE = WEFT_Q2_K;
    uint8_t groups[16]; // the scale in the low four bits, and the minimum above it
    uint8_t codes[64];
    uint16_t scale;
    uint16_t min_scale;

    WEFT_DEVICE uint32_t code(const BlockQ2_K &block, int i) { return bit_field(block.codes, i, 2, 32); }
    WEFT_DEVICE uint32_t group_byte(const BlockQ2_K &block, int group) { return block.groups[group]; }
};

// After the groups' bytes comes a word of multipliers for each row.
struct Q2_K : GgufDecoder<BlockQ2_K> {
    typedef PlaneCodes<2> Codes;
    static constexpr int SCALE_WORDS = GROUP_BYTE_WORDS + 2;
    static constexpr int SCALE_OWNERS = 16;

    WEFT_DEVICE uint32_t pack_scales(const Source &source, int row, int col, int word) {
        if (word < GROUP_BYTE_WORDS) return pack_group_bytes<BlockQ2_K>(source, row, col, word);
        int half = word - GROUP_BYTE_WORDS;
        return block_multipliers(find_block<BlockQ2_K>(source, row + 8 * half, col));
    }

    WEFT_DEVICE void decode(const uint32_t *codes, const uint32_t *scales, int step, int half, uint32_t *pairs) {
        uint32_t byte = scales[step / 2] >> (step % 2 * 16 + half * 8) & 255;
        // The product has a second copy of the byte 12 bits up, which puts the minimum at bit 16.
        uint32_t scale_and_min = fields_to_halves(byte * 0x1001, 0x000f000f);
        decode_offset<Codes>(codes, step, half, half2_mul(scale_and_min, scales[GROUP_BYTE_WORDS + half]), pairs);
    }
};

// ---- Q3_K and Q6_K: a signed scale for every 16 weights, and codes centred on ZERO ----

// A group's byte is its scale plus this, so that it is never negative.
constexpr int SIGNED_SCALE_ZERO = 128;

// After the groups' bytes comes one word with the block scales of both rows.
template <class Block, class Arrangement, int ZERO>
struct SignedScaleDecoder : GgufDecoder<Block> {
    typedef Arrangement Codes;
    static constexpr int SCALE_WORDS = GROUP_BYTE_WORDS + 1;
    static constexpr int SCALE_OWNERS = 16;

    WEFT_DEVICE uint32_t pack_scales(const Source &source, int row, int col, int word) {
        if (word < GROUP_BYTE_WORDS) return pack_group_bytes<Block>(source, row, col, word);
        return scales_of_both_rows<Block>(source, row, col);
    }

    // Both rows' group scales, from a word's first step or its second.
    WEFT_DEVICE uint32_t group_scales(uint32_t bytes, bool second) {
        return half2_sub(spread_bytes(bytes, second, HALF2_1024), bias_plus(SIGNED_SCALE_ZERO, 0));
    }

    // Both rows' scales are worked out as one pair, so the two halves of a step share those instructions.
    WEFT_DEVICE void decode(const uint32_t *codes, const uint32_t *scales, int step, int half, uint32_t *pairs) {
        uint32_t both_rows = half2_mul(group_scales(scales[step / 2], step % 2), scales[GROUP_BYTE_WORDS]);
        decode_centred<Codes, ZERO>(codes, step, half, half2_pick(both_rows, half), pairs);
    }

    WEFT_DEVICE float largest_scale(const uint32_t *scales) {
        float2 block = widen2(scales[GROUP_BYTE_WORDS], false);
        return SIGNED_SCALE_ZERO * fmaxf(fabsf(block.x), fabsf(block.y));
    }

    WEFT_DEVICE void boost(uint32_t *scales, uint32_t factors) {
        scales[GROUP_BYTE_WORDS] =
            half2_mul(half2_mul(scales[GROUP_BYTE_WORDS], half2_first(factors)), half2_second(factors));
    }

    WEFT_DEVICE void decode_boosted(const uint32_t *codes, const uint32_t *scales, int step, int half,
                                    uint32_t *pairs) {
        constexpr uint32_t MINUS_ZERO_CODE = (0x8000 | ZERO) * 0x10001u; // subnormal, as the codes are
        uint32_t even = half2_mul(group_scales(scales[step / 2], step % 2), scales[GROUP_BYTE_WORDS]);
        uint32_t odd = half2_mul(even, HALF_SIXTEENTH * 0x10001u);
        uint32_t offset = half2_mul(even, MINUS_ZERO_CODE);
        decode_subnormal<Codes>(codes, step, half, half2_pick(even, half), half2_pick(odd, half),
                                half2_pick(offset, half), pairs);
    }

    static constexpr float ODD_PAIR_FACTOR = PLANE_ODD_PAIR_FACTOR;

    // Four steps at a time. Their first groups take columns 0 to 3 and their second groups 4 to 7, so that a lane gets
    // the sums of two groups whose scales it owns.
    WEFT_DEVICE float2 dot(const uint32_t *codes, const uint32_t *scales, SlabOfX x) {
        int own_step = quad_index() - lane_in_quad() / 2 * 4; // out of the four, unless the lane has none
        bool has_step = (unsigned)own_step < 4;
        float upper = 0, lower = 0;
        WEFT_UNROLL
        for (int first = 0; first < 8; first += 4) {
            const uint4 *own_x = has_step ? x.values + 4 * first + lane_index() % 16 : x.zeros;
            float sums[4] = {};
            add_same_code<-ZERO>(sums, *own_x);
            WEFT_UNROLL
            for (int i = 0; i < 4; i++) add_codes<Codes>(sums, codes, first + i, own_x, x.zeros, i == own_step);
            uint32_t bytes = lane_index() % 2 ? scales[first / 2 + 1] : scales[first / 2];
            WEFT_UNROLL
            for (int i = 0; i < 2; i++) {
                float2 group = widen2(group_scales(bytes, i), false);
                upper += group.x * sums[i];
                lower += group.y * sums[2 + i];
            }
        }
        float2 block = widen2(scales[GROUP_BYTE_WORDS], false);
        return make_float2(upper * (block.x * SUBNORMAL_UNITS), lower * (block.y * SUBNORMAL_UNITS));
    }
};

struct BlockQ3_K {
    static constexpr weft_dtype DTYPE = WEFT_Q3_K;
    uint8_t high_bits[32];
    uint8_t low_bits[64];
    uint8_t group_low_bits[8]; // a group's scale has 6 bits, and is centred on 32
    uint8_t group_high_bits[4];
    uint16_t scale;

    WEFT_DEVICE uint32_t code(const BlockQ3_K &block, int i) {
        return bit_field(block.low_bits, i, 2, 32) | bit_field(block.high_bits, i, 1, 32) << 2;
    }

    WEFT_DEVICE uint32_t group_byte(const BlockQ3_K &block, int group) {
        uint32_t low = bit_field(block.group_low_bits, group, 4, 8);
        uint32_t high = bit_field(block.group_high_bits, group, 2, 4);
        return (low | high << 4) + SIGNED_SCALE_ZERO - 32;
    }
};
struct Q3_K : SignedScaleDecoder<BlockQ3_K, PlaneCodes<2, 1>, 4> {};

struct BlockQ6_K {
    static constexpr weft_dtype DTYPE = WEFT_Q6_K;
    uint8_t low_bits[128];
    uint8_t high_bits[64];
    int8_t groups[16];
    uint16_t scale;

    WEFT_DEVICE uint32_t code(const BlockQ6_K &block, int i) {
        return bit_field(block.low_bits, i, 4, 64) | bit_field(block.high_bits, i, 2, 32) << 4;
    }

    WEFT_DEVICE uint32_t group_byte(const BlockQ6_K &block, int group) {
        return block.groups[group] + SIGNED_SCALE_ZERO;
    }
};
struct Q6_K : SignedScaleDecoder<BlockQ6_K, PlaneCodes<4, 2>, 32> {};

// ---- Q4_K and Q5_K: a 6-bit scale and a 6-bit minimum for every 32 weights, which is a step ----

// A group's scale in the low half and its minimum in the high half, from the 12 bytes in which the file has all eight.
// Bytes 0-3 hold the first four scales and bytes 4-7 their minima. The last four groups have their low four bits in
// bytes 8-11, and their top two bits in what the first four left free.
WEFT_DEVICE uint32_t read_scale_and_min(const uint8_t *bytes, int group) {
    if (group < 4) return (bytes[group] & 63) | (bytes[group + 4] & 63) << 16;
    uint32_t scale = (bytes[group + 4] & 15) | bytes[group - 4] >> 6 << 4;
    uint32_t minimum = bytes[group + 4] >> 4 | bytes[group] >> 6 << 4;
    return scale | minimum << 16;
}

// clang-format off
// Each row has four words, of which the last is its multipliers. The other three have scales in their low halves and
// minima in the same places of their high halves, so that one mask extracts both. A half of word i is:
//
//   bits 0-5: group 2i    bits 6-11: group 2i + 1    bits 12-15: the i-th four of the 12 bits of groups 6 and 7
// clang-format on
template <class Block, class Arrangement>
struct ScaleAndMinDecoder : GgufDecoder<Block> {
    typedef Arrangement Codes;
    static constexpr int SCALE_WORDS = 8;
    static constexpr int SCALE_OWNERS = 8;

    // Groups 2i and 2i + 1, in the lowest 12 bits of each half.
    WEFT_DEVICE uint32_t two_groups(const Block *block, int i) {
        return read_scale_and_min(block->groups, 2 * i) | read_scale_and_min(block->groups, 2 * i + 1) << 6;
    }

    WEFT_DEVICE uint32_t pack_scales(const Source &source, int row, int col, int word) {
        int half = word / 4;
        int i = word % 4;
        const Block *block = find_block<Block>(source, row + 8 * half, col);
        if (!block) return 0;
        if (i == 3) return block_multipliers(block);
        uint32_t part_of_last_two = two_groups(block, 3) >> 4 * i & 0x000f000f;
        return two_groups(block, i) | part_of_last_two << 12;
    }

    // What two_groups gave for groups 6 and 7, from a row's words.
    WEFT_DEVICE uint32_t last_two_groups(const uint32_t *words) {
        uint32_t two = words[2] >> 4 & 0x0f000f00;
        two = and_or(words[1] >> 8, 0x00f000f0, two);
        return and_or(words[0] >> 12, 0x000f000f, two);
    }

    WEFT_DEVICE void decode(const uint32_t *codes, const uint32_t *scales, int step, int half, uint32_t *pairs) {
        const uint32_t *words = scales + 4 * half;
        uint32_t last_two = last_two_groups(words);
        uint32_t two = step < 6 ? words[step / 2] : last_two;
        uint32_t scale_and_min = fields_to_halves(two >> step % 2 * 6, 0x003f003f);
        decode_offset<Codes>(codes, step, half, half2_mul(scale_and_min, words[3]), pairs);
    }

    WEFT_DEVICE float largest_scale(const uint32_t *scales) {
        float2 upper = widen2(scales[3], false);
        float2 lower = widen2(scales[7], false);
        return largest4(make_float4(64 * upper.x, upper.y / 16, 64 * lower.x, lower.y / 16));
    }

    // decode_boosted takes a minimum four bits up, so its multiplier gets a sixteenth.
    WEFT_DEVICE void boost(uint32_t *scales, uint32_t factors) {
        uint32_t first = half2_mul(half2_first(factors), HALF_SIXTEENTH << 16 | HALF_ONE);
        WEFT_UNROLL
        for (int half = 0; half < 2; half++)
            scales[4 * half + 3] = half2_mul(half2_mul(scales[4 * half + 3], first), half2_second(factors));
    }

    // The group's scale is 64 too large, which the same instruction takes off again. Its minimum is subnormal, as the
    // codes are.
    WEFT_DEVICE void decode_boosted(const uint32_t *codes, const uint32_t *scales, int step, int half,
                                    uint32_t *pairs) {
        constexpr uint32_t BIAS = HALF2_64 & 0xffff;
        const uint32_t *words = scales + 4 * half;
        uint32_t two = step < 6 ? words[step / 2] : last_two_groups(words);
        uint32_t fields = and_or(step % 2 ? two >> 2 : two << 4, 0x03f003f0, BIAS);
        uint32_t even = half2_fma(fields, words[3], half2_mul(words[3], 0x8000 | BIAS));
        uint32_t odd = half2_mul(even, HALF_SIXTEENTH * 0x10001u);
        decode_subnormal<Codes>(codes, step, half, half2_first(even), half2_first(odd), half2_second(even), pairs);
    }

    static constexpr float ODD_PAIR_FACTOR = PLANE_ODD_PAIR_FACTOR;

    // One row's share, from the sums of the lane's two groups: of codes times x, and of x alone.
    WEFT_DEVICE float scale_sums(const uint32_t *words, const float *sums, const float *x_sums) {
        uint32_t even = lane_in_quad() < 2 ? words[0] : words[2];
        uint32_t odd = lane_in_quad() < 2 ? words[1] : last_two_groups(words);
        uint32_t two = lane_index() % 2 ? odd : even;
        float scaled = 0, minima = 0;
        WEFT_UNROLL
        for (int i = 0; i < 2; i++) {
            float2 scale_and_min = widen2(two >> 6 * i & 0x003f003f, false); // subnormal, as the codes are
            scaled += scale_and_min.x * sums[i];
            minima += scale_and_min.y * x_sums[i];
        }
        float2 multipliers = widen2(words[3], false);
        return (multipliers.x * scaled + multipliers.y * minima) * (SUBNORMAL_UNITS * SUBNORMAL_UNITS);
    }

    // Step i takes column i.
    WEFT_DEVICE float2 dot(const uint32_t *codes, const uint32_t *scales, SlabOfX x) {
        const uint4 *own_x = x.values + lane_index();
        float sums[4] = {}, x_sums[4] = {};
        add_same_code<1>(x_sums, *own_x);
        WEFT_UNROLL
        for (int step = 0; step < 8; step++) add_codes<Codes>(sums, codes, step, own_x, x.zeros, step == quad_index());
        return make_float2(scale_sums(scales, sums, x_sums), scale_sums(scales + 4, sums + 2, x_sums));
    }
};

struct BlockQ4_K {
    static constexpr weft_dtype DTYPE = WEFT_Q4_K;
    uint16_t scale;
    uint16_t min_scale;
    uint8_t groups[12];
    uint8_t codes[128];

    WEFT_DEVICE uint32_t code(const BlockQ4_K &block, int i) { return bit_field(block.codes, i, 4, 32); }
};
struct Q4_K : ScaleAndMinDecoder<BlockQ4_K, PlaneCodes<4>> {};

struct BlockQ5_K {
    static constexpr weft_dtype DTYPE = WEFT_Q5_K;
    uint16_t scale;
    uint16_t min_scale;
    uint8_t groups[12];
    uint8_t high_bits[32];
    uint8_t low_bits[128];

    WEFT_DEVICE uint32_t code(const BlockQ5_K &block, int i) {
        return bit_field(block.low_bits, i, 4, 32) | bit_field(block.high_bits, i, 1, 32) << 4;
    }
};
struct Q5_K : ScaleAndMinDecoder<BlockQ5_K, PlaneCodes<4, 1>> {};
