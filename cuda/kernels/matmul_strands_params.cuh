// The arguments of matmul_strands, its shared memory, and who takes what. matmul.cuh and experts.cuh have further
// terms.
//
// clang-format off
//   strand    the sums of one tile of one weight over one split. Their order is fixed, so one warp takes all of it.
//   partial   a strand's result, in shared memory
//   pair      two warps: a consumer, which multiplies, and a producer, which brings it the slabs
//   round     one strand for each pair
//   input     rows that a block converts: those of x or, with experts, those of one kind
//   stage     which product a launch is
//
// The tiles of a result go round its blocks. With experts, blockIdx.y is a row, which reads its own.
//
//   stage     the tiles                             the strands of one tile
//   DENSE     those of one part                     | weight: split 0, 1, ... | gate: split 0, 1, ... |
//   INNER     | shared | choice 0 | choice 1 ...    | up | gate |
//   DOWN      those of out                          | choice 0 | choice 1 | ... | shared |
//
//   shared memory:   | StrandsShared | strands | partials | biases of DOWN | inputs, as 16-bit floats | rings |
// clang-format on
#pragma once

#include "divisor.cuh"
#include "experts.cuh"

enum StrandsStage { DENSE, INNER, DOWN };

// The blocks of one result.
struct StrandBlocks {
    int end, count;
    int tiles_each, tiles_left_over; // the first blocks take one each of those
};

// Its rows are converted in turns of all the block's warps, and none is cut by the end of a turn.
struct StrandInput {
    const float *x; // [blockIdx.y][rows][cols]
    wrt_norm norm;
    int rows, cols;
    int first_row;  // among those of both inputs
    int first_warp; // likewise, counted through the turns
    Divisor warps;  // of a row: those that narrow_rows would have
    int turn_rows;
    int at, pitch; // in shared memory, in bytes
    bool ranged;   // as when narrow_rows has inverses
};

struct StrandsParams {
    uint64_t *stamp;
    StrandsStage stage;
    int rows; // that a strand multiplies
    int splits, split_cols;
    Divisor tile_strands;
    int pairs, slots, slot_bytes, early_slots; // as in the plan
    StrandsLayout layout;
    StrandBlocks blocks[MAX_PARTS];
    wrt_matrix weights[MAX_PARTS]; // a gate follows its weight; with experts, those of a kind start at 2 * kind
    float factors[MAX_PARTS];      // what the sums of each lack, apart from their row's inverse
    int turns;
    StrandInput inputs[2];
    Gating gatings[2]; // for each input

    // For experts.
    int active, shared_tiles;
    Divisor expert_tiles; // of a routed one's inner values
    Logits logits;
    Choice *routes;  // [row][choice]
    float *inner[2]; // for each kind, [row][choice][its width]
    union {
        Product product;
        Mixture m;
    };
};

struct alignas(16) Strand {
    const uint8_t *address; // of its first slab; in the first expert until the route is known
    int x_at;
    int16_t slabs;
    int8_t weight, choice;
};

struct StrandsShared {
    uint64_t full[STRAND_MAX_PAIRS][STRAND_MAX_SLOTS];
    uint64_t empty[STRAND_MAX_PAIRS][STRAND_MAX_SLOTS];
    float2 measures[2][STRANDS_BLOCK_WARPS]; // of each warp, in even and in odd turns
    float inverses[MAX_ACTIVE + 1];          // what the sums of each row of the inputs lack
    int experts[MAX_ACTIVE + 1];             // of each choice
    float shares[MAX_ACTIVE + 1];
};

constexpr int STRANDS_AT = (sizeof(StrandsShared) + 15) / 16 * 16;

static inline int64_t strand_x_pitch(int cols) { return 2 * CHUNK_COLS * (int64_t)chunks_in(cols) + X_ROW_PADDING; }

WEFT_DEVICE StrandsShared *strands_shared() { return (StrandsShared *)shared_memory(); }
WEFT_DEVICE Strand *block_strands() { return (Strand *)(shared_memory() + STRANDS_AT); }

// [row][TILE_ROWS]
WEFT_DEVICE float *strand_partial(const StrandsParams &p, int strand) {
    return (float *)(shared_memory() + p.layout.partials_at) + strand * p.rows * TILE_ROWS;
}

// A block's tiles.
struct OwnTiles {
    int part;
    int first, stride, count;
};

WEFT_DEVICE OwnTiles own_tiles(const StrandsParams &p) {
    OwnTiles own = {};
    for (int i = 0; i < MAX_PARTS - 1; i++) own.part += (int)blockIdx.x >= p.blocks[i].end;
    const StrandBlocks &blocks = p.blocks[own.part];
    own.first = blockIdx.x - (blocks.end - blocks.count);
    own.stride = blocks.count;
    own.count = blocks.tiles_each + (own.first < blocks.tiles_left_over);
    return own;
}

// Where one of them lies. In DOWN, the kind and the choice are those of its first strand.
struct TilePlace {
    int kind, choice;
    int tile; // of the weight, or of one expert's
};

WEFT_DEVICE TilePlace tile_place(const StrandsParams &p, OwnTiles own, int i) {
    TilePlace place = {};
    place.tile = own.first + i * own.stride;
    if (p.stage != INNER) return place;
    int among_routed = place.tile - p.shared_tiles;
    place.kind = among_routed < 0 ? SHARED : ROUTED;
    place.choice = among_routed < 0 ? p.active : divide(among_routed, p.expert_tiles);
    if (among_routed >= 0) place.tile = among_routed - place.choice * p.expert_tiles.value;
    return place;
}

WEFT_DEVICE Strand describe_strand(const StrandsParams &p, OwnTiles own, int index) {
    int tile_in_block = divide(index, p.tile_strands);
    int in_tile = index - tile_in_block * p.tile_strands.value;
    TilePlace place = tile_place(p, own, tile_in_block);
    int on_gate = 0, split = 0, row = 0;
    if (p.stage == DOWN) {
        place.choice = in_tile;
        place.kind = in_tile < p.active ? ROUTED : SHARED;
        row = in_tile < p.active ? in_tile : 0;
    } else {
        on_gate = in_tile >= p.splits;
        split = in_tile - on_gate * p.splits;
    }
    Strand strand;
    strand.weight = (int8_t)(own.part + 2 * place.kind + on_gate);
    strand.choice = (int8_t)place.choice;
    const wrt_matrix &weight = p.weights[strand.weight];
    int split_slabs = p.split_cols >> (__ffs(weight.slab_cols) - 1);
    strand.address = slab_address(weight, place.tile, split * split_slabs);
    strand.slabs = (int16_t)min(split_slabs, weight.slabs - split * split_slabs);
    strand.x_at = p.inputs[place.kind].at + row * p.inputs[place.kind].pitch + 2 * split * p.split_cols;
    return strand;
}
