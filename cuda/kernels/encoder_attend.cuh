// Attention within each text of an encoder's batch. attention.cuh and encoder.cuh have the terms.
//
// It has attend_prefill's tiles, products and softmax. But queries, keys and values come from the planes that the
// projection wrote, and the result goes to planes. Texts are short, so a block spends much of its life starting and
// ending. It therefore has only four warps, which take one head of half a piece, and an SM holds five such blocks.
#pragma once

#include "attention_prefill.cuh"
#include "encoder.cuh"

constexpr int TEXT_THREADS = 128;
constexpr int TEXT_ROWS = 64; // of a block, and of a tile
constexpr int PIECE_BLOCKS = WRT_TILE_ROWS / TEXT_ROWS;

enum { QUERIES_PART, KEYS_PART, VALUES_PART };

struct AttendTextsParams {
    uint64_t *stamp;
    Planes projected; // the three parts side by side, each in as many planes as `out` has
    Planes out;
    int heads, head_dim;
    // These two are written by copies alone, so they may be read before await_inputs.
    const wrt_piece *pieces;
    const wrt_span *tile_spans;
    int singles;
    const float *position_bias; // [heads][2 * reach + 1], or null
    int reach;
};

template <int DIM>
struct TextsShared {
    static_assert(Tile<DIM>::POSITIONS == TEXT_ROWS, "the queries are laid out as keys are");
    uint8_t buffers[2][Tile<DIM>::BUFFER_BYTES];
    uint8_t own_rows[Tile<DIM>::BYTES]; // the queries, and later the results
};

// What a block works on. It may have no rows.
struct TextWork {
    int head;
    int first_row, rows;
    wrt_span text;
};

WEFT_DEVICE TextWork find_text_work(const AttendTextsParams &p) {
    int index = blockIdx.x / PIECE_BLOCKS / p.heads;
    wrt_piece piece = p.pieces[index];
    int skipped = blockIdx.x % PIECE_BLOCKS * TEXT_ROWS;
    TextWork work = {};
    work.head = blockIdx.x / PIECE_BLOCKS % p.heads;
    work.first_row = piece.first_row + skipped;
    work.rows = min(piece.rows - skipped, TEXT_ROWS);
    work.text.first_row = piece.first_row;
    work.text.rows = 1;
    if (index >= p.singles) work.text = p.tile_spans[index - p.singles];
    return work;
}

// What a thread copies of each tile of one head of one part: one octet, of every few rows. A head starts at an octet
// unless its size is no multiple of 8. Such a head is not WHOLE, and moves a value at a time.
template <int DIM, bool WHOLE>
struct HeadCopier {
    typedef Tile<DIM> T;
    static constexpr int ROWS_AT_ONCE = TEXT_THREADS / T::OCTETS;

    const uint8_t *source; // of the thread's first octet. Its others are multiples of 8 rows on, and so swizzled alike.
    int row, col;          // of that octet
    int dims;              // that the head has from there on

    WEFT_DEVICE int own_position() { return threadIdx.x / T::OCTETS; }
    WEFT_DEVICE int own_octet() { return threadIdx.x % T::OCTETS; }

    WEFT_DEVICE HeadCopier of(const AttendTextsParams &p, int part, int head, int first_row) {
        HeadCopier copier;
        copier.dims = p.head_dim - 8 * own_octet();
        copier.row = first_row + own_position();
        copier.col = part * p.out.count * PLANE_COLS + head * p.head_dim + 8 * own_octet();
        copier.source = in_planes(p.projected, copier.row, copier.col);
        return copier;
    }

    // Starts to fill a tile with the rows from `first` on. It has zeros past the head, and for rows from `end` on.
    __device__ __forceinline__ void stage(const AttendTextsParams &p, uint8_t *tile, int first, int end) const {
        const uint8_t *from = source + opaque((int64_t)first * LINE_BYTES);
        int rows = dims > 0 ? end - first - own_position() : 0;
        WEFT_UNROLL
        for (int ahead = 0; ahead < TEXT_ROWS; ahead += ROWS_AT_ONCE) {
            uint8_t *to = tile + T::offset(own_position(), own_octet()) + ahead * LINE_BYTES;
            if constexpr (WHOLE) {
                copy_async(to, from + ahead * LINE_BYTES, ahead < rows);
            } else {
                WEFT_NO_UNROLL
                for (int i = 0; i < 8; i++) {
                    const uint8_t *value = in_planes(p.projected, row + first + ahead, col + i);
                    ((uint16_t *)to)[i] = ahead < rows && i < dims ? *(const uint16_t *)value : 0;
                }
            }
        }
    }
};

// Makes the staged queries of the warp's 16 rows the first operand.
template <int DIM, bool WGMMA>
WEFT_DEVICE Queries<DIM, WGMMA> take_queries(const uint8_t *tile) {
    Queries<DIM, WGMMA> queries;
    if constexpr (WGMMA) {
        queries.operand = wgmma_operand(tile);
    } else {
        int row = threadIdx.x / 32 * 16 + lane_index() % 16;
        WEFT_UNROLL
        for (int k = 0; k < DIM / 16; k++)
            unpack4(queries.q[k], load_matrices(tile + Tile<DIM>::offset(row, 2 * k + lane_index() / 16)));
    }
    return queries;
}

// The first of a lane's scores is that of a key which lies `distance` rows after the query.
WEFT_DEVICE void add_position_bias(const AttendTextsParams &p, int head, int distance, float *scores) {
    const float *middle = p.position_bias + (int64_t)head * (2 * p.reach + 1) + p.reach;
    WEFT_UNROLL
    for (int i = 0; i < TEXT_ROWS / 2; i++) {
        int own_distance = distance + i / 4 * 8 + i % 2 - i / 2 % 2 * 8;
        scores[i] = fmaf(middle[min(max(own_distance, -p.reach), p.reach)], LOG2_E, scores[i]);
    }
}

// Hides all but the first `keys` of a tile.
WEFT_DEVICE void mask_past_text(int keys, float *scores) {
    WEFT_UNROLL
    for (int i = 0; i < TEXT_ROWS / 2; i++)
        scores[i] = i / 4 * 8 + i % 2 < keys - 2 * lane_in_quad() ? scores[i] : -INFINITY;
}

// A lane has two values of each octet, so a warp puts its 16 rows together in the place of their queries.
template <int DIM, bool WHOLE>
WEFT_DEVICE void store_head(const AttendTextsParams &p, const PrefillState<DIM> &state, uint8_t *tile, TextWork work) {
    typedef Tile<DIM> T;
    __syncwarp();
    WEFT_UNROLL
    for (int r = 0; r < 2; r++) {
        float scale = __fdividef(1, warp_sum<4>(state.total[r]));
        WEFT_UNROLL
        for (int j = 0; j < T::OCTETS; j++) {
            uint32_t *to = (uint32_t *)(tile + T::offset(upper_row<DIM>() + 8 * r, j)) + lane_in_quad();
            *to = pack_clamped_half2(state.out[4 * j + 2 * r] * scale, state.out[4 * j + 2 * r + 1] * scale);
        }
    }
    __syncwarp();
    int octet = lane_index() % T::OCTETS;
    int dims = min(p.head_dim - 8 * octet, 8);
    int col = work.head * p.head_dim + 8 * octet;
    WEFT_UNROLL
    for (int first = 0; first < 16; first += 32 / T::OCTETS) {
        int row = threadIdx.x / 32 * 16 + first + lane_index() / T::OCTETS;
        if (row >= work.rows || dims <= 0) continue;
        const uint8_t *from = tile + T::offset(row, octet);
        if constexpr (WHOLE) {
            *(uint4 *)in_planes(p.out, work.first_row + row, col) = *(const uint4 *)from;
        } else {
            WEFT_NO_UNROLL
            for (int i = 0; i < dims; i++)
                *(uint16_t *)in_planes(p.out, work.first_row + row, col + i) = ((const uint16_t *)from)[i];
        }
    }
}

template <int DIM, bool WGMMA, bool WHOLE = true>
static __global__ void __launch_bounds__(TEXT_THREADS, DIM == 64 && WGMMA ? 5 : 2)
    attend_texts(const __grid_constant__ AttendTextsParams p) {
    typedef HeadCopier<DIM, WHOLE> Copier;
    TextsShared<DIM> *shared = (TextsShared<DIM> *)shared_memory();
    const TextWork work = find_text_work(p);
    const wrt_span text = work.text;
    await_inputs(p.stamp);
    if (work.rows <= 0) return;

    const Copier keys = Copier::of(p, KEYS_PART, work.head, text.first_row);
    const Copier values = Copier::of(p, VALUES_PART, work.head, text.first_row);
    auto buffer_of = [&](int first) { return shared->buffers[first / TEXT_ROWS % 2]; };
    auto stage_tile = [&](int first) {
        keys.stage(p, buffer_of(first), first, text.rows);
        values.stage(p, buffer_of(first) + Tile<DIM>::BYTES, first, text.rows);
        copy_commit();
    };
    Copier::of(p, QUERIES_PART, work.head, work.first_row).stage(p, shared->own_rows, 0, work.rows);
    stage_tile(0);

    int distance = 2 * lane_in_quad() - (work.first_row - text.first_row + upper_row<DIM>());
    PrefillState<DIM> state = {};
    state.peak[0] = NO_SCORE;
    state.peak[1] = NO_SCORE;
    int first = 0;
    WEFT_NO_UNROLL
    do {
        copy_wait<0>();
        if constexpr (WGMMA) wgmma_publish_shared();
        __syncthreads();
        int next = first + TEXT_ROWS;
        if (next < text.rows) stage_tile(next);

        float scores[TEXT_ROWS / 2] = {};
        take_queries<DIM, WGMMA>(shared->own_rows).multiply(scores, buffer_of(first));
        if (p.position_bias) add_position_bias(p, work.head, first + distance, scores);
        if (next > text.rows) mask_past_text(text.rows - first, scores);
        uint32_t weights[TEXT_ROWS / 16][4];
        softmax_tile(state, scores, weights);
        multiply_values<DIM, WGMMA>(state.out, weights, buffer_of(first) + Tile<DIM>::BYTES);
        first = next;
    } while (first < text.rows);
    store_head<DIM, WHOLE>(p, state, shared->own_rows, work);
}
