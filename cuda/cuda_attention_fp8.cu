// The attention kernels for an FP8 cache.
#include "kernels/attention_cache_fp8.cuh"
#include "kernels/attention_launch.cuh"

void wrt_launch_attention_fp8(wrt_call *call, const Attention &a, int padded_dim, wrt_batch_shape shape) {
    launch_for_format<FP8Cache>(call, a, padded_dim, shape);
}
