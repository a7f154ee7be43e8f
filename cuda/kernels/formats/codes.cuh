// Where the bits of a lane's codes lie in its words. A decoder picks the arrangement for its width of code.
//
// clang-format off
// An arrangement has these members:
//
//   COLS, WORDS                             The columns of a slab, and a lane's words of codes for it.
//   extract(words, step, half, pair, bits)  Codes 2 * pair and 2 * pair + 1 of that step and half, one in each half of
//                                           the result, from bit shift(pair) up. The other bits come from `bits`.
//   shift(pair)                             0 or 4.
//   pack<Decoder>(source, row, col, word)   At upload: one word of the lane whose first weight is (row, col).
//
// A lane's codes are counted in quartets. A quartet is two pairs: the first or the last four of the 8 codes that the
// lane has in one step and half.
// clang-format on
#pragma once

#include "source.cuh"

WEFT_DEVICE int quartet_of(int step, int half, int pair) { return (2 * step + half) * 2 + pair / 2; }

// Code i of a quartet of the lane whose first weight is (first_row, first_col); 0 in padding.
template <class Decoder>
WEFT_DEVICE uint32_t read_quartet(const Source &source, int first_row, int first_col, int quartet, int i) {
    int step = quartet / 4;
    int half = quartet / 2 % 2;
    int row = first_row + 8 * half;
    int col = first_col + STEP_COLS * step + quartet % 2 * 4 + i;
    return source_has(source, row, col) ? Decoder::read_code(source, row, col) : 0;
}

// A plane is BITS bits of every code, from the code's bit LOWEST up.
//
// Its bits are placed so that one rotation of a word serves a whole quartet. After it, the even pair's fields start at
// bits LOWEST and 16 + LOWEST, and the odd pair's four bits higher. Each pair then takes one masking instruction.
template <int BITS, int LOWEST>
struct Plane {
    static constexpr int QUARTETS = 8 / BITS; // in a word
    static constexpr uint32_t MASK = (1u << BITS) - 1;

    // The first half of a word's quartets share bytes 0 and 2, and the second half bytes 1 and 3.
    WEFT_DEVICE int rotation(int quartet) { return quartet % (QUARTETS / 2) * BITS + quartet / (QUARTETS / 2) * 8; }

    WEFT_DEVICE uint32_t extract(const uint32_t *words, int step, int half, int pair, uint32_t bits) {
        int quartet = quartet_of(step, half, pair);
        int right = rotation(quartet % QUARTETS);
        uint32_t word = words[quartet / QUARTETS];
        uint32_t rotated = word >> right | word << (32 - right) % 32;
        uint32_t both_halves = MASK << 16 | MASK;
        return and_or(rotated, both_halves << (LOWEST + pair % 2 * 4), bits);
    }

    template <class Decoder>
    WEFT_DEVICE uint32_t pack(const Source &source, int row, int col, int word) {
        uint32_t packed = 0;
        WEFT_NO_UNROLL
        for (int field = 0; field < 4 * QUARTETS; field++) {
            int quartet = field / 4;
            int i = field % 4;
            uint32_t code = read_quartet<Decoder>(source, row, col, word * QUARTETS + quartet, i);
            int after_rotation = LOWEST + i / 2 * 4 + i % 2 * 16;
            packed |= (code >> LOWEST & MASK) << (rotation(quartet) + after_rotation) % 32;
        }
        return packed;
    }
};

// Codes of up to 6 bits: a plane of their LOW bits, and then one of their HIGH bits if there are more. Each is 1, 2
// or 4.
template <int LOW, int HIGH = 0>
struct PlaneCodes {
    static constexpr int COLS = 256;
    static constexpr int LOW_WORDS = 4 * LOW; // a lane has 128 codes
    static constexpr int WORDS = LOW_WORDS + 4 * HIGH;

    WEFT_DEVICE int shift(int pair) { return pair % 2 * 4; }

    WEFT_DEVICE uint32_t extract(const uint32_t *words, int step, int half, int pair, uint32_t bits) {
        uint32_t codes = Plane<LOW, 0>::extract(words, step, half, pair, bits);
        if constexpr (HIGH > 0) codes = Plane<HIGH, LOW>::extract(words + LOW_WORDS, step, half, pair, codes);
        return codes;
    }

    template <class Decoder>
    WEFT_DEVICE uint32_t pack(const Source &source, int row, int col, int word) {
        if constexpr (HIGH > 0) {
            if (word >= LOW_WORDS) return Plane<HIGH, LOW>::template pack<Decoder>(source, row, col, word - LOW_WORDS);
        }
        return Plane<LOW, 0>::template pack<Decoder>(source, row, col, word);
    }
};

// The first two bytes of `word`, or with `second` its last two, each at the bottom of one half of the result. Above
// each goes byte 1 of `bits`, which __byte_perm numbers 5.
WEFT_DEVICE uint32_t spread_bytes(uint32_t word, bool second, uint32_t bits) {
    return __byte_perm(word, bits, second ? 0x5352 : 0x5150);
}

// Codes of 8 bits: a word is a quartet. The slab is narrower, so that it takes no more registers than one of 4 bits.
struct ByteCodes {
    static constexpr int COLS = 128;
    static constexpr int WORDS = 16;

    WEFT_DEVICE int shift(int) { return 0; }

    WEFT_DEVICE uint32_t extract(const uint32_t *words, int step, int half, int pair, uint32_t bits) {
        return spread_bytes(words[quartet_of(step, half, pair)], pair % 2, bits);
    }

    template <class Decoder>
    WEFT_DEVICE uint32_t pack(const Source &source, int row, int col, int word) {
        uint32_t packed = 0;
        WEFT_NO_UNROLL
        for (int i = 0; i < 4; i++) packed |= read_quartet<Decoder>(source, row, col, word, i) << 8 * i;
        return packed;
    }
};
