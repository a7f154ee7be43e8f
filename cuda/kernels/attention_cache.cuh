// Cache formats: how a page stores keys and values. attention.cuh has the terms.
//
// clang-format off
// The kernels compute in float16, so a format takes and gives that, whatever it stores. `kind` is KEY or VALUE, and an
// octet is 8 consecutive values of a head. A Cache is a struct with these members:
//
//   DIM
//   Place                       Where one key head of one position lies. From it, `ahead` counts further positions,
//                               which must be in the same page.
//   locate(a, piece, kv_head, position)
//                               Finds a Place. Nothing else reads the page table.
//   prefetch<ONCE>(place, count)
//                               One thread asks L2 for the keys and values of `count` positions, from a multiple of 16.
//   adapt(query)                A warp changes a query to suit the stored keys.
//   encode(head, kind)          A warp turns a key or a value into what is stored.
//   write(place, kind, head)    A warp stores an encoded head.
//   Octets<COUNT>               So many octets as they are stored, in registers.
//   read<COUNT, STRIDE, ONCE>(place, kind, ahead, first, wanted, instead)
//                               Loads the Octets from first + i * STRIDE. STRIDE is 32 or 64, and first % 128 is less.
//                               Unless `wanted`, it leaves the cache alone and reads the encoded head `instead`.
//   halves<STRIDE>(octets, kind, i)
//                               Octet i of those, as float16.
//   STORES_HALVES               If so, stage(to, place, kind, ahead, first, wanted) starts a copy of the octet at
//                               `first` to shared memory, which copy_wait finishes. Unless `wanted`, it writes zeros.
// clang-format on
//
// ONCE says that nothing reads the same again soon, so that L2 should keep the activations instead. It cannot go with
// `instead`.
//
// A query or a head is DIM float16 in shared memory, which all the warp's lanes have written. adapt and encode work in
// place, and a barrier must follow them.
#pragma once

#include "attention_heads.cuh"

// Which of all the cache's key heads, of every page, holds a position.
WEFT_DEVICE int64_t head_in_pages(const Attention &a, wrt_piece piece, int kv_head, int position) {
    int64_t page = a.batch[piece.page_table + (unsigned)position / WEFT_PAGE_SIZE];
    return page * a.kv_heads + kv_head;
}

template <bool ONCE>
WEFT_DEVICE void prefetch_cached(const void *from, uint32_t bytes) {
    if constexpr (ONCE)
        prefetch_streaming(from, bytes);
    else
        prefetch_l2(from, bytes);
}

template <bool ONCE>
WEFT_DEVICE uint4 load_cached(const void *from) {
    return ONCE ? load_once(from) : *(const uint4 *)from;
}

// float16, as [page][key head][kind][position][DIM].
template <int PADDED_DIM>
struct HalfCache {
    static constexpr int DIM = PADDED_DIM;
    static constexpr int KIND_PITCH = WEFT_PAGE_SIZE * DIM; // from a key to its value
    static constexpr bool STORES_HALVES = true;

    typedef uint16_t *Place; // the key

    WEFT_DEVICE Place locate(const Attention &a, wrt_piece piece, int kv_head, int position) {
        int64_t head = head_in_pages(a, piece, kv_head, position);
        return (uint16_t *)a.cache + head * 2 * KIND_PITCH + (unsigned)position % WEFT_PAGE_SIZE * DIM;
    }

    template <bool ONCE>
    WEFT_DEVICE void prefetch(Place place, int count) {
        prefetch_cached<ONCE>(place, count * DIM * sizeof(uint16_t));
        prefetch_cached<ONCE>(place + KIND_PITCH, count * DIM * sizeof(uint16_t));
    }

    WEFT_DEVICE void adapt(uint16_t *) {}
    WEFT_DEVICE void encode(uint16_t *, int) {}

    WEFT_DEVICE void write(Place place, int kind, const uint16_t *head) {
        store_head(place + kind * KIND_PITCH, load_head<DIM>(head));
    }

    template <int COUNT>
    struct Octets {
        uint4 halves[COUNT];
    };

    // Choosing the address, and not the result, keeps branches from between a warp's loads.
    template <int COUNT, int STRIDE, bool ONCE>
    WEFT_DEVICE Octets<COUNT> read(Place place, int kind, int ahead, int first, bool wanted, const uint16_t *instead) {
        const uint16_t *from = wanted ? place + kind * KIND_PITCH + ahead * DIM : instead;
        Octets<COUNT> octets;
        WEFT_UNROLL
        for (int i = 0; i < COUNT; i++) octets.halves[i] = load_cached<ONCE>(from + i * STRIDE + first);
        return octets;
    }

    template <int STRIDE, int COUNT>
    WEFT_DEVICE uint4 halves(const Octets<COUNT> &octets, int, int i) {
        return octets.halves[i];
    }

    WEFT_DEVICE void stage(uint8_t *to, Place place, int kind, int ahead, int first, bool wanted) {
        copy_async(to, place + ahead * DIM + first + kind * KIND_PITCH, wanted);
    }
};
