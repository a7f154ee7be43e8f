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

WEFT_DEVICE float row_scale(const NarrowParams &p, const HeldRow &row, int place, const FirstPass &pass) {
    float2 of_warps = from_each_warp(warp_measures(pass), (float2 *)shared_memory());
    Range factors = row_factors(row, of_warps, p.inverses, p.to[E4M3S]);
    if (p.inverses && threadIdx.x == 0) p.inverses[place] = factors.inverse * (p.x_is_half ? p.inverses[place] : 1);
    return factors.scale;
}

// A warp stores so many columns at once, which is one or two whole lines.
constexpr int NARROW_RUN = 4 * 32;

template <Operands TYPE>
WEFT_DEVICE void store_segment(const NarrowParams &p, const HeldRow &from, int place, int first, const float4 *held,
                               float scale) {
    constexpr int VALUE_BYTES = TYPE == E4M3S ? 1 : 2;
    if (!p.to[TYPE]) return;
    int block_rows = max(p.block_rows, 1);
    int own_col = 4 * lane_index();
    uint8_t *own = p.to[TYPE] + row_in_lines(block_rows, (int64_t)p.pitch * VALUE_BYTES, place);
    own += p.block_rows ? four_in_lines(block_rows, place, own_col, VALUE_BYTES) : own_col * VALUE_BYTES;
    WEFT_UNROLL
    for (int i = 0; i < NARROW_HELD; i++) {
        int run = held_col(from, first, i) & -NARROW_RUN;
        if (run >= p.pitch) break;
        uint8_t *to = own + (int64_t)run * (block_rows * VALUE_BYTES);
        if constexpr (TYPE == E4M3S) {
            *(uint32_t *)to = pack_e4m3(scale4(held[i], scale * E4M3_OF_RANGE));
        } else {
            uint2 pairs = narrow4(scale4(held[i], scale), TYPE == BFLOATS);
            *(uint2 *)to = p.block_rows ? trade_words(pairs) : pairs;
        }
    }
}

// `squares` is a thread's sum of those of the scaled row.
WEFT_DEVICE void bound_result(const NarrowParams &p, int place, float squares) {
    squares = warp_sum(from_each_warp(warp_sum(squares), (float *)((float2 *)shared_memory() + 32)));
    if (threadIdx.x != 0) return;
    float norm = sqrtf(squares) * p.inverses[place];
    p.result.inverses[place] = fit_range(norm * p.result.largest_norms * norm).inverse;
}

constexpr size_t NARROW_SHARED_BYTES = 32 * (sizeof(float2) + sizeof(float));

// With ALIGNED, every row and the norm's weight are known to be whole, aligned float4. HALF is x_is_half.
template <bool ALIGNED, bool HALF = false>
static __global__ void __launch_bounds__(NARROW_MAX_THREADS) narrow_rows(const NarrowParams p) {
    if (blockIdx.x == 0 && threadIdx.x == 0) prefetch_floats(p.norm.weight, p.cols);
    release_then_await(p.stamp);
    int place = p.places ? p.places[blockIdx.x] : (int)blockIdx.x;
    const float *x = p.x + (int64_t)(blockIdx.x / p.copies) * p.x_pitch;
    if (p.x_is_placed) x = p.x + (int64_t)place * p.x_pitch;
    if (!p.places && threadIdx.x == 0 && blockIdx.x + p.rows_ahead < gridDim.x)
        prefetch_floats(x + (int64_t)p.rows_ahead * p.x_pitch, HALF ? p.cols / 2 : p.cols);
    HeldRow row;
    row.x = x;
    row.norm = p.norm;
    row.cols = p.cols;
    row.pitch = p.pitch;
    row.thread = threadIdx.x;
    row.threads = blockDim.x;
    FirstPass pass = first_pass<ALIGNED, HALF>(row);
    float scale = p.norm.weight || p.inverses ? row_scale(p, row, place, pass) : 1;
    float scaled_squares = 0;
    second_pass<ALIGNED, HALF>(row, pass, [&](int first, const float4 *held) {
        store_segment<HALVES>(p, row, place, first, held, scale);
        store_segment<BFLOATS>(p, row, place, first, held, scale);
        store_segment<E4M3S>(p, row, place, first, held, scale);
        WEFT_UNROLL
        for (int i = 0; i < NARROW_HELD; i++) scaled_squares += p.result.values ? squares4(scale4(held[i], scale)) : 0;
    });
    if (p.result.values) bound_result(p, place, scaled_squares);
}

// Launches it for so many rows of x. Only cuda_matmul_staged.cu compiles the kernel.
void wrt_launch_narrow(wrt_call *call, NarrowParams p, int rows);
