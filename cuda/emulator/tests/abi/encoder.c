/* The ops of encoders: each wrong argument is refused by name, and the right ones give a known result. */
#include "check.h"

#include <math.h>

enum { ROWS = 2, K = 4, WIDTH = 3 };

/* Its weight is zero, so its result is its bias. */
static weft_layer_norm new_norm(void) {
    const float bias[K] = {1, 2, 3, 4};
    weft_layer_norm norm = {new_floats(1, K), new_floats(1, K), 1};
    OK(weft_tensor_write(gpu, norm.bias, bias, sizeof bias));
    return norm;
}

static weft_linear new_linear(int64_t outputs, int64_t inputs) {
    return (weft_linear){new_weight(gpu, outputs, inputs), new_floats(1, outputs)};
}

static void check_is_norms_bias(weft_tensor x) {
    float values[ROWS * K];
    OK(weft_tensor_read(gpu, x, values, sizeof values));
    CHECK(values[0] == 1 && values[ROWS * K - 1] == 4);
    OK(weft_tensor_write(gpu, x, zeros, sizeof values));
}

/* Calls an op with one field spoilt, in a copy of the arguments. */
#define WITH(op, field, value) (spoilt = args, spoilt.field = (value), op(gpu, &spoilt))

static void check_layer_norm(weft_tensor x) {
    weft_layer_norm norm = new_norm(), none = {0}, negative = {norm.weight, norm.bias, -1};
    weft_tensor narrow = new_floats(ROWS, WIDTH);
    INVALID("out has", weft_op_layer_norm(gpu, narrow, x, norm));
    INVALID("norm.weight", weft_op_layer_norm(gpu, x, x, none));
    INVALID("norm.eps", weft_op_layer_norm(gpu, x, x, negative));
    INVALID("out overlaps norm.bias", weft_op_layer_norm(gpu, norm.bias, norm.bias, norm));
    weft_tensor tall = new_floats(3, K), first = {tall.id, 0, 2}, second = {tall.id, 1, 2};
    INVALID("out overlaps x", weft_op_layer_norm(gpu, first, second, norm));
    OK(weft_op_layer_norm(gpu, x, x, norm));
    check_is_norms_bias(x);
}

static void check_encoder_attention(weft_tensor x) {
    weft_linear square = new_linear(K, K), narrow = new_linear(WIDTH, K), wide = new_linear(K + 1, K);
    weft_tensor even = new_floats(2, 2), one_row = new_floats(1, K);
    weft_encoder_attention_args spoilt, args = {.size = sizeof args,
                                                .x = x,
                                                .work = new_floats(ROWS, 4 * K),
                                                .norm = new_norm(),
                                                .q = square,
                                                .k = square,
                                                .v = square,
                                                .out = square,
                                                .heads = 2};
    OK(weft_batch_new(gpu, 1, ROWS, 1, &args.batch));
    INVALID("batch is empty", weft_op_encoder_attention(gpu, &args));
    OK(weft_batch_set(gpu, args.batch, &(weft_span){.rows = ROWS}, 1, &(int32_t){0}, 1));
    INVALID("size", WITH(weft_op_encoder_attention, size, 0));
    INVALID("x has", WITH(weft_op_encoder_attention, x, one_row));
    INVALID("work has", WITH(weft_op_encoder_attention, work, x));
    INVALID("q.weight has 5 rows; want at most", WITH(weft_op_encoder_attention, q, wide));
    INVALID("k.weight has 4 rows; want 3", WITH(weft_op_encoder_attention, q, narrow));
    INVALID("k.bias has", WITH(weft_op_encoder_attention, k.bias, narrow.bias));
    INVALID("v.weight has", WITH(weft_op_encoder_attention, v, narrow));
    INVALID("x overlaps out.bias", WITH(weft_op_encoder_attention, out.bias, ((weft_tensor){x.id, 1, 1})));
    INVALID("heads is 0", WITH(weft_op_encoder_attention, heads, 0));
    INVALID("heads is 3", WITH(weft_op_encoder_attention, heads, 3));
    INVALID("position_bias has 2 columns", WITH(weft_op_encoder_attention, position_bias, even));
    OK(weft_op_encoder_attention(gpu, &args));
    check_is_norms_bias(x);

    args.q = narrow;
    args.k = narrow;
    args.v = narrow;
    INVALID("out.weight has 4 columns; want 3", weft_op_encoder_attention(gpu, &args));
    args.out = new_linear(K, WIDTH);
    INVALID("heads is 2", weft_op_encoder_attention(gpu, &args));
    OK(WITH(weft_op_encoder_attention, heads, WIDTH));
    check_is_norms_bias(x);
}

static void check_encoder_feed_forward(weft_tensor x) {
    weft_encoder_feed_forward_args spoilt, args = {.size = sizeof args,
                                                   .x = x,
                                                   .inner = new_floats(ROWS, WIDTH),
                                                   .norm = new_norm(),
                                                   .up = new_linear(WIDTH, K),
                                                   .down = new_linear(K, WIDTH),
                                                   .activation = WEFT_GELU};
    INVALID("args", weft_op_encoder_feed_forward(gpu, NULL));
    INVALID("want a multiple of 4", WITH(weft_op_encoder_feed_forward, x, args.inner));
    INVALID("inner overlaps x", WITH(weft_op_encoder_feed_forward, inner, x));
    INVALID("up.weight has", WITH(weft_op_encoder_feed_forward, up, args.down));
    INVALID("down.weight has", WITH(weft_op_encoder_feed_forward, down, args.up));
    INVALID("inner overlaps up.bias",
            WITH(weft_op_encoder_feed_forward, up.bias, ((weft_tensor){args.inner.id, 0, 1})));
    INVALID("norm.eps", WITH(weft_op_encoder_feed_forward, norm.eps, NAN));
    INVALID("activation is 0", WITH(weft_op_encoder_feed_forward, activation, WEFT_SILU));
    OK(weft_op_encoder_feed_forward(gpu, &args));
    check_is_norms_bias(x);
}

static void check_pool(weft_tensor x) {
    const float values[ROWS * K] = {1, 2, 3, 4, 3, 2, 1, 0};
    OK(weft_tensor_write(gpu, x, values, sizeof values));
    weft_tensor past = new_index(ROWS), below = new_index(-1);
    weft_pool_args spoilt,
        args = {.size = sizeof args, .out = new_floats(1, K), .x = x, .first = new_index(0), .last = new_index(1)};
    INVALID("out has", WITH(weft_op_pool, out, x));
    INVALID("out overlaps x", WITH(weft_op_pool, out, ((weft_tensor){x.id, 0, 1})));
    INVALID("first[0] is -1", WITH(weft_op_pool, first, below));
    INVALID("last[0] is 2", WITH(weft_op_pool, last, past));
    float mean[K];
    OK(weft_op_pool(gpu, &args));
    OK(weft_tensor_read(gpu, args.out, mean, sizeof mean));
    CHECK(mean[0] == 2 && mean[K - 1] == 2);
}

void check_encoders(void) {
    weft_tensor x = new_floats(ROWS, K);
    check_layer_norm(x);
    check_encoder_attention(x);
    check_encoder_feed_forward(x);
    check_pool(x);
}
