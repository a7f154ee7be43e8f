"""Times PyTorch's equivalents of `witness bench` on the same card.

Usage: python tools/bench/torch_peer.py [--run REGEXP] [--json]

Each case is a CUDA graph of many calls that take turns over copies of their large inputs, so that
none is read from L2. Products are BF16 through cuBLAS; attention is float16, on each fused backend.
"""

import argparse
import functools
import json
import re
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import linear, scaled_dot_product_attention

ROTATION_BYTES = 200 << 20
HEADS, KV_HEADS, HEAD_DIM = 32, 8, 128
BACKENDS = {"flash": SDPBackend.FLASH_ATTENTION, "cudnn": SDPBackend.CUDNN_ATTENTION}


@dataclass
class Workload:
    """One call for each copy of the inputs, and the least that a call must move and compute."""

    calls: list[Callable[[], object]]
    moved: int
    flops: int


def copies(size: int) -> range:
    return range(min(256, -(-ROTATION_BYTES // size)))


def noise(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.randn(*shape, dtype=dtype, device="cuda")


def copy() -> Workload:
    source = noise(torch.float32, 1 << 28)
    return Workload([functools.partial(torch.empty_like(source).copy_, source)], 2 * source.nbytes, 0)


def product(n: int, k: int, rows: int) -> Workload:
    x, size = noise(torch.bfloat16, rows, k), 2 * n * k
    weights = [noise(torch.bfloat16, n, k) for _ in copies(size)]
    return Workload([functools.partial(linear, x, w) for w in weights], size, 2 * rows * n * k)


def attention(backend: SDPBackend, rows: int, positions: int) -> Workload:
    """Either one row that sees every position, or a causal prefill of them all."""
    q, size = noise(torch.float16, 1, HEADS, rows, HEAD_DIM), 4 * positions * KV_HEADS * HEAD_DIM

    def attend(cache: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(q, cache[0], cache[1], is_causal=rows > 1, enable_gqa=True)

    caches = [noise(torch.float16, 2, 1, KV_HEADS, positions, HEAD_DIM) for _ in copies(size)]
    flops = 2 * rows * (2 * positions - rows + 1) * HEADS * HEAD_DIM
    return Workload([functools.partial(attend, cache) for cache in caches], size, flops)


def cases() -> Iterator[tuple[str, Callable[[], Workload]]]:
    yield "copy/1GiB", copy
    for rows in (1, 2, 4, 8, 16, 32, 64, 512, 4096):
        yield f"matmul/14336x4096/BF16/rows={rows}", functools.partial(product, 14336, 4096, rows)
    for name, backend in BACKENDS.items():
        for rows, positions in ((4096, 4096), (1, 32768)):
            label = f"attention/{name}/rows={rows},positions={positions}"
            yield label, functools.partial(attention, backend, rows, positions)


def microseconds(calls: list[Callable[[], object]]) -> float:
    """Returns the median time of one call."""
    calls = calls * -(-32 // len(calls))
    # Libraries choose kernels and allocate on their first call, which a capture does not allow.
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        calls[0]()
    with torch.cuda.graph(graph, stream=stream):
        for call in calls:
            call()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times: list[float] = []
    for _ in range(7):
        graph.replay()  # keeps the card busy while the timed replay is queued
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / len(calls))
    return statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=re.compile, default="", help="only the cases whose names match")
    parser.add_argument("--json", action="store_true", help="print a JSON object a line")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        print("SKIP: PyTorch sees no GPU", file=sys.stderr)
        return 3
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", file=sys.stderr)
    status = 0
    for name, make in cases():
        if not args.run.search(name):
            continue
        try:
            work = make()
            micros = microseconds(work.calls)
        except RuntimeError as error:
            print(f"FAIL {name}: {error}", file=sys.stderr)
            status = 1
            continue
        gbps, tflops = work.moved / micros / 1e3, work.flops / micros / 1e6
        if args.json:
            print(json.dumps({"name": name, "microseconds": micros, "gb_per_second": gbps, "tflop_per_second": tflops}))
        else:
            print(f"{name:48} {micros:10.2f} µs {gbps:7.0f} GB/s {tflops:7.1f} TFLOP/s")
    return status


if __name__ == "__main__":
    sys.exit(main())
