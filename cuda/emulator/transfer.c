/* Copies and fills. */
#include "stream.h"

#include <stdlib.h>
#include <string.h>

/* Fills rows of bytes with `value`, or copies them if that is negative. */
typedef struct {
    uint8_t *to;
    const uint8_t *from;
    size_t to_pitch, from_pitch, width, rows;
    enum cudaMemcpyKind kind;
    int value;
} emu_transfer;

static cudaError_t check_side(const char *side, const void *p, size_t bytes, bool on_device) {
    const emu_allocation *a = emu_find_allocation(p);
    if (!a && (on_device || !p || emu_in_arena(p)))
        return emu_error("out of bounds: the %s of a copy, %p, is in no allocation", side, p);
    if (a && !emu_holds(a, p, bytes))
        return emu_error("out of bounds: the %s of a copy is %zu bytes at byte %td of an allocation of %zu", side,
                         bytes, (const uint8_t *)p - a->begin, a->bytes);
    return cudaSuccess;
}

static cudaError_t check_transfer(const emu_transfer *t) {
    bool within = t->kind == cudaMemcpyDeviceToDevice;
    cudaError_t error = check_side("destination", t->to, (t->rows - 1) * t->to_pitch + t->width,
                                   within || t->kind == cudaMemcpyHostToDevice);
    if (error || t->value >= 0) return error;
    return check_side("source", t->from, (t->rows - 1) * t->from_pitch + t->width,
                      within || t->kind == cudaMemcpyDeviceToHost);
}

static cudaError_t run_transfer(const void *params) {
    const emu_transfer *t = params;
    cudaError_t error = check_transfer(t); /* again, since a graph may outlive its memory */
    for (size_t row = 0; !error && row < t->rows; row++) {
        if (t->value >= 0)
            emu_fill(t->to + row * t->to_pitch, t->value, t->width);
        else
            emu_copy_to(t->to + row * t->to_pitch, t->from + row * t->from_pitch, t->width);
    }
    return error;
}

static cudaError_t submit_transfer(const emu_transfer *t, cudaStream_t stream) {
    if (!stream || t->width > t->to_pitch || t->width > t->from_pitch) return cudaErrorInvalidValue;
    if (t->width == 0 || t->rows == 0) return stream->error;
    cudaError_t error = check_transfer(t);
    if (error) return error;
    /* A copy from or to ordinary host memory is done with that memory when the call returns. */
    if (!emu_in_arena(t->to) || (t->value < 0 && !emu_in_arena(t->from))) {
        error = emu_finish(stream);
        return error ? error : run_transfer(t);
    }
    return emu_submit_call(run_transfer, t, sizeof *t, stream);
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t rows,
                              enum cudaMemcpyKind kind, cudaStream_t stream) {
    emu_transfer transfer = {
        .to = to,
        .from = from,
        .to_pitch = to_pitch,
        .from_pitch = from_pitch,
        .width = width,
        .rows = rows,
        .kind = kind,
        .value = -1,
    };
    emu_lock();
    return emu_unlock(submit_transfer(&transfer, stream));
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream) {
    return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream) {
    emu_transfer transfer = {
        .to = to,
        .to_pitch = bytes,
        .from_pitch = bytes,
        .width = bytes,
        .rows = 1,
        .kind = cudaMemcpyHostToDevice,
        .value = value & 0xff,
    };
    emu_lock();
    return emu_unlock(submit_transfer(&transfer, stream));
}
