// The causal convolution of the recurrent ops. recurrent.cuh has more terms.
//
//   channel    a column. Each has its own few weights, the taps.
//   ring       the start of a state: [taps][channels], where row p % taps is the input at position p. A row of the
//              batch reads the other taps - 1, so it can store its own input while other blocks still read theirs.
//
// clang-format off
// In convolve_rows a block takes 32 channels of 8 rows, which find each other's inputs in L1. A warp takes a row, except
// that the first warp of a span takes all the rows that read the ring, and then brings the ring up to date. With 4 taps:
//
//   ring | row 0   row 1   row 2 | row 3 | row 4 | ...
//        |        warp 0         |  w3   |  w4   |
// clang-format on
#pragma once

#include "recurrent.cuh"

constexpr int CONVOLVE_ROWS = 8;

// The input is x, times `factor` if there is one.
struct Convolution {
    const float *x, *factor; // [row][pitch]
    const float *kernel;     // [channel][taps]
    int pitch;
    int channels, taps; // their product is at most the width of a state, so it fits an int
};

// What one output is made of. [back] belongs to the row so many before its own.
template <int MAX_TAPS>
struct Window {
    float weights[MAX_TAPS];
    float inputs[MAX_TAPS];
};

WEFT_DEVICE float load_input(const Convolution &c, int row, int channel) {
    int64_t at = (int64_t)row * c.pitch + channel;
    return c.factor ? c.x[at] * c.factor[at] : c.x[at];
}

WEFT_DEVICE int ring_offset(const Convolution &c, unsigned position, int channel) {
    return position % c.taps * c.channels + channel;
}

// For row i of a span. Before position 0 the inputs are zeros, whatever the ring holds.
template <int MAX_TAPS>
WEFT_DEVICE Window<MAX_TAPS> load_window(const Convolution &c, const float *ring, const wrt_span &span, int i,
                                         int channel) {
    Window<MAX_TAPS> window = {};
    int position = span.start + i;
    const float *weights = c.kernel + channel * c.taps;
    WEFT_UNROLL
    for (int back = 0; back < MAX_TAPS; back++) {
        if (back >= c.taps) continue;
        window.weights[back] = weights[c.taps - 1 - back];
        if (back <= i)
            window.inputs[back] = load_input(c, span.first_row + i - back, channel);
        else if (back <= position)
            window.inputs[back] = ring[ring_offset(c, position - back, channel)];
    }
    return window;
}

template <int MAX_TAPS>
WEFT_DEVICE float convolve(const Window<MAX_TAPS> &window) {
    float sum = 0;
    WEFT_UNROLL
    for (int back = 0; back < MAX_TAPS; back++) sum = fmaf(window.weights[back], window.inputs[back], sum);
    return sum;
}

// One thread asks for the weights and the ring of some channels. The ring may be null.
WEFT_DEVICE void prefetch_channels(const Convolution &c, const float *ring, int first, int count) {
    prefetch_floats(c.kernel + first * c.taps, count * c.taps);
    for (int row = 0; ring && row < c.taps; row++) prefetch_floats(ring + ring_offset(c, row, first), count);
}

struct ConvolveParams {
    uint64_t *stamp;
    Recurrence state;
    Convolution convolution;
    float *out; // [row][channels]
    // With a gate, out = gate * (the convolution + bias). Without, it is SiLU of the convolution.
    const float *gate; // laid out as x
    const float *bias; // may be null
    int strips;        // of 32 channels; blockIdx.x goes through them first
};

WEFT_DEVICE float finish_convolution(const ConvolveParams &p, float sum, int row, int channel) {
    if (!p.gate) return activate(sum, WEFT_SILU);
    if (p.bias) sum += p.bias[channel];
    return sum * p.gate[(int64_t)row * p.convolution.pitch + channel];
}

// One thread asks for what its warp reads, if the row is the first of its span.
WEFT_DEVICE void prefetch_strip(const ConvolveParams &p, const wrt_span &span, int row, int channel) {
    if (lane_index() != 0 || row != span.first_row) return;
    int count = min(32, p.convolution.channels - channel);
    prefetch_channels(p.convolution, guess_state(p.state, span), channel, count);
    if (p.bias) prefetch_floats(p.bias + channel, count);
}

template <int MAX_TAPS>
static __global__ void __launch_bounds__(32 * CONVOLVE_ROWS) convolve_rows(const ConvolveParams p) {
    dependency_release();
    const Convolution &c = p.convolution;
    int channel = blockIdx.x % p.strips * 32 + lane_index();
    int row = blockIdx.x / p.strips * CONVOLVE_ROWS + threadIdx.x / 32;
    if (row >= p.state.shape.rows || channel >= c.channels) return;
    wrt_span span = span_of_row(p.state, row);
    int first = row - span.first_row;
    int leading = min(span.rows, max(c.taps - 1, 1)); // the rows that the first warp takes
    if (first > 0 && first < leading) return;
    prefetch_strip(p, span, row, channel);

    await_inputs(p.stamp);
    float *ring = find_state(p.state, span);
    WEFT_NO_UNROLL
    for (int i = first; i < max(first + 1, leading); i++) {
        float sum = ring ? convolve(load_window<MAX_TAPS>(c, ring, span, i, channel)) : NAN;
        row = span.first_row + i;
        p.out[(int64_t)row * c.channels + channel] = finish_convolution(p, sum, row, channel);
    }
    if (first > 0 || !ring) return;
    WEFT_NO_UNROLL
    for (int i = max(span.rows - c.taps, 0); i < span.rows; i++)
        ring[ring_offset(c, span.start + i, channel)] = load_input(c, span.first_row + i, channel);
}
