#!/usr/bin/env python3
"""Compare the pure-Go backend with onnxruntime on one BERT embedder, in float32 and with the same threads.

    pip install onnxruntime onnx sympy huggingface_hub
    CGO_ENABLED=0 go build -o weft ./cmd/weft
    python tools/bench/onnx_peer.py --weft ./weft

The two engines take turns. A round gives the median time of a call, and each figure is the best of the
rounds, which leaves out other work on the machine. The peer has all its graph optimisations on, and runs
both the graph as it was exported and the one that its transformer optimiser fuses; the better counts.
Weft's time includes pooling and normalisation, and the peer's does not.

The peer is timed with the whole batch in one call, as Weft is. It is also timed with the batch split by
its caller into single texts, in turn or with a thread each, which keeps them in the processor's cache.
Prints a Markdown table of milliseconds.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime
from onnxruntime.transformers import optimizer

SETTLE_SECONDS = 0.2  # the peer's idle threads spin for a while, and would slow whoever runs next

Call = Callable[[], object]


@dataclass(frozen=True)
class Test:
    """So many texts of one length."""

    texts: int
    tokens: int

    @staticmethod
    def parse(text: str) -> "Test":
        texts, tokens = text.split("x")
        return Test(int(texts), int(tokens))


class Peer:
    """The sessions of one graph: with all the threads, and with only its caller's."""

    def __init__(self, graph: Path, threads: int) -> None:
        self.shared, self.single = self.session(graph, threads), self.session(graph, 1)
        self.callers = ThreadPoolExecutor(threads)

    @staticmethod
    def session(graph: Path, threads: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def inputs(self, texts: int, tokens: int) -> dict[str, Any]:
        ids = np.random.default_rng(1).integers(1000, 20000, (texts, tokens))
        values = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        types = {"tensor(int32)": np.int32, "tensor(int64)": np.int64}
        return {given.name: values[given.name].astype(types[given.type]) for given in self.shared.get_inputs()}

    def whole(self, test: Test) -> Call:
        batch = self.inputs(test.texts, test.tokens)
        return lambda: self.shared.run(None, batch)

    def split(self, test: Test) -> list[Call]:
        if test.texts == 1:
            return []
        texts = [self.inputs(1, test.tokens)] * test.texts
        return [
            lambda: [self.shared.run(None, text) for text in texts],
            lambda: list(self.callers.map(lambda text: self.single.run(None, text), texts)),
        ]


def peer_milliseconds(call: Call, window: float) -> float:
    """Time calls as weft bench does: one to warm up, and then for at least the window."""
    call()
    times: list[float] = []
    while sum(times) < window:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    time.sleep(SETTLE_SECONDS)
    return 1000 * statistics.median(times)


def weft_milliseconds(args: argparse.Namespace, test: Test) -> float:
    flags = {"backend": "cpu", "m": args.model, "threads": args.threads, "texts": test.texts, "length": test.tokens}
    flags |= {"window": f"{args.window}s", "r": 1}
    command = [args.weft, "bench", "-json", *(f"-{name}={value}" for name, value in flags.items())]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode:
        raise SystemExit(run.stderr.strip())
    (result,) = json.loads(run.stdout)
    return float(result["milliseconds"]["call_p50"])


def compare(args: argparse.Namespace, peers: list[Peer], test: Test) -> None:
    calls = [peer.whole(test) for peer in peers] + [call for peer in peers for call in peer.split(test)]
    rounds = [
        [weft_milliseconds(args, test), *(peer_milliseconds(call, args.window) for call in calls)]
        for _ in range(args.rounds)
    ]
    ours, exported, fused, *split = (min(times) for times in zip(*rounds, strict=True))
    cells = [f"{ours:.2f}", f"{exported:.2f}", f"{fused:.2f}", f"{min(exported, fused) / ours:.2f}"]
    cells += [f"{min(split):.2f}", f"{min(split) / ours:.2f}"] if split else ["", ""]
    print(f"| {test.texts} | {test.tokens} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--weft", default="weft", help="the command to measure")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="as weft's -m takes it")
    parser.add_argument(
        "--onnx", default="Xenova/all-MiniLM-L6-v2", help="the same model: a file, or a repository with onnx/model.onnx"
    )
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--window", type=float, default=1, help="the least seconds that each engine runs in a round")
    parser.add_argument(
        "--tests", type=Test.parse, nargs="+", default=[Test(1, 16), Test(32, 128)], metavar="TEXTSxTOKENS"
    )
    args = parser.parse_args()

    exported = Path(args.onnx)
    if not exported.is_file():
        exported = Path(huggingface_hub.hf_hub_download(args.onnx, "onnx/model.onnx"))
    with tempfile.TemporaryDirectory() as folder:
        fused = Path(folder, "fused.onnx")
        # Level 0 fuses the blocks, and leaves the other optimisations to the session.
        optimizer.optimize_model(str(exported), model_type="bert", opt_level=0).save_model_to_file(str(fused))
        peers = [Peer(graph, args.threads) for graph in (exported, fused)]

    print(f"onnxruntime {onnxruntime.__version__}, {args.model}, {args.threads} threads\n")
    print("| Texts | Tokens | Weft | onnxruntime | fused | Ratio to the better | split | Ratio |")
    print("|--:" * 8 + "|")
    for test in args.tests:
        compare(args, peers, test)


if __name__ == "__main__":
    main()
