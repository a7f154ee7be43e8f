// From a row's logits to its route, by one warp. experts.cuh has the terms.
//
//   key         an unsigned number that orders the experts as their logits do
//   candidate   an expert whose key reaches a bar that the chosen are sure to reach
//
// Taking out the largest key again and again would be a long chain of dependent steps, and a decode step waits for
// every one. So the warp finds a bar, lists the few candidates, and lets each count those that beat it.
#pragma once

#include "experts.cuh"

// A warp's shared memory. Only the first entries of the lists are used, one for each expert.
struct ChoiceSpace {
    uint32_t keys[MAX_EXPERTS];
    uint64_t candidates[MAX_EXPERTS]; // the key above the complement of the expert, so that the lower one wins a tie
    int chosen[MAX_ACTIVE + 1];       // for each choice, the shared one included
};

WEFT_DEVICE uint32_t choice_key(const Mixture &m, float logit, int expert) {
    float rank = m.choice_bias ? sigmoid(logit) + m.choice_bias[expert] : logit;
    uint32_t bits = __float_as_uint(rank + 0.0f); // the addition makes the two zeros one
    return bits >> 31 ? ~bits : bits | 1u << 31;
}

// Fills the keys, and returns the largest of this lane's.
WEFT_DEVICE uint32_t load_keys(const Mixture &m, const float *logits, ChoiceSpace *space) {
    constexpr int IN_FLIGHT = 8;
    int count = m.kinds[ROUTED].count;
    uint32_t largest = 0;
    for (int first = lane_index(); first < count; first += 32 * IN_FLIGHT) {
        float own[IN_FLIGHT];
        WEFT_UNROLL
        for (int i = 0; i < IN_FLIGHT; i++) own[i] = logits[min(first + 32 * i, count - 1)];
        WEFT_UNROLL
        for (int i = 0; i < IN_FLIGHT; i++) {
            int expert = first + 32 * i;
            if (expert >= count) break;
            uint32_t key = choice_key(m, own[i], expert);
            space->keys[expert] = key;
            largest = max(largest, key);
        }
    }
    return largest;
}

// The lanes form at least `active` groups, and the bar is the least of the groups' largest keys.
WEFT_DEVICE uint32_t find_bar(uint32_t largest, int active) {
    for (int step = 16; step >= active; step /= 2) largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, step));
    return ~warp_max_bits(~largest);
}

// Fills space->chosen. A barrier must come before another lane reads it.
WEFT_DEVICE void choose_experts(const Mixture &m, const float *logits, ChoiceSpace *space) {
    const FeedForward &routed = m.kinds[ROUTED];
    uint32_t bar = find_bar(load_keys(m, logits, space), routed.active);
    int listed = 0;
    WEFT_UNROLL_BY(4)
    for (int first = 0; first < routed.count; first += 32) {
        uint32_t expert = first + lane_index();
        bool exists = (int)expert < routed.count;
        uint32_t key = exists ? space->keys[expert] : 0;
        uint32_t passed = __ballot_sync(ALL_LANES, exists && key >= bar);
        int place = listed + __popc(passed & ((1u << lane_index()) - 1));
        if (passed >> lane_index() & 1) space->candidates[place] = (uint64_t)key << 32 | ~expert;
        listed += __popc(passed);
    }
    __syncwarp();

    for (int i = lane_index(); i < listed; i += 32) {
        uint64_t own = space->candidates[i];
        int better = 0;
        WEFT_UNROLL_BY(8)
        for (int other = 0; other < listed; other++) better += space->candidates[other] > own;
        if (better < routed.active) space->chosen[better] = (int)~(uint32_t)own;
    }
    if (lane_index() == 0) space->chosen[routed.active] = 0;
}

// What the softmax of all the logits divides by, given the largest.
WEFT_DEVICE float softmax_total(const float *logits, int count, float largest) {
    float total = 0;
    for (int expert = lane_index(); expert < count; expert += 32) total += expf(logits[expert] - largest);
    return warp_sum(total);
}

// Works out the shares of the chosen experts, and writes the row's route.
WEFT_DEVICE void write_route(const Mixture &m, const float *logits, const int *chosen, Choice *route) {
    const FeedForward &routed = m.kinds[ROUTED];
    bool has_choice = lane_index() < routed.active;
    Choice choice;
    choice.expert = chosen[has_choice ? lane_index() : 0];
    float logit = logits[choice.expert];
    float scale = m.scales ? m.scales[choice.expert] : 1;
    float largest = __shfl_sync(ALL_LANES, logit, 0);
    float score = m.sigmoid ? sigmoid(logit) : expf(logit - largest);

    float total = warp_sum(has_choice ? score : 0) + (m.sigmoid ? 1e-6f : 0);
    if (m.unnormalised) total = m.sigmoid ? 1 : softmax_total(logits, routed.count, largest);
    choice.share = __fdividef(score, total) * scale;
    if (has_choice) route[lane_index()] = choice;

    if (m.kinds[SHARED].active && lane_index() == 0) {
        choice.expert = 0;
        choice.share = m.kinds[SHARED].router ? sigmoid(logits[routed.count]) : 1;
        route[routed.active] = choice;
    }
}
