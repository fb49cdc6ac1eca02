"""Seeded small problems, shrunken chips and legal plans, on which nothing depends on a fitted constant."""

import random
from dataclasses import asdict

import numpy as np

from opt_model import Grouped, InputError, Matmul, load_chip, solve
from opt_model.algebra import evaluate
from opt_model.dtypes import DTYPES
from opt_model.hardware import PARAMETERS

ROOMY = {"l0a_bytes": 1 << 16, "l0b_bytes": 1 << 16, "l0c_bytes": 1 << 18, "l1_bytes": 1 << 19, "ub_bytes": 1 << 18}
PAIRS = {
    "910B": [(name, name) for name in ("fp16", "bf16", "fp32", "hf32", "int8")]
    + [("bf16", "int8"), ("fp16", "int4"), ("int8", "int4")]
}
PAIRS["950"] = PAIRS["910B"] + [(name, name) for name in ("fp8", "mxfp8", "mxfp4")]
PAIRS["950"] += [("bf16", "fp8"), ("bf16", "mxfp4"), ("fp8", "mxfp4"), ("mxfp8", "mxfp4")]

# What a case is built to show: pins, and the (batch_a, batch_b) that they need.
KINDS = {
    "asw": ({"branch": "asw", "fold": "none", "tail": "none", "resident": "none"}, [(1, 1), (2, 2), (1, 3), (2, 1)]),
    "split": ({"branch": "asw", "tail": "split"}, [(1, 1), (1, 1), (2, 2), (3, 1)]),
    "retile": ({"branch": "asw", "tail": "retile"}, [(1, 1), (1, 1), (3, 3), (1, 2)]),
    "resident_a": ({"resident": "a"}, [(1, 1), (1, 3)]),
    "resident_b": ({"resident": "b"}, [(1, 1), (3, 1)]),
    "fold_m": ({"fold": "m"}, [(2, 1), (3, 1)]),
    "fold_n": ({"fold": "n"}, [(1, 2), (1, 3)]),
    "stream_k": ({"branch": "stream_k"}, [(1, 1), (1, 1), (2, 2), (1, 2)]),
    "iter_batch": ({"branch": "iter_batch"}, [(7, 7), (4, 4), (1, 6), (9, 1)]),
    "merge_batch": ({"branch": "merge_batch"}, [(7, 7), (12, 12)]),
    "grouped": ({}, []),
    "free": ({}, [(1, 1), (1, 1), (6, 6), (1, 3), (3, 1)]),
}


def own_chip(family="950", **changes):
    """Four cores with real buffers. Each constant that calibration may move is at the middle of its range."""
    middle = {name: sum(p.plausible) / 2 for name, p in PARAMETERS.items() if p.plausible}
    plain = {"cores": 4, "l2_bytes": 1 << 24, "l2_usable": 1, "bias_table_bytes": 4096, "line_bytes": 32}
    return load_chip(family).with_parameters(middle | ROOMY | plain | changes)


def shrunken_chip(rng):
    """Buffers that small problems fill, and constants from anywhere in their plausible ranges."""
    apart = random.Random(rng.getrandbits(32))  # so that a new constant changes no problem that is drawn later
    constants = {name: apart.uniform(*p.plausible) for name, p in PARAMETERS.items() if p.plausible}
    constants |= {name: rng.choice((0, 30)) for name in ("tail_cycles", "barrier_cycles") if rng.random() < 0.7}
    sizes = {
        "cores": (2, 3, 4, 5, 6),
        "l0a_bytes": (2048, 4096, 8192),
        "l0b_bytes": (2048, 4096, 8192),
        "l0c_bytes": (4096, 8192, 16384),
        "l1_bytes": (8192, 16384, 49152),
        "ub_bytes": (3072, 6144, 16384),
        "bias_table_bytes": (256, 512),
        "l2_bytes": (4096, 16384, 1 << 20),
        "line_bytes": (32, 128),
    }
    return own_chip(rng.choice(("950", "950", "910B")), **constants | {k: rng.choice(v) for k, v in sizes.items()})


def small_problem(rng, family, kind="free", longest=100, **given):
    dtype, b_dtype = rng.choice(PAIRS[family])
    dtype, b_dtype = given.get("dtype", dtype), given.get("b_dtype", given.get("dtype", b_dtype))
    weights, batched = DTYPES[b_dtype], kind.endswith("_batch")
    storage = {name: rng.random() < 0.35 for name in ("trans_a", "trans_b", "bias")} | {
        "dtype": dtype,
        "b_dtype": b_dtype,
        "out_dtype": rng.choice(("", "", "fp32", "int32" if dtype == "int8" else "fp16")),
        "group_size": rng.choice((None, 32, 64, 96)) if weights.bits <= 8 and not weights.scale_group else None,
        "b_format": "nz" if rng.random() < 0.2 else "nd",
        "warm": rng.choice(("", "", "a", "b", "a,b")),
    }
    storage |= given

    def side(most, multiple=2 if weights.bits == 4 else 1):
        multiple = max(multiple, rng.choice((1, 1, 16)))
        return multiple * rng.randint(1, max(1, most // multiple))

    most = longest // 3 if batched else longest
    m, n, k = side(most), side(most), side(longest * 2 if weights.scale_group else longest)
    if storage["b_format"] == "nz":
        n_multiple, k_multiple = (16, weights.k0) if storage["trans_b"] else (weights.k0, 16)
        n, k = n + -n % n_multiple, k + -k % k_multiple
    if kind == "grouped":
        rows = [m, *(side(most) * (rng.random() < 0.75) for _ in range(rng.randint(1, 4)))]
        return Grouped(n, k, rng.sample(rows, len(rows)), **storage)
    batch_a, batch_b = rng.choice(KINDS[kind][1])
    return Matmul(m, n, k, batch_a=batch_a, batch_b=batch_b, **storage)


def legal_case(kind, seed, longest=100, **given):
    """A problem, a chip, and a plan drawn evenly from the legal ones of that kind: most are far from the best."""
    rng = random.Random(f"{kind} {seed} {given}")
    for _ in range(500):
        chip = shrunken_chip(rng)
        try:
            problem = small_problem(rng, chip.family, kind, longest, **given)
            model = rng.choice(problem.models(chip, KINDS[kind][0]))
        except InputError:  # a dtype that this family lacks
            continue
        draws = np.random.default_rng(rng.getrandbits(32))
        points = {v.leaf.name: draws.integers(*v.leaf.span, 3000, endpoint=True) for v in model.variables}
        legal = np.ones(3000, bool)
        for holds in evaluate([constraint.holds for constraint in model.constraints], points):
            legal &= holds == 1
        if legal.any():
            return problem, chip, model.plan_at({name: int(each[legal][0]) for name, each in points.items()})
    raise AssertionError(f"no legal plan of kind {kind} was found")


def evaluated(problem, chip, plan):
    """The result of a legal plan that is given in full."""
    result = solve(problem, chip, fix=plan if isinstance(plan, dict) else asdict(plan))
    assert result.status == "optimal", (problem, plan, result.conflict)
    return result
