/* A mixture of experts: each wrong argument is refused by name, and the right ones give a known result. */
#include "check.h"

#include <math.h>

enum { ROWS = 2, COLS = 32, WIDTH = 16, EXPERTS = 3 };

static weft_feed_forward new_experts(int count) {
    weft_feed_forward experts = {0};
    experts.gate = new_weight(gpu, count * WIDTH, COLS);
    experts.up = new_weight(gpu, count * WIDTH, COLS);
    experts.down = new_weight(gpu, count * COLS, WIDTH);
    return experts;
}

/* Spoils one field of a copy of the arguments. */
#define WITH(field, value) (spoilt = args, spoilt.field = (value), weft_op_experts(gpu, &spoilt))

static void check_router(weft_experts_args args) {
    weft_experts_args spoilt;
    weft_tensor odd = new_floats(ROWS, 1), too_many = new_floats(1025, COLS), for_each = new_floats(1, EXPERTS);
    INVALID("router has", WITH(router, odd));
    INVALID("router has 1025 experts", WITH(router, too_many));
    INVALID("router_norm.weight has", WITH(router_norm.weight, odd));
    INVALID("router_bias has", WITH(router_bias, odd));
    INVALID("scales has", WITH(scales, odd));
    INVALID("active is 0", WITH(active, 0));
    INVALID("active is 4", WITH(active, EXPERTS + 1));
    INVALID("choice_bias needs sigmoid", WITH(choice_bias, for_each));
    args.sigmoid = 1;
    INVALID("choice_bias has", WITH(choice_bias, odd));
}

static void check_routed(weft_experts_args args) {
    weft_experts_args spoilt;
    weft_tensor odd = new_floats(ROWS, 1), row_of_out = {args.out.id, 0, 1};
    weft_weight small = new_weight(gpu, 1, WIDTH), closed = new_weight(gpu, 1, WIDTH), bfloats;
    OK(weft_weight_close(gpu, closed));
    OK(weft_weight_new(gpu, WEFT_BF16, EXPERTS * WIDTH, COLS, zeros, EXPERTS * WIDTH * COLS * 2, &bfloats));
    INVALID("routed.gate", WITH(routed.gate, small));
    INVALID("routed.up", WITH(routed.up, small));
    INVALID("routed.down", WITH(routed.down, small));
    CLOSED("routed.down", WITH(routed.down, closed));
    INVALID("is BF16", WITH(routed.up, bfloats));
    INVALID("routed.norm.weight has", WITH(routed.norm.weight, odd));
    INVALID("out overlaps", WITH(routed.norm.weight, row_of_out));
    INVALID("gate_bias has", WITH(gate_bias, odd));
    INVALID("up_bias has", WITH(up_bias, odd));
    INVALID("down_bias has", WITH(down_bias, odd));
    INVALID("activation", WITH(activation, (weft_activation)99));
    INVALID("limit is -1", WITH(limit, -1));
    INVALID("limit is", WITH(limit, NAN));
    INVALID("slope", WITH(slope, INFINITY));
}

static void check_shared(weft_experts_args args) {
    weft_experts_args spoilt;
    weft_tensor odd = new_floats(ROWS, 1), one_row = new_floats(1, COLS);
    weft_weight none = {0};
    INVALID("no shared expert", WITH(shared_router, one_row));
    args.shared = new_experts(1);
    INVALID("shared.gate", WITH(shared.gate, args.routed.gate));
    INVALID("shared.up", WITH(shared.up, none));
    INVALID("shared.down", WITH(shared.down, args.routed.down));
    INVALID("shared_router has", WITH(shared_router, odd));
    INVALID("shared_out has", WITH(shared_out, odd));
    INVALID("shared_out overlaps out", WITH(shared_out, args.out));
    INVALID("shared_out overlaps x", WITH(shared_out, args.x));
}

void check_experts(void) {
    weft_experts_args spoilt, args = {.size = sizeof args, .active = 2, .routed = new_experts(EXPERTS)};
    args.out = new_floats(ROWS, COLS);
    args.x = new_floats(ROWS, COLS);
    args.router = new_floats(EXPERTS, COLS);
    args.down_bias = new_floats(EXPERTS, COLS);
    weft_tensor odd = new_floats(ROWS, 1), ids = new_tensor(gpu, WEFT_I32, ROWS, COLS);
    INVALID("args", weft_op_experts(gpu, NULL));
    INVALID("size", WITH(size, 0));
    INVALID("x is I32", WITH(x, ids));
    INVALID("out has", WITH(out, odd));
    INVALID("residual has", WITH(residual, odd));
    check_router(args);
    check_routed(args);
    check_shared(args);

    /* With weights of zero the first two experts win the tie, and each gives half of its bias. */
    float biases[EXPERTS * COLS] = {[0] = 2, [COLS] = 4, [2 * COLS] = 100}, out[ROWS * COLS];
    OK(weft_tensor_write(gpu, args.down_bias, biases, sizeof biases));
    OK(weft_op_experts(gpu, &args));
    OK(weft_tensor_read(gpu, args.out, out, sizeof out));
    CHECK(out[0] == 3 && out[1] == 0 && out[COLS] == 3);
}
