/* The two calls that change how products are computed. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"

#include <stdlib.h>

enum { ROWS = 130, COLS = 128, OUTPUTS = 16 };

/* Multiplies so many of the first rows of x, and returns the first row's results. */
static void first_product(weft_device device, weft_tensor x, int64_t rows, weft_weight weight, float out[OUTPUTS]) {
    weft_tensor all = new_tensor(device, WEFT_F32, rows, OUTPUTS);
    x.rows = rows;
    weft_matmul_args args = {.size = sizeof args, .x = x, .part_count = 1, .parts = {{.out = all, .weight = weight}}};
    OK(weft_op_matmul(device, &args));
    all.rows = 1;
    OK(weft_tensor_read(device, all, out, OUTPUTS * sizeof *out));
}

static bool alone_as_in_company(weft_tensor x, weft_weight weight) {
    float alone[OUTPUTS] = {0}, in_company[OUTPUTS] = {0};
    first_product(gpu, x, 1, weight, alone);
    first_product(gpu, x, x.rows, weight, in_company);
    bool same = alone[0] != 0;
    for (int i = 0; i < OUTPUTS; i++) same = same && alone[i] == in_company[i];
    return same;
}

void check_batch_invariance(void) {
    enum { LONG_COLS = 1024 };
    static float values[OUTPUTS * LONG_COLS];
    for (int i = 0; i < OUTPUTS * LONG_COLS; i++) values[i] = 1.0f / (float)(i % 97 + 3);
    weft_tensor x = new_floats(OUTPUTS, LONG_COLS);
    weft_weight weight = {0};
    OK(weft_tensor_write(gpu, x, values, sizeof values));
    OK(weft_weight_new(gpu, WEFT_F32, OUTPUTS, LONG_COLS, values, sizeof values, &weight));

    OK(weft_graph_begin(gpu, 0));
    INVALID("recording", weft_device_make_batch_invariant(gpu));
    OK(weft_graph_end(gpu, NULL));
    CHECK(!alone_as_in_company(x, weight));
    OK(weft_device_make_batch_invariant(gpu));
    OK(weft_device_make_batch_invariant(gpu));
    CHECK(alone_as_in_company(x, weight));

    weft_device other;
    INVALID("device", weft_device_make_batch_invariant((weft_device){0}));
    OK(weft_device_open(0, &other));
    OK(weft_device_close(other));
    CLOSED("device", weft_device_make_batch_invariant(other));
}

/* Each of its outputs is column 1 of x. */
static weft_weight new_picker(weft_device device) {
    enum { E4M3_ONE = 0x38 };
    struct {
        float scale;
        uint8_t codes[COLS];
    } blocks[OUTPUTS] = {0};
    for (int i = 0; i < OUTPUTS; i++) {
        blocks[i].scale = 1;
        blocks[i].codes[1] = E4M3_ONE;
    }
    weft_weight weight = {0};
    OK(weft_weight_new(device, WEFT_FP8_B128, OUTPUTS, COLS, blocks, sizeof blocks, &weight));
    return weight;
}

/* Beside 448, the e4m3 nearest to 17.25 is 18. */
static void check_rounding(weft_device device, bool rounds) {
    weft_info info = {.size = sizeof info};
    OK(weft_device_info(device, &info));
    CHECK(info.fp8_products == rounds);

    float row[COLS] = {448, 17.25f}, out[OUTPUTS] = {0};
    weft_tensor x = new_tensor(device, WEFT_F32, ROWS, COLS);
    weft_weight weight = new_picker(device);
    OK(weft_tensor_write(device, (weft_tensor){x.id, 0, 1}, row, sizeof row));
    first_product(device, x, ROWS, weight, out);
    CHECK(out[0] == 17.25f);
    OK(weft_weight_allow_fp8_products(device, weight));
    first_product(device, x, ROWS, weight, out);
    float error = out[0] - (rounds ? 18 : 17.25f);
    CHECK(error > -0.01f && error < 0.01f);
}

void check_fp8_products(void) {
    weft_device hopper;
    setenv("WEFT_EMULATOR_PROFILE", "hopper", 1);
    OK(weft_device_open(0, &hopper));
    check_rounding(hopper, true);
    unsetenv("WEFT_EMULATOR_PROFILE");
    check_rounding(gpu, false);

    weft_weight weight = new_picker(gpu), halves = new_weight(gpu, OUTPUTS, COLS), foreign = new_picker(hopper);
    INVALID("FP8_B128", weft_weight_allow_fp8_products(gpu, halves));
    INVALID("weight", weft_weight_allow_fp8_products(gpu, (weft_weight){0}));
    INVALID("weight", weft_weight_allow_fp8_products(gpu, foreign));
    INVALID("device", weft_weight_allow_fp8_products((weft_device){0}, weight));
    OK(weft_graph_begin(gpu, 0));
    INVALID("recording", weft_weight_allow_fp8_products(gpu, weight));
    OK(weft_graph_end(gpu, NULL));
    OK(weft_weight_close(gpu, weight));
    CLOSED("weight", weft_weight_allow_fp8_products(gpu, weight));
    OK(weft_device_close(hopper));
}
