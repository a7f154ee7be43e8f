// Merging softmaxes that were each taken over some of a row's positions. attention.cuh has the terms.
//
// A partial is one head's result over some positions, not yet divided by its total. A thread merges four of its values.
#pragma once

#include "attention.cuh"

template <int DIM>
struct Partial {
    float values[DIM];
    float4 softmax; // the peak in x and the total in y; the rest keeps the next partial aligned
};

// A thread's part of a partial.
struct Merged {
    float4 values;
    float peak;
    float total;
};

// Other blocks wrote the partials that are in global memory, so those must be read from L2.
template <bool GLOBAL>
WEFT_DEVICE float4 load_partial4(const void *from) {
    return GLOBAL ? as_floats(load_coherent(from)) : *(const float4 *)from;
}

// Merges values d to d + 3 of `count` partials that lie `stride` apart, with the loads of eight in flight.
template <bool GLOBAL, int DIM>
WEFT_DEVICE Merged merge_partials(const Partial<DIM> *partials, int stride, int count, int d) {
    Merged merged = {};
    merged.peak = NO_SCORE;
    for (int first = 0; first < count; first += 8) {
        // Past the last partial, that one is loaded again and given no weight.
        float4 values[8], softmaxes[8];
        WEFT_UNROLL
        for (int i = 0; i < 8; i++) {
            const Partial<DIM> *partial = partials + min(first + i, count - 1) * stride;
            values[i] = load_partial4<GLOBAL>(partial->values + d);
            softmaxes[i] = load_partial4<GLOBAL>(&partial->softmax);
        }
        float peak = merged.peak;
        WEFT_UNROLL
        for (int i = 0; i < 8; i++) peak = fmaxf(peak, softmaxes[i].x);
        float fade = fast_exp2(merged.peak - peak);
        merged.values = scale4(merged.values, fade);
        merged.total *= fade;
        merged.peak = peak;
        WEFT_UNROLL
        for (int i = 0; i < 8; i++) {
            float weight = first + i < count ? fast_exp2(softmaxes[i].x - peak) : 0;
            merged.values = add4(merged.values, scale4(values[i], weight));
            merged.total += softmaxes[i].y * weight;
        }
    }
    return merged;
}

template <int DIM>
WEFT_DEVICE void store_partial(Partial<DIM> *to, int d, Merged merged) {
    *(float4 *)(to->values + d) = merged.values;
    if (d == 0) to->softmax = make_float4(merged.peak, merged.total, 0, 0);
}

// What a thread needs, beside its Merged, to finish values d to d + 3 of a head.
struct HeadEnding {
    float4 gates;
    float sink;
};

WEFT_DEVICE HeadEnding load_ending(const Attention &a, int64_t row, int head, int d) {
    HeadEnding ending;
    ending.gates = a.gates ? load4(a.gates + query_offset(a, row, head), d, a.head_dim) : zeros4();
    ending.sink = load_sink(a, head);
    return ending;
}

// Once all of a row's positions are merged: stores values d to d + 3 of one head of out.
WEFT_DEVICE void store_attended(const Attention &a, int64_t row, int head, int d, Merged merged, HeadEnding ending) {
    float4 values = scale4(merged.values, softmax_factor(merged.peak, merged.total, ending.sink));
    if (a.gates) {
        values.x = through_gate(values.x, ending.gates.x);
        values.y = through_gate(values.y, ending.gates.y);
        values.z = through_gate(values.z, ending.gates.z);
        values.w = through_gate(values.w, ending.gates.w);
    }
    store4(a.out + (row * a.heads + head) * a.head_dim, d, a.head_dim, values);
}
