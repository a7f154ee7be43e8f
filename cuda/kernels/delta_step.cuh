// A delta net for one-row spans, all in one launch. delta_rule.cuh has the terms.
//
// clang-format off
// A block takes one value head of one single, in three steps with a barrier between them. With heads of 128:
//
//   threads       0              128            256
//   convolution   | q            | k            |     a channel each
//                 | v            |              |
//   rule          | columns 0 to 63             |     two columns a group
//                 | columns 64 to 127           |
//   gated norm    |              | out          |     a value each
// clang-format on
//
// The value heads that share a key head each convolve its q and k. With the usual size, all the loads are issued before
// any is waited for, and two blocks fit an SM, so that one loads while the other stores.
#pragma once

#include "delta_rule.cuh"

constexpr int STEP_THREADS = 256;

template <class Size>
struct StepShared {
    float parts[DELTA_PARTS][Size::DIM];
    float outputs[Size::DIM];
    Gates gates;
};

// ---- The convolution ----

template <class Size>
constexpr int STEP_TURNS = (DELTA_PARTS * Size::DIM + STEP_THREADS - 1) / STEP_THREADS;

// The channel that a thread takes in one turn.
struct StepChannel {
    int part, index; // in StepShared::parts, unless the part is DELTA_PARTS
    int channel;
    bool real; // and not padding
};

template <class Size>
WEFT_DEVICE StepChannel step_channel(const DeltaParams &p, const Head &head, int turn) {
    unsigned item = turn * STEP_THREADS + threadIdx.x % STEP_THREADS;
    StepChannel own;
    own.part = item / Size::DIM;
    own.index = item % Size::DIM;
    own.channel = first_channel(p, head, own.part) + own.index;
    own.real = own.part < DELTA_PARTS && own.index < part_dim(p, own.part);
    return own;
}

// Puts q, k and v in shared memory, and the row's inputs in the ring. Of q and k, the first head to use them does that.
template <class Size>
WEFT_DEVICE void finish_channels(const DeltaParams &p, const Head &head, const Window<Size::MAX_TAPS> *windows,
                                 float *ring, int position, StepShared<Size> *shared) {
    WEFT_UNROLL
    for (int turn = 0; turn < STEP_TURNS<Size>; turn++) {
        StepChannel own = step_channel<Size>(p, head, turn);
        if (own.part == DELTA_PARTS) continue;
        shared->parts[own.part][own.index] = activate(convolve(windows[turn]), WEFT_SILU);
        if (own.real && (own.part == DELTA_V || head.leads))
            ring[ring_offset(p.convolution, position, own.channel)] = windows[turn].inputs[0];
    }
}

// ---- The rule ----

// The columns that the block's groups hold side by side.
template <class Size>
constexpr int PASS_COLS = STEP_THREADS / Size::LANES * 2;

template <class Size>
WEFT_DEVICE void step_columns(const DeltaParams &p, StepShared<Size> *shared, const Factors &factors, float *matrix,
                              int col, Columns columns) {
    const float *v = &shared->parts[DELTA_V][col];
    float output = apply_rule<Size>(columns, shared->parts[DELTA_Q], shared->parts[DELTA_K], v, factors);
    store_columns<Size>(p, matrix, col, columns);
    int output_col;
    if (find_output<Size>(p, col, &output_col)) shared->outputs[output_col] = output;
}

// ---- The gated norm ----

// What the norm multiplies a head of up to DIM values by. The whole warp calls this.
template <int DIM>
WEFT_DEVICE float head_norm_factor(const DeltaParams &p, const float *head) {
    float squares = 0;
    WEFT_UNROLL
    for (int first = 0; first < DIM; first += 32) {
        int col = first + lane_index();
        if (col < p.value_dim) squares = fmaf(head[col], head[col], squares);
    }
    return inverse_rms(warp_sum(squares), p.value_dim, p.norm.eps);
}

// ---- The kernel ----

// The first lanes of four warps share out the requests.
WEFT_DEVICE void prefetch_head(const DeltaParams &p, const wrt_span &span, const Head &head) {
    int part = warp_index();
    if (part > DELTA_PARTS || lane_index() != 0) return;
    const float *state = guess_state(p.state, span);
    if (part < DELTA_PARTS) {
        prefetch_channels(p.convolution, state, first_channel(p, head, part), part_dim(p, part));
        return;
    }
    if (state) prefetch_floats(state + matrix_offset(p, head), p.key_dim * p.value_dim);
    prefetch_floats(p.norm.weight, p.value_dim);
    prefetch_floats(p.decay_scale, p.value_heads);
    prefetch_floats(p.decay_bias, p.value_heads);
}

template <class Size>
static __global__ void __launch_bounds__(STEP_THREADS, 2) delta_step(const DeltaParams params) {
    dependency_release();
    const DeltaParams p = with_constants<Size>(params);
    StepShared<Size> *shared = (StepShared<Size> *)shared_memory();
    wrt_span span = load_span(p.state.singles_first, blockIdx.x / p.value_heads);
    Head head = find_head(p, blockIdx.x % p.value_heads);
    prefetch_head(p, span, head);
    bool fresh = span.start == 0;
    bool has_gates = threadIdx.x == STEP_THREADS - 1;
    int output_col = (int)threadIdx.x - (STEP_THREADS - Size::DIM);
    bool has_output = output_col >= 0 && output_col < p.value_dim;
    int64_t output_at = head_offset(p, span.first_row, head.value) + output_col;

    await_inputs(p.stamp);
    int slot = p.state.slots[span.index];
    GateInputs gate_inputs = has_gates ? load_gate_inputs(p, span.first_row, head) : GateInputs{};
    float gate = has_output ? p.gate[output_at] : 0;
    float weight = has_output ? p.norm.weight[output_col] : 0;
    if (is_stray(p.state, slot)) {
        if (has_output) p.out[output_at] = NAN;
        return;
    }
    float *state = state_in_slot(p.state, slot);
    float *matrix = state + matrix_offset(p, head);
    Window<Size::MAX_TAPS> windows[STEP_TURNS<Size>] = {};
    WEFT_UNROLL
    for (int turn = 0; turn < STEP_TURNS<Size>; turn++) {
        StepChannel own = step_channel<Size>(p, head, turn);
        if (own.real) windows[turn] = load_window<Size::MAX_TAPS>(p.convolution, state, span, 0, own.channel);
    }
    int col = group_col<Size>();
    Columns held[2] = {};
    if constexpr (Size::EXACT) {
        static_assert(Size::DIM == 2 * PASS_COLS<Size>, "the block holds the whole matrix");
        held[0] = load_columns<Size>(p, matrix, col, fresh);
        held[1] = load_columns<Size>(p, matrix, col + PASS_COLS<Size>, fresh);
    }

    finish_channels(p, head, windows, state, span.start, shared);
    if (has_gates) shared->gates = compute_gates(gate_inputs);
    float output_factor = weight * activate(gate, WEFT_SILU);
    __syncthreads();

    Factors factors = compute_factors<Size>(p, shared->parts[DELTA_Q], shared->parts[DELTA_K], shared->gates);
    if constexpr (Size::EXACT) {
        step_columns(p, shared, factors, matrix, col, held[0]);
        step_columns(p, shared, factors, matrix, col + PASS_COLS<Size>, held[1]);
    } else {
        for (int first = 0; first < p.value_dim; first += PASS_COLS<Size>)
            step_columns(p, shared, factors, matrix, first + col, load_columns<Size>(p, matrix, first + col, fresh));
    }
    __syncthreads();

    float norm_factor = head_norm_factor<Size::DIM>(p, shared->outputs);
    if (has_output) p.out[output_at] = shared->outputs[output_col] * norm_factor * output_factor;
}
