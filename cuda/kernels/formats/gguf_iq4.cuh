// IQ4_NL and IQ4_XS: a 4-bit code picks one of 16 levels, which are signed bytes. Once those are looked up, IQ4_NL is
// scaled as Q8_0 is, and IQ4_XS as Q6_K is.
#pragma once

#include "gguf_32.cuh"
#include "gguf_k.cuh"

constexpr int IQ4_ZERO = 128; // Iq4Codes gives each level plus this

// An arrangement whose `extract` gives levels in place of codes. A word holds one step and half, a code in each nibble,
// which is the form that pick_bytes takes.
struct Iq4Codes {
    static constexpr int COLS = 256;
    static constexpr int WORDS = 16;

    WEFT_DEVICE int shift(int) { return 0; }

    WEFT_DEVICE uint32_t bytes_of(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
        return a | b << 8 | c << 16 | d << 24;
    }

    // Codes 0 to 7 have negative levels, and 8 to 15 positive ones. No magnitude has its top bit set, so a nibble of 8
    // or more picks zero, and each code gets its level from one of the two lookups and nothing from the other.
    WEFT_DEVICE uint32_t extract(const uint32_t *words, int step, int half, int pair, uint32_t bits) {
        uint32_t quartet = words[2 * step + half] >> pair / 2 * 16;
        uint32_t negative = pick_bytes(in_register(bytes_of(127, 104, 83, 65)), bytes_of(49, 35, 22, 10), quartet);
        uint32_t positive =
            pick_bytes(in_register(bytes_of(1, 13, 25, 38)), bytes_of(53, 69, 89, 113), quartet ^ 0x8888);
        return spread_bytes(IQ4_ZERO * 0x01010101u + positive - negative, pair % 2, in_register(bits));
    }

    template <class Decoder>
    WEFT_DEVICE uint32_t pack(const Source &source, int row, int col, int word) {
        uint32_t packed = 0;
        WEFT_NO_UNROLL
        for (int i = 0; i < 8; i++) packed |= read_quartet<Decoder>(source, row, col, 2 * word + i / 4, i % 4) << 4 * i;
        return packed;
    }
};

struct BlockIQ4_NL {
    static constexpr weft_dtype DTYPE = WEFT_IQ4_NL;
    uint16_t scale;
    uint8_t codes[16];

    WEFT_DEVICE uint32_t code(const BlockIQ4_NL &block, int i) { return bit_field(block.codes, i, 4, 16); }
};
struct IQ4_NL : CentredDecoder<BlockIQ4_NL, Iq4Codes, IQ4_ZERO> {};

struct BlockIQ4_XS {
    static constexpr weft_dtype DTYPE = WEFT_IQ4_XS;
    uint16_t scale;
    uint8_t group_high_bits[2]; // every 32 weights have a scale of 6 bits, which is centred on 32
    uint8_t group_low_bits[4];
    uint8_t codes[128];

    WEFT_DEVICE uint32_t code(const BlockIQ4_XS &block, int i) { return bit_field(block.codes, i, 4, 16); }

    // `group` counts 16 weights, so two of them have the same scale.
    WEFT_DEVICE uint32_t group_byte(const BlockIQ4_XS &block, int group) {
        uint32_t low = bit_field(block.group_low_bits, group / 2, 4, 1);
        uint32_t high = bit_field(block.group_high_bits, group / 2, 2, 1);
        return (low | high << 4) + SIGNED_SCALE_ZERO - 32;
    }
};
struct IQ4_XS : SignedScaleDecoder<BlockIQ4_XS, Iq4Codes, IQ4_ZERO> {
    static constexpr int SCALE_OWNERS = 8; // a scale covers a whole step
};
