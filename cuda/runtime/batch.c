#include "batch.h"

#include <stdlib.h>
#include <string.h>

#include "call.h"
#include "memory.h"
#include "numbers.h"
#include "upload.h"

enum { MAX_COUNT = 1 << 24 };

static void release_batch(wrt_object *object) { free(((wrt_batch *)object)->words); }

WEFT_API weft_status weft_batch_new(weft_device device, int32_t max_spans, int32_t max_rows, int32_t max_pages,
                                    weft_batch *batch) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    (void)WRT_REQUIRE(&call, batch, "batch is NULL");
    wrt_check_count(&call, "max_spans", max_spans, MAX_COUNT);
    wrt_check_count(&call, "max_rows", max_rows, MAX_COUNT);
    wrt_check_count(&call, "max_pages", max_pages, MAX_COUNT);
    wrt_batch *made = wrt_object_new(&call, WRT_BATCH, sizeof *made);
    if (made) {
        made->object.release = release_batch;
        made->max_spans = max_spans;
        made->max_rows = max_rows;
        made->max_pages = max_pages;
        int32_t max_pieces = max_spans + max_rows / WRT_TILE_ROWS;
        size_t bytes = (sizeof(wrt_piece) + sizeof(wrt_span)) * (size_t)max_pieces +
                       2 * sizeof(wrt_span) * (size_t)max_spans + sizeof(int32_t) * (size_t)max_pages;
        made->words = wrt_host_allocate(&call, bytes);
        wrt_allocate(&call, &made->object.memory, (double)bytes);
    }
    return wrt_publish(&call, made, batch ? &batch->id : NULL);
}

WEFT_API weft_status weft_batch_close(weft_device device, weft_batch batch) {
    return wrt_close(__func__, device, WRT_BATCH, "batch", batch.id);
}

static bool check_span(wrt_call *call, int32_t index, weft_span span, int32_t page_count) {
    int64_t end = (int64_t)span.start + span.rows;
    int64_t pages_needed = wrt_ceil_div(end, WEFT_PAGE_SIZE);
    (void)WRT_REQUIRE(call, span.start >= 0 && span.rows >= 1 && end <= WRT_MAX_DIM,
                      "spans[%d] has start %d and rows %d", index, span.start, span.rows);
    return WRT_REQUIRE(call, span.first_page >= 0 && span.first_page + pages_needed <= page_count,
                       "spans[%d] needs %lld pages from first_page %d, but page_count is %d", index,
                       (long long)pages_needed, span.first_page, page_count);
}

/* Checks the spans, and returns their shape. */
static wrt_batch_shape measure_spans(wrt_call *call, const wrt_batch *batch, const weft_span *spans, int32_t span_count,
                                     int32_t page_count) {
    wrt_batch_shape shape = {.spans = span_count};
    for (int32_t i = 0; i < span_count; i++) {
        weft_span span = spans[i];
        check_span(call, i, span, page_count);
        int32_t rows_left = batch->max_rows - shape.rows;
        if (!WRT_REQUIRE(call, span.rows <= rows_left, "spans has more rows than max_rows, %d", batch->max_rows)) break;
        shape.rows += span.rows;
        if (span.rows == 1) shape.singles++;
    }
    return shape;
}

/* Checks the page numbers, and returns the highest. */
static int32_t highest_page(wrt_call *call, const int32_t *pages, int32_t page_count) {
    int32_t highest = 0;
    for (int32_t i = 0; i < page_count; i++) {
        if (!WRT_REQUIRE(call, pages[i] >= 0, "pages[%d] is %d", i, pages[i])) break;
        if (pages[i] > highest) highest = pages[i];
    }
    return highest;
}

/* Cuts a whole span into tiles, and returns how many. The last rows come first: they attend to the most positions, and
 * a grid ends soonest if its longest blocks start first. */
static int32_t write_tiles(wrt_piece *tiles, wrt_piece whole) {
    int32_t count = (int32_t)wrt_ceil_div(whole.rows, WRT_TILE_ROWS);
    for (int32_t i = 0; i < count; i++) {
        int32_t rows_before = (count - 1 - i) * WRT_TILE_ROWS;
        tiles[i] = (wrt_piece){
            .first_row = whole.first_row + rows_before,
            .rows = (int32_t)wrt_min(WRT_TILE_ROWS, whole.rows - rows_before),
            .start = whole.start + rows_before,
            .page_table = whole.page_table,
        };
    }
    return count;
}

/* Writes both lists of spans. */
static void write_spans(wrt_batch *batch, const weft_span *spans) {
    wrt_span *in_order = wrt_batch_spans(batch->words, batch->shape);
    wrt_span *singles_first = in_order + batch->shape.spans;
    int32_t next_single = 0;
    int32_t next_longer = batch->shape.singles;
    int32_t next_row = 0;
    for (int32_t i = 0; i < batch->shape.spans; i++) {
        in_order[i] = (wrt_span){.first_row = next_row, .rows = spans[i].rows, .start = spans[i].start, .index = i};
        int32_t place = spans[i].rows == 1 ? next_single++ : next_longer++;
        singles_first[place] = in_order[i];
        next_row += spans[i].rows;
    }
}

/* Writes the pieces, and the tiles' spans from the list that write_spans has made. */
static void write_pieces(wrt_batch *batch, const weft_span *spans, int32_t page_tables) {
    wrt_piece *pieces = (wrt_piece *)batch->words;
    int32_t piece_count = batch->shape.singles + wrt_batch_tiles(batch->shape);
    memset(pieces, 0, (size_t)piece_count * sizeof *pieces);
    const wrt_span *in_order = wrt_batch_spans(batch->words, batch->shape);
    wrt_span *next_tile_span = wrt_batch_tile_spans(batch->words, batch->shape);
    memset(next_tile_span, 0, (size_t)wrt_batch_tiles(batch->shape) * sizeof *next_tile_span);

    int32_t next_single = 0;
    int32_t next_tile = batch->shape.singles;
    int32_t next_row = 0;
    for (int32_t i = 0; i < batch->shape.spans; i++) {
        wrt_piece whole = {
            .first_row = next_row,
            .rows = spans[i].rows,
            .start = spans[i].start,
            .page_table = page_tables + spans[i].first_page,
        };
        if (whole.rows == 1) {
            pieces[next_single] = whole;
            next_single++;
        } else {
            int32_t tiles = write_tiles(&pieces[next_tile], whole);
            for (int32_t tile = 0; tile < tiles; tile++) *next_tile_span++ = in_order[i];
            next_tile += tiles;
        }
        next_row += whole.rows;
    }
}

static void set_batch(wrt_call *call, wrt_batch *batch, const weft_span *spans, int32_t span_count,
                      const int32_t *pages, int32_t page_count) {
    if (!WRT_REQUIRE(call, spans, "spans is NULL")) return;
    if (!WRT_REQUIRE(call, pages, "pages is NULL")) return;
    if (!wrt_check_count(call, "span_count", span_count, batch->max_spans)) return;
    if (!wrt_check_count(call, "page_count", page_count, batch->max_pages)) return;
    wrt_batch_shape shape = measure_spans(call, batch, spans, span_count, page_count);
    int32_t last_page = highest_page(call, pages, page_count);
    if (!wrt_ok(call)) return;

    batch->shape = shape;
    batch->last_page = last_page;
    const wrt_span *spans_end = wrt_batch_tile_spans(batch->words, shape) + wrt_batch_tiles(shape);
    int32_t page_tables = (int32_t)((const int32_t *)spans_end - batch->words);
    write_spans(batch, spans);
    write_pieces(batch, spans, page_tables);
    memcpy(batch->words + page_tables, pages, (size_t)page_count * sizeof *pages);
    int32_t word_count = page_tables + page_count;
    wrt_upload(call, batch->object.memory.data, batch->words, (size_t)word_count * sizeof *batch->words);
}

WEFT_API weft_status weft_batch_set(weft_device device, weft_batch batch, const weft_span *spans, int32_t span_count,
                                    const int32_t *pages, int32_t page_count) {
    wrt_call call = wrt_begin(__func__, device, WRT_NOT_OP);
    wrt_batch *found = wrt_find(&call, WRT_BATCH, "batch", batch.id);
    if (found) set_batch(&call, found, spans, span_count, pages, page_count);
    return wrt_end(&call);
}
