// What the plans of every family use.
#pragma once

#include "../plan.cuh"

static inline int64_t clamp(int64_t value, int64_t least, int64_t most) { return wrt_min(wrt_max(value, least), most); }
