// What the recurrent kernels share: finding a span, and its state.
//
//   single     a span of one row
//   slot       the row of the states that a span owns
//   stray      a slot that is out of range. An op wrote it, so the host could not refuse it.
#pragma once

#include "common.cuh"

// The checked form of a weft_recurrence. The spans are written by copies alone, so they may be read before
// await_inputs.
struct Recurrence {
    const wrt_span *in_order;
    const wrt_span *singles_first;
    const int32_t *slots; // [span]
    float *states;        // [slot][state_values]
    int state_values;
    int slot_count;
    wrt_batch_shape shape;
};

// One 16-byte load.
WEFT_DEVICE wrt_span load_span(const wrt_span *spans, int at) {
    int4 words = ((const int4 *)spans)[at];
    wrt_span span;
    span.first_row = words.x;
    span.rows = words.y;
    span.start = words.z;
    span.index = words.w;
    return span;
}

// The last i below `count` whose key(i) is at most `wanted`, or else 0. The keys rise.
template <class Key>
WEFT_DEVICE int last_at_most(int wanted, int count, Key key) {
    int low = 0;
    int high = count;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (key(middle) <= wanted)
            low = middle;
        else
            high = middle;
    }
    return low;
}

// The span that a row of the batch belongs to.
WEFT_DEVICE wrt_span span_of_row(const Recurrence &r, int row) {
    const wrt_span *spans = r.in_order;
    return load_span(spans, last_at_most(row, r.shape.spans, [=](int i) { return spans[i].first_row; }));
}

WEFT_DEVICE bool is_stray(const Recurrence &r, int slot) { return slot < 0 || slot >= r.slot_count; }

WEFT_DEVICE float *state_in_slot(const Recurrence &r, int slot) { return r.states + (int64_t)slot * r.state_values; }

// Null for a stray.
WEFT_DEVICE float *find_state(const Recurrence &r, const wrt_span &span) {
    int slot = r.slots[span.index];
    return is_stray(r, slot) ? nullptr : state_in_slot(r, slot);
}

// find_state before await_inputs, for prefetching alone.
WEFT_DEVICE const float *guess_state(const Recurrence &r, const wrt_span &span) {
    int slot = peek(r.slots + span.index);
    return is_stray(r, slot) ? nullptr : state_in_slot(r, slot);
}
