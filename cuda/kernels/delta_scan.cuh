// A delta net for spans of several rows: convolve_rows, then delta_scan, then delta_finish. delta_rule.cuh has the
// terms.
//
// clang-format off
// In delta_scan a block takes a strip of the columns of one value head of one span. It keeps them in registers, and goes
// through the rows in stages of as many as it has groups:
//
//   copy from global memory   | stage 0 | stage 1        | stage 2        |
//   a group for each row                | factors 0 |    | factors 1 |
//   a group for two columns                         | rule 0         | rule 1
// clang-format on
#pragma once

#include "delta_rule.cuh"

constexpr int SCAN_THREADS = 128;
constexpr int FINISH_WARPS = 8;

template <class Size>
struct ScanStage {
    static constexpr int ROWS = SCAN_THREADS / Size::LANES;
    static constexpr int COLS = 2 * ROWS; // of a strip

    float q[ROWS][Size::DIM];
    float k[ROWS][Size::DIM];
    float v[ROWS][COLS];
};

template <class Size>
struct ScanShared {
    ScanStage<Size> stages[2];
    Factors factors[ScanStage<Size>::ROWS];
};

template <class Size>
WEFT_HOST_DEVICE int scan_strips(const DeltaParams &p) {
    return (p.value_dim + ScanStage<Size>::COLS - 1) / ScanStage<Size>::COLS;
}

// What a block takes.
struct ScanWork {
    wrt_span span;
    Head head;
    int first_col;
    int channels[DELTA_PARTS]; // the first of its q, its k and its strip of v
};

template <class Size>
WEFT_DEVICE ScanWork scan_work(const DeltaParams &p) {
    int strips = scan_strips<Size>(p);
    ScanWork work;
    work.span = load_span(p.state.singles_first, p.state.shape.singles + blockIdx.x / strips / p.value_heads);
    work.head = find_head(p, blockIdx.x / strips % p.value_heads);
    work.first_col = blockIdx.x % strips * ScanStage<Size>::COLS;
    work.channels[DELTA_Q] = first_channel(p, work.head, DELTA_Q);
    work.channels[DELTA_K] = first_channel(p, work.head, DELTA_K);
    work.channels[DELTA_V] = first_channel(p, work.head, DELTA_V) + work.first_col;
    return work;
}

// Starts to copy from[at] and the three after it, with zeros from `count` on.
template <class Size>
WEFT_DEVICE void stage_run(float *to, const float *from, int at, int count) {
    if constexpr (Size::EXACT)
        copy_async(to + at, from + at);
    else
        *(float4 *)(to + at) = load4(from, at, count);
}

// Each group starts to copy its row of the stage that begins at row `first` of the span, and to load that row's gates.
// Past the span's end, its last row stands in.
template <class Size>
WEFT_DEVICE GateInputs start_stage(const DeltaParams &p, const ScanWork &work, ScanStage<Size> *stage, int first) {
    int group = threadIdx.x / Size::LANES;
    int row = work.span.first_row + min(first + group, work.span.rows - 1);
    const float *channels = p.convolved + (int64_t)row * p.convolution.channels;
    WEFT_UNROLL
    for (int run = 0; run < 4; run++) {
        stage_run<Size>(stage->q[group], channels + work.channels[DELTA_Q], run_start<Size>(run), p.key_dim);
        stage_run<Size>(stage->k[group], channels + work.channels[DELTA_K], run_start<Size>(run), p.key_dim);
    }
    int at = run_start<Size>(0);
    if (at < ScanStage<Size>::COLS)
        stage_run<Size>(stage->v[group], channels + work.channels[DELTA_V], at, p.value_dim - work.first_col);
    copy_commit();
    return load_gate_inputs(p, row, work.head);
}

// It leaves the outputs as they are before the gated norm. For a stray they are NaN, as its convolution is.
template <class Size>
static __global__ void __launch_bounds__(SCAN_THREADS, 1) delta_scan(const DeltaParams params) {
    constexpr int ROWS = ScanStage<Size>::ROWS;
    const DeltaParams p = with_constants<Size>(params);
    ScanShared<Size> *shared = (ScanShared<Size> *)shared_memory();
    ScanWork work = scan_work<Size>(p);
    int group = threadIdx.x / Size::LANES;
    int col = work.first_col + group_col<Size>();
    int output_col;
    bool has_output = find_output<Size>(p, col, &output_col);
    float *out = p.out + head_offset(p, work.span.first_row, work.head.value) + output_col;

    await_inputs(p.stamp);
    float *state = find_state(p.state, work.span);
    float *matrix = state ? state + matrix_offset(p, work.head) : nullptr;
    Columns columns = load_columns<Size>(p, matrix, col, !matrix || work.span.start == 0);
    GateInputs gates = start_stage(p, work, &shared->stages[0], 0);

    for (int first = 0; first < work.span.rows; first += ROWS) {
        int turn = first / ROWS % 2;
        const ScanStage<Size> &stage = shared->stages[turn];
        copy_wait<0>();
        // A lane reads just the runs that it copied, so this needs no barrier before it.
        Factors factors = compute_factors<Size>(p, stage.q[group], stage.k[group], compute_gates(gates));
        __syncthreads(); // the stage before has been used up
        if (threadIdx.x % Size::LANES == 0) shared->factors[group] = factors;
        if (first + ROWS < work.span.rows) gates = start_stage(p, work, &shared->stages[1 - turn], first + ROWS);
        __syncthreads();

        int rows = min(ROWS, work.span.rows - first);
        WEFT_UNROLL_BY(2)
        for (int i = 0; i < rows; i++) {
            const float *v = &stage.v[i][group_col<Size>()];
            float output = apply_rule<Size>(columns, stage.q[i], stage.k[i], v, shared->factors[i]);
            if (has_output) *out = output;
            out += p.value_heads * p.value_dim;
        }
    }
    if (matrix) store_columns<Size>(p, matrix, col, columns);
}

// The gated norm, in place. A warp takes one head of one row, unless delta_step has that row.
static __global__ void __launch_bounds__(32 * FINISH_WARPS) delta_finish(const DeltaParams p) {
    release_then_await(p.stamp);
    int row = blockIdx.x;
    int head = blockIdx.y * FINISH_WARPS + threadIdx.x / 32;
    if (head >= p.value_heads || span_of_row(p.state, row).rows == 1) return;
    float *out = p.out + head_offset(p, row, head);
    const float *gate = p.gate + head_offset(p, row, head);
    float factor = head_norm_factor<WEFT_MAX_DELTA_DIM>(p, out);
    for (int col = lane_index(); col < p.value_dim; col += 32)
        out[col] = out[col] * factor * (p.norm.weight[col] * activate(gate[col], WEFT_SILU));
}
