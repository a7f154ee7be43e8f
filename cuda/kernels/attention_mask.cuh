// Masks: which positions a row sees. attention.cuh has the terms.
//
// clang-format off
// A row sees one unbroken range of positions, which includes its own. Neither end of it moves back from one row to the
// next. A Mask is a struct with these members:
//
//   first_seen(a, position)    The first position that the row at `position` sees.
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
    WEFT_DEVICE int first_seen(const Attention &a, int position) { return max(position - a.window + 1, 0); }

    WEFT_DEVICE int last_seen(const Attention &, int position) { return position; }

    // A later position gives a negative distance, which is huge when unsigned. So one comparison checks both ends.
    WEFT_DEVICE bool sees(const Attention &a, int position, int other) {
        return (unsigned)(position - other) < (unsigned)a.window;
    }
};
