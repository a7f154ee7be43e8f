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

// ---- matmul_one_row, which has as many warps. Of a FusedPlan it needs only the blocks and the shared memory. ----

constexpr int ONE_ROW_MAX_CHUNKS = 255;

// Its shared memory: a float for each thread; two for each chunk; x; and a partial for each warp and tile. There is
// room for one chunk and one tile more than the block has.
constexpr int ONE_ROW_INVERSES_AT = 4 * 32 * FUSED_WARPS;
constexpr int ONE_ROW_SQUARES_AT = ONE_ROW_INVERSES_AT + 4 * (ONE_ROW_MAX_CHUNKS + 1);
constexpr int ONE_ROW_X_AT = ONE_ROW_SQUARES_AT + 4 * (ONE_ROW_MAX_CHUNKS + 1);

// ---- matmul_tiled ----

constexpr int TILED_WARPS = 8;
constexpr int TILED_THREADS = 32 * TILED_WARPS;
constexpr int TILED_PITCH = 2 * CHUNK_COLS + X_ROW_PADDING; // bytes to a row of x in shared memory

// The shared memory of TILED_WARPS warps: two buffers of x.
static inline size_t tiled_shared_bytes(int rows) { return 2 * (size_t)rows * TILED_PITCH; }

// ---- matmul_piped. Its `rows`, of x in a row block, are a power of two from 16 to 256. ----

constexpr int WARPGROUP_THREADS = 128;
constexpr int PIPED_WARPS = 8; // that multiply
constexpr int PIPED_CONSUMERS = 32 * PIPED_WARPS;
constexpr int PIPED_THREADS = 3 * WARPGROUP_THREADS;
constexpr int PIPED_MAX_SLOTS = 6;
constexpr int PIPED_HANDOVER_AT = 192, PIPED_PIECES_AT = 256; // in shared memory
constexpr int PIPED_PIECE_PITCH = 64 + 4; // floats; the padding puts a warp's stores in different banks
constexpr int LINE_BYTES = 128;

WEFT_HOST_DEVICE int piped_block_tiles(bool gated) { return gated ? PIPED_WARPS / 2 : PIPED_WARPS; }

// With few rows an SM holds two blocks, so that one works during the other's ending.
WEFT_HOST_DEVICE constexpr int piped_blocks_per_sm(int rows) { return rows <= 32 ? 2 : 1; }

// With so many rows a launch may have a second product, which has neither a relay nor chained splits.
constexpr int PIPED_BESIDE_ROWS = 16;

// The registers that a thread starts with. Up to 128 rows, that leaves an SM enough for a block of the short kernels
// before and after, so dependent launch works.
WEFT_HOST_DEVICE constexpr int piped_registers(int rows) {
    if (piped_blocks_per_sm(rows) == 2) return 80;
    return rows <= 128 ? 128 : 168;
}

WEFT_HOST_DEVICE constexpr int piped_slot_lines(int rows) { return rows == 256 ? 1 : 2; }
WEFT_HOST_DEVICE constexpr int piped_x_slot_bytes(int rows) { return piped_slot_lines(rows) * rows * LINE_BYTES; }

// A warpgroup's piece is followed by two factors for each row of the job.
WEFT_HOST_DEVICE constexpr int piped_piece_rows(int rows) { return rows <= 32 ? 16 : 32; }
WEFT_HOST_DEVICE constexpr int piped_piece_floats(int rows) {
    return piped_piece_rows(rows) * PIPED_PIECE_PITCH + 2 * rows;
}

// The swizzle of x repeats every 1,024 bytes.
WEFT_HOST_DEVICE constexpr int piped_x_at(int rows) {
    return (PIPED_PIECES_AT + 2 * piped_piece_floats(rows) * 4 + 1023) / 1024 * 1024;
}

static inline int piped_resident_blocks(const wrt_context *context, int rows) {
    return context->sms * piped_blocks_per_sm(rows);
}

// How matmul_piped_legs.cuh shares the last jobs out. With no chunks_each there is no relay. With one, there is a block
// for each SM.
struct PipedRelay {
    int rounds_before;
    int chunks_each;
    int chunks_left_over; // so many of the first blocks have one more
};

struct PipedRings {
    int x_slots, weight_slots;
    int weight_slot_bytes, weights_at;
    int shared_bytes;
};

// slab_bytes is the largest of the weights that go through the ring, or 0.
PipedRings wrt_plan_rings(const wrt_context *context, int rows, int slab_bytes, int blocks);

// ---- matmul_strands ----

constexpr int STRAND_MAX_PAIRS = 16; // of warps
constexpr int STRANDS_BLOCK_WARPS = 2 * STRAND_MAX_PAIRS;
constexpr int STRAND_MAX_SLOTS = 8;

// Where things lie in its shared memory, in bytes.
struct StrandsLayout {
    int partials_at, biases_at, x_at, rings_at;
};

struct StrandsPlan {
    int blocks[MAX_PARTS]; // for each part that has a result; with experts, the first is those of each row
    int pairs;             // that have strands
    int slots, slot_bytes; // of each one's ring
    int early_slabs;       // that each asks L2 for at once
    StrandsLayout layout;
    int shared_bytes;
};

// ---- The staged matmul: narrow_rows, then a multiplier, then finish_sums ----

enum Multiplier { TILED, PIPED, BLAS }; // matmul_tiled, matmul_piped or cuBLASLt

constexpr int MAX_SPLITS = 8;

constexpr int NARROW_MAX_THREADS = 1024;
constexpr int NARROW_HELD = 4; // the float4 of a row that a thread holds at once

int wrt_plan_narrow_threads(int rows, int cols, bool normed, bool is_half = false);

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
    Multiplier multiplier;
    bool needs[OPERAND_TYPES]; // x in that type
    int x_pitch;               // values to a row of any
    bool direct;       // the multiplication writes the results itself, so there are no raw sums and no finish_sums
    RawSums raw;       // all but its data
    int64_t pass_rows; // the rows of x that go through the stages together

    // For cuBLASLt.
    int64_t expansion_bytes;
    bool blas_as_one; // one call takes all the parts

    // For the kernels.
    int block_rows; // of x
    int splits;     // as many as raw has, unless they are chained: matmul_piped then adds them up itself
    int chunks_per_split;
    int band_blocks;
    PipedRelay relay;
};

struct MatmulPlan {
    bool is_one_row;
    bool is_fused;
    FusedPlan fused;
    StagedPlan staged;
    bool has_strands; // matmul_strands stands in for the stages, with their splits
    StrandsPlan strands;
};

static inline int64_t raw_sum_bytes(const RawSums &raw) { return raw.bfloat ? sizeof(uint16_t) : sizeof(float); }

// The first product that could use cuBLASLt loads it.
struct Product;
MatmulPlan wrt_plan_matmul(wrt_call *call, const Product &product);

// Whether a feed-forward layer's gated product leaves a NarrowedResult for its down product.
bool wrt_plan_narrowed_inner(const wrt_context *context, const Product &inner, const MatmulPlan &inner_plan,
                             const Product &down, const MatmulPlan &down_plan);

// ---- Mixtures of experts ----

constexpr int EXPERT_WARPS = 32;

// For experts_inner or experts_down.
struct TaskPlan {
    int blocks; // for each row
    int run_chunks;
    int input_chunks;
};

// place_and_narrow has a bit for each row, and each of its threads reads so many pairs' experts.
constexpr int FEW_PLACES_ROWS = 32;
constexpr int FEW_PLACES_EACH = 2;

struct SortedPlan {
    int64_t pass_rows; // the rows of x that go through the stages together
    Multiplier multiplier;
    // For each kind of expert, the rows in a block of the multiplier, and the most such blocks that a pass can fill.
    int block_rows[2];
    int blocks[2];
    bool narrows_inner[2]; // its gated product leaves a NarrowedResult
    bool few_places;       // place_and_narrow runs
    bool side_by_side;     // each launch of matmul_piped takes both kinds
};

struct ExpertsPlan {
    bool is_fused;
    TaskPlan inner, down;
    int stagger_nanoseconds;
    SortedPlan sorted;
    bool has_strands; // matmul_strands stands in for the sorted way
    StrandsPlan inner_strands, down_strands;
};

struct Mixture;
ExpertsPlan wrt_plan_experts(const wrt_context *context, const Mixture &m);

// How many logits a block of route_logits takes. Their bits are the same.
enum RouterBlock { SINGLE_LOGITS, FEW_LOGITS, MANY_LOGITS };

RouterBlock wrt_plan_router(int rows);

// ---- attend_decode and attend_many ----

// The warps of a block, in the first and in the second.
constexpr int WIDE_WARPS = 8;
constexpr int NARROW_WARPS = 4;

constexpr int DECODE_HEADS = 8; // query heads in a block: one for each quad

// The kernel cuts each span into splits itself, since only it sees their lengths. A merge costs about as much as two
// rounds of a wide block, so it makes no split shorter than that.
constexpr int DECODE_SHORTEST_SPLIT = 2 * 16 * WIDE_WARPS;

// As many as there are registers for, at this padded head size.
constexpr int decode_warps_per_sm(int dim) { return dim <= 128 ? 16 : 8; }

// How many blocks share out the values of a head of this padded size. At 512, a turn's keys alone take half of a
// thread's registers, which leaves room for 128 values and their sums.
constexpr int decode_slices(int dim) { return dim <= 256 ? 1 : dim / 128; }

struct DecodePlan {
    bool many;        // attend_many runs
    int turn_warps;   // of a block, that take turns over the positions
    int head_blocks;  // that share out the query heads of one key head
    int most_splits;  // of one span
    int split_blocks; // that share out a span's splits
};

DecodePlan wrt_plan_decode(const wrt_context *context, int spans, int heads, int kv_heads, int dim);

// ---- append_rows and attend_prefill ----

// The most warps that there are registers for.
constexpr int append_max_warps(int dim) { return dim <= 256 ? 16 : 8; }

// The warps that share out the heads of one of so many rows.
int wrt_plan_append(const wrt_context *context, int rows, int dim);

// Whether attend_prefill has a version for wgmma at this padded head size. At 256, its sums alone take half of a
// thread's registers, so there could not be the two blocks on an SM that make wgmma pay.
constexpr bool prefill_has_wgmma(int dim) { return dim <= 128; }

// Whether to run that version.
bool wrt_plan_wgmma(const wrt_context *context);

// ---- Encoders ----

struct EncoderProductPlan {
    bool in_turns; // multiply_in_turns runs, and not multiply_planes
    int blocks;
};

// turns_bytes is the shared memory that multiply_in_turns needs.
EncoderProductPlan wrt_plan_encoder_product(const wrt_context *context, int jobs, size_t turns_bytes);

// The versions of attend_texts pad a head to this many values, or to WEFT_MAX_ENCODER_HEAD_DIM.
constexpr int SMALL_TEXT_HEAD = 64;

struct TextsPlan {
    bool small_heads; // they are padded to SMALL_TEXT_HEAD
    bool whole;       // they are copied 8 values at a time
    bool wgmma;       // if they are whole
};

TextsPlan wrt_plan_texts(const wrt_context *context, int head_dim);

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
