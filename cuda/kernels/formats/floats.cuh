// F32, F16 and BF16 weights. They stay row-major, so that cuBLASLt can read the 16-bit ones in place.
#pragma once

#include "source.cuh"

// A slab is this much of each of its rows: two cache lines.
constexpr int FLOAT_SLAB_ROW_BYTES = 256;

template <weft_dtype TYPE>
struct Floats {
    static constexpr weft_dtype DTYPE = TYPE;
    static constexpr int BLOCK_COLS = BlockSize<DTYPE>::COLS;
    static constexpr int COLS = FLOAT_SLAB_ROW_BYTES / BlockSize<DTYPE>::BYTES;
    static constexpr int STRIDE = FLOAT_SLAB_ROW_BYTES;
    static constexpr int BYTES = TILE_ROWS * STRIDE;
    static constexpr bool ROW_MAJOR = true;
    static constexpr bool BFLOAT = DTYPE == WEFT_BF16;

    struct Fragment {
        uint32_t pairs[COLS / STEP_COLS][2][4]; // [step][half][pair]
    };

    // A step of F32 is one 128-byte line of each row. The weight's prescale brings it into the range of float16.
    WEFT_DEVICE void fetch_32_bit(Fragment &fragment, const uint8_t *slab, int64_t pitch, float prescale) {
        const uint8_t *first = slab + (quad_index() * pitch + lane_in_quad() * 32);
        WEFT_UNROLL
        for (int i = 0; i < 4; i++) {
            int step = i / 2;
            int half = i % 2;
            const uint8_t *from = first + half * 8 * pitch + step * 128;
            float4 left = scale4(as_floats(load_streaming(from)), prescale);
            float4 right = scale4(as_floats(load_streaming(from + 16)), prescale);
            uint32_t *pairs = fragment.pairs[step][half];
            pairs[0] = pack_half2(left.x, left.y);
            pairs[1] = pack_half2(left.z, left.w);
            pairs[2] = pack_half2(right.x, right.y);
            pairs[3] = pack_half2(right.z, right.w);
        }
    }

    // A step of 16-bit floats is half a line, and whole lines load faster than halves. So two neighbouring quads read
    // a line together, first of the even quad's row and then of the odd quad's. That leaves the even quad with the
    // line's first step for both rows, and the odd quad with its second step, until arrange sorts them out.
    WEFT_DEVICE void fetch_16_bit(Fragment &fragment, const uint8_t *slab, int64_t pitch) {
        const uint8_t *first = slab + opaque(lane_index() / 8 * 2 * pitch + lane_index() % 8 * 16);
        WEFT_UNROLL
        for (int i = 0; i < 8; i++) {
            int line = i / 4;
            int half = i / 2 % 2;
            int odd_row = i % 2;
            const uint8_t *from = first + (half * 8 + odd_row) * pitch + line * 128;
            unpack4(fragment.pairs[2 * line + odd_row][half], load_streaming(from));
        }
    }

    WEFT_DEVICE Fragment fetch(const wrt_matrix &weight, const uint8_t *slab) {
        int64_t pitch = (int64_t)weight.slabs * STRIDE;
        Fragment fragment;
        if constexpr (DTYPE == WEFT_F32)
            fetch_32_bit(fragment, slab, pitch, weight.prescale);
        else
            fetch_16_bit(fragment, slab, pitch);
        return fragment;
    }

    // Neighbouring quads swap what each has fetched of the other's row.
    WEFT_DEVICE Fragment arrange(Fragment fragment) {
        if constexpr (DTYPE != WEFT_F32) {
            bool odd_quad = lane_index() & 4;
            WEFT_UNROLL
            for (int i = 0; i < 16; i++) {
                int line = i / 8;
                int half = i / 4 % 2;
                uint32_t &first = fragment.pairs[2 * line][half][i % 4];
                uint32_t &second = fragment.pairs[2 * line + 1][half][i % 4];
                uint32_t received = __shfl_xor_sync(ALL_LANES, odd_quad ? first : second, 4);
                first = odd_quad ? received : first;
                second = odd_quad ? second : received;
            }
        }
        return fragment;
    }

    WEFT_DEVICE void decode(const Fragment &fragment, int step, int half, uint32_t *pairs) {
        WEFT_UNROLL
        for (int pair = 0; pair < 4; pair++) pairs[pair] = fragment.pairs[step][half][pair];
    }
};
