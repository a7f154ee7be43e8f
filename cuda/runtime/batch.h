/* Batches, which tell attention and the recurrent ops the sequence, position and pages of each row.
 *
 * For attention the spans are cut into pieces, each the work of one block or a few. A span of one row is a "single",
 * and goes to the decode kernel. A longer span is cut into "tiles" of up to WRT_TILE_ROWS rows, for the prefill kernel.
 * The recurrent ops take whole spans. On the GPU a batch is an array of 32-bit words:
 *
 *     | a piece for each single | a piece for each tile | empty pieces | the spans | tiles' spans | the page tables |
 *                               |<--------- wrt_batch_tiles() -------->|
 *
 * The spans are listed twice: in the caller's order, and then with the singles first. After that comes the span of each
 * tile and each empty piece, for attention that looks ahead. */
#ifndef WEFT_RUNTIME_BATCH_H
#define WEFT_RUNTIME_BATCH_H

#include "object.h"

#define WRT_TILE_ROWS 128

/* Consecutive rows of one span. */
typedef struct {
    int32_t first_row;  /* among the rows of the batch */
    int32_t rows;       /* 0 in an empty piece */
    int32_t start;      /* the position of the first row in its sequence */
    int32_t page_table; /* the word of the batch at which that sequence's pages begin */
} wrt_piece;

/* A whole span. */
typedef struct {
    int32_t first_row, rows, start; /* as in a piece */
    int32_t index;                  /* in the caller's order */
} wrt_span;

/* What the grids of a recorded op depend on. */
typedef struct {
    int32_t spans;
    int32_t singles; /* spans of one row */
    int32_t rows;    /* of all spans together */
} wrt_batch_shape;

typedef struct {
    wrt_object object;
    int32_t max_spans, max_rows, max_pages;
    wrt_batch_shape shape;
    int32_t last_page; /* the highest page number in its tables */
    int32_t *words;    /* on the host, where the contents are put together */
} wrt_batch;

/* The most tiles that a batch of this shape can have, so that a recorded launch fits every such batch. The first row of
 * each longer span starts a tile, and so may every WRT_TILE_ROWS of the other rows. */
static inline int32_t wrt_batch_tiles(wrt_batch_shape shape) {
    int32_t longer_spans = shape.spans - shape.singles;
    int32_t other_rows = shape.rows - shape.spans;
    return longer_spans + other_rows / WRT_TILE_ROWS;
}

/* Finds the two lists of spans in a batch's words, whether on the host or on the GPU. */
static inline wrt_span *wrt_batch_spans(void *words, wrt_batch_shape shape) {
    return (wrt_span *)((wrt_piece *)words + shape.singles + wrt_batch_tiles(shape));
}

static inline wrt_span *wrt_batch_tile_spans(void *words, wrt_batch_shape shape) {
    return wrt_batch_spans(words, shape) + (ptrdiff_t)2 * shape.spans;
}

#endif
