"""The proof under stress: random problems over all chips, dtypes and pins.

python benchmarks/stress.py [COUNT] [FIRST_SEED]

Counts how often CP-SAT's answer and the proof disagree, verifies each certificate, and lists the slowest cases.
Each case follows from its seed alone, so `1 SEED` repeats one. The exit status is 1 if any case has a fault.
"""

import random
import sys
from collections import Counter
from dataclasses import MISSING, fields
from time import monotonic, process_time
from typing import Literal, NamedTuple, get_args, get_origin

import numpy as np

from opt_model import Attention, Grouped, InputError, Matmul, load_chip
from opt_model.attention.problem import LAYOUTS
from opt_model.dtypes import INPUT_DTYPES, WEIGHT_DTYPES
from opt_model.hardware.catalogue import chip_names, limited
from opt_model.proof.certificate import certificate_json
from opt_model.solver import optimise
from opt_model.verifying import verify_text

SECONDS_PER_CASE = 10
SIDES = (16, 32, 48, 64, 96, 128, 128, 192, 256, 256, 512)
PIN_VALUES = dict.fromkeys(("base_m", "base_n", "tail_m", "tail_n", "base_k", "block_m", "block_n"), SIDES)
PIN_VALUES |= {"l1_k": (64, 128, 256, 384, 512, 1024), "cores_used": (1, 4, 7, 16, 20, 24), "buffer_layout": LAYOUTS}
PIN_VALUES |= {"page_size": (16, 128)} | dict.fromkeys(("split_k", "split_kv", "band", "batch_l1"), (1, 2, 3, 4, 8))


class Trial(NamedTuple):
    seed: int
    operator: str
    answer: str
    faults: list[str]
    cpsat_complete: bool
    seconds: float
    call: str


def size(rng, most):
    """Even on a log scale. Two in three are rounded as the sizes of real models are."""
    value, multiple = int(most ** rng.random()), rng.choice((1, 16, 128))
    return value + -value % multiple


def draw_product(rng):
    storage = {name: rng.random() < 0.3 for name in ("trans_a", "trans_b", "bias")} | {
        "dtype": rng.choice(("bf16", "fp16", *INPUT_DTYPES)),
        "b_dtype": rng.choice(WEIGHT_DTYPES) if rng.random() < 0.5 else "",
        "out_dtype": rng.choice(("", "", "", "fp32", "int8", "int32")),
        "group_size": rng.choice((None, None, None, 32, 128)),
        "b_format": rng.choice(("nd", "nd", "nz")),
        "warm": rng.choice(("", "", "", "a", "b", "a,b")),
    }
    if rng.random() < 0.15:
        most = size(rng, 4096)
        rows = [size(rng, most) * (rng.random() < 0.8) for _ in range(int(256 ** rng.random()))]
        return Grouped(size(rng, 16384), size(rng, 16384), rows, **storage)
    batch = 1 if rng.random() < 0.55 else 1 + size(rng, 2048)
    batch_a, batch_b = rng.choice(((batch, batch), (batch, batch), (batch, 1), (1, batch)))
    m, n, k = (size(rng, 65536 if batch == 1 else 4096) for _ in "mnk")
    return Matmul(m, n, k, batch_a=batch_a, batch_b=batch_b, **storage)


def draw_attention(rng):
    head_dim, v_dim = rng.choice([(d, d) for d in (40, 64, 80, 128, 128, 256, 512)] + [(192, 128), (576, 512)])
    kv_heads, batch, decoding = rng.choice((1, 2, 8, 32)), int(64 ** rng.random()), rng.random() < 0.4
    keys = [size(rng, 32768) for _ in range(batch)] if rng.random() < 0.25 else size(rng, 131072)
    return Attention(
        head_dim,
        v_dim=v_dim,
        batch=batch,
        heads=kv_heads * rng.choice((1, 4, 7, 16)),
        kv_heads=kv_heads,
        seq_q=rng.choice((1, 1, 4)) if decoding else rng.choice((keys, size(rng, 8192))),
        seq_kv=keys,
        causal=rng.random() < 0.5,
        window=(size(rng, 4096), 0) if rng.random() < 0.15 else None,
        shared_kv=head_dim == 576,
        dtype=rng.choice(("bf16",) * 8 + INPUT_DTYPES),
        kv_dtype=rng.choice(WEIGHT_DTYPES) if rng.random() < 0.3 else "",
        page_size=rng.choice((None, None, None, 16, 128, "auto")),
        buffer_layout=rng.choice(("auto",) * 5 + LAYOUTS),
    )


def draw_pins(rng, problem):
    pins = {}
    for field in rng.sample(fields(problem.plan_type), rng.choice((0, 0, 0, 1, 1, 2, 3))):
        labels = get_args(field.type) if get_origin(field.type) is Literal else ()
        pins[field.name] = rng.choice(labels or PIN_VALUES.get(field.name, (1, 2)))
    return problem.checked_pins(pins)


def draw(seed):
    """A problem, a chip and pins. What the constructors or the chip refuse is drawn again."""
    rng = random.Random(seed)
    operator = draw_attention if rng.random() < 0.25 else draw_product
    while True:
        chip = load_chip(rng.choice(chip_names()))
        chip = limited(chip, rng.randint(1, chip.cores)) if rng.random() < 0.15 else chip
        try:
            problem = operator(rng)
            problem.models(chip, pins := draw_pins(rng, problem))
        except InputError:
            continue
        return problem, chip, pins


def trial(seed):
    problem, chip, pins = draw(seed)
    started = process_time()
    outcome = optimise(problem.models(chip, pins), monotonic() + SECONDS_PER_CASE)
    seconds = process_time() - started
    faults = []
    if not outcome.closed:
        answer = "not closed"
    else:
        answer = "infeasible" if outcome.point is None else "optimal"
        if outcome.cpsat_complete and outcome.cpsat_cost != outcome.cost:
            faults.append(f"CP-SAT and the proof disagree: {outcome.cpsat_cost} against {outcome.cost}")
        verdict = verify_text(certificate_json(outcome.proof, problem, chip, pins, None))
        if not verdict or verdict.cycles != outcome.cost:
            faults.append(f"the certificate fails: {verdict.message}")
    if outcome.cost is not None and outcome.cost < problem.floor_cycles(chip):
        faults.append(f"below the floor: {outcome.cost} against {problem.floor_cycles(chip)}")
    return Trial(seed, problem.operator, answer, faults, outcome.cpsat_complete, seconds, call(problem, chip, pins))


def call(problem, chip, pins):
    given = [f for f in fields(problem) if f.default is MISSING or getattr(problem, f.name) not in (f.default, None)]
    arguments = ", ".join(f"{field.name}={getattr(problem, field.name)!r:.60}" for field in given)
    return f"{type(problem).__name__}({arguments}) on {chip.name} with {chip.cores} cores, fix={pins}"


def main(count=10_000, first_seed=0):
    trials = [trial(seed) for seed in range(int(first_seed), int(first_seed) + int(count))]
    print(f"{'':<10} {'cases':>6} {'optimal':>8} {'infeasible':>11} {'not closed':>11}   median, p99, worst CPU ms")
    for operator in sorted({each.operator for each in trials}):
        own = [each for each in trials if each.operator == operator]
        answers, times = Counter(each.answer for each in own), [1000 * each.seconds for each in own]
        counts = f"{len(own):>6} {answers['optimal']:>8} {answers['infeasible']:>11} {answers['not closed']:>11}"
        print(f"{operator:<10} {counts}  ", ", ".join(f"{ms:.0f}" for ms in np.percentile(times, (50, 99, 100))))
    faults = Counter(fault.split(":")[0] for each in trials for fault in each.faults)
    print(f"\nCP-SAT claimed a complete search on {sum(each.cpsat_complete for each in trials)} of {len(trials)}")
    for fault in ("CP-SAT and the proof disagree", "the certificate fails", "below the floor"):
        print(f"{fault}: {faults[fault]}")
    for each in trials:
        for fault in each.faults:
            print(f"  seed {each.seed}: {fault}\n    {each.call}")
    print("\nslowest:")
    for each in sorted(trials, key=lambda each: -each.seconds)[:15]:
        print(f"  seed {each.seed}: {each.seconds:.2f} s, {each.answer}, {each.call}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
