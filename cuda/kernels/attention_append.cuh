// The first kernel of attention for longer spans: it puts their keys and values in the cache, and their queries in the
// working space as float16. attention.cuh has the terms.
//
// A block takes one row. Its warps take turns over that row's queries, two at a time, and then over its keys, each with
// its value.
#pragma once

#include "attention_cache.cuh"

constexpr int APPEND_WARPS = 4;

// Also for attend_prefill.
struct PrefillParams {
    uint64_t *stamp;
    Attention a;
    int first_piece;   // the first that is not a one-row span
    uint16_t *queries; // [row][head][DIM]
};

template <int DIM>
struct AppendShared {
    float2 turns[DIM / 2];
    uint16_t heads[APPEND_WARPS][DIM];
};

// Prepares a head by way of the warp's own part of shared memory.
template <int DIM>
WEFT_DEVICE HalfHead<DIM> finished_head(const Attention &a, const HeadSource &source, FloatHead<DIM> loaded,
                                        AppendShared<DIM> *shared) {
    uint16_t *in_order = shared->heads[threadIdx.x / 32];
    prepare_head(in_order, a, source, weigh_head(loaded), shared->turns);
    __syncwarp();
    HalfHead<DIM> head = load_head<DIM>(in_order);
    __syncwarp();
    return head;
}

template <class Cache>
static __global__ void __launch_bounds__(32 * APPEND_WARPS) append_rows(const __grid_constant__ PrefillParams p) {
    constexpr int DIM = Cache::DIM;
    const Attention &a = p.a;
    wrt_piece piece = load_piece(a, p.first_piece + blockIdx.x / WRT_TILE_ROWS);
    int row_in_piece = blockIdx.x % WRT_TILE_ROWS;
    release_then_await(p.stamp);
    if (row_in_piece >= piece.rows) return;

    int64_t row = piece.first_row + row_in_piece;
    int position = piece.start + row_in_piece;
    AppendShared<DIM> *shared = (AppendShared<DIM> *)shared_memory();
    for (int pair = threadIdx.x; pair < a.rope.pairs; pair += blockDim.x)
        store_turn(a, position, pair, load_frequency(a, row, pair), shared->turns);
    __syncthreads();

    for (int head = 2 * warp_index(); head < a.heads; head += 2 * APPEND_WARPS) {
        bool has_next = head + 1 < a.heads;
        HeadSource query = query_source(a, row, head, position);
        HeadSource next = query;
        if (has_next) next.values += a.q_pitch;
        FloatHead<DIM> loaded_query = load_source<DIM>(a, query);
        FloatHead<DIM> loaded_next = load_source<DIM>(a, next);
        uint16_t *to = p.queries + (row * a.heads + head) * DIM;
        store_head(to, finished_head(a, query, loaded_query, shared));
        if (has_next) store_head(to + DIM, finished_head(a, next, loaded_next, shared));
    }
    if (!a.k) return;
    for (int kv_head = warp_index(); kv_head < a.kv_heads; kv_head += APPEND_WARPS) {
        HeadSource key = cached_source(a, row, kv_head, KEY);
        HeadSource value = cached_source(a, row, kv_head, VALUE);
        // The key, the value and the page table's entry are all on their way together.
        FloatHead<DIM> loaded_key = load_source<DIM>(a, key);
        FloatHead<DIM> loaded_value = load_source<DIM>(a, value);
        typename Cache::Place place = Cache::locate(a, piece, kv_head, position);
        Cache::write(place, KEY, finished_head(a, key, loaded_key, shared));
        Cache::write(place, VALUE, finished_head(a, value, loaded_value, shared));
    }
}
