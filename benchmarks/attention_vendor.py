"""Attention against the vendor's kernels on the 950: their shipped blocks, their rule, and our predicted gain.

python benchmarks/attention_vendor.py attention_shipped.csv attention_shapes.csv [EVERY_NTH_SHAPE]
"""

import csv
import sys
from collections import defaultdict
from dataclasses import astuple, replace

import numpy as np

from opt_model import Attention, load_chip, solve
from opt_model.baselines.vendor_attention import propose
from opt_model.workloads.reading import read_workload

CHIP = load_chip("950PR")
PERCENTILES = (0, 10, 25, 50, 75, 90, 99, 100)
LAYOUTS = {f"flash_attn/{name.upper()}": f"vendor-{name}" for name in ("nd", "dn", "dnu")}
LAYOUTS["flash_mla_with_kvcache"] = "vendor-mla"


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def shipped_blocks(path):
    rows, equal, admitted = [row for row in rows_of(path) if row["kernel"] in LAYOUTS], 0, 0
    for row in rows:
        layout, block = LAYOUTS[row["kernel"]], {"block_m": int(row["M"]), "block_n": int(row["N"])}
        problem = Attention(int(row["d_qk"]), v_dim=int(row["d_v"]), shared_kv=layout == "vendor-mla")
        theirs = solve(replace(problem, buffer_layout=layout), CHIP, fix=block)
        same = all(theirs.buffers[memory].used == int(row[f"{memory}_bytes"]) for memory in ("l0c", "l1", "ub"))
        equal += same and theirs.status == "optimal"
        admitted += solve(problem, CHIP, fix=block).status == "optimal"
    print(f"{len(rows)} shipped blocks: {equal} fit their layout with equal bytes, and auto admits {admitted}")
    return equal == admitted == len(rows)


def rule(path, entries):
    stated = {row["name"]: (row["vendor_template"], row["vendor_M"], row["vendor_N"]) for row in rows_of(path)}
    agreed = 0
    for entry in entries:
        proposal = propose(entry.problem, CHIP)
        ours = proposal.buffer_layout.removeprefix("vendor-").upper(), *map(str, proposal.pins.values())
        agreed += entry.count * all(stated[name] == ours for name in entry.names)
    print(f"{len(stated)} shapes: our statement of the vendor's rule gives the template and block of {agreed}")
    return agreed == len(stated)


def gains(entries):
    compared, groups = [], defaultdict(list)
    for entry in entries:
        proposal = propose(entry.problem, CHIP)
        theirs = solve(replace(entry.problem, buffer_layout=proposal.buffer_layout), CHIP, fix=proposal.pins)
        ours = solve(entry.problem, CHIP)
        compared.append((gain := theirs.cycles / ours.cycles, ours, theirs))
        mask = "window" if entry.problem.window else "causal" if entry.problem.causal else "no mask"
        for label in ("all", proposal.buffer_layout, mask):
            groups[label] += [gain] * entry.count
    print(f"{'vendor time / ours':<18} {'shapes':>6}", *(f"{f'p{p}':>6}" for p in PERCENTILES), "geomean")
    for label, values in sorted(groups.items()):
        figures = [*np.percentile(values, PERCENTILES), np.exp(np.mean(np.log(values)))]
        print(f"{label:<18} {len(values):>6}", *(f"{figure:6.3f}" for figure in figures))
    for gain, *results in sorted(compared, key=lambda row: -row[0])[:10]:
        print(f"\n{gain:.2f}x: {results[0].problem.describe()[0]}, floor {results[0].floor_us:.1f} us")
        for result in results:
            print(f"  {result.latency_us:9.1f} us, {result.bound}-bound:", *astuple(result.plan))
    return min(groups["all"]) >= 1


def main(shipped, shapes, every=1):
    entries = read_workload(shapes).entries
    return not all([shipped_blocks(shipped), rule(shapes, entries), gains(entries[:: int(every)])])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
