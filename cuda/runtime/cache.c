#include "cache.h"

#include "call.h"
#include "memory.h"

enum { MAX_PAGES = 1 << 24, MAX_HEAD_DIM = 512 };

static int32_t padded_dim(int32_t head_dim) {
    if (head_dim <= 64) return 64;
    if (head_dim <= 128) return 128;
    if (head_dim <= 256) return 256;
    return MAX_HEAD_DIM;
}

static size_t page_bytes(const wrt_cache *cache) {
    size_t dim = (size_t)cache->padded_dim;
    size_t head = cache->fp8 ? dim + sizeof(uint16_t) : dim * sizeof(uint16_t);
    size_t keys = (size_t)cache->kv_heads * WEFT_PAGE_SIZE * head;
    return 2 * keys; /* the values take as much again */
}

static weft_status new_cache(const char *function, weft_device device, int64_t pages, int32_t kv_heads,
                             int32_t head_dim, bool fp8, weft_cache *cache) {
    wrt_call call = wrt_begin(function, device, WRT_NOT_OP);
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
        made->fp8 = fp8;
        wrt_allocate(&call, &made->object.memory, (double)pages * (double)page_bytes(made));
        wrt_zero(&call, made->object.memory);
    }
    return wrt_publish(&call, made, cache ? &cache->id : NULL);
}

WEFT_API weft_status weft_cache_new(weft_device device, int64_t pages, int32_t kv_heads, int32_t head_dim,
                                    weft_cache *cache) {
    return new_cache(__func__, device, pages, kv_heads, head_dim, false, cache);
}

WEFT_API weft_status weft_cache_new_fp8(weft_device device, int64_t pages, int32_t kv_heads, int32_t head_dim,
                                        weft_cache *cache) {
    return new_cache(__func__, device, pages, kv_heads, head_dim, true, cache);
}

static uint8_t *find_page(wrt_call *call, const wrt_cache *cache, const char *argument, int32_t page) {
    bool inside = WRT_REQUIRE(call, page >= 0 && page < cache->pages, "%s is page %d, but cache has %lld pages",
                              argument, page, (long long)cache->pages);
    return inside ? (uint8_t *)cache->object.memory.data + (size_t)page * page_bytes(cache) : NULL;
}

WEFT_API weft_status weft_cache_copy_page(weft_device device, weft_cache cache, int32_t to, int32_t from) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    const wrt_cache *found = wrt_find(&call, WRT_CACHE, "cache", cache.id);
    if (!found) return wrt_end(&call);
    uint8_t *target = find_page(&call, found, "to", to);
    const uint8_t *source = find_page(&call, found, "from", from);
    (void)WRT_REQUIRE(&call, to != from, "to and from are both page %d", to);
    (void)WRT_CUDA(&call,
                   cudaMemcpyAsync(target, source, page_bytes(found), cudaMemcpyDeviceToDevice, call.context->stream));
    return wrt_end(&call);
}

WEFT_API weft_status weft_cache_close(weft_device device, weft_cache cache) {
    return wrt_close(__func__, device, WRT_CACHE, "cache", cache.id);
}
