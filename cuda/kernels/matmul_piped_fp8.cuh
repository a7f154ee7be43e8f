// matmul_piped's loops for FP8 products. matmul_piped_loops.cuh has the terms.
//
// A stride is one slab and one line, and its codes are operands as they are. The tensor cores keep only about 13 bits
// of such sums, so neither loop lets them run for long.
#pragma once

#include "matmul_piped_loops.cuh"

// A stride's sums start from zero, and are then added to the rest in float32, times the slab's scales.
template <int ROWS>
WEFT_DEVICE void multiply_fp8_blocks(const PipedParams &p, Strides strides, Consumer &self, float *sums) {
    constexpr int WIDTH = ROWS < 128 ? ROWS : 128; // there are registers for the stride's sums of so many rows
    float of_stride[WIDTH / 2] = {};
    auto fragment = take_slab<Quantised<FP8_B128>>(p, self);
    WEFT_NO_UNROLL
    for (int left = strides.end - strides.first; left > 0; left--) {
        float2 scales = widen2(fragment.scales[0], false);
        await_slot(X_RING, self.x);
        WEFT_UNROLL
        for (int row = 0; row < ROWS; row += WIDTH) {
            uint64_t x = wgmma_operand(x_slot<ROWS>(self.x.slot)) + row * LINE_UNITS;
            pin_words<E4m3Codes::WORDS>(fragment.codes);
            wgmma_fence();
            WEFT_UNROLL
            for (int i = 0; i < 4; i++)
                wgmma_tile<WIDTH, E4M3S>(of_stride, fragment.codes + 4 * i, x + i * QUARTER_UNITS, i > 0);
            wgmma_commit();
            wgmma_wait<0>();
            pin_registers<WIDTH / 2>(of_stride);
            if (row == 0) release_slab(p, self);
            if (row + WIDTH == ROWS) {
                release_slot(X_RING, self.x.slot);
                advance(self.x, p.rings.x_slots);
                if (left > 1) fragment = take_slab<Quantised<FP8_B128>>(p, self); // it arrives during the additions
            }
            WEFT_UNROLL
            for (int i = 0; i < WIDTH / 2; i++)
                sums[row / 2 + i] = fmaf(of_stride[i], i % 4 < 2 ? scales.x : scales.y, sums[row / 2 + i]);
            pin_registers<WIDTH / 2>(sums + row / 2);
        }
    }
}

// The error of the short sums grows with this. It is a fortieth of what rounding x costs.
constexpr unsigned STRIDES_BETWEEN_BULKS = 8;

// Moves the bulk of two sums, their first 16 bits, into one word, and leaves the exact remainders. The second bulk is
// the whole word, which spares a mask.
WEFT_DEVICE uint32_t split_bulk(float *sums) {
    uint32_t bulk = __byte_perm(__float_as_uint(sums[0]), __float_as_uint(sums[1]), 0x7632);
    sums[0] -= bfloat_first(bulk);
    sums[1] -= __uint_as_float(bulk);
    return bulk;
}

WEFT_DEVICE void join_bulk(float *sums, uint32_t bulk) {
    sums[0] += bfloat_first(bulk);
    sums[1] += __uint_as_float(bulk);
}

// A row of the weight has one scale, which can wait until the end. So the tensor cores add to the sums themselves, and
// every few strides their bulk is set aside. That happens at a relay's cut too, so the bits are the same whether or not
// the head is taken up. A head leaves its sums unscaled.
template <int ROWS>
WEFT_DEVICE void multiply_fp8_rows(const PipedParams &p, Strides strides, Leg leg, Consumer &self, float *sums) {
    uint32_t bulk[ROWS / 4] = {};
    uint32_t scale_pair = 0;
    int cut = leg.cut_chunk * (CHUNK_COLS / STRIDE_COLS);
    WEFT_NO_UNROLL
    for (int stride = strides.first; stride < strides.end; stride++) {
        auto fragment = take_slab<Quantised<FP8_B128>>(p, self);
        if (stride > 0 && (stride % STRIDES_BETWEEN_BULKS == 0 || stride == cut)) {
            WEFT_UNROLL
            for (int i = 0; i < ROWS / 4; i++) {
                join_bulk(sums + 2 * i, bulk[i]);
                bulk[i] = split_bulk(sums + 2 * i);
            }
        }
        scale_pair = fragment.scales[0];
        await_slot(X_RING, self.x);
        uint64_t x = wgmma_operand(x_slot<ROWS>(self.x.slot));
        pin_registers<ROWS / 2>(sums);
        pin_words<E4m3Codes::WORDS>(fragment.codes);
        wgmma_fence();
        WEFT_UNROLL
        for (int i = 0; i < 4; i++) wgmma_tile<ROWS, E4M3S>(sums, fragment.codes + 4 * i, x + i * QUARTER_UNITS, true);
        wgmma_commit();
        release_slab(p, self);
        wgmma_wait<0>();
        pin_registers<ROWS / 2>(sums);
        release_slot(X_RING, self.x.slot);
        advance(self.x, p.rings.x_slots);
    }
    float2 scales = leg.is_head ? make_float2(1, 1) : widen2(scale_pair, false);
    WEFT_UNROLL
    for (int i = 0; i < ROWS / 4; i++) join_bulk(sums + 2 * i, bulk[i]);
    WEFT_UNROLL
    for (int i = 0; i < ROWS / 2; i++) sums[i] *= i % 4 < 2 ? scales.x : scales.y;
}

// Fewer rows are bound by memory, and would gain nothing from a further loop.
template <int ROWS>
WEFT_DEVICE void multiply_fp8(const PipedParams &p, const wrt_matrix &weight, Strides strides, Leg leg, Consumer &self,
                              float *sums) {
    if constexpr (ROWS >= 128)
        if (weight.has_row_scales) return multiply_fp8_rows<ROWS>(p, strides, leg, self, sums);
    multiply_fp8_blocks<ROWS>(p, strides, self, sums);
}
