/* The cards that the emulator claims to be: by default the least that the kernels support, or else H100s. */
#include "machine.h"

#include <stdlib.h>
#include <string.h>

cudaError_t emu_read_setting(const char *name, long least, long most, long *value) {
    const char *text = getenv(name);
    if (!text || !*text) return cudaSuccess;
    char *end;
    *value = strtol(text, &end, 10);
    if (*end || *value < least || *value > most)
        return emu_error("%s is \"%s\": want a whole number from %ld to %ld", name, text, least, most);
    return cudaSuccess;
}

static cudaError_t read_profile(emu_settings *s) {
    static const emu_settings sm_80 = {.seed = 1, .sms = 4, .shared_kib = 99, .memory_mib = 4096};
    static const emu_settings hopper = {.hopper = true, .seed = 1, .sms = 132, .shared_kib = 227, .memory_mib = 81079};
    const char *name = getenv("WEFT_EMULATOR_PROFILE");
    *s = name && strcmp(name, "hopper") == 0 ? hopper : sm_80;
    if (s->hopper || !name || !*name || strcmp(name, "sm_80") == 0) return cudaSuccess;
    return emu_error("WEFT_EMULATOR_PROFILE is \"%s\": want sm_80 or hopper", name);
}

cudaError_t emu_read_settings(emu_settings *s) {
    cudaError_t error = read_profile(s);
    if (!error) error = emu_read_setting("WEFT_EMULATOR_SEED", 0, INT32_MAX, &s->seed);
    if (!error) error = emu_read_setting("WEFT_EMULATOR_SMS", 1, 1 << 20, &s->sms);
    if (!error) error = emu_read_setting("WEFT_EMULATOR_SHARED_KIB", 48, EMU_MAX_SHARED / 1024, &s->shared_kib);
    if (!error) error = emu_read_setting("WEFT_EMULATOR_MEMORY_MIB", 1, 131072, &s->memory_mib);
    if (!error) error = emu_read_setting("WEFT_EMULATOR_LAST_BLOCKS", 0, INT32_MAX, &s->last_blocks);
    if (!error) error = emu_read_setting("WEFT_EMULATOR_INTEGRATED", 0, 1, &s->integrated);
    return error;
}

bool emu_has_wgmma(void) { return emu_block.settings.hopper; }

void emu_need_hopper(const char *what) {
    if (!emu_block.settings.hopper) emu_fault("%s needs sm_90a, and this card is an sm_80", what);
}

cudaError_t cudaDriverGetVersion(int *version) {
    long claimed = CUDART_VERSION;
    emu_lock();
    cudaError_t error = emu_read_setting("WEFT_EMULATOR_DRIVER", 0, INT32_MAX, &claimed);
    *version = error ? CUDART_VERSION : (int)claimed;
    return emu_unlock(error);
}

cudaError_t cudaGetDeviceCount(int *count) {
    int driver;
    cudaError_t error = cudaDriverGetVersion(&driver);
    if (!error && driver < CUDART_VERSION) error = cudaErrorInsufficientDriver;
    *count = error ? 0 : EMU_GPUS;
    emu_lock();
    return emu_unlock(error);
}

static _Thread_local int current_gpu;

static bool exists(int gpu) { return gpu >= 0 && gpu < EMU_GPUS; }

int emu_current_gpu(void) { return current_gpu; }

cudaError_t cudaGetDevice(int *gpu) {
    *gpu = current_gpu;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
    if (exists(gpu)) {
        current_gpu = gpu;
        return cudaSuccess;
    }
    emu_lock();
    return emu_unlock(cudaErrorInvalidDevice);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int gpu) {
    emu_lock();
    emu_settings s;
    cudaError_t error = exists(gpu) ? emu_read_settings(&s) : cudaErrorInvalidDevice;
    if (error) return emu_unlock(error);
    *properties = (struct cudaDeviceProp){.name = "CPU emulator (not a GPU)",
                                          .totalGlobalMem = (size_t)s.memory_mib << 20,
                                          .sharedMemPerBlockOptin = (size_t)s.shared_kib << 10,
                                          .sharedMemPerMultiprocessor = (size_t)(s.shared_kib + 1) << 10,
                                          .major = s.hopper ? 9 : 8,
                                          .multiProcessorCount = (int)s.sms,
                                          .integrated = (int)s.integrated};
    return emu_unlock(cudaSuccess);
}
