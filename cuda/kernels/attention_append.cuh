// The first kernel of attention for longer spans, and for many one-row spans: it puts their keys and values in the
// cache, and their queries in the working space as float16. attention.cuh has the terms.
//
// A block takes one row. Its warps take turns over that row's couples of heads: first the queries, two at a time, and
// then each key with its value.
#pragma once

#include "attention_cache.cuh"
#include "plan.cuh"

struct AppendParams {
    uint64_t *stamp;
    Attention a;
    int singles;     // the first blocks each take a one-row span: all of them, or none
    int first_piece; // the first that is not a one-row span
};

template <int DIM>
struct AppendShared {
    float2 turns[DIM / 2];
    uint16_t heads[append_max_warps(DIM)][2][DIM]; // each warp's couple, on its way back into order
};

WEFT_DEVICE int query_couples(const Attention &a) { return (a.heads + 1) / 2; }

template <int DIM>
struct Couple {
    HeadSource sources[2];
    FloatHead<DIM> loaded[2];
};

// The second head of the last queries may be the first again.
WEFT_DEVICE int query_of(const Attention &a, int couple, int i) { return min(2 * couple + i, a.heads - 1); }

template <int DIM>
WEFT_DEVICE Couple<DIM> load_couple(const Attention &a, int64_t row, int position, int index) {
    Couple<DIM> couple;
    WEFT_UNROLL
    for (int i = 0; i < 2; i++) {
        if (index < query_couples(a))
            couple.sources[i] = query_source(a, row, query_of(a, index, i), position);
        else
            couple.sources[i] = cached_source(a, row, index - query_couples(a), i);
    }
    WEFT_UNROLL
    for (int i = 0; i < 2; i++) couple.loaded[i] = load_source<DIM>(a, couple.sources[i]);
    return couple;
}

template <class Cache, int DIM>
WEFT_DEVICE void store_queries(const Attention &a, int64_t row, int index, uint16_t (*heads)[DIM]) {
    WEFT_UNROLL
    for (int i = 0; i < 2; i++) Cache::adapt(heads[i]);
    __syncwarp();
    WEFT_UNROLL
    for (int i = 0; i < 2; i++)
        store_head(prepared_query<DIM>(a, row, query_of(a, index, i)), load_head<DIM>(heads[i]));
}

template <class Cache, int DIM>
WEFT_DEVICE void store_key_and_value(typename Cache::Place place, uint16_t (*heads)[DIM]) {
    WEFT_UNROLL
    for (int kind = KEY; kind <= VALUE; kind++) Cache::encode(heads[kind], kind);
    __syncwarp();
    WEFT_UNROLL
    for (int kind = KEY; kind <= VALUE; kind++) Cache::write(place, kind, heads[kind]);
}

// It mostly waits for loads, so more warps on an SM are worth more than registers.
template <class Cache>
static __global__ void __launch_bounds__(32 * append_max_warps(Cache::DIM), Cache::DIM == 256 ? 1 : 2)
    append_rows(const __grid_constant__ AppendParams p) {
    constexpr int DIM = Cache::DIM;
    const Attention &a = p.a;
    dependency_release();
    int in_tiles = (int)blockIdx.x - p.singles;
    wrt_piece piece = load_piece(a, in_tiles < 0 ? blockIdx.x : p.first_piece + in_tiles / WRT_TILE_ROWS);
    int row_in_piece = in_tiles < 0 ? 0 : in_tiles % WRT_TILE_ROWS;
    await_inputs(p.stamp);
    if (row_in_piece >= piece.rows) return;

    int64_t row = piece.first_row + row_in_piece;
    int position = piece.start + row_in_piece;
    int couples = query_couples(a) + (a.k ? a.kv_heads : 0);
    int index = warp_index();
    AppendShared<DIM> *shared = (AppendShared<DIM> *)shared_memory();
    uint16_t (*heads)[DIM] = shared->heads[index];
    // The first couple is on its way while the turns are worked out.
    Couple<DIM> couple = load_couple<DIM>(a, row, position, min(index, couples - 1));
    for (int pair = threadIdx.x; pair < a.rope.pairs; pair += blockDim.x)
        store_turn(a, position, pair, load_frequency(a, row, pair), shared->turns);
    __syncthreads();

    while (index < couples) {
        int kv_head = index - query_couples(a);
        typename Cache::Place place = Cache::locate(a, piece, max(kv_head, 0), position);
        WEFT_UNROLL
        for (int i = 0; i < 2; i++)
            prepare_head(heads[i], a, couple.sources[i], weigh_head(couple.loaded[i]), shared->turns);
        int next = index + blockDim.x / 32;
        if (next < couples) couple = load_couple<DIM>(a, row, position, next);
        if (kv_head < 0)
            store_queries<Cache>(a, row, index, heads);
        else
            store_key_and_value<Cache>(place, heads);
        __syncwarp();
        index = next;
    }
}
