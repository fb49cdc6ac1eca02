"""Checks the reader of profiler exports against counts that share no code with it.

python benchmarks/profile_counts.py kernel_details.csv ...

Calls are counted by a search of the raw lines. For the matmuls, the multiplications are counted without deciding any
transpose: the product of A's, B's and C's matrix sizes is (M * N * K) squared.
"""

import re
import sys
from collections import Counter
from math import isqrt, prod
from pathlib import Path

from opt_model import InputError
from opt_model.workloads.reading import read_workload


def raw_counts(path):
    """Matmul calls by their multiplications, and the number of attention calls."""
    matmuls, attention = Counter(), 0
    for line in Path(path).read_text().splitlines():
        attention += ",FlashAttentionScore," in line
        if re.search(r",(Batch)?MatMul(V\d)?,", line):
            inputs, output = re.findall(r'"""([\d,;]+)"""', line)
            shapes = [[int(size) for size in shape.split(",")] for shape in (*inputs.split(";")[:2], output)]
            axes = 4 if "FRACTAL_NZ" in line else 2
            matmuls[prod(shapes[2][:-axes]) * isqrt(prod(prod(shape[-axes:]) for shape in shapes))] += 1
    return matmuls, attention


def main(paths):
    for path in paths:
        try:
            workload = read_workload(path)
        except InputError as error:
            print(f"{Path(path).name}: refused: {str(error)[:60]}")
            continue
        matmuls, attention = Counter(), 0
        for entry in workload.entries:
            if (problem := entry.problem).operator == "matmul":
                matmuls[problem.batch * problem.m * problem.n * problem.k] += entry.count
            attention += entry.count * (problem.operator == "attention")
        raw_matmuls, raw_attention = raw_counts(path)
        unread = (raw_matmuls - matmuls).total() + raw_attention - attention
        verdict = "agrees" if matmuls <= raw_matmuls and unread == len(workload.skipped) else "DIFFERS"
        counts = f"{matmuls.total()} matmul, {attention} attention, {len(workload.skipped)} skipped"
        print(f"{Path(path).name}: {counts}: {verdict}")


if __name__ == "__main__":
    main(sys.argv[1:])
