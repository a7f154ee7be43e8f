// What the kernels of a mixture of experts share: the checked arguments, and their terms.
//
//   choice   one of the experts that a row goes through. The routed ones come first, the best first, and the shared
//            expert last.
//   share    the factor of a choice's result
//   route    a row's choices
//   inner    a choice's values between its activation and its down product
//   stack    the same matrix of every expert, one after another in whole tiles
//
// route_logits always runs first. For a few rows experts_inner and experts_down follow (experts_task.cuh), and for more
// the rows are sorted by expert (experts_sorted.cuh).
#pragma once

#include "matmul.cuh"

constexpr int MAX_EXPERTS = 1024;
constexpr int MAX_ACTIVE = 32;

// The two kinds of expert.
enum { ROUTED, SHARED };

// The routed experts, or the shared one.
struct FeedForward {
    wrt_norm norm;
    wrt_matrix gate, up, down;                    // of the first expert of each stack
    int count;                                    // of experts; 0 if there is no shared one
    int active;                                   // choices of each row
    const float *gate_bias, *up_bias, *down_bias; // [expert][output], or null
    int activation;
    float limit, slope; // unless the limit is 0, the clamped SwiGLU replaces the activation

    // What gives them their logits. The shared expert may have none.
    wrt_norm router_norm;
    const float *router;      // [count][cols]
    const float *router_bias; // [count], or null
};

// The checked arguments of weft_op_experts.
struct Mixture {
    const float *x; // [rows][cols]
    int rows, cols;
    float *out;
    const float *residual; // or null
    float *shared_out;     // or null
    FeedForward kinds[2];
    const float *choice_bias, *scales; // [expert], or null
    bool sigmoid, unnormalised;
};

struct Choice {
    int expert;
    float share;
};

WEFT_HOST_DEVICE int choice_count(const Mixture &m) { return m.kinds[ROUTED].active + m.kinds[SHARED].active; }

// What route_logits leaves. A row has a column for each routed expert, and then one for the shared expert.
struct Logits {
    float *values;  // [row][pitch]
    uint32_t *keys; // likewise: numbers above 0 that order the experts as they are to be chosen
    int pitch;      // a multiple of 4
};

WEFT_HOST_DEVICE int chunks_in(int cols) { return (cols + CHUNK_COLS - 1) / CHUNK_COLS; }

// The tiles of a row's inner values that belong to one kind of expert.
WEFT_HOST_DEVICE int inner_tiles(const FeedForward &f) { return f.active * tile_count(f.gate); }

// The chunks of them. Each choice starts a new one.
WEFT_HOST_DEVICE int inner_chunks(const FeedForward &f) { return f.active * chunks_in(f.down.cols); }

// With sorted rows, the most values that a pair has as the 16-bit input of a product, and as its sums.
static inline int64_t narrowed_pitch(const FeedForward &f) {
    return (int64_t)CHUNK_COLS * chunks_in((int)wrt_max(f.gate.cols, f.down.cols));
}

static inline int64_t sums_pitch(const FeedForward &f) { return wrt_max(2 * padded_rows(f.gate), padded_rows(f.down)); }

// Cuts arrays off the working space, one after another.
struct Carver {
    uintptr_t next;

    template <class T>
    T *take(int64_t count) {
        T *taken = (T *)next; // NOLINT(performance-no-int-to-ptr): it starts from 0 to measure the space
        next += wrt_round_up(count * sizeof(T), 16);
        return taken;
    }
};

// Calls `divide` to learn how much working space it takes, and again to lay that out.
template <class Divide>
static auto carve_scratch(wrt_call *call, Divide divide) {
    Carver carver = {};
    divide(carver);
    carver.next = (uintptr_t)wrt_scratch(call, carver.next);
    return divide(carver);
}

static inline Logits take_logits(Carver &carver, const Mixture &m, int64_t rows) {
    Logits logits;
    logits.pitch = (int)wrt_round_up(m.kinds[ROUTED].count + 1, 4);
    logits.values = carver.take<float>(rows * logits.pitch);
    logits.keys = carver.take<uint32_t>(rows * logits.pitch);
    return logits;
}

WEFT_DEVICE float expert_bias(const float *biases, int expert, int outputs, int output) {
    return biases ? biases[(int64_t)expert * outputs + output] : 0;
}

// From the gate's and the up product's results, biases included. The comparisons keep a NaN, as fminf would not.
WEFT_DEVICE float inner_value(const FeedForward &f, float gate, float up) {
    if (f.limit == 0) return activate(gate, f.activation) * up;
    gate = gate > f.limit ? f.limit : gate;
    up = fabsf(up) > f.limit ? copysignf(f.limit, up) : up;
    return gate * sigmoid(f.slope * gate) * (up + 1);
}

// `rest` is all of an output but the shared expert's term, and `at` its place in out.
WEFT_DEVICE void store_mixture(const Mixture &m, int64_t at, float rest, float shared) {
    m.out[at] = m.shared_out ? rest : rest + shared;
    if (m.shared_out) m.shared_out[at] = shared;
}

void wrt_launch_router(wrt_call *call, const Mixture &m, const Logits &logits);

// Runs a mixture whose plan is to sort its rows.
void wrt_sorted_experts(wrt_call *call, const Mixture &m, const SortedPlan &plan);
