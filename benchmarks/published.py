"""How often the published procedures give no plan or an illegal one, and how much slower the rest are predicted to be.

usage: python benchmarks/published.py MATMUL_SHAPES.csv
"""

import sys
from collections import Counter
from statistics import median, quantiles

from opt_model import Matmul, load_chip, solve
from opt_model.baselines.published_matmul import choose, propose
from opt_model.workloads.reading import read_workload


def main(path: str) -> None:
    chip = load_chip()
    outcomes: Counter[str] = Counter()
    ratios: dict[str, list[float]] = {}
    for entry in read_workload(path).entries:
        problem, rows = entry.problem, len(entry.rows)
        assert isinstance(problem, Matmul)
        chosen, pins = choose(problem, chip), propose(problem, chip).pins
        if chosen is None or chosen.dropped:
            outcomes["no plan" if chosen is None else "illegal: leaves out part of the result"] += rows
        elif (theirs := solve(problem, chip, fix=pins)).cycles is None:
            overflows = any(each.over_bytes for each in theirs.conflict)
            outcomes["illegal: " + ("overflows a buffer" if overflows else theirs.conflict[0].name)] += rows
        else:
            ratio = theirs.cycles / (solve(problem, chip).cycles or 1)
            for group in ("legal", f"legal: {chosen.branch}"):
                outcomes[group] += rows
                ratios.setdefault(group, []).extend([ratio] * rows)
    total = sum(count for outcome, count in outcomes.items() if not outcome.startswith("legal:"))
    print(f"{total} shapes on {chip.name}; predicted time over that of our optimum")
    print(f"{'':40} shapes  share  median    p90  worst")
    for outcome, count in sorted(outcomes.items()):
        found = ratios.get(outcome, [])
        spread = f"{median(found):7.2f}{quantiles(found, n=10)[-1]:7.2f}{max(found):7.2f}" if found[1:] else ""
        print(f"{outcome:40} {count:6} {count / total:6.1%} {spread}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
