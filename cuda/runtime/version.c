/* Alone in its file, since the hash changes with every edit and only this unit is then recompiled for it. */
#include "../cuda_backend.h"

WEFT_API const char *weft_source_hash(void) { return WEFT_SOURCE_HASH; }
