/* Opening, locking and closing devices. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "platform.h"
#include "runtime.h"

/* A device's id is its seat in the low byte and a serial number above. Seats are never freed, so a stale handle can
 * always be locked and found out. */
enum { SEATS = 256 };

static struct {
    wrt_lock lock; /* guards context */
    wrt_context context;
    bool taken; /* guarded by seating */
} seats[SEATS];

static wrt_lock seating = WRT_LOCK_INITIALIZER;
static uint64_t serial;

wrt_call wrt_begin(const char *name, weft_device device, wrt_role role) {
    wrt_call call = {name, NULL, WEFT_OK};
    wrt_acquire(&seating);
    bool issued = device.id >= SEATS && device.id / SEATS <= serial;
    wrt_release(&seating);
    if (!WRT_REQUIRE(&call, issued, "device was not made by weft_device_open")) return call;
    wrt_acquire(&seats[device.id % SEATS].lock);
    wrt_context *context = &seats[device.id % SEATS].context;
    if (context->id != device.id) {
        wrt_release(&seats[device.id % SEATS].lock);
        wrt_fail(&call, WEFT_ERROR_CLOSED, "device is closed");
        return call;
    }
    call.context = context;
    if (WRT_REQUIRE(&call, !context->recording || (role == WRT_OP && wrt_recording_here(context)),
                    "device is recording a graph, and takes only ops from the thread that began it"))
        wrt_cuda_result(&call, cudaSetDevice(context->gpu));
    return call;
}

weft_status wrt_end(wrt_call *call) {
    if (call->context) wrt_release(&seats[call->context->id % SEATS].lock);
    return call->status;
}

static bool switched(const char *variable, const char *to) {
    const char *value = getenv(variable);
    return value && strcmp(value, to) == 0;
}

static const wrt_limits usual_limits = {
    .pass_bytes = 640 << 20, .expansion_bytes = 512 << 20, .upload_bytes = 32 << 20, .strided_blocks = 1 << 20};
/* With these, small inputs take the loops and fallbacks that otherwise only huge ones do. */
static const wrt_limits small_limits = {
    .pass_bytes = 16 << 10, .expansion_bytes = 64 << 10, .upload_bytes = 4 << 10, .strided_blocks = 3};

static bool find_gpu(wrt_call *call, int gpu, struct cudaDeviceProp *card) {
    int count = 0, driver = 0;
    cudaError_t error = cudaGetDeviceCount(&count);
    (void)cudaDriverGetVersion(&driver);
    if (error == cudaSuccess && gpu >= 0 && gpu < count) error = cudaGetDeviceProperties(card, gpu);
    (void)cudaGetLastError();

    const weft_status missing = WEFT_ERROR_UNAVAILABLE;
    if (gpu < 0)
        wrt_fail(call, WEFT_ERROR_INVALID, "gpu is %d", gpu);
    else if (driver == 0)
        wrt_fail(call, missing, "no NVIDIA driver was found");
    else if (error == cudaErrorInsufficientDriver)
        wrt_fail(call, missing, "the NVIDIA driver supports CUDA %d.%d, but this build needs %d.0; update the driver",
                 driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    else if (error != cudaSuccess)
        wrt_fail(call, missing, "no usable GPU: %s", cudaGetErrorString(error));
    else if (gpu >= count)
        wrt_fail(call, missing, "gpu is %d, but the machine has %d", gpu, count);
    else if (card->major < 8)
        wrt_fail(call, missing, "%s is sm_%d%d; Weft needs sm_80 or later", card->name, card->major, card->minor);
    return wrt_ok(call);
}

/* Returns the locked, empty context of a free seat. */
static wrt_context *take_seat(wrt_call *call) {
    wrt_acquire(&seating);
    for (int i = 0; serial == 0 && i < SEATS; i++) wrt_lock_init(&seats[i].lock);
    int seat = 0;
    while (seat < SEATS && seats[seat].taken) seat++;
    uint64_t id = ++serial * SEATS + (uint64_t)seat;
    if (seat < SEATS) seats[seat].taken = true;
    wrt_release(&seating);
    if (seat == SEATS) {
        wrt_fail(call, WEFT_ERROR_OUT_OF_MEMORY, "%d devices are open already", SEATS);
        return NULL;
    }
    wrt_acquire(&seats[seat].lock);
    seats[seat].context.id = id;
    return &seats[seat].context;
}

/* Frees all that the call's device holds, ends the call and gives the seat up. */
static weft_status leave_seat(wrt_call *call) {
    wrt_context *context = call->context;
    uint64_t seat = context->id % SEATS;
    if (context->stream) (void)cudaStreamSynchronize(context->stream);
    for (size_t i = 0; i < context->slot_count; i++)
        if (context->slots[i].object) wrt_destroy(context, context->slots[i].object);
    free(context->slots);
    wrt_blas_close(context);
    wrt_memory_close(context);
    if (context->stream) (void)cudaStreamDestroy(context->stream);
    (void)cudaGetLastError();
    memset(context, 0, sizeof *context);
    wrt_release(&seats[seat].lock);
    wrt_acquire(&seating);
    seats[seat].taken = false;
    wrt_release(&seating);
    return call->status;
}

WEFT_API weft_status weft_device_open(int32_t gpu, weft_device *device) {
    wrt_call call = {__func__, NULL, WEFT_OK};
    struct cudaDeviceProp card = {0};
    if (!WRT_REQUIRE(&call, device, "device is NULL")) return call.status;
    device->id = 0;
    if (!find_gpu(&call, gpu, &card)) return call.status;
    wrt_context *context = call.context = take_seat(&call);
    if (!context) return call.status;
    context->gpu = gpu;
    (void)snprintf(context->name, sizeof context->name, "%s", card.name);
    context->capability = 10 * card.major + card.minor;
    context->sms = card.multiProcessorCount;
    context->shared_limit = card.sharedMemPerBlockOptin;
    if (WRT_CUDA(&call, cudaSetDevice(gpu)) &&
        WRT_CUDA(&call, cudaStreamCreateWithFlags(&context->stream, cudaStreamNonBlocking)) && wrt_memory_open(&call))
        wrt_probe_kernels(&call);
    if (!wrt_ok(&call)) return leave_seat(&call);
    context->overlap &= !switched("WEFT_CUDA_PDL", "0");
    context->hopper &= !switched("WEFT_CUDA_HOPPER", "0");
    context->cublas = !switched("WEFT_CUDA_CUBLAS", "0");
    context->limits = switched("WEFT_CUDA_SMALL_LIMITS", "1") ? small_limits : usual_limits;
    context->stats.launches = 0;
    device->id = context->id;
    return wrt_end(&call);
}

WEFT_API weft_status weft_device_close(weft_device device) {
    wrt_call call = wrt_begin(__func__, device, WRT_OP);
    if (!call.context || call.status == WEFT_ERROR_INVALID) return wrt_end(&call);
    wrt_abandon_recording(call.context);
    call.status = WEFT_OK;
    return leave_seat(&call);
}

WEFT_API weft_status weft_device_info(weft_device device, weft_info *info) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    size_t free_bytes = 0, total_bytes = 0;
    int driver = 0;
    if (WRT_SIZED(&call, info) && WRT_CUDA(&call, cudaMemGetInfo(&free_bytes, &total_bytes)) &&
        WRT_CUDA(&call, cudaDriverGetVersion(&driver))) {
        *info = (weft_info){.size = sizeof *info,
                            .driver_version = driver,
                            .compute_capability = call.context->capability,
                            .total_memory = (int64_t)total_bytes,
                            .free_memory = (int64_t)free_bytes};
        memcpy(info->name, call.context->name, sizeof info->name);
        (void)snprintf(info->compiler, sizeof info->compiler, "%s", wrt_compiler_version());
#ifdef WEFT_EMULATOR
        info->emulated = 1;
#endif
    }
    return wrt_end(&call);
}

WEFT_API weft_status weft_device_stats(weft_device device, weft_stats *stats) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    if (WRT_SIZED(&call, stats)) {
        *stats = call.context->stats;
        stats->size = sizeof *stats;
    }
    return wrt_end(&call);
}

WEFT_API weft_status weft_device_sync(weft_device device) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    (void)WRT_CUDA(&call, cudaStreamSynchronize(call.context->stream));
    return wrt_end(&call);
}
