// The gated norm of a delta net's longer spans, in place, and the last touch to their rings. delta_chunks.cuh has the
// terms.
//
// A block takes one value head of one chunk, and a warp four of its rows, which it loads before it waits for any.
#pragma once

#include "delta_chunks.cuh"

constexpr int FINISH_ROWS = 4; // of a warp
constexpr int FINISH_THREADS = 32 * CHUNK_ROWS / FINISH_ROWS;

// A lane's values of one head: four from each 128.
template <class Size>
struct HeadValues {
    static constexpr int RUNS = Size::DIM / 128;
    float4 runs[RUNS];
};

template <class Size>
WEFT_DEVICE HeadValues<Size> load_head(const DeltaParams &p, const float *head) {
    HeadValues<Size> values;
    WEFT_UNROLL
    for (int run = 0; run < values.RUNS; run++) {
        int at = 128 * run + 4 * lane_index();
        values.runs[run] = Size::EXACT ? *(const float4 *)(head + at) : load4(head, at, p.value_dim);
    }
    return values;
}

WEFT_DEVICE float4 silu4(float4 v) {
    return make_float4(activate(v.x, WEFT_SILU), activate(v.y, WEFT_SILU), activate(v.z, WEFT_SILU),
                       activate(v.w, WEFT_SILU));
}

template <class Size>
WEFT_DEVICE void finish_head(const DeltaParams &p, float *out, const HeadValues<Size> &head,
                             const HeadValues<Size> &gate, const HeadValues<Size> &weight) {
    float squares = 0;
    WEFT_UNROLL
    for (int run = 0; run < head.RUNS; run++) squares += squares4(head.runs[run]);
    float factor = inverse_rms(warp_sum(squares), p.value_dim, p.norm.eps);
    WEFT_UNROLL
    for (int run = 0; run < head.RUNS; run++) {
        int at = 128 * run + 4 * lane_index();
        float4 result = mul4(scale4(head.runs[run], factor), mul4(weight.runs[run], silu4(gate.runs[run])));
        if constexpr (Size::EXACT)
            *(float4 *)(out + at) = result;
        else
            store4(out, at, p.value_dim, result);
    }
}

// After a span's last chunk, a warp stores one of its last rows in the ring: the head's channels of v, and of q and k
// if it is the first to use them. For an AnyDelta, convolve_rows has done that.
WEFT_DEVICE void update_head_ring(const DeltaParams &p, const wrt_span &span, const Head &head, int back) {
    const Convolution &c = p.convolution;
    int i = span.rows - 1 - back;
    float *ring = find_state(p.state, span);
    if (back >= c.taps || i < 0 || !ring) return;
    const float *inputs = c.x + (int64_t)(span.first_row + i) * c.pitch;
    for (int part = head.leads ? DELTA_Q : DELTA_V; part < DELTA_PARTS; part++) {
        int channel = first_channel(p, head, part) + 4 * lane_index();
        *(float4 *)(ring + ring_offset(c, span.start + i, channel)) = *(const float4 *)(inputs + channel);
    }
}

// The last chunks go first, since they may still be in L2.
template <class Size>
static __global__ void __launch_bounds__(FINISH_THREADS) delta_finish(const ChunkParams pass) {
    dependency_release();
    const DeltaParams p = with_constants<Size>(pass.delta);
    int head = blockIdx.x % p.value_heads;
    Chunk chunk;
    bool found = find_chunk(p.state, pass.first_place + pass.places - 1 - blockIdx.x / p.value_heads, &chunk);
    int first = chunk.first + FINISH_ROWS * warp_index();
    int rows = chunk.span.rows - first;

    await_inputs(pass.stamp);
    if (!found) return;
    HeadValues<Size> weight = load_head<Size>(p, p.norm.weight);
    HeadValues<Size> heads[FINISH_ROWS] = {}, gates[FINISH_ROWS] = {};
    WEFT_UNROLL
    for (int i = 0; i < FINISH_ROWS; i++) {
        if (i >= rows) continue;
        int64_t at = head_offset(p, chunk.span.first_row + first + i, head);
        heads[i] = load_head<Size>(p, p.out + at);
        gates[i] = load_head<Size>(p, p.gate + at);
    }
    WEFT_UNROLL
    for (int i = 0; i < FINISH_ROWS; i++) {
        if (i >= rows) continue;
        finish_head(p, p.out + head_offset(p, chunk.span.first_row + first + i, head), heads[i], gates[i], weight);
    }
    bool is_last = chunk.first + CHUNK_ROWS >= chunk.span.rows;
    if (Size::EXACT && is_last) update_head_ring(p, chunk.span, find_head(p, head), threadIdx.x / 32);
}
