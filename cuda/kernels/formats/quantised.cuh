// How a quantised slab lies in memory, and the contract of a Decoder. formats.cuh has the terms.
//
// clang-format off
// A weight is stored as a small unsigned integer, its code. The codes of a row share scales, which here means all that
// is not a code: multipliers, offsets, zero points. Quantised<Decoder> moves both as opaque 32-bit words. What they
// mean is the decoder's business alone: it may scale and shift a code, or look it up in a table.
//
// A Decoder is a struct with these members:
//
//   DTYPE, BLOCK_COLS, BFLOAT   As for a format.
//   Codes                       Where a lane's code bits lie in its words: one of codes.cuh.
//   SCALE_WORDS                 The words of scales that a lane needs for a slab, for both of its rows.
//   SCALE_OWNERS                How many lanes of a warp have scales of their own: 8 if a quad shares them, and 16 if a
//                               scale covers only 16 columns, which is two lanes.
//   read_code(source, row, col)
//                               At upload: the code of one weight. Padding gets code 0 without being asked for.
//   pack_scales(source, row, col, word)
//                               At upload: one word of the owner whose first weight is (row, col). The owner's rows or
//                               columns may be padding, which must decode to zero.
//   decode(codes, scales, step, half, pairs)
//                               From a lane's words, its 8 weights of that step and half as four pairs. `step` and
//                               `half` are constants once the caller's loops are unrolled.
//
// It may also have a faster way for one row of x, which dots.cuh describes.
//
// Slabs lie one after another, a tile at a time. In a slab come the codes and then the scales. Both are interleaved 16
// bytes at a time, so that each load of a warp reads one contiguous piece:
//
//   | words 0-3 of lane 0, 1, ... 31 | words 4-7 of lane 0, 1, ... 31 | ... | scale words 0-3 of owner 0, 1, ... | ...
// clang-format on
#pragma once

#include "codes.cuh"

// Where an owner's word lies, if each of OWNERS has WORDS. Those left over after the last whole 16 bytes are
// interleaved singly. Written with pointers, the word's part becomes the constant offset of a load, and takes no
// registers.
template <int WORDS, int OWNERS>
WEFT_DEVICE const uint32_t *interleaved(const uint8_t *start, int owner, int word) {
    if (word >= WORDS / 4 * 4) return (const uint32_t *)start + owner + word * OWNERS;
    const uint4 *four = (const uint4 *)start + owner + word / 4 * OWNERS;
    return (const uint32_t *)four + word % 4;
}

template <int WORDS, int OWNERS, bool IN_SHARED>
WEFT_DEVICE void load_interleaved(uint32_t *words, const uint8_t *start) {
    int owner = lane_index() / (32 / OWNERS);
    WEFT_UNROLL
    for (int word = 0; word + 4 <= WORDS; word += 4) {
        const uint32_t *four = interleaved<WORDS, OWNERS>(start, owner, word);
        unpack4(words + word, IN_SHARED ? *(const uint4 *)four : load_streaming(four));
    }
    WEFT_UNROLL
    for (int word = WORDS / 4 * 4; word < WORDS; word++) words[word] = *interleaved<WORDS, OWNERS>(start, owner, word);
}

template <int WORDS, int OWNERS>
WEFT_DEVICE void store_interleaved(uint8_t *start, int owner, int word, uint32_t value) {
    *const_cast<uint32_t *>(interleaved<WORDS, OWNERS>(start, owner, word)) = value;
}

template <class ItsDecoder>
struct Quantised {
    typedef ItsDecoder Decoder;
    typedef typename Decoder::Codes Codes;
    static constexpr int SCALE_WORDS = Decoder::SCALE_WORDS;
    static constexpr int SCALE_OWNERS = Decoder::SCALE_OWNERS;
    static constexpr int CODE_BYTES = 4 * Codes::WORDS * 32;

    static constexpr weft_dtype DTYPE = Decoder::DTYPE;
    static constexpr int BLOCK_COLS = Decoder::BLOCK_COLS;
    static constexpr int COLS = Codes::COLS;
    static constexpr int BYTES = CODE_BYTES + 4 * SCALE_WORDS * SCALE_OWNERS;
    static constexpr int STRIDE = BYTES;
    static constexpr bool ROW_MAJOR = false;
    static constexpr bool BFLOAT = Decoder::BFLOAT;

    struct Fragment {
        uint32_t codes[Codes::WORDS];
        uint32_t scales[SCALE_WORDS];
    };

    template <bool IN_SHARED>
    WEFT_DEVICE Fragment load(const uint8_t *slab) {
        Fragment fragment;
        load_interleaved<SCALE_WORDS, SCALE_OWNERS, IN_SHARED>(fragment.scales, slab + CODE_BYTES);
        load_interleaved<Codes::WORDS, 32, IN_SHARED>(fragment.codes, slab);
        return fragment;
    }

    WEFT_DEVICE Fragment fetch(const wrt_matrix &, const uint8_t *slab) { return load<false>(slab); }
    WEFT_DEVICE Fragment read_shared(const uint8_t *slab) { return load<true>(slab); }
    WEFT_DEVICE Fragment arrange(Fragment fragment) { return fragment; }

    WEFT_DEVICE void decode(const Fragment &fragment, int step, int half, uint32_t *pairs) {
        Decoder::decode(fragment.codes, fragment.scales, step, half, pairs);
    }

    WEFT_DEVICE void pack(uint8_t *slab, const Source &source, int first_row, int first_col) {
        int row = first_row + quad_index();
        int col = first_col + lane_in_quad() * 8;
        WEFT_NO_UNROLL
        for (int word = 0; word < Codes::WORDS; word++) {
            uint32_t codes = Codes::template pack<Decoder>(source, row, col, word);
            store_interleaved<Codes::WORDS, 32>(slab, lane_index(), word, codes);
        }

        constexpr int LANES_PER_OWNER = 32 / SCALE_OWNERS;
        if (lane_index() % LANES_PER_OWNER != 0) return;
        int owner = lane_index() / LANES_PER_OWNER;
        WEFT_NO_UNROLL
        for (int word = 0; word < SCALE_WORDS; word++) {
            uint32_t scales = Decoder::pack_scales(source, row, col, word);
            store_interleaved<SCALE_WORDS, SCALE_OWNERS>(slab + CODE_BYTES, owner, word, scales);
        }
    }
};

// The same slabs, decoded as boost.cuh says. Whoever loads a fragment calls boost on it.
template <class Format>
struct Boosted : Format {
    typedef typename Format::Decoder Decoder;
    typedef typename Format::Fragment Fragment;

    WEFT_DEVICE float largest_scale(const Fragment &fragment) { return Decoder::largest_scale(fragment.scales); }
    WEFT_DEVICE void boost(Fragment &fragment, uint32_t factors) { Decoder::boost(fragment.scales, factors); }

    WEFT_DEVICE void decode(const Fragment &fragment, int step, int half, uint32_t *pairs) {
        Decoder::decode_boosted(fragment.codes, fragment.scales, step, half, pairs);
    }
};
