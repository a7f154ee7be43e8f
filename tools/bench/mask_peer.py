"""Run llguidance for llm/internal/grammar/maskbench, which starts this script.

The first line of input describes the tokenizer, and each later one is a schema with the tokens of its
instances. Each gets one line of JSON in reply. Times are in nanoseconds.
"""

import ctypes
import json
import sys
from time import perf_counter_ns
from typing import Any

import llguidance


def solve(tokenizer: Any, schema: str, instances: list[list[int]]) -> dict[str, Any]:
    """Compile a schema and walk its instances, with the calls that MaskBench makes."""
    mask = (ctypes.c_uint32 * ((tokenizer.vocab_size + 31) // 32))()
    address, size = ctypes.addressof(mask), ctypes.sizeof(mask)

    start = perf_counter_ns()
    fresh = llguidance.LLMatcher(tokenizer, '{"grammars": [{"json_schema": ' + schema + "}]}", log_level=0)
    if fresh.is_error():
        return {"refusal": fresh.get_error()}
    fresh.deep_copy().unsafe_compute_mask_ptr(address, size)
    first = perf_counter_ns() - start

    accepted: list[bool] = []
    masks: list[int] = []
    for tokens in instances:
        matcher, allowed = fresh.deep_copy(), True
        for token in tokens:
            start = perf_counter_ns()
            matcher.unsafe_compute_mask_ptr(address, size)
            allowed = bool(mask[token // 32] >> token % 32 & 1)
            if allowed:
                matcher.consume_token(token)
            masks.append(perf_counter_ns() - start)
            if not allowed:
                break
        if matcher.is_error():
            return {"refusal": "while matching: " + matcher.get_error()}
        accepted.append(allowed)
    return {"accepted": accepted, "first": first, "masks": masks}


def main() -> None:
    setup = json.loads(sys.stdin.buffer.readline())
    tokenizer = llguidance.LLTokenizer(setup["tokenizer"], n_vocab=setup["size"], eos_token=setup["end"])
    print(json.dumps("llguidance " + llguidance.__version__), flush=True)
    for line in sys.stdin.buffer:
        task = json.loads(line)
        print(json.dumps(solve(tokenizer, task["schema"], task["instances"])), flush=True)


if __name__ == "__main__":
    main()
