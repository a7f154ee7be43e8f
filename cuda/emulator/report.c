/* Errors, and the report of a kernel's mistake. */
#include "machine.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { KEPT_REPORTS = 256, REPORT_BYTES = 2048, MAX_FRAMES = 12 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static _Thread_local cudaError_t last_error;
static char reports[KEPT_REPORTS][REPORT_BYTES];
static unsigned report_count;

void emu_lock(void) { pthread_mutex_lock(&lock); }

cudaError_t emu_unlock(cudaError_t error) {
    pthread_mutex_unlock(&lock);
    if (error) last_error = error;
    return error;
}

void emu_wait(void) { pthread_cond_wait(&changed, &lock); }

void emu_wake_all(void) { pthread_cond_broadcast(&changed); }

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error) {
    if (error >= emuErrorFirstReport) return reports[(error - emuErrorFirstReport) % KEPT_REPORTS];
    switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    case cudaErrorIllegalState: return "the operation cannot be performed in the present state";
    case cudaErrorStreamCaptureUnsupported: return "operation not permitted when stream is capturing";
    case cudaErrorStreamCaptureInvalidated: return "operation failed due to a previous error during capture";
    case cudaErrorStreamCaptureWrongThread: return "the capture was begun by another thread";
    default: return "unknown error";
    }
}

cudaError_t emu_error(const char *format, ...) {
    va_list args;
    va_start(args, format);
    (void)vsnprintf(reports[report_count % KEPT_REPORTS], REPORT_BYTES, format, args);
    va_end(args);
    return (cudaError_t)(emuErrorFirstReport + report_count++);
}

void emu_append(char *text, size_t size, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t used = strlen(text);
    (void)vsnprintf(text + used, size - used, format, args);
    va_end(args);
}

const char *emu_position(const void *site) {
    static char text[256];
    emu_describe(text, sizeof text, &site, 1);
    return *text ? text : "an unknown line";
}

static int list_callers(const emu_thread *self, const void **sites) {
    int count = 0;
    /* On x86-64 and arm64 a frame starts with its caller's frame pointer and the return address. Elsewhere this finds
     * no lines, but it never leaves the stack. */
    const void *const *frame = __builtin_frame_address(0);
    for (; count < MAX_FRAMES && (uintptr_t)frame - self->stack < EMU_STACK_BYTES - 16; frame = frame[0])
        sites[count++] = frame[1];
    return count;
}

void emu_fault(const char *format, ...) {
    emu_thread *self = emu_self;
    char mistake[1280], trace[384];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(mistake, sizeof mistake, format, args);
    va_end(args);
    const void *sites[MAX_FRAMES];
    emu_describe(trace, sizeof trace, sites, list_callers(self, sites));
    emu_index block = emu_block_index;
    emu_block.error = emu_error("kernel %s, block (%u, %u, %u), thread %u%s%s: %s (WEFT_EMULATOR_SEED=%ld)",
                                emu_block.launch->name, block.x, block.y, block.z, self->index, *trace ? ", at " : "",
                                trace, mistake, emu_block.settings.seed);
    emu_leave_block();
}
