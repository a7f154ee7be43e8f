// Runs a mixture of experts for many rows, as experts_sorted.cuh lays out. To bound the working space, the rows go in
// passes.
#include "kernels/experts_sorted.cuh"
#include "kernels/matmul_narrow.cuh"
#include "kernels/matmul_tiled.cuh"

// Where the stages of one kind of expert leave their results.
struct KindSpace {
    uint16_t *narrowed; // [place][pitch]: x, and later the inner values
    float *inverses;    // [place]
    float *sums;        // [place][pitch]: of the gate and up products, and later of the down product
    float *inner;       // [pair][width]
    // Both are null for the shared expert.
    int32_t *places;
    int32_t *block_experts;
    int block_rows, blocks; // of matmul_tiled
};

struct SortedSpace {
    Logits logits;
    Choice *routes;
    KindSpace kinds[2];
};

// Lays the working space of a pass out from carver's start.
static SortedSpace divide_scratch(Carver &carver, const Mixture &m, const SortedPlan &plan) {
    SortedSpace space = {};
    space.logits = take_logits(carver, m, plan.pass_rows);
    space.routes = carver.take<Choice>(plan.pass_rows * choice_count(m));
    for (int kind = ROUTED; kind <= SHARED && m.kinds[kind].active; kind++) {
        const FeedForward &f = m.kinds[kind];
        KindSpace &own = space.kinds[kind];
        own.block_rows = plan.block_rows[kind];
        own.blocks = plan.blocks[kind];
        int64_t pairs = plan.pass_rows * f.active;
        int64_t places = (int64_t)own.blocks * own.block_rows;
        own.narrowed = carver.take<uint16_t>(places * narrowed_pitch(f));
        own.inverses = carver.take<float>(places);
        own.sums = carver.take<float>(places * sums_pitch(f));
        own.inner = carver.take<float>(pairs * f.down.cols);
        if (kind == SHARED) continue;
        own.places = carver.take<int32_t>(pairs);
        own.block_experts = carver.take<int32_t>(own.blocks);
    }
    return space;
}

static void sort_pairs(wrt_call *call, const Mixture &m, const SortedSpace &space) {
    wrt_launch_router(call, m, space.logits);
    RoutesParams routes = {};
    routes.m = m;
    routes.logits = space.logits;
    routes.routes = space.routes;
    launch(call, "choose_routes", choose_routes, dim3(m.rows), 32, MAX_ACTIVE * sizeof(int), routes);

    const KindSpace &routed = space.kinds[ROUTED];
    PlacesParams places = {};
    places.routes = space.routes;
    places.active = m.kinds[ROUTED].active;
    places.pairs = m.rows * places.active;
    places.choices = choice_count(m);
    places.block_rows = routed.block_rows;
    places.blocks = routed.blocks;
    places.places = routed.places;
    places.block_experts = routed.block_experts;
    launch(call, "place_pairs", place_pairs, dim3(1), MAX_EXPERTS, sizeof(PlacesShared), places);
}

// Multiplies each pair's input by its expert's matrix of one or two stacks. `input` has its x and norm, and
// `pairs` says how many rows x has, and for how many pairs each serves.
static PairSums multiply_pairs(wrt_call *call, const KindSpace &space, dim3 pairs, NarrowParams input,
                               const wrt_matrix *stacks, int stack_count) {
    input.cols = stacks[0].cols;
    input.pitch = chunks_in(input.cols) * CHUNK_COLS;
    input.places = space.places;
    if (decodes_to_bfloat(stacks[0])) {
        input.bfloats = space.narrowed;
    } else {
        input.halves = space.narrowed;
        input.inverses = space.inverses;
    }
    wrt_launch_narrow(call, input, pairs);

    TiledParams p = {};
    p.product.rows = space.places ? space.blocks * space.block_rows : (int)pairs.x;
    p.x_halves = input.halves;
    p.x_bfloats = input.bfloats;
    p.x_pitch = input.pitch;
    p.row_blocks = (int)wrt_ceil_div(p.product.rows, space.block_rows);
    p.chunks_per_split = chunks_in(input.cols);
    p.raw.data = space.sums;
    p.experts = space.block_experts;
    dim3 grid(0);
    for (int i = 0; i < stack_count; i++) {
        p.product.parts[i].weight = stacks[i];
        p.weight_blocks[i] = tiled_blocks(stacks[i]);
        p.raw.first_col[i] = p.raw.pitch;
        p.raw.pitch += (int)padded_rows(stacks[i]);
        grid.x += p.weight_blocks[i] * p.row_blocks;
    }
    wrt_launch_tiled(call, "matmul_tiled (experts)", p, space.block_rows, grid, 1);

    PairSums result = {};
    result.sums = space.sums;
    result.pitch = p.raw.pitch;
    result.inverses = input.inverses;
    result.places = space.places;
    return result;
}

// Takes the pairs of one kind through their experts.
static PairSums run_kind(wrt_call *call, const Mixture &m, const SortedSpace &space, int kind) {
    const FeedForward &f = m.kinds[kind];
    const KindSpace &own = space.kinds[kind];
    int pairs = m.rows * f.active;
    NarrowParams x = {};
    x.x = m.x;
    x.norm = f.norm;
    const wrt_matrix gate_and_up[] = {f.gate, f.up};

    ActivateParams p = {};
    p.f = f;
    p.routes = space.routes + (kind == SHARED ? m.kinds[ROUTED].active : 0);
    p.choices = choice_count(m);
    p.from = multiply_pairs(call, own, dim3(m.rows, f.active), x, gate_and_up, 2);
    p.inner = own.inner;
    launch(call, "activate_pairs", activate_pairs, dim3(pairs), PAIR_THREADS, 0, p);

    NarrowParams inner = {};
    inner.x = own.inner;
    return multiply_pairs(call, own, dim3(pairs), inner, &f.down, 1);
}

// The same mixture for only some rows of x.
static Mixture slice_rows(Mixture m, int64_t first, int64_t rows) {
    int64_t skipped = first * m.cols;
    m.rows = (int)rows;
    m.x += skipped;
    m.out += skipped;
    if (m.residual) m.residual += skipped;
    if (m.shared_out) m.shared_out += skipped;
    return m;
}

void wrt_sorted_experts(wrt_call *call, const Mixture &m, const SortedPlan &plan) {
    SortedSpace space = carve_scratch(call, [&](Carver &carver) { return divide_scratch(carver, m, plan); });
    for (int64_t first = 0; wrt_ok(call) && first < m.rows; first += plan.pass_rows) {
        AddPairsParams p = {};
        p.m = slice_rows(m, first, wrt_min(plan.pass_rows, m.rows - first));
        p.routes = space.routes;
        sort_pairs(call, p.m, space);
        for (int kind = ROUTED; kind <= SHARED && m.kinds[kind].active; kind++)
            p.from[kind] = run_kind(call, p.m, space, kind);
        constexpr int MOST_BLOCKS_OF_A_ROW = 8;
        dim3 grid(p.m.rows, (unsigned)wrt_min(wrt_ceil_div(m.cols, PAIR_THREADS), MOST_BLOCKS_OF_A_ROW));
        launch(call, "add_pairs", add_pairs, grid, PAIR_THREADS, 0, p);
    }
}
