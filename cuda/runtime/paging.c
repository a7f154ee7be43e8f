/* Key/value caches, and the batches that address them. */
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

enum { MAX_COUNT = 1 << 24, PIECE_WORDS = sizeof(wrt_piece) / sizeof(int32_t) };

static bool check_count(wrt_call *call, const char *argument, int64_t count, int64_t most) {
    return WRT_REQUIRE(call, count >= 1 && count <= most, "%s is %lld; want 1 to %lld", argument, (long long)count,
                       (long long)most);
}

WEFT_API weft_status weft_cache_new(weft_device device, int64_t pages, int32_t kv_heads, int32_t head_dim,
                                    weft_cache *cache) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    (void)WRT_REQUIRE(&call, cache, "cache is NULL");
    check_count(&call, "pages", pages, MAX_COUNT);
    check_count(&call, "kv_heads", kv_heads, WRT_MAX_HEADS);
    check_count(&call, "head_dim", head_dim, 256);
    wrt_cache *c = wrt_object_new(&call, WRT_CACHE, sizeof *c);
    if (c) {
        c->pages = pages;
        c->kv_heads = kv_heads;
        c->head_dim = head_dim;
        c->padded_dim = head_dim <= 64 ? 64 : head_dim <= 128 ? 128 : 256;
        wrt_allocate(&call, &c->object.memory, (double)pages * kv_heads * 2 * WEFT_PAGE_SIZE * c->padded_dim * 2);
        wrt_zero(&call, c->object.memory);
    }
    return wrt_publish(&call, c, cache ? &cache->id : NULL);
}

WEFT_API weft_status weft_cache_close(weft_device device, weft_cache cache) {
    return wrt_close(__func__, device, WRT_CACHE, "cache", cache.id);
}

static void release_batch(wrt_object *object) { free(((wrt_batch *)object)->words); }

WEFT_API weft_status weft_batch_new(weft_device device, int32_t max_spans, int32_t max_rows, int32_t max_pages,
                                    weft_batch *batch) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    (void)WRT_REQUIRE(&call, batch, "batch is NULL");
    check_count(&call, "max_spans", max_spans, MAX_COUNT);
    check_count(&call, "max_rows", max_rows, MAX_COUNT);
    check_count(&call, "max_pages", max_pages, MAX_COUNT);
    wrt_batch *b = wrt_object_new(&call, WRT_BATCH, sizeof *b);
    if (b) {
        b->object.release = release_batch;
        b->max_spans = max_spans;
        b->max_rows = max_rows;
        b->max_pages = max_pages;
        size_t bytes = sizeof(wrt_piece) * (size_t)(max_spans + max_rows / WRT_TILE_ROWS) + sizeof(int32_t) * max_pages;
        b->words = wrt_host_allocate(&call, bytes);
        wrt_allocate(&call, &b->object.memory, (double)bytes);
    }
    return wrt_publish(&call, b, batch ? &batch->id : NULL);
}

WEFT_API weft_status weft_batch_close(weft_device device, weft_batch batch) {
    return wrt_close(__func__, device, WRT_BATCH, "batch", batch.id);
}

static wrt_batch_shape measure_spans(wrt_call *call, const wrt_batch *batch, const weft_span *spans, int32_t span_count,
                                     int32_t page_count) {
    wrt_batch_shape shape = {.spans = span_count};
    for (int32_t i = 0; wrt_ok(call) && i < span_count; i++) {
        weft_span s = spans[i];
        int64_t end = (int64_t)s.start + s.rows;
        if (WRT_REQUIRE(call, s.start >= 0 && s.rows >= 1 && end <= WRT_MAX_DIM, "spans[%d] has start %d and rows %d",
                        i, s.start, s.rows) &&
            WRT_REQUIRE(call, s.first_page >= 0 && s.first_page + wrt_ceil_div(end, WEFT_PAGE_SIZE) <= page_count,
                        "spans[%d] needs %lld pages from first_page %d, but page_count is %d", i,
                        (long long)wrt_ceil_div(end, WEFT_PAGE_SIZE), s.first_page, page_count) &&
            WRT_REQUIRE(call, s.rows <= batch->max_rows - shape.rows, "spans has more rows than max_rows, %d",
                        batch->max_rows)) {
            shape.rows += s.rows;
            shape.singles += s.rows == 1;
        }
    }
    return shape;
}

/* Cuts the spans into pieces, and returns the word at which the page tables follow them. */
static int32_t write_pieces(wrt_batch *batch, const weft_span *spans) {
    int32_t count = batch->shape.singles + wrt_batch_tiles(batch->shape), tables = count * PIECE_WORDS;
    memset(batch->words, 0, (size_t)count * sizeof(wrt_piece));
    wrt_piece *single = (wrt_piece *)batch->words, *tile = single + batch->shape.singles;
    for (int32_t i = 0, row = 0; i < batch->shape.spans; row += spans[i++].rows) {
        weft_span s = spans[i];
        /* Last rows first: they attend to the most, and the longest blocks should start first. */
        for (int32_t at = (s.rows - 1) / WRT_TILE_ROWS * WRT_TILE_ROWS; at >= 0; at -= WRT_TILE_ROWS)
            *(s.rows == 1 ? single++ : tile++) = (wrt_piece){row + at, (int32_t)wrt_min(WRT_TILE_ROWS, s.rows - at),
                                                             s.start + at, tables + s.first_page};
    }
    return tables;
}

WEFT_API weft_status weft_batch_set(weft_device device, weft_batch batch, const weft_span *spans, int32_t span_count,
                                    const int32_t *pages, int32_t page_count) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_batch *b = wrt_find(&call, WRT_BATCH, "batch", batch.id);
    if (!b || !WRT_REQUIRE(&call, spans, "spans is NULL") || !WRT_REQUIRE(&call, pages, "pages is NULL") ||
        !check_count(&call, "span_count", span_count, b->max_spans) ||
        !check_count(&call, "page_count", page_count, b->max_pages))
        return wrt_end(&call);
    wrt_batch_shape shape = measure_spans(&call, b, spans, span_count, page_count);
    int32_t last_page = 0;
    for (int32_t i = 0; i < page_count && WRT_REQUIRE(&call, pages[i] >= 0, "pages[%d] is %d", i, pages[i]); i++)
        last_page = pages[i] > last_page ? pages[i] : last_page;
    if (wrt_ok(&call)) {
        b->shape = shape;
        b->last_page = last_page;
        int32_t tables = write_pieces(b, spans);
        memcpy(b->words + tables, pages, (size_t)page_count * sizeof *pages);
        wrt_upload(&call, b->object.memory.data, b->words, (size_t)(tables + page_count) * sizeof *pages);
    }
    return wrt_end(&call);
}
