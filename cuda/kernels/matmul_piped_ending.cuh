// The ending of a job of matmul_piped. matmul_piped_jobs.cuh has the terms.
//
// wgmma leaves a lane with two outputs of many rows, and memory wants many outputs of one row. So each warpgroup turns
// its sums round in shared memory, a piece of a few rows at a time. A thread then finishes four outputs of a row.
#pragma once

#include "intrinsics_hopper.cuh"
#include "matmul_ending.cuh"
#include "matmul_piped_jobs.cuh"

WEFT_DEVICE void sync_warpgroup(int group) {
    if (group == 0)
        sync_some_threads<2, WARPGROUP_THREADS>();
    else
        sync_some_threads<3, WARPGROUP_THREADS>();
}

// Stores the lane's sums of so many rows.
template <int PIECE_ROWS>
WEFT_DEVICE void store_piece(float *piece, const float *sums, int warp) {
    float *own = piece + 2 * lane_in_quad() * PIPED_PIECE_PITCH + warp % 4 * TILE_ROWS + quad_index();
    WEFT_UNROLL
    for (int i = 0; i < PIECE_ROWS / 2; i++) own[(i / 4 * 8 + i % 2) * PIPED_PIECE_PITCH + i / 2 % 2 * 8] = sums[i];
}

// Brings the factors of the job's rows into shared memory: what a gate's sums lack, and what the weight's do. The
// second includes the Range of a narrowed result. This also waits until the last job's ending is over.
template <int ROWS>
WEFT_DEVICE void stage_factors(const PipedParams &p, Job job, int rows, float2 *to, int group) {
    constexpr int EACH = (ROWS + WARPGROUP_THREADS - 1) / WARPGROUP_THREADS;
    int first = threadIdx.x % WARPGROUP_THREADS;
    float inverses[EACH], result_inverses[EACH];
    WEFT_UNROLL
    for (int i = 0; i < EACH; i++) {
        int row = first + i * WARPGROUP_THREADS;
        inverses[i] = row < rows && p.inverses ? p.inverses[job.row_block * ROWS + row] : 1;
        result_inverses[i] = row < rows && p.narrowed.values ? p.narrowed.inverses[job.row_block * ROWS + row] : 1;
    }
    sync_warpgroup(group);
    WEFT_UNROLL
    for (int i = 0; i < EACH; i++) {
        float of_weight =
            __fdividef(inverses[i], result_inverses[i]) * p.parts[job.part].factor; // exact: a power of two
        if (first < ROWS) to[first + i * WARPGROUP_THREADS] = make_float2(inverses[i] * p.parts[1].factor, of_weight);
    }
}

// With GATED, the first half of a row of the piece is the weight's, and the second the gate's.
template <int ROWS, bool GATED>
WEFT_DEVICE void finish_job(const PipedParams &p, Job job, ExpertBlock block, const float *sums, int warp) {
    constexpr int PIECE_ROWS = piped_piece_rows(ROWS);
    constexpr int OUTPUTS = (GATED ? 2 : 4) * TILE_ROWS; // of a warpgroup
    constexpr int ROWS_AT_ONCE = WARPGROUP_THREADS / (OUTPUTS / 4);
    constexpr int TURNS = PIECE_ROWS / ROWS_AT_ONCE;
    const PipedPart &part = p.parts[job.part];
    int group = warp / 4;
    float *piece = (float *)(shared_memory() + PIPED_PIECES_AT) + group * piped_piece_floats(ROWS);
    float2 *factors = (float2 *)(piece + PIECE_ROWS * PIPED_PIECE_PITCH);

    // Rows are counted from the thread's first.
    int own_row = threadIdx.x % WARPGROUP_THREADS / (OUTPUTS / 4);
    int own_col = threadIdx.x % (OUTPUTS / 4) * 4;
    int output = job.first_tile * TILE_ROWS + group * OUTPUTS + own_col;
    int outputs = part.weight.rows;
    int rows = output < outputs ? block.rows - own_row : 0;
    int64_t first_row = job.row_block * ROWS + own_row;
    int64_t pitch = part.out_pitch;
    float *out = part.out + (job.split * (int64_t)p.rows + first_row) * pitch + output;
    const float *own_sums = piece + own_row * PIPED_PIECE_PITCH + own_col;

    // The residual is loaded some turns ahead, since a trip to L2 lasts as long as several.
    constexpr int ALL_TURNS = ROWS / ROWS_AT_ONCE;
    constexpr int AHEAD = GATED ? 0 : ALL_TURNS < 12 ? ALL_TURNS : 12;
    float4 residuals[ALL_TURNS] = {};
    int residual_rows = p.residual ? rows : 0;
    int64_t turn_pitch = ROWS_AT_ONCE * pitch;
    const float *residual = p.residual ? p.residual + first_row * pitch + output : out;
    auto load_residual = [&](int turn) {
        if (turn * ROWS_AT_ONCE < residual_rows) residuals[turn] = *(const float4 *)residual;
        residual += turn_pitch;
    };
    auto load_bias = [&](const float *biases) {
        return biases ? load4(biases + (int64_t)block.expert * outputs, output, outputs) : zeros4();
    };
    WEFT_UNROLL
    for (int turn = 0; turn < AHEAD; turn++) load_residual(turn);
    float4 bias = load_bias(part.bias);
    float4 gate_bias = GATED ? load_bias(p.parts[1].bias) : zeros4();
    stage_factors<ROWS>(p, job, block.rows, factors, group);
    bool narrows = GATED && p.narrowed.values;
    bool has_lines = p.narrowed.block_rows;
    int narrowed_rows = max(p.narrowed.block_rows, 1);
    int64_t in_row = has_lines ? four_in_lines(narrowed_rows, own_row, output, 2) : 2 * (int64_t)output;

    WEFT_UNROLL
    for (int turn = 0; turn < ALL_TURNS; turn++) {
        int row = turn * ROWS_AT_ONCE;
        if (turn % TURNS == 0) {
            if (row > 0) sync_warpgroup(group);
            store_piece<PIECE_ROWS>(piece, sums + row / 2, warp);
            sync_warpgroup(group);
        }
        const float *from = own_sums + row % PIECE_ROWS * PIPED_PIECE_PITCH;
        float2 factor = factors[own_row + row];
        float4 value = add4(rescale4(*(const float4 *)from, factor.y), bias);
        if constexpr (GATED) {
            float4 gate = rescale4(*(const float4 *)(from + OUTPUTS), factor.x);
            value = through_gate4(p.gating, value, add4(gate, gate_bias));
        } else {
            value = add4(value, residuals[turn]);
            if (turn + AHEAD < ALL_TURNS) load_residual(turn + AHEAD);
        }
        if (narrows) {
            uint2 pairs = narrow4(value, false);
            if (has_lines) pairs = trade_words(pairs);
            int64_t at = row_in_lines(narrowed_rows, 2 * pitch, (int)first_row + row) + in_row;
            if (row < rows) *(uint2 *)(p.narrowed.values + at) = pairs;
        } else {
            bool adds = !GATED && p.adds_to_out;
            if (row < rows && adds) add_in_place((float4 *)out, value);
            if (row < rows && !adds) *(float4 *)out = value;
        }
        out += turn_pitch;
    }
}
