// Plans: which kernel runs a call, and how its work is cut up. cuda_plan.cu makes all those choices, and gives the
// reason for each. This header has their results, and the sizes that the kernels are compiled for and a plan must
// respect.
//
// A plan depends on shapes and on the card alone, never on what is in device memory, so a recorded launch serves any
// step.
#pragma once

#include "launch.cuh"

// ---- All matmuls ----

// x is converted, and padded with zeros, in whole chunks. Every format's slab divides a chunk.
constexpr int CHUNK_COLS = 256;
constexpr int MAX_PARTS = 4;

// In shared memory a row of x is followed by this many bytes. A 16-byte load is served eight lanes at a time, which
// read 64 bytes from each of two rows, and the padding puts those in different banks.
constexpr int X_ROW_PADDING = 64;

// ---- matmul_fused ----

constexpr int FUSED_WARPS = 32;
constexpr int FUSED_FINISHERS = 2 * FUSED_WARPS; // each is half a warp, and a block needs one for each of its tiles
constexpr int FUSED_MAX_ROWS = 8;                // the width of an mma

struct FusedPlan {
    int formats;           // the FormatSet of the kernel
    int blocks[MAX_PARTS]; // for each part that has a result
    int group_shift;       // a group is 1 << group_shift warps
    size_t shared_bytes;
};

// ---- The staged matmul: narrow_rows, then matmul_tiled or cuBLASLt, then finish_sums ----

constexpr int TILED_WARPS = 8;
constexpr int TILED_THREADS = 32 * TILED_WARPS;
constexpr int TILED_PITCH = 2 * CHUNK_COLS + X_ROW_PADDING; // bytes to a row of x in shared memory
constexpr int TILED_MAX_SPLITS = 8;

// Sums that still need their ending, as [split][row of x][pitch]. The parts lie side by side, each padded to whole
// tiles.
struct RawSums {
    void *data;
    bool bfloat; // instead of float32
    int splits;
    int pitch;
    int first_col[MAX_PARTS];
};

struct StagedPlan {
    bool needs_halves;  // x as float16
    bool needs_bfloats; // x as bfloat16
    int x_pitch;        // values to a row of either
    bool direct;        // the multiplication writes the results itself, so there are no raw sums and no finish_sums
    RawSums raw;        // all but its data
    int64_t pass_rows;  // the rows of x that go through the stages together

    // The working space: the expanded weights, and then for each of a pass's rows its x, its raw sums and a float.
    int64_t expansion_bytes;
    int64_t x_row_bytes; // in one type
    int64_t raw_row_bytes;
    int64_t scratch_bytes;

    bool blas;        // cuBLASLt multiplies, and not matmul_tiled
    bool blas_as_one; // in one call for all the parts
    int tiled_rows;   // of x in a block: 16, 32 or 64
    int chunks_per_split;
};

struct MatmulPlan {
    bool is_fused;
    FusedPlan fused;
    StagedPlan staged;
};

// The shared memory of TILED_WARPS warps: two buffers of x.
static inline size_t tiled_shared_bytes(int rows) { return 2 * (size_t)rows * TILED_PITCH; }

static inline int64_t raw_sum_bytes(const RawSums &raw) { return raw.bfloat ? sizeof(uint16_t) : sizeof(float); }

// The first product that could use cuBLASLt loads it.
struct Product;
MatmulPlan wrt_plan_matmul(wrt_call *call, const Product &product);

// ---- Mixtures of experts ----

constexpr int EXPERT_WARPS = 32;

// For experts_inner or experts_down.
struct TaskPlan {
    int blocks; // for each row
    int run_chunks;
    int input_chunks;
};

struct SortedPlan {
    int64_t pass_rows; // the rows of x that go through the stages together
    // For each kind of expert, the rows in a block of matmul_tiled, and the most such blocks that a pass can fill.
    int block_rows[2];
    int blocks[2];
};

struct ExpertsPlan {
    bool is_fused;
    TaskPlan inner, down;
    int stagger_nanoseconds;
    SortedPlan sorted;
};

struct Mixture;
ExpertsPlan wrt_plan_experts(const wrt_context *context, const Mixture &m);

// Whether a block of route_logits takes several rows and experts.
bool wrt_plan_wide_router(int rows);

// ---- attend_decode ----

constexpr int DECODE_WARPS = 8;
constexpr int DECODE_HEADS = 8;                 // query heads in a block: one for each quad
constexpr int DECODE_ROUND = 16 * DECODE_WARPS; // the positions that a block takes at once

// The kernel cuts each span into splits itself, since only it sees their lengths. A merge costs about as much as two
// rounds, so it makes no split shorter than that.
constexpr int DECODE_SHORTEST_SPLIT = 2 * DECODE_ROUND;

// How many blocks share out the values of a head of this padded size. At 512, a turn's keys alone take half of a
// thread's registers, which leaves room for 128 values and their sums.
constexpr int decode_slices(int dim) { return dim <= 256 ? 1 : dim / 128; }

struct DecodePlan {
    int head_blocks; // that share out the query heads of one key head
    int splits;      // the most for one span
};

DecodePlan wrt_plan_decode(const wrt_context *context, int spans, int heads, int kv_heads, int dim);

// ---- attend_prefill ----

// Whether the kernel has a version for wgmma at this padded head size. At 256, its sums alone take half of a thread's
// registers, so there could not be the two blocks on an SM that make wgmma pay.
constexpr bool prefill_has_wgmma(int dim) { return dim <= 128; }

// Whether to run that version.
bool wrt_plan_wgmma(const wrt_context *context);

// ---- Rows of logits ----

constexpr int STRETCH_EACH = 8; // loads in flight for each thread
constexpr int STRETCH = 32 * STRETCH_EACH;
constexpr int SLICE_WARPS = 16;

// How many blocks share a pass over a row of logits. Each one's part is a slice.
int wrt_plan_slices(int cols);

// ---- Sparse attention ----

constexpr int SPARSE_WARPS = 8;
constexpr int SPARSE_THREADS = 32 * SPARSE_WARPS;

// The stages of a ring of key tiles in shared memory: one of these two.
constexpr int SHALLOW_RING = 2;
constexpr int DEEP_RING = 4;

// score_index takes up to INDEX_HEADS heads of up to INDEX_DIM values.
constexpr int INDEX_HEADS = 64;
constexpr int INDEX_DIM = 128;
constexpr int INDEX_TILE = 16 * SPARSE_WARPS; // keys

// How many stages of the ring the heads of a block's rows fill, on their way to the registers.
WEFT_HOST_DEVICE int query_tiles(int block_rows, int head_groups) {
    return (block_rows * 8 * head_groups - 1) / INDEX_TILE + 1;
}

struct IndexPlan {
    bool plain;      // score_index_plain runs, and the rest is unset
    int head_groups; // of 8 heads: 4 or 8
    int block_rows;  // 1, 2, 4 or 8
    int splits;      // blocks that take turns over the key tiles of the same rows
    int stages;
};

IndexPlan wrt_plan_index(const wrt_context *context, int rows, int heads, int dim, int keys, size_t tile_bytes);

constexpr int SELECT_WARPS = 32;
constexpr int SELECT_THREADS = 32 * SELECT_WARPS;
constexpr int SELECT_EACH = 8; // consecutive scores of one thread
constexpr int SELECT_TILE = SELECT_EACH * SELECT_THREADS;
constexpr int SELECT_MAX_CHUNKS = 32; // select_row gives each a lane

// select_filter's sample holds 16 of the best k on average. Its bar is the 32nd among the two best of each warp, which
// is about the 36th of the sample: too high for about one row of random scores in 10,000 at most.
constexpr int SAMPLED_OF_BEST = 16;
constexpr int BAR_PLACE = 32;
constexpr int SAMPLED_THAT_PASS = 36;

struct SelectPlan {
    int chunks;     // blocks of select_filter for each row; 0 if rows are not filtered
    int chunk_cols; // whole tiles
    int capacity;   // the scores of a chunk that there is room to pass
    int sample_stride;
};

SelectPlan wrt_plan_select(const wrt_context *context, int rows, int cols, int k);

// attend_selected takes keys of up to SELECTED_DIM values, of which up to SELECTED_VALUES are V.
constexpr int SELECTED_DIM = 576;
constexpr int SELECTED_VALUES = 512;
constexpr int SELECTED_TILE = 32;       // keys
constexpr int SELECTED_MAX_SPLITS = 32; // merge_selected gives each a lane

struct SelectedPlan {
    bool plain;      // attend_selected_plain runs, and the rest is unset
    int head_tiles;  // of 16 heads in a block: 1 or 2
    int head_blocks; // that share out the heads of a row
    int splits;      // blocks that share out the selected keys of a head
    int split_keys;
    int merge_splits; // the instantiation of merge_selected: 4, 16 or SELECTED_MAX_SPLITS
};

SelectedPlan wrt_plan_selected(const wrt_context *context, int rows, int heads, int dim, int value_dim, int k);

// The stages of a ring, beside other_bytes of shared memory.
int wrt_plan_ring(const wrt_context *context, size_t tile_bytes, size_t other_bytes);
