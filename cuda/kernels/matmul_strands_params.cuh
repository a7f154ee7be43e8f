// The arguments of matmul_strands, its shared memory, and who takes what. matmul.cuh and experts.cuh have further
// terms.
//
// clang-format off
//   strand    the sums of one tile of one weight over one split. Their order is fixed, so one warp takes all of it.
//   partial   a strand's result, in shared memory
//   pair      two warps: a consumer, which multiplies strands, and a producer, which brings it their slabs
//   input     rows that a block converts: those of x or, with experts, those of one kind
//   piece     what one warp of narrow_rows would take of such a row. They are numbered through both inputs.
//   stage     which product a launch is
//
// The tiles of a result go round its blocks, and a block's strands round its pairs. With experts, blockIdx.y is a row,
// which reads its own.
//
//   stage     the tiles                             the strands of one tile
//   DENSE     those of one part                     | weight: split 0, 1, ... | gate: split 0, 1, ... |
//   INNER     | shared | choice 0 | choice 1 ...    | up | gate |
//   DOWN      those of out                          | choice 0 | choice 1 | ... | shared |
//
//   shared memory:   | StrandsShared | measures of pieces | partials | biases of DOWN | converted inputs | rings |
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

// Memory is idle until a block has asked for its first slabs, so the host works out all that it can.
struct StrandWeight {
    wrt_matrix matrix;
    int64_t tile_bytes, expert_bytes;
    int split_bytes, split_slabs;
    float factor; // what its sums lack, apart from their row's inverse
};

struct StrandInput {
    const float *x; // [blockIdx.y][rows][cols]
    wrt_norm norm;
    int rows, cols;
    int first_row, first_piece; // among those of both inputs
    Divisor row_pieces;
    int at, pitch; // in shared memory, in bytes
    bool ranged;   // as when narrow_rows has inverses
};

struct StrandsParams {
    uint64_t *stamp;
    StrandsStage stage;
    int splits;
    Divisor tile_strands;
    int pairs, early_slabs; // as in the plan
    StrandBlocks blocks[MAX_PARTS];
    StrandWeight weights[MAX_PARTS]; // a gate follows its weight; with experts, those of a kind start at 2 * kind
    int slots, slot_bytes;
    StrandsLayout layout;
    int rows; // that a strand multiplies
    int split_cols;
    int input_rows, pieces; // of both inputs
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

struct StrandsShared {
    // The barriers of each pair's ring: for each slot one that is `full`, and then one that is `empty`.
    uint64_t rings[STRAND_MAX_PAIRS][2 * STRAND_MAX_SLOTS];
    // These have one phase each.
    uint64_t measured[MAX_ACTIVE + 1]; // for each row of the inputs: its pieces have had their first pass
    uint64_t converted;                // all pieces are in shared memory
    uint64_t routed;                   // the experts are known
    uint64_t multiplied;               // all partials are stored

    float inverses[MAX_ACTIVE + 1]; // what the sums of each row of the inputs lack
    int experts[MAX_ACTIVE + 1];    // of each choice
    float shares[MAX_ACTIVE + 1];
};

static inline int64_t strand_x_pitch(int cols) { return 2 * CHUNK_COLS * (int64_t)chunks_in(cols) + X_ROW_PADDING; }

static inline int row_pieces(int rows, int cols, wrt_norm norm) {
    return wrt_plan_narrow_threads(rows, chunks_in(cols) * CHUNK_COLS, norm.weight) / 32;
}

WEFT_DEVICE StrandsShared *strands_shared() { return (StrandsShared *)shared_memory(); }
WEFT_DEVICE float2 *piece_measures() { return (float2 *)(strands_shared() + 1); }

// [row][TILE_ROWS]
WEFT_DEVICE float *strand_partial(const StrandsParams &p, int strand) {
    return (float *)(shared_memory() + p.layout.partials_at) + strand * p.rows * TILE_ROWS;
}

// A block's tiles.
struct OwnTiles {
    int part;
    int first, stride, count;
    int strands;
};

WEFT_DEVICE OwnTiles own_tiles(const StrandsParams &p) {
    OwnTiles own = {};
    for (int i = 0; i < MAX_PARTS - 1; i++) own.part += (int)blockIdx.x >= p.blocks[i].end;
    const StrandBlocks &blocks = p.blocks[own.part];
    own.first = blockIdx.x - (blocks.end - blocks.count);
    own.stride = blocks.count;
    own.count = blocks.tiles_each + (own.first < blocks.tiles_left_over);
    own.strands = own.count * p.tile_strands.value;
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

struct Strand {
    int weight, choice;
    const uint8_t *address; // of its first slab; in the first expert until the route is known
    int slabs;
    int x_at; // in shared memory
};

WEFT_DEVICE Strand find_strand(const StrandsParams &p, OwnTiles own, int index) {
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
    strand.weight = own.part + 2 * place.kind + on_gate;
    strand.choice = place.choice;
    const StrandWeight &weight = p.weights[strand.weight];
    strand.address = weight.matrix.data + place.tile * weight.tile_bytes + split * weight.split_bytes;
    strand.slabs = min(weight.split_slabs, weight.matrix.slabs - split * weight.split_slabs);
    strand.x_at = p.inputs[place.kind].at + row * p.inputs[place.kind].pitch + 2 * split * p.split_cols;
    return strand;
}
