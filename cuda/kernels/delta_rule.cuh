// The arguments of the delta kernels, and the gated delta rule for one row, on a state in registers.
//
//   matrix     the S of one value head. The matrices follow the ring in a state, each stored as [value_dim][key_dim].
//   column     the key_dim values of S that one value of v and of the output belongs to. No column affects another.
//   group      the Size::LANES consecutive lanes that hold two neighbouring columns, so that a sum needs only shuffles
//
// clang-format off
// A lane has four runs of four values from each of its columns, and the same of q and k. With 8 lanes:
//
//   | l0 | l1 | ... | l7 | l0 | l1 | ... | l7 | l0 | ...
//   0    4    8          32                   64
// clang-format on
#pragma once

#include "convolution.cuh"

// ---- Sizes, a policy ----
//
//   DIM        heads are padded with zeros to this size
//   LANES      in a group
//   MAX_TAPS   of the convolution
//   EXACT      the heads and the taps have just those sizes, so everything is made of aligned float4s

// The size of all the Qwen3.5 models.
struct UsualDelta {
    static constexpr int DIM = 128, LANES = DIM / 16, MAX_TAPS = 4;
    static constexpr bool EXACT = true;
};

struct AnyDelta {
    static constexpr int DIM = WEFT_MAX_DELTA_DIM, LANES = DIM / 16, MAX_TAPS = WEFT_MAX_TAPS;
    static constexpr bool EXACT = false;
};

// ---- The arguments ----

// The checked arguments of weft_op_delta_net.
struct DeltaParams {
    uint64_t *stamp;
    Recurrence state;
    Convolution convolution;
    float *out;                            // [row][value_heads][value_dim]
    const float *gate;                     // likewise
    const float *decay, *strength;         // [row][value_heads]
    const float *decay_scale, *decay_bias; // [value_heads]
    const float *convolved;                // [row][channels]: for delta_scan, what convolve_rows made of q, k and v
    wrt_norm norm;
    int key_heads, value_heads;
    int sharing; // value heads for each key head
    int key_dim, value_dim;
    bool cyclic;
};

// What a row's channels hold, in their order.
enum { DELTA_Q, DELTA_K, DELTA_V, DELTA_PARTS };

// The same parameters, in a form that lets the compiler drop the tests of sizes: they would be much of a short kernel.
template <class Size>
WEFT_DEVICE DeltaParams with_constants(DeltaParams p) {
    p.convolution.factor = nullptr;
    if constexpr (Size::EXACT) {
        p.key_dim = Size::DIM;
        p.value_dim = Size::DIM;
        p.convolution.taps = Size::MAX_TAPS;
    }
    return p;
}

// A value head, and the key head that it uses.
struct Head {
    int value, key;
    bool leads; // it is the first to use that key head
};

WEFT_DEVICE Head find_head(const DeltaParams &p, unsigned value_head) {
    Head head;
    head.value = value_head;
    head.key = p.cyclic ? value_head % p.key_heads : value_head / p.sharing;
    head.leads = head.value == (p.cyclic ? head.key : head.key * p.sharing);
    return head;
}

// Value head i of those that use a key head.
WEFT_DEVICE Head find_sharer(const DeltaParams &p, int key_head, int i) {
    Head head;
    head.value = p.cyclic ? i * p.key_heads + key_head : key_head * p.sharing + i;
    head.key = key_head;
    head.leads = i == 0;
    return head;
}

WEFT_DEVICE int part_dim(const DeltaParams &p, int part) { return part == DELTA_V ? p.value_dim : p.key_dim; }

// Where a head's q, k or v begins among the channels.
WEFT_DEVICE int first_channel(const DeltaParams &p, const Head &head, int part) {
    return part * p.key_heads * p.key_dim + (part == DELTA_V ? head.value : head.key) * part_dim(p, part);
}

WEFT_DEVICE int matrix_offset(const DeltaParams &p, const Head &head) {
    return p.convolution.taps * p.convolution.channels + head.value * p.key_dim * p.value_dim;
}

// Where a head of a row begins, in out and in gate.
WEFT_DEVICE int64_t head_offset(const DeltaParams &p, int row, int head) {
    return ((int64_t)row * p.value_heads + head) * p.value_dim;
}

// ---- A group's two columns ----

struct Columns {
    float4 runs[2][4];
};

// The first column of this thread's group, among those that its block holds.
template <class Size>
WEFT_DEVICE int group_col() {
    return threadIdx.x / Size::LANES * 2;
}

// Where a lane's run begins, in a column or in a head of q or k.
template <class Size>
WEFT_DEVICE int run_start(int run) {
    return 4 * (run * Size::LANES + threadIdx.x % Size::LANES);
}

// Columns `col` and the next. They are zeros past the matrix, and in a `fresh` one.
template <class Size>
WEFT_DEVICE Columns load_columns(const DeltaParams &p, const float *matrix, int col, bool fresh) {
    Columns columns = {};
    if (fresh) return columns;
    const float *first = matrix + col * p.key_dim;
    WEFT_UNROLL
    for (int run = 0; run < 4; run++) {
        WEFT_UNROLL
        for (int c = 0; c < 2; c++) {
            if constexpr (Size::EXACT)
                columns.runs[c][run] = ((const float4 *)first)[(c * Size::DIM + run_start<Size>(run)) / 4];
            else if (col + c < p.value_dim)
                columns.runs[c][run] = load4(first + c * p.key_dim, run_start<Size>(run), p.key_dim);
        }
    }
    return columns;
}

template <class Size>
WEFT_DEVICE void store_columns(const DeltaParams &p, float *matrix, int col, const Columns &columns) {
    float *first = matrix + col * p.key_dim;
    WEFT_UNROLL
    for (int run = 0; run < 4; run++) {
        WEFT_UNROLL
        for (int c = 0; c < 2; c++) {
            if constexpr (Size::EXACT)
                ((float4 *)first)[(c * Size::DIM + run_start<Size>(run)) / 4] = columns.runs[c][run];
            else if (col + c < p.value_dim)
                store4(first + c * p.key_dim, run_start<Size>(run), p.key_dim, columns.runs[c][run]);
        }
    }
}

// ---- One row ----

// Of one head in one row: how much of S is kept, and how strongly the row is written into it.
struct Gates {
    float kept, strength;
};

// What they are made of. It is loaded apart, so that a kernel can do other work while it waits.
struct GateInputs {
    float decay, decay_bias, decay_scale, strength;
};

WEFT_DEVICE GateInputs load_gate_inputs(const DeltaParams &p, int row, const Head &head) {
    int64_t at = (int64_t)row * p.value_heads + head.value;
    GateInputs in;
    in.decay = p.decay[at];
    in.decay_bias = p.decay_bias[head.value];
    in.decay_scale = p.decay_scale[head.value];
    in.strength = p.strength[at];
    return in;
}

// The decay takes the exact functions, since its error compounds over the rows that S remembers.
WEFT_DEVICE Gates compute_gates(const GateInputs &in) {
    float decay = in.decay + in.decay_bias;
    float softplus = fmaxf(decay, 0) + log1pf(expf(-fabsf(decay)));
    Gates gates;
    gates.kept = expf(in.decay_scale * softplus);
    gates.strength = __frcp_rn(1 + fast_exp2(-LOG2_E * in.strength));
    return gates;
}

// What the norms multiply k and q by. For q, `times` is key_dim.
WEFT_DEVICE float inverse_length(float squares, int times = 1) { return rsqrtf((squares + 1e-6f) * (float)times); }

// The numbers that let a row use q and k as they are, without their norms, and read its output from the old S:
//
//   change = write * (v - recall * S^T k)      out = query * (kept * S^T q + overlap * change)
//   S      = kept * S + k change^T
struct Factors {
    float kept, write, recall, query, overlap;
};

WEFT_DEVICE float add_products(float sum, float4 a, float4 b) {
    return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

// The whole warp calls this, and each group for the q and k that it likes. They are in shared memory, padded.
template <class Size>
WEFT_DEVICE Factors compute_factors(const DeltaParams &p, const float *q, const float *k, Gates gates) {
    float query_squares = 0;
    float key_squares = 0;
    float overlap = 0;
    WEFT_UNROLL
    for (int run = 0; run < 4; run++) {
        float4 query = *(const float4 *)(q + run_start<Size>(run));
        float4 key = *(const float4 *)(k + run_start<Size>(run));
        query_squares = add_products(query_squares, query, query);
        key_squares = add_products(key_squares, key, key);
        overlap = add_products(overlap, query, key);
    }
    float key_scale = inverse_length(warp_sum<Size::LANES>(key_squares));
    Factors f;
    f.kept = gates.kept;
    f.write = gates.strength * key_scale;
    f.recall = gates.kept * key_scale;
    f.query = inverse_length(warp_sum<Size::LANES>(query_squares), p.key_dim);
    f.overlap = warp_sum<Size::LANES>(overlap);
    return f;
}

// Takes the columns one row further. v points at their two values. Lane c of the group gets the output of column c.
template <class Size>
WEFT_DEVICE float apply_rule(Columns &columns, const float *q, const float *k, const float *v, const Factors &f) {
    float recalled[2] = {};
    float read[2] = {};
    WEFT_UNROLL
    for (int run = 0; run < 4; run++) {
        float4 query = *(const float4 *)(q + run_start<Size>(run));
        float4 key = *(const float4 *)(k + run_start<Size>(run));
        WEFT_UNROLL
        for (int c = 0; c < 2; c++) {
            recalled[c] = add_products(recalled[c], columns.runs[c][run], key);
            read[c] = add_products(read[c], columns.runs[c][run], query);
        }
    }
    float change[2], out[2];
    WEFT_UNROLL
    for (int c = 0; c < 2; c++) {
        change[c] = f.write * (v[c] - f.recall * warp_sum<Size::LANES>(recalled[c]));
        out[c] = f.query * (f.kept * warp_sum<Size::LANES>(read[c]) + f.overlap * change[c]);
    }
    WEFT_UNROLL
    for (int run = 0; run < 4; run++) {
        float4 key = *(const float4 *)(k + run_start<Size>(run));
        WEFT_UNROLL
        for (int c = 0; c < 2; c++)
            columns.runs[c][run] = add4(scale4(columns.runs[c][run], f.kept), scale4(key, change[c]));
    }
    return threadIdx.x % Size::LANES == 0 ? out[0] : out[1];
}

// Whether this lane has an output from apply_rule, and for which column.
template <class Size>
WEFT_DEVICE bool find_output(const DeltaParams &p, int col, int *output_col) {
    int lane = threadIdx.x % Size::LANES;
    *output_col = col + lane;
    return lane < 2 && *output_col < p.value_dim;
}
