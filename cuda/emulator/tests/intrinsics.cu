// Checks the intrinsics against values that the host works out from their definitions. The same source runs on the
// emulator and, built with nvcc, on a GPU, which shows that the two agree.
#include "harness.cuh"

#include <algorithm>
#include <random>

static std::mt19937 generator(1);
static cudaStream_t stream;

template <class Params>
static void run(void (*kernel)(Params), int blocks, int threads, const Params &params) {
    REQUIRE_CUDA(WEFT_LAUNCH("check", kernel, blocks, threads, 16384, stream, false, params));
    REQUIRE_CUDA(cudaStreamSynchronize(stream));
}

// ---- 16-bit floats ----

struct format {
    int fraction_bits, bias;
    uint16_t infinity;

    // Reads infinity as the next power of two, which is how rounding treats it.
    long double magnitude(unsigned bits) const {
        int exponent = bits >> fraction_bits, one = 1 << fraction_bits;
        return ldexpl((bits & (one - 1)) + (exponent ? one : 0), std::max(exponent, 1) - bias - fraction_bits);
    }

    long double decode(uint16_t bits) const {
        unsigned rest = bits & 0x7fff;
        long double size = rest < infinity ? magnitude(rest) : rest == infinity ? INFINITY : NAN;
        return bits >> 15 ? -size : size;
    }

    // Searches for the two neighbours and takes the nearer, or on a tie the even one.
    uint16_t encode(long double x) const {
        if (x != x) return 0x7fff;
        unsigned low = 0, high = infinity;
        while (high - low > 1) {
            unsigned middle = (low + high) / 2;
            (magnitude(middle) <= fabsl(x) ? low : high) = middle;
        }
        long double tie = (magnitude(low) + magnitude(high)) / 2;
        return (fabsl(x) < tie || (fabsl(x) == tie && low % 2 == 0) ? low : high) | (signbit(x) ? 0x8000 : 0);
    }
};

constexpr format HALF = {10, 15, 0x7c00}, BFLOAT = {7, 127, 0x7f80};

struct scalar_case {
    float x, y;
    uint32_t a, b, c;
    float widened, power;
    uint32_t halves, bfloats, difference, product, fused, first, second, permuted, picked, masked;
    int32_t dot, ones, leading, lowest;
};

static __global__ void scalar_kernel(scalar_case *cases) {
    scalar_case &s = cases[blockIdx.x * blockDim.x + threadIdx.x];
    s.widened = half_to_float((uint16_t)s.a);
    s.power = fast_exp2(s.x);
    s.halves = pack_half2(s.x, s.y);
    s.bfloats = pack_bfloat2(s.y, s.x);
    s.difference = half2_sub(s.a, s.b);
    s.product = half2_mul(s.a, s.b);
    s.fused = half2_fma(s.a, s.b, s.c);
    s.first = half2_first(s.a);
    s.second = half2_second(s.a);
    s.permuted = __byte_perm(s.a, s.b, s.c & 0x7777);
    s.picked = pick_bytes(in_register(s.a), s.b, s.c);
    s.masked = and_or(s.a, s.b, s.c);
    s.dot = dot4(s.a, s.b, (int16_t)s.c);
    s.ones = __popc(s.a);
    s.leading = __clz((int)(s.a & 0xffff));
    s.lowest = __ffs((int)(s.a & 0xffff));
}

// The tie above value number i, or the float on either side of it.
static float near_tie(const format &f, unsigned i) {
    unsigned bits = i % f.infinity;
    float tie = (float)((f.magnitude(bits) + f.magnitude(bits + 1)) / 2);
    float x = i / f.infinity % 3 == 0 ? tie : nextafterf(tie, i / f.infinity % 3 == 1 ? 0 : INFINITY);
    return generator() % 2 ? x : -x;
}

static void check_rounding(const scalar_case &s) {
    long double wide = HALF.decode((uint16_t)s.a);
    REQUIRE(wide != wide ? s.widened != s.widened : s.widened == wide && !signbit(s.widened) == !signbit(wide));
    REQUIRE(s.halves == (HALF.encode(s.x) | (uint32_t)HALF.encode(s.y) << 16));
    REQUIRE(s.bfloats == (BFLOAT.encode(s.y) | (uint32_t)BFLOAT.encode(s.x) << 16));
    for (int shift = 0; shift < 32; shift += 16) {
        long double a = HALF.decode(s.a >> shift), b = HALF.decode(s.b >> shift), c = HALF.decode(s.c >> shift);
        REQUIRE((uint16_t)(s.difference >> shift) == HALF.encode(a - b));
        REQUIRE((uint16_t)(s.product >> shift) == HALF.encode(a * b));
        REQUIRE((uint16_t)(s.fused >> shift) == HALF.encode(a * b + c));
        REQUIRE((uint16_t)(s.first >> shift) == (uint16_t)s.a && (uint16_t)(s.second >> shift) == s.a >> 16);
    }
    if (s.x < -126.5f) REQUIRE(s.power == 0);
    if (fabsf(s.x) < 126) REQUIRE(fabs(s.power / pow(2.0, s.x) - 1) < 1e-6);
}

static void check_bits(const scalar_case &s) {
    int8_t bytes[8];
    memcpy(bytes, &s.a, 4);
    memcpy(bytes + 4, &s.b, 4);
    int dot = (int16_t)s.c, ones = 0, leading = 32, lowest = 0;
    for (int i = 0; i < 4; i++) {
        dot += bytes[i] * bytes[4 + i];
        int8_t byte = bytes[s.c >> 4 * i & 7];
        REQUIRE((int8_t)(s.permuted >> 8 * i) == byte);
        REQUIRE((int8_t)(s.picked >> 8 * i) == (s.c >> 4 * i & 8 ? byte >> 7 : byte));
    }
    for (int i = 0; i < 32; i++) {
        if (!(s.a >> i & 1)) continue;
        ones++;
        if (i < 16) leading = 31 - i;
        if (i < 16 && !lowest) lowest = i + 1;
    }
    REQUIRE(s.dot == dot && s.ones == ones && s.leading == leading && s.lowest == lowest);
    REQUIRE(s.masked == ((s.a & s.b) | s.c));
}

static void check_scalars() {
    const int count = 3 << 15; // every half, and each tie of both formats with its neighbours
    scalar_case *cases = pinned<scalar_case>(count + 256);
    for (int i = 0; i < count; i++) {
        scalar_case &s = cases[i];
        s.x = near_tie(HALF, i), s.y = near_tie(BFLOAT, i);
        s.a = generator() << 16 | (i & 0xffff), s.b = generator(), s.c = generator();
        // A product on a tie, which a tiny addend must tip: rounding it to float first would lose that.
        if (i % 8 == 1) s.b = 0x3e003e00, s.c &= 0x80038003;
    }
    const float special[] = {0.0f, -0.0f, INFINITY, -INFINITY, NAN, 65504, 1e-45f, 3.4e38f};
    for (int i = 0; i < 64; i++) cases[count + i].x = special[i / 8], cases[count + i].y = special[i % 8];
    run(scalar_kernel, count / 256 + 1, 256, cases);
    for (int i = 0; i < count + 256; i++) check_rounding(cases[i]), check_bits(cases[i]);
}

// ---- Shuffles and votes ----

struct shuffle_case {
    int width, operand;
    int indexed[64], flipped[64], up[64], down[64], within_half[64];
    unsigned votes[64], most[64];
    double wide[64];
};

static __global__ void shuffle_kernel(shuffle_case *cases) {
    shuffle_case &s = cases[blockIdx.x];
    int t = threadIdx.x;
    s.indexed[t] = __shfl_sync(~0u, t, s.operand + t, s.width);
    s.flipped[t] = __shfl_xor_sync(~0u, t, s.operand, s.width);
    s.up[t] = __shfl_up_sync(~0u, t, s.operand, s.width);
    s.down[t] = __shfl_down_sync(~0u, t, s.operand, s.width);
    s.wide[t] = __shfl_sync(~0u, t + 0.1, s.operand);
    s.votes[t] = __ballot_sync(~0u, t % (s.operand + 1) == 0);
    s.most[t] = warp_max_bits(t == s.operand ? 0x80000000u : t);
    if (t % 32 < 16)
        s.within_half[t] = __shfl_sync(0xffffu, t, 3);
    else
        s.within_half[t] = __shfl_sync(0xffff0000u, t, 20);
}

static void check_shuffle(const shuffle_case &s, int t) {
    int warp = t / 32 * 32, first = t / s.width * s.width, end = first + s.width;
    REQUIRE(s.indexed[t] == first + (s.operand + t) % s.width);
    REQUIRE(s.flipped[t] == ((t ^ s.operand) < end ? t ^ s.operand : t));
    REQUIRE(s.up[t] == (t - s.operand >= first ? t - s.operand : t));
    REQUIRE(s.down[t] == (t + s.operand < end ? t + s.operand : t));
    REQUIRE(s.wide[t] == warp + s.operand + 0.1);
    REQUIRE(s.most[t] == (warp ? 63 : 0x80000000u));
    REQUIRE(s.within_half[t] == warp + (t - warp < 16 ? 3 : 20));
    for (int lane = 0; lane < 32; lane++) REQUIRE((s.votes[t] >> lane & 1) == ((warp + lane) % (s.operand + 1) == 0));
}

static void check_shuffles() {
    const int count = 5 * 32;
    shuffle_case *cases = pinned<shuffle_case>(count);
    for (int i = 0; i < count; i++) cases[i].width = 2 << i / 32, cases[i].operand = i % 32;
    run(shuffle_kernel, count, 64, cases);
    for (int i = 0; i < count * 64; i++) check_shuffle(cases[i / 64], i % 64);
}

// ---- Tensor cores, fed by cp.async and ldmatrix ----

struct alignas(16) product_case {
    uint16_t a[16][16], b[16][16]; // b is k by n, and takes two mma
    float c[16][16];
    uint4 plain[32], transposed[32];
    bool bfloat;
};

static __global__ void product_kernel(product_case *cases) {
    product_case &s = cases[blockIdx.x];
    int lane = threadIdx.x, g = lane / 4, t = lane % 4;
    uint4 *tiles = (uint4 *)shared_memory();
    prefetch_streaming((const uint4 *)s.a + lane, 16);
    copy_streaming(tiles + lane, (const uint4 *)s.a + lane, true);
    copy_commit();
    copy_async(tiles + 32 + lane, (const uint4 *)s.b + lane, lane / 2 != 5); // row 5 of b becomes zeros
    copy_commit();
    copy_wait<1>();
    __syncwarp();
    uint4 a = s.plain[lane] = load_matrices(tiles + lane % 16 * 2 + lane / 16);
    copy_wait<0>();
    __syncwarp();
    uint4 b = s.transposed[lane] = load_matrices_transposed(tiles + 32 + lane % 16 * 2 + lane / 16);
    for (int n = 0; n < 16; n += 8) {
        float c[4];
        for (int i = 0; i < 4; i++) c[i] = s.c[g + i / 2 * 8][n + 2 * t + i % 2];
        if (s.bfloat)
            mma_bfloat(c, a.x, a.y, a.z, a.w, n ? b.z : b.x, n ? b.w : b.y);
        else
            mma_half(c, a.x, a.y, a.z, a.w, n ? b.z : b.x, n ? b.w : b.y);
        for (int i = 0; i < 4; i++) s.c[g + i / 2 * 8][n + 2 * t + i % 2] = c[i];
    }
}

static void check_fragments(const product_case &s) {
    for (int lane = 0; lane < 32; lane++) {
        uint16_t plain[4][2], transposed[4][2];
        memcpy(plain, &s.plain[lane], sizeof plain);
        memcpy(transposed, &s.transposed[lane], sizeof transposed);
        for (int i = 0; i < 8; i++) {
            int m = i / 2, top = m % 2 * 8, left = m / 2 * 8, g = lane / 4, pair = lane % 4 * 2 + i % 2;
            REQUIRE(plain[m][i % 2] == s.a[top + g][left + pair]);
            REQUIRE(transposed[m][i % 2] == s.b[top + pair][left + g]);
        }
    }
}

// Eighths up to 16 make every sum exact in float, so the order and rounding of a tensor core's additions cannot show.
static void check_products() {
    const int count = 8;
    product_case *cases = pinned<product_case>(count);
    for (int n = 0; n < count; n++) {
        const format &f = (cases[n].bfloat = n % 2) ? BFLOAT : HALF;
        for (int i = 0; i < 256; i++) {
            cases[n].a[i / 16][i % 16] = f.encode(((int)(generator() % 256) - 128) / 8.0);
            cases[n].b[i / 16][i % 16] = f.encode(((int)(generator() % 256) - 128) / 8.0);
            cases[n].c[i / 16][i % 16] = (float)i;
        }
    }
    run(product_kernel, count, 32, cases);
    for (int n = 0; n < count; n++) {
        product_case &s = cases[n];
        const format &f = s.bfloat ? BFLOAT : HALF;
        memset(s.b[5], 0, sizeof s.b[5]);
        check_fragments(s);
        for (int i = 0; i < 256; i++) {
            long double sum = i;
            for (int k = 0; k < 16; k++) sum += f.decode(s.a[i / 16][k]) * f.decode(s.b[k][i % 16]);
            REQUIRE(s.c[i / 16][i % 16] == sum);
        }
    }
}

// ---- wgmma ----

// Both products of two 64 x 64 matrices: by_columns = 1 + a * transposed b, and by_rows = 1 + a * b.
struct warpgroup_case {
    uint16_t a[64][64], b[64][64];
    float by_columns[64][64], by_rows[64][64];
    bool ran;
};

static __global__ void warpgroup_kernel(warpgroup_case *s) {
    if (!WEFT_HAS_WGMMA) return;
    uint8_t *a = shared_memory(), *b = a + sizeof s->a;
    for (int i = threadIdx.x; i < 64 * 8; i += blockDim.x) {
        int line = i / 8, piece = i % 8, at = line * 128 + (piece ^ line % 8) * 16;
        *(uint4 *)(a + at) = *(const uint4 *)&s->a[line][8 * piece];
        *(uint4 *)(b + at) = *(const uint4 *)&s->b[line][8 * piece];
    }
    wgmma_publish_shared();
    __syncthreads();
    int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
    float sums[64];
    uint32_t held[4][4];
    WEFT_UNROLL
    for (int i = 0; i < 64; i++) sums[i] = 1;
    WEFT_UNROLL
    for (int i = 0; i < 16; i++) held[i / 4][i % 4] = *(const uint32_t *)&s->a[row + i % 2 * 8][i / 2 * 8 + column];
    wgmma_begin<64>(sums);
    WEFT_UNROLL
    for (int k = 0; k < 4; k++) {
        wgmma_half(sums, wgmma_operand(a) + 2 * k, wgmma_operand(b) + 2 * k);
        wgmma_half_by_rows(sums + 32, held[k], wgmma_operand(b) + 128 * k);
    }
    wgmma_end<64>(sums);
    WEFT_UNROLL
    for (int i = 0; i < 32; i++) {
        s->by_columns[row + i / 2 % 2 * 8][i / 4 * 8 + column + i % 2] = sums[i];
        s->by_rows[row + i / 2 % 2 * 8][i / 4 * 8 + column + i % 2] = sums[32 + i];
    }
    if (threadIdx.x == 0) s->ran = true;
}

// A Hopper card must run it, so there the program is built for sm_90a.
static void check_warpgroup_products() {
    warpgroup_case *s = pinned<warpgroup_case>(1);
    for (int i = 0; i < 64 * 64; i++) {
        s->a[i / 64][i % 64] = HALF.encode(((int)(generator() % 256) - 128) / 8.0);
        s->b[i / 64][i % 64] = HALF.encode(((int)(generator() % 256) - 128) / 8.0);
    }
    run(warpgroup_kernel, 1, 128, s);
    REQUIRE(s->ran);
    for (int i = 0; i < 64 * 64; i++) {
        long double by_columns = 1, by_rows = 1;
        for (int k = 0; k < 64; k++) {
            by_columns += HALF.decode(s->a[i / 64][k]) * HALF.decode(s->b[i % 64][k]);
            by_rows += HALF.decode(s->a[i / 64][k]) * HALF.decode(s->b[k][i % 64]);
        }
        REQUIRE(s->by_columns[i / 64][i % 64] == by_columns && s->by_rows[i / 64][i % 64] == by_rows);
    }
}

// ---- Atomics ----

struct totals {
    int sum, most, least, winners, claimed, last;
    unsigned bits;
    unsigned long long wide_sum, wide_most;
};

static __global__ void atomic_kernel(totals *t) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    int *block_sum = (int *)shared_memory();
    if (threadIdx.x == 0) *block_sum = 0;
    __syncthreads();
    atomicAdd(block_sum, id);
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(&t->sum, *block_sum);
    atomicMax(&t->most, id - 100);
    atomicMin(&t->least, id - 100);
    atomicOr(&t->bits, 1u << id % 31);
    atomicAdd(&t->wide_sum, 1ull << 33);
    atomicMax(&t->wide_most, (unsigned long long)id << 55);
    if (atomicCAS(&t->claimed, 0, id + 1) == 0) atomicAdd(&t->winners, 1);
    if (atomicExch(&t->last, 1) == 0) atomicAdd(&t->winners, 1);
}

static void check_atomics() {
    totals got, *on_device;
    REQUIRE_CUDA(cudaMalloc((void **)&on_device, sizeof got));
    REQUIRE_CUDA(cudaMemsetAsync(on_device, 0, sizeof got, stream));
    run(atomic_kernel, 3, 100, on_device);
    REQUIRE_CUDA(cudaMemcpyAsync(&got, on_device, sizeof got, cudaMemcpyDeviceToHost, stream));
    REQUIRE_CUDA(cudaStreamSynchronize(stream));
    REQUIRE(got.sum == 299 * 150 && got.most == 199 && got.least == -100 && got.bits == 0x7fffffff);
    REQUIRE(got.wide_sum == 300ull << 33 && got.wide_most == 299ull << 55 && got.winners == 2);
}

int main() {
    cudaDeviceProp card;
    REQUIRE_CUDA(cudaGetDeviceProperties(&card, 0));
    stream = new_stream();
    check_scalars();
    check_shuffles();
    check_products();
    if (card.major == 9) check_warpgroup_products();
    check_atomics();
    printf("PASS on %s, %s wgmma\n", card.name, card.major == 9 ? "with" : "without");
}
