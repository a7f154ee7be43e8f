"""Times sparse attention in PyTorch, at the shapes of `witness bench -family sparse-attention`.

Usage: python tools/bench/sparse_peer.py [--run REGEXP]

Everything is BF16 through cuBLAS, which is faster and less exact than the float32 scores of
transformers, and only the selected keys are attended to. Each case is a CUDA graph, so Python's
overhead is not counted, and index keys and queries take turns so that no key is read from L2.
"""

import argparse
import functools
import itertools
import re
import sys
from collections.abc import Callable

import torch
from torch_peer import copies, microseconds

CONTEXT, K = 131072, 2048
INDEX_DIM, DIM, VALUE_DIM = 128, 576, 512
MODELS = {"DeepSeek-V3.2": (64, 128), "GLM-5": (32, 64)}  # index heads, attention heads

Calls = list[Callable[[], object]]


def index_scores(q: torch.Tensor, weights: torch.Tensor, keys: torch.Tensor, unseen: torch.Tensor) -> torch.Tensor:
    """q is [rows, heads, dim], weights [rows, 1, heads], keys [positions, dim] and unseen [rows, positions]."""
    return (weights @ (q @ keys.T).relu_()).squeeze(1).masked_fill_(unseen, -torch.inf)


def select(scores: torch.Tensor) -> torch.Tensor:
    return scores.topk(K, sorted=False).indices


def attend(q: torch.Tensor, keys: torch.Tensor, selected: torch.Tensor) -> torch.Tensor:
    """q is [rows, heads, dim] and already scaled."""
    chosen = keys.index_select(0, selected.flatten()).view(-1, K, DIM)
    return (q @ chosen.mT).softmax(-1) @ chosen[..., :VALUE_DIM]


def cases(index_heads: int, heads: int, rows: int, device: str) -> dict[str, Calls]:
    def noise(*shape: int) -> torch.Tensor:
        return torch.randn(*shape, dtype=torch.bfloat16, device=device)

    columns = torch.arange(CONTEXT, device=device)
    unseen, weights = columns > columns[-rows:, None], noise(rows, 1, index_heads)
    q, keys = noise(rows, heads, DIM) * DIM**-0.5, noise(CONTEXT, DIM)
    index_keys = [noise(CONTEXT, INDEX_DIM) for _ in copies(2 * CONTEXT * INDEX_DIM)]
    selections = [torch.randint(CONTEXT, (rows, K), device=device) for _ in copies(2 * rows * K * DIM)]
    scorers = [
        functools.partial(index_scores, noise(rows, index_heads, INDEX_DIM), weights, some_keys, unseen)
        for some_keys in itertools.islice(itertools.cycle(index_keys), max(len(index_keys), len(selections)))
    ]

    def step(scorer: Callable[[], torch.Tensor]) -> torch.Tensor:
        return attend(q, keys, select(scorer()))

    return {
        "index": list(scorers),
        "select": [functools.partial(select, scorers[0]())],
        "attend": [functools.partial(attend, q, keys, selected) for selected in selections],
        "step": [functools.partial(step, scorer) for scorer in scorers],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=re.compile, default="", help="only the cases whose names match")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        print("SKIP: PyTorch sees no GPU", file=sys.stderr)
        return 3
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", file=sys.stderr)
    for rows in (1, 32):
        for model, (index_heads, heads) in MODELS.items():
            for stage, calls in cases(index_heads, heads, rows, "cuda").items():
                name = f"sparse-{stage}/{model}/rows={rows}"
                if args.run.search(name):
                    print(f"{name:48} {microseconds(calls):10.2f} µs", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
