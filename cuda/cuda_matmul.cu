// The matmul entry point.
#include "kernels/matmul_fused.cuh"

static Product check_product(wrt_call *call, const weft_matmul_args *args) {
    static const char *const names[3][3] = {{"parts[0].weight", "parts[0].out", "parts[0].bias"},
                                            {"parts[1].weight", "parts[1].out", "parts[1].bias"},
                                            {"parts[2].weight", "parts[2].out", "parts[2].bias"}};
    Product m = {};
    int count = args->part_count;
    if (!WRT_REQUIRE(call, count >= 1 && count <= 3, "part_count is %d; want 1 to 3", count) ||
        !WRT_REQUIRE(call, count == 1 || !(args->gate.id || args->residual.id),
                     "%s needs a single part, but part_count is %d", args->gate.id ? "gate" : "residual", count))
        return m;
    wrt_view x = wrt_tensor_arg(call, "x", args->x, WEFT_F32, WRT_ANY, WRT_ANY), norm_weight, outs[3], biases[3];
    m.x = (const float *)x.data, m.rows = (int)x.rows, m.cols = (int)x.cols, m.part_count = count;
    m.norm = wrt_norm_arg(call, "norm", args->norm, x.cols, &norm_weight);
    int64_t all_cols = 0;
    for (int i = 0; i < count; i++) {
        wrt_matrix weight = wrt_weight_arg(call, names[i][0], args->parts[i].weight, WRT_ANY, x.cols);
        outs[i] = wrt_tensor_arg(call, names[i][1], args->parts[i].out, WEFT_F32, x.rows, weight.rows);
        biases[i] = wrt_optional_arg(call, names[i][2], args->parts[i].bias, 1, weight.rows);
        m.parts[i] = {weight, (float *)outs[i].data, (const float *)biases[i].data};
        all_cols += (int64_t)weight.rows * (args->gate.id ? 2 : 1);
    }
    (void)WRT_REQUIRE(call, all_cols <= WRT_MAX_DIM, "the weights have more than 2^30 rows together");
    for (int i = 0; i < count; i++) {
        wrt_apart(call, outs[i], x);
        wrt_apart(call, outs[i], norm_weight);
        for (int j = 0; j < count; j++)
            if (wrt_apart(call, outs[i], biases[j]) && j < i) wrt_apart(call, outs[i], outs[j]);
    }
    if (args->gate.id) {
        m.parts[m.part_count++].weight = wrt_weight_arg(call, "gate", args->gate, outs[0].cols, x.cols);
        m.gated = true;
    }
    wrt_activation_arg(call, args->activation);
    m.activation = args->activation;
    wrt_view residual = wrt_optional_arg(call, "residual", args->residual, x.rows, outs[0].cols);
    wrt_same_or_apart(call, outs[0], residual);
    m.residual = (const float *)residual.data;
    return m;
}

WEFT_API weft_status weft_op_matmul(weft_device device, const weft_matmul_args *args) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    if (WRT_SIZED(&call, args)) {
        Product m = check_product(&call, args);
        if (wrt_ok(&call) && !try_fused_matmul(&call, m)) wrt_staged_matmul(&call, m);
    }
    return wrt_end(&call);
}
