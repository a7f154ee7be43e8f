// Checks the emulator's stand-in for the CUDA runtime, and the ways in which it is stricter than a GPU.
#include "harness.cuh"

#include <initializer_list>
#include <pthread.h>

struct params {
    uint32_t *data, amount;
};

static __global__ void add(params p) { p.data[blockIdx.x * blockDim.x + threadIdx.x] += p.amount; }

static cudaError_t launch_add(cudaStream_t stream, uint32_t *data, uint32_t amount) {
    return WEFT_LAUNCH("add", add, 2, 8, 0, stream, false, (params{data, amount}));
}

static bool says(cudaError_t error, const char *text) { return strstr(cudaGetErrorString(error), text); }

static void work_runs_when_waited_for() {
    cudaStream_t stream = new_stream();
    cudaEvent_t event;
    uint32_t *data = pinned<uint32_t>(16);
    REQUIRE_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    REQUIRE_CUDA(launch_add(stream, data, 1));
    REQUIRE_CUDA(cudaEventRecord(event, stream));
    REQUIRE_CUDA(launch_add(stream, data, 10));
    REQUIRE(data[15] == 0);
    REQUIRE_CUDA(cudaEventSynchronize(event));
    REQUIRE(data[15] == 1);
    REQUIRE_CUDA(cudaStreamSynchronize(stream));
    REQUIRE(data[15] == 11);
}

static void memory_is_poisoned_and_finite() {
    cudaStream_t stream = new_stream();
    void *first, *second;
    size_t before, after, total;
    float values[2][2] = {};
    REQUIRE_CUDA(cudaMemGetInfo(&before, &total));
    REQUIRE_CUDA(cudaMalloc(&first, 4096));
    REQUIRE_CUDA(cudaMemGetInfo(&after, &total));
    REQUIRE(before - after == 4096);
    REQUIRE(cudaMalloc(&second, after + 1) == cudaErrorMemoryAllocation);
    REQUIRE(cudaGetLastError() == cudaErrorMemoryAllocation && cudaGetLastError() == cudaSuccess);
    REQUIRE_CUDA(cudaMemsetAsync((char *)first + 64, 0, 4, stream));
    REQUIRE_CUDA(cudaMemcpy2DAsync(values, 8, first, 64, 8, 2, cudaMemcpyDeviceToHost, stream));
    REQUIRE(isnan(values[0][0]) && isnan(values[0][1]) && values[1][0] == 0 && isnan(values[1][1]));
    REQUIRE(says(cudaMemsetAsync(first, 0, 4097, stream), "4097 bytes at byte 0 of an allocation of 4096"));
    REQUIRE_CUDA(cudaFree(first));
    REQUIRE(cudaFree(first) == cudaErrorInvalidValue);
}

static void graphs_replay() {
    cudaStream_t stream = new_stream();
    uint32_t *data = pinned<uint32_t>(16);
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    REQUIRE_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    REQUIRE_CUDA(launch_add(stream, data, 1));
    REQUIRE_CUDA(launch_add(stream, data, 10));
    REQUIRE_CUDA(cudaStreamEndCapture(stream, &graph));
    REQUIRE_CUDA(cudaGraphInstantiate(&exec, graph, 0));
    REQUIRE_CUDA(cudaGraphDestroy(graph));
    for (int i = 0; i < 3000; i++) REQUIRE_CUDA(cudaGraphLaunch(exec, stream));
    REQUIRE_CUDA(cudaStreamSynchronize(stream));
    REQUIRE(data[0] == 33000);
    REQUIRE_CUDA(cudaFreeHost(data));
    REQUIRE_CUDA(cudaGraphLaunch(exec, stream));
    REQUIRE_CUDA(cudaGraphExecDestroy(exec));
    REQUIRE(says(cudaStreamSynchronize(stream), "freed"));
}

static void capture_forbids_what_a_gpu_forbids() {
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    void *memory;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    REQUIRE_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    REQUIRE_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
    REQUIRE_CUDA(cudaMalloc(&memory, 16));
    REQUIRE_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
    REQUIRE(cudaFree(memory) == cudaErrorStreamCaptureUnsupported);
    REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureInvalidated);
    REQUIRE_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    REQUIRE(cudaStreamSynchronize(stream) == cudaErrorStreamCaptureUnsupported);
    REQUIRE_CUDA(cudaStreamDestroy(stream));
}

static void impossible_launches_are_refused() {
    cudaStream_t stream = new_stream();
    params p = {};
    REQUIRE(says(WEFT_LAUNCH("add", add, 0, 32, 0, stream, false, p), "kernel add: a GPU takes no grid"));
    REQUIRE(says(WEFT_LAUNCH("add", add, dim3(1, 65536), 32, 0, stream, false, p), "grid of (1, 65536, 1)"));
    REQUIRE(says(WEFT_LAUNCH("add", add, 1, 1025, 0, stream, false, p), "1025 threads"));
    REQUIRE(says(WEFT_LAUNCH("add", add, 1, 32, 99 * 1024 + 1, stream, false, p), "shared memory"));
    setenv("WEFT_EMULATOR_SMS", "many", 1);
    REQUIRE(says(cudaStreamCreateWithFlags(&stream, 0), "WEFT_EMULATOR_SMS is \"many\""));
    unsetenv("WEFT_EMULATOR_SMS");
}

constexpr int ORDERED = 2 * 3 * 2 * 70;

static __global__ void take_tickets(uint32_t *tickets) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    tickets[block * blockDim.x + threadIdx.x] = atomicAdd(tickets + ORDERED, 1);
}

static const uint32_t *order_with_seed(const char *seed) {
    setenv("WEFT_EMULATOR_SEED", seed, 1);
    cudaStream_t stream = new_stream();
    uint32_t *tickets = pinned<uint32_t>(ORDERED + 1);
    REQUIRE_CUDA(WEFT_LAUNCH("take_tickets", take_tickets, dim3(2, 3, 2), 70, 0, stream, false, tickets));
    REQUIRE_CUDA(cudaStreamSynchronize(stream));
    REQUIRE(tickets[ORDERED] == ORDERED);
    return tickets;
}

static void the_seed_decides_the_order() {
    const uint32_t *one = order_with_seed("1"), *two = order_with_seed("2");
    REQUIRE(memcmp(one, order_with_seed("1"), ORDERED * 4) == 0);
    int lanes = 0, warps = 0, blocks = 0;
    for (int i = 0; i < ORDERED; i += 70) {
        lanes += (one[i] < one[i + 1]) != (two[i] < two[i + 1]);
        warps += (one[i] < one[i + 32]) != (two[i] < two[i + 32]);
        blocks += one[i] / 70 != two[i] / 70;
    }
    REQUIRE(lanes > 0 && warps > 0 && blocks > 0);
}

static __global__ void set_word(uint32_t *word) { *word = 1; }

// Memory is settled only once the kernels that fill it have ended.
static cudaError_t settle(bool waiting_first) {
    cudaStream_t stream = new_stream();
    uint32_t *word = pinned<uint32_t>(1);
    REQUIRE_CUDA(WEFT_LAUNCH("set_word", set_word, 1, 1, 0, stream, false, word));
    if (waiting_first) REQUIRE_CUDA(cudaStreamSynchronize(stream));
    emuMarkSettled(word);
    return cudaStreamSynchronize(stream);
}

static void a_launchers_mistake_fails_its_launch(int index) {
    cudaStream_t stream = new_stream();
    uint32_t *word = pinned<uint32_t>(1);
    struct {
        uint32_t *words[2], *next;
    } held = {{word, word}, word};
    REQUIRE(says(WEFT_LAUNCH("set_word", set_word, 1, 1, 0, stream, false, +held.words[index]), "a launcher, at"));
    REQUIRE_CUDA(WEFT_LAUNCH("set_word", set_word, 1, 1, 0, stream, false, held.next));
}

static void *count_on_own_stream(void *) {
    cudaStream_t stream = new_stream();
    uint32_t *data = pinned<uint32_t>(16);
    for (uint32_t i = 1; i <= 200; i++) {
        REQUIRE_CUDA(launch_add(stream, data, 1));
        REQUIRE_CUDA(cudaStreamSynchronize(stream));
        REQUIRE(data[7] == i);
    }
    REQUIRE_CUDA(cudaFreeHost(data));
    REQUIRE_CUDA(cudaStreamDestroy(stream));
    return nullptr;
}

int main() {
    work_runs_when_waited_for();
    memory_is_poisoned_and_finite();
    graphs_replay();
    capture_forbids_what_a_gpu_forbids();
    impossible_launches_are_refused();
    the_seed_decides_the_order();
    a_launchers_mistake_fails_its_launch(2);
    REQUIRE_CUDA(settle(true));
    REQUIRE(says(settle(false), "write of a weight or a batch"));
    pthread_t threads[4];
    for (pthread_t &thread : threads) REQUIRE(pthread_create(&thread, nullptr, count_on_own_stream, nullptr) == 0);
    for (pthread_t thread : threads) REQUIRE(pthread_join(thread, nullptr) == 0);
    puts("PASS");
}
