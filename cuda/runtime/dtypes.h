/* Code generated from internal/op/dtype.go by "go generate ./internal/op". DO NOT EDIT. */
#ifndef WEFT_DTYPES_H
#define WEFT_DTYPES_H

#include <stdbool.h>

#include "../cuda_backend.h"

/* Calls X(name, values, bytes) for each type WEFT_<name>. A row of that type is stored as a run of blocks, each of so
 * many values in so many bytes. Both are 0 for a type that is stored in some other way. */
/* clang-format off */
#define WRT_FOR_EACH_DTYPE(X) \
    X(F32, 1, 4) \
    X(F16, 1, 2) \
    X(BF16, 1, 2) \
    X(I32, 1, 4) \
    X(Q8_0, 32, 34) \
    X(Q4_0, 32, 18) \
    X(Q4_1, 32, 20) \
    X(Q5_0, 32, 22) \
    X(Q5_1, 32, 24) \
    X(Q2_K, 256, 84) \
    X(Q3_K, 256, 110) \
    X(Q4_K, 256, 144) \
    X(Q5_K, 256, 176) \
    X(Q6_K, 256, 210) \
    X(AWQ, 0, 0) \
    X(MXFP4, 32, 17) \
    X(IQ4_NL, 32, 18) \
    X(IQ4_XS, 256, 136) \
    X(IQ2_XXS, 256, 66) \
    X(IQ2_XS, 256, 74) \
    X(IQ2_S, 256, 82) \
    X(IQ3_XXS, 256, 98) \
    X(IQ3_S, 256, 110) \
    X(FP8_B128, 128, 132) \
    X(NVFP4_B256, 256, 148)
/* clang-format on */

static inline const char *wrt_dtype_name(weft_dtype dtype) {
#define WRT_ROW(name, values, bytes)                                                                                   \
    if (dtype == WEFT_##name) return #name;
    WRT_FOR_EACH_DTYPE(WRT_ROW)
#undef WRT_ROW
    return "unknown";
}

/* The values in one block; 0 for an unknown type. */
static inline int wrt_block_values(weft_dtype dtype) {
#define WRT_ROW(name, values, bytes)                                                                                   \
    if (dtype == WEFT_##name) return values;
    WRT_FOR_EACH_DTYPE(WRT_ROW)
#undef WRT_ROW
    return 0;
}

/* The size of one block; 0 for an unknown type. */
static inline int wrt_block_bytes(weft_dtype dtype) {
#define WRT_ROW(name, values, bytes)                                                                                   \
    if (dtype == WEFT_##name) return bytes;
    WRT_FOR_EACH_DTYPE(WRT_ROW)
#undef WRT_ROW
    return 0;
}

/* What the length of a row of blocks must be a multiple of; 0 for an unknown type. */
static inline int wrt_cols_multiple(weft_dtype dtype) {
    if (dtype == WEFT_FP8_B128) return 32;
    if (dtype == WEFT_NVFP4_B256) return 32;
    return wrt_block_values(dtype);
}

/* Whether this is a type of weight that is stored as rows of blocks, and so one that weft_weight_new takes. */
static inline bool wrt_is_block_weight(weft_dtype dtype) {
    if (dtype == WEFT_F32) return true;
    if (dtype == WEFT_F16) return true;
    if (dtype == WEFT_BF16) return true;
    if (dtype == WEFT_Q8_0) return true;
    if (dtype == WEFT_Q4_0) return true;
    if (dtype == WEFT_Q4_1) return true;
    if (dtype == WEFT_Q5_0) return true;
    if (dtype == WEFT_Q5_1) return true;
    if (dtype == WEFT_Q2_K) return true;
    if (dtype == WEFT_Q3_K) return true;
    if (dtype == WEFT_Q4_K) return true;
    if (dtype == WEFT_Q5_K) return true;
    if (dtype == WEFT_Q6_K) return true;
    if (dtype == WEFT_MXFP4) return true;
    if (dtype == WEFT_IQ4_NL) return true;
    if (dtype == WEFT_IQ4_XS) return true;
    if (dtype == WEFT_IQ2_XXS) return true;
    if (dtype == WEFT_IQ2_XS) return true;
    if (dtype == WEFT_IQ2_S) return true;
    if (dtype == WEFT_IQ3_XXS) return true;
    if (dtype == WEFT_IQ3_S) return true;
    if (dtype == WEFT_FP8_B128) return true;
    if (dtype == WEFT_NVFP4_B256) return true;
    return false;
}

#endif
