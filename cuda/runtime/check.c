/* Checks on the arguments of ops. */
#include <math.h>
#include <stdio.h>

#include "runtime.h"

const char *wrt_dtype_name(weft_dtype dtype) {
    static const char *const names[] = {"F32",  "F16",  "BF16", "I32",  "Q8_0", "Q4_0", "Q4_1", "Q5_0",
                                        "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "AWQ"};
    return dtype >= WEFT_F32 && dtype <= WEFT_AWQ ? names[dtype - WEFT_F32] : "unknown";
}

bool wrt_check_shape(wrt_call *call, int64_t rows, int64_t cols) {
    return WRT_REQUIRE(call, rows >= 1 && rows <= WRT_MAX_DIM && cols >= 1 && cols <= WRT_MAX_DIM,
                       "rows (%lld) and cols (%lld) must each be from 1 to 2^30", (long long)rows, (long long)cols);
}

static bool check_size(wrt_call *call, const char *argument, const char *unit, int64_t has, int64_t want) {
    return WRT_REQUIRE(call, want == WRT_ANY || has == want, "%s has %lld %s; want %lld", argument, (long long)has,
                       unit, (long long)want);
}

wrt_view wrt_tensor_arg(wrt_call *call, const char *argument, weft_tensor t, weft_dtype dtype, int64_t rows,
                        int64_t cols) {
    wrt_view view = wrt_any_tensor(call, argument, t);
    bool fits = view.tensor &&
                WRT_REQUIRE(call, view.tensor->dtype == dtype, "%s is %s; want %s", argument,
                            wrt_dtype_name(view.tensor->dtype), wrt_dtype_name(dtype)) &&
                check_size(call, argument, "rows", view.rows, rows) &&
                check_size(call, argument, "columns", view.cols, cols);
    return fits ? view : (wrt_view){0};
}

wrt_view wrt_optional_arg(wrt_call *call, const char *argument, weft_tensor t, int64_t rows, int64_t cols) {
    return t.id ? wrt_tensor_arg(call, argument, t, WEFT_F32, rows, cols) : (wrt_view){0};
}

wrt_matrix wrt_weight_arg(wrt_call *call, const char *argument, weft_weight w, int64_t rows, int64_t cols) {
    const wrt_weight *weight = wrt_find(call, WRT_WEIGHT, argument, w.id);
    bool fits = weight && check_size(call, argument, "rows", weight->matrix.rows, rows) &&
                check_size(call, argument, "columns", weight->matrix.cols, cols);
    return fits ? weight->matrix : (wrt_matrix){0};
}

wrt_norm wrt_norm_arg(wrt_call *call, const char *argument, weft_norm norm, int64_t width, wrt_view *weight) {
    char name[32];
    (void)snprintf(name, sizeof name, "%s.weight", argument);
    *weight = wrt_optional_arg(call, name, norm.weight, 1, width);
    weight->argument = argument;
    (void)WRT_REQUIRE(call, isfinite(norm.eps) && norm.eps >= 0, "%s.eps is %g", argument, norm.eps);
    return (wrt_norm){weight->data, norm.eps};
}

wrt_rope wrt_rope_arg(wrt_call *call, weft_rope rope, int64_t head_dim, wrt_view *freqs) {
    *freqs = wrt_optional_arg(call, "rope.freqs", rope.freqs, 1, WRT_ANY);
    (void)WRT_REQUIRE(call, 2 * freqs->cols <= head_dim, "rope.freqs has %lld values; a head of %lld has %lld pairs",
                      (long long)freqs->cols, (long long)head_dim, (long long)head_dim / 2);
    return (wrt_rope){freqs->data, (int32_t)freqs->cols, rope.interleaved != 0,
                      wrt_scale_arg(call, "rope.scale", rope.scale, 1)};
}

float wrt_scale_arg(wrt_call *call, const char *argument, float value, float otherwise) {
    (void)WRT_REQUIRE(call, isfinite(value), "%s is %g", argument, value);
    return value == 0 ? otherwise : value;
}

bool wrt_activation_arg(wrt_call *call, weft_activation activation) {
    return WRT_REQUIRE(call, activation == WEFT_SILU || activation == WEFT_GELU_TANH,
                       "activation is %d; want WEFT_SILU or WEFT_GELU_TANH", (int)activation);
}

bool wrt_apart(wrt_call *call, wrt_view out, wrt_view in) {
    return WRT_REQUIRE(call,
                       !in.tensor || out.tensor != in.tensor || out.first_row >= in.first_row + in.rows ||
                           in.first_row >= out.first_row + out.rows,
                       "%s overlaps %s", out.argument, in.argument);
}

bool wrt_same_or_apart(wrt_call *call, wrt_view out, wrt_view in) {
    return out.data == in.data ? wrt_ok(call) : wrt_apart(call, out, in);
}
