/* Opening, describing and closing devices. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blas.h"
#include "call.h"
#include "graph.h"
#include "object.h"
#include "peers.h"
#include "platform.h"
#include "probe.h"
#include "results.h"
#include "scratch.h"
#include "sized.h"
#include "upload.h"

static const wrt_limits usual_limits = {
    .pass_bytes = 640 << 20,
    .expansion_bytes = 512 << 20,
    .upload_bytes = 32 << 20,
    .delta_bytes = 160 << 20,
    .strided_blocks = 1 << 20,
    .grid_height = 65535,
};

/* For tests: with these, small inputs take the loops and fallbacks that otherwise only huge ones do. */
static const wrt_limits small_limits = {
    .pass_bytes = 16 << 10,
    .expansion_bytes = 64 << 10,
    .upload_bytes = 4 << 10,
    .delta_bytes = 100 << 10,
    .strided_blocks = 3,
    .grid_height = 2,
};

static bool variable_is(const char *name, const char *wanted) {
    const char *value = getenv(name);
    return value && strcmp(value, wanted) == 0;
}

static void apply_environment(wrt_context *context) {
    if (variable_is("WEFT_CUDA_PDL", "0")) context->overlap = false;
    if (variable_is("WEFT_CUDA_HOPPER", "0")) context->hopper = false;
    context->cublas = !variable_is("WEFT_CUDA_CUBLAS", "0");
    context->limits = variable_is("WEFT_CUDA_SMALL_LIMITS", "1") ? small_limits : usual_limits;
}

/* NVIDIA's drivers are known by a number of their own, not by the CUDA version that they support. */
static const char *const driver_advice =
    CUDART_VERSION / 1000 == 13 ? "update the driver to 580 or later" : "update the driver";

/* Fills in *card, or fails the call with the reason why that GPU cannot be used. */
static bool find_gpu(wrt_call *call, int gpu, struct cudaDeviceProp *card) {
    int count = 0;
    cudaError_t error = cudaGetDeviceCount(&count);
    int driver = 0; /* 1000 * major + 10 * minor */
    (void)cudaDriverGetVersion(&driver);
    if (error == cudaSuccess && gpu >= 0 && gpu < count) error = cudaGetDeviceProperties(card, gpu);
    (void)cudaGetLastError();

    if (gpu < 0)
        wrt_fail(call, WEFT_ERROR_INVALID, "gpu is %d", gpu);
    else if (driver == 0)
        wrt_fail(call, WEFT_ERROR_UNAVAILABLE, "no NVIDIA driver was found");
    else if (error == cudaErrorInsufficientDriver)
        wrt_fail(call, WEFT_ERROR_UNAVAILABLE, "the NVIDIA driver supports CUDA %d.%d, but this build needs %d.0; %s",
                 driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000, driver_advice);
    else if (error != cudaSuccess)
        wrt_fail(call, WEFT_ERROR_UNAVAILABLE, "no usable GPU: %s", cudaGetErrorString(error));
    else if (gpu >= count)
        wrt_fail(call, WEFT_ERROR_UNAVAILABLE, "gpu is %d, but the machine has %d", gpu, count);
    else if (card->major < 8)
        wrt_fail(call, WEFT_ERROR_UNAVAILABLE, "%s is sm_%d%d; Weft needs sm_80 or later", card->name, card->major,
                 card->minor);
    return wrt_ok(call);
}

static void set_up(wrt_call *call, int gpu, const struct cudaDeviceProp *card) {
    wrt_context *context = call->context;
    context->gpu = gpu;
    (void)snprintf(context->name, sizeof context->name, "%s", card->name);
    context->capability = 10 * card->major + card->minor;
    context->sms = card->multiProcessorCount;
    context->shared_limit = card->sharedMemPerBlockOptin;
    context->integrated = card->integrated != 0;

    (void)WRT_CUDA(call, cudaSetDevice(gpu));
    (void)WRT_CUDA(call, cudaStreamCreateWithFlags(&context->stream, cudaStreamNonBlocking));
    wrt_staging_open(call);
    wrt_scratch_open(call);
    if (!wrt_ok(call)) return;
    wrt_probe_kernels(call);
    context->stats.launches = 0; /* the probe is not the caller's work */
    apply_environment(context);
}

/* Frees all that a device holds. It also works after a fault, and after a set_up that failed part of the way. */
static void tear_down(wrt_context *context) {
    wrt_abandon_recording(context);
    if (context->stream) (void)cudaStreamSynchronize(context->stream);
    wrt_destroy_all(context);
    wrt_await_disconnection(context);
    wrt_blas_close(context);
    wrt_scratch_close(context);
    wrt_staging_close(context);
    if (context->stream) (void)cudaStreamDestroy(context->stream);
    (void)cudaGetLastError();
}

WEFT_API weft_status weft_device_open(int32_t gpu, weft_device *device) {
    wrt_call call = {.name = __func__, .status = WEFT_OK};
    if (!WRT_REQUIRE(&call, device, "device is NULL")) return call.status;
    device->id = 0;
    struct cudaDeviceProp card = {0};
    if (!find_gpu(&call, gpu, &card)) return call.status;

    call = wrt_begin_new_device(__func__);
    if (!call.context) return call.status;
    set_up(&call, gpu, &card);
    if (!wrt_ok(&call)) {
        tear_down(call.context);
        return wrt_end_and_remove_device(&call);
    }
    device->id = call.context->id;
    return wrt_end(&call);
}

WEFT_API weft_status weft_device_make_batch_invariant(weft_device device) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    if (wrt_ok(&call)) call.context->invariant = true;
    return wrt_end(&call);
}

static wrt_thread_result close_when_drained(void *argument) {
    wrt_context *context = argument;
    (void)cudaSetDevice(context->gpu);
    (void)cudaStreamSynchronize(context->stream);
    wrt_call call = wrt_begin_on_closing_device(__func__, context);
    tear_down(context);
    (void)wrt_end_and_remove_device(&call);
    return 0;
}

/* Leaves a device that is still giving up its aborted collectives to another thread. Returns whether it did. */
static bool close_later(wrt_context *context) {
    if (context->recording || !wrt_is_spoiled(context) || wrt_drains_soon(context)) return false;
    wrt_forget_device_groups(context->id);
    context->closing = wrt_start_thread(close_when_drained, context);
    return context->closing;
}

WEFT_API weft_status weft_device_close(weft_device device) {
    wrt_abort_device_groups(device.id); /* a thread that waits for a collective holds the device's lock */
    /* It begins as an op does, so that a thread may close a device on which it is recording. */
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    if (!call.context) return wrt_end(&call);
    bool another_thread_records = call.status == WEFT_ERROR_INVALID;
    if (another_thread_records) return wrt_end(&call);
    call.status = WEFT_OK; /* a CUDA fault does not keep a device open */
    if (close_later(call.context)) return wrt_end(&call);
    tear_down(call.context);
    return wrt_end_and_remove_device(&call);
}

WEFT_API weft_status weft_device_info(weft_device device, weft_info *info) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    int driver = 0;
    if (!WRT_CUDA(&call, cudaMemGetInfo(&free_bytes, &total_bytes))) return wrt_end(&call);
    if (!WRT_CUDA(&call, cudaDriverGetVersion(&driver))) return wrt_end(&call);
    weft_info result = {
        .driver_version = driver,
        .compute_capability = call.context->capability,
        .total_memory = (int64_t)total_bytes,
        .free_memory = (int64_t)free_bytes,
        .integrated = call.context->integrated,
        .fp8_products = call.context->hopper,
    };
    memcpy(result.name, call.context->name, sizeof result.name);
    (void)snprintf(result.compiler, sizeof result.compiler, "%s", wrt_compiler_version());
#ifdef WEFT_EMULATOR
    result.emulated = 1;
#endif
    wrt_write_info(&call, info, &result);
    return wrt_end(&call);
}

WEFT_API weft_status weft_device_stats(weft_device device, weft_stats *stats) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    if (!wrt_ok(&call)) return wrt_end(&call);
    const wrt_stats *so_far = &call.context->stats;
    weft_stats result = {
        .bytes_written = so_far->bytes_written,
        .bytes_read = so_far->bytes_read,
        .launches = so_far->launches,
        .replays = so_far->replays,
        .memory_in_use = so_far->memory_in_use,
    };
    wrt_write_stats(&call, stats, &result);
    return wrt_end(&call);
}

WEFT_API weft_status weft_device_sync(weft_device device) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_await_results(&call);
    return wrt_end(&call);
}
