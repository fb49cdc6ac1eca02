"""The predicted gain of our plan over the vendor's, on the 950.

python benchmarks/vendor_gain.py matmul_shapes.csv [EVERY_NTH_SHAPE]
"""

import sys
from collections import Counter, defaultdict
from dataclasses import asdict

import numpy as np

from opt_model import load_chip, solve
from opt_model.baselines.vendor_matmul import propose
from opt_model.workloads.reading import read_workload

PERCENTILES = (0, 10, 25, 50, 75, 90, 99, 100)


def brief(result):
    plan = " ".join(str(value) for value in asdict(result.plan).values())
    return f"{result.latency_us:9.1f} us, {result.bound}-bound: {plan}"


def main(path, every=1):
    chip = load_chip("950PR")
    compared, without = [], Counter()
    for entry in read_workload(path).entries[:: int(every)]:
        proposal = propose(entry.problem, chip)
        if proposal.pins is None:
            without[proposal.note] += 1
        elif (theirs := solve(entry.problem, chip, fix=proposal.pins)).plan is None:
            without["illegal"] += 1
            print("illegal:", entry.problem.describe()[-1], proposal, [v.message for v in theirs.conflict])
        else:
            ours = solve(entry.problem, chip)
            compared.append((theirs.cycles / ours.cycles, proposal.note, ours, theirs))

    gains = defaultdict(list)
    for gain, strategy, ours, _ in compared:
        for label in ("all", "under 10 us" if ours.latency_us < 10 else "from 10 us", strategy):
            gains[label].append(gain)
    print(f"{'vendor time / ours':<22} {'shapes':>6}", *(f"{f'p{p}':>6}" for p in PERCENTILES), "geomean")
    for label, values in sorted(gains.items()):
        figures = [*np.percentile(values, PERCENTILES), np.exp(np.mean(np.log(values)))]
        print(f"{label:<22} {len(values):>6}", *(f"{figure:6.2f}" for figure in figures))
    for reason, count in without.items():
        print(f"{count} shapes without a vendor plan: {reason}")
    for gain, strategy, ours, theirs in sorted(compared, key=lambda row: -row[0])[:10]:
        print(f"\n{gain:.2f}x over {strategy}: {ours.problem.describe()[-1]}, floor {ours.floor_us:.1f} us")
        print(f"  ours   {brief(ours)}\n  vendor {brief(theirs)}")
    return min(gains["all"]) < 1 or without["illegal"] > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
