"""The CPU time of proved matmul solves and of their checks, imports excluded.

python benchmarks/matmul.py matmul_shapes.csv [SEED]
"""

import random
import resource
import sys
from dataclasses import replace
from time import process_time

import numpy as np

from opt_model import Grouped, Matmul, load_chip, solve
from opt_model.verifying import verify_text
from opt_model.workloads.reading import read_workload

CHIP = load_chip()
SAMPLE = 60
VARIANTS = {
    "int4 weights in groups of 128": {"b_dtype": "int4", "group_size": 128},
    "int8 weights": {"b_dtype": "int8"},
    "NZ weights": {"b_format": "nz"},
    "warm operands": {"warm": "a,b"},
}


def timed(call, *arguments):
    start = process_time()
    return call(*arguments), (process_time() - start) * 1000


def solve_ms(problem, chip=CHIP):
    result, ms = timed(solve, problem, chip)
    if result.status != "optimal" or result.latency_us < result.floor_us:
        sys.exit(f"{problem} is {result.status} at {result.latency_us} us, with a floor of {result.floor_us}")
    return ms


def verify_ms(problem):
    verdict, ms = timed(verify_text, solve(problem, CHIP).certificate())
    if not verdict:
        sys.exit(f"{problem}: {verdict.message}")
    return ms


def report(label, times, against=None):
    times = np.array(list(times))
    line = f"{label:<34} {len(times):>5}  median {np.median(times):6.1f}  p99 {np.percentile(times, 99):6.1f}"
    line += f"  most {times.max():6.1f} ms"
    if against is not None:
        line += f"  {times.sum() / against.sum():.2f}x in all, {np.median(times / against):.2f}x at the median"
    print(line, flush=True)
    return times


def main(path, seed=0):
    rng = random.Random(seed)
    solve(Matmul(1, 1, 1), CHIP)
    shapes = [entry.problem for entry in read_workload(path).entries]
    solves = report("the file's shapes", map(solve_ms, shapes))
    report("  verify, every fifth", map(verify_ms, shapes[::5]), solves[::5])

    layers = [
        Matmul(int(2 ** rng.uniform(0, 13)), 128 * rng.randint(8, 224), 128 * rng.randint(8, 128), trans_b=True)
        for _ in range(SAMPLE)
    ]
    plain = report("layers of language models", map(solve_ms, layers))
    report("  verify", map(verify_ms, layers), plain)
    larger = [replace(each, m=10 * each.m, n=10 * each.n, k=10 * each.k) for each in layers]
    report("  every dimension times ten", map(solve_ms, larger), plain)
    for label, change in VARIANTS.items():
        report(f"  {label}", (solve_ms(replace(each, **change)) for each in layers), plain)
    report("  on the 910B", (solve_ms(each, load_chip("910B")) for each in layers), plain)

    routings = [[int(rng.expovariate(1 / mean)) for _ in range(256)] for mean in (2, 8, 32, 128, 512, 2048)]
    report("256 uneven experts", (solve_ms(Grouped(4096, 7168, rows)) for rows in routings))
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
