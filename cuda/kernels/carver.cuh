// Dividing an op's working space.
#pragma once

#include "launch.cuh"

// Cuts arrays off the working space, one after another.
struct Carver {
    uintptr_t next;

    template <class T>
    T *take(int64_t count) {
        T *taken = (T *)next; // NOLINT(performance-no-int-to-ptr): it starts from 0 to measure the space
        next += wrt_round_up(count * sizeof(T), 128);
        return taken;
    }
};

// Calls `divide` to learn how much working space it takes, and again to lay that out.
template <class Divide>
static auto carve_scratch(wrt_call *call, Divide divide) {
    Carver carver = {};
    divide(carver);
    carver.next = (uintptr_t)wrt_scratch(call, carver.next);
    return divide(carver);
}
