// How experts_inner and experts_down cut up their work, and their shared memory, which both the kernels and their plan
// need to know. experts_fused.cuh has the terms.
//
// clang-format off
//   tasks      Task         [task]
//   partials   float        [task][TILE_ROWS]
//   x          16-bit       [input chunk][CHUNK_COLS]
//   scales     ChunkScales  [input chunk]
//   the route  ChoiceSpace in experts_inner, and Choice [choice] in experts_down
// clang-format on
#pragma once

#include "experts.cuh"
#include "matmul_chunks.cuh"

struct alignas(16) Task {
    const uint8_t *address; // of its first slab in the first expert of its stack
    int16_t matrix;         // among those of ExpertParams
    int16_t choice;
    int16_t slabs;
    int16_t input_chunk;
};

// All in bytes.
struct TaskLayout {
    int partials_at;
    int x_at;
    int scales_at;
    int route_at;
};

WEFT_HOST_DEVICE TaskLayout task_layout(int tasks, int input_chunks) {
    TaskLayout layout;
    layout.partials_at = tasks * (int)sizeof(Task);
    layout.x_at = layout.partials_at + tasks * TILE_ROWS * (int)sizeof(float);
    layout.scales_at = layout.x_at + input_chunks * 2 * CHUNK_COLS;
    layout.route_at = layout.scales_at + input_chunks * (int)sizeof(ChunkScales);
    return layout;
}

// The tiles of a row's inner values that belong to one kind of expert.
WEFT_HOST_DEVICE int inner_tiles(const FeedForward &f) { return f.active * tile_count(f.gate); }

// The chunks of them. Each choice starts a new one.
WEFT_HOST_DEVICE int inner_chunks(const FeedForward &f) { return f.active * chunks_in(f.down.cols); }

WEFT_HOST_DEVICE int inner_chunks(const Mixture &m) { return inner_chunks(m.kinds[ROUTED]) + inner_chunks(m.kinds[SHARED]); }

// experts_inner converts x once for each kind, since their norms may differ.
WEFT_HOST_DEVICE int x_chunks(const Mixture &m) { return (1 + m.kinds[SHARED].active) * chunks_in(m.cols); }
