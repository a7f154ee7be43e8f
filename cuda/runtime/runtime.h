/* The C runtime, as the entry points in the .cu files see it.
 *
 * The list below gives the order of its layers, the lowest first. A layer is a header and the file that defines its
 * functions, and it includes and calls only the layers before it. A file with no header, such as device.c, comes after
 * them all. platform.h comes first, but is left out so that no .cu file sees the system's headers. `make cuda-check`
 * reads the list and enforces it. */
#ifndef WEFT_RUNTIME_H
#define WEFT_RUNTIME_H

/* The layers include these too, but they must not be seen first inside extern "C". */
#include <cuda_runtime_api.h>
#include <stdbool.h>

#include "../cuda_backend.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "dtypes.h"    /* the names and block sizes of the types */
#include "numbers.h"   /* integer helpers */
#include "context.h"   /* the state of an open device */
#include "error.h"     /* a call, and how it fails */
#include "sized.h"     /* the public structs that can grow */
#include "memory.h"    /* allocation */
#include "nccl.h"      /* loading NCCL */
#include "peers.h"     /* a rank's connection to the others of its group */
#include "results.h"   /* waiting for the GPU */
#include "scratch.h"   /* working space for kernels */
#include "upload.h"    /* copies to the GPU */
#include "recording.h" /* what a graph notes while it is recorded */
#include "call.h"      /* locking a device for a call */
#include "object.h"    /* handles */
#include "tensor.h"
#include "weight.h"
#include "cache.h"
#include "batch.h"
#include "group.h"
#include "guard.h"     /* checks that a graph repeats before each replay */
#include "arguments.h" /* checks on the arguments of ops */
#include "probe.h"     /* the one kernel that the runtime itself launches */
#include "graph.h"     /* capture and replay */
#include "blas.h"      /* cuBLASLt */

#ifdef __cplusplus
}
#endif

#endif
