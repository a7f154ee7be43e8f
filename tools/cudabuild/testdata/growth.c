/* Uses every struct that begins with its size. growth_test.go compiles it against the released header, and against
 * one whose structs have gained the fields `added` and `added_too`, in which case GROWN is defined. */
#include <cuda_backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DIM = 64 };

static weft_device gpu;

static void require(int holds, const char *what) {
    if (holds) return;
    printf("FAIL: %s (last error: %s)\n", what, weft_last_error());
    exit(1);
}

#define REQUIRE(condition) require(condition, #condition)
#define OK(call) REQUIRE((call) == WEFT_OK)

/* Returns a struct on the heap, where AddressSanitizer catches an access past its end. Its fields are zero. In the
 * released header, the padding behind the last field is not: a program never promised anything about that. */
static void *new_struct(size_t size, size_t end_of_fields) {
    char *bytes = calloc(1, size);
    REQUIRE(bytes != NULL);
    memcpy(bytes, &size, sizeof size);
#ifdef GROWN
    (void)end_of_fields;
#else
    memset(bytes + end_of_fields, 0xff, size - end_of_fields);
#endif
    return bytes;
}

#define NEW(type, last_field) new_struct(sizeof(type), offsetof(type, last_field) + sizeof(((type *)0)->last_field))

/* Prints what the library says when a new field is set. */
#ifdef GROWN
#define TRY_NEW_FIELD(op, args)                                                                                        \
    do {                                                                                                               \
        (args)->added = 1;                                                                                             \
        REQUIRE(op(gpu, args) == WEFT_ERROR_INVALID);                                                                  \
        puts(weft_last_error());                                                                                       \
    } while (0)
#else
#define TRY_NEW_FIELD(op, args) (void)0
#endif

static weft_tensor new_row(weft_dtype dtype, int64_t cols) {
    weft_tensor row;
    OK(weft_tensor_new(gpu, dtype, 1, cols, &row));
    return row;
}

static weft_tensor row_of(float value) {
    float values[DIM];
    for (int i = 0; i < DIM; i++) values[i] = value;
    weft_tensor row = new_row(WEFT_F32, DIM);
    OK(weft_tensor_write(gpu, row, values, sizeof values));
    return row;
}

static float last_value(weft_tensor row) {
    float values[DIM];
    OK(weft_tensor_read(gpu, row, values, sizeof values));
    return values[DIM - 1];
}

static void use_matmul(void) {
    static float identity[DIM][DIM];
    for (int i = 0; i < DIM; i++) identity[i][i] = 1;
    weft_matmul_args *args = NEW(weft_matmul_args, residual);
    args->x = row_of(2);
    args->part_count = 1;
    args->parts[0].out = row_of(0);
    OK(weft_weight_new(gpu, WEFT_F32, DIM, DIM, identity, sizeof identity, &args->parts[0].weight));
    args->residual = row_of(3);
    OK(weft_op_matmul(gpu, args));
    REQUIRE(last_value(args->parts[0].out) == 2 + 3);
    TRY_NEW_FIELD(weft_op_matmul, args);
    free(args);
}

/* With a window of one position, a row sees only its own value, and not the zeros before it. */
static void use_attention(void) {
    const weft_span span = {.start = 1, .rows = 1, .first_page = 0};
    const int32_t page = 0;
    weft_attention_args *args = NEW(weft_attention_args, window);
    OK(weft_cache_new(gpu, 1, 1, DIM, &args->cache));
    OK(weft_batch_new(gpu, 1, 1, 1, &args->batch));
    OK(weft_batch_set(gpu, args->batch, &span, 1, &page, 1));
    args->out = row_of(0);
    args->q = row_of(0);
    args->k = row_of(0);
    args->v = row_of(4);
    args->window = 1;
    OK(weft_op_attention(gpu, args));
    REQUIRE(last_value(args->out) == 4);
    TRY_NEW_FIELD(weft_op_attention, args);
    free(args);
}

static void use_sparse_attention(void) {
    weft_sparse_attention_args *args = NEW(weft_sparse_attention_args, scale);
    args->out = row_of(0);
    args->q = row_of(0);
    args->keys = new_row(WEFT_BF16, DIM);
    args->selected = new_row(WEFT_I32, 1); /* names key 0 */
    OK(weft_op_store_keys(gpu, args->keys, row_of(6), args->selected));
    OK(weft_op_sparse_attention(gpu, args));
    REQUIRE(last_value(args->out) == 6);
    TRY_NEW_FIELD(weft_op_sparse_attention, args);
    free(args);
}

static void use_outputs(void) {
    weft_info *info = NEW(weft_info, free_memory);
    OK(weft_device_info(gpu, info));
    REQUIRE(info->size == sizeof *info && info->emulated == 1 && info->free_memory > 0);
    weft_stats *stats = NEW(weft_stats, memory_in_use);
    OK(weft_device_stats(gpu, stats));
    REQUIRE(stats->size == sizeof *stats && stats->launches > 0 && stats->memory_in_use > 0);
#ifdef GROWN
    printf("outputs: %d and %d\n", (int)info->added_too, (int)stats->added_too);
#endif

    stats->size = offsetof(weft_stats, memory_in_use); /* no release had this size */
    REQUIRE(weft_device_stats(gpu, stats) == WEFT_ERROR_INVALID);
    free(info);
    free(stats);
}

int main(void) {
    OK(weft_device_open(0, &gpu));
    use_matmul();
    use_attention();
    use_sparse_attention();
    use_outputs();
    OK(weft_device_close(gpu));
    puts("PASS");
    return 0;
}
