// The two kernels that multiply in an encoder's block. encoder.cuh and encoder_job.cuh have the terms, and one more is
//
//   stage   a job's rows of one plane of the input, and then its rows of that plane of the weights, in shared memory
#pragma once

#include "encoder_job.cuh"
#include "intrinsics_hopper.cuh"

constexpr int STAGE_INPUT_BYTES = JOB_ROWS * LINE_BYTES;
constexpr int STAGE_BYTES = STAGE_INPUT_BYTES + JOB_OUTPUTS * LINE_BYTES;

WEFT_DEVICE const uint8_t *first_line(const Planes &planes, int plane, int row) {
    return planes.data + plane * planes.plane_bytes + (int64_t)row * LINE_BYTES;
}

// ---- multiply_planes, for any card: a block takes one job, and copies one stage while it multiplies the other ----

constexpr size_t PLANES_SHARED_BYTES = 2 * STAGE_BYTES;

WEFT_DEVICE void copy_stage(const EncoderProduct &p, EncoderJob job, int plane) {
    uint8_t *stage = shared_memory() + plane % 2 * STAGE_BYTES;
    const uint8_t *input = first_line(p.input, plane, job.first_row);
    const uint8_t *weights = first_line(p.weights.planes, plane, job.first_output);
    WEFT_UNROLL
    for (int first = 0; first < STAGE_BYTES; first += 16 * JOB_THREADS) {
        int at = first + 16 * threadIdx.x;
        copy_async(stage + at, first < STAGE_INPUT_BYTES ? input + at : weights + (at - STAGE_INPUT_BYTES));
    }
    copy_commit();
}

// 16 rows by the 16 columns from `octet` on, as mma_half's first operand.
WEFT_DEVICE uint4 load_square(const uint8_t *lines, int first_row, int octet) {
    int row = first_row + lane_index() % 16;
    return load_matrices(lines + row * LINE_BYTES + swizzled(row, octet + lane_index() / 16));
}

WEFT_DEVICE void multiply_stage(const uint8_t *stage, JobSums &sums) {
    WEFT_UNROLL
    for (int octet = 0; octet < 8; octet += 2) {
        int own_row = threadIdx.x / 32 * 16;
        const uint4 inputs[2] = {load_square(stage, own_row, octet), load_square(stage, own_row + 64, octet)};
        WEFT_UNROLL
        for (int output = 0; output < JOB_OUTPUTS; output += 16) {
            uint4 b = load_square(stage + STAGE_INPUT_BYTES, output, octet);
            WEFT_UNROLL
            for (int half = 0; half < 2; half++) {
                uint4 a = inputs[half];
                mma_half(sums.halves[half] + output / 2, a.x, a.y, a.z, a.w, b.x, b.z);
                mma_half(sums.halves[half] + output / 2 + 4, a.x, a.y, a.z, a.w, b.y, b.w);
            }
        }
    }
}

template <Ending ENDING>
static __global__ void __launch_bounds__(JOB_THREADS) multiply_planes(const __grid_constant__ EncoderProduct p) {
    EncoderJob job = find_job(p, blockIdx.x);
    await_inputs(p.stamp);
    copy_stage(p, job, 0);
    JobSums sums = start_job<ENDING>(p, job);
    WEFT_NO_UNROLL
    for (int plane = 0; plane < p.input.count; plane++) {
        copy_wait<0>();
        __syncthreads();
        if (plane + 1 < p.input.count) copy_stage(p, job, plane + 1);
        multiply_stage(shared_memory() + plane % 2 * STAGE_BYTES, sums);
    }
    end_job<ENDING>(p, job, sums);
}

// ---- multiply_in_turns, for Hopper ----
//
// An encoder is narrow, so a job's ending lasts about as long as its products. A block stays on its SM, and its two
// warpgroups take its jobs in turn, so that each ending is hidden behind the other's products:
//
// clang-format off
//   producer       | copies the stages of job 0, of job 1, of job 2 ... into one ring, as they come free
//   warpgroup 0    | multiplies job 0 | ends job 0       | multiplies job 2 | ends job 2       |
//   warpgroup 1    |                  | multiplies job 1 | ends job 1       | multiplies job 3 |
// clang-format on

constexpr int TURNS_STAGES = 4;                // a fifth would fit, but the loads of x need that room as L1
constexpr int TURNS_THREADS = 3 * JOB_THREADS; // registers move between whole warpgroups, so the producer has one
constexpr int TURNS_CONSUMER_REGISTERS = 240, TURNS_PRODUCER_REGISTERS = 24;

struct TurnsShared {
    uint8_t stages[TURNS_STAGES][STAGE_BYTES];
    uint64_t full[TURNS_STAGES];  // the copies have landed
    uint64_t empty[TURNS_STAGES]; // each warp of the job has read it
    uint64_t turns[2];            // each warp of the other warpgroup has started its last products
};

WEFT_DEVICE TurnsShared *turns_shared() { return (TurnsShared *)shared_memory(); }

// Where the block's stage number `count` lies in the ring, and which phase of its barriers that is.
struct RingPlace {
    int stage;
    uint32_t parity;
};

WEFT_DEVICE RingPlace ring_place(uint32_t count) {
    RingPlace place;
    place.stage = (int)(count % TURNS_STAGES);
    place.parity = count / TURNS_STAGES % 2;
    return place;
}

WEFT_DEVICE void make_turn_barriers() {
    TurnsShared *shared = turns_shared();
    if (threadIdx.x < TURNS_STAGES) {
        barrier_init(shared->full + threadIdx.x, 1);
        barrier_init(shared->empty + threadIdx.x, JOB_THREADS / 32);
        if (threadIdx.x < 2) barrier_init(shared->turns + threadIdx.x, JOB_THREADS / 32);
        wgmma_publish_shared();
    }
    __syncthreads();
}

// One thread does it all.
WEFT_DEVICE void produce_stages(const EncoderProduct &p) {
    TurnsShared *shared = turns_shared();
    uint32_t count = 0;
    WEFT_NO_UNROLL
    for (int index = blockIdx.x; index < p.jobs; index += gridDim.x) {
        EncoderJob job = find_job(p, index);
        WEFT_NO_UNROLL
        for (int plane = 0; plane < p.input.count; plane++) {
            RingPlace at = ring_place(count++);
            uint8_t *stage = shared->stages[at.stage];
            uint64_t *full = shared->full + at.stage;
            barrier_wait(shared->empty + at.stage, at.parity ^ 1);
            barrier_arrive_expecting(full, STAGE_BYTES);
            copy_bulk(stage, first_line(p.input, plane, job.first_row), STAGE_INPUT_BYTES, full);
            copy_bulk(stage + STAGE_INPUT_BYTES, first_line(p.weights.planes, plane, job.first_output),
                      STAGE_BYTES - STAGE_INPUT_BYTES, full);
        }
    }
}

WEFT_DEVICE void start_stage(const uint8_t *stage, JobSums &sums) {
    constexpr int UNIT_BYTES = 16; // of an operand's descriptor
    uint64_t input = wgmma_operand(stage);
    uint64_t weights = input + STAGE_INPUT_BYTES / UNIT_BYTES;
    wgmma_fence();
    WEFT_UNROLL
    for (int octet = 0; octet < 8; octet += 2) {
        WEFT_UNROLL
        for (int half = 0; half < 2; half++)
            wgmma_half_192(sums.halves[half], input + half * 64 * LINE_BYTES / UNIT_BYTES + octet, weights + octet);
    }
    wgmma_commit();
}

// `turn` counts the block's jobs.
WEFT_DEVICE void multiply_job(const EncoderProduct &p, int turn, JobSums &sums) {
    TurnsShared *shared = turns_shared();
    for (float *half : sums.halves) pin_registers<JOB_OUTPUTS / 2>(half);
    // The first job waits for no other. Warpgroup 0 is thus a phase behind, and a new barrier lets it pass.
    barrier_wait(shared->turns + turn % 2, (turn / 2 + 1 - turn % 2) % 2);
    uint32_t count = turn * p.input.count;
    int in_use = 0; // the stage that the products in flight read
    WEFT_NO_UNROLL
    for (int plane = 0; plane < p.input.count; plane++) {
        RingPlace at = ring_place(count++);
        barrier_wait(shared->full + at.stage, at.parity);
        start_stage(shared->stages[at.stage], sums);
        if (plane + 1 == p.input.count) arrive_as_warp(shared->turns + (turn + 1) % 2);
        wgmma_wait<1>();
        if (plane > 0) arrive_as_warp(shared->empty + in_use);
        in_use = at.stage;
    }
    wgmma_wait<0>();
    arrive_as_warp(shared->empty + in_use);
    for (float *half : sums.halves) pin_registers<JOB_OUTPUTS / 2>(half);
}

// All the SMs end their jobs at about the same time. If they then moved x as fast as they could, the copies would wait
// behind it until the ring ran dry. So a warpgroup spreads that over most of the time that the other's products leave.
WEFT_DEVICE int pause_in_x(const EncoderProduct &p) {
    constexpr int PLANE_NANOSECONDS = 440; // the products of a stage take an H100 at least so long
    constexpr int BUSY_PLANES = 12;        // as long as the ending and the start take with no pause
    return min(p.input.count - BUSY_PLANES, 100) * (PLANE_NANOSECONDS / (2 * X_PAUSES));
}

template <Ending ENDING>
WEFT_DEVICE void consume_stages(const EncoderProduct &p, int group) {
    int turns = (p.jobs - 1 - blockIdx.x) / gridDim.x + 1;
    WEFT_NO_UNROLL
    for (int turn = group; turn < turns; turn += 2) {
        EncoderJob job = find_job(p, blockIdx.x + turn * gridDim.x);
        JobSums sums = start_job<ENDING>(p, job, turn > 0 ? pause_in_x(p) : 0);
        multiply_job(p, turn, sums);
        end_job<ENDING>(p, job, sums, turn + 1 < turns ? pause_in_x(p) : 0);
    }
}

template <Ending ENDING>
WEFT_DEVICE void take_turns(const EncoderProduct &p) {
    make_turn_barriers();
    int group = warp_index() / 4;
    release_then_await(p.stamp);
    if (group < 2) {
        raise_registers<TURNS_CONSUMER_REGISTERS>();
        consume_stages<ENDING>(p, group);
    } else {
        lower_registers<TURNS_PRODUCER_REGISTERS>();
        if (threadIdx.x == 2 * JOB_THREADS) produce_stages(p);
    }
}

template <Ending ENDING>
static __global__ void __launch_bounds__(TURNS_THREADS, 1) multiply_in_turns(const __grid_constant__ EncoderProduct p) {
    if (WEFT_HAS_WGMMA) take_turns<ENDING>(p);
}
