// Launches matmul_strands, for a product or for a mixture of experts.
#define WEFT_WEIGHTS_ARE_READ_ONCE
#include "kernels/matmul_strands.cuh"

// Without blocks, weights or inputs, and with one split.
static StrandsParams start_params(StrandsStage stage, const StrandsPlan &plan) {
    StrandsParams p = {};
    p.stage = stage;
    p.rows = 1;
    p.splits = 1;
    p.pairs = plan.pairs;
    p.slots = plan.slots;
    p.slot_bytes = plan.slot_bytes;
    p.early_slabs = plan.early_slabs;
    p.layout = plan.layout;
    p.inputs[SHARED].first_piece = INT32_MAX;
    return p;
}

// Adds the blocks of a result after those that p has.
static void add_blocks(StrandsParams *p, int part, int count, int tiles) {
    StrandBlocks &blocks = p->blocks[part];
    blocks.count = count;
    blocks.tiles_each = tiles / count;
    blocks.tiles_left_over = tiles % count;
    for (int later = part; later < MAX_PARTS; later++) p->blocks[later].end += count;
}

static void set_weight(StrandsParams *p, int index, const wrt_matrix &matrix) {
    StrandWeight &weight = p->weights[index];
    weight.matrix = matrix;
    weight.tile_bytes = (int64_t)matrix.slabs * matrix.slab_bytes;
    weight.expert_bytes = tile_count(matrix) * weight.tile_bytes;
    weight.split_slabs = p->splits > 1 ? p->split_cols / matrix.slab_cols : matrix.slabs;
    weight.split_bytes = weight.split_slabs * (is_row_major(matrix) ? FLOAT_SLAB_ROW_BYTES : matrix.slab_bytes);
    weight.factor = sums_factor(matrix, PIPED);
}

// Adds an input after the one that p may have.
static void add_input(StrandsParams *p, int kind, const float *x, int rows, int cols, wrt_norm norm, bool ranged) {
    StrandInput &input = p->inputs[kind];
    input.at = p->layout.x_at + p->input_rows * p->inputs[0].pitch;
    input.pitch = (int)strand_x_pitch(cols);
    input.x = x;
    input.norm = norm;
    input.rows = rows;
    input.cols = cols;
    input.ranged = ranged;
    input.row_pieces = make_divisor(row_pieces(rows, cols, norm));
    input.first_row = p->input_rows;
    input.first_piece = p->pieces;
    p->input_rows += rows;
    p->pieces += rows * input.row_pieces.value;
}

static void launch_strands(wrt_call *call, const char *name, const StrandsParams &p, const StrandsPlan &plan) {
    dim3 grid(p.blocks[MAX_PARTS - 1].end, p.stage == DENSE ? 1 : p.m.rows);
    launch(call, name, matmul_strands, grid, 32 * STRANDS_BLOCK_WARPS, plan.shared_bytes, p);
}

void wrt_strands_matmul(wrt_call *call, const Product &product, const MatmulPlan &plan) {
    StrandsParams p = start_params(DENSE, plan.strands);
    p.product = product;
    p.rows = product.rows;
    p.splits = plan.staged.splits;
    p.split_cols = plan.staged.chunks_per_split * CHUNK_COLS;
    p.tile_strands = make_divisor(product.gated ? 2 * p.splits : p.splits);
    p.gatings[0] = gating_of(product);
    for (int i = 0; i < product.part_count; i++) set_weight(&p, i, product.parts[i].weight);
    for (int i = 0; i < result_count(product); i++)
        add_blocks(&p, i, plan.strands.blocks[i], tile_count(product.parts[i].weight));
    add_input(&p, 0, product.x, product.rows, product.cols, product.norm, needs_range(plan.staged.needs));
    launch_strands(call, MATMUL_NAME("matmul_strands", product), p, plan.strands);
}

// What the launches of a mixture hand on to each other.
struct StrandsSpace {
    Logits logits;
    Choice *routes;
    float *inner[2];
};

static StrandsParams start_experts(StrandsStage stage, const Mixture &m, const StrandsPlan &plan,
                                   const StrandsSpace &space) {
    StrandsParams p = start_params(stage, plan);
    p.m = m;
    p.active = m.kinds[ROUTED].active;
    p.routes = space.routes;
    return p;
}

static void launch_inner(wrt_call *call, const Mixture &m, const StrandsPlan &plan, const StrandsSpace &space) {
    StrandsParams p = start_experts(INNER, m, plan, space);
    p.logits = space.logits;
    p.tile_strands = make_divisor(2);
    p.shared_tiles = inner_tiles(m.kinds[SHARED]);
    p.expert_tiles = make_divisor(tile_count(m.kinds[ROUTED].up));
    add_blocks(&p, 0, plan.blocks[0], p.shared_tiles + inner_tiles(m.kinds[ROUTED]));
    for (int kind = ROUTED; kind <= SHARED && m.kinds[kind].active; kind++) {
        const FeedForward &f = m.kinds[kind];
        set_weight(&p, 2 * kind, f.up);
        set_weight(&p, 2 * kind + 1, f.gate);
        add_input(&p, kind, m.x, 1, m.cols, f.norm, !decodes_to_bfloat(f.up));
        p.gatings[kind] = f.gating;
        p.inner[kind] = space.inner[kind];
    }
    launch_strands(call, "matmul_strands (gated experts)", p, plan);
}

static void launch_down(wrt_call *call, const Mixture &m, const StrandsPlan &plan, const StrandsSpace &space) {
    StrandsParams p = start_experts(DOWN, m, plan, space);
    p.tile_strands = make_divisor(choice_count(m));
    add_blocks(&p, 0, plan.blocks[0], tile_count(m.kinds[ROUTED].down));
    for (int kind = ROUTED; kind <= SHARED && m.kinds[kind].active; kind++) {
        const FeedForward &f = m.kinds[kind];
        set_weight(&p, 2 * kind, f.down);
        add_input(&p, kind, space.inner[kind], f.active, f.down.cols, wrt_norm{}, !decodes_to_bfloat(f.down));
    }
    launch_strands(call, "matmul_strands (experts)", p, plan);
}

void wrt_strands_experts(wrt_call *call, const Mixture &m, const ExpertsPlan &plan) {
    StrandsSpace space = carve_scratch(call, [&](Carver &carver) {
        StrandsSpace carved;
        carved.logits = take_logits(carver, m, m.rows);
        carved.routes = carver.take<Choice>((int64_t)m.rows * choice_count(m));
        for (int kind = ROUTED; kind <= SHARED; kind++)
            carved.inner[kind] = carver.take<float>((int64_t)m.rows * m.kinds[kind].active * m.kinds[kind].down.cols);
        return carved;
    });
    wrt_launch_router(call, m, space.logits);
    launch_inner(call, m, plan.inner_strands, space);
    launch_down(call, m, plan.down_strands, space);
}
