"""`fit`: the best values of a layout's variables, with their proof, their region and the reasons for each "no"."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, cast

from opt_model.algebra import Term
from opt_model.hardware import Chip
from opt_model.layouts.advice import Advice, smallest_change
from opt_model.layouts.allocation import Allocation
from opt_model.layouts.fit import Fit
from opt_model.layouts.layout import Layout
from opt_model.layouts.region import Axis, Region
from opt_model.result import Result, Violation
from opt_model.solving import solve

MAX_AXIS_VALUES = 512  # a longer range is mapped at this many values
DEFAULT_SECONDS = 10  # a user's formulas can make any hard problem, so the proof has an end
_NO_AXIS = Axis("", [1], [1])


@dataclass(frozen=True)
class Fitted:
    problem: Fit
    result: Result  # its cycles are minus the quantity, and it saves the certificate
    values: Mapping[str, int]  # the best; if none fit, the pins and each other variable's least
    allocation: Allocation  # at `values`
    ranges: Mapping[str, Sequence[int]]
    region: Region | None  # over the first two variables, with the others at `values`
    next_steps: Mapping[str, tuple[int, tuple[Violation, ...]]]  # each variable's next value, and what that breaks
    advice: Advice | None

    @property
    def quantity(self) -> int | None:
        return None if self.result.cycles is None else -self.result.cycles

    @property
    def upper_bound(self) -> int | None:
        return None if self.result.lower_bound_cycles is None else -self.result.lower_bound_cycles

    @property
    def region_is_whole(self) -> bool:
        """False if a long range was thinned."""
        return all(len(values) <= MAX_AXIS_VALUES for values in list(self.ranges.values())[:2])

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        result = self.result
        answer: dict[str, Any] = {
            "status": result.status,
            "problem": self.problem.to_dict(),
            "chip": result.chip.name,
            "fixed": dict(result.pins),
            "maximise": self.problem.quantity,
            "values": None if result.plan is None else dict(self.values),
            "quantity": self.quantity,
            "upper_bound": self.upper_bound,
            "buffers": {name: asdict(buffer) for name, buffer in result.buffers.items()},
            "next": {
                name: {"value": value, "conflict": [each.to_dict() for each in broken]}
                for name, (value, broken) in self.next_steps.items()
            },
            "region": self._region_dict(),
        }
        if result.plan is None:
            answer["conflict"] = [each.to_dict() for each in result.conflict]
        if result.top:
            answer["top"] = [{"values": asdict(each.plan), "quantity": -(each.cycles or 0)} for each in result.top]
        return answer | (self.advice.to_dict() if self.advice else {})

    def _region_dict(self) -> dict[str, Any] | None:
        if self.region is None:
            return None
        found: dict[str, Any] = self.region.to_dict() | {"whole": self.region_is_whole}
        if len(self.ranges) > 1:
            return found
        (name,) = self.ranges
        edge = {key: value for key, value in found["limits"][name][0].items() if key}
        return found | {
            "axes": [name],
            "feasible": [point[:1] for point in found["feasible"]],
            "limits": {name: [edge]},
        }


def fit(
    layout: str | os.PathLike[str] | Layout,
    chip: Chip | str | None = None,
    *,
    params: Mapping[str, object] | None = None,
    fix: Mapping[str, object] | None = None,
    top: int | None = None,
    time_limit: float | None = None,
) -> Fitted:
    """Maximise a layout's quantity. `params` set its parameters, and `fix` pins its variables."""
    problem = Fit.of(layout, params)
    result = solve(problem, chip, fix=fix, top=top, time_limit=DEFAULT_SECONDS if time_limit is None else time_limit)
    ranges = problem.ranges(result.chip)
    least = {name: int(result.pins.get(name, values[0])) for name, values in ranges.items()}
    values: dict[str, int] = least if result.plan is None else asdict(result.plan)

    def lay_out(changes: Mapping[str, Term]) -> Allocation:
        return problem.lay_out(result.chip, {**values, **changes})[0]

    axes = [_axis(name, ranges[name], values[name]) for name in list(ranges)[:2]]
    region = Region.of(lay_out, (axes[0], axes[1] if axes[1:] else _NO_AXIS)) if axes else None
    allocation, steps, advice = lay_out({}), {}, None
    if result.plan is None:
        nearest = tuple(values | each for each in region.nearest(values)) if region else ()
        in_range = all(values[name] in ranges[name] for name in ranges)
        advice = Advice(nearest, smallest_change(problem.layout, allocation) if in_range else None)
    else:
        for name, choices in ranges.items():
            for value in choices[choices.index(values[name]) + 1 :][:1]:
                steps[name] = value, _broken(lay_out({name: value}))
    return Fitted(problem, result, values, allocation, ranges, region, steps, advice)


def _axis(name: str, values: Sequence[int], marked: int) -> Axis:
    if len(values) > MAX_AXIS_VALUES:
        kept = {*values[:: -(-len(values) // MAX_AXIS_VALUES)], values[-1]}
        values = sorted(kept | {marked} if marked in values else kept)
    is_short = values[-1] - values[0] < 4 * MAX_AXIS_VALUES
    return Axis(name, values, range(values[0], values[-1] + 1) if is_short else values)


def _broken(allocation: Allocation) -> tuple[Violation, ...]:
    violations = []
    for rule in (rule for rule in allocation.rules if rule.holds == 0):
        over_bytes = None if rule.used is None else cast(int, rule.used - rule.capacity)
        message = rule.text if over_bytes is None else f"{rule.text} is over by {over_bytes:,} B"
        violations.append(Violation(rule.name, message, over_bytes))
    return tuple(violations)
