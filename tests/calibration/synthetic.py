"""Times of a chip whose constants are known."""

import math
import random

from opt_model import Matmul, load_chip, solve
from opt_model.hardware.catalogue import unfitted

HEADER = "m,n,k,dtype,duration_us"


def start_chip():
    """Few cores keep each proof short."""
    return unfitted(load_chip("950PR_950z"))


def timed_shapes(chip, count, noise, seed=0):
    """Tiny calls, calls that stream their weights, and calls that keep the Cube busy, in turn."""
    rng = random.Random(seed)
    for i in range(count):
        m, n, k = [(16, 64, 64), (16, 512, 256), (512, 256, 512)][i % 3]
        problem = Matmul(m, n * rng.randint(1, 8), k * rng.randint(1, 8))
        yield problem, solve(problem, chip).latency_us * math.exp(rng.gauss(0, noise))


def lines(timed):
    return [f"{problem.m},{problem.n},{problem.k},{problem.dtype},{time:.4f}" for problem, time in timed]


def write(path, rows, header=HEADER):
    path.write_text("\n".join([header, *rows]) + "\n")
    return path
