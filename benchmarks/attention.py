"""The CPU time of attention solves and regions, imports excluded.

python benchmarks/attention.py attention_shapes.csv [EVERY_NTH_SHAPE]
"""

import random
import resource
import sys
from collections import Counter
from dataclasses import replace
from itertools import compress
from time import process_time

import numpy as np

from opt_model import Attention, load_chip, solve
from opt_model.attention.problem import LAYOUTS
from opt_model.workloads.reading import read_workload

CHIP = load_chip("950PR")
statuses = Counter()


def timed(work):
    start = process_time()
    return work(), (process_time() - start) * 1000


def solve_ms(problems, chip=CHIP):
    times = []
    for problem in problems:
        result, ms = timed(lambda problem=problem: solve(problem, chip))
        statuses["below its floor" if result.plan and result.latency_us < result.floor_us else result.status] += 1
        times.append(ms)
    return np.array(times)


def report(label, times, against=None):
    line = f"{label:<38} {len(times):>4}  median {np.median(times):7.1f}  p99 {np.percentile(times, 99):7.1f}"
    ratio = "" if against is None else f"  {times.sum() / against.sum():.2f}x the plain solves"
    print(f"{line}  most {times.max():7.1f} ms{ratio}")


def enlarged(problem):
    sizes = ("head_dim", "v_dim", "batch", "heads", "kv_heads", "seq_q", "seq_kv")
    return replace(problem, **{name: 10 * getattr(problem, name) for name in sizes})


def main(path, every=1):
    rng = random.Random(0)
    solve(Attention(64), CHIP)
    problems = [entry.problem for entry in read_workload(path).entries[:: int(every)]]
    report("distinct shapes of the file", plain := solve_ms(problems))
    for change in ({"kv_dtype": "int8"}, {"page_size": 128}, {"page_size": "auto"}):
        report(f"  with {change}", solve_ms(replace(each, **change) for each in problems), plain)
    report("  on the 910B", solve_ms(problems, load_chip("910B")), plain)
    even = np.array([isinstance(each.seq_kv, int) for each in problems])
    report("  every dimension ten times larger", solve_ms(map(enlarged, compress(problems, even))), plain[even])

    for count in (16, 256, 4096):
        batches = [[rng.randint(1, 32768) for _ in range(count)] for _ in range(3)]
        for kind, queries in (("decode", 1), ("prefill", None)):
            ragged = [Attention(128, kv_heads=8, seq_q=queries, seq_kv=keys, causal=True) for keys in batches]
            report(f"ragged {kind} of {count} sequences", solve_ms(ragged))

    regions = [Attention(dim, buffer_layout=name) for name in LAYOUTS for dim in (64, 80, 128, 256, 320, 512)]
    report("regions", np.array([timed(lambda each=each: each.region(CHIP).to_dict())[1] for each in regions]))
    print(dict(statuses), f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")
    return set(statuses) != {"optimal"}


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
