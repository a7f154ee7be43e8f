// Every choice of a kernel, a tile or a number of splits, as plain host functions. kernels/plan.cuh declares the plans.
//
// A limit that a kernel was compiled for decides what is possible. Every other threshold here decides only speed: each
// side of it gives a right result, though the order of the additions, and so the last bits, may differ. On a
// batch-invariant device, no choice that changes that order may depend on the number of rows.
#include "kernels/experts_task.cuh"
#include "kernels/matmul_fused_layout.cuh"
#include "kernels/matmul_lines.cuh"
#include "kernels/matmul_strands_params.cuh"

static int64_t clamp(int64_t value, int64_t least, int64_t most) { return wrt_min(wrt_max(value, least), most); }

// ---- The fused matmul ----

// Every block converts all of x. Past these many values, that costs more than the staged way's two further launches.
constexpr int FUSED_MAX_VALUES_OF_ONE_ROW = 1 << 16;
constexpr int FUSED_MAX_VALUES = 1 << 15;

// The shared memory that the partials of larger groups may take. It leaves room for x on the smallest supported card.
constexpr int FUSED_PARTIAL_BYTES = 64 << 10;

// The first set that has the formats of all the parts.
static FormatSet find_format_set(const Product &product) {
    for (int i = 0; i < NO_FORMAT_SET; i++) {
        FormatSet set = (FormatSet)i;
        int held = 0;
        for (int part = 0; part < product.part_count; part++) held += is_in_set(product.parts[part].weight.layout, set);
        if (held == product.part_count) return set;
    }
    return NO_FORMAT_SET;
}

// A block keeps x in one type only, and takes a weight together with its gate.
static bool has_one_type_a_block(const Product &product) {
    return !product.gated || decodes_to_bfloat(product.parts[0].weight) == decodes_to_bfloat(product.parts[1].weight);
}

static bool suits_fused(const Product &product) {
    if (product.rows > FUSED_MAX_ROWS) return false;
    int64_t most_values = product.rows == 1 ? FUSED_MAX_VALUES_OF_ONE_ROW : FUSED_MAX_VALUES;
    if ((int64_t)product.rows * product.cols > most_values) return false;
    if (find_format_set(product) == NO_FORMAT_SET) return false;
    return has_one_type_a_block(product);
}

static int tiles_per_block(const wrt_matrix &weight, int blocks) {
    return (int)wrt_ceil_div(tile_count(weight), blocks);
}

// The part whose blocks have the most bytes to read, among those that could use another block; -1 if none could.
static int busiest_part(const Product &product, const int *blocks) {
    int busiest = -1;
    int64_t most_bytes = 0;
    for (int i = 0; i < result_count(product); i++) {
        const wrt_matrix &weight = product.parts[i].weight;
        int64_t bytes = (int64_t)tiles_per_block(weight, blocks[i]) * weight.slabs * weight.slab_bytes;
        if (blocks[i] < tile_count(weight) && bytes > most_bytes) {
            busiest = i;
            most_bytes = bytes;
        }
    }
    return busiest;
}

// The kernel takes as long as its busiest block. So each part starts with the fewest blocks that it can have, and the
// remaining SMs go one at a time to the busiest.
static void deal_blocks(const Product &product, int sms, int most_tiles, int *blocks) {
    int total = 0;
    for (int i = 0; i < result_count(product); i++) {
        blocks[i] = (int)wrt_ceil_div(tile_count(product.parts[i].weight), most_tiles);
        total += blocks[i];
    }
    // More blocks than SMs run in waves, and a last wave that is nearly empty cannot keep memory busy.
    for (int64_t whole_waves = wrt_round_up(total, sms); total < whole_waves; total++) {
        int busiest = busiest_part(product, blocks);
        if (busiest < 0) break;
        blocks[busiest]++;
    }
    // An SM that does not shorten the busiest block's work is better left to the kernels before and after. But a
    // product that adds to the residual has few tiles, and gains more from the blocks that then end early.
    for (int i = 0; i < result_count(product) && !product.residual; i++) {
        const wrt_matrix &weight = product.parts[i].weight;
        blocks[i] = (int)wrt_ceil_div(tile_count(weight), tiles_per_block(weight, blocks[i]));
    }
}

// The largest group of warps that divides every tile's slabs, and whose partials fit: each warp of a group needs
// bytes_per_warp. Formats of under 8 bits, whose slabs are a chunk wide, gain less from groups than the partials cost.
static int choose_group_shift(const Product &product, int64_t bytes_per_warp) {
    int shift = product.gated ? 4 : 5; // all the warps that are on one weight
    for (int i = 0; i < product.part_count; i++) {
        const wrt_matrix &weight = product.parts[i].weight;
        if (weight.slab_cols == CHUNK_COLS) return 0;
        while (weight.slabs % (1 << shift) != 0) shift--;
    }
    while (shift > 0 && bytes_per_warp << shift > FUSED_PARTIAL_BYTES) shift--;
    return shift;
}

static int64_t most_tiles_in_a_block(const Product &product, const int *blocks) {
    int64_t tiles = 0;
    for (int i = 0; i < result_count(product); i++)
        tiles = wrt_max(tiles, tiles_per_block(product.parts[i].weight, blocks[i]));
    return tiles;
}

static FusedPlan plan_fused(const wrt_context *context, const Product &product) {
    FusedPlan plan = {};
    plan.formats = find_format_set(product);
    deal_blocks(product, context->sms, FUSED_FINISHERS, plan.blocks);
    int64_t tiles = most_tiles_in_a_block(product, plan.blocks);
    if (product.gated) tiles *= 2;
    int64_t partial_bytes = TILE_ROWS * sizeof(float) * product.rows;
    plan.group_shift = choose_group_shift(product, tiles * partial_bytes);
    int64_t partials = (tiles << plan.group_shift) + FUSED_WARPS;
    plan.shared_bytes = fused_layout(product).partials_at + partials * partial_bytes;
    return plan;
}

static bool suits_one_row(const Product &product) {
    for (int i = 0; i < product.part_count; i++)
        if (!has_dot(product.parts[i].weight)) return false;
    if (product.gated && product.parts[0].weight.layout != product.parts[1].weight.layout) return false;
    return product.rows == 1 && chunk_count(product) <= ONE_ROW_MAX_CHUNKS && has_aligned_inputs(product);
}

static FusedPlan plan_one_row(const wrt_context *context, const Product &product) {
    FusedPlan plan = {};
    deal_blocks(product, context->sms, FUSED_WARPS, plan.blocks);
    int64_t partials = (most_tiles_in_a_block(product, plan.blocks) + 1) * FUSED_WARPS;
    int64_t x_bytes = 2 * CHUNK_COLS * (chunk_count(product) + 1);
    plan.shared_bytes = ONE_ROW_X_AT + x_bytes + partials * TILE_ROWS * sizeof(float);
    return plan;
}

// ---- The staged matmul ----

constexpr int TILED_MAX_ROWS = 64; // of x in a block; their sums already take half of a thread's registers

// cuBLASLt takes over above these many rows. Past one block's rows, matmul_tiled reads the weight more than once. But
// writing and reading an expansion costs about as much as 256 rows do in matmul_tiled.
constexpr int BLAS_ROWS_IN_PLACE = TILED_MAX_ROWS;
constexpr int BLAS_ROWS_EXPANDED = 256;

// Up to these many rows, one product of all the parts fills the card so much better than one for each that it pays for
// finish_sums.
constexpr int BLAS_AS_ONE_ROWS = 1024;

// Parts that are expanded one after another, to the same width, make one matrix.
static bool expands_as_one(const Product &product) {
    for (int i = 0; i < product.part_count; i++) {
        const wrt_matrix &weight = product.parts[i].weight;
        if (!needs_expansion(weight) || padded_cols(weight) != padded_cols(product.parts[0].weight)) return false;
    }
    return true;
}

// cuBLASLt adds a residual, but no other part of the ending, and it needs aligned rows.
static bool blas_can_finish(const Product &product) {
    for (int i = 0; i < product.part_count; i++) {
        const Part &part = product.parts[i];
        if (part.bias || part.weight.rows % 8 != 0 || !aligned16(part.out)) return false;
    }
    return !product.gated && product.cap == 0 && aligned16(product.residual);
}

static void plan_blas(const Product &product, StagedPlan *plan) {
    // With float16, x is scaled by a Range, which only finish_sums undoes.
    bool can_finish = !plan->needs[HALVES] && blas_can_finish(product);
    bool better_as_one = product.part_count > 1 && product.rows <= BLAS_AS_ONE_ROWS && expands_as_one(product);
    plan->direct = can_finish && !better_as_one;
    plan->blas_as_one = !plan->direct && expands_as_one(product);
    plan->raw.splits = 1;
    // A gated product has the widest sums of a layer, and bfloat16 halves the bytes to write and read.
    plan->raw.bfloat = !plan->needs[HALVES] && product.gated && product.cap == 0;
}

// A pass has as many rows as the device's limit on working space allows, rounded up to fill its blocks.
static int64_t plan_pass_rows(const wrt_context *context, const Product &product, const StagedPlan &plan) {
    int64_t row_bytes = sizeof(float);
    for (int type = 0; type < OPERAND_TYPES; type++)
        row_bytes += plan.needs[type] * operand_bytes(type) * (int64_t)plan.x_pitch;
    if (!plan.direct) row_bytes += raw_sum_bytes(plan.raw) * plan.raw.pitch * plan.raw.splits;
    int64_t most_rows = wrt_ceil_div(context->limits.pass_bytes, row_bytes);
    return wrt_min(product.rows, wrt_round_up(most_rows, wrt_max(plan.block_rows, TILED_MAX_ROWS)));
}

static void set_splits(const Product &product, int64_t wanted, StagedPlan *plan) {
    plan->chunks_per_split = (int)wrt_ceil_div(chunk_count(product), clamp(wanted, 1, MAX_SPLITS));
    plan->splits = (int)wrt_ceil_div(chunk_count(product), plan->chunks_per_split);
    plan->raw.splits = plan->splits;
}

// The smallest block that holds all the rows wastes the least on padding.
static int fitting_rows(int64_t rows, int most) {
    int block_rows = 16;
    while (block_rows < wrt_min(rows, most)) block_rows *= 2;
    return block_rows;
}

// The two sides of a paired block meet at barriers, so they must run the same loop equally often. Its ending rounds
// otherwise than finish_sums.
static bool can_pair(const wrt_context *context, const Product &product, const StagedPlan &plan) {
    if (context->invariant) return false;
    if (2 * tiled_shared_bytes(plan.block_rows) > context->shared_limit || product.cap != 0) return false;
    if (product.gated) return plan.splits == 1 && product.parts[0].weight.layout == product.parts[1].weight.layout;
    return product.cols == 2 * plan.chunks_per_split * CHUNK_COLS;
}

static void plan_tiled(const wrt_context *context, const Product &product, StagedPlan *plan) {
    plan->block_rows = fitting_rows(product.rows, TILED_MAX_ROWS);
    // An SM holds two blocks, so the columns are split until there are that many.
    int64_t row_blocks = context->invariant ? 1 : wrt_ceil_div(product.rows, plan->block_rows);
    int64_t blocks = 0;
    for (int i = 0; i < product.part_count; i++) blocks += tiled_blocks(product.parts[i].weight) * row_blocks;
    set_splits(product, 2 * context->sms / blocks, plan);
    plan->direct = can_pair(context, product, *plan);
}

// ---- matmul_piped ----

constexpr int BAND_ROWS = 1024;     // whose x stays in L2 beside the weights of one round of jobs
constexpr int PIPED_MAX_ROWS = 256; // their sums take more than half of a consumer's registers

// It needs an H100's shared memory for its rings.
static bool has_piped(const wrt_context *context) {
    return wrt_plan_wgmma(context) && context->shared_limit >= 227 << 10;
}

PipedRings wrt_plan_rings(const wrt_context *context, int rows, int slab_bytes, int blocks) {
    // A grid that has no more blocks than there are SMs takes whole SMs, or else it is placed two to some and none to
    // others.
    int per_sm = blocks > context->sms ? piped_blocks_per_sm(rows) : 1;
    // An SM keeps 1 KB for each block, and has that much more than one may use. The short kernels need a little too.
    constexpr int OF_EACH_BLOCK = 1 << 10, FOR_OTHERS = 4 << 10;
    int room = ((int)context->shared_limit + OF_EACH_BLOCK - FOR_OTHERS) / per_sm - OF_EACH_BLOCK - piped_x_at(rows);
    // One slot of weights is being read, and two or three in flight keep memory busy. x comes from L2, and gets the
    // rest.
    int weight_room = room - (rows == PIPED_MAX_ROWS ? 4 : 3) * piped_x_slot_bytes(rows);
    PipedRings rings = {};
    rings.weight_slot_bytes = PIPED_WARPS * slab_bytes;
    if (slab_bytes > 0) rings.weight_slots = (int)wrt_min(per_sm == 1 ? 4 : 3, weight_room / rings.weight_slot_bytes);
    int weight_bytes = rings.weight_slots * rings.weight_slot_bytes;
    rings.x_slots = (int)wrt_min((room - weight_bytes) / piped_x_slot_bytes(rows), PIPED_MAX_SLOTS);
    rings.weights_at = piped_x_at(rows) + rings.x_slots * piped_x_slot_bytes(rows);
    rings.shared_bytes =
        (int)wrt_max(rings.weights_at + weight_bytes, per_sm == 1 ? context->shared_limit / 2 + OF_EACH_BLOCK : 0);
    return rings;
}

// The ending stores four outputs at a time, and has no cap, nor a residual after a gate. A warpgroup runs one loop for
// a weight and its gate.
static bool piped_can_finish(const Product &product) {
    for (int i = 0; i < result_count(product); i++)
        if (product.parts[i].weight.rows % 4 != 0 || !aligned16(product.parts[i].out)) return false;
    if (product.gated && (product.residual || !multiply_alike(product.parts[0].weight, product.parts[1].weight)))
        return false;
    return product.cap == 0 && aligned16(product.residual);
}

static int64_t piped_weight_blocks(const Product &product) {
    int64_t blocks = 0;
    for (int i = 0; i < product.part_count; i++) blocks += piped_blocks(product.parts[i].weight, false);
    return blocks;
}

static int64_t piped_jobs(const Product &product, const StagedPlan &plan) {
    int64_t weight_blocks = piped_weight_blocks(product);
    if (plan.direct && product.gated) weight_blocks = piped_blocks(product.parts[0].weight, true);
    return weight_blocks * wrt_ceil_div(product.rows, plan.block_rows) * plan.raw.splits;
}

static PipedRelay plan_relay(const wrt_context *context, const Product &product, const StagedPlan &plan) {
    // The blocks of a relay are out of step, so they share x only if L2 can keep all of a band's.
    constexpr int MOST_BAND_VALUES = 6 << 20;
    if (wrt_min(product.rows, BAND_ROWS) * product.cols > MOST_BAND_VALUES) return {};
    if (plan.splits > 1 || plan.pass_rows < product.rows || context->sms > WRT_COUNTERS) return {};

    // A block asks for its head when its producer of weights gets there: a few chunks early, or with row-major weights
    // at once. Its share must outlast a job by so much that the sums are then ready.
    constexpr int LEAD_CHUNKS = 6;
    int64_t jobs = piped_jobs(product, plan);
    int64_t rounds_before = wrt_max(jobs / context->sms - 2, 0);
    int64_t chunks = (jobs - rounds_before * context->sms) * chunk_count(product);
    if (is_row_major(product.parts[0].weight) || chunks / context->sms < chunk_count(product) + LEAD_CHUNKS) return {};
    PipedRelay relay;
    relay.rounds_before = (int)rounds_before;
    relay.chunks_each = (int)(chunks / context->sms);
    relay.chunks_left_over = (int)(chunks % context->sms);
    return relay;
}

// An estimate in nanoseconds, fitted to an H100. Only comparisons of it count.
static int64_t piped_time(const wrt_context *context, const Product &product, const StagedPlan &plan) {
    // A job's chunk is bound by the decoding, until the tensor cores take longer. Its ending is bound by L2.
    int rows = plan.block_rows;
    int64_t chunk = wrt_max(750 + 6 * rows, 19 * rows / 2);
    if (product.parts[0].weight.fp8_products) chunk = 500 + 4 * rows;
    int64_t endings = plan.splits / plan.raw.splits + (plan.direct && product.residual);
    int64_t chunks = plan.raw.splits > 1 ? plan.chunks_per_split : chunk_count(product);
    int64_t jobs = piped_jobs(product, plan);
    int64_t ending = 200 + 20 * rows;
    int64_t job = chunks * chunk + endings * ending;
    int64_t time = wrt_ceil_div(jobs, context->sms) * job;
    if (piped_blocks_per_sm(rows) == 2 && jobs > context->sms && !plan.relay.chunks_each)
        time = time * 9 / 10; // they overlap
    // A card that is full throughout runs at a lower clock, which takes back a part of a relay's gain.
    if (plan.relay.chunks_each) time = (time + 3 * (jobs * job / context->sms + ending)) / 4;
    if (plan.direct) return time;
    // finish_sums is a launch, and moves about a value a picosecond. After a gate it also rules a NarrowedResult out.
    return time + (product.gated ? 4500 : 1500) +
           (int64_t)product.rows * plan.raw.pitch * (plan.raw.splits + 1 + !!product.residual) / 1100;
}

// The splits of a batch-invariant device: those that fill the card when there is one row block.
static int64_t invariant_splits(const wrt_context *context, const Product &product) {
    constexpr int MOST = 4; // many rows pay for each with a trip of their sums to L2
    return wrt_min(context->sms / piped_weight_blocks(product), MOST);
}

// Tries each size of row block with each number of splits. A batch-invariant device can only choose to chain its own.
static void plan_piped(const wrt_context *context, const Product &product, StagedPlan *plan) {
    int64_t best = INT64_MAX;
    StagedPlan tried = *plan;
    int largest = fitting_rows(product.rows, PIPED_MAX_ROWS);
    for (tried.block_rows = largest; tried.block_rows >= wrt_min(largest, 64); tried.block_rows /= 2) {
        for (int apart = 1; apart <= MAX_SPLITS; apart++) {
            set_splits(product, context->invariant ? invariant_splits(context, product) : apart, &tried);
            if (apart == 1) tried.raw.splits = 1;
            tried.direct = tried.raw.splits == 1 && piped_can_finish(product);
            tried.pass_rows = plan_pass_rows(context, product, tried);
            const PipedRelay relays[] = {PipedRelay{}, plan_relay(context, product, tried)};
            for (PipedRelay relay : relays) {
                tried.relay = relay;
                int64_t time = piped_time(context, product, tried);
                if (time < best) *plan = tried;
                best = wrt_min(best, time);
            }
        }
    }
    plan->band_blocks = BAND_ROWS / plan->block_rows;
}

// ---- matmul_strands ----

constexpr int STRANDS_MAX_TILES = 64; // of a product in a block, which bounds its partials

// Every block converts all of its input. Past these many values, the stages are quicker.
constexpr int STRANDS_MAX_VALUES = 1 << 16;

// What a block has to hold.
struct StrandsLoad {
    int64_t strands;
    int rows; // that each multiplies
    bool is_routed, has_biases;
    int64_t pieces, x_bytes;
    int slab_bytes, slot_bytes; // of the largest slab, and of the largest that goes through a ring
    bool unsuited;
};

static void add_weight(StrandsLoad *load, const wrt_matrix &weight) {
    load->slab_bytes = (int)wrt_max(load->slab_bytes, weight.slab_bytes);
    if (!is_row_major(weight)) load->slot_bytes = (int)wrt_max(load->slot_bytes, weight.slab_bytes);
    load->unsuited |= weight.fp8_products; // only wgmma gives their bits
}

// The kernel reads it as aligned float4.
static void add_input(StrandsLoad *load, const float *x, int rows, int cols, wrt_norm norm) {
    load->pieces += (int64_t)rows * row_pieces(rows, cols, norm);
    load->x_bytes += rows * (int64_t)strand_x_pitch(cols);
    load->unsuited |= (int64_t)rows * cols > STRANDS_MAX_VALUES;
    load->unsuited |= cols % 4 != 0 || !aligned16(x) || !aligned16(norm.weight);
}

// Fills in all but the blocks, and returns whether the kernel can take that load.
static bool fit_strands(const wrt_context *context, const StrandsLoad &load, StrandsPlan *plan) {
    int64_t partial_bytes = load.strands * load.rows * TILE_ROWS * (int64_t)sizeof(float);
    if (load.unsuited || (size_t)partial_bytes > context->shared_limit) return false;
    // A few pairs alone cannot keep up with memory, so all get about as many strands.
    plan->pairs = (int)wrt_ceil_div(load.strands, wrt_ceil_div(load.strands, STRAND_MAX_PAIRS));

    StrandsLayout &layout = plan->layout;
    layout.partials_at = (int)(sizeof(StrandsShared) + load.pieces * sizeof(float2));
    layout.biases_at = layout.partials_at + (int)partial_bytes;
    layout.x_at = (int)wrt_round_up(layout.biases_at + (load.has_biases ? partial_bytes : 0), 128);
    layout.rings_at = (int)wrt_round_up(layout.x_at + load.x_bytes, 128);

    // So many weights in flight keep memory busy. With more, the first slabs come late, and above all those of experts,
    // which all blocks ask for at the same moment.
    constexpr int EARLY_BYTES = 40 << 10;
    int bytes_in_flight = (load.is_routed ? 32 : 56) << 10;
    int bytes_of_slots = plan->pairs * load.slab_bytes; // one of each ring
    int64_t room = (int64_t)context->shared_limit - layout.rings_at;
    plan->slots = (int)clamp(wrt_min(bytes_in_flight, room) / bytes_of_slots, 2, STRAND_MAX_SLOTS);
    plan->early_slabs = (int)wrt_max(EARLY_BYTES / bytes_of_slots, 1);
    plan->slot_bytes = load.slot_bytes;
    plan->shared_bytes = layout.rings_at + plan->pairs * plan->slots * plan->slot_bytes;
    return (size_t)plan->shared_bytes <= context->shared_limit;
}

static bool plan_strands(const wrt_context *context, const Product &product, int splits, StrandsPlan *plan) {
    if (product.rows > FUSED_MAX_ROWS || !has_one_type_a_block(product)) return false;
    StrandsLoad load = {};
    load.rows = product.rows;
    add_input(&load, product.x, product.rows, product.cols, product.norm);
    for (int i = 0; i < product.part_count; i++) add_weight(&load, product.parts[i].weight);
    deal_blocks(product, context->sms, STRANDS_MAX_TILES, plan->blocks);
    load.strands = most_tiles_in_a_block(product, plan->blocks) * (product.gated ? 2 * splits : splits);
    return fit_strands(context, load, plan);
}

// ---- The stages ----

// An SM that holds one block alone leaves memory idle while it converts, so many long rows take smaller blocks and
// several segments. But a norm's sum of squares must not depend on the number of rows.
int wrt_plan_narrow_threads(int rows, int cols, bool normed) {
    int most = normed || rows <= 128 ? NARROW_MAX_THREADS : NARROW_MAX_THREADS / 2;
    int64_t segments = wrt_ceil_div(cols, 4 * NARROW_HELD * most);
    return threads_for_row(wrt_ceil_div(cols, segments), 4 * NARROW_HELD, most);
}

// On a few rows matmul_tiled is the quicker, and up to a whole block if the weights need no decoding.
static bool suits_piped(const Product &product, bool is_quantised) {
    if (product.parts[0].weight.fp8_products) return true;
    return product.rows > (is_quantised ? 16 : TILED_MAX_ROWS);
}

// cuBLASLt's order of additions depends on the rows. Where there is matmul_piped, an expansion does not pay.
static Multiplier choose_multiplier(wrt_call *call, const Product &product, int64_t expansion_bytes) {
    const wrt_context *context = call->context;
    bool piped = has_piped(context) && (context->invariant || suits_piped(product, expansion_bytes > 0));
    Multiplier own = piped ? PIPED : TILED;
    if (context->invariant || (piped && expansion_bytes > 0)) return own;
    bool enough_rows = product.rows > (expansion_bytes ? BLAS_ROWS_EXPANDED : BLAS_ROWS_IN_PLACE);
    return enough_rows && expansion_bytes <= context->limits.expansion_bytes && wrt_blas_ready(call) ? BLAS : own;
}

static StagedPlan plan_staged(wrt_call *call, const Product &product) {
    const wrt_context *context = call->context;
    StagedPlan plan = {};
    plan.x_pitch = chunk_count(product) * CHUNK_COLS;
    int64_t expansion_bytes = 0;
    for (int i = 0; i < product.part_count; i++) {
        plan.raw.first_col[i] = plan.raw.pitch;
        plan.raw.pitch += (int)padded_rows(product.parts[i].weight);
        expansion_bytes += expanded_bytes(product.parts[i].weight);
    }
    plan.multiplier = choose_multiplier(call, product, expansion_bytes);
    for (int i = 0; i < product.part_count; i++)
        plan.needs[operands_of(product.parts[i].weight, plan.multiplier)] = true;
    if (plan.multiplier == BLAS) {
        plan.expansion_bytes = expansion_bytes;
        plan_blas(product, &plan);
    }
    if (plan.multiplier == TILED) plan_tiled(context, product, &plan);
    if (plan.multiplier == PIPED) plan_piped(context, product, &plan);
    plan.pass_rows = plan_pass_rows(context, product, plan);
    return plan;
}

MatmulPlan wrt_plan_matmul(wrt_call *call, const Product &product) {
    MatmulPlan plan = {};
    if (!call->context->invariant && suits_one_row(product)) {
        plan.fused = plan_one_row(call->context, product);
        plan.is_one_row = plan.fused.shared_bytes <= call->context->shared_limit;
        if (plan.is_one_row) return plan;
    }
    if (!call->context->invariant && suits_fused(product)) {
        plan.fused = plan_fused(call->context, product);
        plan.is_fused = plan.fused.shared_bytes <= call->context->shared_limit;
    }
    if (!plan.is_fused) plan.staged = plan_staged(call, product);
    if (call->context->invariant && plan.staged.multiplier == PIPED)
        plan.has_strands = plan_strands(call->context, product, plan.staged.splits, &plan.strands);
    return plan;
}

// The result's Range would not be the one that other numbers of rows get, so a batch-invariant device does without.
bool wrt_plan_narrowed_inner(const wrt_context *context, const Product &inner, const MatmulPlan &inner_plan,
                             const Product &down, const MatmulPlan &down_plan) {
    auto is_piped_at_once = [&](const StagedPlan &plan) {
        return plan.multiplier == PIPED && plan.pass_rows == inner.rows;
    };
    if (!is_piped_at_once(inner_plan.staged) || !is_piped_at_once(down_plan.staged)) return false;
    if (context->invariant || !inner_plan.staged.direct) return false;
    return can_narrow_result(inner.parts[0].weight, inner.parts[1].weight, down.parts[0].weight);
}

// ---- Mixtures of experts ----

// The fused kernels read an expert again for each row that has chosen it. Past these many rows, that costs more than
// the sorted way's further launches.
constexpr int EXPERT_MAX_ROWS = 8;

// About the time in which an H100's memory serves a slab to each SM. Several rows' blocks start at different times
// anyway.
constexpr int EXPERT_STAGGER_NANOSECONDS = 90;

static bool suits_fused(const Mixture &m) {
    for (const FeedForward &f : m.kinds)
        if (!has_fused_loop(f.gate.layout) || !has_fused_loop(f.up.layout) || !has_fused_loop(f.down.layout))
            return false;
    return m.rows <= EXPERT_MAX_ROWS;
}

// Deals a row's tiles out to its share of the SMs, in as few waves as a block's warps allow, and then takes the
// shortest runs for which there are warps. The plan has no blocks if not even one tile fits a block.
static TaskPlan plan_tasks(const wrt_context *context, const Mixture &m, int tiles, int input_chunks,
                           int (*tasks_of_tile)(const Mixture &, int)) {
    TaskPlan plan = {};
    int most_tiles = EXPERT_WARPS / tasks_of_tile(m, input_chunks);
    if (most_tiles == 0 || task_shared_bytes(input_chunks) > context->shared_limit) return plan;
    int64_t waves = wrt_ceil_div(wrt_ceil_div(tiles, most_tiles) * m.rows, context->sms);
    plan.blocks = (int)wrt_min(waves * context->sms / m.rows, tiles);
    int tiles_each = (int)wrt_ceil_div(tiles, plan.blocks);
    plan.run_chunks = 1;
    while (tiles_each * tasks_of_tile(m, plan.run_chunks) > EXPERT_WARPS) plan.run_chunks++;
    plan.input_chunks = input_chunks;
    return plan;
}

// Some experts get more pairs than the average. In matmul_piped a second block costs them more than padding does, until
// blocks are so large that the tensor cores are the limit.
static int expert_block_rows(Multiplier multiplier, int64_t pairs, int experts) {
    int64_t average = wrt_ceil_div(pairs, experts);
    if (multiplier == TILED) return fitting_rows(average, TILED_MAX_ROWS);
    if (experts == 1) return fitting_rows(pairs, 128);
    return fitting_rows(average * 3 / 2, average < 1024 ? 128 : PIPED_MAX_ROWS);
}

static SortedPlan plan_sorted(const wrt_context *context, const Mixture &m) {
    int64_t row_bytes = 0;
    for (const FeedForward &f : m.kinds)
        row_bytes += f.active * (2 * narrowed_pitch(f) + 4 * sums_pitch(f) + 4 * (int64_t)f.down.cols);
    SortedPlan plan = {};
    plan.multiplier = has_piped(context) ? PIPED : TILED;
    int64_t passes = wrt_ceil_div(m.rows, wrt_ceil_div(context->limits.pass_bytes, row_bytes));
    plan.pass_rows = wrt_ceil_div(m.rows, passes);
    for (int kind = ROUTED; kind <= SHARED && m.kinds[kind].active; kind++) {
        const FeedForward &f = m.kinds[kind];
        int64_t pairs = plan.pass_rows * f.active;
        plan.block_rows[kind] = expert_block_rows(plan.multiplier, pairs, f.count);
        // The bound allows for no bias, and for no shift.
        bool is_plain =
            !f.gate_bias && !f.up_bias && f.gating.shift == 0 && f.up.layout == f.gate.layout && !f.down.fp8_products;
        plan.narrows_inner[kind] =
            plan.multiplier == PIPED && !context->invariant && is_plain && can_narrow_result(f.up, f.gate, f.down);
        // An expert's first pair starts a block, and so may every block's worth of the other pairs.
        int64_t experts = wrt_min(f.count, pairs);
        plan.blocks[kind] = (int)(experts + (pairs - experts) / plan.block_rows[kind]);
    }
    return plan;
}

// Each row has its share of the SMs.
static bool plan_row_strands(const wrt_context *context, const Mixture &m, int tiles, int tile_strands,
                             StrandsLoad load, StrandsPlan *plan) {
    plan->blocks[0] = (int)clamp(context->sms / m.rows, 1, tiles);
    load.strands = wrt_ceil_div(tiles, plan->blocks[0]) * tile_strands;
    load.rows = 1;
    load.is_routed = true;
    return fit_strands(context, load, plan);
}

static bool plan_expert_strands(const wrt_context *context, const Mixture &m, ExpertsPlan *plan) {
    StrandsLoad inner = {}, down = {};
    int tiles = 0;
    for (int kind = ROUTED; kind <= SHARED && m.kinds[kind].active; kind++) {
        const FeedForward &f = m.kinds[kind];
        tiles += inner_tiles(f);
        add_input(&inner, m.x, 1, m.cols, f.norm);
        add_weight(&inner, f.up);
        add_weight(&inner, f.gate);
        add_input(&down, nullptr, f.active, f.down.cols, wrt_norm{});
        add_weight(&down, f.down);
    }
    down.has_biases = m.kinds[ROUTED].down_bias;
    return plan_row_strands(context, m, tiles, 2, inner, &plan->inner_strands) &&
           plan_row_strands(context, m, tile_count(m.kinds[ROUTED].down), choice_count(m), down, &plan->down_strands);
}

ExpertsPlan wrt_plan_experts(const wrt_context *context, const Mixture &m) {
    ExpertsPlan plan = {};
    if (!context->invariant && suits_fused(m)) {
        const FeedForward &routed = m.kinds[ROUTED];
        const FeedForward &shared = m.kinds[SHARED];
        int x_chunks = (1 + shared.active) * chunks_in(m.cols);
        plan.inner = plan_tasks(context, m, inner_tiles(routed) + inner_tiles(shared), x_chunks, inner_tasks);
        plan.down =
            plan_tasks(context, m, tile_count(routed.down), inner_chunks(routed) + inner_chunks(shared), down_tasks);
        plan.stagger_nanoseconds = m.rows == 1 ? EXPERT_STAGGER_NANOSECONDS : 0;
    }
    plan.is_fused = plan.inner.blocks > 0 && plan.down.blocks > 0;
    if (context->invariant && has_piped(context) && m.rows <= EXPERT_MAX_ROWS)
        plan.has_strands = plan_expert_strands(context, m, &plan);
    if (!plan.is_fused) plan.sorted = plan_sorted(context, m);
    return plan;
}

// A block for each row and expert has the shortest way to its result, but reads the router again for every row.
bool wrt_plan_wide_router(int rows) { return rows > 4; }

// ---- Attention ----

// The positions are split until the card is full. One block folds all the splits of its heads, so their number is
// bounded.
constexpr int DECODE_MAX_SPLITS = 32;

// Each block that is split needs one of the device's counters.
static int64_t blocks_to_fill(const wrt_context *context, int warps) {
    constexpr int FULL_SM = 16; // warps
    return wrt_min(context->sms * FULL_SM / warps, WRT_COUNTERS);
}

DecodePlan wrt_plan_decode(const wrt_context *context, int spans, int heads, int kv_heads, int dim) {
    DecodePlan plan = {};
    plan.head_blocks = (int)wrt_ceil_div(heads / kv_heads, DECODE_HEADS);
    int64_t unsplit_blocks = wrt_max((int64_t)spans * decode_slices(dim) * kv_heads * plan.head_blocks, 1);
    if (context->invariant) {
        // The order of the sums is fixed, and attend_decode needs a block for every split that there may be. Most of
        // those end at once, so two waves of them cost less than append_rows.
        plan.many = unsplit_blocks * DECODE_MAX_SPLITS > 2 * blocks_to_fill(context, WIDE_WARPS);
        plan.turn_warps = NARROW_WARPS;
    } else {
        // attend_decode runs if the card holds all its blocks at once.
        plan.many = unsplit_blocks * WIDE_WARPS > context->sms * decode_warps_per_sm(dim);
        plan.turn_warps = plan.many ? NARROW_WARPS : WIDE_WARPS;
    }
    int64_t to_fill = blocks_to_fill(context, plan.many ? NARROW_WARPS : WIDE_WARPS);
    plan.split_blocks = (int)clamp(to_fill / unsplit_blocks, 1, DECODE_MAX_SPLITS);
    plan.most_splits = context->invariant ? DECODE_MAX_SPLITS : plan.split_blocks;
    if (!plan.many) plan.split_blocks = plan.most_splits;
    return plan;
}

// A warp waits for each of its loads in turn, so few rows get more warps, until the card is full.
int wrt_plan_append(const wrt_context *context, int rows, int dim) {
    constexpr int FULL_SM = 32; // warps
    int warps = append_max_warps(dim);
    while (warps > 4 && (int64_t)rows * warps > context->sms * FULL_SM) warps /= 2;
    return warps;
}

// wgmma is used wherever the library was compiled with it, unless WEFT_CUDA_HOPPER turns it off.
bool wrt_plan_wgmma(const wrt_context *context) { return context->hopper; }

// ---- Sampling ----

// One SM reads too slowly for a whole vocabulary, so a block takes as much as it can have in flight at once. pick_ids
// gives each block's result a lane.
int wrt_plan_slices(int cols) { return (int)wrt_min(wrt_ceil_div(cols, SLICE_WARPS * STRETCH), 32); }

// ---- Sparse attention ----

// The deep ring hides more of memory's latency, but needs the shared memory of an A100 or an H100.
int wrt_plan_ring(const wrt_context *context, size_t tile_bytes, size_t other_bytes) {
    return DEEP_RING * tile_bytes + other_bytes <= context->shared_limit ? DEEP_RING : SHALLOW_RING;
}

// An SM holds one block. Either one wave of blocks fills 7/8 of the card, or there are 8 waves, so that it hardly
// counts how full the last is.
static int64_t index_splits(int64_t sms, int64_t row_blocks) {
    int64_t in_one_wave = sms / row_blocks;
    if (8 * in_one_wave * row_blocks >= 7 * sms) return in_one_wave;
    return wrt_ceil_div(8 * sms, row_blocks);
}

IndexPlan wrt_plan_index(const wrt_context *context, int rows, int heads, int dim, int keys, size_t tile_bytes) {
    IndexPlan plan = {};
    // Keys are copied 8 values at a time.
    plan.plain = heads > INDEX_HEADS || dim > INDEX_DIM || dim % 8 != 0;
    if (plan.plain) return plan;
    plan.head_groups = heads <= 32 ? 4 : 8;
    plan.stages = wrt_plan_ring(context, tile_bytes, 0);
    // The rows of a block share each key that it fetches. So it takes up to one for each warp, if their heads fit the
    // ring.
    plan.block_rows = 1;
    while (plan.block_rows < wrt_min(rows, SPARSE_WARPS) &&
           query_tiles(2 * plan.block_rows, plan.head_groups) <= plan.stages)
        plan.block_rows *= 2;
    int64_t splits = index_splits(context->sms, wrt_ceil_div(rows, plan.block_rows));
    plan.splits = (int)wrt_min(splits, wrt_ceil_div(keys, INDEX_TILE));
    return plan;
}

// A denser sample would cost more than it saves, since select_row takes as long over a tile however full it is.
constexpr int LEAST_SAMPLE_STRIDE = 128;

SelectPlan wrt_plan_select(const wrt_context *context, int rows, int cols, int k) {
    SelectPlan plan = {};
    plan.sample_stride = (int)wrt_max(LEAST_SAMPLE_STRIDE, wrt_ceil_div(k, SAMPLED_OF_BEST));
    int64_t tiles = wrt_ceil_div(cols, SELECT_TILE);
    int64_t expected_to_pass = (int64_t)SAMPLED_THAT_PASS * plan.sample_stride;
    // The filter cannot help a row of one tile, or one that would all pass.
    if (tiles == 1 || cols <= expected_to_pass) return plan;
    int64_t wanted_chunks = clamp(context->sms / rows, 1, SELECT_MAX_CHUNKS);
    plan.chunk_cols = (int)wrt_ceil_div(tiles, wanted_chunks) * SELECT_TILE;
    plan.chunks = (int)wrt_ceil_div(cols, plan.chunk_cols);
    // The best scores may all lie in one chunk, so each has room for twice what the whole row is expected to pass.
    plan.capacity = (int)wrt_min(plan.chunk_cols, wrt_round_up(2 * expected_to_pass, SELECT_EACH));
    return plan;
}

// With fewer keys than this, a split costs more to write and merge than it saves.
constexpr int SELECTED_SHORTEST_SPLIT = 4 * SELECTED_TILE;

SelectedPlan wrt_plan_selected(const wrt_context *context, int rows, int heads, int dim, int value_dim, int k) {
    SelectedPlan plan = {};
    // Keys are copied 8 values at a time, and an mma gives 8 values of V.
    plan.plain = dim > SELECTED_DIM || value_dim > SELECTED_VALUES || dim % 8 != 0 || value_dim % 8 != 0;
    if (plan.plain) return plan;

    // Blocks of 32 heads halve the keys that pass through L2, but are worth it only if they can fill the card.
    int64_t wide_blocks = rows * wrt_ceil_div(heads, 32) * wrt_ceil_div(k, SELECTED_SHORTEST_SPLIT);
    plan.head_tiles = heads > 16 && wide_blocks >= context->sms ? 2 : 1;
    plan.head_blocks = (int)wrt_ceil_div(heads, 16 * plan.head_tiles);

    // An SM holds one block, so the keys are split until each has one.
    int64_t wanted_splits = clamp(context->sms / ((int64_t)rows * plan.head_blocks), 1, SELECTED_MAX_SPLITS);
    int64_t keys_each = wrt_round_up(wrt_ceil_div(k, wanted_splits), SELECTED_TILE);
    plan.split_keys = (int)wrt_max(SELECTED_SHORTEST_SPLIT, keys_each);
    plan.splits = (int)wrt_ceil_div(k, plan.split_keys);

    // The merge holds every split in registers, so the smallest version that is enough is the quickest.
    plan.merge_splits = SELECTED_MAX_SPLITS;
    if (plan.splits <= 16) plan.merge_splits = 16;
    if (plan.splits <= 4) plan.merge_splits = 4;
    return plan;
}
