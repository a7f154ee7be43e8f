// Runs a mixture of experts for many rows, as experts_sorted.cuh lays out. To bound the working space, the rows go in
// passes.
#include "kernels/experts_few_places.cuh"
#include "kernels/matmul_piped_jobs.cuh"
#include "kernels/matmul_tiled.cuh"

// Where the stages of one kind of expert leave their results.
struct KindSpace {
    uint8_t *narrowed;             // a row for each place: x, and later the inner values
    float *inverses;               // [place]
    float *sums;                   // [place][pitch]: of the up and gate products, and later of the down product
    float *inner;                  // [place][inner_pitch]
    NarrowedResult narrowed_inner; // unless it has no values, it lies in place of that
    // These three are null for the shared expert.
    int32_t *places;
    ExpertBlock *expert_blocks;
    int32_t *used_blocks;
    Multiplier multiplier;
    int block_rows, blocks;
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
        own.multiplier = plan.multiplier;
        own.block_rows = plan.block_rows[kind];
        own.blocks = plan.blocks[kind];
        int64_t places = (int64_t)own.blocks * own.block_rows;
        own.narrowed = (uint8_t *)carver.take<uint16_t>(places * narrowed_pitch(f));
        own.inverses = carver.take<float>(places);
        own.sums = carver.take<float>(places * sums_pitch(f));
        own.inner = carver.take<float>(places * inner_pitch(f));
        float *inner_inverses = carver.take<float>(places);
        if (plan.narrows_inner[kind])
            own.narrowed_inner = narrowed_result(f.up, f.gate, (uint8_t *)own.inner, own.block_rows, inner_inverses);
        if (kind == SHARED) continue;
        own.places = carver.take<int32_t>(plan.pass_rows * f.active);
        own.used_blocks = carver.take<int32_t>(1);
        own.expert_blocks = carver.take<ExpertBlock>(own.blocks);
    }
    return space;
}

// Sorts the routed pairs, and narrows x into their places.
static void sort_pairs(wrt_call *call, const Mixture &m, const SortedPlan &plan, const SortedSpace &space,
                       const NarrowParams &x) {
    wrt_launch_router(call, m, space.logits);
    const KindSpace &routed = space.kinds[ROUTED];
    SortParams p = {};
    p.m = m;
    p.logits = space.logits;
    p.routes = space.routes;
    p.block_rows = routed.block_rows;
    p.blocks = routed.blocks;
    p.places = routed.places;
    p.expert_blocks = routed.expert_blocks;
    p.used_blocks = routed.used_blocks;
    launch(call, "choose_routes", choose_routes, dim3(m.rows), 32, MAX_ACTIVE * sizeof(int), p);
    if (!plan.few_places) {
        launch(call, "place_pairs", place_pairs, dim3(1), MAX_EXPERTS, sizeof(PlacesShared), p);
        return wrt_launch_narrow(call, x, m.rows);
    }
    FewPlacesParams few = {};
    few.sort = p;
    few.narrow = x;
    few.active = make_divisor(x.copies);
    int threads = wrt_plan_narrow_threads(m.rows, x.pitch, x.norm.weight);
    size_t shared_bytes = NARROW_SHARED_BYTES + m.kinds[ROUTED].count * sizeof(uint32_t);
    launch(call, "place_and_narrow", place_and_narrow, dim3(m.rows * x.copies), threads, shared_bytes, few);
}

// A product of each pair's input with its expert's matrix of one or two stacks.
struct PairProduct {
    wrt_matrix stacks[2];
    int stack_count;
    int guessable_experts; // as for matmul_piped
    NarrowParams input;
    int rows;                // of the narrowed input, its padding included
    const FeedForward *gate; // if set, matmul_piped goes on to this one's inner values, and leaves no raw sums
};

// `from` has the input's values, its norm and its copies.
static PairProduct pair_product(const KindSpace &space, NarrowParams from, int rows, wrt_matrix first,
                                const wrt_matrix *second) {
    PairProduct product = {};
    product.stacks[product.stack_count++] = first;
    if (second) product.stacks[product.stack_count++] = *second;
    // The input has one type.
    if (second && !multiply_alike(first, *second))
        product.stacks[0].fp8_products = product.stacks[1].fp8_products = false;
    Operands operands = operands_of(product.stacks[0], space.multiplier);

    from.cols = first.cols;
    from.pitch = chunks_in(first.cols) * CHUNK_COLS;
    from.places = space.places;
    from.block_rows = space.multiplier == PIPED ? space.block_rows : 0;
    from.to[operands] = space.narrowed;
    if (operands != BFLOATS) from.inverses = space.inverses;
    product.input = from;
    product.rows = space.places ? space.blocks * space.block_rows : rows;
    return product;
}

static PairSums raw_sums(const KindSpace &space, const PairProduct &product) {
    PairSums result = {};
    result.sums = space.sums;
    result.pitch = product.stack_count * (int)padded_rows(product.stacks[0]);
    result.inverses = product.input.inverses;
    result.places = space.places;
    for (int i = 0; i < product.stack_count; i++) result.factors[i] = sums_factor(product.stacks[i], space.multiplier);
    return result;
}

static PipedParams piped_params(const KindSpace &space, const PairProduct &product) {
    PipedParams p = {};
    for (int i = 0; i < product.stack_count; i++) {
        float *sums = space.sums + i * padded_rows(product.stacks[0]);
        p.parts[i] = raw_piped_part(product.stacks[i], product.input.to, sums, raw_sums(space, product).pitch);
    }
    p.result_parts = product.stack_count;
    if (const FeedForward *f = product.gate) {
        finish_in_place(&p.parts[0], f->up_bias, space.inner, inner_pitch(*f));
        finish_in_place(&p.parts[1], f->gate_bias, nullptr, 0);
        p.result_parts = 1;
        p.gating = f->gating;
        p.narrowed = space.narrowed_inner;
        p.inverses = product.input.inverses;
    }
    p.rows = product.rows;
    p.row_blocks = (int)wrt_ceil_div(product.rows, space.block_rows);
    p.band_blocks = 1;
    p.x_pitch = product.input.pitch;
    p.chunks_per_split = chunks_in(product.input.cols);
    p.splits = 1;
    p.weights_read_once = space.block_rows <= 64;
    p.expert_blocks = space.expert_blocks;
    p.used_row_blocks = space.used_blocks;
    p.guessable_experts = space.places ? product.guessable_experts : 0;
    return p;
}

static void multiply_tiled(wrt_call *call, const KindSpace &space, const PairProduct &product) {
    TiledParams p = {};
    p.product.rows = product.rows;
    p.x_halves = (const uint16_t *)product.input.to[HALVES];
    p.x_bfloats = (const uint16_t *)product.input.to[BFLOATS];
    p.x_pitch = product.input.pitch;
    p.row_blocks = (int)wrt_ceil_div(product.rows, space.block_rows);
    p.chunks_per_split = chunks_in(product.input.cols);
    p.raw.data = space.sums;
    p.expert_blocks = space.expert_blocks;
    dim3 grid(0);
    for (int i = 0; i < product.stack_count; i++) {
        p.product.parts[i].weight = product.stacks[i];
        p.weight_blocks[i] = tiled_blocks(product.stacks[i]);
        p.raw.first_col[i] = p.raw.pitch;
        p.raw.pitch += (int)padded_rows(product.stacks[i]);
        grid.x += p.weight_blocks[i] * p.row_blocks;
    }
    wrt_launch_tiled(call, "matmul_tiled (experts)", p, space.block_rows, grid, 1);
}

// Runs a product of each kind.
static void multiply(wrt_call *call, const SortedPlan &plan, const SortedSpace &space, const PairProduct *products,
                     int kinds) {
    auto name = [&](int kind) {
        return products[kind].gate ? "matmul_piped (gated experts)" : "matmul_piped (experts)";
    };
    auto params = [&](int kind) { return piped_params(space.kinds[kind], products[kind]); };
    if (plan.side_by_side) {
        const PipedParams both[] = {params(SHARED), params(ROUTED)};
        return wrt_launch_piped(call, name(ROUTED), both, 2, PIPED_BESIDE_ROWS);
    }
    for (int kind = ROUTED; kind < kinds; kind++) {
        if (plan.multiplier == TILED) {
            multiply_tiled(call, space.kinds[kind], products[kind]);
        } else {
            PipedParams p = params(kind);
            wrt_launch_piped(call, name(kind), &p, 1, plan.block_rows[kind]);
        }
    }
}

static PairProduct inner_product(const Mixture &m, const KindSpace &own, const FeedForward &f) {
    NarrowParams x = {};
    x.x = m.x;
    x.x_pitch = m.cols;
    x.norm = f.norm;
    x.copies = f.active;
    x.result = own.narrowed_inner;
    PairProduct product = pair_product(own, x, m.rows, f.up, &f.gate);
    // When most experts are chosen, even the last layer's list names the right ones.
    if (m.rows * f.active >= f.count) product.guessable_experts = f.count;
    if (own.multiplier == PIPED && f.up.layout == f.gate.layout) product.gate = &f;
    return product;
}

static void activate(wrt_call *call, const Mixture &m, const SortedSpace &space, int kind, const PairProduct &inner) {
    ActivateParams p = {};
    p.m = m;
    p.kind = kind;
    p.routes = space.routes;
    p.from = raw_sums(space.kinds[kind], inner);
    p.inner = space.kinds[kind].inner;
    launch(call, "activate_pairs", activate_pairs, dim3(m.rows * m.kinds[kind].active), PAIR_THREADS, 0, p);
}

// Narrows the inner values, unless the product before has done so.
static PairProduct start_down(wrt_call *call, const Mixture &m, const KindSpace &own, const FeedForward &f) {
    NarrowParams inner = {};
    inner.x = own.inner;
    inner.x_pitch = inner_pitch(f);
    inner.x_is_placed = true;
    inner.copies = 1;
    PairProduct product = pair_product(own, inner, m.rows * f.active, f.down, nullptr);
    product.guessable_experts = f.count;
    if (own.narrowed_inner.values) {
        product.input.to[HALVES] = own.narrowed_inner.values;
        product.input.inverses = own.narrowed_inner.inverses;
    } else {
        wrt_launch_narrow(call, product.input, m.rows * f.active);
    }
    return product;
}

static void run_pass(wrt_call *call, const Mixture &m, const SortedPlan &plan, const SortedSpace &space) {
    int kinds = m.kinds[SHARED].active ? 2 : 1;
    PairProduct inner[2], down[2];
    for (int kind = ROUTED; kind < kinds; kind++) inner[kind] = inner_product(m, space.kinds[kind], m.kinds[kind]);
    sort_pairs(call, m, plan, space, inner[ROUTED].input);
    if (kinds > SHARED) wrt_launch_narrow(call, inner[SHARED].input, m.rows);
    multiply(call, plan, space, inner, kinds);
    for (int kind = ROUTED; kind < kinds; kind++) {
        if (!inner[kind].gate) activate(call, m, space, kind, inner[kind]);
        down[kind] = start_down(call, m, space.kinds[kind], m.kinds[kind]);
    }
    multiply(call, plan, space, down, kinds);

    AddPairsParams p = {};
    p.m = m;
    p.routes = space.routes;
    for (int kind = ROUTED; kind < kinds; kind++) p.from[kind] = raw_sums(space.kinds[kind], down[kind]);
    constexpr int MOST_BLOCKS_OF_A_ROW = 8;
    dim3 grid(m.rows, (unsigned)wrt_min(wrt_ceil_div(m.cols, 4 * PAIR_THREADS), MOST_BLOCKS_OF_A_ROW));
    launch(call, "add_pairs", add_pairs, grid, PAIR_THREADS, 0, p);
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
    for (int64_t first = 0; wrt_ok(call) && first < m.rows; first += plan.pass_rows)
        run_pass(call, slice_rows(m, first, wrt_min(plan.pass_rows, m.rows - first)), plan, space);
}
