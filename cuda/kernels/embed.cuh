// Looking rows of a weight up by id. formats.cuh has the terms.
//
// blockIdx.x is the id's place, and the blocks that share it take turns over that row. In a row-major table a thread
// takes 16 bytes. In a quantised one a warp takes a slab:
//
// clang-format off
//   the quad that holds the row   ->   shared memory   ->   quad 0   quad 1   ...
//   loads its four fragments                                step 0   step 1
// clang-format on
//
// So the code has one step for each format and not eight. That counts: a decode step begins with this kernel, whose
// instructions the last step's weights have pushed out of every cache. It asks of a format's decode that it
// take any lane's fragment of the same place in a quad, and exchange nothing between lanes.
#pragma once

#include "formats.cuh"

constexpr int EMBED_WARPS = 8;
constexpr int EMBED_THREADS = 32 * EMBED_WARPS;
constexpr int EMBED_FRAGMENT_BYTES = 144; // no quantised format's is larger
constexpr int EMBED_SHARED_BYTES = EMBED_WARPS * 4 * EMBED_FRAGMENT_BYTES;

struct EmbedParams {
    uint64_t *stamp;
    float *out;         // [ids][table.cols]
    const int32_t *ids; // one for each blockIdx.x
    wrt_matrix table;
    float scale;
};

// Enough blocks for a usual row to cost one trip to memory.
static inline dim3 embed_grid(int64_t ids, const wrt_matrix &table) {
    constexpr int MOST_BLOCKS_FOR_A_ROW = 8;
    int64_t threads = (int64_t)table.slabs * (is_row_major(table) ? FLOAT_SLAB_ROW_BYTES / 16 : 32);
    return dim3((unsigned)ids, (unsigned)wrt_min(wrt_ceil_div(threads, EMBED_THREADS), MOST_BLOCKS_FOR_A_ROW));
}

// A thread's place among those that share a row, and their number.
WEFT_DEVICE int embed_thread() { return blockIdx.y * EMBED_THREADS + threadIdx.x; }
WEFT_DEVICE int embed_threads() { return gridDim.y * EMBED_THREADS; }

// Widens and scales four pairs, and stores them from that column on.
WEFT_DEVICE void store_pairs(float *out, int col, int cols, const uint32_t *pairs, bool bfloat, float scale) {
    WEFT_UNROLL
    for (int i = 0; i < 4; i += 2)
        store4(out, col + 2 * i, cols, scale4(widen4(make_uint2(pairs[i], pairs[i + 1]), bfloat), scale));
}

// Gives the lane its pairs of row `id`, in the step that has its quad's number, if the slab has so many.
template <class Format>
WEFT_DEVICE void decode_row(const wrt_matrix &table, int id, int slab, uint32_t *pairs) {
    if constexpr (!Format::ROW_MAJOR) {
        typedef typename Format::Fragment Fragment;
        static_assert(sizeof(Fragment) <= EMBED_FRAGMENT_BYTES, "shared memory has room for the fragment");
        int place = threadIdx.x / 32 * 4 + lane_in_quad();
        Fragment *fragment = (Fragment *)(shared_memory() + place * EMBED_FRAGMENT_BYTES);
        if (quad_index() == id % 8) *fragment = load_slab<Format>(table, slab_address(table, id / TILE_ROWS, slab));
        __syncwarp();
        if (quad_index() < Format::COLS / STEP_COLS) Format::decode(*fragment, quad_index(), id / 8 % 2, pairs);
        __syncwarp();
    }
}

WEFT_DEVICE void embed_quantised(const EmbedParams &p, float *out, int id) {
    for (int slab = embed_thread() / 32; slab < p.table.slabs; slab += embed_threads() / 32) {
        uint32_t pairs[4] = {};
        switch (p.table.layout) {
#define CASE(layout, Format)                                                                                           \
    case layout: decode_row<Format>(p.table, id, slab, pairs); break;
            FOR_EACH_FORMAT(CASE)
#undef CASE
        }
        int in_slab = 8 * lane_index();
        if (in_slab >= p.table.slab_cols) continue;
        float scale = __fdividef(p.scale, p.table.prescale);
        store_pairs(out, slab * p.table.slab_cols + in_slab, p.table.cols, pairs, decodes_to_bfloat(p.table), scale);
    }
}

// Unlike a decoded slab, this keeps all the bits of an F32. The table's rows are padded to whole pieces.
WEFT_DEVICE void embed_floats(const EmbedParams &p, float *out, int id) {
    const uint4 *row = (const uint4 *)(p.table.data + (int64_t)id * p.table.slabs * FLOAT_SLAB_ROW_BYTES);
    int each = p.table.layout == LAYOUT_F32 ? 4 : 8;
    for (int piece = embed_thread(); piece * each < p.table.cols; piece += embed_threads()) {
        uint4 bits = row[piece];
        if (p.table.layout == LAYOUT_F32) {
            store4(out, piece * each, p.table.cols, scale4(as_floats(bits), p.scale));
        } else {
            uint32_t pairs[4];
            unpack4(pairs, bits);
            store_pairs(out, piece * each, p.table.cols, pairs, decodes_to_bfloat(p.table), p.scale);
        }
    }
}

static __global__ void __launch_bounds__(EMBED_THREADS) embed_rows(const EmbedParams p) {
    release_then_await(p.stamp);
    float *out = p.out + (int64_t)blockIdx.x * p.table.cols;
    int id = p.ids[blockIdx.x];
    if (id < 0 || id >= p.table.rows) {
        for (int col = embed_thread(); col < p.table.cols; col += embed_threads()) out[col] = NAN;
    } else if (is_row_major(p.table)) {
        embed_floats(p, out, id);
    } else {
        embed_quantised(p, out, id);
    }
}
