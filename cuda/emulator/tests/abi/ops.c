/* The ops. Each starts from a call that succeeds, and spoils one argument at a time in every way that it can be. */
#include "check.h"

#include <math.h>

typedef weft_status (*op)(void);

/* With TYPES_OUT, a tensor may be F32 or I32, and out is at fault if it is the other. */
enum { OPTIONAL = 1, ANY_ROWS = 2, ANY_COLS = 4, TYPES_OUT = 8 };

/* Makes the call with one argument changed, then puts the argument back. */
#define WITH(where, type, argument, value, status, name, call)                                                         \
    do {                                                                                                               \
        type saved = (argument);                                                                                       \
        (argument) = (value);                                                                                          \
        REFUSED_AT(where, status, name, (call)());                                                                     \
        (argument) = saved;                                                                                            \
    } while (0)
#define WRONG(type, argument, value, name, call) WITH(HERE, type, argument, value, WEFT_ERROR_INVALID, name, call)

/* Tries a closed handle, another device's, and none. */
#define SPOIL_HANDLE(where, kind, argument, make, flags, name, call)                                                   \
    do {                                                                                                               \
        weft_device device = gpu;                                                                                      \
        weft_##kind closed = make;                                                                                     \
        OK(weft_##kind##_close(gpu, closed));                                                                          \
        WITH(where, weft_##kind, argument, closed, WEFT_ERROR_CLOSED, name, call);                                     \
        OK(weft_device_open(0, &device));                                                                              \
        WITH(where, weft_##kind, argument, make, WEFT_ERROR_INVALID, name, call);                                      \
        OK(weft_device_close(device));                                                                                 \
        if (!((flags) & OPTIONAL))                                                                                     \
            WITH(where, weft_##kind, argument, (weft_##kind){0}, WEFT_ERROR_INVALID, name, call);                      \
    } while (0)

static void spoil_tensor(const char *where, op call, const char *name, weft_tensor *t, weft_dtype dtype, int64_t cols,
                         int flags) {
    int64_t rows = t->rows;
    check_ok(where, call());
    SPOIL_HANDLE(where, tensor, *t, new_tensor(device, dtype, rows, cols), flags, name, call);
    WITH(where, weft_tensor, *t, new_tensor(gpu, dtype == WEFT_F32 ? WEFT_I32 : WEFT_F32, rows, cols),
         WEFT_ERROR_INVALID, flags & TYPES_OUT ? "out" : name, call);
    const weft_tensor wrong[] = {
        new_tensor(gpu, dtype == WEFT_BF16 ? WEFT_I32 : WEFT_BF16, rows, cols),
        {t->id, -1, rows},
        {t->id, 1, rows},
        {t->id, 0, 0},
        {t->id, INT64_MAX, rows},
        {new_weight(gpu, rows, 32).id, 0, rows},
    };
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        WITH(where, weft_tensor, *t, wrong[i], WEFT_ERROR_INVALID, name, call);
    if (!(flags & ANY_ROWS))
        WITH(where, weft_tensor, *t, new_tensor(gpu, dtype, rows + 1, cols), WEFT_ERROR_INVALID, name, call);
    if (!(flags & ANY_COLS))
        WITH(where, weft_tensor, *t, new_tensor(gpu, dtype, rows, cols + 1), WEFT_ERROR_INVALID, name, call);
}

#define FLOATS(call, name, t, cols, flags) spoil_tensor(HERE, call, name, &(t), WEFT_F32, cols, flags)
#define INTS(call, name, t, flags) spoil_tensor(HERE, call, name, &(t), WEFT_I32, 1, flags)

enum { ROWS = 3, K = 64, N = 32, ANY_SHAPE = ANY_ROWS | ANY_COLS };

static weft_matmul_args m;
static weft_status matmul(void) { return weft_op_matmul(gpu, &m); }

void check_matmul(void) {
    m = (weft_matmul_args){.size = sizeof m, .x = new_floats(ROWS, K), .norm = {new_floats(1, K), 1e-5f}};
    for (m.part_count = 0; m.part_count < 3; m.part_count++)
        m.parts[m.part_count] = (weft_projection){new_floats(ROWS, N), new_weight(gpu, N, K), new_floats(1, N)};
    INVALID("args", weft_op_matmul(gpu, NULL));
    WRONG(size_t, m.size, 0, "size", matmul);
    WRONG(int32_t, m.part_count, 0, "part_count", matmul);
    WRONG(int32_t, m.part_count, 5, "part_count", matmul);
    WRONG(int32_t, m.part_count, 4, "fourth_part.weight", matmul);
    WRONG(float, m.cap, 30, "cap needs a single part", matmul);
    WRONG(float, m.norm.eps, -1, "eps", matmul);
    WRONG(float, m.norm.eps, NAN, "eps", matmul);
    FLOATS(matmul, "x", m.x, K, ANY_SHAPE);
    FLOATS(matmul, "norm", m.norm.weight, K, OPTIONAL);
    FLOATS(matmul, "out", m.parts[2].out, N, 0);
    FLOATS(matmul, "bias", m.parts[1].bias, N, OPTIONAL);
    SPOIL_HANDLE(HERE, weight, m.parts[2].weight, new_weight(device, N, K), 0, "weight", matmul);
    WRONG(weft_weight, m.parts[2].weight, new_weight(gpu, N, K + 32), "weight", matmul);
    WRONG(weft_tensor, m.parts[2].out, m.parts[0].out, "out", matmul);
    WRONG(weft_weight, m.gate, new_weight(gpu, N, K), "gate", matmul);
    WRONG(weft_tensor, m.residual, new_floats(ROWS, N), "residual", matmul);

    m.part_count = 1;
    m.gate = new_weight(gpu, N, K);
    m.residual = new_floats(ROWS, N);
    FLOATS(matmul, "residual", m.residual, N, OPTIONAL);
    SPOIL_HANDLE(HERE, weight, m.gate, new_weight(device, N, K), OPTIONAL, "gate", matmul);
    WRONG(weft_weight, m.gate, new_weight(gpu, N + 1, K), "gate", matmul);
    WRONG(weft_activation, m.activation, (weft_activation)2, "activation", matmul);

    m = (weft_matmul_args){.size = sizeof m, .x = m.x, .part_count = 1, .parts = {{m.x, new_weight(gpu, K, K), {0}}}};
    INVALID("out", matmul());
}

static weft_feed_forward_args layer;
static weft_status feed_forward(void) { return weft_op_feed_forward(gpu, &layer); }

void check_feed_forward(void) {
    layer = (weft_feed_forward_args){
        .size = sizeof layer,
        .out = new_floats(ROWS, K),
        .x = new_floats(ROWS, K),
        .residual = new_floats(ROWS, K),
        .inner = new_floats(ROWS, K),
        .weights = {{new_floats(1, K), 1e-5f}, new_weight(gpu, K, K), new_weight(gpu, K, K), new_weight(gpu, K, K)},
    };
    OK(feed_forward());
    INVALID("args", weft_op_feed_forward(gpu, NULL));
    WRONG(size_t, layer.size, 0, "size", feed_forward);
    FLOATS(feed_forward, "out", layer.out, K, 0);
    FLOATS(feed_forward, "residual", layer.residual, K, OPTIONAL);
    WRONG(weft_tensor, layer.inner, layer.x, "inner", feed_forward);
    WRONG(weft_tensor, layer.inner, layer.out, "inner", feed_forward);
    WRONG(weft_weight, layer.weights.up, new_weight(gpu, K + 1, K), "weights.up", feed_forward);
    WRONG(weft_weight, layer.weights.gate, new_weight(gpu, K, K + 32), "weights.gate", feed_forward);
    WRONG(weft_weight, layer.weights.down, new_weight(gpu, K + 1, K), "weights.down", feed_forward);
    WRONG(weft_activation, layer.activation, (weft_activation)2, "activation", feed_forward);
}

/* The arguments of the ops that take no struct. */
static weft_tensor out, x, y, indices;
static weft_weight table;
static weft_norm norm;
static weft_rope rope;
static weft_activation activation;
static int32_t head_dim;
static int64_t first_col;

static weft_status embed(void) { return weft_op_embed(gpu, out, indices, table, 1); }
static weft_status gather(void) { return weft_op_gather(gpu, out, x, indices); }
static weft_status permute(void) { return weft_op_permute(gpu, out, x, norm, indices); }
static weft_status rmsnorm(void) { return weft_op_rmsnorm(gpu, out, x, norm, y); }
static weft_status copy(void) { return weft_op_copy(gpu, out, x, first_col); }
static weft_status add(void) { return weft_op_add(gpu, out, x, y); }
static weft_status gate(void) { return weft_op_gate(gpu, out, x, y, activation); }
static weft_status rotate(void) { return weft_op_rotate(gpu, x, indices, head_dim, rope); }
static weft_status sample(void) { return weft_op_sample(gpu, indices, x, y); }

static void new_arguments(void) {
    out = new_floats(ROWS, K), x = new_floats(ROWS, K), y = new_floats(ROWS, K);
    indices = new_tensor(gpu, WEFT_I32, ROWS, 1);
}

void check_lookups(void) {
    new_arguments();
    table = new_weight(gpu, ROWS, K);
    FLOATS(embed, "out", out, K, 0);
    INTS(embed, "ids", indices, ANY_ROWS);
    SPOIL_HANDLE(HERE, weight, table, new_weight(device, ROWS, K), 0, "table", embed);
    FLOATS(gather, "out", out, K, 0);
    FLOATS(gather, "x", x, K, ANY_SHAPE | TYPES_OUT);
    INTS(gather, "rows", indices, ANY_ROWS);
    WRONG(weft_tensor, out, x, "out", gather);
    const int32_t wrong[][ROWS] = {{0, 1, ROWS}, {-1, 0, 0}};
    for (int i = 0; i < 2; i++) {
        OK(weft_tensor_write(gpu, indices, wrong[i], sizeof wrong[i]));
        INVALID("ids", embed());
        INVALID("rows", gather());
    }
}

static void check_copy(void) {
    new_arguments();
    out = new_floats(ROWS, K - 4);
    first_col = 4;
    FLOATS(copy, "out", out, K - 4, 0);
    FLOATS(copy, "x", x, K, ANY_SHAPE);
    WRONG(int64_t, first_col, -1, "first_col", copy);
    WRONG(int64_t, first_col, 5, "first_col", copy);
    WRONG(int64_t, first_col, INT64_MAX, "first_col", copy);
    INVALID("overlaps", weft_op_copy(gpu, x, x, 0));
}

static weft_join_args j;
static weft_status join(void) { return weft_op_join(gpu, &j); }

static void check_join(void) {
    weft_tensor all = new_floats(ROWS + 1, K);
    weft_tensor shifted = {all.id, 1, ROWS};
    weft_tensor inside = {all.id, 1, 1};
    j = (weft_join_args){.size = sizeof j, .out = {all.id, 0, ROWS}, .residual = new_floats(ROWS, K)};
    j.norm = (weft_norm){new_floats(1, K), 1e-5f};
    for (; j.branch_count < 2; j.branch_count++)
        j.branches[j.branch_count] = (weft_branch){new_floats(ROWS, K), j.norm};
    INVALID("args", weft_op_join(gpu, NULL));
    WRONG(size_t, j.size, 8, "size", join);
    WRONG(int32_t, j.branch_count, 0, "branch_count", join);
    WRONG(int32_t, j.branch_count, 3, "branch_count", join);
    WRONG(float, j.scale, NAN, "scale", join);
    WRONG(float, j.branches[1].norm.eps, -1, "branches[1].norm.eps", join);
    WRONG(weft_tensor, j.residual, shifted, "overlaps residual", join);
    WRONG(weft_tensor, j.branches[1].x, shifted, "overlaps branches[1].x", join);
    WRONG(weft_tensor, j.norm.weight, inside, "overlaps norm", join);
    WRONG(weft_tensor, j.branches[0].norm.weight, inside, "overlaps branches[0].norm", join);
    j.out = new_floats(ROWS, K);
    FLOATS(join, "out", j.out, K, 0);
    FLOATS(join, "residual", j.residual, K, ANY_SHAPE);
    FLOATS(join, "norm", j.norm.weight, K, OPTIONAL);
    FLOATS(join, "branches[0].x", j.branches[0].x, K, 0);
    FLOATS(join, "branches[1].x", j.branches[1].x, K, 0);
    FLOATS(join, "branches[1].norm", j.branches[1].norm.weight, K, OPTIONAL);
}

void check_elementwise(void) {
    check_copy();
    check_join();
    new_arguments();
    FLOATS(add, "out", out, K, ANY_SHAPE);
    FLOATS(add, "a", x, K, ANY_SHAPE);
    FLOATS(add, "b", y, K, 0);
    FLOATS(gate, "out", out, K, ANY_SHAPE);
    FLOATS(gate, "gate", x, K, ANY_SHAPE);
    FLOATS(gate, "up", y, K, 0);
    WRONG(weft_activation, activation, (weft_activation)-1, "activation", gate);
    WRONG(weft_tensor, out, new_floats(1, K), "out", add);
    weft_tensor upper = {x.id, 0, 2}, lower = {x.id, 1, 2};
    INVALID("out", weft_op_add(gpu, upper, lower, lower));

    norm = (weft_norm){new_floats(1, K / 2), 1e-5f};
    FLOATS(rmsnorm, "out", out, K, 0);
    FLOATS(rmsnorm, "x", x, K, ANY_SHAPE);
    FLOATS(rmsnorm, "norm", norm.weight, K / 2, 0);
    FLOATS(rmsnorm, "residual", y, K, OPTIONAL);

    head_dim = 32;
    rope = (weft_rope){.freqs = new_floats(1, 16)};
    FLOATS(rotate, "x", x, K, ANY_ROWS);
    INTS(rotate, "positions", indices, 0);
    FLOATS(rotate, "freqs", rope.freqs, 16, OPTIONAL);
    WRONG(int32_t, head_dim, 0, "head_dim", rotate);
    WRONG(int32_t, head_dim, 48, "head_dim", rotate);

    norm.weight = new_floats(1, K);
    indices = new_tensor(gpu, WEFT_I32, 1, K);
    FLOATS(permute, "out", out, K, 0);
    FLOATS(permute, "x", x, K, ANY_SHAPE);
    FLOATS(permute, "norm", norm.weight, K, OPTIONAL);
    WRONG(weft_tensor, out, x, "out", permute);
    WRONG(weft_tensor, indices, new_floats(1, K), "order", permute);
    WRONG(weft_tensor, indices, new_tensor(gpu, WEFT_I32, 2, K), "order", permute);
    WRONG(weft_tensor, indices, new_tensor(gpu, WEFT_I32, 1, K - 1), "out", permute);
    weft_tensor one_row = {x.id, 0, 1};
    INVALID("out", weft_op_permute(gpu, norm.weight, one_row, norm, indices));

    int32_t order[K] = {-1, K, K - 1};
    float permuted[ROWS][K];
    OK(weft_tensor_write(gpu, indices, order, sizeof order));
    OK(permute());
    OK(weft_tensor_read(gpu, out, permuted, sizeof permuted));
    CHECK(isnan(permuted[0][0]) && isnan(permuted[0][1]) && permuted[0][2] == 0);
}

static weft_adjust_args adjustment;
static weft_status adjust(void) { return weft_op_adjust(gpu, &adjustment); }

static void check_adjust(void) {
    weft_adjust_args *args = &adjustment;
    *args = (weft_adjust_args){.size = sizeof *args, .out = out, .logits = x, .edits = new_floats(2, 4)};
    args->edit_ends = new_tensor(gpu, WEFT_I32, ROWS, 1);
    args->masks = new_tensor(gpu, WEFT_I32, 2, K / 32);
    args->mask_rows = new_tensor(gpu, WEFT_I32, ROWS, 1);
    INVALID("args", weft_op_adjust(gpu, NULL));
    FLOATS(adjust, "out", args->out, K, 0);
    FLOATS(adjust, "logits", args->logits, K, ANY_SHAPE);
    FLOATS(adjust, "edits", args->edits, 4, ANY_ROWS);
    INTS(adjust, "edit_ends", args->edit_ends, 0);
    spoil_tensor(HERE, adjust, "masks", &args->masks, WEFT_I32, K / 32, ANY_ROWS);
    INTS(adjust, "mask_rows", args->mask_rows, 0);

    const int32_t past_the_end[ROWS] = {0, 2, 3};
    OK(weft_tensor_write(gpu, args->mask_rows, past_the_end, sizeof past_the_end));
    INVALID("mask_rows[1] is 2", adjust());
    OK(weft_tensor_write(gpu, args->edit_ends, past_the_end, sizeof past_the_end));
    INVALID("edit_ends[2] is 3", adjust());
}

static weft_tensor top;
static weft_status logprobs(void) { return weft_op_logprobs(gpu, out, top, x, indices); }

static void check_logprobs(void) {
    out = new_floats(ROWS, 3);
    top = new_tensor(gpu, WEFT_I32, ROWS, 2);
    FLOATS(logprobs, "out", out, 3, 0);
    FLOATS(logprobs, "logits", x, K, ANY_SHAPE);
    INTS(logprobs, "ids", indices, 0);
    spoil_tensor(HERE, logprobs, "top", &top, WEFT_I32, 2, OPTIONAL | ANY_COLS);
    WRONG(weft_tensor, top, new_tensor(gpu, WEFT_I32, ROWS, K + 1), "top", logprobs);

    const int32_t past_the_end[ROWS] = {-1, K - 1, K};
    OK(weft_tensor_write(gpu, indices, past_the_end, sizeof past_the_end));
    INVALID("ids[2] is 64", logprobs());
}

void check_sample(void) {
    new_arguments();
    y = new_floats(ROWS, 5);
    INTS(sample, "ids", indices, 0);
    FLOATS(sample, "logits", x, K, ANY_SHAPE);
    FLOATS(sample, "settings", y, 5, OPTIONAL);
    check_adjust();
    check_logprobs();
}

static weft_attention_args a;
static weft_status attention(void) { return weft_op_attention(gpu, &a); }

static weft_cache new_cache(weft_device device) {
    weft_cache cache = {0};
    OK(weft_cache_new(device, 2, 1, K, &cache));
    return cache;
}

static weft_batch new_batch(weft_device device, int32_t rows, int32_t page) {
    weft_batch batch = {0};
    OK(weft_batch_new(device, 1, 8, 1, &batch));
    if (rows) OK(weft_batch_set(device, batch, &(weft_span){0, rows, 0}, 1, &page, 1));
    return batch;
}

static void check_replay_follows_batch(void) {
    weft_graph graph;
    OK(weft_graph_begin(gpu, 0));
    OK(attention());
    OK(weft_graph_end(gpu, &graph));
    OK(weft_batch_set(gpu, a.batch, &(weft_span){1, ROWS, 0}, 1, &(int32_t){1}, 1));
    OK(weft_graph_replay(gpu, graph));
    OK(weft_batch_set(gpu, a.batch, &(weft_span){0, ROWS + 1, 0}, 1, &(int32_t){1}, 1));
    INVALID("batch", weft_graph_replay(gpu, graph));
    OK(weft_batch_set(gpu, a.batch, &(weft_span){0, ROWS, 0}, 1, &(int32_t){2}, 1));
    INVALID("batch", weft_graph_replay(gpu, graph)); /* the cache has no page 2 */
}

/* The fields after `window`, which a program of the first release lacks. */
static void check_attention_options(void) {
    a.v_norm = (weft_norm){new_floats(1, K), 1e-5f};
    a.long_rows = new_tensor(gpu, WEFT_I32, ROWS, 1), a.long_freqs = new_floats(1, K / 2);
    a.sinks = new_floats(1, 2);
    a.growth = 0.1f, a.growth_period = 1;
    FLOATS(attention, "v_norm", a.v_norm.weight, K, OPTIONAL);
    INTS(attention, "long_rows", a.long_rows, 0);
    FLOATS(attention, "long_freqs", a.long_freqs, K / 2, 0);
    FLOATS(attention, "sinks", a.sinks, 2, OPTIONAL);
    WRONG(weft_tensor, a.rope.freqs, (weft_tensor){0}, "long_freqs", attention);
    WRONG(float, a.growth, INFINITY, "growth", attention);
    WRONG(int32_t, a.growth_period, 0, "growth_period", attention);

    a.gated = 1;
    INVALID("out", attention());
    a.size = offsetof(weft_attention_args, v_norm);
    OK(attention());
    a.size = sizeof a;
    a.q = new_floats(ROWS, 4 * K);
    WRONG(weft_tensor, a.q, new_floats(ROWS, 3 * K), "q", attention);
    a.k = a.v = (weft_tensor){0};
    OK(attention());
}

void check_attention(void) {
    a = (weft_attention_args){.size = sizeof a, .cache = new_cache(gpu), .batch = new_batch(gpu, ROWS, 1)};
    a.out = new_floats(ROWS, 2 * K), a.q = new_floats(ROWS, 2 * K);
    a.k = new_floats(ROWS, K), a.v = new_floats(ROWS, K);
    a.q_norm = a.k_norm = (weft_norm){new_floats(1, K), 1e-5f};
    a.rope.freqs = new_floats(1, K / 2);
    INVALID("args", weft_op_attention(gpu, NULL));
    WRONG(size_t, a.size, 8, "size", attention);
    FLOATS(attention, "out", a.out, 2 * K, 0);
    FLOATS(attention, "q", a.q, 2 * K, 0);
    FLOATS(attention, "k", a.k, K, 0);
    FLOATS(attention, "v", a.v, K, 0);
    FLOATS(attention, "q_norm", a.q_norm.weight, K, OPTIONAL);
    FLOATS(attention, "k_norm", a.k_norm.weight, K, OPTIONAL);
    FLOATS(attention, "freqs", a.rope.freqs, K / 2, OPTIONAL);
    SPOIL_HANDLE(HERE, cache, a.cache, new_cache(device), 0, "cache", attention);
    SPOIL_HANDLE(HERE, batch, a.batch, new_batch(device, ROWS, 0), 0, "batch", attention);
    WRONG(weft_batch, a.batch, new_batch(gpu, 0, 0), "batch", attention);
    WRONG(weft_batch, a.batch, new_batch(gpu, ROWS, 2), "batch", attention);
    WRONG(weft_tensor, a.out, a.q, "out", attention);
    WRONG(int32_t, a.window, -1, "window", attention);
    WRONG(float, a.scale, NAN, "scale", attention);
    check_attention_options();
    check_replay_follows_batch();
}

enum { KEY_COUNT = 8, BEST = 4 };

static weft_tensor keys, selected;
static weft_sparse_attention_args s;

static weft_status store_keys(void) { return weft_op_store_keys(gpu, keys, x, indices); }
static weft_status index_scores(void) { return weft_op_index_scores(gpu, out, x, y, keys, indices); }
static weft_status top_k(void) { return weft_op_top_k(gpu, selected, out, indices); }
static weft_status sparse_attention(void) { return weft_op_sparse_attention(gpu, &s); }

void check_selection(void) {
    new_arguments();
    keys = new_tensor(gpu, WEFT_BF16, KEY_COUNT, K);
    selected = new_tensor(gpu, WEFT_I32, ROWS, BEST);
    out = new_floats(ROWS, KEY_COUNT), y = new_floats(ROWS, 1);
    spoil_tensor(HERE, store_keys, "keys", &keys, WEFT_BF16, K, ANY_SHAPE);
    FLOATS(store_keys, "x", x, K, ANY_ROWS);
    INTS(store_keys, "positions", indices, 0);
    spoil_tensor(HERE, index_scores, "keys", &keys, WEFT_BF16, K, ANY_ROWS);
    FLOATS(index_scores, "scores", out, KEY_COUNT, 0);
    FLOATS(index_scores, "q", x, K, ANY_ROWS);
    FLOATS(index_scores, "weights", y, 1, 0);
    INTS(index_scores, "positions", indices, 0);
    spoil_tensor(HERE, top_k, "selected", &selected, WEFT_I32, BEST, ANY_COLS);
    FLOATS(top_k, "scores", out, KEY_COUNT, ANY_SHAPE);
    INTS(top_k, "positions", indices, 0);
    OK(weft_tensor_write(gpu, indices, (const int32_t[ROWS]){0, KEY_COUNT}, ROWS * sizeof(int32_t)));
    INVALID("positions", store_keys());
    INVALID("positions", index_scores());
    INVALID("positions", top_k());
}

void check_selected_attention(void) {
    s = (weft_sparse_attention_args){.size = sizeof s, .out = new_floats(ROWS, 2 * K), .q = new_floats(ROWS, 2 * K)};
    s.keys = new_tensor(gpu, WEFT_BF16, KEY_COUNT, K);
    s.selected = new_tensor(gpu, WEFT_I32, ROWS, BEST);
    INVALID("args", weft_op_sparse_attention(gpu, NULL));
    WRONG(size_t, s.size, 0, "size", sparse_attention);
    FLOATS(sparse_attention, "out", s.out, 2 * K, 0);
    FLOATS(sparse_attention, "q", s.q, 2 * K, ANY_ROWS);
    spoil_tensor(HERE, sparse_attention, "keys", &s.keys, WEFT_BF16, K, ANY_ROWS);
    spoil_tensor(HERE, sparse_attention, "selected", &s.selected, WEFT_I32, BEST, ANY_COLS);
    WRONG(weft_tensor, s.out, s.q, "out", sparse_attention);
    WRONG(float, s.scale, INFINITY, "scale", sparse_attention);
    OK(weft_tensor_write(gpu, s.selected, (const int32_t[ROWS * BEST]){-1, -2}, ROWS * BEST * sizeof(int32_t)));
    INVALID("selected", sparse_attention());
}
