"""Each derived threshold, found again in the integer model: real solves on either side of it.

An experiment pins a plan so that one quantity varies. Buffers are enlarged, since several thresholds lie beyond them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from math import ceil, inf
from typing import Any, NamedTuple

from derivations.auditing import audit
from derivations.model import at_nominal_rates
from opt_model.attention.plan import MAX_BLOCK
from opt_model.attention.problem import Attention
from opt_model.errors import InputError
from opt_model.hardware import Chip
from opt_model.hardware.costs import FRACTAL
from opt_model.matmul.problem import Matmul
from opt_model.result import Result
from opt_model.solving import solve

_ROOMY: dict[str, Any] = dict.fromkeys(("l0c_bytes", "l1_bytes", "ub_bytes"), 1 << 26) | {"l2_bytes": 1 << 40}
_ONE_CORE = {"l0_buffers": 1, "l1_buffers": 2, "l0c_buffers": 2, "output": "direct", "fold": "none", "resident": "none"}


@dataclass(frozen=True)
class Side:
    """The first value at which the Cube takes as long as its rival, and the slowest pipeline before and from there."""

    value: float
    slowest_before: str | None  # None if the Cube leads from the smallest value
    slowest_from: str | None


@dataclass(frozen=True)
class Crossing:
    id: str
    quantity: str
    rival: str
    derived: float
    nominal: Side | None  # at nominal rates, where only ceilings and padding move it; None if it is never reached
    fitted: Side | None  # with the profile's start-up costs and efficiencies


class _Experiment(NamedTuple):
    quantity: str
    rival: str
    run: Callable[[Chip, int], Result]  # at step 1, 2, ...
    value: Callable[[int], float]  # of the quantity at a step
    steps: int
    margin: int = 1  # how many times the rival's time the Cube must take


def _tiles(chip: Chip, side: int, k: int, warm: str) -> Result:
    """One square tile for each core, with inputs of its own."""
    problem = Matmul(side, side, k, batch_a=chip.cores, batch_b=chip.cores, trans_b=True, warm=warm)
    base_k = max(FRACTAL, min(k, 64))
    pins = {"branch": "asw", "base_m": side, "base_n": side, "base_k": base_k, "l1_k": max(base_k, min(k, 256))}
    chip = replace(chip, l0a_bytes=1 << 20, l0b_bytes=1 << 20)
    return solve(problem, chip, fix=_ONE_CORE | pins | {"cores_used": chip.cores, "tail": "none"})


def _from_l2(chip: Chip, step: int) -> Result:
    return _tiles(chip, FRACTAL * step, 4096, "a,b")


def _from_hbm(chip: Chip, step: int) -> Result:
    return _tiles(chip, FRACTAL * step, 4096, "")


def _short_k(chip: Chip, step: int) -> Result:
    return _tiles(replace(chip, l2_write_rate=chip.ddr_rate), 1024, FRACTAL * step, "a,b")  # the note writes to HBM


def _split_k(chip: Chip, step: int) -> Result:
    pins = {"branch": "stream_k", "base_m": 256, "base_n": 256, "base_k": 64, "l1_k": 256, "split_k": chip.cores}
    chip = replace(chip, l2_rate=chip.ddr_rate)  # the note adds its partial sums in HBM
    return solve(Matmul(256, 256, 4 * step * chip.cores**2), chip, fix=_ONE_CORE | pins)


def _blocks(chip: Chip, m: int, n: int, row_blocks: int) -> Result:
    """K and V miss L2 for one of a head's row blocks, and hit for the others."""
    problem = Attention(256, heads=chip.cores, seq_q=m * row_blocks, seq_kv=256 * n)
    return solve(problem, chip, fix={"block_m": m, "block_n": n, "split_kv": 1, "v_split": 1})


_BLOCK_STEPS = MAX_BLOCK // FRACTAL
_EXPERIMENTS = {
    "tail.mte2_tile_threshold": _Experiment("sM*sN/(sM+sN), from L2", "mte2", _from_l2, lambda i: 8 * i, 256),
    "tail.fix_k_threshold": _Experiment("K", "fixpipe", _short_k, lambda i: 16 * i, 512),
    "tail.gm_tile_threshold": _Experiment("sM*sN/(sM+sN), from HBM", "mte2", _from_hbm, lambda i: 8 * i, 256),
    "tail.flip_187": _Experiment("side of a square tile", "mte2", _from_l2, lambda i: 16 * i, 256),
    "bmm.ridge_270": _Experiment("FLOP/B", "mte2", _from_hbm, lambda i: 8 * i, 256),
    "bmm.streamk.const_1690": _Experiment("K/grid_K**2", "reduce", _split_k, lambda i: 4 * i, 4096, margin=10),
    "attn.m_min_l2": _Experiment(
        "M, from L2", "mte2", lambda chip, i: _blocks(chip, 16 * i, 256, 512), lambda i: 16 * i, _BLOCK_STEPS
    ),
    "attn.m_min_hbm": _Experiment(
        "M, from HBM", "mte2", lambda chip, i: _blocks(chip, 16 * i, 256, 1), lambda i: 16 * i, _BLOCK_STEPS
    ),
    "attn.hit_m128": _Experiment(
        "% of hits at M = 128", "mte2", lambda chip, i: _blocks(chip, 128, 256, i), lambda i: 100 - 100 / i, 512
    ),
    "attn.n_min": _Experiment(
        "N", "fixpipe", lambda chip, i: _blocks(chip, 256, 16 * i, 512), lambda i: 16 * i, _BLOCK_STEPS
    ),
}


def crossings(chip: Chip, ids: Iterable[str] = ()) -> list[Crossing]:
    """The thresholds that `chip` has, among the claims that `ids` chooses."""
    wanted = list(ids)
    thresholds = [finding for finding in audit(wanted or _EXPERIMENTS, chip) if finding.id in _EXPERIMENTS]
    if not thresholds:
        raise InputError(f"there is no cross-check for {', '.join(wanted)}; choose from {', '.join(_EXPERIMENTS)}")
    roomy = replace(chip, **_ROOMY)
    found = []
    for finding in thresholds:
        experiment, derived = _EXPERIMENTS[finding.id], finding.on_chip
        if isinstance(derived, int | float) and 0 < derived < inf:
            sides = (_crossing(experiment, each, derived) for each in (at_nominal_rates(roomy), roomy))
            found.append(Crossing(finding.id, experiment.quantity, experiment.rival, derived, *sides))
    return found


def _crossing(experiment: _Experiment, chip: Chip, derived: float) -> Side | None:
    @cache
    def at(step: int) -> Result:
        return experiment.run(chip, step)

    def cube_leads(step: int) -> bool:
        pipes = at(step).pipes
        return bool(pipes) and pipes["cube"] >= experiment.margin * pipes[experiment.rival]

    # Stride away from the derived value until the crossing is enclosed, and then halve.
    high = next((i for i in range(1, experiment.steps) if experiment.value(i) >= derived), experiment.steps)
    low, stride = high - 1, 1
    while not cube_leads(high):
        if high == experiment.steps:
            return None
        low, high, stride = high, min(experiment.steps, high + stride), 2 * stride
    while low and cube_leads(low):
        low, high, stride = max(0, low - stride), low, 2 * stride
    while high - low > 1:
        middle = ceil((low + high) / 2)
        low, high = (low, middle) if cube_leads(middle) else (middle, high)
    return Side(experiment.value(high), at(low).bound if low else None, at(high).bound)
