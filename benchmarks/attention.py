"""The CPU time of attention solves and regions, imports excluded.

python benchmarks/attention.py attention_shapes.csv [EVERY_NTH_SHAPE]
"""

import random
import resource
import sys
from collections import Counter
from dataclasses import replace
from time import process_time

import numpy as np

from opt_model import Attention, load_chip, solve
from opt_model.attention.problem import LAYOUTS
from opt_model.workloads.reading import read_workload

CHIP = load_chip("950PR")
SAMPLE = 40


def timed(work):
    start = process_time()
    return work(), (process_time() - start) * 1000


def solve_ms(problems, chip=CHIP):
    results, times = zip(*(timed(lambda each=each: solve(each, chip)) for each in problems), strict=True)
    statuses.update(result.status for result in results)
    statuses.update("below its floor" for result in results if result.plan and result.latency_us < result.floor_us)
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
    report("distinct shapes of the file", solve_ms(problems))

    even = [each for each in problems if isinstance(each.seq_kv, int) and isinstance(each.seq_q, int)]
    sample = rng.sample([each for each in even if each.seq_kv <= 131072], min(SAMPLE, len(even) // 2))
    report("a sample of them", plain := solve_ms(sample))
    report("  every dimension ten times larger", solve_ms(map(enlarged, sample)), plain)
    for change in ({"kv_dtype": "int8"}, {"page_size": 128}, {"page_size": "auto"}):
        report(f"  with {change}", solve_ms(replace(each, **change) for each in sample), plain)
    report("  on the 910B", solve_ms(sample, load_chip("910B")), plain)

    for count in (16, 256, 4096):
        batches = [[rng.randint(1, 32768) for _ in range(count)] for _ in range(3)]
        for kind, queries in (("decode", 1), ("prefill", None)):
            ragged = [Attention(128, kv_heads=8, seq_q=queries, seq_kv=keys, causal=True) for keys in batches]
            report(f"ragged {kind} of {count} sequences", solve_ms(ragged))

    regions = [Attention(dim, buffer_layout=name) for name in LAYOUTS for dim in (64, 80, 128, 256, 320, 512)]
    report("regions", np.array([timed(lambda each=each: each.region(CHIP).to_dict())[1] for each in regions]))
    print(dict(statuses), f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")
    return set(statuses) != {"optimal"}


statuses = Counter()

if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
