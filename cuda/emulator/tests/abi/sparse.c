/* The sparse attention ops: each wrong argument is refused by name, and the right ones give a known result. */
#include "check.h"

#include <math.h>

enum { KEYS = 4, DIM = 8, HEADS = 2, BEST = 2 };

static weft_tensor new_filled(int64_t cols, float value) {
    float values[HEADS * DIM];
    for (int i = 0; i < cols; i++) values[i] = value;
    weft_tensor t = new_floats(1, cols);
    OK(weft_tensor_write(gpu, t, values, (size_t)cols * sizeof(float)));
    return t;
}

/* Spoils one field of a copy of the arguments. */
#define ATTEND_WITH(field, value) (spoilt = args, spoilt.field = (value), weft_op_sparse_attention(gpu, &spoilt))

static void check_attend_arguments(weft_sparse_attention_args args, weft_tensor closed) {
    weft_sparse_attention_args spoilt;
    weft_tensor odd = new_floats(1, DIM + 1), wide = new_floats(1, HEADS * (DIM + 1));
    weft_tensor below = new_index(-2), past = new_index(KEYS), tall = new_tensor(gpu, WEFT_I32, 2, BEST);
    INVALID("args", weft_op_sparse_attention(gpu, NULL));
    INVALID("size", ATTEND_WITH(size, 0));
    INVALID("q has", ATTEND_WITH(q, odd));
    INVALID("out has", ATTEND_WITH(out, odd));
    INVALID("out has", ATTEND_WITH(out, wide));
    INVALID("out overlaps q", ATTEND_WITH(out, args.q));
    INVALID("keys is F32", ATTEND_WITH(keys, odd));
    CLOSED("keys", ATTEND_WITH(keys, closed));
    INVALID("selected has", ATTEND_WITH(selected, tall));
    INVALID("selected[0] is -2", ATTEND_WITH(selected, below));
    INVALID("selected[0] is 4", ATTEND_WITH(selected, past));
    INVALID("scale", ATTEND_WITH(scale, NAN));
}

void check_sparse(void) {
    weft_tensor keys = new_tensor(gpu, WEFT_BF16, KEYS, DIM), closed = new_tensor(gpu, WEFT_BF16, KEYS, DIM);
    weft_tensor q = new_filled(HEADS * DIM, 1), weights = new_filled(HEADS, 1), x = new_floats(1, DIM);
    weft_tensor scores = new_floats(1, KEYS), selected = new_tensor(gpu, WEFT_I32, 1, BEST);
    weft_tensor last = new_index(KEYS - 1), past = new_index(KEYS), none = {0};
    OK(weft_tensor_close(gpu, closed));

    CLOSED("keys", weft_op_store_keys(gpu, closed, x, last));
    INVALID("x has", weft_op_store_keys(gpu, keys, q, last));
    INVALID("positions[0]", weft_op_store_keys(gpu, keys, x, past));
    INVALID("scores has", weft_op_index_scores(gpu, x, q, weights, keys, last));
    INVALID("q has", weft_op_index_scores(gpu, scores, weights, weights, keys, last));
    INVALID("weights has", weft_op_index_scores(gpu, scores, q, x, keys, last));
    INVALID("keys", weft_op_index_scores(gpu, scores, q, weights, none, last));
    INVALID("positions[0]", weft_op_index_scores(gpu, scores, q, weights, keys, past));
    INVALID("selected is F32", weft_op_top_k(gpu, x, scores, last));
    INVALID("selected overlaps positions", weft_op_top_k(gpu, last, scores, last));
    INVALID("scores is I32", weft_op_top_k(gpu, selected, past, last));
    INVALID("positions[0]", weft_op_top_k(gpu, selected, scores, past));
    weft_sparse_attention_args args = {sizeof args, new_floats(1, HEADS * DIM), q, keys, selected, 0};
    check_attend_arguments(args, closed);

    /* Three keys tie for the best, so the first two are taken, and their mean is what each of them holds. */
    for (int32_t position = 0; position < KEYS; position++)
        OK(weft_op_store_keys(gpu, keys, new_filled(DIM, position == 1 ? 1 : 3), new_index(position)));
    OK(weft_op_index_scores(gpu, scores, q, weights, keys, last));
    OK(weft_op_top_k(gpu, selected, scores, last));
    OK(weft_op_sparse_attention(gpu, &args));
    int32_t best[BEST];
    float out[HEADS * DIM];
    OK(weft_tensor_read(gpu, selected, best, sizeof best));
    OK(weft_tensor_read(gpu, args.out, out, sizeof out));
    CHECK(best[0] == 0 && best[1] == 2 && out[0] == 3 && out[HEADS * DIM - 1] == 3);
}
