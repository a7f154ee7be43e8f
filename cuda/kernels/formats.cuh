// Weight formats: the contract that a format meets, and the one table that lists them. The matmul, expansion, embedding
// and packing kernels switch over that table, and know no quantised format by name.
//
// clang-format off
// A weight has a row for each output. It is padded with zeros, and cut up like this:
//
//              slab 0         slab 1                           one step
//          +--------------+--------------+--         columns 0-7    8-15    16-23   24-31
//   tile 0 | 16 rows by   |              |         rows 0,  8 | lane 0 | lane 1 | lane 2 | lane 3 |  quad 0
//          | COLS columns |              |         rows 1,  9 | lane 4 | lane 5 | lane 6 | lane 7 |  quad 1
//          +--------------+--------------+--          ...
//   tile 1 |              |              |         rows 7, 15 | lane 28| lane 29| lane 30| lane 31|  quad 7
//
//   tile   16 rows, which is the height of an mma
//   slab   COLS columns of a tile: what a warp loads at once
//   step   32 columns of a slab: what a warp decodes at once. A lane gets 8 consecutive columns of two rows.
//   half   which of those two rows: 0 for row `quad`, and 1 for row `quad + 8`
//
// A step is the first operand of two mma, with the columns in another order than mma's own. The order does not matter
// to a dot product as long as the lane holds the same 8 columns of x, and those are one 16-byte load.
//
// A format is a struct with these members:
//
//   DTYPE, BLOCK_COLS      It takes weights of that weft_dtype whose blocks (AWQ's groups) are a multiple of that wide.
//   COLS                   The columns of a slab: 32 times a power of two, up to 256.
//   BYTES                  The size of a slab.
//   STRIDE                 The bytes from a slab to the next in its tile.
//   ROW_MAJOR              Whether it is a plain array of floats, and so is not packed at upload.
//   BFLOAT                 Whether it decodes to bfloat16 rather than to float16.
//   Fragment               A lane's part of a slab.
//   fetch(weight, slab)    Starts the lane's loads of the slab at that address, and returns its Fragment.
//   arrange(fragment)      Finishes what fetch began. A kernel may do other work between the two.
//   read_shared(slab)      Unless ROW_MAJOR: both at once, for a copy of the slab in shared memory.
//   decode(fragment, step, half, pairs)
//                          Gives the lane's 8 weights of that step and half as four pairs.
//   pack(slab, source, row, col)
//                          Unless ROW_MAJOR: the warp writes the slab whose first weight is (row, col) of the source.
//
// Floats<DTYPE> and Quantised<Decoder> supply all of that. So a new quantised format is a Decoder, which
// formats/quantised.cuh describes, and a row in the table below.
// clang-format on
#pragma once

#include "formats/awq.cuh"
#include "formats/floats.cuh"
#include "formats/gguf_32.cuh"
#include "formats/gguf_grid.cuh"
#include "formats/gguf_iq4.cuh"
#include "formats/gguf_k.cuh"
#include "formats/gguf_mxfp4.cuh"
#include "formats/scaled.cuh"

// ---- The table ----

// Calls X(layout, Format) for each format. A weight gets the first that takes it.
// clang-format off
#define FOR_EACH_FORMAT(X)                  \
    X(LAYOUT_F32, Floats<WEFT_F32>)         \
    X(LAYOUT_F16, Floats<WEFT_F16>)         \
    X(LAYOUT_BF16, Floats<WEFT_BF16>)       \
    X(LAYOUT_Q8_0, Quantised<Q8_0>)         \
    X(LAYOUT_Q4_0, Quantised<Q4_0>)         \
    X(LAYOUT_Q4_1, Quantised<Q4_1>)         \
    X(LAYOUT_Q5_0, Quantised<Q5_0>)         \
    X(LAYOUT_Q5_1, Quantised<Q5_1>)         \
    X(LAYOUT_Q2_K, Quantised<Q2_K>)         \
    X(LAYOUT_Q3_K, Quantised<Q3_K>)         \
    X(LAYOUT_Q4_K, Quantised<Q4_K>)         \
    X(LAYOUT_Q5_K, Quantised<Q5_K>)         \
    X(LAYOUT_Q6_K, Quantised<Q6_K>)         \
    X(LAYOUT_MXFP4, Quantised<MXFP4>)       \
    X(LAYOUT_IQ4_NL, Quantised<IQ4_NL>)     \
    X(LAYOUT_IQ4_XS, Quantised<IQ4_XS>)     \
    X(LAYOUT_IQ2_XS, Quantised<IQ2_XS>)     \
    X(LAYOUT_IQ2_S, Quantised<IQ2_S>)       \
    X(LAYOUT_IQ3_S, Quantised<IQ3_S>)       \
    X(LAYOUT_FP8, Quantised<FP8_B128>)      \
    X(LAYOUT_NVFP4, Quantised<NVFP4_B256>)  \
    X(LAYOUT_AWQ_128, Quantised<Awq<128>>)  \
    X(LAYOUT_AWQ_64, Quantised<Awq<64>>)    \
    X(LAYOUT_AWQ_32, Quantised<Awq<32>>)
// clang-format on

// wrt_matrix.layout names a row of the table, so a switch that the table fills has a case for every weight.
enum Layout {
    NO_LAYOUT,
#define NAME(layout, Format) layout,
    FOR_EACH_FORMAT(NAME)
#undef NAME
};

// Describes a weight of that type and width of block, all but its data and its size. The layout is NO_LAYOUT if no
// format takes it.
static inline wrt_matrix choose_format(weft_dtype dtype, int64_t block_cols) {
    wrt_matrix weight = {};
#define TRY(id, Format)                                                                                                \
    if (widened_type(dtype) == Format::DTYPE && block_cols % Format::BLOCK_COLS == 0) {                                \
        weight.layout = id;                                                                                            \
        weight.slab_cols = Format::COLS;                                                                               \
        weight.slab_bytes = Format::BYTES;                                                                             \
        return weight;                                                                                                 \
    }
    FOR_EACH_FORMAT(TRY)
#undef TRY
    return weight;
}

// The row-major formats come first in the table, so that one comparison tells them from the rest. A longer test delays
// the first loads of the decode matmul measurably.
constexpr Layout LAST_ROW_MAJOR = LAYOUT_BF16;
#define CHECK(id, Format) static_assert(Format::ROW_MAJOR == (id <= LAST_ROW_MAJOR), #id " is in the wrong place");
FOR_EACH_FORMAT(CHECK)
#undef CHECK

WEFT_HOST_DEVICE bool is_row_major(const wrt_matrix &weight) { return weight.layout <= LAST_ROW_MAJOR; }

WEFT_HOST_DEVICE bool decodes_to_bfloat(const wrt_matrix &weight) {
#define TRY(id, Format)                                                                                                \
    if (Format::BFLOAT && weight.layout == id) return true;
    FOR_EACH_FORMAT(TRY)
#undef TRY
    return false;
}

// matmul_fused has a loop for each format, but past a dozen of them ptxas 13.0 takes less care, and the loops spill. So
// the kernel is compiled for three sets, each of formats that files put side by side in one product.
enum FormatSet {
    SAFETENSORS_FORMATS,
    SMALL_BLOCK_FORMATS, // GGUF's with blocks of 32
    K_FORMATS,           // GGUF's with blocks of 256, and those that llama.cpp mixes with them
    NO_FORMAT_SET,
};

WEFT_HOST_DEVICE constexpr bool is_in_set(int layout, FormatSet set) {
    bool in_both_of_gguf = layout == LAYOUT_Q8_0 || layout == LAYOUT_IQ4_NL;
    bool has_small_blocks = (layout >= LAYOUT_Q4_0 && layout <= LAYOUT_Q5_1) || layout == LAYOUT_MXFP4;
    bool has_large_blocks = (layout >= LAYOUT_Q2_K && layout <= LAYOUT_Q6_K) || layout == LAYOUT_IQ4_XS;
    if (layout <= LAST_ROW_MAJOR) return true;
    if (set == SAFETENSORS_FORMATS) return layout >= LAYOUT_FP8;
    return in_both_of_gguf || (set == SMALL_BLOCK_FORMATS ? has_small_blocks : has_large_blocks);
}

// A format that is in no set, as are those that look grids up in memory, is left to matmul_tiled.
WEFT_HOST_DEVICE constexpr bool has_fused_loop(int layout) {
    return is_in_set(layout, SAFETENSORS_FORMATS) || is_in_set(layout, SMALL_BLOCK_FORMATS) ||
           is_in_set(layout, K_FORMATS);
}

// The rows of the table whose decoders have a `dot` (formats/dots.cuh).
// clang-format off
#define FOR_EACH_DOT_FORMAT(X)          \
    X(LAYOUT_Q4_K, Quantised<Q4_K>)     \
    X(LAYOUT_Q5_K, Quantised<Q5_K>)     \
    X(LAYOUT_Q6_K, Quantised<Q6_K>)     \
    X(LAYOUT_FP8, Quantised<FP8_B128>)
// clang-format on

// The decoder's ODD_PAIR_FACTOR, or 0 if it has no `dot`.
static inline float odd_pair_factor(const wrt_matrix &weight) {
#define TRY(id, Format)                                                                                                \
    if (weight.layout == id) return Format::Decoder::ODD_PAIR_FACTOR;
    FOR_EACH_DOT_FORMAT(TRY)
#undef TRY
    return 0;
}

static inline bool has_dot(const wrt_matrix &weight) { return odd_pair_factor(weight) != 0; }

// Which formats use formats/boost.cuh. Each costs matmul_piped a further loop.
WEFT_HOST_DEVICE constexpr bool has_boost(int layout) { return layout == LAYOUT_Q4_K || layout == LAYOUT_Q6_K; }

// ---- Reading a weight of any format ----

WEFT_HOST_DEVICE int tile_count(const wrt_matrix &weight) { return (weight.rows + TILE_ROWS - 1) / TILE_ROWS; }

WEFT_DEVICE const uint8_t *slab_address(const wrt_matrix &weight, int tile, int slab) {
    const uint8_t *tile_start = weight.data + (int64_t)tile * weight.slabs * weight.slab_bytes;
    return tile_start + (int64_t)slab * (is_row_major(weight) ? FLOAT_SLAB_ROW_BYTES : weight.slab_bytes);
}

template <class Format>
WEFT_DEVICE typename Format::Fragment load_slab(const wrt_matrix &weight, const uint8_t *slab) {
    return Format::arrange(Format::fetch(weight, slab));
}

// A lane's weights of one step, as pairs.
struct StepWeights {
    uint32_t upper[4]; // of row `quad`
    uint32_t lower[4]; // of row `quad + 8`
};

template <class Format>
WEFT_DEVICE StepWeights decode_step(const typename Format::Fragment &fragment, int step) {
    StepWeights weights;
    Format::decode(fragment, step, 0, weights.upper);
    Format::decode(fragment, step, 1, weights.lower);
    return weights;
}
