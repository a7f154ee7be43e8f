// Which block of matmul_piped does what. matmul_piped_jobs.cuh has further terms.
//
// clang-format off
// The jobs go round the blocks. A last round that is not full would leave SMs idle, so the last jobs may be run as a
// relay instead: their chunks are lined up and cut into equal shares.
//
//   | job 0          | job 1          | job 2          | job 3          |
//   | block 0              | block 1             | block 2              |
//
//   leg       what a block does of one job in one go: all of it, or in a relay its head or its tail
//   meeting   a counter that the blocks on both sides of a cut each add 1 to. The second to do so clears it.
// clang-format on
//
// A block takes its legs from right to left. So it starts with a head, and leaves the sums for the next block, which
// takes them up last of all. The additions are then those of an uncut job. No block waits for another: one that is the
// first at its meeting does the head again.
#pragma once

#include "intrinsics_hopper.cuh"
#include "matmul_piped_jobs.cuh"

// It lies in shared memory, after the rings' barriers.
struct Handover {
    uint64_t stored; // a barrier at which the consumer warps arrive once they have stored the sums of a head
    uint64_t met;    // one at which the producer of weights arrives, once it has set the next field
    int32_t has_head;
};

WEFT_DEVICE Handover *handover() { return (Handover *)(shared_memory() + PIPED_HANDOVER_AT); }

// Returns whether the other block has been there.
WEFT_DEVICE bool meet(uint32_t *meeting) {
    bool is_second = atomicAdd(meeting, 1u) == 1;
    if (is_second) atomicExch(meeting, 0u);
    return is_second;
}

// Where a block's share of the relay starts, in chunks.
WEFT_DEVICE int share_start(const PipedRelay &relay, int block) {
    return block * relay.chunks_each + min(block, relay.chunks_left_over);
}

struct Leg {
    Job job;
    int first_chunk, end_chunk;
    bool is_tail, is_head;
    int cut_chunk; // where the block before leaves off, whether or not its head is taken up; otherwise 0
};

// Finds the block's leg of that turn, if it has one. One warp `meets`, and the others wait for what it finds.
WEFT_DEVICE bool find_leg(const PipedParams &p, int turn, bool meets, Leg *leg) {
    const PipedRelay &relay = p.relay;
    int chunks = p.x_pitch / CHUNK_COLS;
    *leg = {};
    if (!relay.chunks_each || turn < relay.rounds_before) {
        int index = turn * p.blocks + blockIdx.x - p.first_block;
        if (index >= job_count(p)) return false;
        leg->job = find_job(p, index);
        leg->first_chunk = leg->job.split * p.chunks_per_split;
        leg->end_chunk = p.chained ? chunks : leg->first_chunk + p.chunks_per_split;
        return true;
    }
    int start = share_start(relay, blockIdx.x);
    int end = share_start(relay, blockIdx.x + 1);
    int in_relay = (int)((unsigned)(end - 1) / chunks) - (turn - relay.rounds_before);
    if ((in_relay + 1) * chunks <= start) return false;
    leg->job = find_job(p, relay.rounds_before * gridDim.x + in_relay);
    leg->end_chunk = min(end - in_relay * chunks, chunks);
    leg->is_head = leg->end_chunk < chunks;
    if (start <= in_relay * chunks) return true;

    if (meets && lane_index() == 0) {
        dependency_wait();
        handover()->has_head = meet(p.meetings + blockIdx.x);
        __threadfence();
        barrier_arrive(&handover()->met);
    }
    __syncwarp();
    barrier_wait(&handover()->met, 0);
    leg->is_tail = __shfl_sync(ALL_LANES, handover()->has_head, 0);
    leg->cut_chunk = start - in_relay * chunks;
    if (leg->is_tail) leg->first_chunk = leg->cut_chunk;
    return true;
}

// A warp that has nothing else to do waits for the head's sums to reach L2, so that the consumers need not.
WEFT_DEVICE void announce_head(const PipedParams &p) {
    if (!p.relay.chunks_each || share_start(p.relay, blockIdx.x + 1) % (p.x_pitch / CHUNK_COLS) == 0) return;
    barrier_wait(&handover()->stored, 0);
    if (lane_index() != 0) return;
    __threadfence();
    meet(p.meetings + blockIdx.x + 1);
}
