/* The public structs that begin with their size. The caller may have been compiled against an older or a newer header
 * than the library, so the rest of the library never touches the struct that it passed. */
#ifndef WEFT_RUNTIME_SIZED_H
#define WEFT_RUNTIME_SIZED_H

#include "error.h"

/* Each of these returns a copy of the caller's struct in the library's own layout, with zeros in the fields that the
 * caller's lacks. The copy lasts until the call ends. On failure they return NULL. */
const weft_matmul_args *wrt_read_matmul_args(wrt_call *call, const weft_matmul_args *args);
const weft_feed_forward_args *wrt_read_feed_forward_args(wrt_call *call, const weft_feed_forward_args *args);
const weft_experts_args *wrt_read_experts_args(wrt_call *call, const weft_experts_args *args);
const weft_join_args *wrt_read_join_args(wrt_call *call, const weft_join_args *args);
const weft_attention_args *wrt_read_attention_args(wrt_call *call, const weft_attention_args *args);
const weft_sparse_attention_args *wrt_read_sparse_attention_args(wrt_call *call,
                                                                 const weft_sparse_attention_args *args);
const weft_adjust_args *wrt_read_adjust_args(wrt_call *call, const weft_adjust_args *args);
const weft_short_conv_args *wrt_read_short_conv_args(wrt_call *call, const weft_short_conv_args *args);
const weft_delta_net_args *wrt_read_delta_net_args(wrt_call *call, const weft_delta_net_args *args);
const weft_encoder_attention_args *wrt_read_encoder_attention_args(wrt_call *call,
                                                                   const weft_encoder_attention_args *args);
const weft_encoder_feed_forward_args *wrt_read_encoder_feed_forward_args(wrt_call *call,
                                                                         const weft_encoder_feed_forward_args *args);
const weft_pool_args *wrt_read_pool_args(wrt_call *call, const weft_pool_args *args);

/* Each of these copies the fields of `result` that the caller's struct has too. It leaves the caller's size alone. */
void wrt_write_info(wrt_call *call, weft_info *info, const weft_info *result);
void wrt_write_stats(wrt_call *call, weft_stats *stats, const weft_stats *result);

#ifdef __cplusplus
extern "C++" {
static inline auto wrt_read_args(wrt_call *call, const weft_matmul_args *args) {
    return wrt_read_matmul_args(call, args);
}
static inline auto wrt_read_args(wrt_call *call, const weft_feed_forward_args *args) {
    return wrt_read_feed_forward_args(call, args);
}
static inline auto wrt_read_args(wrt_call *call, const weft_experts_args *args) {
    return wrt_read_experts_args(call, args);
}
static inline auto wrt_read_args(wrt_call *call, const weft_join_args *args) { return wrt_read_join_args(call, args); }
static inline auto wrt_read_args(wrt_call *call, const weft_attention_args *args) {
    return wrt_read_attention_args(call, args);
}
static inline auto wrt_read_args(wrt_call *call, const weft_sparse_attention_args *args) {
    return wrt_read_sparse_attention_args(call, args);
}
static inline auto wrt_read_args(wrt_call *call, const weft_adjust_args *args) {
    return wrt_read_adjust_args(call, args);
}
static inline auto wrt_read_args(wrt_call *call, const weft_short_conv_args *args) {
    return wrt_read_short_conv_args(call, args);
}
static inline auto wrt_read_args(wrt_call *call, const weft_delta_net_args *args) {
    return wrt_read_delta_net_args(call, args);
}
static inline auto wrt_read_args(wrt_call *call, const weft_encoder_attention_args *args) {
    return wrt_read_encoder_attention_args(call, args);
}
static inline auto wrt_read_args(wrt_call *call, const weft_encoder_feed_forward_args *args) {
    return wrt_read_encoder_feed_forward_args(call, args);
}
static inline auto wrt_read_args(wrt_call *call, const weft_pool_args *args) { return wrt_read_pool_args(call, args); }
}

/* The first step of an entry point that takes such a struct. It assigns to `args`, which from then on points at the
 * library's copy, and yields wrt_ok(call). */
#define WRT_SIZED(call, args) (((args) = wrt_read_args(call, args)) != NULL)
#endif

#endif
