"""The model's rule for L2 misses against the replay's LRU cache.

python benchmarks/l2.py [COUNT]

Small bf16 problems on four cores, with a random tile and band, and an L2 of 10% to 110% of the inputs.
"""

import random
import sys
from collections import defaultdict

import numpy as np

from opt_model import Grouped, Matmul, load_chip, solve
from opt_model.matmul.replay import replay

L2_SHARES = (0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.1)


def draw(rng):
    m, n, k = (16 * rng.randint(2, most) for most in (14, 14, 8))
    warm = rng.choice(("", "", "", "a", "b", "a,b"))
    if rng.random() < 0.2:
        return Grouped(n, k, [rng.randint(1, 100) for _ in range(4)], warm=warm)
    batch_a, batch_b = rng.choice(((1, 1), (1, 1), (1, 1), (2, 2), (1, 3), (3, 1)))
    return Matmul(m, n, k, batch_a=batch_a, batch_b=batch_b, warm=warm)


def main(count=600):
    rng, ratios = random.Random(0), defaultdict(list)
    for _ in range(int(count)):
        problem, share = draw(rng), rng.choice(L2_SHARES)
        chip = load_chip(cores=4, l2_bytes=int(share * problem.gemm().input_bytes), l2_usable=1, line_bytes=32)
        pins = {"branch": "asw", "fold": "none", "tail": "none", "resident": "none", "base_k": 32, "l1_k": 32}
        pins |= {"base_m": rng.choice((16, 32)), "base_n": rng.choice((16, 32)), "band": rng.choice((1, 2, 4, 8))}
        result = solve(problem, chip, fix=pins | {"cores_used": 4})
        if result.plan is None:  # fewer tiles than cores
            continue
        counted = replay(problem, chip, result.plan).counts["hbm_read_bytes"]
        charged = result.counts["hbm_read_bytes"]
        case = "all inputs fit" if share > 1 else "some are warm" if problem.warm else "cold"
        ratios[case].append(1 if counted == charged else counted / max(1, charged))
    print(f"{'LRU misses / model':<20} {'cases':>6} {'equal':>6}", *(f"{f'p{p}':>6}" for p in (0, 10, 50, 90, 100)))
    for case, values in sorted(ratios.items()):
        figures = (f"{figure:6.2f}" for figure in np.percentile(values, (0, 10, 50, 90, 100)))
        print(f"{case:<20} {len(values):>6} {values.count(1):>6}", *figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
