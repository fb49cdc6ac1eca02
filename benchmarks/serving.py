"""What each weight dtype is predicted to gain over bf16, in decode and in prefill, on each chip family.

python benchmarks/serving.py [docs/serving.md]

Prints the table. Given the page, it also replaces the table there.
"""

import re
import sys
from pathlib import Path

from opt_model import InputError, Matmul, load_chip, solve

N, K = 14336, 4096
PHASES = {"decode": 16, "prefill": 4096}
PIPES = {"cube": "Cube", "mte1": "MTE1", "mte2": "MTE2", "fixpipe": "Fixpipe", "vector": "Vector", "reduce": "Reduce"}
WEIGHTS = {
    "bf16": {},
    "bf16, NZ": {"b_format": "nz"},
    "W8A16, int8": {"b_dtype": "int8"},
    "W4A16, int4 in groups of 128": {"b_dtype": "int4", "group_size": 128},
    "W4A16, mxfp4": {"b_dtype": "mxfp4"},
    "W8A8, int8": {"dtype": "int8"},
    "W4A8, int4": {"dtype": "int8", "b_dtype": "int4"},
    "W8A8, mxfp8": {"dtype": "mxfp8"},
    "W4A8, mxfp4": {"dtype": "mxfp8", "b_dtype": "mxfp4"},
    "W4A4, mxfp4": {"dtype": "mxfp4"},
}


def column(chip, m):
    plain = solve(Matmul(m, N, K, trans_b=True), chip)
    for storage in WEIGHTS.values():
        try:
            result = solve(Matmul(m, N, K, trans_b=True, **storage), chip)
        except InputError:
            yield "not on this chip"
            continue
        figure = f"{plain.cycles / result.cycles:.2f}x" if storage else f"{result.latency_us:,.0f} µs"
        yield f"{figure}, {PIPES[result.bound]}"


def main(page=None):
    chips = [load_chip(family) for family in ("950", "910B")]
    heads = ["Weights", *(f"{chip.name} {phase}" for chip in chips for phase in PHASES)]
    rows = zip(WEIGHTS, *(column(chip, m) for chip in chips for m in PHASES.values()), strict=True)
    head, *body = (f"| {' | '.join(cells)} |\n" for cells in (heads, *rows))
    table = "".join([head, "|---" * len(heads) + "|\n", *body])
    print(table, end="")
    if page:
        text, found = re.subn(r"^\| Weights \|.*\n(\|.*\n)*", table, Path(page).read_text("utf-8"), flags=re.MULTILINE)
        if found != 1:
            return f"{page} must have one table that starts with '| Weights |'"
        Path(page).write_text(text, "utf-8")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
