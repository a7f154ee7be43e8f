/* Devices, and all that they own but graphs. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"

#include <stdlib.h>
#include <string.h>

static void check_other_hosts(void) {
    weft_device other;
    setenv("WEFT_EMULATOR_DRIVER", "12040", 1);
    REFUSED(WEFT_ERROR_UNAVAILABLE, "CUDA 12.4, but this build needs 13.0; update the driver to 580",
            weft_device_open(0, &other));
    setenv("WEFT_EMULATOR_DRIVER", "0", 1);
    REFUSED(WEFT_ERROR_UNAVAILABLE, "no NVIDIA driver", weft_device_open(0, &other));
    unsetenv("WEFT_EMULATOR_DRIVER");

    weft_info info = {.size = sizeof info};
    setenv("WEFT_EMULATOR_INTEGRATED", "1", 1);
    OK(weft_device_open(0, &other));
    unsetenv("WEFT_EMULATOR_INTEGRATED");
    OK(weft_device_info(other, &info));
    CHECK(info.integrated == 1);
    OK(weft_device_info(gpu, &info));
    CHECK(info.integrated == 0);
    OK(weft_device_close(other));
}

void check_devices(void) {
    check_other_hosts();
    weft_device other;
    weft_info info = {.size = sizeof info};
    weft_stats counts = {.size = sizeof counts};
    OK(weft_device_info(gpu, &info));
    CHECK(info.emulated == 1 && info.compute_capability == 80 && info.free_memory <= info.total_memory);
    CHECK(strlen(weft_source_hash()) > 0);

    REFUSED(WEFT_ERROR_UNAVAILABLE, "99", weft_device_open(99, &other));
    CHECK(weft_device_open(-1, &other) != WEFT_OK);
    INVALID("device", weft_device_open(0, NULL));
    INVALID("info", weft_device_info(gpu, NULL));
    INVALID("stats", weft_device_stats(gpu, NULL));
    INVALID("size", weft_device_info(gpu, &(weft_info){0}));
    INVALID("size", weft_device_stats(gpu, &(weft_stats){0}));
    INVALID("device", weft_device_sync((weft_device){0}));
    CHECK(weft_device_sync((weft_device){0x123456789abcdef}) != WEFT_OK);

    OK(weft_device_open(0, &other));
    weft_tensor orphan = new_tensor(other, WEFT_F32, 1, 4);
    OK(weft_device_close(other));
    CLOSED("device", weft_device_close(other));
    CLOSED("device", weft_device_sync(other));
    CLOSED("device", weft_device_info(other, &info));
    CLOSED("device", weft_device_stats(other, &counts));
    CLOSED("device", weft_tensor_close(other, orphan));
    CLOSED("device", weft_op_add(other, orphan, orphan, orphan));
    CHECK(weft_tensor_close(gpu, orphan) != WEFT_OK);
}

void check_tensors(void) {
    weft_tensor t;
    INVALID("dtype", weft_tensor_new(gpu, WEFT_Q4_0, 1, 32, &t));
    INVALID("dtype", weft_tensor_new(gpu, (weft_dtype)0, 1, 32, &t));
    INVALID("dtype", weft_tensor_new(gpu, (weft_dtype)-7, 1, 32, &t));
    INVALID("rows", weft_tensor_new(gpu, WEFT_F32, 0, 1, &t));
    INVALID("rows", weft_tensor_new(gpu, WEFT_F32, INT64_MAX, INT64_MAX, &t));
    INVALID("cols", weft_tensor_new(gpu, WEFT_F32, 1, -1, &t));
    INVALID("cols", weft_tensor_new(gpu, WEFT_F32, 1, (1 << 30) + 1, &t));
    INVALID("tensor", weft_tensor_new(gpu, WEFT_F32, 1, 1, NULL));

    float row[2] = {1, 2}, all[6] = {9, 9, 9, 9, 9, 9};
    t = new_floats(3, 2);
    OK(weft_tensor_write(gpu, (weft_tensor){t.id, 1, 1}, row, sizeof row));
    row[0] = 7; /* the caller may reuse it at once */
    OK(weft_tensor_read(gpu, t, all, sizeof all));
    CHECK(all[0] == 0 && all[2] == 1 && all[3] == 2 && all[5] == 0);
    INVALID("bytes", weft_tensor_write(gpu, t, all, sizeof all - 1));
    INVALID("bytes", weft_tensor_read(gpu, t, all, sizeof all + 4));
    INVALID("data", weft_tensor_write(gpu, t, NULL, sizeof all));
    INVALID("data", weft_tensor_read(gpu, t, NULL, sizeof all));
    INVALID("tensor", weft_tensor_read(gpu, (weft_tensor){t.id, 3, 1}, row, sizeof row));
    weft_tensor impostor = {new_weight(gpu, 3, 32).id, 0, 3};
    INVALID("tensor", weft_tensor_read(gpu, impostor, all, sizeof all));

    OK(weft_tensor_close(gpu, t));
    new_floats(3, 2); /* may take its place, which must not revive the old handle */
    CLOSED("tensor", weft_tensor_close(gpu, t));
    CLOSED("tensor", weft_tensor_read(gpu, t, all, sizeof all));
    CLOSED("tensor", weft_tensor_write(gpu, t, all, sizeof all));
}

void check_readbacks(void) {
    weft_readback r;
    weft_tensor t = new_floats(1, 2);
    float first[2] = {1, 2}, got[2] = {0};
    INVALID("bytes", weft_readback_new(gpu, 0, &r));
    INVALID("readback", weft_readback_new(gpu, 8, NULL));
    OK(weft_readback_new(gpu, sizeof got, &r));
    INVALID("readback", weft_readback_wait(gpu, r, got, sizeof got));
    weft_tensor large = new_floats(1, 3);
    INVALID("tensor", weft_readback_start(gpu, r, large));

    OK(weft_tensor_write(gpu, t, first, sizeof first));
    OK(weft_readback_start(gpu, r, t));
    OK(weft_tensor_write(gpu, t, zeros, sizeof first));
    INVALID("bytes", weft_readback_wait(gpu, r, got, 4));
    INVALID("data", weft_readback_wait(gpu, r, NULL, sizeof got));
    OK(weft_readback_wait(gpu, r, got, sizeof got));
    CHECK(got[0] == 1 && got[1] == 2);

    OK(weft_readback_start(gpu, r, t));
    OK(weft_readback_close(gpu, r)); /* with its copy still queued */
    CLOSED("readback", weft_readback_start(gpu, r, t));
    CLOSED("readback", weft_readback_wait(gpu, r, got, sizeof got));
    CLOSED("readback", weft_readback_close(gpu, r));
}

void check_weights(void) {
    weft_weight w;
    INVALID("dtype", weft_weight_new(gpu, WEFT_I32, 1, 32, zeros, 128, &w));
    INVALID("dtype", weft_weight_new(gpu, WEFT_AWQ, 8, 32, zeros, 128, &w));
    INVALID("dtype", weft_weight_new(gpu, (weft_dtype)99, 1, 32, zeros, 128, &w));
    INVALID("rows", weft_weight_new(gpu, WEFT_F32, 0, 32, zeros, 0, &w));
    INVALID("rows", weft_weight_new(gpu, WEFT_F32, (int64_t)1 << 62, 32, zeros, 0, &w));
    INVALID("cols", weft_weight_new(gpu, WEFT_Q8_0, 1, 48, zeros, 51, &w));
    INVALID("cols", weft_weight_new(gpu, WEFT_Q4_K, 1, 128, zeros, 72, &w));
    INVALID("bytes", weft_weight_new(gpu, WEFT_Q8_0, 2, 32, zeros, 67, &w));
    INVALID("data", weft_weight_new(gpu, WEFT_Q8_0, 2, 32, NULL, 68, &w));
    INVALID("weight", weft_weight_new(gpu, WEFT_Q8_0, 2, 32, zeros, 68, NULL));

    INVALID("rows", weft_weight_new_awq(gpu, 12, 64, 32, zeros, zeros, zeros, &w));
    INVALID("group", weft_weight_new_awq(gpu, 8, 64, 0, zeros, zeros, zeros, &w));
    INVALID("group", weft_weight_new_awq(gpu, 8, 64, 16, zeros, zeros, zeros, &w));
    INVALID("group", weft_weight_new_awq(gpu, 8, 96, 64, zeros, zeros, zeros, &w));
    INVALID("qweight", weft_weight_new_awq(gpu, 8, 64, 32, NULL, zeros, zeros, &w));
    INVALID("qzeros", weft_weight_new_awq(gpu, 8, 64, 32, zeros, NULL, zeros, &w));
    INVALID("scales", weft_weight_new_awq(gpu, 8, 64, 32, zeros, zeros, NULL, &w));
    INVALID("weight", weft_weight_new_awq(gpu, 8, 64, 32, zeros, zeros, zeros, NULL));

    OK(weft_weight_new_awq(gpu, 8, 64, 32, zeros, zeros, zeros, &w));
    OK(weft_weight_close(gpu, w));
    CLOSED("weight", weft_weight_close(gpu, w));
}

void check_caches_and_batches(void) {
    weft_cache c;
    INVALID("pages", weft_cache_new(gpu, 0, 1, 64, &c));
    CHECK(weft_cache_new(gpu, INT64_MAX, INT32_MAX, 64, &c) != WEFT_OK);
    INVALID("kv_heads", weft_cache_new(gpu, 1, 0, 64, &c));
    INVALID("head_dim", weft_cache_new(gpu, 1, 1, 0, &c));
    INVALID("head_dim", weft_cache_new(gpu, 1, 1, 513, &c));
    INVALID("cache", weft_cache_new(gpu, 1, 1, 64, NULL));
    OK(weft_cache_new(gpu, 2, 1, 64, &c));
    INVALID("to", weft_cache_copy_page(gpu, c, 2, 0));
    INVALID("from", weft_cache_copy_page(gpu, c, 0, -1));
    INVALID("both", weft_cache_copy_page(gpu, c, 1, 1));
    OK(weft_cache_copy_page(gpu, c, 1, 0));
    OK(weft_cache_close(gpu, c));
    CLOSED("cache", weft_cache_copy_page(gpu, c, 1, 0));
    CLOSED("cache", weft_cache_close(gpu, c));
    INVALID("weft_cache_new_fp8", weft_cache_new_fp8(gpu, 1, 1, 513, &c));
    OK(weft_cache_new_fp8(gpu, 2, 1, 64, &c));
    OK(weft_cache_copy_page(gpu, c, 1, 0));
    OK(weft_cache_close(gpu, c));

    weft_batch b;
    INVALID("max_spans", weft_batch_new(gpu, 0, 1, 1, &b));
    INVALID("max_rows", weft_batch_new(gpu, 1, (1 << 24) + 1, 1, &b));
    INVALID("max_pages", weft_batch_new(gpu, 1, 1, -1, &b));
    INVALID("batch", weft_batch_new(gpu, 1, 1, 1, NULL));
    OK(weft_batch_new(gpu, 2, 8, 3, &b));
    const int32_t pages[4] = {0, 1, 2, 3};
    const weft_span spans[3] = {{0, 1, 0}, {0, 1, 1}, {0, 1, 2}};
    OK(weft_batch_set(gpu, b, spans, 2, pages, 3));
    INVALID("spans", weft_batch_set(gpu, b, NULL, 1, pages, 1));
    INVALID("pages", weft_batch_set(gpu, b, spans, 1, NULL, 1));
    INVALID("span_count", weft_batch_set(gpu, b, spans, 3, pages, 3));
    INVALID("span_count", weft_batch_set(gpu, b, spans, -1, pages, 3));
    INVALID("page_count", weft_batch_set(gpu, b, spans, 1, pages, 4));
    INVALID("pages", weft_batch_set(gpu, b, spans, 1, (const int32_t[]){-1}, 1));
    const weft_span wrong[] = {{-1, 1, 0}, {0, 0, 0},   {0, 9, 0},         {0, 1, -1},        {0, 1, 3},
                               {64, 1, 2}, {191, 2, 0}, {INT32_MAX, 2, 0}, {0, INT32_MAX, 0}, {64, 1, INT32_MAX}};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        INVALID("spans", weft_batch_set(gpu, b, &wrong[i], 1, pages, 3));
    OK(weft_batch_close(gpu, b));
    CLOSED("batch", weft_batch_set(gpu, b, spans, 1, pages, 1));
    CLOSED("batch", weft_batch_close(gpu, b));
}

void check_out_of_memory(void) {
    weft_tensor t, kept = new_floats(1, 4);
    weft_cache c;
    weft_readback r;
    REFUSED(WEFT_ERROR_OUT_OF_MEMORY, "memory", weft_tensor_new(gpu, WEFT_F32, 1 << 30, 1 << 30, &t));
    REFUSED(WEFT_ERROR_OUT_OF_MEMORY, "memory", weft_cache_new(gpu, 1 << 22, 8, 256, &c));
    CHECK(weft_readback_new(gpu, SIZE_MAX, &r) != WEFT_OK);

    /* Fill the card, then see that closing gives the memory back. */
    weft_info info = {.size = sizeof info};
    weft_weight w;
    weft_batch b;
    setenv("WEFT_EMULATOR_MEMORY_MIB", "256", 1);
    OK(weft_device_info(gpu, &info));
    weft_tensor filler = new_floats((info.free_memory - 16384) / 1024, 256);
    REFUSED(WEFT_ERROR_OUT_OF_MEMORY, "memory", weft_tensor_new(gpu, WEFT_F32, 256, 256, &t));
    REFUSED(WEFT_ERROR_OUT_OF_MEMORY, "memory", weft_weight_new(gpu, WEFT_F32, 256, 256, zeros, sizeof zeros, &w));
    REFUSED(WEFT_ERROR_OUT_OF_MEMORY, "memory", weft_batch_new(gpu, 1 << 16, 1 << 16, 1 << 16, &b));
    OK(weft_op_add(gpu, kept, kept, kept));
    OK(weft_tensor_close(gpu, filler));
    OK(weft_weight_new(gpu, WEFT_F32, 256, 256, zeros, sizeof zeros, &w));
    unsetenv("WEFT_EMULATOR_MEMORY_MIB");
}
