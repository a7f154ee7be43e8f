/* The recurrent ops: each wrong argument is refused by name, and the right ones give a known result. */
#include "check.h"

#include <math.h>

enum { ROWS = 2, SLOTS = 3, TAPS = 2, WIDTH = 4, HEADS = 2, DIM = 2, CHANNELS = 2 * DIM + HEADS * DIM };

static weft_tensor new_ones(int64_t rows, int64_t cols) {
    float ones[ROWS * 3 * WIDTH];
    for (int i = 0; i < rows * cols; i++) ones[i] = 1;
    weft_tensor t = new_floats(rows, cols);
    OK(weft_tensor_write(gpu, t, ones, (size_t)(rows * cols) * sizeof(float)));
    return t;
}

static weft_tensor new_slots(int32_t first, int32_t second) {
    weft_tensor t = new_tensor(gpu, WEFT_I32, ROWS, 1);
    OK(weft_tensor_write(gpu, t, (int32_t[]){first, second}, ROWS * sizeof(int32_t)));
    return t;
}

static weft_batch new_empty_batch(void) {
    weft_batch batch;
    OK(weft_batch_new(gpu, ROWS, ROWS, 1, &batch));
    return batch;
}

/* Two spans of a row each, at that position. Their page is one that no cache has. */
static void set_position(weft_batch batch, int32_t position) {
    OK(weft_batch_set(gpu, batch, (weft_span[]){{position, 1, 0}, {position, 1, 0}}, ROWS, (int32_t[]){INT32_MAX}, 1));
}

static weft_recurrence new_recurrence(int64_t values) {
    weft_recurrence state = {new_empty_batch(), new_floats(SLOTS, values), new_slots(2, 0)};
    set_position(state.batch, 0);
    return state;
}

/* Spoils one field of a copy of the arguments. */
#define CONVOLVE_WITH(field, value) (spoilt = args, spoilt.field = (value), weft_op_short_conv(gpu, &spoilt))
#define DELTA_WITH(field, value) (spoilt = args, spoilt.field = (value), weft_op_delta_net(gpu, &spoilt))

static void check_recurrence(weft_short_conv_args args) {
    weft_short_conv_args spoilt;
    weft_batch empty = new_empty_batch(), closed = new_empty_batch();
    weft_tensor twice = new_slots(0, 0), past = new_slots(0, SLOTS), below = new_slots(-1, 0);
    weft_tensor one = new_tensor(gpu, WEFT_I32, 1, 1);
    OK(weft_batch_close(gpu, closed));
    CLOSED("state.batch", CONVOLVE_WITH(state.batch, closed));
    INVALID("state.batch is empty", CONVOLVE_WITH(state.batch, empty));
    INVALID("state.states has", CONVOLVE_WITH(state.states, args.x));
    INVALID("state.slots is F32", CONVOLVE_WITH(state.slots, args.x));
    INVALID("state.slots has 1 rows", CONVOLVE_WITH(state.slots, one));
    INVALID("state.slots has 0 twice", CONVOLVE_WITH(state.slots, twice));
    INVALID("state.slots[1] is 3", CONVOLVE_WITH(state.slots, past));
    INVALID("state.slots[0] is -1", CONVOLVE_WITH(state.slots, below));

    /* A replay checks the slots and the batch again. */
    weft_graph graph;
    args.state = new_recurrence(TAPS * WIDTH);
    OK(weft_graph_begin(gpu, 0));
    OK(weft_op_short_conv(gpu, &args));
    OK(weft_graph_end(gpu, &graph));
    OK(weft_batch_set(gpu, args.state.batch, &(weft_span){0, ROWS, 0}, 1, (int32_t[]){0}, 1));
    INVALID("was recorded with 2", weft_graph_replay(gpu, graph));
    set_position(args.state.batch, 0);
    OK(weft_tensor_write(gpu, args.state.slots, (int32_t[]){1, 1}, ROWS * sizeof(int32_t)));
    INVALID("state.slots has 1 twice", weft_graph_replay(gpu, graph));
}

void check_short_conv(void) {
    weft_short_conv_args spoilt, args = {.size = sizeof args, .state = new_recurrence(TAPS * WIDTH)};
    args.out = new_floats(ROWS, WIDTH);
    args.x = new_ones(ROWS, 3 * WIDTH);
    args.kernel = new_ones(WIDTH, TAPS);
    weft_tensor too_long = new_floats(WIDTH, WEFT_MAX_TAPS + 1), one_tap = new_floats(WIDTH, 1);
    weft_tensor row_of_out = {args.out.id, 0, 1};
    INVALID("args", weft_op_short_conv(gpu, NULL));
    INVALID("size", CONVOLVE_WITH(size, 0));
    INVALID("out has", CONVOLVE_WITH(out, args.x));
    INVALID("x has", CONVOLVE_WITH(x, args.out));
    INVALID("kernel has 9 taps", CONVOLVE_WITH(kernel, too_long));
    INVALID("bias has", CONVOLVE_WITH(bias, args.out));
    INVALID("out overlaps bias", CONVOLVE_WITH(bias, row_of_out));
    spoilt = args;
    spoilt.kernel = one_tap;
    spoilt.state.states = args.out;
    INVALID("state.states overlaps out", weft_op_short_conv(gpu, &spoilt));
    check_recurrence(args);

    /* The second row of a sequence adds the first. */
    float out[ROWS * WIDTH];
    for (int32_t position = 0; position < 2; position++) {
        set_position(args.state.batch, position);
        OK(weft_op_short_conv(gpu, &args));
        OK(weft_tensor_read(gpu, args.out, out, sizeof out));
        CHECK(out[0] == position + 1 && out[ROWS * WIDTH - 1] == position + 1);
    }
}

void check_delta_net(void) {
    weft_delta_net_args spoilt, args = {.size = sizeof args, .key_heads = 1, .value_heads = HEADS};
    args.key_dim = DIM;
    args.value_dim = DIM;
    args.out = new_floats(ROWS, HEADS * DIM);
    args.gate = new_ones(ROWS, HEADS * DIM);
    args.qkv = new_ones(ROWS, CHANNELS);
    args.decay = new_floats(ROWS, HEADS);
    args.strength = new_floats(ROWS, HEADS);
    args.kernel = new_ones(CHANNELS, TAPS);
    args.decay_scale = new_floats(1, HEADS);
    args.decay_bias = new_floats(1, HEADS);
    args.norm.weight = new_ones(1, DIM);
    args.state = new_recurrence(HEADS * DIM * DIM + TAPS * CHANNELS);
    weft_tensor odd = new_floats(ROWS, 1), too_long = new_floats(CHANNELS, WEFT_MAX_TAPS + 1), none = {0};
    INVALID("args", weft_op_delta_net(gpu, NULL));
    INVALID("size", DELTA_WITH(size, 0));
    INVALID("key_heads is 0", DELTA_WITH(key_heads, 0));
    INVALID("value_heads is 4097", DELTA_WITH(value_heads, 4097));
    INVALID("multiple of key_heads", DELTA_WITH(key_heads, 3));
    INVALID("key_dim is 257", DELTA_WITH(key_dim, WEFT_MAX_DELTA_DIM + 1));
    INVALID("value_dim is -1", DELTA_WITH(value_dim, -1));
    INVALID("out has", DELTA_WITH(out, odd));
    INVALID("gate has", DELTA_WITH(gate, odd));
    INVALID("qkv has", DELTA_WITH(qkv, odd));
    INVALID("decay has", DELTA_WITH(decay, odd));
    INVALID("strength has", DELTA_WITH(strength, odd));
    INVALID("kernel has 2 rows", DELTA_WITH(kernel, odd));
    INVALID("kernel has 9 taps", DELTA_WITH(kernel, too_long));
    INVALID("decay_scale has", DELTA_WITH(decay_scale, odd));
    INVALID("decay_bias has", DELTA_WITH(decay_bias, odd));
    INVALID("norm.weight has", DELTA_WITH(norm.weight, odd));
    INVALID("norm.weight is missing", DELTA_WITH(norm.weight, none));
    INVALID("norm.eps", DELTA_WITH(norm.eps, NAN));
    INVALID("state.states has", DELTA_WITH(state.states, odd));
    INVALID("out overlaps gate", DELTA_WITH(gate, args.out));

    /* The values of a head are all alike, so the norm makes each 1, and SiLU(1) is left. */
    float out[ROWS * HEADS * DIM];
    OK(weft_op_delta_net(gpu, &args));
    OK(weft_tensor_read(gpu, args.out, out, sizeof out));
    for (int i = 0; i < ROWS * HEADS * DIM; i++) CHECK(out[i] > 0.7310f && out[i] < 0.7311f);
}
