// What the decoders of GGUF's types, and of others in blocks, share: reading the file's blocks at upload.
//
// A Block is a struct laid out as the file has it, in which a uint16_t is a float16. It also has DTYPE, and
// code(block, i), which gives the unsigned code of its i-th weight.
#pragma once

#include "quantised.cuh"

// The block that holds (row, col); null in padding.
template <class Block>
WEFT_DEVICE const Block *find_block(const Source &source, int row, int col) {
    typedef BlockSize<Block::DTYPE> Size;
    static_assert(sizeof(Block) == Size::BYTES, "this struct is not the size that runtime/dtypes.h gives its type");
    if (!source_has(source, row, col)) return nullptr;
    int64_t row_blocks = (source.cols + Size::COLS - 1) / Size::COLS;
    return (const Block *)source.data + row * row_blocks + col / Size::COLS;
}

// Field i of an array of fields `bits` wide. GGUF fills `width` bytes at a time: the first `width` fields go in their
// lowest bits, the next `width` fields above those, and so on until those bytes are full.
WEFT_DEVICE uint32_t bit_field(const uint8_t *bytes, int i, int bits, int width) {
    int fields_per_byte = 8 / bits;
    int byte = i / (width * fields_per_byte) * width + i % width;
    int shift = i / width % fields_per_byte * bits;
    return bytes[byte] >> shift & ((1 << bits) - 1);
}

// The `scale` of the blocks that hold (row, col) and (row + 8, col), as a pair; 0 in padding.
template <class Block>
WEFT_DEVICE uint32_t scales_of_both_rows(const Source &source, int row, int col) {
    const Block *upper = find_block<Block>(source, row, col);
    const Block *lower = find_block<Block>(source, row + 8, col);
    uint32_t first = upper ? upper->scale : 0;
    uint32_t second = lower ? lower->scale : 0;
    return first | second << 16;
}

// The members of a Decoder that follow from its Block.
template <class Block>
struct GgufDecoder {
    static constexpr weft_dtype DTYPE = Block::DTYPE;
    static constexpr int BLOCK_COLS = BlockSize<DTYPE>::COLS;
    static constexpr bool BFLOAT = false;

    WEFT_DEVICE uint32_t read_code(const Source &source, int row, int col) {
        return Block::code(*find_block<Block>(source, row, col), col % BLOCK_COLS);
    }
};
