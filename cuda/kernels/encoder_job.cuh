// A product of an encoder's block, and what a job of it does before and after it multiplies. encoder.cuh has the terms,
// and further ones are
//
// clang-format off
//   job     JOB_ROWS rows by JOB_OUTPUTS outputs of a product, which four warps take
//   half    64 of those rows, of which a warp has 16. So a lane has four rows in all.
//   run     consecutive outputs that a lane has of one row, and stores at once: packed_row arranges that
//   group   the runs of a quad, which are consecutive too
// clang-format on
//
// The copies of the operands keep the way to L2 so full that a load takes microseconds. So whatever a job adds to its
// products is loaded before them, all at once, and its ending only stores.
#pragma once

#include "encoder_pack.cuh"

// A lane then has 192 sums, which is all that its registers hold. A job of 128 outputs is a fifth slower, being bound
// by L2.
constexpr int JOB_ROWS = 128, JOB_OUTPUTS = 192;
constexpr int JOB_PLANES = JOB_OUTPUTS / PLANE_COLS;
constexpr int JOB_THREADS = 128;
constexpr int LANE_ROWS = 4;

enum Ending {
    PLAIN,     // to planes
    ACTIVATED, // to planes, through the activation
    RESIDUAL,  // to x, with the norm of x added
};

// A run is 16 bytes of the result.
WEFT_HOST_DEVICE constexpr int run_of(Ending ending) { return ending == RESIDUAL ? 4 : 8; }

// The residual stream, and what its norm needs. The norm's bias is in those of the weights.
struct Stream {
    float *x; // [rows][cols]
    int cols;
    const Moments *moments;
    const float *norm_weight;
};

// Both operands, and `out`, have rows for whole jobs. What those past the last hold is unspecified.
struct EncoderProduct {
    uint64_t *stamp;
    Planes input;
    PackedWeights weights;
    int rows;
    int jobs_across, jobs;

    Planes out;    // unless the ending is RESIDUAL
    Gelu gelu;     // if it is ACTIVATED
    Stream stream; // if it is RESIDUAL
};

struct EncoderJob {
    int first_row, first_output;
};

// Neighbouring jobs share their rows, so the input is read from memory once. The weights stay in L2.
WEFT_DEVICE EncoderJob find_job(const EncoderProduct &p, int index) {
    EncoderJob job;
    job.first_row = index / p.jobs_across * JOB_ROWS;
    job.first_output = index % p.jobs_across * JOB_OUTPUTS;
    return job;
}

// The first of a lane's rows, and how far row r of them lies after it. That is a multiple of 8.
WEFT_DEVICE int first_lane_row(EncoderJob job) {
    return job.first_row + threadIdx.x % JOB_THREADS / 32 * 16 + quad_index();
}

WEFT_HOST_DEVICE constexpr int rows_after_first(int r) { return r / 2 * 64 + r % 2 * 8; }

// A value for each of a job's outputs, spread over a warp's lanes.
struct ForEachOutput {
    float held[JOB_OUTPUTS / 32];

    // Outputs from `count` on get the last value.
    __device__ __forceinline__ void load(const float *values, EncoderJob job, int count) {
        WEFT_UNROLL
        for (int i = 0; i < JOB_OUTPUTS / 32; i++)
            held[i] = values[min(job.first_output + 32 * i + lane_index(), count - 1)];
    }

    // Value i of the lane's run, in the group that starts at the job's output `first`.
    template <int RUN>
    __device__ __forceinline__ float in_run(int first, int i) const {
        return __shfl_sync(ALL_LANES, held[first / 32], first % 32 + RUN * lane_in_quad() + i);
    }
};

// What a lane holds of a job. The sums of each half are laid out as for mma_half side by side.
struct JobSums {
    float halves[2][JOB_OUTPUTS / 2];
    float factors[JOB_PLANES];
    ForEachOutput biases;
};

// Sum i of the lane's run of row r, in the group that starts at the job's output `first`.
WEFT_DEVICE float &sum_in_run(JobSums &sums, int r, int first, int i) {
    return sums.halves[r / 2][first / 2 + i / 2 * 4 + r % 2 * 2 + i % 2];
}

// ---- A job's part of x ----

constexpr int X_RUN = run_of(RESIDUAL);
constexpr int X_PAUSES = 6; // in each walk over it

struct LaneRunsOfX {
    float *first;
    int64_t pitch;
    int rows, cols; // that x has from there on

    __device__ __forceinline__ LaneRunsOfX(const EncoderProduct &p, EncoderJob job) {
        int output = job.first_output + X_RUN * lane_in_quad();
        pitch = p.stream.cols;
        first = p.stream.x + first_lane_row(job) * pitch + output;
        rows = p.rows - first_lane_row(job);
        cols = p.stream.cols - output;
    }

    __device__ __forceinline__ bool has(int r, int group) const { return rows_after_first(r) < rows && group < cols; }

    __device__ __forceinline__ float4 &at(int r, int group) const {
        return *(float4 *)(first + rows_after_first(r) * pitch + group);
    }
};

// One long pause may last up to twice its time, so this takes many short ones.
WEFT_DEVICE void pause_in_naps(int nanoseconds) {
    constexpr int NAP = 250;
    WEFT_NO_UNROLL
    for (int left = nanoseconds; left > 0; left -= NAP) pause_nanoseconds(NAP);
}

// Calls visit(first) for each group of x, with X_PAUSES pauses of so many nanoseconds among them.
template <class Visit>
WEFT_DEVICE void walk_x(int pause, Visit visit) {
    WEFT_UNROLL
    for (int first = 0; first < JOB_OUTPUTS; first += 4 * X_RUN) {
        if (first % (JOB_OUTPUTS / X_PAUSES) == 0) pause_in_naps(pause);
        visit(first);
    }
}

// A load needs four consecutive registers. So x lands among the right sums, but in another order than theirs.
WEFT_DEVICE float *landing(JobSums &sums, int r, int first) { return sums.halves[r / 2] + first / 2 + r % 2 * X_RUN; }

// There are no registers for x but the sums. So they start as its norm, without the bias, over their factor.
WEFT_DEVICE void start_from_norm(const EncoderProduct &p, EncoderJob job, int pause, JobSums &sums) {
    ForEachOutput weights;
    weights.load(p.stream.norm_weight, job, p.stream.cols);
    Moments moments[LANE_ROWS];
    WEFT_UNROLL
    for (int r = 0; r < LANE_ROWS; r++)
        moments[r] = p.stream.moments[min(first_lane_row(job) + rows_after_first(r), p.rows - 1)];
    const LaneRunsOfX x(p, job);
    walk_x(pause, [&](int first) {
        WEFT_UNROLL
        for (int r = 0; r < LANE_ROWS; r++) {
            float4 run = x.has(r, first) ? x.at(r, first) : zeros4();
            float *to = landing(sums, r, first);
            to[0] = run.x;
            to[1] = run.y;
            to[2] = run.z;
            to[3] = run.w;
        }
    });
    float inverse_factor = __fdividef(1, sums.factors[0]); // exact: there is one weight, and this is its prescale
    WEFT_UNROLL
    for (int first = 0; first < JOB_OUTPUTS; first += 4 * X_RUN) {
        float normed[LANE_ROWS * X_RUN];
        WEFT_UNROLL
        for (int i = 0; i < X_RUN; i++) {
            float weight = weights.in_run<X_RUN>(first, i) * inverse_factor;
            WEFT_UNROLL
            for (int r = 0; r < LANE_ROWS; r++)
                normed[r * X_RUN + i] = standardised(landing(sums, r, first)[i], moments[r]) * weight;
        }
        WEFT_UNROLL
        for (int i = 0; i < LANE_ROWS * X_RUN; i++) sum_in_run(sums, i / X_RUN, first, i % X_RUN) = normed[i];
    }
}

// ---- A job's start and its end. `pause` is for walk_x. ----

template <Ending ENDING>
WEFT_DEVICE JobSums start_job(const EncoderProduct &p, EncoderJob job, int pause = 0) {
    JobSums sums = {};
    WEFT_UNROLL
    for (int plane = 0; plane < JOB_PLANES; plane++) {
        // Only a PLAIN product has several weights. They are three, so it has whole jobs.
        static_assert(JOB_PLANES == 3, "a job would read past the factors");
        sums.factors[plane] = p.weights.factors[ENDING == PLAIN ? job.first_output / PLANE_COLS + plane : 0];
    }
    if constexpr (ENDING == RESIDUAL) start_from_norm(p, job, pause, sums);
    sums.biases.load(p.weights.biases, job, p.weights.outputs);
    return sums;
}

// Gives the lane's results in one group.
template <Ending ENDING, int RUN = run_of(ENDING)>
WEFT_DEVICE void finish_group(const EncoderProduct &p, JobSums &sums, int first, float (*results)[RUN]) {
    WEFT_UNROLL
    for (int i = 0; i < RUN; i++) {
        float bias = sums.biases.in_run<RUN>(first, i);
        WEFT_UNROLL
        for (int r = 0; r < LANE_ROWS; r++) {
            float value = fmaf(sum_in_run(sums, r, first, i), sums.factors[first / PLANE_COLS], bias);
            results[r][i] = ENDING == ACTIVATED ? through_gelu(p.gelu, value) : value;
        }
    }
}

template <Ending ENDING>
WEFT_DEVICE void store_in_planes(const EncoderProduct &p, EncoderJob job, JobSums &sums) {
    constexpr int RUN = run_of(ENDING);
    WEFT_UNROLL
    for (int first = 0; first < JOB_OUTPUTS; first += 4 * RUN) {
        if (first % PLANE_COLS == 0 && job.first_output + first >= p.weights.outputs) break;
        float results[LANE_ROWS][RUN];
        finish_group<ENDING>(p, sums, first, results);
        uint8_t *to = in_planes(p.out, first_lane_row(job), job.first_output + first + RUN * lane_in_quad());
        WEFT_UNROLL
        for (int r = 0; r < LANE_ROWS; r++) {
            const float *v = results[r];
            *(uint4 *)(to + rows_after_first(r) * LINE_BYTES) =
                make_uint4(pack_clamped_half2(v[0], v[1]), pack_clamped_half2(v[2], v[3]),
                           pack_clamped_half2(v[4], v[5]), pack_clamped_half2(v[6], v[7]));
        }
    }
}

WEFT_DEVICE void store_in_x(const EncoderProduct &p, EncoderJob job, JobSums &sums, int pause) {
    const LaneRunsOfX x(p, job);
    walk_x(pause, [&](int first) {
        float results[LANE_ROWS][X_RUN];
        finish_group<RESIDUAL>(p, sums, first, results);
        WEFT_UNROLL
        for (int r = 0; r < LANE_ROWS; r++) {
            const float *v = results[r];
            if (x.has(r, first)) x.at(r, first) = make_float4(v[0], v[1], v[2], v[3]);
        }
    });
}

template <Ending ENDING>
WEFT_DEVICE void end_job(const EncoderProduct &p, EncoderJob job, JobSums &sums, int pause = 0) {
    if constexpr (ENDING == RESIDUAL)
        store_in_x(p, job, sums, pause);
    else
        store_in_planes<ENDING>(p, job, sums);
}
