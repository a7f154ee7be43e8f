// Attention for longer spans: one kernel converts the heads and fills the cache, and flash attention follows.
//
// A block takes 128 rows of one head, 16 a warp, and walks the positions a tile at a time through two buffers of shared
// memory. The two products run on wgmma where there is one and on mma elsewhere; sums and tiles are laid
// out alike for both, so all the rest is shared.
#pragma once

#include "attention.cuh"

enum { PREFILL_THREADS = 2 * WRT_TILE_ROWS, APPEND_WARPS = 8 };

struct PrefillParams {
    uint64_t *stamp;
    Attention a;
    int first_piece;
    uint16_t *queries; // [row][head][DIM]
};

// A block a row, a warp a head.
template <int DIM>
static __global__ void __launch_bounds__(32 * APPEND_WARPS) append_rows(const __grid_constant__ PrefillParams p) {
    const Attention &a = p.a;
    wrt_piece piece = load_piece(a, p.first_piece + blockIdx.x / WRT_TILE_ROWS);
    int offset = blockIdx.x % WRT_TILE_ROWS;
    release_then_await(p.stamp);
    if (offset >= piece.rows) return;
    int64_t row = piece.first_row + offset;
    float2 *turns = (float2 *)shared_memory();
    compute_turns(a, piece.start + offset, turns);
    __syncthreads();
    for (int i = warp_index(); i < a.heads + 2 * a.kv_heads; i += APPEND_WARPS) {
        int cached = i - a.heads;
        Head head = cached < 0 ? query_head(a, row, i) : cached_head(a, row, cached / 2, cached % 2);
        uint16_t *to = cached < 0
                           ? p.queries + (row * a.heads + i) * DIM
                           : key_at<DIM>(a, piece, cached / 2, piece.start + offset) + cached % 2 * VALUE_OFFSET<DIM>;
        store_head<DIM>(a, head, load_head<DIM>(a, head), turns, to);
    }
}

// A tile of keys or of values in shared memory: [DIM / 64][position][128 bytes], with the 16-byte pieces of each line
// permuted by its position. That is wgmma's 128-byte swizzle, and it also keeps ldmatrix free of bank conflicts.
template <int DIM>
struct Tile {
    static constexpr int POSITIONS = DIM == 256 ? 32 : 64; // two buffers fit the smallest supported GPU
    static constexpr int BYTES = POSITIONS * DIM * 2;

    WEFT_DEVICE int offset(int position, int piece) {
        return (piece / 8 * POSITIONS + position) * 128 + (piece % 8 ^ position % 8) * 16;
    }

    // Starts the copy of keys and then values. Positions outside [from, to) may hold anything, so they become zeros.
    WEFT_DEVICE void stage(uint8_t *buffer, const uint16_t *keys, int from, int to) {
        constexpr int PIECES = DIM / 8, AT_ONCE = PREFILL_THREADS / PIECES;
        WEFT_UNROLL
        for (int first = 0; first < POSITIONS; first += AT_ONCE) {
            int position = first + threadIdx.x / PIECES, piece = threadIdx.x % PIECES;
            const uint16_t *key = keys + position * DIM + piece * 8;
            bool valid = position >= from && position < to;
            copy_async(buffer + offset(position, piece), key, valid);
            copy_async(buffer + BYTES + offset(position, piece), key + VALUE_OFFSET<DIM>, valid);
        }
        copy_commit();
    }
};

// The block's queries, and their product with a tile of keys: scores[4j...] is the mma result for positions 8j to
// 8j + 7. Rows past the piece's end repeat its last, and are dropped. mma takes them from registers.
template <int DIM, bool WGMMA>
struct Queries {
    static constexpr int SHARED_BYTES = 0;
    uint32_t q[DIM / 16][4];

    __device__ __forceinline__ void load(const uint16_t *first, int64_t pitch, int rows) {
        WEFT_UNROLL
        for (int i = 0; i < DIM / 4; i++) {
            int row = min((int)threadIdx.x / 32 * 16 + lane_index() / 4 + i % 2 * 8, rows - 1);
            q[i / 4][i % 4] = *(const uint32_t *)(first + row * pitch + i / 2 * 8 + lane_index() % 4 * 2);
        }
    }

    __device__ __forceinline__ void multiply(float *scores, const uint8_t *keys) const {
        WEFT_UNROLL
        for (int k = 0; k < DIM / 16; k += 2) {
            WEFT_UNROLL
            for (int j = 0; j < Tile<DIM>::POSITIONS / 8; j++) {
                uint4 b = load_matrices(keys + Tile<DIM>::offset(8 * j + lane_index() % 8, 2 * k + lane_index() / 8));
                mma_half(scores + 4 * j, q[k][0], q[k][1], q[k][2], q[k][3], b.x, b.y);
                mma_half(scores + 4 * j, q[k + 1][0], q[k + 1][1], q[k + 1][2], q[k + 1][3], b.z, b.w);
            }
        }
    }
};

// wgmma reads them from shared memory, as a tile for each four warps after the two buffers. That leaves registers for
// two blocks an SM, so that one's softmax overlaps the other's products.
template <int DIM>
struct Queries<DIM, true> {
    typedef Tile<DIM> T;
    static constexpr int SHARED_BYTES = 2 * T::BYTES;
    uint64_t operand;

    __device__ __forceinline__ void load(const uint16_t *first, int64_t pitch, int rows) {
        uint8_t *tiles = shared_memory() + 4 * T::BYTES;
        for (int row = threadIdx.x / (DIM / 8), piece = threadIdx.x % (DIM / 8); row < WRT_TILE_ROWS;
             row += PREFILL_THREADS / (DIM / 8))
            copy_async(tiles + row / 64 * T::BYTES + T::offset(row % 64, piece),
                       first + min(row, rows - 1) * pitch + piece * 8);
        copy_commit();
        operand = wgmma_operand(tiles + warp_index() / 4 * T::BYTES);
    }

    __device__ __forceinline__ void multiply(float *scores, const uint8_t *keys) const {
        wgmma_begin<32>(scores);
        WEFT_UNROLL
        for (int k = 0; k < DIM / 16; k++)
            wgmma_half(scores, operand + T::offset(0, 2 * k) / 16, wgmma_operand(keys) + T::offset(0, 2 * k) / 16);
        wgmma_end<32>(scores);
    }
};

// out[4j...] is the mma result for dimensions 8j to 8j + 7.
template <int DIM, bool WGMMA>
WEFT_DEVICE void multiply_values(float *out, const uint32_t (*p)[4], const uint8_t *values) {
    typedef Tile<DIM> T;
    if constexpr (WGMMA) wgmma_begin<DIM / 2>(out);
    WEFT_UNROLL
    for (int k = 0; k < T::POSITIONS / 16; k++) {
        WEFT_UNROLL
        for (int j = 0; j < DIM / 8; j += WGMMA ? 8 : 2) {
            if constexpr (WGMMA) {
                wgmma_half_by_rows(out + 4 * j, p[k], wgmma_operand(values) + T::offset(16 * k, j) / 16);
            } else {
                uint4 b =
                    load_matrices_transposed(values + T::offset(16 * k + lane_index() % 16, j + lane_index() / 16));
                mma_half(out + 4 * j, p[k][0], p[k][1], p[k][2], p[k][3], b.x, b.y);
                mma_half(out + 4 * j + 4, p[k][0], p[k][1], p[k][2], p[k][3], b.z, b.w);
            }
        }
    }
    if constexpr (WGMMA) wgmma_end<DIM / 2>(out);
}

// The running softmax of a lane's two rows, g and g + 8. The four lanes of a row each hold a part of its sum.
template <int DIM>
struct PrefillState {
    float largest[2], sum[2];
    float out[DIM / 2];
};

// Turns a tile's scores into weights, as the first operand of the next product, and fades what came before.
template <int DIM>
WEFT_DEVICE void softmax_tile(PrefillState<DIM> &state, const float *scores, uint32_t (*weights)[4]) {
    constexpr int GROUPS = Tile<DIM>::POSITIONS / 8;
    WEFT_UNROLL
    for (int r = 0; r < 2; r++) {
        float largest = state.largest[r], sum = 0;
        WEFT_UNROLL
        for (int j = 0; j < GROUPS; j++)
            largest = fmaxf(largest, fmaxf(scores[4 * j + 2 * r], scores[4 * j + 2 * r + 1]));
        largest = warp_max<4>(largest);
        float fade = fast_exp2(state.largest[r] - largest);
        WEFT_UNROLL
        for (int j = 0; j < GROUPS; j++) {
            float a = fast_exp2(scores[4 * j + 2 * r] - largest), b = fast_exp2(scores[4 * j + 2 * r + 1] - largest);
            sum += a + b;
            weights[j / 2][j % 2 * 2 + r] = pack_half2(a, b);
        }
        state.largest[r] = largest, state.sum[r] = state.sum[r] * fade + sum;
        WEFT_UNROLL
        for (int j = 0; j < DIM / 8; j++) state.out[4 * j + 2 * r] *= fade, state.out[4 * j + 2 * r + 1] *= fade;
    }
}

// `row` is the lane's first, within the piece.
template <int DIM>
WEFT_DEVICE void store_rows(const Attention &a, const PrefillState<DIM> &state, wrt_piece piece, int head, int row) {
    WEFT_UNROLL
    for (int r = 0; r < 2; r++) {
        float scale = __frcp_rn(warp_sum<4>(state.sum[r]));
        if (row + 8 * r >= piece.rows) continue;
        float *out = a.out + ((int64_t)(piece.first_row + row + 8 * r) * a.heads + head) * a.head_dim;
        WEFT_UNROLL
        for (int j = 0; j < DIM / 8; j++) {
            int d = 8 * j + lane_index() % 4 * 2;
            float2 v = make_float2(state.out[4 * j + 2 * r] * scale, state.out[4 * j + 2 * r + 1] * scale);
            if (d < a.head_dim && a.head_dim % 2 == 0) {
                *(float2 *)(out + d) = v;
            } else if (d < a.head_dim) {
                out[d] = v.x;
                if (d + 1 < a.head_dim) out[d + 1] = v.y;
            }
        }
    }
}

template <int DIM, bool WGMMA>
static __global__ void __launch_bounds__(PREFILL_THREADS, DIM == 64 || WGMMA ? 2 : 1)
    attend_prefill(const __grid_constant__ PrefillParams p) {
    typedef Tile<DIM> T;
    const Attention &a = p.a;
    int head = blockIdx.x % a.heads, kv_head = head / (a.heads / a.kv_heads), t = lane_index() % 4;
    wrt_piece piece = load_piece(a, p.first_piece + blockIdx.x / a.heads);
    await_inputs(p.stamp);
    if (piece.rows == 0) return;
    int from = first_visible(a, piece.start), to = piece.start + piece.rows, first = from / T::POSITIONS * T::POSITIONS;
    T::stage(shared_memory(), key_at<DIM>(a, piece, kv_head, first), from - first, to - first);
    const uint16_t *next_keys = key_at<DIM>(a, piece, kv_head, min(first + T::POSITIONS, to - 1));

    Queries<DIM, WGMMA> queries;
    queries.load(p.queries + ((int64_t)piece.first_row * a.heads + head) * DIM, (int64_t)a.heads * DIM, piece.rows);
    int row = threadIdx.x / 32 * 16 + lane_index() / 4;

    PrefillState<DIM> state = {{NO_SCORE, NO_SCORE}, {}, {}};
    WEFT_NO_UNROLL
    for (int buffer = 0; first < to; first += T::POSITIONS, buffer ^= 1) {
        copy_wait<0>();
        if constexpr (WGMMA) wgmma_publish_shared();
        __syncthreads();
        int next = first + T::POSITIONS;
        if (next < to) T::stage(shared_memory() + (buffer ^ 1) * 2 * T::BYTES, next_keys, 0, to - next);
        next_keys = key_at<DIM>(a, piece, kv_head, min(next + T::POSITIONS, to - 1));

        const uint8_t *keys = shared_memory() + buffer * 2 * T::BYTES;
        float scores[T::POSITIONS / 2] = {};
        queries.multiply(scores, keys);
        if (next - 1 > piece.start || first < first_visible(a, to - 1)) {
            WEFT_UNROLL
            for (int i = 0; i < T::POSITIONS / 2; i++) {
                int behind =
                    piece.start + min(row + i / 2 % 2 * 8, piece.rows - 1) - (first + i / 4 * 8 + 2 * t + i % 2);
                scores[i] = (unsigned)behind < (unsigned)a.window ? scores[i] : -INFINITY;
            }
        }
        uint32_t weights[T::POSITIONS / 16][4];
        softmax_tile<DIM>(state, scores, weights);
        multiply_values<DIM, WGMMA>(state.out, weights, keys + T::BYTES);
    }
    store_rows<DIM>(a, state, piece, head, row);
}
