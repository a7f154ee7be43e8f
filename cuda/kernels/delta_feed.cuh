// The work of a block of delta_carry, and its feeders: the warps that bring each chunk into shared memory while the one
// before it is in use. delta_chunks.cuh has the terms.
//
//   strip      the 64 columns of one value head that a block takes
//   stage      a chunk in shared memory: its records, and the strip's V. Two take turns.
//
// A feeder warp convolves 8 rows of V, and a lane two columns of them.
#pragma once

#include "delta_chunks.cuh"

constexpr int STRIP_COLS = 64;
constexpr int STRIPS = UsualDelta::DIM / STRIP_COLS; // of a head
constexpr int FEEDER_THREADS = 128;

// ---- A block's work ----

struct CarryWork {
    wrt_span span;
    Head head;
    int first_col;
    int first, end; // the span's rows that are in the pass
    int place;      // of the first of them, in the pass
};

// Returns whether there is any. The grid has room for as many spans as a pass can touch.
WEFT_DEVICE bool find_carry_work(const ChunkParams &pass, CarryWork *work) {
    const DeltaParams &p = pass.delta;
    int earlier = pass.first_place > 0 ? longer_span_at(p.state, pass.first_place) : 0;
    int longer = earlier + blockIdx.x / STRIPS / p.value_heads;
    if (longer >= count_longer_spans(p.state.shape)) return false;
    work->span = load_span(p.state.singles_first, p.state.shape.singles + longer);
    work->head = find_head(p, blockIdx.x / STRIPS % p.value_heads);
    work->first_col = blockIdx.x % STRIPS * STRIP_COLS;
    int span_place = place_of_row(work->span.first_row, longer) - pass.first_place;
    work->place = max(span_place, 0);
    work->first = (work->place - span_place) * CHUNK_ROWS;
    work->end = min(work->span.rows, (pass.places - span_place) * CHUNK_ROWS);
    return work->first < work->end;
}

// ---- Stages ----

// V in squares of two rows and two columns, each as a lane holds it in a tile: the first column, and then the second.
using ValueSquares = float4[CHUNK_ROWS / 2][STRIP_COLS / 2];

// Where a square lies in its line. A quad reads four lines at once, and this puts them in different banks.
WEFT_DEVICE int square_at(int row_pair, int col_pair) { return col_pair ^ row_pair % 4 * 2; }

struct alignas(1024) StagePanels {
    KeyRecord key;
    Mixers mixers;
    ValueSquares values;
};

// The factors lie apart, where they need no padding: there is just room on the smallest card.
struct CarryShared {
    StagePanels panels[2];
    ChunkFactors factors[2];
};

// All the block's threads meet here before each chunk. Its stage is then full, and the other has been used up.
WEFT_DEVICE void swap_stages() { __syncthreads(); }

// ---- The feeders ----

WEFT_DEVICE int feeder_index() { return threadIdx.x % FEEDER_THREADS; }

template <class T>
WEFT_DEVICE void start_copy(T *to, const T *from) {
    constexpr int PIECES = sizeof(T) / 16;
    WEFT_UNROLL
    for (int first = 0; first < PIECES; first += FEEDER_THREADS) {
        int piece = first + feeder_index();
        if (piece < PIECES) copy_async((uint4 *)to + piece, (const uint4 *)from + piece);
    }
}

// For the warp's rows of V. `in` and `taps` are the lane's two channels.
WEFT_DEVICE void convolve_values(ValueSquares &values, const WarpInputs<float2> &in, const float4 (&taps)[2]) {
    WEFT_UNROLL
    for (int pair = 0; pair < WARP_ROWS / 2; pair++) {
        const float2 *upper = in.rows + 2 * pair;
        const float2 *lower = upper + 1;
        float4 square;
        square.x = convolve_and_activate(taps[0], upper[0].x, upper[1].x, upper[2].x, upper[3].x);
        square.y = convolve_and_activate(taps[0], lower[0].x, lower[1].x, lower[2].x, lower[3].x);
        square.z = convolve_and_activate(taps[1], upper[0].y, upper[1].y, upper[2].y, upper[3].y);
        square.w = convolve_and_activate(taps[1], lower[0].y, lower[1].y, lower[2].y, lower[3].y);
        values[feeder_index() / 32 * WARP_ROWS / 2 + pair][square_at(pair, lane_index())] = square;
    }
}

// V's inputs are loaded a turn early, while the feeders wait for the stage to be free.
WEFT_DEVICE void feed_chunks(const ChunkParams &pass, const CarryWork &work, CarryShared *shared) {
    const DeltaParams p = with_constants<UsualDelta>(pass.delta);
    const Convolution &c = p.convolution;
    int channel = first_channel(p, work.head, DELTA_V) + work.first_col + 2 * lane_index();
    int warp_row = feeder_index() / 32 * WARP_ROWS;
    const KeyRecord *key = key_record(pass, work.place, work.head);
    const ValueRecord *value = value_record(pass, work.place, work.head);
    const float4 taps[2] = {((const float4 *)c.kernel)[channel], ((const float4 *)c.kernel)[channel + 1]};
    auto inputs = load_warp_inputs<float2>(p, work.span, work.first + warp_row, channel);

    WEFT_NO_UNROLL
    for (int first = work.first, turn = 0; first < work.end; first += CHUNK_ROWS, turn ^= 1) {
        start_copy(&shared->panels[turn].key, key);
        start_copy(&shared->panels[turn].mixers, &value->mixers);
        start_copy(&shared->factors[turn], &value->factors);
        copy_commit();
        key += p.key_heads;
        value += p.value_heads;
        convolve_values(shared->panels[turn].values, inputs, taps);
        copy_wait<0>();
        wgmma_publish_shared();
        int next = first + CHUNK_ROWS;
        if (next < work.end) inputs = load_warp_inputs<float2>(p, work.span, next + warp_row, channel);
        swap_stages();
    }
}
