// The ending of every matmul: from the sums of one row of x and one output to the stored result.
//
//   out[row][output] = capped((sum + bias[output]) * activation(gate's sum) + residual[row][output])
//
// The loads are apart from the arithmetic, so that a kernel can start them early and hide their trip to L2.
#pragma once

#include "matmul.cuh"

// Whether (row, output) is in the result, and not in the padding of a tile.
WEFT_DEVICE bool in_result(const Product &product, const Part &part, int row, int output) {
    int outputs = part.weight.rows; // read ahead of the test, which then needs no branch
    return row < product.rows && output < outputs;
}

// Where a row starts, in a part's out and in the residual.
WEFT_DEVICE int64_t row_start(const Part &part, int row) { return (int64_t)row * part.weight.rows; }

// These two give 0 if there is no such thing to add, or unless `wanted`.
WEFT_DEVICE float load_bias(const Part &part, int output, bool wanted) {
    return wanted && part.bias ? part.bias[output] : 0;
}

WEFT_DEVICE float load_residual(const Product &product, const Part &part, int row, int output, bool wanted) {
    return wanted && product.residual ? product.residual[row_start(part, row) + output] : 0;
}

// `scale` is a factor that both sums still lack, such as the norm's. Without a gate, gate_sum is ignored.
WEFT_DEVICE float finish_value(const Product &product, float sum, float gate_sum, float scale, float bias,
                               float residual) {
    float gate = product.gated ? activate(gate_sum * scale, product.activation) : 1;
    return (sum * scale + bias) * gate + residual;
}

// The last step, for a product that has a cap. matmul_tiled has no registers for it, and leaves it to finish_sums.
WEFT_DEVICE float capped(const Product &product, float value) {
    return product.cap * tanhf(__fdividef(value, product.cap));
}

WEFT_DEVICE void store_result(const Part &part, int row, int output, float value) {
    part.out[row_start(part, row) + output] = value;
}

// ---- Four outputs of one row at a time ----

// __fmul_rn is never fused with the bias's addition, so the bits do not depend on how the compiler lays that out.
WEFT_DEVICE float4 rescale4(float4 sum, float scale) {
    return make_float4(__fmul_rn(sum.x, scale), __fmul_rn(sum.y, scale), __fmul_rn(sum.z, scale),
                       __fmul_rn(sum.w, scale));
}

WEFT_DEVICE float4 through_gate4(const Gating &gating, float4 value, float4 gate) {
    return make_float4(gated_value(gating, value.x, gate.x), gated_value(gating, value.y, gate.y),
                       gated_value(gating, value.z, gate.z), gated_value(gating, value.w, gate.w));
}
