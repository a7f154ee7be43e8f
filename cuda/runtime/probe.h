/* What the runtime needs from the CUDA compiler. cuda_kernels.cu defines these functions, so that file too may call
 * only the layers before this one. */
#ifndef WEFT_RUNTIME_PROBE_H
#define WEFT_RUNTIME_PROBE_H

#include "error.h"

/* Launches a kernel that does nothing but note the time of its start. */
void wrt_launch_nothing(wrt_call *call, const char *name);
/* Runs a kernel that reports which features it was compiled with, and sets the context's overlap and hopper. */
void wrt_probe_kernels(wrt_call *call);
const char *wrt_compiler_version(void);

#endif
