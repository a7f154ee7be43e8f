// What the attention kernels share: the checked arguments, and their terms.
//
//   position   a token's index in its sequence. A row of q, k and v belongs to one position.
//   piece      rows of one sequence at consecutive positions: one row, or up to WRT_TILE_ROWS of a longer span. It has
//              the sequence's page table.
//   DIM        the cache's padded head size: 64, 128, 256 or 512. A head is zero from head_dim on.
//   score      q . k. Queries are multiplied by scale * log2(e) beforehand, so that softmax needs only exp2.
//   weight     exp2(score - peak), where the peak is near the largest score so far. The total is the weights' sum.
//   fade       the factor that brings earlier sums to a new peak
//
// The kernels are templates on two policies. A Mask (attention_mask.cuh) says which positions a row sees, and a Cache
// (attention_cache.cuh) how keys and values are stored.
//
// For batch invariance, attend_decode must give the bits that append_rows and attend_many do. So wherever the compiler
// could choose which product to fuse with a sum, the code that they share says so itself.
#pragma once

#include "common.cuh"

// The checked arguments of weft_op_attention.
struct Attention {
    float *out;           // [row][heads][head_dim]
    const float *q;       // [row][heads][q_pitch]
    const float *k, *v;   // [row][kv_heads][head_dim]; null if the cache has the rows already
    void *cache;          // only a Cache knows its layout
    const int32_t *batch; // written by copies alone, so it may be read before await_inputs
    int heads, kv_heads, head_dim;
    int q_pitch; // head_dim, or twice that if there are gates
    wrt_norm q_norm, k_norm, v_norm;
    wrt_rope rope;
    const int32_t *long_rows; // [row], or null: whether the row turns by long_freqs
    const float *long_freqs;
    float scale;
    float growth; // 0 if queries do not grow with their position
    int growth_period;
    int window;         // at least 1
    const float *sinks; // [heads], or null
    const float *gates; // laid out as q is, or null
    uint16_t *prepared; // [row][heads][DIM], in the working space: the queries that append_rows has made float16
    const wrt_span *tile_spans; // in the batch; null unless attention is bidirectional
};

// The first peak. It is below any real score, but finite, so that a row with everything masked so far gives zeros and
// not NaN.
#define NO_SCORE (-1e30f)

// A row keeps its peak until a score is this much above it. Its weights then still fit float16, and most steps need no
// fading.
constexpr float PEAK_SLACK = 6;

WEFT_DEVICE bool rises(float score, float peak) { return score - peak > PEAK_SLACK; }

// The two things that the cache keeps for a position and a key head.
enum { KEY, VALUE };

// Where a head starts in a.q, and its gate in a.gates.
WEFT_DEVICE int64_t query_offset(const Attention &a, int64_t row, int head) {
    return (row * a.heads + head) * a.q_pitch;
}

template <int DIM>
WEFT_DEVICE uint16_t *prepared_query(const Attention &a, int64_t row, int head) {
    return a.prepared + (row * a.heads + head) * DIM;
}

WEFT_DEVICE float load_sink(const Attention &a, int head) { return a.sinks ? a.sinks[head] : -INFINITY; }

// What a head's weighted values are multiplied by, once all its positions are in. A sink adds only to the total. If its
// weight overflows, this is zero, as it should be.
WEFT_DEVICE float softmax_factor(float peak, float total, float sink) {
    return __frcp_rn(total + fast_exp2(fmaf(sink, LOG2_E, -peak)));
}

// value * sigmoid(gate). An exact reciprocal would branch, and so keep a lane's loads of gates apart.
WEFT_DEVICE float through_gate(float value, float gate) { return __fdividef(value, 1 + fast_exp2(-LOG2_E * gate)); }

// One 16-byte load.
WEFT_DEVICE wrt_piece load_piece(const Attention &a, int index) {
    int4 words = ((const int4 *)a.batch)[index];
    wrt_piece piece;
    piece.first_row = words.x;
    piece.rows = words.y;
    piece.start = words.z;
    piece.page_table = words.w;
    return piece;
}
