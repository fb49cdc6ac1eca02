"""Fit, solve again, and repeat; then the same without each fifth of the shapes, to find the error."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, product
from statistics import median

import numpy as np

from opt_model.calibration.fitting import Fit, Mask, Ranges
from opt_model.calibration.measurements import Measurement, Readings, chip_of
from opt_model.calibration.outcome import Calibration, Prediction, held_out_errors
from opt_model.calibration.predictions import CONSTANTS, Case, Predictor
from opt_model.calibration.tape import Floats
from opt_model.errors import InputError, whole
from opt_model.hardware import PARAMETERS, Chip
from opt_model.hardware.catalogue import nearest_soc
from opt_model.workloads.runner import Runner

FOLDS = 5
MIN_SHAPES = 8
FIT_CALLS = 300
_JITTERS = (0.15, 0.12, 0.08, 0.04)  # for each round of solves, as a share of each constant's range
_CASES_PER_JITTER = 10
_SWEEP_POWER = 0.55  # a kind of timing weighs as this power of its number of calls
_UNTUNED_WEIGHT = 0.2  # such a row shows what a poor tiling costs, but its kernel may be poor in other ways too


def calibrate(
    readings: Readings, chip: Chip, cores: int | None = None, fit_calls: int = FIT_CALLS, runner: Runner | None = None
) -> Calibration:
    """Fit `chip`'s effective constants. `cores` is for the rows that do not give theirs.

    A call that is fitted to is solved six times. Beyond `fit_calls` different ones, the rest only test the fit.
    """
    whole("fit_calls", fit_calls, 4 * MIN_SHAPES)
    skipped = list(readings.skipped)
    placed = _placed(readings.usable, chip, cores, skipped)
    _require_enough(list(placed), skipped)
    study = _Study(placed, chip, skipped, runner or Runner())
    _require_enough(study.rows, skipped)

    sample = study.sample(fit_calls)
    study.explore(sample)
    before, held_out = np.empty(len(study.rows)), np.empty(len(study.rows))
    for fold in range(FOLDS):
        hidden = study.folds == fold
        before[hidden] = (study.first_us + study.on_host * study.first_offset(~hidden))[hidden]
        held_out[hidden] = study.solved(f"testing {fold + 1}/{FOLDS}", *study.fitted(sample & ~hidden), hidden)
    constants, offset_us = study.fitted(sample)

    predictions = list(map(Prediction, study.rows, before.tolist(), held_out.tolist(), study.folds.tolist()))
    return Calibration(
        start=chip,
        chip=replace(chip.with_parameters(constants), errors=held_out_errors(predictions), edited=False),
        host_offset_us=round(offset_us, 2) if study.on_host.any() else None,
        fitted_rows=int(sample.sum()),
        predictions=predictions,
        skipped=skipped,
    )


def _placed(
    rows: Sequence[Measurement], chip: Chip, cores: int | None, skipped: list[tuple[str, str]]
) -> dict[Measurement, Case]:
    """Each row with what is solved for it, in an order that does not depend on the file's."""
    base_soc, placed = nearest_soc(chip).name, {}
    for row in rows:
        try:
            if not row.tuned and not {"base_m", "base_n", "block_m", "block_n"} & dict(row.pins).keys():
                raise InputError("it is not tuned and gives no tile, so nothing predicts it")
            placed[row] = Case(row.problem, chip_of(row, chip, base_soc, cores), row.pins)
            row.problem.floor_cycles(placed[row].chip)
        except InputError as error:
            placed.pop(row, None)
            skipped.append((row.where, str(error)))
    over_floor = [
        row.duration_us * c.chip.clock_mhz / max(1, c.problem.floor_cycles(c.chip)) for row, c in placed.items()
    ]
    if over_floor and median(over_floor) < 0.25:
        raise InputError(
            f"most times are {1 / median(over_floor):,.0f} times shorter than the peak rates of {chip.name} allow; "
            "are they in microseconds, and from this chip?"
        )
    return dict(sorted(placed.items(), key=lambda item: (repr(item[1].problem), repr(replace(item[0], where="")))))


def _require_enough(rows: Sequence[Measurement], skipped: Sequence[tuple[str, str]]) -> None:
    shapes = len({row.shape for row in rows if row.tuned})
    if shapes < MIN_SHAPES:
        cause = f"too few usable rows: they time {shapes} different shapes, and a fit needs {MIN_SHAPES}"
        if skipped:
            reason = Counter(reason for _, reason in skipped).most_common(1)[0][0]
            where = next(where for where, why in skipped if why == reason)
            cause += f"; {len(skipped)} rows were skipped, such as {where}: {reason}"
        raise InputError(cause)


class _Study:
    """The rows that have a prediction, as arrays. The host's offset follows the constants, as the last unknown."""

    def __init__(
        self, placed: dict[Measurement, Case], chip: Chip, skipped: list[tuple[str, str]], runner: Runner
    ) -> None:
        numbers = {case: number for number, case in enumerate(dict.fromkeys(placed.values()))}
        self._start = {name: getattr(chip, name) for name in CONSTANTS}
        self._predictor = Predictor(list(numbers), runner)
        first = self._predictor.solve("starting", product(numbers.values(), [self._start]))
        self.rows = [row for row, case in placed.items() if numbers[case] in first]
        skipped += [
            (row.where, f"no plan on {case.chip.name} has its tiling")
            for row, case in placed.items()
            if numbers[case] not in first
        ]

        self._cases = np.array([numbers[placed[row]] for row in self.rows], dtype=int)
        self.first_us = np.array([first[number] for number in self._cases])
        self._measured_us = np.array([row.duration_us for row in self.rows])
        self.on_host = np.array([row.timing == "host_wall" for row in self.rows], dtype=bool)
        shapes = sorted({row.shape for row in self.rows})
        random.Random(0).shuffle(shapes)
        ranks = {shape: rank for rank, shape in enumerate(shapes)}
        self._shapes = np.array([ranks[row.shape] for row in self.rows], dtype=int)
        self.folds = self._shapes % FOLDS

    def sample(self, count: int) -> Mask:
        """The rows of `count` cases. Each fold and kind of timing gets its turn, so that a rare kind is kept whole."""
        turns: Counter[tuple[object, int]] = Counter()
        turn_of: dict[int, int] = {}
        for i in np.argsort(self._shapes, kind="stable"):
            if (case := self._cases[i]) not in turn_of:
                turns[part := (_kind(self.rows[i]), self.folds[i])] += 1
                turn_of[case] = turns[part]
        return np.isin(self._cases, sorted(turn_of, key=turn_of.__getitem__)[:count])

    def explore(self, seen: Mask) -> None:
        """Collect the plans that are optimal around the fit. They stand in for the solver, and carry no time.

        A plan balances the pipelines at the constants that it was found for, and would hold a fit there.
        """
        chance = np.random.default_rng(0)
        cases = np.unique(self._cases[seen])
        fit, ranges = self._fit(seen)
        for turn, jitter in enumerate(_JITTERS, 1):
            fit.descend()
            fit.scan()
            requests: list[tuple[int, dict[str, float]]] = []
            for some in np.array_split(chance.permutation(cases), 1 + len(cases) // _CASES_PER_JITTER):
                point = np.clip(fit.point + jitter * chance.standard_normal(len(fit.point)), 0, 1)
                values = ranges.values(point[:, None])[:-1, 0].tolist()
                requests += product(some.tolist(), [dict(zip(CONSTANTS, values, strict=True))])
            self._predictor.solve(f"fitting {turn}/{len(_JITTERS)}", requests)
            self._predictor.prepare(set(cases.tolist()))

    def fitted(self, seen: Mask) -> tuple[dict[str, float], float]:
        """The constants and the offset that the rows `seen` give, from the starting values."""
        fit, ranges = self._fit(seen)
        fit.descend()
        fit.scan()
        fit.descend()
        fit.prune(exempt=np.arange(len(fit.point)) == len(CONSTANTS))
        *values, offset_us = ranges.values(fit.point[:, None])[:, 0].tolist()
        moved = {
            name: float(f"{value:.3g}") for name, value, free in zip(CONSTANTS, values, fit.free, strict=False) if free
        }
        return self._start | moved, offset_us

    def solved(self, stage: str, constants: dict[str, float], offset_us: float, rows: Mask) -> Floats:
        times = self._predictor.solve(stage, product(dict.fromkeys(self._cases[rows].tolist()), [constants]))
        return np.array([times[self._cases[row]] + offset_us * self.on_host[row] for row in np.flatnonzero(rows)])

    def first_offset(self, seen: Mask) -> float:
        """The offset that suits the starting constants. The shorter half of the times shows it best."""
        rows = np.flatnonzero(seen & self.on_host)
        short = rows[np.argsort(self._measured_us[rows])[: (len(rows) + 1) // 2]]
        return max(0.0, float(np.median((self._measured_us - self.first_us)[short]))) if len(rows) else 0.0

    def _fit(self, seen: Mask) -> tuple[Fit, Ranges]:
        start = np.array([*self._start.values(), self.first_offset(seen)], dtype=float)
        limits = np.array([*(PARAMETERS[name].plausible for name in CONSTANTS), (0, 2 * start[-1] + 10)], dtype=float)
        ranges = Ranges(np.minimum(limits[:, 0], start), np.maximum(limits[:, 1], start))

        cases, on_host, measured_us = self._cases[seen], self.on_host[seen, None], self._measured_us[seen, None]
        self._predictor.prepare(set(cases.tolist()))

        def misfit(points: Floats) -> Floats:
            values = ranges.values(points)
            errors: Floats = np.log((self._predictor.estimate(values[:-1])[cases] + on_host * values[-1]) / measured_us)
            return errors

        weights = _weights(self.rows, self._cases.tolist(), seen)
        return Fit(misfit, weights, self._shapes[seen].tolist(), np.clip(ranges.shares(start), 0, 1)), ranges


def _kind(row: Measurement) -> tuple[str, str]:
    return row.problem.operator, row.timing


def _weights(rows: Sequence[Measurement], cases: Sequence[int], seen: Mask) -> Floats:
    """Repeats of one call share a weight, and a long sweep does not drown a few times of another kind."""
    keys = [(_kind(row), row.tuned, case) for row, case in zip(rows, cases, strict=True)]
    used = list(compress(keys, seen))
    repeats = Counter(used)
    in_all, in_use = (Counter(kind for kind, _, _ in set(each)) for each in (keys, used))
    shares = {kind: in_all[kind] ** _SWEEP_POWER / count for kind, count in in_use.items()}
    return np.array([shares[key[0]] * (1 if key[1] else _UNTUNED_WEIGHT) / repeats[key] for key in used])
