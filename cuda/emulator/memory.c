/* Device and pinned memory. Allocations lie far apart in one reserved range, and a freed address is used again only
 * after all others, so that a stray or stale pointer meets no valid memory. */
#define _DEFAULT_SOURCE
#include "machine.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* An allocation owns the slots that hold its bytes, and one on each side. */
#define SLOT_BYTES ((size_t)1 << 20)
#define SLOT_COUNT ((size_t)1 << 17)

static uint8_t *arena;
static emu_allocation *owners[SLOT_COUNT];
static size_t next_slot, device_bytes;

static void *map_pages(void *at, size_t bytes, int protection) {
    void *p = mmap(at, bytes, protection, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
    return p == MAP_FAILED ? NULL : p;
}

void *emu_map(size_t bytes) { return map_pages(NULL, bytes, PROT_READ | PROT_WRITE); }

bool emu_in_arena(const void *p) { return arena && (uintptr_t)p - (uintptr_t)arena < SLOT_COUNT * SLOT_BYTES; }

emu_allocation *emu_find_allocation(const void *p) {
    return emu_in_arena(p) ? owners[((uintptr_t)p - (uintptr_t)arena) / SLOT_BYTES] : NULL;
}

static size_t slots_for(size_t bytes) { return (bytes + SLOT_BYTES - 1) / SLOT_BYTES + 2; }
static size_t writers_bytes(const emu_allocation *a) { return a->bytes + sizeof *a->writers; }

static uint8_t *find_room(size_t bytes) {
    if (!arena) arena = map_pages(NULL, SLOT_COUNT * SLOT_BYTES, PROT_NONE);
    size_t wanted = slots_for(bytes), run = 0;
    for (size_t tried = 0; arena && tried < 2 * SLOT_COUNT; tried++) {
        size_t slot = next_slot++ % SLOT_COUNT;
        run = owners[slot] ? 0 : slot == 0 ? 1 : run + 1;
        if (run == wanted) return arena + (slot + 2 - wanted) * SLOT_BYTES;
    }
    return NULL;
}

static void set_owner(const emu_allocation *a, emu_allocation *owner) {
    size_t first = (size_t)(a->begin - arena) / SLOT_BYTES - 1;
    for (size_t i = 0; i < slots_for(a->bytes); i++) owners[first + i] = owner;
}

static void destroy(emu_allocation *a) {
    if (a->begin) map_pages(a->begin, a->bytes, PROT_NONE);
    if (a->writers) munmap(a->writers, writers_bytes(a));
    free(a);
}

static size_t bytes_left(const emu_settings *settings) {
    size_t total = (size_t)settings->memory_mib << 20;
    return total > device_bytes ? total - device_bytes : 0;
}

static cudaError_t allocate(void **pointer, size_t bytes, bool pinned) {
    *pointer = NULL;
    emu_settings settings;
    cudaError_t error = emu_read_settings(&settings);
    if (!error) error = emu_check_not_capturing();
    if (error || bytes == 0) return error;
    if (bytes > (pinned ? (size_t)settings.memory_mib << 20 : bytes_left(&settings))) return cudaErrorMemoryAllocation;
    emu_allocation *a = malloc(sizeof *a);
    if (!a) return cudaErrorMemoryAllocation;
    *a = (emu_allocation){.begin = find_room(bytes), .bytes = bytes, .pinned = pinned};
    a->writers = emu_map(writers_bytes(a));
    if (!a->begin || !a->writers || !map_pages(a->begin, bytes, PROT_READ | PROT_WRITE)) {
        destroy(a);
        return cudaErrorMemoryAllocation;
    }
    memset(a->begin, EMU_POISON, bytes);
    set_owner(a, a);
    if (!pinned) device_bytes += bytes;
    *pointer = a->begin;
    return cudaSuccess;
}

static cudaError_t release(void *pointer, bool pinned) {
    cudaError_t error = emu_check_not_capturing();
    if (error || !pointer) return error;
    emu_allocation *a = emu_find_allocation(pointer);
    if (!a || a->begin != pointer || a->pinned != pinned) return cudaErrorInvalidValue;
    emu_finish_all_streams();
    if (!pinned) device_bytes -= a->bytes;
    set_owner(a, NULL);
    destroy(a);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **pointer, size_t bytes) {
    emu_lock();
    return emu_unlock(allocate(pointer, bytes, false));
}

cudaError_t cudaMallocHost(void **pointer, size_t bytes) {
    emu_lock();
    return emu_unlock(allocate(pointer, bytes, true));
}

cudaError_t cudaFree(void *pointer) {
    emu_lock();
    return emu_unlock(release(pointer, false));
}

cudaError_t cudaFreeHost(void *pointer) {
    emu_lock();
    return emu_unlock(release(pointer, true));
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    emu_lock();
    emu_settings settings;
    cudaError_t error = emu_read_settings(&settings);
    *free_bytes = bytes_left(&settings);
    *total_bytes = (size_t)settings.memory_mib << 20;
    return emu_unlock(error);
}
