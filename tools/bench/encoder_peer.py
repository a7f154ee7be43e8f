"""Times a BERT-base shape on texts of mixed lengths, in Weft and in PyTorch with float16, on one GPU.

Usage: python tools/bench/encoder_peer.py --weft bin/weft [--texts 4096] [--length 16-512]

Both read the same random weights, start from token ids on the host, and end with normalised mean vectors there.
PyTorch runs transformers' BertModel with its fused attention, on batches that were padded beforehand. It gets each
batch size with the texts as they come, and sorted by length as sentence-transformers has them.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from transformers import BertConfig, BertModel

BATCH_SIZES = (32, 128, 256, 512)
REPETITIONS = 3

Batch = tuple[torch.Tensor, torch.Tensor]  # ids and their mask
Encoder = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def save_model(folder: Path) -> BertModel:
    """Makes the model, and saves it in float32 with the files of sentence-transformers."""
    torch.manual_seed(0)
    model = BertModel(BertConfig(), add_pooling_layer=False).eval()
    model.save_pretrained(folder)
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for kind, path in paths.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_mean_tokens": True}))
    return model


def text_lengths(count: int, lengths: str) -> list[int]:
    """Follows the rule of `weft bench`."""
    low, high = map(int, lengths.split("-"))
    return [low + i * 7919 % (high - low + 1) for i in range(count)]


def padded_batches(lengths: list[int], size: int) -> list[Batch]:
    batches = []
    for first in range(0, len(lengths), size):
        own = torch.tensor(lengths[first : first + size])
        mask = (torch.arange(int(own.max())) < own[:, None]).long()
        ids = torch.randint(1000, 30000, mask.shape) * mask
        batches.append((ids.pin_memory(), mask.pin_memory()))
    return batches


def mean_encoder(model: BertModel) -> Encoder:
    def encode(ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states = model(input_ids=ids, attention_mask=mask).last_hidden_state
        sums = torch.bmm(mask[:, None].to(states.dtype), states)[:, 0]
        return torch.nn.functional.normalize(sums.float())

    return encode


@torch.inference_mode()
def torch_seconds(encode: Encoder, batches: list[Batch]) -> float:
    """Returns the median time of a pass, after one that warms up."""
    times = []
    for _ in range(1 + REPETITIONS):
        started = time.perf_counter()
        torch.cat([encode(ids.cuda(non_blocking=True), mask.cuda(non_blocking=True)) for ids, mask in batches]).cpu()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def weft_rate(args: argparse.Namespace, folder: Path) -> float:
    command = [args.weft, "bench", "-backend", "cuda", "-m", str(folder), "-json"]
    command += ["-texts", str(args.texts), "-length", args.length, "-r", str(REPETITIONS)]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return float(report[0]["tokens_per_second"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", required=True, help="a weft that was built with -tags cuda")
    parser.add_argument("--texts", type=int, default=4096)
    parser.add_argument("--length", default="16-512", help="the range of a text's tokens")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        print("SKIP: PyTorch sees no GPU", file=sys.stderr)
        return 3
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; tokens a second, not counting padding")
    with tempfile.TemporaryDirectory() as folder:
        encode = mean_encoder(save_model(Path(folder)).half().cuda())
        ours = weft_rate(args, Path(folder))
    lengths = text_lengths(args.texts, args.length)
    print(f"{'Weft':39} {ours:12,.0f}")
    for order, ordered in (("as they come", lengths), ("sorted", sorted(lengths, reverse=True))):
        for size in BATCH_SIZES:
            rate = sum(lengths) / torch_seconds(encode, padded_batches(ordered, size))
            print(f"PyTorch, {order:12} in batches of {size:3} {rate:12,.0f}  Weft is {ours / rate:.2f}×", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
