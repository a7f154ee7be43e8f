// The delta rule on chunks of rows, as products of matrices: what delta_prepare and delta_carry share. It serves the
// longer spans of a UsualDelta. delta_rule.cuh and split_product.cuh have more terms.
//
//   chunk      32 rows of a span, counted from its first. The last is padded with rows that change nothing.
//   place      a chunk's number in the batch. Some places hold no chunk.
//   pass       the places whose records are in the working space together
//   record     what delta_prepare makes of one head of one chunk, and delta_carry reads
//   mixers     `write` and `read`, below
//
// clang-format off
// With a chunk's q, k and v as the rows of Q, K and V, and S as it is before the chunk:
//
//   kept(i, j) = the product of Gates::kept over rows j + 1 to i        kept(i) = the same over rows 0 to i
//   T          = the inverse of I + strength * (K K^T, below its diagonal), with column j times strength j
//   write      = T, with column j times kept(31, j)                                              | delta_prepare,
//   read       = (Q K^T, up to its diagonal) T, with entry (i, j) times kept(i, j)               | all chunks at once
//
//   errors     = V - kept(i) * K S                                                               | delta_carry,
//   out        = kept(i) * Q S + read errors                                                     | chunk after chunk
//   S          = kept(31) * S + K^T changes, where changes = write errors                        |
// clang-format on
//
// Decays are only ever multiplied. As differences of summed logarithms, weak ones would be lost after a strong one.
//
// A chunk's bits depend on nothing but its rows and S, which stays float32. So they are the same in any company, and
// wherever spans or passes end between chunks.
#pragma once

#include "delta_rule.cuh"
#include "split_product.cuh"

// With 32, a lane solves for a row of T, and two chunks fit the shared memory of every card.
constexpr int CHUNK_ROWS = 32;
static_assert(WEFT_PAGE_SIZE % CHUNK_ROWS == 0, "a prompt that is cut between pages keeps its chunks");

// ---- Records, laid out as shared memory holds them ----

// Of a key head: Q and K, split at UNIT_SCALE. A panel has 64 dimensions of the rows of Q and then of K.
//
//   | high, 0 to 63 | high, 64 to 127 | low, 0 to 63 | low, 64 to 127 |
struct KeyRecord {
    uint4 pieces[4 * PANEL_PIECES];
};

// From a row of DELTA_Q or DELTA_K, and from a dimension that is a multiple of 8.
WEFT_DEVICE PanelOperand key_operand(const KeyRecord &record, int part, int row, int dimension) {
    PanelOperand b;
    b.panels = record.pieces;
    b.high = dimension / 64 * PANEL_PIECES + (part * CHUNK_ROWS + row) * LINE_PIECES + dimension % 64 / 8;
    b.to_low = 2 * PANEL_PIECES;
    return b;
}

// A line is a row of `write` or of `read`: its high pieces, and then its low ones.
enum { DELTA_WRITE, DELTA_READ, DELTA_MIXERS };

struct Mixers {
    uint4 pieces[PANEL_PIECES];
};

// From a column that is a multiple of 16.
WEFT_DEVICE PanelOperand mixer_operand(const Mixers &mixers, int col) {
    PanelOperand b;
    b.panels = mixers.pieces;
    b.high = col / 8;
    b.to_low = LINE_PIECES / 2;
    return b;
}

struct alignas(16) ChunkFactors {
    float kept[CHUNK_ROWS]; // kept(i)
    // The inverses of the mixers' scales. Each row of `read` has its own, since after a strong decay an output may be
    // made of weakly written rows alone.
    float read_inverses[CHUNK_ROWS];
    float write_inverse;
};

// Of a value head.
struct alignas(128) ValueRecord {
    Mixers mixers;
    ChunkFactors factors;
};

// ---- Places ----

struct ChunkParams {
    uint64_t *stamp;
    DeltaParams delta;
    int first_place, places; // of the pass
    KeyRecord *keys;         // [place in the pass][key_heads]
    ValueRecord *values;     // [place in the pass][value_heads]
};

// For a place in the pass.
WEFT_DEVICE KeyRecord *key_record(const ChunkParams &pass, int place, const Head &head) {
    return pass.keys + (place * pass.delta.key_heads + head.key);
}

WEFT_DEVICE ValueRecord *value_record(const ChunkParams &pass, int place, const Head &head) {
    return pass.values + (place * pass.delta.value_heads + head.value);
}

// Spans of more than one row are numbered among themselves. Each moves those after it on by a place, which leaves room
// for its last chunk. So a span knows its places without a sum over the others, and their count follows from the shape.
WEFT_HOST_DEVICE int place_of_row(int row, int longer_spans_before) { return row / CHUNK_ROWS + longer_spans_before; }

WEFT_HOST_DEVICE int count_longer_spans(wrt_batch_shape shape) { return shape.spans - shape.singles; }

// The last of the longer spans to begin at or before a place, or else the first.
WEFT_DEVICE int longer_span_at(const Recurrence &r, int place) {
    const wrt_span *longer = r.singles_first + r.shape.singles;
    return last_at_most(place, count_longer_spans(r.shape),
                        [=](int i) { return place_of_row(longer[i].first_row, i); });
}

struct Chunk {
    wrt_span span;
    int first; // among the span's rows
};

// Returns whether the place holds a chunk.
WEFT_DEVICE bool find_chunk(const Recurrence &r, int place, Chunk *chunk) {
    int longer = longer_span_at(r, place);
    chunk->span = load_span(r.singles_first, r.shape.singles + longer);
    chunk->first = (place - place_of_row(chunk->span.first_row, longer)) * CHUNK_ROWS;
    return chunk->first >= 0 && chunk->first < chunk->span.rows;
}

// ---- The convolution ----

constexpr int ROWS_BEHIND = UsualDelta::MAX_TAPS - 1; // that a row's convolution reads

// What a warp convolves into so many rows. A lane has a Vector of neighbouring channels.
constexpr int WARP_ROWS = 8;

template <class Vector>
struct WarpInputs {
    Vector rows[ROWS_BEHIND + WARP_ROWS];
};

// For the rows from `first`, a multiple of WARP_ROWS. Those before a span are in the ring, and zeros before position 0.
// Past its end, its last row stands in.
template <class Vector>
WEFT_DEVICE WarpInputs<Vector> load_warp_inputs(const DeltaParams &p, const wrt_span &span, int first, int channel) {
    const Convolution &c = p.convolution;
    WarpInputs<Vector> in = {};
    const float *origin = c.x + (int64_t)(span.first_row + first) * c.pitch + channel;
    int last = span.rows - 1 - first;
    WEFT_UNROLL
    for (int i = -ROWS_BEHIND; i < WARP_ROWS; i++)
        if (i >= 0 || first > 0) in.rows[ROWS_BEHIND + i] = *(const Vector *)(origin + min(i, last) * c.pitch);
    const float *ring = first == 0 ? find_state(p.state, span) : nullptr;
    if (!ring) return in;
    WEFT_UNROLL
    for (int i = 0; i < ROWS_BEHIND; i++) {
        int position = span.start + i - ROWS_BEHIND;
        if (position >= 0) in.rows[i] = *(const Vector *)(ring + ring_offset(c, position, channel));
    }
    return in;
}

// For one channel. The oldest input comes first.
WEFT_DEVICE float convolve_and_activate(float4 taps, float a, float b, float c, float d) {
    return activate(add_products(0, taps, make_float4(a, b, c, d)), WEFT_SILU);
}
