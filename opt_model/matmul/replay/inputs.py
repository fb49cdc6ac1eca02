"""The numbers that a replay multiplies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from opt_model.dtypes import DTYPES
from opt_model.errors import InputError
from opt_model.matmul.problem import Grouped, Matmul

MAX_ELEMENTS = 2**23  # of A, B and C together

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Inputs:
    """Operands in their mathematical order, however the problem stores them. A grouped A has one batch."""

    a: Array  # [batch, M, K]
    b: Array  # [batch or expert, K, N]
    a_scales: Array | None = None  # [batch, M, groups along K]
    b_scales: Array | None = None  # [batch or expert, groups along K, N]
    bias: Array | None = None  # [1 or expert, N]


def scale_groups(problem: Matmul | Grouped) -> tuple[int, int]:
    """How many elements along K share a scale, in A and in B; 0 for an operand without scales."""
    return DTYPES[problem.dtype].scale_group, DTYPES[problem.b_dtype].scale_group or problem.group_size or 0


def input_shapes(problem: Matmul | Grouped) -> dict[str, tuple[int, ...]]:
    """The shape of each field of `Inputs` that the problem has."""
    n, k = problem.n, problem.k
    if isinstance(problem, Grouped):
        m, batch_a, batch_b, results, biases = sum(problem.rows), 1, len(problem.rows), 1, len(problem.rows)
    else:
        m, batch_a, batch_b, results, biases = problem.m, problem.batch_a, problem.batch_b, problem.batch, 1
    if (elements := batch_a * m * k + batch_b * k * n + results * m * n) > MAX_ELEMENTS:
        raise InputError(f"A, B and C have {elements:,} elements, over a replay's limit of {MAX_ELEMENTS:,}")
    shapes: dict[str, tuple[int, ...]] = {"a": (batch_a, m, k), "b": (batch_b, k, n)}
    group_a, group_b = scale_groups(problem)
    if group_a:
        shapes["a_scales"] = (batch_a, m, len(range(0, k, group_a)))
    if group_b:
        shapes["b_scales"] = (batch_b, len(range(0, k, group_b)), n)
    return shapes | {"bias": (biases, n)} if problem.bias else shapes


def random_inputs(problem: Matmul | Grouped, seed: int = 0) -> Inputs:
    """Values that every dtype holds exactly, and scales that are powers of two: no order of summing rounds."""
    random = np.random.default_rng(seed)
    values, scales = (-4.0, -3.0, -2.0, -1.0, 1.0, 2.0, 3.0, 4.0), (0.25, 0.5, 1.0, 2.0)
    shapes = input_shapes(problem)
    return Inputs(**{name: random.choice(scales if "scales" in name else values, shapes[name]) for name in shapes})
