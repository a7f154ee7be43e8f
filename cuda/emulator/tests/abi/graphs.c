/* Graphs, and calls from several threads. */
#include "check.h"

#include <pthread.h>
#include <string.h>

static float value_of(weft_device device, weft_tensor t) {
    float value = -1;
    OK(weft_tensor_read(device, t, &value, sizeof value));
    return value;
}

static weft_tensor new_value(weft_device device, float value) {
    weft_tensor t = new_tensor(device, WEFT_F32, 1, 1);
    OK(weft_tensor_write(device, t, &value, sizeof value));
    return t;
}

static void check_timing(weft_tensor sum, weft_graph untimed) {
    weft_graph timed;
    const char *name = NULL;
    int64_t nanoseconds = -1;
    INVALID("graph", weft_graph_timing(gpu, untimed, 0, &name, &nanoseconds));
    OK(weft_graph_begin(gpu, WEFT_GRAPH_TIMED));
    OK(weft_op_add(gpu, sum, sum, sum));
    OK(weft_graph_end(gpu, &timed));
    OK(weft_graph_replay(gpu, timed));
    OK(weft_graph_timing(gpu, timed, 0, &name, &nanoseconds));
    CHECK(name && strlen(name) > 0 && nanoseconds >= 0);
    OK(weft_graph_timing(gpu, timed, 1, &name, &nanoseconds));
    CHECK(name == NULL);
    INVALID("index", weft_graph_timing(gpu, timed, -1, &name, &nanoseconds));
    INVALID("name", weft_graph_timing(gpu, timed, 0, NULL, &nanoseconds));
    INVALID("nanoseconds", weft_graph_timing(gpu, timed, 0, &name, NULL));
}

void check_graphs(void) {
    weft_graph graph;
    weft_tensor sum = new_value(gpu, 0), step = new_value(gpu, 1), wide = new_floats(1, 2), t;
    INVALID("flags", weft_graph_begin(gpu, 2));
    INVALID("recording", weft_graph_end(gpu, &graph));
    INVALID("graph", weft_graph_replay(gpu, (weft_graph){0}));

    /* No refusal may spoil the recording. */
    OK(weft_graph_begin(gpu, 0));
    OK(weft_op_add(gpu, sum, sum, step));
    INVALID("b", weft_op_add(gpu, sum, sum, wide));
    INVALID("recording", weft_graph_begin(gpu, 0));
    INVALID("recording", weft_device_sync(gpu));
    INVALID("recording", weft_tensor_new(gpu, WEFT_F32, 1, 1, &t));
    INVALID("recording", weft_tensor_write(gpu, step, zeros, 4));
    INVALID("recording", weft_tensor_close(gpu, step));
    OK(weft_op_add(gpu, sum, sum, step));
    OK(weft_graph_end(gpu, &graph));
    CHECK(value_of(gpu, sum) == 0);

    weft_stats before = stats();
    OK(weft_graph_replay(gpu, graph));
    OK(weft_tensor_write(gpu, step, &(float){10}, 4));
    OK(weft_graph_replay(gpu, graph));
    CHECK(value_of(gpu, sum) == 22);
    CHECK(stats().replays == before.replays + 2 && stats().launches == before.launches);

    OK(weft_graph_begin(gpu, 0));
    OK(weft_op_add(gpu, sum, sum, step));
    OK(weft_graph_end(gpu, NULL));
    CHECK(value_of(gpu, sum) == 22);
    check_timing(sum, graph);

    OK(weft_tensor_close(gpu, step));
    CLOSED("graph", weft_graph_replay(gpu, graph));
    OK(weft_graph_close(gpu, graph));
    CLOSED("graph", weft_graph_replay(gpu, graph));
    CLOSED("graph", weft_graph_close(gpu, graph));

    OK(weft_graph_begin(gpu, 0));
    OK(weft_graph_end(gpu, &graph));
    OK(weft_graph_replay(gpu, graph));
}

enum { THREADS = 4, ROUNDS = 50 };

static void *count_on_both_devices(void *total) {
    weft_device own;
    weft_graph graph;
    OK(weft_device_open(0, &own));
    weft_tensor sum = new_value(own, 0), step = new_value(own, 1);
    OK(weft_graph_begin(own, 0));
    OK(weft_op_add(own, sum, sum, step));
    for (int i = 0; i < ROUNDS; i++) { /* recording on one device must not hinder another */
        weft_tensor one = new_value(gpu, 1);
        OK(weft_op_add(gpu, *(weft_tensor *)total, *(weft_tensor *)total, one));
        OK(weft_tensor_close(gpu, one));
    }
    OK(weft_graph_end(own, &graph));
    for (int i = 0; i < ROUNDS; i++) OK(weft_graph_replay(own, graph));
    CHECK(value_of(own, sum) == ROUNDS);
    OK(weft_device_close(own));
    CHECK(weft_device_sync(own) == WEFT_ERROR_CLOSED);
    return NULL;
}

static void *work_until_closed(void *device) {
    weft_status status = WEFT_OK;
    for (weft_tensor t; status == WEFT_OK;) {
        status = weft_tensor_new(*(weft_device *)device, WEFT_F32, 1, 8, &t);
        if (status == WEFT_OK) status = weft_op_add(*(weft_device *)device, t, t, t);
        if (status == WEFT_OK) status = weft_tensor_close(*(weft_device *)device, t);
    }
    CHECK(status == WEFT_ERROR_CLOSED);
    return NULL;
}

static void *add_from_outside(void *total) {
    weft_tensor t = *(weft_tensor *)total;
    CHECK(weft_op_add(gpu, t, t, t) == WEFT_ERROR_INVALID);
    return NULL;
}

void check_threads(void) {
    pthread_t threads[THREADS];
    weft_tensor total = new_value(gpu, 0), t;
    CHECK(weft_tensor_new(gpu, WEFT_F32, -1, 1, &t) == WEFT_ERROR_INVALID);
    const char *message = weft_last_error();
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, count_on_both_devices, &total) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    CHECK(strstr(message, "rows")); /* other threads' failures left it alone */
    CHECK(value_of(gpu, total) == THREADS * ROUNDS);

    OK(weft_graph_begin(gpu, 0));
    CHECK(pthread_create(&threads[0], NULL, add_from_outside, &total) == 0);
    pthread_join(threads[0], NULL);
    OK(weft_graph_end(gpu, NULL));

    weft_device doomed;
    OK(weft_device_open(0, &doomed));
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work_until_closed, &doomed) == 0);
    for (int i = 0; i < ROUNDS; i++) new_value(doomed, 1);
    OK(weft_device_close(doomed));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}
