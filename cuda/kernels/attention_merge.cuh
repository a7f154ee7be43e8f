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

WEFT_DEVICE float4 fma4(float4 a, float factor, float4 b) {
    return make_float4(fmaf(a.x, factor, b.x), fmaf(a.y, factor, b.y), fmaf(a.z, factor, b.z), fmaf(a.w, factor, b.w));
}

// Merges values d to d + 3 of COUNT partials in shared memory, which lie `stride` apart.
template <int COUNT, int DIM>
WEFT_DEVICE Merged merge_partials(const Partial<DIM> *partials, int stride, int d) {
    float4 values[COUNT], softmaxes[COUNT];
    Merged merged = {};
    merged.peak = NO_SCORE;
    WEFT_UNROLL
    for (int i = 0; i < COUNT; i++) {
        values[i] = *(const float4 *)(partials[i * stride].values + d);
        softmaxes[i] = partials[i * stride].softmax;
        merged.peak = fmaxf(merged.peak, softmaxes[i].x);
    }
    WEFT_UNROLL
    for (int i = 0; i < COUNT; i++) {
        float weight = fast_exp2(softmaxes[i].x - merged.peak);
        merged.values = fma4(values[i], weight, merged.values);
        merged.total = fmaf(softmaxes[i].y, weight, merged.total);
    }
    return merged;
}

// Merges a later part into the earlier ones.
WEFT_DEVICE Merged fold(Merged earlier, Merged later) {
    Merged both;
    both.peak = fmaxf(earlier.peak, later.peak);
    float fade = fast_exp2(earlier.peak - both.peak);
    float weight = fast_exp2(later.peak - both.peak);
    both.values = fma4(earlier.values, fade, scale4(later.values, weight));
    both.total = fmaf(earlier.total, fade, later.total * weight);
    return both;
}

// Folds values d to d + 3 of `count` partials in order, with the loads of eight in flight. Other blocks wrote them, so
// they must be read from L2.
template <int DIM>
WEFT_DEVICE Merged fold_partials(const Partial<DIM> *partials, int count, int d) {
    Merged merged = {};
    merged.peak = NO_SCORE;
    for (int first = 0; first < count; first += 8) {
        // Past the last partial, that one is loaded again and given no weight.
        Merged parts[8];
        WEFT_UNROLL
        for (int i = 0; i < 8; i++) {
            const Partial<DIM> *partial = partials + min(first + i, count - 1);
            float4 softmax = as_floats(load_coherent(&partial->softmax));
            parts[i].values = as_floats(load_coherent(partial->values + d));
            parts[i].peak = first + i < count ? softmax.x : -INFINITY;
            parts[i].total = softmax.y;
        }
        WEFT_UNROLL
        for (int i = 0; i < 8; i++) merged = fold(merged, parts[i]);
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
