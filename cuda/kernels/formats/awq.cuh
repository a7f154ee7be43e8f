// AWQ: weight = (code - zero point) * scale, with 4-bit codes, and a zero point and a scale for each group of columns.
//
// clang-format off
// The file has three arrays, all transposed, so that each line of them runs along the weight's rows:
//
//   codes    [col][row / 8]     words of eight 4-bit values
//   zeros    [group][row / 8]   the same
//   scales   [group][row]       float16
// clang-format on
#pragma once

#include "affine.cuh"
#include "quantised.cuh"

// A row's value in one line of the codes or the zeros. A word has its even rows in its low half, and its odd rows
// above.
WEFT_DEVICE uint32_t awq_nibble(const Source &source, const uint8_t *array, int line, int row) {
    uint32_t word = ((const uint32_t *)array)[(int64_t)line * (source.rows / 8) + row / 8];
    return word >> (row % 8 / 2 * 4 + row % 2 * 16) & 15;
}

// Keeps a scale and a zero point for every GROUP columns; a wider group of the file's is repeated. A word has the
// lane's upper row in its low half, and the lower row in its high half. First comes a word of float16 scales for each
// group, and then the words of 4-bit zero points.
template <int GROUP>
struct Awq {
    typedef PlaneCodes<4> Codes;
    static constexpr weft_dtype DTYPE = WEFT_AWQ;
    static constexpr int BLOCK_COLS = GROUP;
    static constexpr bool BFLOAT = false;
    static constexpr int GROUPS = Codes::COLS / GROUP;
    // Where there are two groups, each has a word of zero points to itself, so that the scales are one whole load.
    static constexpr int GROUPS_PER_WORD = GROUPS == 2 ? 1 : 4;
    static constexpr int SCALE_WORDS = GROUPS + GROUPS / GROUPS_PER_WORD;
    static constexpr int SCALE_OWNERS = 8;

    WEFT_DEVICE uint32_t read_code(const Source &source, int row, int col) {
        return awq_nibble(source, source.data, col, row);
    }

    // One row's half of a word of scales.
    WEFT_DEVICE uint32_t pack_half(const Source &source, int row, int first_col, int word) {
        if (word < GROUPS) {
            int col = first_col + word * GROUP;
            if (!source_has(source, row, col)) return 0;
            return ((const uint16_t *)source.scales)[(int64_t)(col / source.group_cols) * source.rows + row];
        }
        uint32_t zero_points = 0;
        WEFT_NO_UNROLL
        for (int i = 0; i < GROUPS_PER_WORD; i++) {
            int col = first_col + (GROUPS_PER_WORD * (word - GROUPS) + i) * GROUP;
            if (source_has(source, row, col))
                zero_points |= awq_nibble(source, source.zeros, col / source.group_cols, row) << 4 * i;
        }
        return zero_points;
    }

    WEFT_DEVICE uint32_t pack_scales(const Source &source, int row, int col, int word) {
        return pack_half(source, row, col, word) | pack_half(source, row + 8, col, word) << 16;
    }

    // A zero point gets the same bias as the codes, so that one subtraction removes both.
    WEFT_DEVICE void decode(const uint32_t *codes, const uint32_t *scales, int step, int half, uint32_t *pairs) {
        int group = step * STEP_COLS / GROUP;
        uint32_t scale = half2_pick(scales[group], half);
        uint32_t zero_points = scales[GROUPS + group / GROUPS_PER_WORD] >> 4 * (group % GROUPS_PER_WORD);
        WEFT_UNROLL
        for (int pair = 0; pair < 4; pair++) {
            int shift = Codes::shift(pair);
            uint32_t biased_zeros = and_or(zero_points << shift, 0x000f000f << shift, bias_plus(0, shift));
            uint32_t centred = half2_sub(biased_codes<Codes>(codes, step, half, pair), half2_pick(biased_zeros, half));
            pairs[pair] = half2_mul(centred, scale);
        }
    }
};
