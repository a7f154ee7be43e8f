/* The hash changes with every edit of the sources. It has a file to itself, so that no other is recompiled. */
#include "../cuda_backend.h"

WEFT_API const char *weft_source_hash(void) { return WEFT_SOURCE_HASH; }
