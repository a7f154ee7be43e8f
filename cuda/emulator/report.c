/* Errors, and the report of a kernel's mistake. */
#define _GNU_SOURCE
#include "machine.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __linux__
#include <link.h>
#include <unistd.h>
#endif

enum { KEPT_REPORTS = 256, REPORT_BYTES = 1024, MAX_FRAMES = 12 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local cudaError_t last_error;
static char reports[KEPT_REPORTS][REPORT_BYTES];
static unsigned report_count;

void emu_lock(void) { pthread_mutex_lock(&lock); }

cudaError_t emu_unlock(cudaError_t error) {
    pthread_mutex_unlock(&lock);
    if (error) last_error = error;
    return error;
}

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

const char *emu_verb(emu_access_kind kind) {
    static const char *const verbs[] = {"read", "write", "atomic", "copy_async", "read"};
    return verbs[kind];
}

EMU_PRINTF(3) static void append(char *text, size_t size, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t used = strlen(text);
    (void)vsnprintf(text + used, size - used, format, args);
    va_end(args);
}

#ifdef __linux__
/* Cuts one of addr2line's lines down to a path in the repository and a line number. Returns NULL for what says nothing
 * about the kernel: unknown code and the emulator's own. */
static const char *kernel_position(char *line) {
    char *colon = strrchr(line, ':'), *path = line;
    if (!colon || colon[1] < '1' || colon[1] > '9') return NULL;
    colon[strcspn(colon, " \n")] = '\0';
    for (char *at = line; (at = strstr(at, "/cuda/")); at++) path = at + 1;
    const char *slash = strrchr(path, '/'), *own = "/emulator";
    bool ours = slash && slash - path >= (ptrdiff_t)strlen(own) && strncmp(slash - strlen(own), own, strlen(own)) == 0;
    return path == line || ours ? NULL : path;
}

/* Asks addr2line, if it is installed and the program has its line tables. */
static void describe(char *text, size_t size, const void *const *sites, int count) {
    Dl_info info;
    if (count == 0 || !dladdr(sites[0], &info)) return;
    const ElfW(Ehdr) *image = info.dli_fbase;
    uintptr_t base = image->e_type == ET_DYN ? (uintptr_t)image : 0;
    char command[1024] = "";
    if (strstr(info.dli_fname, ".so") && !strchr(info.dli_fname, '\''))
        append(command, sizeof command, "addr2line 2>/dev/null -i -e '%s'", info.dli_fname);
    else
        append(command, sizeof command, "addr2line 2>/dev/null -i -e /proc/%d/exe", (int)getpid());
    for (int i = 0; i < count; i++) append(command, sizeof command, " %zx", (size_t)((uintptr_t)sites[i] - base - 1));
    FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c) */
    if (!output) return;
    for (char line[1024]; fgets(line, sizeof line, output);) {
        const char *position = kernel_position(line);
        if (position && !strstr(text, position)) append(text, size, "%s%s", *text ? " from " : "", position);
    }
    pclose(output);
}
#else
static void describe(char *text, size_t size, const void *const *sites, int count) {
    (void)text, (void)size, (void)sites, (void)count;
}
#endif

const char *emu_position(const void *site) {
    static char text[256];
    *text = '\0';
    describe(text, sizeof text, &site, 1);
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
    char mistake[512], trace[384] = "";
    va_list args;
    va_start(args, format);
    (void)vsnprintf(mistake, sizeof mistake, format, args);
    va_end(args);
    const void *sites[MAX_FRAMES];
    describe(trace, sizeof trace, sites, list_callers(self, sites));
    emu_index block = emu_block_index;
    emu_block.error =
        emu_error("kernel %s, block (%u, %u, %u), thread %u%s%s: %s (WEFT_EMULATOR_SEED=%ld)", emu_block.launch->name,
                  block.x, block.y, block.z, self->index, *trace ? ", at " : "", trace, mistake, emu_block.seed);
    emu_leave_block();
}
