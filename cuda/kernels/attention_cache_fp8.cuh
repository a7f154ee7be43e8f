// The cache format of a byte a value. attention_cache.cuh has the contract.
//
// clang-format off
// A head is DIM codes and one float16 scale, which multiplies them. For each page and key head there is:
//
//   | the keys' codes [position][DIM] | the values' codes [position][DIM] | scales [position][kind] |
// clang-format on
//
// A value's codes are e4m3 floats. For keys those are too coarse: a few dimensions of a trained key are far larger than
// the rest, and three bits of fraction leave too much error in them. So a key is first mixed, which spreads them over
// the others, and its codes are integers. Queries are mixed alike, and so the scores stay the same.
//
// A word has the codes of two pairs that lie 64 dimensions apart. So a lane stores what it holds of a HalfHead, and one
// load of 16 bytes gives two whole octets. With a DIM of 64 the codes are simply in order.
#pragma once

#include "attention_cache.cuh"

// ---- Mixing ----

// A lane's pair of the 8 x 8 Hadamard matrix, as the first operand of an mma. `size` is a positive float16.
WEFT_DEVICE uint32_t hadamard_pair(uint32_t size) {
    uint32_t first = size | __popc(quad_index() & 2 * lane_in_quad()) % 2 << 15;
    uint32_t second = first ^ quad_index() % 2 << 15;
    return second << 16 | first;
}

// Takes each 64 values as an 8 x 8 matrix X, and gives size * H * X^T.
template <int DIM>
WEFT_DEVICE HalfHead<DIM> half_mixed(HalfHead<DIM> head, uint32_t size) {
    uint32_t h = hadamard_pair(size);
    WEFT_UNROLL
    for (int i = 0; i < DIM / 64; i++) {
        float sums[4] = {};
        mma_half(sums, h, 0, 0, 0, head.pairs[i], 0);
        head.pairs[i] = pack_clamped_half2(sums[0], sums[1]);
    }
    return head;
}

// Turns each 64 values by the Hadamard matrix of that size, which is orthogonal once it is divided by 8.
template <int DIM>
WEFT_DEVICE HalfHead<DIM> mixed(HalfHead<DIM> head) {
    constexpr uint32_t AN_EIGHTH = 0x3000, ONE = 0x3c00;
    return half_mixed(half_mixed(head, AN_EIGHTH), ONE);
}

// ---- Scales and codes ----

constexpr uint32_t HALF_INFINITY = 0x7c00;

// The largest magnitude in a warp's head, as a float16. A NaN is the largest of all.
template <int DIM>
WEFT_DEVICE uint32_t largest_half(HalfHead<DIM> head) {
    uint32_t largest = 0;
    WEFT_UNROLL
    for (int i = 0; i < DIM / 64; i++)
        largest = max(largest, max(head.pairs[i] & 0x7fff, head.pairs[i] >> 16 & 0x7fff));
    return warp_max_bits(largest);
}

// A key's code is 128 more than an integer from -127 to 127. Put under the byte 0x64, it is the float16 of that integer
// plus 1,152. The scale is rounded up to 7 bits, and is at most 56, so that 1,152 times it is a float16 too: one fused
// multiply-add then takes that off again, exactly.
WEFT_DEVICE float key_scale(uint32_t largest) {
    constexpr uint32_t DROPPED = (1 << 17) - 1; // of a float32's 24 bits
    float exact = half_to_float((uint16_t)largest) * (1.0f / 127);
    float rounded_up = __uint_as_float((__float_as_uint(exact) + DROPPED) & ~DROPPED);
    return fminf(fmaxf(rounded_up, 0x1p-14f), 56);
}

WEFT_DEVICE uint32_t key_code(float scaled) { return 128 + __float2int_rn(fminf(fmaxf(scaled, -127), 127)); }

WEFT_DEVICE uint32_t key_codes(float4 v) {
    return key_code(v.x) | key_code(v.y) << 8 | key_code(v.z) << 16 | key_code(v.w) << 24;
}

// The first two codes of a word, or with `second` its last two. `scale` is a pair of the same float16.
WEFT_DEVICE uint32_t key_pair(uint32_t word, bool second, uint32_t scale) {
    constexpr uint32_t MINUS_1152 = 0xe480e480;
    uint32_t raised = __byte_perm(word, 0x64, second ? 0x4342 : 0x4140);
    return half2_fma(raised, scale, half2_mul(scale, MINUS_1152));
}

// The power of two that brings the largest value to between 128 and 256, as far as float16 has room for the products.
WEFT_DEVICE float value_scale(uint32_t largest) {
    int exponent = (int)(largest >> 10) - 7;
    return half_to_float((uint16_t)(min(max(exponent, 1), 22) << 10));
}

WEFT_DEVICE uint32_t value_pair(uint32_t word, bool second, uint32_t scale) {
    return half2_mul(unpack_e4m3((uint16_t)(second ? word >> 16 : word)), scale);
}

// ---- The format ----

template <int PADDED_DIM>
struct FP8Cache {
    static constexpr int DIM = PADDED_DIM;
    static constexpr int KIND_PITCH = WEFT_PAGE_SIZE * DIM; // in bytes, from a key to its value
    static constexpr int HEAD_BYTES = 2 * KIND_PITCH + WEFT_PAGE_SIZE * sizeof(uint32_t);
    static constexpr bool STORES_HALVES = false;

    struct Place {
        uint8_t *head; // of the page
        int slot;      // the position in the page
    };

    WEFT_DEVICE Place locate(const Attention &a, wrt_piece piece, int kv_head, int position) {
        Place place;
        place.head = (uint8_t *)a.cache + head_in_pages(a, piece, kv_head, position) * HEAD_BYTES;
        place.slot = (unsigned)position % WEFT_PAGE_SIZE;
        return place;
    }

    WEFT_DEVICE uint8_t *codes(Place place, int kind, int ahead) {
        return place.head + (kind * KIND_PITCH + (place.slot + ahead) * DIM);
    }

    // The pair of a position's two scales.
    WEFT_DEVICE uint32_t *scales(Place place, int ahead) {
        return (uint32_t *)(place.head + 2 * KIND_PITCH) + (place.slot + ahead);
    }

    template <bool ONCE>
    WEFT_DEVICE void prefetch(Place place, int count) {
        prefetch_cached<ONCE>(codes(place, KEY, 0), count * DIM);
        prefetch_cached<ONCE>(codes(place, VALUE, 0), count * DIM);
        prefetch_cached<ONCE>(scales(place, 0), (count + 3) / 4 * 16);
    }

    WEFT_DEVICE void adapt(uint16_t *query) {
        __syncwarp();
        store_head(query, mixed(load_head<DIM>(query)));
    }

    // An encoded head is its codes, and then a pair of its scale. That is a NaN if any value was.
    WEFT_DEVICE void encode(uint16_t *head, int kind) {
        __syncwarp();
        HalfHead<DIM> given = load_head<DIM>(head);
        __syncwarp();
        if (kind == KEY) given = mixed(given);
        uint32_t largest = largest_half(given);
        float scale = kind == KEY ? key_scale(largest) : value_scale(largest);
        float inverse = __frcp_rn(scale);
        WEFT_UNROLL
        for (int i = 0; i < DIM / 64; i += 2) {
            uint2 pairs = make_uint2(given.pairs[i], given.pairs[DIM > 64 ? i + 1 : i]);
            float4 scaled = scale4(widen4(pairs, false), inverse);
            uint32_t word = kind == KEY ? key_codes(scaled) : pack_e4m3(scaled);
            if constexpr (DIM > 64)
                ((uint32_t *)head)[held_pair(i / 2)] = word;
            else
                head[lane_index()] = (uint16_t)word;
        }
        if (lane_index() == 0) ((uint32_t *)head)[DIM / 4] = largest > HALF_INFINITY ? ~0u : pack_half2(scale, scale);
    }

    WEFT_DEVICE void write(Place place, int kind, const uint16_t *head) {
        if (lane_index() < DIM / 16)
            ((uint4 *)codes(place, kind, 0))[lane_index()] = ((const uint4 *)head)[lane_index()];
        if (lane_index() == 0) ((uint16_t *)scales(place, 0))[kind] = head[DIM / 2];
    }

    template <int COUNT>
    struct Octets {
        uint32_t words[2 * COUNT];
        uint32_t scales;
    };

    template <int COUNT, int STRIDE, bool ONCE>
    WEFT_DEVICE Octets<COUNT> read(Place place, int kind, int ahead, int first, bool wanted, const uint16_t *instead) {
        const uint8_t *from = wanted ? codes(place, kind, ahead) : (const uint8_t *)instead;
        const uint32_t *scales_from = wanted ? scales(place, ahead) : (const uint32_t *)instead + DIM / 4;
        Octets<COUNT> octets;
        if constexpr (DIM > 64) {
            const uint8_t *start = from + (first + (unsigned)first % 128);
            WEFT_UNROLL
            for (int i = 0; i < COUNT / 2; i++)
                unpack4(octets.words + 4 * i, load_cached<ONCE>(start + i * 2 * STRIDE));
        } else {
            WEFT_UNROLL
            for (int i = 0; i < COUNT; i++) {
                uint2 two = *(const uint2 *)(from + first + i * STRIDE);
                octets.words[2 * i] = two.x;
                octets.words[2 * i + 1] = two.y;
            }
        }
        octets.scales = *scales_from;
        return octets;
    }

    template <int STRIDE, int COUNT>
    WEFT_DEVICE uint4 halves(const Octets<COUNT> &octets, int kind, int i) {
        constexpr int APART = 64 / STRIDE; // how far the two octets of one load are, in i
        int load = i / (2 * APART) * APART + i % APART;
        uint32_t pairs[4];
        WEFT_UNROLL
        for (int j = 0; j < 4; j++) {
            uint32_t word = octets.words[DIM > 64 ? 4 * load + j : 2 * i + j / 2];
            bool second = DIM > 64 ? i / APART % 2 : j % 2;
            pairs[j] = kind == KEY ? key_pair(word, second, half2_first(octets.scales))
                                   : value_pair(word, second, half2_second(octets.scales));
        }
        return make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
    }
};
