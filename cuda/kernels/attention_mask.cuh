// Masks: which positions a row sees. attention.cuh has the terms.
//
// clang-format off
// A row sees one unbroken range of positions, which includes its own. Neither end of it moves back from one row to the
// next. A Mask is a struct with these members:
//
//   of_tile(a, index)          The mask of the batch's tile with that index.
//   first_seen(a, position)    The first position that the row at `position` sees. It is the same for every tile.
//   last_seen(a, position)     The last. It is never past the end of the row's span.
//   sees(a, position, other)   Whether `other` is in that range. It runs for every score of a partly hidden tile.
// clang-format on
//
// A kernel reads no key or value outside the ranges of its rows, and no entry of the page table for a page that lies
// wholly outside them. Callers rely on that: such a page may have been given to another sequence.
#pragma once

#include "attention.cuh"

// A row sees a.window positions, of which its own is the last.
struct CausalMask {
    WEFT_DEVICE CausalMask of_tile(const Attention &, unsigned) { return {}; }

    WEFT_DEVICE int first_seen(const Attention &a, int position) { return max(position - a.window + 1, 0); }

    WEFT_DEVICE int last_seen(const Attention &, int position) { return position; }

    // A later position gives a negative distance, which is huge when unsigned. So one comparison checks both ends.
    WEFT_DEVICE bool sees(const Attention &a, int position, int other) {
        return (unsigned)(position - other) < (unsigned)a.window;
    }
};

// A row also sees as many later positions of its span. For a span of one row that is the CausalMask.
struct BidirectionalMask {
    int span_last;

    WEFT_DEVICE BidirectionalMask of_tile(const Attention &a, unsigned index) {
        wrt_span span = a.tile_spans[index];
        return {span.start + span.rows - 1};
    }

    WEFT_DEVICE int first_seen(const Attention &a, int position) { return CausalMask::first_seen(a, position); }

    __device__ __forceinline__ int last_seen(const Attention &a, int position) const {
        return position + min(span_last - position, a.window - 1);
    }

    __device__ __forceinline__ bool sees(const Attention &a, int position, int other) const {
        return other > position - a.window && other <= last_seen(a, position);
    }
};
