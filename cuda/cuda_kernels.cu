// Entry points of the small ops: validate, choose a kernel, launch. The larger families have a cuda_*.cu each, so that
// an edit recompiles only its own.
#include "kernels/elementwise.cuh"
#include "kernels/sample.cuh"

struct ProbeParams {
    uint64_t *stamp;
    int32_t *report; // may be null
};

static __global__ void probe(const ProbeParams p) {
    await_inputs(p.stamp);
    if (p.report) p.report[0] = WEFT_HAS_DEPENDENT_LAUNCH, p.report[1] = WEFT_HAS_WGMMA;
}

void wrt_launch_nothing(wrt_call *call, const char *name) { launch(call, name, probe, dim3(1), 1, 0, ProbeParams{}); }

// What counts is the code that runs, not the card: kernels that the driver compiled from older PTX have no wait in
// them.
void wrt_probe_kernels(wrt_call *call) {
    int32_t *report = (int32_t *)call->context->staging.data;
    launch(call, "probe", probe, dim3(1), 1, 0, ProbeParams{nullptr, report});
    if (WRT_CUDA(call, cudaStreamSynchronize(call->context->stream)))
        call->context->overlap = report[0], call->context->hopper = report[1];
}

const char *wrt_compiler_version(void) { return WEFT_COMPILER_VERSION; }

WEFT_API weft_status weft_op_gather(weft_device device, weft_tensor out, weft_tensor x, weft_tensor rows) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    wrt_view in = wrt_tensor_arg(&call, "x", x, WEFT_F32, WRT_ANY, WRT_ANY);
    wrt_view index = wrt_tensor_arg(&call, "rows", rows, WEFT_I32, WRT_ANY, 1);
    wrt_view o = wrt_tensor_arg(&call, "out", out, WEFT_F32, index.rows, in.cols);
    wrt_apart(&call, o, in);
    wrt_guard_indices(&call, index, 0, in.rows);
    launch(&call, "gather_rows", gather_rows, dim3((unsigned)o.rows), ELEMENTWISE_THREADS, 0,
           GatherParams{nullptr, (float *)o.data, (const float *)in.data, (const int32_t *)index.data, (int)in.rows,
                        (int)in.cols});
    return wrt_end(&call);
}

WEFT_API weft_status weft_op_rmsnorm(weft_device device, weft_tensor out, weft_tensor x, weft_norm norm,
                                     weft_tensor residual) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    wrt_view in = wrt_tensor_arg(&call, "x", x, WEFT_F32, WRT_ANY, WRT_ANY), weight;
    wrt_norm n = wrt_norm_arg(&call, "norm", norm, WRT_ANY, &weight);
    wrt_view o = wrt_tensor_arg(&call, "out", out, WEFT_F32, in.rows, in.cols);
    wrt_view r = wrt_optional_arg(&call, "residual", residual, in.rows, in.cols);
    if (WRT_REQUIRE(&call, n.weight, "norm.weight is missing") &&
        WRT_REQUIRE(&call, in.cols % weight.cols == 0,
                    "norm.weight has %lld values, which does not divide the %lld columns of x", (long long)weight.cols,
                    (long long)in.cols) &&
        wrt_same_or_apart(&call, o, in) && wrt_same_or_apart(&call, o, r) && wrt_apart(&call, o, weight)) {
        int64_t runs = in.rows * (in.cols / weight.cols);
        int threads = (int)wrt_min(wrt_round_up(wrt_ceil_div(weight.cols, 4), 32), 512);
        launch(&call, "normalise_runs", normalise_runs, strided_grid(runs), threads, 32 * sizeof(float),
               NormParams{nullptr, (float *)o.data, (const float *)in.data, (const float *)r.data, n, runs,
                          (int)weight.cols});
    }
    return wrt_end(&call);
}

static void binary_op(wrt_call *call, weft_tensor out, const char *a_name, weft_tensor a, const char *b_name,
                      weft_tensor b, int activation) {
    wrt_view first = wrt_tensor_arg(call, a_name, a, WEFT_F32, WRT_ANY, WRT_ANY);
    wrt_view second = wrt_tensor_arg(call, b_name, b, WEFT_F32, first.rows, first.cols);
    wrt_view o = wrt_tensor_arg(call, "out", out, WEFT_F32, first.rows, first.cols);
    wrt_same_or_apart(call, o, first);
    wrt_same_or_apart(call, o, second);
    launch(call, "combine", combine, elementwise_grid(o.rows * o.cols), ELEMENTWISE_THREADS, 0,
           BinaryParams{nullptr, (float *)o.data, (const float *)first.data, (const float *)second.data,
                        o.rows * o.cols, activation});
}

WEFT_API weft_status weft_op_add(weft_device device, weft_tensor out, weft_tensor a, weft_tensor b) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    binary_op(&call, out, "a", a, "b", b, JUST_ADD);
    return wrt_end(&call);
}

WEFT_API weft_status weft_op_gate(weft_device device, weft_tensor out, weft_tensor gate, weft_tensor up,
                                  weft_activation activation) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    wrt_activation_arg(&call, activation);
    binary_op(&call, out, "gate", gate, "up", up, activation);
    return wrt_end(&call);
}

WEFT_API weft_status weft_op_rotate(weft_device device, weft_tensor x, weft_tensor positions, int32_t head_dim,
                                    weft_rope rope) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    wrt_view in = wrt_tensor_arg(&call, "x", x, WEFT_F32, WRT_ANY, WRT_ANY), freqs;
    wrt_view at = wrt_tensor_arg(&call, "positions", positions, WEFT_I32, in.rows, 1);
    (void)WRT_REQUIRE(&call, head_dim > 0 && in.cols % head_dim == 0,
                      "head_dim is %d, which does not divide the %lld columns of x", head_dim, (long long)in.cols);
    wrt_rope r = wrt_rope_arg(&call, rope, head_dim, &freqs);
    if (WRT_REQUIRE(&call, r.freqs, "rope.freqs is missing") && wrt_apart(&call, in, freqs)) {
        int heads = (int)(in.cols / head_dim);
        int64_t pairs = in.rows * heads * r.pairs;
        launch(&call, "rotate_heads", rotate_heads, elementwise_grid(pairs), ELEMENTWISE_THREADS, 0,
               RotateParams{nullptr, (float *)in.data, (const int32_t *)at.data, r, pairs, heads, head_dim});
    }
    return wrt_end(&call);
}

WEFT_API weft_status weft_op_sample(weft_device device, weft_tensor ids, weft_tensor logits, weft_tensor settings) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    wrt_view in = wrt_tensor_arg(&call, "logits", logits, WEFT_F32, WRT_ANY, WRT_ANY);
    wrt_view out = wrt_tensor_arg(&call, "ids", ids, WEFT_I32, in.rows, 1);
    wrt_view how = wrt_optional_arg(&call, "settings", settings, in.rows, SETTINGS);
    if (wrt_guard_computed(&call, out))
        launch_sample(&call, (int32_t *)out.data, (const float *)in.data, (const float *)how.data, (int)in.rows,
                      (int)in.cols);
    return wrt_end(&call);
}
