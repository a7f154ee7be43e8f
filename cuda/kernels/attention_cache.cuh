// Cache formats: how a page stores keys and values. attention.cuh has the terms.
//
// clang-format off
// The kernels compute in float16, so a format takes and gives that, whatever it stores. `kind` is KEY or VALUE. A Cache
// is a struct with these members:
//
//   DIM
//   Place                       Where one key head of one position lies. From it, `ahead` counts further positions,
//                               which must be in the same page.
//   locate(a, piece, kv_head, position)
//                               Finds a Place. Nothing else reads the page table.
//   prefetch(place, count)      One thread asks L2 for the keys and values of `count` positions.
//   write(place, kind, head)    A warp stores a whole head, so a format can work out a scale for it.
//   read<COUNT, STRIDE>(to, place, kind, ahead, first, wanted, instead)
//                               Loads COUNT times 8 values: those from first + i * STRIDE go to to[i]. Unless `wanted`,
//                               it leaves the cache alone and reads the DIM float16 at `instead`.
//   stage(to, place, kind, ahead, first, wanted)
//                               Starts a copy of the 8 values from `first` to shared memory, which copy_wait finishes.
//                               Unless `wanted`, it leaves the cache alone and writes zeros.
// clang-format on
#pragma once

#include "attention_heads.cuh"

// The page that holds a position.
WEFT_DEVICE int64_t page_of(const Attention &a, wrt_piece piece, int position) {
    return a.batch[piece.page_table + (unsigned)position / WEFT_PAGE_SIZE];
}

// float16, as [page][key head][kind][position][DIM].
template <int PADDED_DIM>
struct HalfCache {
    static constexpr int DIM = PADDED_DIM;
    static constexpr int KIND_PITCH = WEFT_PAGE_SIZE * DIM; // from a key to its value

    typedef uint16_t *Place; // the key

    WEFT_DEVICE Place locate(const Attention &a, wrt_piece piece, int kv_head, int position) {
        int64_t head = page_of(a, piece, position) * a.kv_heads + kv_head;
        return (uint16_t *)a.cache + head * 2 * KIND_PITCH + (unsigned)position % WEFT_PAGE_SIZE * DIM;
    }

    WEFT_DEVICE void prefetch(Place place, int count) {
        prefetch_l2(place, count * DIM * sizeof(uint16_t));
        prefetch_l2(place + KIND_PITCH, count * DIM * sizeof(uint16_t));
    }

    WEFT_DEVICE void write(Place place, int kind, HalfHead<DIM> head) { store_head(place + kind * KIND_PITCH, head); }

    // Choosing the address, and not the result, keeps branches from between a warp's loads.
    template <int COUNT, int STRIDE>
    WEFT_DEVICE void read(uint4 *to, Place place, int kind, int ahead, int first, bool wanted,
                          const uint16_t *instead) {
        const uint16_t *from = wanted ? place + kind * KIND_PITCH + ahead * DIM : instead;
        WEFT_UNROLL
        for (int i = 0; i < COUNT; i++) to[i] = *(const uint4 *)(from + i * STRIDE + first);
    }

    WEFT_DEVICE void stage(uint8_t *to, Place place, int kind, int ahead, int first, bool wanted) {
        copy_async(to, place + ahead * DIM + first + kind * KIND_PITCH, wanted);
    }
};
