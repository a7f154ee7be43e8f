// For decoders whose codes are e2m1 floats: a sign, two bits of exponent and one of fraction.
//
// With its sign at bit 15 and its other bits at 11 to 9, such a code is a float16 of its value times 2^-14, subnormals
// included. So a pair is moved into place and masked, and then needs only the multiplication by its scale.
#pragma once

#include "codes.cuh"

constexpr int E2M1_HALVINGS = 14;

// clang-format off
// A word holds one step and half: the even codes in its low 16 bits, and the odd ones above. In each 16 bits, pair p
// has its sign at sp and its magnitude at mp:
//
//   bit   15   14   13   12   11-9   8-6   5-3   2-0
//         s0   s2   s3   s1    m0     m1    m2    m3
// clang-format on
struct E2m1Codes {
    static constexpr int COLS = 256;
    static constexpr int WORDS = 16;

    WEFT_DEVICE int sign_at(int pair) { return pair == 0 ? 15 : pair == 1 ? 12 : 16 - pair; }
    WEFT_DEVICE int magnitude_at(int pair) { return 9 - 3 * pair; }

    // A pair of float16: the values of two codes, halved E2M1_HALVINGS times.
    //
    // One integer product shifts the signs and the magnitudes by their two distances. The stray copies that it makes
    // fall outside the last mask. In the first two pairs the distances are equal, and the compiler drops a mask.
    WEFT_DEVICE uint32_t halves(const uint32_t *words, int step, int half, int pair) {
        uint32_t own_bits = 1u << sign_at(pair) | 7u << magnitude_at(pair);
        uint32_t shifts = 1u << (15 - sign_at(pair)) | 1u << (9 - magnitude_at(pair));
        return (words[2 * step + half] & own_bits * 0x10001) * shifts & 0x8e008e00;
    }

    template <class Decoder>
    WEFT_DEVICE uint32_t pack(const Source &source, int row, int col, int word) {
        uint32_t packed = 0;
        WEFT_NO_UNROLL
        for (int i = 0; i < 8; i++) {
            uint32_t code = read_quartet<Decoder>(source, row, col, 2 * word + i / 4, i % 4);
            uint32_t placed = code >> 3 << sign_at(i / 2) | (code & 7) << magnitude_at(i / 2);
            packed |= placed << i % 2 * 16;
        }
        return packed;
    }
};

// weight = code * scale / 2^E2M1_HALVINGS, where both halves of `scale` are the same.
WEFT_DEVICE void decode_e2m1(const uint32_t *codes, int step, int half, uint32_t scale, uint32_t *pairs) {
    WEFT_UNROLL
    for (int pair = 0; pair < 4; pair++) pairs[pair] = half2_mul(E2m1Codes::halves(codes, step, half, pair), scale);
}
