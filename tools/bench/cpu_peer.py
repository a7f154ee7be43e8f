#!/usr/bin/env python3
"""Compare the pure-Go backend with llama.cpp on the same GGUF files and threads.

    CGO_ENABLED=0 go build -o weft ./cmd/weft
    python tools/bench/cpu_peer.py --weft ./weft MODEL.gguf...

The peer is llama-cpp-python, which pip compiles for the processor at hand. The two engines take
turns, and each figure is the best of the rounds: other work on the machine slows llama.cpp far more
than Weft, so a mean would flatter us. The peer runs both with and without flash attention, and the
better counts. Prints a Markdown table of tokens a second.
"""

import argparse
import json
import os
import random
import subprocess
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import llama_cpp

BATCH = 512  # llama.cpp's default for a physical batch


@dataclass(frozen=True)
class Test:
    """A prompt of so many tokens, or that many decode steps after depth tokens."""

    decode: bool
    tokens: int
    depth: int = 0

    def __str__(self) -> str:
        return f"{'tg' if self.decode else 'pp'}{self.tokens}" + (f" at depth {self.depth}" if self.depth else "")


class Peer:
    """A llama.cpp context that is filled to the depth of one test, as llama-bench would run it."""

    def __init__(self, model: Any, test: Test, threads: int, flash: bool) -> None:
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = test.depth + test.tokens
        params.n_threads = params.n_threads_batch = threads
        params.flash_attn_type = int(flash)
        self.test = test
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self.context = llama_cpp.llama_init_from_model(model, params)
        if not self.context:
            raise SystemExit("llama.cpp could not make a context")
        self.feed(test.depth or 2, BATCH)  # this also warms it up

    def feed(self, tokens: int, step: int) -> None:
        for done in range(0, tokens, step):
            count = min(step, tokens - done)
            ids = (llama_cpp.llama_token * count)(*random.choices(range(self.vocabulary), k=count))
            if status := llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(ids, count)):
                raise SystemExit(f"llama_decode returned {status}")
        llama_cpp.llama_synchronize(self.context)

    def rate(self) -> float:
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self.context), 0, self.test.depth, -1)
        start = time.perf_counter()
        self.feed(self.test.tokens, 1 if self.test.decode else BATCH)
        return self.test.tokens / (time.perf_counter() - start)

    def close(self) -> None:
        llama_cpp.llama_free(self.context)


def weft_rate(args: argparse.Namespace, path: Path, test: Test) -> float:
    prompt, steps = (0, test.tokens) if test.decode else (test.tokens, 0)
    flags = {"backend": "cpu", "m": path, "threads": args.threads, "p": prompt, "n": steps, "depth": test.depth, "r": 1}
    command = [args.weft, "bench", "-json", *(f"-{name}={value}" for name, value in flags.items())]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode:
        raise SystemExit(run.stderr.strip())
    (result,) = json.loads(run.stdout)
    return float(result["tokens_per_second"])


def compare(args: argparse.Namespace, path: Path, model: Any, test: Test) -> None:
    with ExitStack() as stack:
        peers = [stack.enter_context(closing(Peer(model, test, args.threads, flash))) for flash in (False, True)]
        rounds = [[weft_rate(args, path, test), *(peer.rate() for peer in peers)] for _ in range(args.rounds)]
    ours, *theirs = (max(rates) for rates in zip(*rounds, strict=True))
    print(f"| {path.stem} | {test} | {ours:.1f} | {max(theirs):.1f} | {ours / max(theirs):.2f} |", flush=True)


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def quiet(_level: int, _text: bytes, _data: object) -> None:
    """Drop llama.cpp's log."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.gguf")
    parser.add_argument("--weft", default="weft", help="the command to measure")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--prompts", type=int, nargs="*", default=[128, 512], help="prompt lengths")
    parser.add_argument("--steps", type=int, default=64, help="decode steps in a round")
    parser.add_argument("--depths", type=int, nargs="*", default=[0, 4096], help="tokens ahead of the decode steps")
    args = parser.parse_args()
    tests = [Test(False, n) for n in args.prompts] + [Test(True, args.steps, depth) for depth in args.depths]

    llama_cpp.llama_log_set(quiet, None)
    llama_cpp.llama_backend_init()
    features = llama_cpp.llama_print_system_info().decode().strip(" |")
    print(f"llama-cpp-python {llama_cpp.__version__} ({features}), {args.threads} threads\n")
    print("| Model | Test | Weft | llama.cpp | Ratio |\n|---|---|---|---|---|")
    for path in args.models:
        params = llama_cpp.llama_model_default_params()
        params.n_gpu_layers = 0
        model = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
        if not model:
            raise SystemExit(f"llama.cpp could not load {path}")
        for test in tests:
            compare(args, path, model, test)
        llama_cpp.llama_model_free(model)


if __name__ == "__main__":
    main()
