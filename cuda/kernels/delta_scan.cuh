// The delta rule row by row, for the longer spans of an AnyDelta. It comes between convolve_rows and delta_finish.
// delta_rule.cuh has the terms.
//
// clang-format off
// In delta_scan a block takes a strip of the columns of one value head of one span. It keeps them in registers, and goes
// through the rows in stages of as many as it has groups:
//
//   load from global memory   | stage 0 | stage 1        | stage 2        |
//   a group for each row                | factors 0 |    | factors 1 |
//   a group for two columns                         | rule 0         | rule 1
// clang-format on
#pragma once

#include "delta_rule.cuh"

constexpr int SCAN_THREADS = 128;

struct ScanStage {
    static constexpr int ROWS = SCAN_THREADS / AnyDelta::LANES;
    static constexpr int COLS = 2 * ROWS; // of a strip

    float q[ROWS][AnyDelta::DIM];
    float k[ROWS][AnyDelta::DIM];
    float v[ROWS][COLS];
};

struct ScanShared {
    ScanStage stages[2];
    Factors factors[ScanStage::ROWS];
};

WEFT_HOST_DEVICE int scan_strips(const DeltaParams &p) { return (p.value_dim + ScanStage::COLS - 1) / ScanStage::COLS; }

// What a block takes.
struct ScanWork {
    wrt_span span;
    Head head;
    int first_col;
    int channels[DELTA_PARTS]; // the first of its q, its k and its strip of v
};

WEFT_DEVICE ScanWork scan_work(const DeltaParams &p) {
    int strips = scan_strips(p);
    ScanWork work;
    work.span = load_span(p.state.singles_first, p.state.shape.singles + blockIdx.x / strips / p.value_heads);
    work.head = find_head(p, blockIdx.x / strips % p.value_heads);
    work.first_col = blockIdx.x % strips * ScanStage::COLS;
    work.channels[DELTA_Q] = first_channel(p, work.head, DELTA_Q);
    work.channels[DELTA_K] = first_channel(p, work.head, DELTA_K);
    work.channels[DELTA_V] = first_channel(p, work.head, DELTA_V) + work.first_col;
    return work;
}

// Each group copies its row of the stage that begins at row `first` of the span, and loads that row's gates.
// Past the span's end, its last row stands in.
WEFT_DEVICE GateInputs start_stage(const DeltaParams &p, const ScanWork &work, ScanStage *stage, int first) {
    int group = threadIdx.x / AnyDelta::LANES;
    int row = work.span.first_row + min(first + group, work.span.rows - 1);
    const float *channels = p.convolved + (int64_t)row * p.convolution.channels;
    WEFT_UNROLL
    for (int run = 0; run < 4; run++) {
        int at = run_start<AnyDelta>(run);
        *(float4 *)&stage->q[group][at] = load4(channels + work.channels[DELTA_Q], at, p.key_dim);
        *(float4 *)&stage->k[group][at] = load4(channels + work.channels[DELTA_K], at, p.key_dim);
    }
    int at = run_start<AnyDelta>(0);
    if (at < ScanStage::COLS)
        *(float4 *)&stage->v[group][at] = load4(channels + work.channels[DELTA_V], at, p.value_dim - work.first_col);
    return load_gate_inputs(p, row, work.head);
}

// It leaves the outputs as they are before the gated norm. For a stray they are NaN, as its convolution is.
static __global__ void __launch_bounds__(SCAN_THREADS, 1) delta_scan(const DeltaParams params) {
    constexpr int ROWS = ScanStage::ROWS;
    const DeltaParams p = with_constants<AnyDelta>(params);
    ScanShared *shared = (ScanShared *)shared_memory();
    ScanWork work = scan_work(p);
    int group = threadIdx.x / AnyDelta::LANES;
    int col = work.first_col + group_col<AnyDelta>();
    int output_col;
    bool has_output = find_output<AnyDelta>(p, col, &output_col);
    float *out = p.out + head_offset(p, work.span.first_row, work.head.value) + output_col;

    await_inputs(p.stamp);
    float *state = find_state(p.state, work.span);
    float *matrix = state ? state + matrix_offset(p, work.head) : nullptr;
    Columns columns = load_columns<AnyDelta>(p, matrix, col, !matrix || work.span.start == 0);
    GateInputs gates = start_stage(p, work, &shared->stages[0], 0);

    for (int first = 0; first < work.span.rows; first += ROWS) {
        int turn = first / ROWS % 2;
        const ScanStage &stage = shared->stages[turn];
        // A lane reads just the runs that it copied, so this needs no barrier before it.
        Factors factors = compute_factors<AnyDelta>(p, stage.q[group], stage.k[group], compute_gates(gates));
        __syncthreads(); // the stage before has been used up
        if (threadIdx.x % AnyDelta::LANES == 0) shared->factors[group] = factors;
        if (first + ROWS < work.span.rows) gates = start_stage(p, work, &shared->stages[1 - turn], first + ROWS);
        __syncthreads();

        int rows = min(ROWS, work.span.rows - first);
        WEFT_UNROLL_BY(2)
        for (int i = 0; i < rows; i++) {
            const float *v = &stage.v[i][group_col<AnyDelta>()];
            float output = apply_rule<AnyDelta>(columns, stage.q[i], stage.k[i], v, shared->factors[i]);
            if (has_output) *out = output;
            out += p.value_heads * p.value_dim;
        }
    }
    if (matrix) store_columns<AnyDelta>(p, matrix, col, columns);
}
