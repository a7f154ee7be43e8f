// Checks the intrinsics that only sm_90a has. self_check.cuh says how.
#include "../../kernels/intrinsics_hopper.cuh"
#include "self_check.cuh"

// ---- Adding in L2 ----

static __global__ void add_kernel(float4 *pair) { add_in_place(pair, pair[1]); }

// The second sum is rounded, the third has a subnormal term, and the fourth would be subnormal.
static void check_add_in_place() {
    float4 *pair = (float4 *)pinned<float>(8);
    pair[0] = make_float4(1, 0x1p24f, 0x1p-126f, 0x1.8p-126f);
    pair[1] = make_float4(-3, 3, 0x1p-127f, -0x1p-126f);
    run(add_kernel, 1, 1, pair);
    REQUIRE(pair->x == -2 && pair->y == 0x1p24f + 4 && pair->z == 0x1p-126f && pair->w == 0);
}

// ---- wgmma between wgmma_begin and wgmma_end ----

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

// It does not run unless the program is built for sm_90a.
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

// ---- wgmma_half_192 ----

struct wide_case {
    uint16_t lines[64 + 192][64]; // the rows of a, and then the columns of b
    float c[64][192];
};

static __global__ void wide_kernel(wide_case *s) {
    for (int i = threadIdx.x; i < (64 + 192) * 8; i += blockDim.x) {
        int line = i / 8, piece = i % 8;
        *(uint4 *)(shared_memory() + line * 128 + (piece ^ line % 8) * 16) = *(const uint4 *)&s->lines[line][8 * piece];
    }
    wgmma_publish_shared();
    __syncthreads();
    uint64_t a = wgmma_operand(shared_memory()), b = wgmma_operand(shared_memory() + 64 * 128);
    float sums[96] = {};
    wgmma_begin<96>(sums);
    WEFT_UNROLL
    for (int k = 0; k < 4; k++) wgmma_half_192(sums, a + 2 * k, b + 2 * k);
    wgmma_end<96>(sums);
    int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
    WEFT_UNROLL
    for (int i = 0; i < 96; i++) s->c[row + i / 2 % 2 * 8][i / 4 * 8 + column + i % 2] = sums[i];
}

static void check_wide_product() {
    wide_case *s = pinned<wide_case>(1);
    for (auto &line : s->lines)
        for (uint16_t &value : line) value = HALF.encode(((int)(generator() % 256) - 128) / 8.0);
    run(wide_kernel, 1, 128, s, sizeof s->lines);
    for (int i = 0; i < 64 * 192; i++) {
        long double want = 0;
        for (int k = 0; k < 64; k++) want += HALF.decode(s->lines[i / 192][k]) * HALF.decode(s->lines[64 + i % 192][k]);
        REQUIRE(s->c[i / 192][i % 192] == want);
    }
}

// ---- A pipeline ----
//
// A producer warp copies a and b through a ring of two stages. Two warpgroups multiply them with a group in flight,
// and each then stores the other's sums, which it gets through shared memory.

constexpr int CONSUMERS = 256, ROWS = 128, MAX_COLUMNS = 256, TURNS = 3, LINE = 128;
constexpr int STAGE_BYTES = (MAX_COLUMNS + ROWS) * LINE, BARRIERS_AT = 2 * STAGE_BYTES, EXCHANGE_AT = BARRIERS_AT + 32;

struct alignas(16) pipeline_case {
    uint8_t a[TURNS][ROWS][LINE];
    uint8_t b[TURNS][MAX_COLUMNS][LINE]; // with the swizzle
    float c[ROWS][MAX_COLUMNS];
};

WEFT_DEVICE uint8_t *stage_of_b(int turn) { return shared_memory() + turn % 2 * STAGE_BYTES; }
WEFT_DEVICE uint8_t *stage_of_a(int turn) { return stage_of_b(turn) + MAX_COLUMNS * LINE; }
WEFT_DEVICE uint64_t *full(int turn) { return (uint64_t *)(shared_memory() + BARRIERS_AT) + turn % 2; }
WEFT_DEVICE uint64_t *empty(int turn) { return full(turn) + 2; }

WEFT_DEVICE void produce(const pipeline_case *s, int columns) {
    int lane = threadIdx.x % 32;
    for (int turn = 0; turn < TURNS; turn++) {
        barrier_wait(empty(turn), turn / 2 % 2 ^ 1);
        if (lane == 0) barrier_arrive_expecting(full(turn), (columns + ROWS) * LINE);
        __syncwarp();
        copy_bulk_streaming(stage_of_a(turn) + 4 * lane * LINE, s->a[turn][4 * lane], 4 * LINE, full(turn));
        if (lane == 7) copy_bulk(stage_of_b(turn), s->b[turn], columns * LINE, full(turn));
    }
}

// The first of a consumer's two rows.
WEFT_DEVICE int row_of(int thread) { return thread / 32 * 16 + thread % 32 / 4; }

template <int N, Operands TYPE>
WEFT_DEVICE void multiply_stage(float *sums, int turn) {
    const uint8_t *first = stage_of_a(turn) + row_of(threadIdx.x) * LINE + threadIdx.x % 4 * 4;
    uint32_t a[16];
    barrier_wait(full(turn), turn / 2 % 2);
    WEFT_UNROLL
    for (int i = 0; i < 16; i++) a[i] = *(const uint32_t *)(first + i % 2 * 8 * LINE + i / 2 * 16);
    wgmma_fence();
    WEFT_UNROLL
    for (int k = 0; k < 4; k++)
        wgmma_tile<N, TYPE>(sums, a + 4 * k, wgmma_operand(stage_of_b(turn)) + 2 * k, turn || k);
    wgmma_commit();
}

template <int N, Operands TYPE>
WEFT_DEVICE void consume(pipeline_case *s) {
    float sums[N / 2];
    WEFT_UNROLL
    for (int i = 0; i < N / 2; i++) sums[i] = NAN; // which the first wgmma must drop
    pin_registers<N / 2>(sums);
    WEFT_UNROLL
    for (int turn = 0; turn < TURNS; turn++) {
        multiply_stage<N, TYPE>(sums, turn);
        wgmma_wait<1>();
        __syncwarp();
        if (turn > 0 && threadIdx.x % 32 == 0) barrier_arrive(empty(turn - 1));
    }
    wgmma_wait<0>();
    pin_registers<N / 2>(sums);

    float4 *exchange = (float4 *)(shared_memory() + EXCHANGE_AT);
    int other = threadIdx.x ^ 128;
    WEFT_UNROLL
    for (int j = 0; j < N / 8; j++) {
        exchange[threadIdx.x] = make_float4(sums[4 * j], sums[4 * j + 1], sums[4 * j + 2], sums[4 * j + 3]);
        sync_some_threads<2, CONSUMERS>();
        float4 theirs = exchange[other];
        *(float2 *)&s->c[row_of(other)][8 * j + other % 4 * 2] = make_float2(theirs.x, theirs.y);
        *(float2 *)&s->c[row_of(other) + 8][8 * j + other % 4 * 2] = make_float2(theirs.z, theirs.w);
        sync_some_threads<3, CONSUMERS>();
    }
}

template <int N, Operands TYPE>
static __global__ void __launch_bounds__(CONSUMERS + 128, 1) pipeline_kernel(pipeline_case *s) {
    if (threadIdx.x < 2) {
        barrier_init(full(threadIdx.x), 1);
        barrier_init(empty(threadIdx.x), CONSUMERS / 32);
        wgmma_publish_shared();
    }
    __syncthreads();
    if (threadIdx.x >= CONSUMERS) {
        lower_registers<40>();
        if (threadIdx.x < CONSUMERS + 32) produce(s, N);
    } else {
        raise_registers<232>();
        consume<N, TYPE>(s);
    }
}

// The operands on the host, as [row of a or column of b][depth].
struct operands {
    int depth;
    float a[ROWS][TURNS * LINE], b[MAX_COLUMNS][TURNS * LINE];
};

static operands *zero_operands(Operands type) {
    static operands o;
    memset(&o, 0, sizeof o);
    o.depth = type == E4M3S ? TURNS * LINE : TURNS * LINE / 2;
    return &o;
}

static uint8_t byte_of(Operands type, const float *values, int byte) {
    if (type == E4M3S) return encode_e4m3(values[byte]);
    return (type == HALVES ? HALF : BFLOAT).encode(values[byte / 2]) >> byte % 2 * 8;
}

template <int N, Operands TYPE>
static const pipeline_case *multiply(const operands *o) {
    pipeline_case *s = pinned<pipeline_case>(1);
    for (int byte = 0; byte < TURNS * LINE; byte++) {
        int turn = byte / LINE, at = byte % LINE;
        for (int row = 0; row < ROWS; row++) s->a[turn][row][at] = byte_of(TYPE, o->a[row], byte);
        for (int line = 0; line < N; line++) s->b[turn][line][at ^ line % 8 * 16] = byte_of(TYPE, o->b[line], byte);
    }
    run(pipeline_kernel<N, TYPE>, 1, CONSUMERS + 128, s, EXCHANGE_AT + CONSUMERS * (int)sizeof(float4));
    return s;
}

// Small whole numbers make every sum exact, even in the 13 bits that those of e4m3 keep.
template <int N, Operands TYPE>
static void check_tile() {
    operands *o = zero_operands(TYPE);
    for (int k = 0; k < o->depth; k++) {
        for (int row = 0; row < ROWS; row++) o->a[row][k] = (float)(generator() % 9) - 4;
        for (int column = 0; column < N; column++) o->b[column][k] = (float)(generator() % 9) - 4;
    }
    const pipeline_case *s = multiply<N, TYPE>(o);
    for (int i = 0; i < ROWS * N; i++) {
        float sum = 0;
        for (int k = 0; k < o->depth; k++) sum += o->a[i / N][k] * o->b[i % N][k];
        REQUIRE(s->c[i / N][i % N] == sum);
    }
}

template <int... N>
static void check_tiles() {
    (check_tile<N, HALVES>(), ...);
    (check_tile<N, BFLOATS>(), ...);
    (check_tile<N, E4M3S>(), ...);
}

// Each positive code of a meets each code of b, and nothing else is added.
static void check_e4m3_codes() {
    operands *o = zero_operands(E4M3S);
    for (int row = 0; row < ROWS; row++) o->a[row][5] = (float)decode_e4m3(row);
    for (int column = 0; column < MAX_COLUMNS; column++) o->b[column][5] = (float)decode_e4m3(column);
    const pipeline_case *s = multiply<MAX_COLUMNS, E4M3S>(o);
    for (int i = 0; i < ROWS * MAX_COLUMNS; i++) {
        float got = s->c[i / MAX_COLUMNS][i % MAX_COLUMNS], want = o->a[i / MAX_COLUMNS][5] * o->b[i % MAX_COLUMNS][5];
        REQUIRE(want != want ? got != got : got == want);
    }
}

// Row r adds 2 to the power of -r to 256, in a later instruction. From row 6 on, that is past the 13th bit and is lost.
static void check_e4m3_precision() {
    operands *o = zero_operands(E4M3S);
    o->b[0][0] = 1;
    o->b[0][LINE] = 1;
    for (int row = 0; row < 10; row++) {
        o->a[row][0] = 256;
        o->a[row][LINE] = ldexpf(1, -row);
    }
    const pipeline_case *s = multiply<16, E4M3S>(o);
    for (int row = 0; row < 10; row++) REQUIRE(s->c[row][0] == 256 + (row <= 5 ? ldexpf(1, -row) : 0));
}

int main() {
    cudaDeviceProp card;
    REQUIRE_CUDA(cudaGetDeviceProperties(&card, 0));
    REQUIRE(card.major == 9);
    stream = new_stream();
    check_warpgroup_products();
    check_wide_product();
    check_add_in_place();
    check_tiles<16, 32, 64, 128, 256>();
    check_e4m3_codes();
    check_e4m3_precision();
    printf("PASS on %s\n", card.name);
}
