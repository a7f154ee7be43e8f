/* One attention layer from plain C: a quantised matmul makes queries, keys and values, and attention reads them
 * through a paged cache. The program checks both against sums in double precision.
 *
 *     gcc -std=c11 attention.c $(pkg-config --cflags --libs weft) -lm -o attention
 */
#include <cuda_backend.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 80, HEADS = 4, HEAD_DIM = 64, WIDTH = HEADS * HEAD_DIM };
enum { Q, K, V, PARTS };

/* GGUF's Q8_0: a float16 scale, then 32 signed bytes. */
typedef struct {
    uint16_t scale;
    int8_t values[32];
} q8_0_block;

#define SCALE (1.0 / 512)
#define SCALE_AS_FLOAT16 0x1800

static float input[TOKENS][WIDTH];
static q8_0_block weights[PARTS][WIDTH][WIDTH / 32];
static float projected[PARTS][TOKENS][WIDTH], attended[TOKENS][WIDTH];

static void check(weft_status status) {
    if (status == WEFT_OK) return;
    fprintf(stderr, "attention: %s\n", weft_last_error());
    exit(1);
}

static int random_byte(void) {
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (int)(state >> 24) - 128;
}

static void make_inputs(void) {
    for (int i = 0; i < TOKENS * WIDTH; i++) input[i / WIDTH][i % WIDTH] = (float)random_byte() / 100;
    for (int i = 0; i < PARTS * WIDTH * WIDTH; i++) {
        q8_0_block *block = &weights[i / WIDTH / WIDTH][i / WIDTH % WIDTH][i % WIDTH / 32];
        block->scale = SCALE_AS_FLOAT16;
        block->values[i % 32] = (int8_t)random_byte();
    }
}

static weft_tensor new_rows(weft_device device) {
    weft_tensor tensor;
    check(weft_tensor_new(device, WEFT_F32, TOKENS, WIDTH, &tensor));
    return tensor;
}

static void run_layer(weft_device device) {
    weft_matmul_args matmul = {.size = sizeof matmul, .x = new_rows(device), .part_count = PARTS};
    check(weft_tensor_write(device, matmul.x, input, sizeof input));
    for (int part = 0; part < PARTS; part++) {
        weft_projection *p = &matmul.parts[part];
        p->out = new_rows(device);
        check(weft_weight_new(device, WEFT_Q8_0, WIDTH, WIDTH, weights[part], sizeof weights[part], &p->weight));
    }
    check(weft_op_matmul(device, &matmul));

    weft_attention_args attention = {.size = sizeof attention,
                                     .out = new_rows(device),
                                     .q = matmul.parts[Q].out,
                                     .k = matmul.parts[K].out,
                                     .v = matmul.parts[V].out};
    /* One sequence from position 0. Its 80 positions take two pages, which may lie anywhere in the cache. */
    const weft_span span = {.start = 0, .rows = TOKENS, .first_page = 0};
    const int32_t pages[] = {3, 1};
    check(weft_cache_new(device, 4, HEADS, HEAD_DIM, &attention.cache));
    check(weft_batch_new(device, 1, TOKENS, 2, &attention.batch));
    check(weft_batch_set(device, attention.batch, &span, 1, pages, 2));
    check(weft_op_attention(device, &attention));

    for (int part = 0; part < PARTS; part++)
        check(weft_tensor_read(device, matmul.parts[part].out, projected[part], sizeof projected[part]));
    check(weft_tensor_read(device, attention.out, attended, sizeof attended));
}

static double exact_product(int part, int token, int column) {
    double sum = 0;
    for (int i = 0; i < WIDTH; i++) {
        const q8_0_block *block = &weights[part][column][i / 32];
        sum += input[token][i] * SCALE * block->values[i % 32];
    }
    return sum;
}

static double exact_attention(int token, int column) {
    int head = column / HEAD_DIM * HEAD_DIM;
    double sum = 0, total = 0;
    for (int seen = 0; seen <= token; seen++) {
        double score = 0;
        for (int i = head; i < head + HEAD_DIM; i++) score += (double)projected[Q][token][i] * projected[K][seen][i];
        double weight = exp(score / sqrt(HEAD_DIM));
        sum += weight * projected[V][seen][column];
        total += weight;
    }
    return sum / total;
}

typedef struct {
    double error, size;
} squares;

static void compare(squares *s, double got, double want) {
    s->error += (got - want) * (got - want);
    s->size += want * want;
}

/* The kernels round their factors to 16 bits. A NaN fails the comparison. */
static int report(const char *op, squares s) {
    double error = sqrt(s.error / s.size);
    int passed = error < 5e-3;
    printf("%s %s: relative L2 error %.1e\n", passed ? "PASS" : "FAIL", op, error);
    return passed;
}

int main(void) {
    weft_device device;
    weft_info info = {.size = sizeof info};
    check(weft_device_open(0, &device));
    check(weft_device_info(device, &info));
    printf("%s: %s\n", info.emulated ? "Emulated" : "GPU", info.name);
    make_inputs();
    run_layer(device);
    check(weft_device_close(device)); /* and with it every tensor, weight, cache and batch */

    squares matmul = {0}, attention = {0};
    for (int i = 0; i < TOKENS * WIDTH; i++) {
        int token = i / WIDTH, column = i % WIDTH;
        for (int part = 0; part < PARTS; part++)
            compare(&matmul, projected[part][token][column], exact_product(part, token, column));
        compare(&attention, attended[token][column], exact_attention(token, column));
    }
    int passed = report("Q8_0 matmul", matmul) + report("attention", attention);
    return passed == 2 ? 0 : 1;
}
