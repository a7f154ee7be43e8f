"""Draws the chart of docs/performance.md from the first table of that page.

Usage: python tools/bench/chart.py docs/performance.md > docs/gpu-speed.svg
"""

import itertools
import sys
from html import escape
from pathlib import Path

LEFT, TOP, PER_ROW, PER_RATIO = 260, 50, 24, 72  # pixels


def ratios(page: str) -> list[tuple[str, float]]:
    """Returns a label and Weft's rate over llama.cpp's for each row: model, test, Weft, llama.cpp."""
    from_table = itertools.dropwhile(lambda line: not line.startswith("|"), page.splitlines())
    lines = list(itertools.takewhile(lambda line: line.startswith("|"), from_table))
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]
    return [(f"{row[0]}, {row[1]}", float(row[2].replace(",", "")) / float(row[3].replace(",", ""))) for row in rows]


def draw(bars: list[tuple[str, float]]) -> str:
    width, bottom = LEFT + round(max(ratio for _, ratio in bars) * PER_RATIO) + 60, TOP + PER_ROW * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 34}" font-family="sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="28" font-size="16">Tokens a second on an H100, as a multiple of llama.cpp\'s</text>',
        '<g font-size="13">',
    ]
    for i, (label, ratio) in enumerate(bars):
        y, length = TOP + i * PER_ROW, round(ratio * PER_RATIO)
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="18" fill="#5b9bd5"/>',
            f'<text x="{LEFT + length + 6}" y="{y + 14}">{ratio:.2f}</text>',
        ]
    level = LEFT + PER_RATIO
    parts += [
        f'<path d="M{level} {TOP - 6}V{bottom + 4}" stroke="black" stroke-dasharray="4 3"/>',
        f'<text x="{level}" y="{bottom + 20}" text-anchor="middle">llama.cpp</text>',
        "</g></svg>",
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(draw(ratios(Path(sys.argv[1]).read_text(encoding="utf-8"))))
