// Flash attention for longer spans, after append_rows has filled the cache. attention.cuh has the terms.
//
// clang-format off
// A block takes one piece and one query head. It walks the positions that those rows see a tile at a time, through two
// buffers of shared memory, so that one tile is copied while the other is multiplied:
//
//                     tile 0     tile 1     tile 2
//                  +----------+----------+----------+
//   rows 0-15      |  warp 0  ->         ->         |    Each warp multiplies its rows by every tile. A lane has two
//   ...            |   ...    |          |          |    of the rows: `quad` and `quad + 8` of its warp's 16.
//   rows 112-127   |  warp 7  ->         ->         |
//                  +----------+----------+----------+
// clang-format on
//
// The two products run on wgmma where there is one, and on mma elsewhere. Sums and tiles are laid out alike for both,
// so all the rest is shared. A cache that does not store float16 is widened on its way to the buffers.
//
// A warp has registers for 256 dimensions. So a head of 512 has two sides, and a block takes half a piece: warps 0 to 3
// have one side of its 64 rows, and warps 4 to 7 the other. The two add up their scores through shared memory.
#pragma once

#include "attention_cache.cuh"

struct PrefillParams {
    uint64_t *stamp;
    Attention a;
    int first_piece; // the first that is not a one-row span
};

constexpr int PREFILL_THREADS = 32 * (WRT_TILE_ROWS / 16);

template <int DIM>
struct Sides {
    static constexpr int COUNT = DIM <= 256 ? 1 : 2;
    static constexpr int WIDTH = DIM / COUNT; // in dimensions
    static constexpr int THREADS = PREFILL_THREADS / COUNT;
    static constexpr int ROWS = WRT_TILE_ROWS / COUNT; // of a block

    // The thread's place in its side, and that side's first dimension.
    WEFT_DEVICE int thread() { return COUNT == 1 ? threadIdx.x : threadIdx.x % THREADS; }
    WEFT_DEVICE int first_dim() { return COUNT == 1 ? 0 : threadIdx.x / THREADS * WIDTH; }
};

// The first of a lane's two rows, among the block's.
template <int DIM>
WEFT_DEVICE int upper_row() {
    return Sides<DIM>::thread() / 32 * 16 + quad_index();
}

// The rows of a block, of which there may be none. `index` counts the blocks of one head.
template <int DIM>
WEFT_DEVICE wrt_piece block_rows(const PrefillParams &p, unsigned index) {
    typedef Sides<DIM> S;
    wrt_piece piece = load_piece(p.a, p.first_piece + index / S::COUNT);
    if constexpr (S::COUNT > 1) {
        int skipped = min((int)(index % S::COUNT) * S::ROWS, piece.rows);
        piece.first_row += skipped;
        piece.start += skipped;
        piece.rows = min(piece.rows - skipped, S::ROWS);
    }
    return piece;
}

// ---- Tiles ----

// A tile of keys or of values in shared memory: [DIM / 64][position][128 bytes]. A line's eight octets, of 8 values
// each, are permuted by its position. That is wgmma's 128-byte swizzle, and it also keeps ldmatrix free of bank
// conflicts.
template <int DIM>
struct Tile {
    static constexpr int POSITIONS = DIM <= 128 ? 64 : 8192 / DIM; // two buffers fit the smallest supported GPU
    static constexpr int OCTETS = DIM / 8;                         // of a position
    static constexpr int BYTES = POSITIONS * DIM * 2;
    static constexpr int BUFFER_BYTES = 2 * BYTES; // the keys, and then the values
    static_assert(WEFT_PAGE_SIZE % POSITIONS == 0, "a tile must lie in one page");

    WEFT_DEVICE int offset(int position, int octet) {
        int line = octet / 8 * POSITIONS + position;
        return line * 128 + (octet % 8 ^ position % 8) * 16;
    }

    // What to add to the tile's wgmma_operand, which counts in 16 bytes, to start at that position and octet.
    WEFT_DEVICE int operand_offset(int position, int octet) { return offset(position, octet) / 16; }
};

// Starts the copy of a tile's keys and values. Only its positions from `from` to `to` - 1 are read. The others may hold
// a NaN, which a weight of zero would not cancel, so they become zeros.
template <class Cache>
WEFT_DEVICE void stage_tile(uint8_t *buffer, typename Cache::Place place, int from, int to) {
    typedef Tile<Cache::DIM> T;
    constexpr int POSITIONS_AT_ONCE = PREFILL_THREADS / T::OCTETS;
    WEFT_UNROLL
    for (int first = 0; first < T::POSITIONS; first += POSITIONS_AT_ONCE) {
        int position = first + threadIdx.x / T::OCTETS;
        int octet = threadIdx.x % T::OCTETS;
        bool wanted = position >= from && position < to;
        Cache::stage(buffer + T::offset(position, octet), place, KEY, position, 8 * octet, wanted);
        Cache::stage(buffer + T::BYTES + T::offset(position, octet), place, VALUE, position, 8 * octet, wanted);
    }
    copy_commit();
}

// A thread's part of a tile that is not stored as float16, on its way through the registers. A warp writes whole lines,
// which keeps it free of bank conflicts.
template <class Cache>
struct TilePart {
    typedef Tile<Cache::DIM> T;
    static constexpr int EACH = Cache::DIM > 64 ? 2 : 1; // octets of one head, a line apart
    static constexpr int THREADS = T::OCTETS / EACH;     // of one position
    static constexpr int POSITIONS_AT_ONCE = PREFILL_THREADS / THREADS;
    static constexpr int PASSES = T::POSITIONS / POSITIONS_AT_ONCE;

    typename Cache::template Octets<EACH> octets[PASSES][2];

    WEFT_DEVICE int position(int pass) { return pass * POSITIONS_AT_ONCE + threadIdx.x / THREADS; }
    WEFT_DEVICE int first_octet() { return threadIdx.x % THREADS / 8 * 16 + threadIdx.x % 8; }

    // Only the positions from `from` to `to` - 1 are read. The nearest of them stands in for any other.
    __device__ __forceinline__ void load(typename Cache::Place place, int from, int to) {
        WEFT_UNROLL
        for (int pass = 0; pass < PASSES; pass++) {
            int ahead = min(max(position(pass), from), to - 1);
            WEFT_UNROLL
            for (int kind = KEY; kind <= VALUE; kind++)
                octets[pass][kind] =
                    Cache::template read<EACH, 64, false>(place, kind, ahead, 8 * first_octet(), true, nullptr);
        }
    }

    __device__ __forceinline__ void store(uint8_t *buffer) const {
        uint8_t *first = buffer + T::offset(position(0), first_octet());
        WEFT_UNROLL
        for (int pass = 0; pass < PASSES; pass++) {
            WEFT_UNROLL
            for (int kind = KEY; kind <= VALUE; kind++) {
                WEFT_UNROLL
                for (int i = 0; i < EACH; i++) {
                    uint8_t *to = first + kind * T::BYTES + T::offset(pass * POSITIONS_AT_ONCE, 8 * i);
                    *(uint4 *)to = Cache::template halves<64>(octets[pass][kind], kind, i);
                }
            }
        }
    }
};

// ---- The two products ----

// The block's queries. Rows past the piece's end repeat its last, and are dropped.
//
// multiply gives their scores for a tile of keys: scores[4j] to scores[4j + 3] are the mma result for positions 8j to
// 8j + 7. For mma, the queries stay in registers, and `first` and `keys` start at the warp's side.
template <int DIM, bool WGMMA>
struct Queries {
    typedef Tile<DIM> T;
    static constexpr int SHARED_BYTES = 0;
    static constexpr int WIDTH = Sides<DIM>::WIDTH;
    uint32_t q[WIDTH / 16][4]; // the first operand for each 16 dimensions

    __device__ __forceinline__ void load(const uint16_t *first, int64_t pitch, int rows) {
        WEFT_UNROLL
        for (int i = 0; i < WIDTH / 4; i++) {
            int row = min(upper_row<DIM>() + i % 2 * 8, rows - 1);
            q[i / 4][i % 4] = *(const uint32_t *)(first + row * pitch + i / 2 * 8 + lane_in_quad() * 2);
        }
    }

    __device__ __forceinline__ void multiply(float *scores, const uint8_t *keys) const {
        WEFT_UNROLL
        for (int k = 0; k < WIDTH / 16; k += 2) {
            WEFT_UNROLL
            for (int j = 0; j < T::POSITIONS / 8; j++) {
                // 32 dimensions of 8 keys.
                uint4 b = load_matrices(keys + T::offset(8 * j + lane_index() % 8, 2 * k + lane_index() / 8));
                mma_half(scores + 4 * j, q[k][0], q[k][1], q[k][2], q[k][3], b.x, b.y);
                mma_half(scores + 4 * j, q[k + 1][0], q[k + 1][1], q[k + 1][2], q[k + 1][3], b.z, b.w);
            }
        }
    }
};

// wgmma reads them from shared memory: after the two buffers comes a tile of 64 rows for each four warps. That leaves
// registers for two blocks on an SM, so that one's softmax overlaps the other's products.
template <int DIM>
struct Queries<DIM, true> {
    typedef Tile<DIM> T;
    static constexpr int SHARED_BYTES = 2 * T::BYTES;
    uint64_t operand;

    __device__ __forceinline__ void load(const uint16_t *first, int64_t pitch, int rows) {
        uint8_t *tiles = shared_memory() + 2 * T::BUFFER_BYTES;
        int octet = threadIdx.x % T::OCTETS;
        for (int row = threadIdx.x / T::OCTETS; row < WRT_TILE_ROWS; row += PREFILL_THREADS / T::OCTETS) {
            uint8_t *to = tiles + row / 64 * T::BYTES + T::offset(row % 64, octet);
            copy_async(to, first + min(row, rows - 1) * pitch + octet * 8);
        }
        copy_commit();
        operand = wgmma_operand(tiles + warp_index() / 4 * T::BYTES);
    }

    __device__ __forceinline__ void multiply(float *scores, const uint8_t *keys) const {
        wgmma_begin<32>(scores);
        WEFT_UNROLL
        for (int octet = 0; octet < T::OCTETS; octet += 2) {
            int offset = T::operand_offset(0, octet);
            wgmma_half(scores, operand + offset, wgmma_operand(keys) + offset);
        }
        wgmma_end<32>(scores);
    }
};

// Adds the other side's part of each score. Both sides get the same bits. The shared memory after the two buffers is
// free again after the next barrier.
template <int DIM>
WEFT_DEVICE void add_other_side(float *scores) {
    constexpr int SCORES = Tile<DIM>::POSITIONS / 2;
    float *parts = (float *)(shared_memory() + 2 * Tile<DIM>::BUFFER_BYTES); // [score][thread]
    WEFT_UNROLL
    for (int i = 0; i < SCORES; i++) parts[i * PREFILL_THREADS + threadIdx.x] = scores[i];
    __syncthreads();
    WEFT_UNROLL
    for (int i = 0; i < SCORES; i++) scores[i] += parts[i * PREFILL_THREADS + (threadIdx.x ^ Sides<DIM>::THREADS)];
}

template <int DIM, bool WGMMA>
static size_t prefill_shared_bytes() {
    size_t score_bytes = Sides<DIM>::COUNT > 1 ? sizeof(float) * Tile<DIM>::POSITIONS / 2 * PREFILL_THREADS : 0;
    return 2 * Tile<DIM>::BUFFER_BYTES + Queries<DIM, WGMMA>::SHARED_BYTES + score_bytes;
}

// out += weights * values. weights[k] is the first operand for positions 16k to 16k + 15, and out[4j] to out[4j + 3]
// are the mma result for octet j of the warp's side, at which `values` starts.
template <int DIM, bool WGMMA>
WEFT_DEVICE void multiply_values(float *out, const uint32_t (*weights)[4], const uint8_t *values) {
    typedef Tile<DIM> T;
    constexpr int OCTETS_AT_ONCE = WGMMA ? 8 : 2;
    if constexpr (WGMMA) wgmma_begin<DIM / 2>(out);
    WEFT_UNROLL
    for (int k = 0; k < T::POSITIONS / 16; k++) {
        const uint32_t *w = weights[k];
        WEFT_UNROLL
        for (int j = 0; j < Sides<DIM>::WIDTH / 8; j += OCTETS_AT_ONCE) {
            if constexpr (WGMMA) {
                wgmma_half_by_rows(out + 4 * j, w, wgmma_operand(values) + T::operand_offset(16 * k, j));
            } else {
                int offset = T::offset(16 * k + lane_index() % 16, j + lane_index() / 16);
                uint4 b = load_matrices_transposed(values + offset);
                mma_half(out + 4 * j, w[0], w[1], w[2], w[3], b.x, b.y);
                mma_half(out + 4 * j + 4, w[0], w[1], w[2], w[3], b.z, b.w);
            }
        }
    }
    if constexpr (WGMMA) wgmma_end<DIM / 2>(out);
}

// ---- The softmax ----

// Sets the scores that a lane's rows do not see to -infinity, in the tile that starts at position `first`.
template <class Mask, int DIM>
WEFT_DEVICE void mask_tile(const Attention &a, Mask mask, wrt_piece piece, int first, float *scores) {
    WEFT_UNROLL
    for (int i = 0; i < Tile<DIM>::POSITIONS / 2; i++) {
        int row = min(upper_row<DIM>() + i / 2 % 2 * 8, piece.rows - 1);
        int position = first + i / 4 * 8 + 2 * lane_in_quad() + i % 2;
        scores[i] = mask.sees(a, piece.start + row, position) ? scores[i] : -INFINITY;
    }
}

// The running softmax of a lane's two rows. Each lane of a quad holds a part of the total.
template <int DIM>
struct PrefillState {
    float peak[2];
    float total[2];
    float out[Sides<DIM>::WIDTH / 2];
};

// Raises the peaks that a tile's scores call for, and fades what came before. In an mma result, row r has elements 2r
// and 2r + 1.
template <int DIM>
WEFT_DEVICE void raise_peaks(PrefillState<DIM> &state, const float *scores) {
    float peaks[2] = {NO_SCORE, NO_SCORE};
    WEFT_UNROLL
    for (int i = 0; i < Tile<DIM>::POSITIONS / 2; i++) peaks[i / 2 % 2] = fmaxf(peaks[i / 2 % 2], scores[i]);
    // With two sides, the branch costs more than it saves.
    bool any_rises = rises(peaks[0], state.peak[0]) || rises(peaks[1], state.peak[1]);
    if (Sides<DIM>::COUNT == 1 && !__ballot_sync(ALL_LANES, any_rises)) return;

    WEFT_UNROLL
    for (int r = 0; r < 2; r++) {
        // A row's bits must not depend on the others, so one that does not rise is faded by exactly 1.
        float peak = warp_max<4>(peaks[r]);
        if (!rises(peak, state.peak[r])) peak = state.peak[r];
        float fade = fast_exp2(state.peak[r] - peak);
        state.peak[r] = peak;
        state.total[r] *= fade;
        WEFT_UNROLL
        for (int j = 0; j < Sides<DIM>::WIDTH / 8; j++) {
            state.out[4 * j + 2 * r] *= fade;
            state.out[4 * j + 2 * r + 1] *= fade;
        }
    }
}

// Turns a tile's scores into weights.
template <int DIM>
WEFT_DEVICE void softmax_tile(PrefillState<DIM> &state, const float *scores, uint32_t (*weights)[4]) {
    raise_peaks(state, scores);
    WEFT_UNROLL
    for (int r = 0; r < 2; r++) {
        WEFT_UNROLL
        for (int j = 0; j < Tile<DIM>::POSITIONS / 8; j++) {
            float even = fast_exp2(scores[4 * j + 2 * r] - state.peak[r]);
            float odd = fast_exp2(scores[4 * j + 2 * r + 1] - state.peak[r]);
            state.total[r] += even + odd;
            weights[j / 2][j % 2 * 2 + r] = pack_half2(even, odd);
        }
    }
}

// The first of the two dimensions that a lane has of octet j.
template <int DIM>
WEFT_DEVICE int held_dim(int j) {
    return Sides<DIM>::first_dim() + 8 * j + 2 * lane_in_quad();
}

// For the lane's row r.
template <int DIM>
WEFT_DEVICE void apply_gates(PrefillState<DIM> &state, int r, const float *gates, int head_dim) {
    WEFT_UNROLL
    for (int i = 0; i < Sides<DIM>::WIDTH / 4; i++) {
        int d = held_dim<DIM>(i / 2) + i % 2;
        float &value = state.out[i / 2 * 4 + 2 * r + i % 2];
        value = through_gate(value, d < head_dim ? gates[d] : 0);
    }
}

template <int DIM>
WEFT_DEVICE void store_rows(const Attention &a, PrefillState<DIM> &state, wrt_piece piece, int head) {
    float sink = load_sink(a, head);
    WEFT_UNROLL
    for (int r = 0; r < 2; r++) {
        float scale = softmax_factor(state.peak[r], warp_sum<4>(state.total[r]), sink);
        int row = upper_row<DIM>() + 8 * r;
        if (row >= piece.rows) continue;
        if (a.gates) apply_gates(state, r, a.gates + query_offset(a, piece.first_row + row, head), a.head_dim);
        float *out = a.out + ((int64_t)(piece.first_row + row) * a.heads + head) * a.head_dim;
        WEFT_UNROLL
        for (int j = 0; j < Sides<DIM>::WIDTH / 8; j++) {
            int d = held_dim<DIM>(j);
            float2 two = make_float2(state.out[4 * j + 2 * r] * scale, state.out[4 * j + 2 * r + 1] * scale);
            if (d < a.head_dim && a.head_dim % 2 == 0) {
                *(float2 *)(out + d) = two;
            } else if (d < a.head_dim) { // a head of an odd size is not aligned
                out[d] = two.x;
                if (d + 1 < a.head_dim) out[d + 1] = two.y;
            }
        }
    }
}

template <class Cache, class Mask, bool WGMMA>
static __global__ void __launch_bounds__(PREFILL_THREADS, Cache::DIM == 64 || WGMMA ? 2 : 1)
    attend_prefill(const __grid_constant__ PrefillParams p) {
    constexpr int DIM = Cache::DIM;
    typedef Tile<DIM> T;
    const Attention &a = p.a;
    int head = blockIdx.x % a.heads;
    int kv_head = head / (a.heads / a.kv_heads);
    wrt_piece piece = block_rows<DIM>(p, blockIdx.x / a.heads);
    const Mask mask = Mask::of_tile(a, blockIdx.x / a.heads / Sides<DIM>::COUNT);
    await_inputs(p.stamp);
    if (piece.rows == 0) return;

    // Some row sees each position from `from` to `to` - 1. The first tile lies in the page of `from`, so no earlier
    // page is looked up.
    int last_position = piece.start + piece.rows - 1;
    int from = mask.first_seen(a, piece.start);
    int to = mask.last_seen(a, last_position) + 1;
    int first = from / T::POSITIONS * T::POSITIONS;
    typename Cache::Place first_place = Cache::locate(a, piece, kv_head, first);
    TilePart<Cache> part;
    if constexpr (Cache::STORES_HALVES)
        stage_tile<Cache>(shared_memory(), first_place, from - first, to - first);
    else
        part.load(first_place, from - first, to - first);
    // The page table is read a turn ahead, so that the copies never wait for it.
    typename Cache::Place next_place = Cache::locate(a, piece, kv_head, min(first + T::POSITIONS, to - 1));

    Queries<DIM, WGMMA> queries;
    const uint16_t *first_query = prepared_query<DIM>(a, piece.first_row, head);
    queries.load(first_query + Sides<DIM>::first_dim(), (int64_t)a.heads * DIM, piece.rows);
    if constexpr (!Cache::STORES_HALVES) part.store(shared_memory());

    PrefillState<DIM> state = {};
    state.peak[0] = NO_SCORE;
    state.peak[1] = NO_SCORE;
    // There is always a tile, since a row sees itself. A loop that might not run costs ptxas registers.
    int buffer = 0;
    WEFT_NO_UNROLL
    do {
        copy_wait<0>();
        if constexpr (WGMMA) wgmma_publish_shared();
        __syncthreads();
        int next = first + T::POSITIONS;
        uint8_t *next_buffer = shared_memory() + (buffer ^ 1) * T::BUFFER_BYTES;
        if constexpr (Cache::STORES_HALVES) {
            if (next < to) stage_tile<Cache>(next_buffer, next_place, 0, to - next);
            next_place = Cache::locate(a, piece, kv_head, min(next + T::POSITIONS, to - 1));
        } else {
            if (next < to && threadIdx.x == 0) Cache::template prefetch<false>(next_place, T::POSITIONS);
        }

        const uint8_t *keys = shared_memory() + buffer * T::BUFFER_BYTES + T::offset(0, Sides<DIM>::first_dim() / 8);
        float scores[T::POSITIONS / 2] = {};
        queries.multiply(scores, keys);
        if constexpr (Sides<DIM>::COUNT > 1) add_other_side<DIM>(scores);
        // In most tiles every row sees every position.
        bool partly_hidden = next - 1 > mask.last_seen(a, piece.start) || first < mask.first_seen(a, last_position);
        if (partly_hidden) mask_tile<Mask, DIM>(a, mask, piece, first, scores);
        uint32_t weights[T::POSITIONS / 16][4];
        softmax_tile(state, scores, weights);
        // Only now are there registers for the next tile. It arrives during the second product.
        if constexpr (!Cache::STORES_HALVES) {
            part.load(next_place, 0, max(to - next, 1));
            next_place = Cache::locate(a, piece, kv_head, min(next + T::POSITIONS, to - 1));
        }
        multiply_values<DIM, WGMMA>(state.out, weights, keys + T::BYTES);
        if constexpr (!Cache::STORES_HALVES) part.store(next_buffer);
        first = next;
        buffer ^= 1;
    } while (first < to);
    // Loading the piece again spares the loop a register, without which it spills.
    store_rows(a, state, block_rows<DIM>(p, blockIdx.x / a.heads), head);
}
