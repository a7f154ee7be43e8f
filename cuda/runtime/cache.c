#include "cache.h"

#include "call.h"
#include "memory.h"

enum { MAX_PAGES = 1 << 24, MAX_HEAD_DIM = 256 };

static int32_t padded_dim(int32_t head_dim) {
    if (head_dim <= 64) return 64;
    if (head_dim <= 128) return 128;
    return MAX_HEAD_DIM;
}

static double cache_bytes(const wrt_cache *cache) {
    double keys = (double)cache->pages * cache->kv_heads * WEFT_PAGE_SIZE * cache->padded_dim * sizeof(uint16_t);
    return 2 * keys; /* the values take as much again */
}

WEFT_API weft_status weft_cache_new(weft_device device, int64_t pages, int32_t kv_heads, int32_t head_dim,
                                    weft_cache *cache) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    (void)WRT_REQUIRE(&call, cache, "cache is NULL");
    wrt_check_count(&call, "pages", pages, MAX_PAGES);
    wrt_check_count(&call, "kv_heads", kv_heads, WRT_MAX_HEADS);
    wrt_check_count(&call, "head_dim", head_dim, MAX_HEAD_DIM);
    wrt_cache *made = wrt_object_new(&call, WRT_CACHE, sizeof *made);
    if (made) {
        made->pages = pages;
        made->kv_heads = kv_heads;
        made->head_dim = head_dim;
        made->padded_dim = padded_dim(head_dim);
        wrt_allocate(&call, &made->object.memory, cache_bytes(made));
        wrt_zero(&call, made->object.memory);
    }
    return wrt_publish(&call, made, cache ? &cache->id : NULL);
}

WEFT_API weft_status weft_cache_close(weft_device device, weft_cache cache) {
    return wrt_close(__func__, device, WRT_CACHE, "cache", cache.id);
}
