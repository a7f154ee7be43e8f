#include "sized.h"

#include <string.h>

#include "numbers.h"
#include "platform.h"

enum {
    ALIGNMENT = 8,   /* of every sized struct, whose size is therefore a multiple of it */
    MAX_SIZE = 4096, /* no struct will grow so large: such a size was never set */
    MAX_LAYOUTS = 8,
};

/* A layout is the fields that a struct had in some release. It is given as the offset at which the last of them ends.
 * The caller's size may be a few bytes more, but those are padding, and may hold anything. */
#define LAYOUT(type, last_field) (offsetof(type, last_field) + sizeof(((type *)NULL)->last_field))

typedef struct {
    const char *argument;
    size_t size;                 /* in the library's own header */
    size_t layouts[MAX_LAYOUTS]; /* from the oldest to the library's own, and then zeros */
} history;

/* When a struct gains fields, add a layout to its list. Never remove one: api/c.txt records them all. */
static const history matmul_history = {
    .argument = "args",
    .size = sizeof(weft_matmul_args),
    .layouts = {LAYOUT(weft_matmul_args, residual), LAYOUT(weft_matmul_args, fourth_part)},
};
static const history feed_forward_history = {
    .argument = "args",
    .size = sizeof(weft_feed_forward_args),
    .layouts = {LAYOUT(weft_feed_forward_args, activation)},
};
static const history experts_history = {
    .argument = "args",
    .size = sizeof(weft_experts_args),
    .layouts = {LAYOUT(weft_experts_args, shared_out)},
};
static const history attention_history = {
    .argument = "args",
    .size = sizeof(weft_attention_args),
    .layouts = {LAYOUT(weft_attention_args, window), LAYOUT(weft_attention_args, gated),
                LAYOUT(weft_attention_args, bidirectional)},
};
static const history join_history = {
    .argument = "args",
    .size = sizeof(weft_join_args),
    .layouts = {LAYOUT(weft_join_args, scale)},
};
static const history sparse_attention_history = {
    .argument = "args",
    .size = sizeof(weft_sparse_attention_args),
    .layouts = {LAYOUT(weft_sparse_attention_args, scale)},
};
static const history adjust_history = {
    .argument = "args",
    .size = sizeof(weft_adjust_args),
    .layouts = {LAYOUT(weft_adjust_args, mask_rows)},
};
static const history short_conv_history = {
    .argument = "args",
    .size = sizeof(weft_short_conv_args),
    .layouts = {LAYOUT(weft_short_conv_args, state)},
};
static const history delta_net_history = {
    .argument = "args",
    .size = sizeof(weft_delta_net_args),
    .layouts = {LAYOUT(weft_delta_net_args, cyclic)},
};
static const history encoder_attention_history = {
    .argument = "args",
    .size = sizeof(weft_encoder_attention_args),
    .layouts = {LAYOUT(weft_encoder_attention_args, heads)},
};
static const history encoder_feed_forward_history = {
    .argument = "args",
    .size = sizeof(weft_encoder_feed_forward_args),
    .layouts = {LAYOUT(weft_encoder_feed_forward_args, activation)},
};
static const history pool_history = {
    .argument = "args",
    .size = sizeof(weft_pool_args),
    .layouts = {LAYOUT(weft_pool_args, max)},
};
static const history info_history = {
    .argument = "info",
    .size = sizeof(weft_info),
    .layouts = {LAYOUT(weft_info, free_memory), LAYOUT(weft_info, integrated), LAYOUT(weft_info, fp8_products)},
};
static const history stats_history = {
    .argument = "stats",
    .size = sizeof(weft_stats),
    .layouts = {LAYOUT(weft_stats, memory_in_use)},
};

static size_t size_field(const void *sized_struct) {
    size_t size;
    memcpy(&size, sized_struct, sizeof size);
    return size;
}

/* Returns the layout whose struct has this size, or 0 if there is none. The library's own size always has one. */
static size_t layout_of_size(const history *type, size_t size) {
    for (int i = 0; i < MAX_LAYOUTS && type->layouts[i] != 0; i++) {
        size_t padded = (size_t)wrt_round_up((int64_t)type->layouts[i], ALIGNMENT);
        if (padded == size) return type->layouts[i];
    }
    return size == type->size ? size : 0;
}

/* Returns how many bytes of the caller's struct are fields that the library has too. It fails the call, and returns 0,
 * if the size is neither that of a release nor one that a later release could have. */
static size_t shared_bytes(wrt_call *call, const history *type, const void *theirs) {
    if (!WRT_REQUIRE(call, theirs, "%s is NULL", type->argument)) return 0;
    size_t size = size_field(theirs);
    bool newer = size > type->size && size <= MAX_SIZE && size % ALIGNMENT == 0;
    size_t shared = layout_of_size(type, newer ? type->size : size);
    (void)WRT_REQUIRE(call, shared != 0,
                      "%s->size is %zu, which no release had; set it to the struct's sizeof, which is %zu in this one",
                      type->argument, size, type->size);
    return shared;
}

/* The library cannot do what the fields of a newer header ask for, so they must all be left zero. */
static bool check_unknown_fields(wrt_call *call, const history *type, const uint8_t *theirs, size_t shared) {
    size_t size = size_field(theirs);
    if (size <= type->size) return true;
    for (size_t at = shared; at < size; at++) {
        if (!WRT_REQUIRE(call, theirs[at] == 0,
                         "%s->size is %zu and byte %zu is set, but this library knows only the first %zu; update it",
                         type->argument, size, at, shared))
            return false;
    }
    return true;
}

static bool read_struct(wrt_call *call, const history *type, void *ours, const void *theirs) {
    size_t shared = shared_bytes(call, type, theirs);
    if (shared == 0 || !check_unknown_fields(call, type, theirs, shared)) return false;
    memset(ours, 0, type->size);
    memcpy(ours, theirs, shared);
    return true;
}

static void write_struct(wrt_call *call, const history *type, void *theirs, const void *ours) {
    size_t shared = shared_bytes(call, type, theirs);
    if (shared == 0) return;
    const size_t first = sizeof(size_t); /* the field after the size */
    memcpy((uint8_t *)theirs + first, (const uint8_t *)ours + first, shared - first);
}

const weft_matmul_args *wrt_read_matmul_args(wrt_call *call, const weft_matmul_args *args) {
    static WRT_THREAD_LOCAL weft_matmul_args copy;
    return read_struct(call, &matmul_history, &copy, args) ? &copy : NULL;
}

const weft_feed_forward_args *wrt_read_feed_forward_args(wrt_call *call, const weft_feed_forward_args *args) {
    static WRT_THREAD_LOCAL weft_feed_forward_args copy;
    return read_struct(call, &feed_forward_history, &copy, args) ? &copy : NULL;
}

const weft_experts_args *wrt_read_experts_args(wrt_call *call, const weft_experts_args *args) {
    static WRT_THREAD_LOCAL weft_experts_args copy;
    return read_struct(call, &experts_history, &copy, args) ? &copy : NULL;
}

const weft_join_args *wrt_read_join_args(wrt_call *call, const weft_join_args *args) {
    static WRT_THREAD_LOCAL weft_join_args copy;
    return read_struct(call, &join_history, &copy, args) ? &copy : NULL;
}

const weft_attention_args *wrt_read_attention_args(wrt_call *call, const weft_attention_args *args) {
    static WRT_THREAD_LOCAL weft_attention_args copy;
    return read_struct(call, &attention_history, &copy, args) ? &copy : NULL;
}

const weft_sparse_attention_args *wrt_read_sparse_attention_args(wrt_call *call,
                                                                 const weft_sparse_attention_args *args) {
    static WRT_THREAD_LOCAL weft_sparse_attention_args copy;
    return read_struct(call, &sparse_attention_history, &copy, args) ? &copy : NULL;
}

const weft_adjust_args *wrt_read_adjust_args(wrt_call *call, const weft_adjust_args *args) {
    static WRT_THREAD_LOCAL weft_adjust_args copy;
    return read_struct(call, &adjust_history, &copy, args) ? &copy : NULL;
}

const weft_short_conv_args *wrt_read_short_conv_args(wrt_call *call, const weft_short_conv_args *args) {
    static WRT_THREAD_LOCAL weft_short_conv_args copy;
    return read_struct(call, &short_conv_history, &copy, args) ? &copy : NULL;
}

const weft_delta_net_args *wrt_read_delta_net_args(wrt_call *call, const weft_delta_net_args *args) {
    static WRT_THREAD_LOCAL weft_delta_net_args copy;
    return read_struct(call, &delta_net_history, &copy, args) ? &copy : NULL;
}

const weft_encoder_attention_args *wrt_read_encoder_attention_args(wrt_call *call,
                                                                   const weft_encoder_attention_args *args) {
    static WRT_THREAD_LOCAL weft_encoder_attention_args copy;
    return read_struct(call, &encoder_attention_history, &copy, args) ? &copy : NULL;
}

const weft_encoder_feed_forward_args *wrt_read_encoder_feed_forward_args(wrt_call *call,
                                                                         const weft_encoder_feed_forward_args *args) {
    static WRT_THREAD_LOCAL weft_encoder_feed_forward_args copy;
    return read_struct(call, &encoder_feed_forward_history, &copy, args) ? &copy : NULL;
}

const weft_pool_args *wrt_read_pool_args(wrt_call *call, const weft_pool_args *args) {
    static WRT_THREAD_LOCAL weft_pool_args copy;
    return read_struct(call, &pool_history, &copy, args) ? &copy : NULL;
}

void wrt_write_info(wrt_call *call, weft_info *info, const weft_info *result) {
    write_struct(call, &info_history, info, result);
}

void wrt_write_stats(wrt_call *call, weft_stats *stats, const weft_stats *result) {
    write_struct(call, &stats_history, stats, result);
}
