// The first stage of a matmul of many rows: x through the norm, and into 16-bit or 8-bit floats.
//
// A block takes one row, and goes over it twice: once for its sum of squares and its largest value, and once to convert
// it. Each time it takes a segment of the row at once, of which a thread holds NARROW_HELD float4 in registers. The
// second pass runs backwards, so a row of one segment is read only once.
#pragma once

#include "matmul_lines.cuh"

struct NarrowParams {
    uint64_t *stamp;
    const float *x; // [row][x_pitch]
    int cols, x_pitch, pitch;
    // With places, block b converts row b / copies of x, or with x_is_placed row places[b], into row places[b].
    const int32_t *places;
    int copies;
    bool x_is_placed;
    int rows_ahead; // a block asks L2 for the row that is so many on
    int block_rows; // unless 0, the result lies in such blocks of lines, for matmul_piped, and not as [row][pitch]
    wrt_norm norm;
    uint8_t *to[OPERAND_TYPES]; // null where that type is not wanted
    // If set, rows are scaled by their Range in place of the norm's factor, and this gets what then brings their sums
    // back: the inverse of the one times the other. bfloat16 alone needs no Range.
    float *inverses;       // [row]
    NarrowedResult result; // of the product that follows, if it leaves one
    // x is a NarrowedResult in plain rows, and so has two values in each float. `inverses` has its own so far.
    bool x_is_half;
};

// ---- A row's arithmetic, which matmul_strands shares ----

// A row as one of the threads that convert it sees it.
struct HeldRow {
    const float *x;
    wrt_norm norm;
    int cols, pitch; // zeros fill the pitch
    int thread, threads;
};

WEFT_DEVICE int segment_cols(const HeldRow &row) { return 4 * NARROW_HELD * row.threads; }

// The first column of a thread's i-th float4 in the segment that starts at `first`.
WEFT_DEVICE int held_col(const HeldRow &row, int first, int i) { return first + 4 * (i * row.threads + row.thread); }

// Loads a thread's part of a segment, times the norm's weight. It adds the squares of x itself to *squares.
template <bool ALIGNED, bool HALF>
WEFT_DEVICE void load_segment(const HeldRow &row, int first, float4 *held, float *squares) {
    float4 weights[NARROW_HELD];
    WEFT_UNROLL
    for (int i = 0; i < NARROW_HELD; i++) {
        int col = held_col(row, first, i);
        held[i] = zeros4();
        weights[i] = make_float4(1, 1, 1, 1);
        if (col < row.cols && HALF) held[i] = widen4(*(const uint2 *)(row.x + col / 2), false);
        if (col < row.cols && !HALF) held[i] = ALIGNED ? *(const float4 *)(row.x + col) : load4(row.x, col, row.cols);
        if (col < row.cols && !HALF && row.norm.weight)
            weights[i] = ALIGNED ? *(const float4 *)(row.norm.weight + col) : load4(row.norm.weight, col, row.cols);
    }
    WEFT_UNROLL
    for (int i = 0; i < NARROW_HELD; i++) {
        *squares += dot4(held[i], held[i]);
        held[i] = mul4(held[i], weights[i]);
    }
}

// What the first pass leaves a thread with.
struct FirstPass {
    float4 held[NARROW_HELD];
    int last_segment; // the first column of the one that is held
    float squares, largest;
};

template <bool ALIGNED, bool HALF = false>
WEFT_DEVICE FirstPass first_pass(const HeldRow &row) {
    FirstPass pass;
    pass.squares = 0;
    pass.largest = 0;
    WEFT_NO_UNROLL
    for (pass.last_segment = 0;; pass.last_segment += segment_cols(row)) {
        load_segment<ALIGNED, HALF>(row, pass.last_segment, pass.held, &pass.squares);
        WEFT_UNROLL
        for (int i = 0; i < NARROW_HELD; i++) pass.largest = fmaxf(pass.largest, largest4(pass.held[i]));
        if (pass.last_segment + segment_cols(row) >= row.pitch) return pass;
    }
}

// Calls store(first, held) for each segment.
template <bool ALIGNED, bool HALF = false, class Store>
WEFT_DEVICE void second_pass(const HeldRow &row, FirstPass &pass, Store store) {
    WEFT_NO_UNROLL
    for (int first = pass.last_segment; first >= 0; first -= segment_cols(row)) {
        if (first != pass.last_segment) load_segment<ALIGNED, HALF>(row, first, pass.held, &pass.squares);
        store(first, pass.held);
    }
}

// A warp's sum of squares and its largest value.
WEFT_DEVICE float2 warp_measures(const FirstPass &pass) {
    return make_float2(warp_sum(pass.squares), warp_max_magnitude(pass.largest));
}

// The factor by which to multiply the row, and the one that its sums then lack. Lane w has the measures of the row's
// warp w, or zeros. NarrowParams.inverses explains `ranged`.
WEFT_DEVICE Range row_factors(const HeldRow &row, float2 of_warps, bool ranged, bool e4m3) {
    float norm_factor = row.norm.weight ? inverse_rms(warp_sum(of_warps.x), row.cols, row.norm.eps) : 1;
    float largest = warp_max_magnitude(of_warps.y);
    Range range = e4m3 ? fit_e4m3_range(largest) : fit_range(largest);
    range.scale = ranged ? range.scale : norm_factor;
    range.inverse = ranged ? range.inverse * norm_factor : 1;
    return range;
}

// ---- narrow_rows ----

// Stands for whichever types are wanted. The usual ones have kernels of their own, with no branches around the others.
constexpr int ANY_OPERANDS = -1;

template <int WANTED>
WEFT_DEVICE bool wants(const NarrowParams &p, Operands type) {
    return WANTED == ANY_OPERANDS ? p.to[type] != nullptr : WANTED == type;
}

// A warp stores so many columns at once, which is one or two whole lines.
constexpr int NARROW_RUN = 4 * 32;

template <Operands TYPE>
WEFT_DEVICE void store_segment(const NarrowParams &p, const HeldRow &from, int place, int first, const float4 *held,
                               float scale) {
    constexpr int VALUE_BYTES = TYPE == E4M3S ? 1 : 2;
    int block_rows = max(p.block_rows, 1);
    int own_col = 4 * lane_index();
    uint8_t *own = p.to[TYPE] + row_in_lines(block_rows, (int64_t)p.pitch * VALUE_BYTES, place);
    own += p.block_rows ? four_in_lines(block_rows, place, own_col, VALUE_BYTES) : own_col * VALUE_BYTES;
    WEFT_UNROLL
    for (int i = 0; i < NARROW_HELD; i++) {
        int run = held_col(from, first, i) & -NARROW_RUN;
        uint8_t *to = own + (int64_t)run * (block_rows * VALUE_BYTES);
        if constexpr (TYPE == E4M3S) {
            uint32_t codes = pack_e4m3(scale4(held[i], scale * E4M3_OF_RANGE));
            if (run < p.pitch) *(uint32_t *)to = codes;
        } else {
            uint2 pairs = narrow4(scale4(held[i], scale), TYPE == BFLOATS);
            uint2 traded = trade_words(pairs);
            pairs = make_uint2(p.block_rows ? traded.x : pairs.x, p.block_rows ? traded.y : pairs.y);
            if (run < p.pitch) *(uint2 *)to = pairs;
        }
    }
}

// `squares` is a thread's sum of those of the scaled row, and `inverse` the row's own.
WEFT_DEVICE void bound_result(const NarrowParams &p, int place, float inverse, float squares) {
    squares = warp_sum(from_each_warp(warp_sum(squares), (float *)((float2 *)shared_memory() + 32)));
    float norm = sqrtf(squares) * inverse;
    if (threadIdx.x == 0) p.result.inverses[place] = fit_range(norm * p.result.largest_norms * norm).inverse;
}

constexpr size_t NARROW_SHARED_BYTES = 32 * (sizeof(float2) + sizeof(float));

// Where the block's row of x starts, unless x is placed. It also asks L2 for the norm's weight.
WEFT_DEVICE int64_t prepare_narrowing(const NarrowParams &p) {
    if (blockIdx.x == 0 && threadIdx.x == 0) prefetch_floats(p.norm.weight, p.cols);
    return settled((int64_t)(blockIdx.x / p.copies) * p.x_pitch);
}

// The block converts x into the row that find_place() gives, which it calls once x has been read. With ALIGNED, every
// row and the norm's weight are known to be whole, aligned float4. HALF is x_is_half.
template <int WANTED, bool ALIGNED, bool HALF, class FindPlace>
WEFT_DEVICE void narrow_row(const NarrowParams &p, const float *x, FindPlace find_place) {
    HeldRow row;
    row.x = x;
    row.norm = p.norm;
    row.cols = p.cols;
    row.pitch = p.pitch;
    row.thread = threadIdx.x;
    row.threads = blockDim.x;
    float earlier_inverse = HALF && threadIdx.x == 0 ? p.inverses[blockIdx.x] : 1;
    FirstPass pass = first_pass<ALIGNED, HALF>(row);
    int place = find_place();

    Range factors = {1, 1};
    if (p.norm.weight || p.inverses) {
        float2 of_warps = from_each_warp(warp_measures(pass), (float2 *)shared_memory());
        factors = row_factors(row, of_warps, p.inverses, wants<WANTED>(p, E4M3S));
    }
    float scaled_squares = 0;
    second_pass<ALIGNED, HALF>(row, pass, [&](int first, const float4 *held) {
        if (wants<WANTED>(p, HALVES)) store_segment<HALVES>(p, row, place, first, held, factors.scale);
        if (wants<WANTED>(p, BFLOATS)) store_segment<BFLOATS>(p, row, place, first, held, factors.scale);
        if (wants<WANTED>(p, E4M3S)) store_segment<E4M3S>(p, row, place, first, held, factors.scale);
        if (!p.result.values) return;
        WEFT_UNROLL
        for (int i = 0; i < NARROW_HELD; i++) scaled_squares += squares4(scale4(held[i], factors.scale));
    });
    if (p.inverses && threadIdx.x == 0) p.inverses[place] = factors.inverse * earlier_inverse;
    if (p.result.values) bound_result(p, place, factors.inverse, scaled_squares);
}

template <int WANTED, bool ALIGNED = true, bool HALF = false>
static __global__ void __launch_bounds__(NARROW_MAX_THREADS) narrow_rows(const NarrowParams p) {
    const float *x = p.x + prepare_narrowing(p);
    bool prefetches = !p.places && threadIdx.x == 0 && blockIdx.x + p.rows_ahead < gridDim.x;
    release_then_await(p.stamp);
    int place = p.places ? p.places[blockIdx.x] : (int)blockIdx.x;
    if (p.x_is_placed) x = p.x + (int64_t)place * p.x_pitch;
    if (prefetches) prefetch_floats(x + (int64_t)p.rows_ahead * p.x_pitch, HALF ? p.cols / 2 : p.cols);
    narrow_row<WANTED, ALIGNED, HALF>(p, x, [&] { return place; });
}

// Launches it for so many rows of x. Only cuda_matmul_staged.cu compiles the kernel.
void wrt_launch_narrow(wrt_call *call, NarrowParams p, int rows);
