/* Checks on contents, which a graph repeats before each replay. */
#include <string.h>

#include "runtime.h"

static int32_t *written(wrt_view view) { return view.tensor->written + view.first_row * view.cols; }

static size_t written_bytes(wrt_view view) { return (size_t)(view.rows * view.cols) * sizeof(int32_t); }

/* When all of a tensor is replaced, its bounds start afresh. They always take in 0. */
static void restart_bounds(wrt_view view) {
    if (view.rows == view.tensor->rows) view.tensor->least = view.tensor->most = 0;
}

void wrt_note_written(wrt_view view, const void *values) {
    wrt_tensor *t = view.tensor;
    const int32_t *copy = memcpy(written(view), values, written_bytes(view));
    restart_bounds(view);
    for (int64_t i = 0; i < view.rows * view.cols; i++) {
        t->least = (int32_t)wrt_min(t->least, copy[i]);
        t->most = (int32_t)wrt_max(t->most, copy[i]);
    }
}

static void forget_written(wrt_view view) {
    if (view.tensor->least == 0 && view.tensor->most == 0) return;
    memset(written(view), 0, written_bytes(view));
    restart_bounds(view);
}

static bool check_indices(wrt_call *call, const wrt_guard *guard) {
    if (guard->view.tensor->least >= guard->lowest && guard->view.tensor->most < guard->limit) return true;
    const int32_t *values = written(guard->view);
    for (int64_t i = 0; i < guard->view.rows * guard->view.cols; i++)
        if (!WRT_REQUIRE(call, values[i] >= guard->lowest && values[i] < guard->limit,
                         "%s[%lld] is %d; want %lld to %lld", guard->view.argument, (long long)i, values[i],
                         (long long)guard->lowest, (long long)guard->limit - 1))
            return false;
    return true;
}

static bool check_batch(wrt_call *call, const wrt_guard *guard) {
    wrt_batch_shape now = guard->batch->shape, was = guard->shape;
    return WRT_REQUIRE(call, now.spans == was.spans && now.singles == was.singles && now.rows == was.rows,
                       "batch has %d spans (%d of one row) and %d rows, but was recorded with %d (%d) and %d",
                       now.spans, now.singles, now.rows, was.spans, was.singles, was.rows) &&
           WRT_REQUIRE(call, guard->batch->last_page < guard->limit, "batch names page %d, but cache has %lld pages",
                       guard->batch->last_page, (long long)guard->limit);
}

bool wrt_guard_run(wrt_call *call, const wrt_guard *guard) {
    if (guard->kind == WRT_GUARD_INDICES) return check_indices(call, guard);
    if (guard->kind == WRT_GUARD_BATCH) return check_batch(call, guard);
    forget_written(guard->view);
    return true;
}

static bool run_or_record(wrt_call *call, wrt_guard guard) {
    if (!wrt_ok(call)) return false;
    if (!call->context->recording) return wrt_guard_run(call, &guard);
    wrt_record_guard(call, &guard);
    return wrt_ok(call);
}

bool wrt_guard_indices(wrt_call *call, wrt_view indices, int64_t lowest, int64_t limit) {
    return run_or_record(call, (wrt_guard){WRT_GUARD_INDICES, .view = indices, .lowest = lowest, .limit = limit});
}

bool wrt_guard_computed(wrt_call *call, wrt_view indices) {
    return run_or_record(call, (wrt_guard){WRT_GUARD_COMPUTED, .view = indices});
}

bool wrt_guard_batch(wrt_call *call, const wrt_batch *batch, int64_t pages) {
    return run_or_record(call, (wrt_guard){WRT_GUARD_BATCH, .limit = pages, .batch = batch, .shape = batch->shape});
}
