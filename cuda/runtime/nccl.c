#include "nccl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "platform.h"

/* Of NCCL 2. */
enum { OLDEST_MINOR = 19 };

static void fail_unavailable(wrt_call *call, const char *reason) {
    wrt_fail(call, WEFT_ERROR_UNAVAILABLE,
             "groups of GPUs need NCCL 2.%d or later (%s); install libnccl2, or pip's nvidia-nccl-cu13 and set "
             "WEFT_NCCL to the path of its libnccl.so.2",
             OLDEST_MINOR, reason);
}

static bool check_version(wrt_call *call, const wrt_nccl *nccl) {
    int version = 0;
    if (nccl->GetVersion(&version) == ncclSuccess && version >= NCCL_RELEASE(2, OLDEST_MINOR)) return true;
    int per_major = version < 10000 ? 1000 : 10000; /* the numbers gained a digit with release 2.9 */
    char reason[64];
    (void)snprintf(reason, sizeof reason, "this one is %d.%d.%d", version / per_major, version % per_major / 100,
                   version % 100);
    fail_unavailable(call, reason);
    return false;
}

#if defined(WEFT_EMULATOR)

/* The emulator's stand-in is linked in. It claims version 0 to play a machine that has no NCCL. */
static void find_functions(wrt_call *call, wrt_nccl *nccl) {
#define LINK(name) nccl->name = nccl##name;
    WRT_FOR_EACH_NCCL_FUNCTION(LINK)
    int version = 0;
    if (!wrt_nccl_result(call, nccl, nccl->GetVersion(&version))) return;
    if (version == 0)
        fail_unavailable(call, "WEFT_EMULATOR_NCCL is 0");
    else
        check_version(call, nccl);
}

#elif defined(_WIN32)

static void find_functions(wrt_call *call, wrt_nccl *nccl) {
    (void)nccl;
    wrt_fail(call, WEFT_ERROR_UNAVAILABLE, "groups of GPUs need NCCL, which does not run on Windows; use Linux or WSL");
}

#else

/* The library is never unloaded: it leaves threads running. */
static void find_functions(wrt_call *call, wrt_nccl *nccl) {
    const char *path = getenv("WEFT_NCCL");
    void *library = wrt_library_open(path && *path ? path : "libnccl.so.2");
    bool found = library && wrt_library_function(library, "ncclGetVersion", (void *)&nccl->GetVersion);
    if (found && !check_version(call, nccl)) return; /* an old one lacks some of the functions */
#define FIND(name) found = found && wrt_library_function(library, "nccl" #name, (void *)&nccl->name);
    WRT_FOR_EACH_NCCL_FUNCTION(FIND)
    if (!found) fail_unavailable(call, wrt_library_error());
}

#endif

bool wrt_nccl_load(wrt_call *call, wrt_nccl *nccl) {
    if (wrt_ok(call)) find_functions(call, nccl);
    const char *blocking = getenv("NCCL_COMM_BLOCKING");
    if (blocking && strcmp(blocking, "1") == 0)
        wrt_fail(call, WEFT_ERROR_UNAVAILABLE, "with NCCL_COMM_BLOCKING=1 a group could not be aborted; unset it");
    return wrt_ok(call);
}

bool wrt_nccl_result(wrt_call *call, const wrt_nccl *nccl, ncclResult_t result) {
    if (result == ncclSuccess) return wrt_ok(call);
    const char *warning = nccl->GetLastError(NULL);
    int first_line = (int)strcspn(warning, "\n");
    wrt_fail(call, WEFT_ERROR_DEVICE, "NCCL: %s%s%.*s", nccl->GetErrorString(result), first_line > 0 ? ": " : "",
             first_line, warning);
    return false;
}
