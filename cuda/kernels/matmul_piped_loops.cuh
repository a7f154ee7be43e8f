// The loops of matmul_piped's consumers: each adds the products of a warp's tile, over one split, to its sums. Those
// for FP8 products are in matmul_piped_fp8.cuh. matmul_piped_rings.cuh has the terms, and one more is
//
//   quarter   32 bytes of a line, which is the depth of one wgmma
//
// A lane's sums[i] belongs to output quad + 8 * (i / 2 % 2) of the tile, and to row i / 4 * 8 + 2 * lane_in_quad + i
// % 2.
//
// A loop with wgmma in it takes nvcc over a second, for each format and each ROWS. So only the common formats have
// loops of their own. The others share one, which is a fifth slower on few rows.
#pragma once

#include "matmul_piped_rings.cuh"

WEFT_HOST_DEVICE constexpr bool has_own_loop(int layout) {
    bool is_k = layout == LAYOUT_Q4_K || layout == LAYOUT_Q5_K || layout == LAYOUT_Q6_K;
    return is_k || layout == LAYOUT_Q8_0 || layout == LAYOUT_Q5_0 || layout == LAYOUT_MXFP4 || layout == LAYOUT_AWQ_128;
}

// A consumer warp's state, from job to job.
struct Consumer {
    int warp;
    Cursor x, weights;
};

// An operand of wgmma counts in units of 16 bytes.
constexpr int LINE_UNITS = LINE_BYTES / 16;
constexpr int QUARTER_UNITS = LINE_UNITS / 4;

constexpr int STRIDE_STEPS = STRIDE_COLS / STEP_COLS;

// The first operands of a stride's wgmma, four words for each.
struct StrideOperands {
    uint32_t words[8 * STRIDE_STEPS];
};

template <class Format, int STEPS>
WEFT_DEVICE void decode_steps(uint32_t *words, const typename Format::Fragment &fragment, int first_step) {
    WEFT_UNROLL
    for (int step = 0; step < STEPS; step++) {
        StepWeights weights = decode_step<Format>(fragment, first_step + step);
        WEFT_UNROLL
        for (int pair = 0; pair < 4; pair++) {
            words[8 * step + 2 * pair] = weights.upper[pair];
            words[8 * step + 2 * pair + 1] = weights.lower[pair];
        }
    }
}

// Loads a stride of a row-major tile, with zeros past its last slab, and asks L2 for the next.
template <class Format>
WEFT_DEVICE void load_stride(uint32_t *words, const wrt_matrix &weight, int tile, int stride) {
    constexpr int SLABS = STRIDE_COLS / Format::COLS;
    constexpr int STEPS = Format::COLS / STEP_COLS;
    int64_t pitch = (int64_t)weight.slabs * Format::STRIDE;
    WEFT_UNROLL
    for (int i = 0; i < SLABS; i++) {
        int slab = stride * SLABS + i;
        const uint8_t *address = slab_address(weight, tile, slab);
        typename Format::Fragment fragment = {};
        if (i == 0 || slab < weight.slabs) fragment = Format::fetch(weight, address);
        if (slab + SLABS < weight.slabs)
            prefetch_line(address + SLABS * Format::STRIDE + lane_index() / 2 * pitch + lane_index() % 2 * 128);
        decode_steps<Format, STEPS>(words + 8 * STEPS * i, Format::arrange(fragment), 0);
    }
}

// `slot` has the slabs of all the warps. Of a slab of two strides, only what the one needs is read.
template <class Format>
WEFT_DEVICE void decode_stride(uint32_t *words, const wrt_matrix &weight, int tile, int stride, const uint8_t *slot) {
    if constexpr (Format::ROW_MAJOR) {
        load_stride<Format>(words, weight, tile, stride);
    } else {
        static_assert(Format::COLS == STRIDE_COLS || Format::COLS == 2 * STRIDE_COLS, "a slab is one stride or two");
        if (Format::COLS == STRIDE_COLS || stride % 2 == 0)
            decode_steps<Format, STRIDE_STEPS>(words, Format::read_shared(slot), 0);
        else if constexpr (Format::COLS > STRIDE_COLS)
            decode_steps<Format, STRIDE_STEPS>(words, Format::read_shared(slot), STRIDE_STEPS);
    }
}

// Call it only after the slab's last wgmma has been issued: an arrival can overtake loads that nothing has waited for.
WEFT_DEVICE void release_slab(const PipedParams &p, Consumer &self) {
    release_slot(WEIGHT_RING, self.weights.slot);
    advance(self.weights, p.rings.weight_slots);
}

template <int ROWS, Operands TYPE>
WEFT_DEVICE void multiply_stride(const PipedParams &p, Consumer &self, const StrideOperands &operands, float *sums) {
    constexpr int SLOT_LINES = piped_slot_lines(ROWS);
    int slots[2 / SLOT_LINES];
    WEFT_UNROLL
    for (int i = 0; i < 2 / SLOT_LINES; i++) {
        slots[i] = self.x.slot;
        await_slot(X_RING, self.x);
        advance(self.x, p.rings.x_slots);
        uint64_t x = wgmma_operand(x_slot<ROWS>(slots[i]));
        wgmma_fence();
        WEFT_UNROLL
        for (int quarter = 0; quarter < 4 * SLOT_LINES; quarter++) {
            uint64_t of_quarter = x + quarter / 4 * ROWS * LINE_UNITS + quarter % 4 * QUARTER_UNITS;
            wgmma_tile<ROWS, TYPE>(sums, operands.words + 16 * i + 4 * quarter, of_quarter, true);
        }
        wgmma_commit();
    }
    if constexpr (SLOT_LINES == 1) {
        wgmma_wait<1>();
        release_slot(X_RING, slots[0]);
    }
    wgmma_wait<0>();
    release_slot(X_RING, slots[2 / SLOT_LINES - 1]);
}

// The shared loop. A warpgroup decodes a stride, multiplies it and waits, and meanwhile the other has the tensor cores.
template <int ROWS>
WEFT_DEVICE void multiply_any_format(const PipedParams &p, const wrt_matrix &weight, int tile, Strides strides,
                                     Consumer &self, float *sums) {
    bool is_ringed = !is_row_major(weight);
    int last_of_slab = weight.slab_cols > STRIDE_COLS; // as a mask of the stride's number
    WEFT_NO_UNROLL
    for (int stride = strides.first; stride < strides.end; stride++) {
        if (is_ringed && (stride & last_of_slab) == 0) await_slot(WEIGHT_RING, self.weights);
        const uint8_t *slab = weight_slot(p.rings, self.weights.slot) + self.warp * weight.slab_bytes;
        StrideOperands operands;
        switch (weight.layout) {
#define CASE(layout, Format)                                                                                           \
    case layout:                                                                                                       \
        if constexpr (!has_own_loop(layout))                                                                           \
            decode_stride<Format>(operands.words, weight, tile, stride, slab);                                         \
        else                                                                                                           \
            __builtin_unreachable();                                                                                   \
        break;
            FOR_EACH_FORMAT(CASE)
#undef CASE
        default: __builtin_unreachable();
        }
        pin_words<8 * STRIDE_STEPS>(operands.words);
        if (decodes_to_bfloat(weight))
            multiply_stride<ROWS, BFLOATS>(p, self, operands, sums);
        else
            multiply_stride<ROWS, HALVES>(p, self, operands, sums);
        if (is_ringed && (stride & last_of_slab) == last_of_slab) release_slab(p, self);
    }
}

template <class Format, bool BOOSTED = false>
WEFT_DEVICE typename Format::Fragment take_slab(const PipedParams &p, const Consumer &self, uint32_t factors = 0) {
    await_slot(WEIGHT_RING, self.weights);
    auto fragment = Format::read_shared(weight_slot(p.rings, self.weights.slot) + self.warp * Format::BYTES);
    if constexpr (BOOSTED) Format::boost(fragment, factors);
    return fragment;
}

// A format's own loop decodes each step while the one before is multiplied. Nothing is in flight from one turn to the
// next: ptxas would keep those operands' registers reserved in all the other loops too.
template <int ROWS, class Format, bool BOOSTED>
WEFT_DEVICE void multiply_own_format(const PipedParams &p, uint32_t factors, Strides strides, Consumer &self,
                                     float *sums) {
    static_assert(!Format::BFLOAT && !Format::ROW_MAJOR, "it has float16 from the ring");
    constexpr int STEPS = Format::COLS / STEP_COLS;
    constexpr int SLOT_STEPS = 2 * piped_slot_lines(ROWS);
    typename Format::Fragment fragment = take_slab<Format, BOOSTED>(p, self, factors);
    uint32_t operands[8];
    decode_steps<Format, 1>(operands, fragment, 0);
    WEFT_NO_UNROLL
    for (int left = (strides.end - strides.first) / (Format::COLS / STRIDE_COLS); left > 0; left--) {
        int last_slot = 0; // of x
        WEFT_UNROLL
        for (int step = 0; step < STEPS; step++) {
            int in_slot = step % SLOT_STEPS;
            if (in_slot == 0) await_slot(X_RING, self.x);
            uint64_t x = wgmma_operand(x_slot<ROWS>(self.x.slot));
            x += in_slot / 2 * ROWS * LINE_UNITS + in_slot % 2 * 2 * QUARTER_UNITS;
            pin_words<8>(operands);
            wgmma_fence();
            wgmma_tile<ROWS, HALVES>(sums, operands, x, true);
            wgmma_tile<ROWS, HALVES>(sums, operands + 4, x + QUARTER_UNITS, true);
            wgmma_commit();
            if (step > 0) wgmma_wait<1>();
            if (step > 0 && in_slot == 0) release_slot(X_RING, last_slot);
            if (in_slot + 1 == SLOT_STEPS) {
                last_slot = self.x.slot;
                advance(self.x, p.rings.x_slots);
            }
            if (step + 1 == STEPS) {
                release_slab(p, self);
                if (left > 1) fragment = take_slab<Format, BOOSTED>(p, self, factors);
            }
            decode_steps<Format, 1>(operands, fragment, (step + 1) % STEPS);
        }
        wgmma_wait<0>();
        release_slot(X_RING, last_slot);
    }
}

// BF16 on the largest blocks, as for the logits of a large batch. Each stride is loaded while the one before is
// multiplied.
template <int ROWS>
WEFT_DEVICE void multiply_bfloats(const PipedParams &p, const wrt_matrix &weight, int tile, Strides strides,
                                  Consumer &self, float *sums) {
    typedef Floats<WEFT_BF16> Format;
    Format::Fragment fetched = Format::fetch(weight, slab_address(weight, tile, strides.first));
    WEFT_NO_UNROLL
    for (int next = strides.first + 1; next <= strides.end; next++) {
        StrideOperands operands;
        decode_steps<Format, STRIDE_STEPS>(operands.words, Format::arrange(fetched), 0);
        pin_words<8 * STRIDE_STEPS>(operands.words);
        if (next < strides.end) fetched = Format::fetch(weight, slab_address(weight, tile, next));
        multiply_stride<ROWS, BFLOATS>(p, self, operands, sums);
    }
}

template <int ROWS, Layout LAYOUT, class Format>
WEFT_DEVICE void multiply_if_own(const PipedParams &p, const wrt_matrix &weight, Strides strides, Consumer &self,
                                 float *sums) {
    if constexpr (has_boost(LAYOUT)) {
        uint32_t factors = boost_factors(weight.boost);
        if (weight.boost) return multiply_own_format<ROWS, Boosted<Format>, true>(p, factors, strides, self, sums);
    }
    if constexpr (has_own_loop(LAYOUT)) multiply_own_format<ROWS, Format, false>(p, 0, strides, self, sums);
}

template <int ROWS>
WEFT_DEVICE void multiply_16_bit(const PipedParams &p, const wrt_matrix &weight, int tile, Strides strides,
                                 Consumer &self, float *sums) {
    if constexpr (ROWS == 256)
        if (weight.layout == LAYOUT_BF16) return multiply_bfloats<ROWS>(p, weight, tile, strides, self, sums);
    if (!has_own_loop(weight.layout)) multiply_any_format<ROWS>(p, weight, tile, strides, self, sums);
#define TRY(id, Format)                                                                                                \
    if (weight.layout == id) multiply_if_own<ROWS, id, Format>(p, weight, strides, self, sums);
    FOR_EACH_FORMAT(TRY)
#undef TRY
    pin_registers<ROWS / 2>(sums);
}
