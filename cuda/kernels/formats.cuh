// Weight formats: small decoders that plug into the shared matmul, expansion and embedding kernels.
//
// A weight is cut into tiles of 16 rows, and a tile into slabs of COLS columns, padded with zeros. One warp loads a
// slab and decodes it in steps of 32 columns. With g = lane / 4 and t = lane % 4, a step gives a lane columns 8t to
// 8t + 7 of rows g and g + 8, as 16-bit floats. That is two mma operands with the columns in another order, and the
// order does not matter as long as a lane holds the same 8 columns of x, which is one 16-byte load.
//
// A format has COLS, BYTES (of a slab), BFLOAT (whether it decodes to bfloat16 rather than float16), and
//   fetch(matrix, address)              starts a lane's loads of the slab at slab_address(); the next is STRIDE bytes
//   on arrange(fetched)                    the lane's share of that slab decode(share, step, half, pairs)    that
//   step's 8 weights of row g + 8 * half
#pragma once

#include "scales.cuh"

// ---- Codes. get() returns weights 2j and 2j + 1 of a step as two float16 that hold bias(j) + code. ----

// BITS bits of each code, from bit AT up. One rotation of a word brings in four fields: an even pair's at bit AT of
// each half, and an odd pair's 4 bits higher, where a float16 of 64 has its units.
template <int BITS, int AT>
struct Plane {
    static constexpr int TURNS = 8 / (BITS ? BITS : 8); // rotations that use a word up; a slab has 32 in all
    WEFT_DEVICE int rotation(int turn) { return turn % (TURNS / 2) * BITS + turn / (TURNS / 2) * 8; }

    WEFT_DEVICE uint32_t insert(const uint32_t *words, int step, int half, int j, uint32_t into) {
        int turn = (2 * step + half) * 2 + j / 2, r = rotation(turn % TURNS);
        uint32_t word = words[turn / TURNS];
        return and_or(word >> r | word << (32 - r) % 32, ((1u << BITS) - 1) * 0x10001 << (AT + j % 2 * 4), into);
    }

    WEFT_DEVICE uint32_t pack(const Source &s, int row, int k, int word) {
        uint32_t packed = 0;
        WEFT_NO_UNROLL
        for (int field = 0; field < 4 * TURNS; field++) {
            int turn = word * TURNS + field / 4, i = field % 4;
            uint32_t code = source_code(s, row + turn / 2 % 2 * 8, k + turn / 4 * 32 + turn % 2 * 4 + i);
            packed |= (code >> AT & ((1u << BITS) - 1)) << (rotation(field / 4) + AT + i / 2 * 4 + i % 2 * 16) % 32;
        }
        return packed;
    }
};

template <int LOW, int HIGH>
struct PlaneCodes {
    static constexpr int COLS = 256, WORDS = 4 * (LOW + HIGH);
    WEFT_DEVICE uint32_t bias(int j) { return j % 2 ? 0x54005400u : HALF2_1024; }
    WEFT_DEVICE uint32_t get(const uint32_t *words, int step, int half, int j) {
        uint32_t codes = Plane<LOW, 0>::insert(words, step, half, j, bias(j));
        if constexpr (HIGH > 0) codes = Plane<HIGH, LOW>::insert(words + 4 * LOW, step, half, j, codes);
        return codes;
    }
    WEFT_DEVICE uint32_t pack(const Source &s, int row, int k, int word) {
        if constexpr (HIGH > 0)
            if (word >= 4 * LOW) return Plane<HIGH, LOW>::pack(s, row, k, word - 4 * LOW);
        return Plane<LOW, 0>::pack(s, row, k, word);
    }
};

struct ByteCodes {
    static constexpr int COLS = 128, WORDS = 16;
    WEFT_DEVICE uint32_t bias(int) { return HALF2_1024; }
    WEFT_DEVICE uint32_t get(const uint32_t *words, int step, int half, int j) {
        return __byte_perm(words[(2 * step + half) * 2 + j / 2], HALF2_1024, j % 2 ? 0x5352 : 0x5150);
    }
    WEFT_DEVICE uint32_t pack(const Source &s, int row, int k, int word) {
        uint32_t packed = 0;
        WEFT_NO_UNROLL
        for (int i = 0; i < 4; i++)
            packed |= source_code(s, row + word / 2 % 2 * 8, k + word / 4 * 32 + word % 2 * 4 + i) << 8 * i;
        return packed;
    }
};

// ---- Formats ----

// Slabs lie one after another, a tile at a time. In a slab come the codes, then the scales, both as runs of 16 bytes
// for each owner in turn, so that a warp's load is one contiguous piece.
template <class Codes, class Scales>
struct Quantised {
    static constexpr int COLS = Codes::COLS, SCALES_AT = 128 * Codes::WORDS;
    static constexpr int BYTES = SCALES_AT + 4 * Scales::WORDS * Scales::OWNERS, STRIDE = BYTES;
    static constexpr bool BFLOAT = false, QUANTISED = true;
    struct Share {
        uint32_t codes[Codes::WORDS], scales[Scales::WORDS];
    };

    // Words that do not fill a last run of 16 bytes come singly.
    WEFT_DEVICE int word_offset(int word, int words, int owner, int owners) {
        return word < words / 4 * 4 ? (word / 4 * owners + owner) * 16 + word % 4 * 4 : (word * owners + owner) * 4;
    }

    template <int WORDS, int OWNERS>
    WEFT_DEVICE void load_words(uint32_t *words, const uint8_t *from) {
        int owner = lane_index() / (32 / OWNERS);
        WEFT_UNROLL
        for (int i = 0; i + 4 <= WORDS; i += 4)
            unpack4(words + i, load_streaming(from + word_offset(i, WORDS, owner, OWNERS)));
        WEFT_UNROLL
        for (int i = WORDS / 4 * 4; i < WORDS; i++)
            words[i] = *(const uint32_t *)(from + word_offset(i, WORDS, owner, OWNERS));
    }

    WEFT_DEVICE Share fetch(const wrt_matrix &, const uint8_t *from) {
        Share share;
        load_words<Scales::WORDS, Scales::OWNERS>(share.scales, from + SCALES_AT);
        load_words<Codes::WORDS, 32>(share.codes, from);
        return share;
    }

    WEFT_DEVICE Share arrange(Share share) { return share; }

    WEFT_DEVICE void decode(const Share &share, int step, int half, uint32_t pairs[4]) {
        uint32_t factor = Scales::factor(share.scales, step, half);
        WEFT_UNROLL
        for (int j = 0; j < 4; j++)
            pairs[j] = Scales::apply(Codes::get(share.codes, step, half, j), Codes::bias(j), factor);
    }

    // A warp writes the slab whose first weight is (row, k) of the source.
    WEFT_DEVICE void pack(uint8_t *to, const Source &s, int row, int k) {
        constexpr int SHARERS = 32 / Scales::OWNERS;
        int lane = lane_index();
        row += lane / 4, k += lane % 4 * 8;
        WEFT_NO_UNROLL
        for (int i = 0; i < Codes::WORDS; i++)
            *(uint32_t *)(to + word_offset(i, Codes::WORDS, lane, 32)) = Codes::pack(s, row, k, i);
        WEFT_NO_UNROLL
        for (int i = 0; lane % SHARERS == 0 && i < Scales::WORDS; i++)
            *(uint32_t *)(to + SCALES_AT + word_offset(i, Scales::WORDS, lane / SHARERS, Scales::OWNERS)) =
                Scales::pack(s, row, k, i);
    }
};

// Float weights stay row-major, so that cuBLASLt can read them in place. A slab is 256 bytes of each row.
template <int DTYPE>
struct Floats {
    static constexpr int SIZE = DTYPE == WEFT_F32 ? 4 : 2, COLS = 256 / SIZE, STRIDE = 256, BYTES = 16 * STRIDE;
    static constexpr bool BFLOAT = DTYPE == WEFT_BF16, QUANTISED = false;
    struct Share {
        uint32_t pairs[COLS / 32][2][4];
    };

    WEFT_DEVICE Share fetch(const wrt_matrix &m, const uint8_t *from) {
        int64_t pitch = (int64_t)m.slabs * STRIDE;
        Share share;
        if constexpr (DTYPE == WEFT_F32) {
            from += lane_index() / 4 * pitch + lane_index() % 4 * 32;
            WEFT_UNROLL
            for (int i = 0; i < 4; i++) {
                const uint8_t *p = from + i % 2 * 8 * pitch + i / 2 * 128;
                float4 a = scale4(as_floats(load_streaming(p)), m.prescale);
                float4 b = scale4(as_floats(load_streaming(p + 16)), m.prescale);
                unpack4(share.pairs[i / 2][i % 2], make_uint4(pack_half2(a.x, a.y), pack_half2(a.z, a.w),
                                                              pack_half2(b.x, b.y), pack_half2(b.z, b.w)));
            }
        } else {
            from += lane_index() / 8 * 2 * pitch + lane_index() % 8 * 16;
            WEFT_UNROLL
            for (int i = 0; i < 8; i++)
                unpack4(share.pairs[i / 4 * 2 + i % 2][i / 2 % 2],
                        load_streaming(from + (i / 2 % 2 * 8 + i % 2) * pitch + i / 4 * 128));
        }
        return share;
    }

    // Whole lines of 128 bytes load faster than halves, so the lanes of an even row have fetched the even steps of it
    // and of the next row, and that row's lanes the odd steps. They swap here.
    WEFT_DEVICE Share arrange(Share share) {
        bool odd = lane_index() & 4;
        WEFT_UNROLL
        for (int i = 0; i < (SIZE == 2 ? 16 : 0); i++) {
            uint32_t &a = share.pairs[i / 8 * 2][i / 4 % 2][i % 4], &b = share.pairs[i / 8 * 2 + 1][i / 4 % 2][i % 4];
            uint32_t swapped = __shfl_xor_sync(ALL_LANES, odd ? a : b, 4);
            a = odd ? swapped : a, b = odd ? b : swapped;
        }
        return share;
    }

    WEFT_DEVICE void decode(const Share &share, int step, int half, uint32_t pairs[4]) {
        WEFT_UNROLL
        for (int j = 0; j < 4; j++) pairs[j] = share.pairs[step][half][j];
    }
};

// A matrix's layout is its weft_dtype; AWQ has one for each size of group that is stored.
enum { LAYOUT_AWQ_32 = WEFT_AWQ, LAYOUT_AWQ_64, LAYOUT_AWQ_128 };

#define FOR_EACH_QUANTISED_FORMAT(X)                                                                                   \
    X(WEFT_Q8_0, Quantised<ByteCodes, BlockScales<128, 4>>)                                                            \
    X(WEFT_Q4_0, Quantised<PlaneCodes<4, 0>, BlockScales<8, 8>>)                                                       \
    X(WEFT_Q4_1, Quantised<PlaneCodes<4, 0>, BlockScalesAndOffsets>)                                                   \
    X(WEFT_Q5_0, Quantised<PlaneCodes<4, 1>, BlockScales<16, 8>>)                                                      \
    X(WEFT_Q5_1, Quantised<PlaneCodes<4, 1>, BlockScalesAndOffsets>)                                                   \
    X(WEFT_Q2_K, Quantised<PlaneCodes<2, 0>, NibbleScales>)                                                            \
    X(WEFT_Q3_K, Quantised<PlaneCodes<2, 1>, ByteScales<4, 108>>)                                                      \
    X(WEFT_Q4_K, Quantised<PlaneCodes<4, 0>, SixBitScales>)                                                            \
    X(WEFT_Q5_K, Quantised<PlaneCodes<4, 1>, SixBitScales>)                                                            \
    X(WEFT_Q6_K, Quantised<PlaneCodes<4, 2>, ByteScales<32, 208>>)                                                     \
    X(LAYOUT_AWQ_32, Quantised<PlaneCodes<4, 0>, ZeroPointScales<32>>)                                                 \
    X(LAYOUT_AWQ_64, Quantised<PlaneCodes<4, 0>, ZeroPointScales<64>>)                                                 \
    X(LAYOUT_AWQ_128, Quantised<PlaneCodes<4, 0>, ZeroPointScales<128>>)

#define FOR_EACH_FORMAT(X)                                                                                             \
    X(WEFT_F32, Floats<WEFT_F32>)                                                                                      \
    X(WEFT_F16, Floats<WEFT_F16>)                                                                                      \
    X(WEFT_BF16, Floats<WEFT_BF16>)                                                                                    \
    FOR_EACH_QUANTISED_FORMAT(X)

WEFT_HOST_DEVICE bool is_quantised(const wrt_matrix &m) { return m.layout > WEFT_BF16; }
WEFT_HOST_DEVICE int tile_count(const wrt_matrix &m) { return (m.rows + 15) / 16; }

WEFT_DEVICE const uint8_t *slab_address(const wrt_matrix &m, int tile, int slab) {
    return m.data + (int64_t)tile * m.slabs * m.slab_bytes + (int64_t)slab * (is_quantised(m) ? m.slab_bytes : 256);
}

template <class Format>
WEFT_DEVICE typename Format::Share load_slab(const wrt_matrix &m, const uint8_t *from) {
    return Format::arrange(Format::fetch(m, from));
}

// Decodes one step into the weights' side of two mma.
struct StepWeights {
    uint32_t low[4], high[4]; // rows g and g + 8
};

template <class Format>
WEFT_DEVICE StepWeights decode_step(const typename Format::Share &share, int step) {
    StepWeights w;
    Format::decode(share, step, 0, w.low);
    Format::decode(share, step, 1, w.high);
    return w;
}

// Adds a step to sums of 16 outputs by 8 rows of x. A lane gives its 8 columns of row g of x.
template <bool BFLOAT>
WEFT_DEVICE void multiply_step(float sums[4], const StepWeights &w, uint4 x) {
    if constexpr (BFLOAT) {
        mma_bfloat(sums, w.low[0], w.high[0], w.low[1], w.high[1], x.x, x.y);
        mma_bfloat(sums, w.low[2], w.high[2], w.low[3], w.high[3], x.z, x.w);
    } else {
        mma_half(sums, w.low[0], w.high[0], w.low[1], w.high[1], x.x, x.y);
        mma_half(sums, w.low[2], w.high[2], w.low[3], w.high[3], x.z, x.w);
    }
}
