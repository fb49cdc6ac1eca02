"""Predicted times as a function of the constants. Solving is slow, so plans that were once optimal are kept."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opt_model.algebra import Graph, Term
from opt_model.calibration.tape import Floats, Tape
from opt_model.hardware import PARAMETERS, Chip
from opt_model.problem import Problem
from opt_model.proof.prover import Prover
from opt_model.workloads.runner import Runner

CONSTANTS = tuple(name for name, parameter in PARAMETERS.items() if parameter.is_fitted)
_PLANS_PER_TAPE = 400  # keeps a tape's values in the processor's cache


@dataclass(frozen=True)
class Case:
    """One solve. Repeated measurements share it."""

    problem: Problem
    chip: Chip
    pins: tuple[tuple[str, int | str], ...]


class _Plan(NamedTuple):
    case: int
    branch: str
    fields: tuple[tuple[str, int | str], ...]


class Predictor:
    def __init__(self, cases: Sequence[Case], runner: Runner) -> None:
        self.cases = cases
        self._runner = runner
        self._plans: dict[_Plan, bool] = {}  # whether it is on a tape
        self._tapes: list[tuple[Tape, list[int]]] = []

    def solve(self, stage: str, requests: Iterable[tuple[int, Mapping[str, float]]]) -> dict[int, float]:
        """The optimum of each case that has one, in microseconds, under the constants beside it. Its plan is kept."""
        tasks = [(number, partial(_optimum, self.cases[number], constants)) for number, constants in requests]
        times = {}
        for (number, _), answer in zip(tasks, self._runner.run(stage, None, tasks), strict=True):
            if found := json.loads(answer):
                times[number], branch, fields = found
                self._plans.setdefault(_Plan(number, branch, tuple(fields.items())), False)
        return times

    def prepare(self, numbers: Collection[int]) -> None:
        """Let `estimate` use every plan that has been kept for these cases."""
        fresh = [plan for plan, is_taped in self._plans.items() if not is_taped and plan.case in numbers]
        self._plans |= dict.fromkeys(fresh, True)
        for first in range(0, len(fresh), _PLANS_PER_TAPE):
            plans = fresh[first : first + _PLANS_PER_TAPE]
            self._tapes.append((self._tape(plans), [plan.case for plan in plans]))

    def estimate(self, points: Floats) -> Floats:
        """Each case's best prepared plan's time, at each column of `points`, which has a row for each constant."""
        best = np.full((len(self.cases), points.shape[1]), np.inf)
        for tape, numbers in self._tapes:
            np.minimum.at(best, numbers, tape(points))
        return best

    def _tape(self, plans: Sequence[_Plan]) -> Tape:
        graph = Graph(symbolic=True)
        leaves: dict[str, Any] = {name: graph.leaf(name) for name in CONSTANTS}
        chips = {chip: replace(chip, **leaves) for chip in {self.cases[plan.case].chip for plan in plans}}
        times: list[Term] = []
        for plan in plans:
            case = self.cases[plan.case]
            models = case.problem.models(chips[case.chip], dict(plan.fields))
            cycles: Any = next(model.cost for model in models if model.name == plan.branch and not model.ruled_out)
            times.append(cycles / case.chip.clock_mhz)
        return Tape(times, CONSTANTS)


def _optimum(case: Case, constants: Mapping[str, float]) -> bytes:
    """The time, branch and plan as JSON, or null. The prover alone gives `solve`'s cost without CP-SAT's time."""
    chip = case.chip.with_parameters(constants)
    models = case.problem.models(chip, dict(case.pins))
    prover = Prover(models)
    prover.presearch()
    prover.close()
    if (best := prover.best) is None:
        return b"null"
    model = models[best.branch]
    return json.dumps([chip.microseconds(best.cost), model.name, model.plan_at(best.point)]).encode()
