"""Where a layout fits, over a grid of two sizes, and which rule ends each row and column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opt_model.algebra import Graph, Term, evaluate
from opt_model.layouts.allocation import Allocation, Rule

Flags = NDArray[np.bool_]
LayOut = Callable[[Mapping[str, Term]], Allocation]


class Axis(NamedTuple):
    name: str
    values: Sequence[int]  # ascending
    unaligned: Sequence[int]  # the same range, without the step


class Edge(NamedTuple):
    """How far one size can grow while the other stays at `at`."""

    at: int
    largest: int | None  # None if nothing fits
    limited_by: tuple[str, ...]  # the rules that the next size breaks; empty at the end of the grid
    by_rule: Mapping[str, int]  # the largest that each rule allows alone, before alignment; 0 for none


@dataclass(frozen=True)
class Region:
    axes: tuple[Axis, Axis]
    rules: tuple[Rule, ...]  # over leaves that are named as the axes are

    @classmethod
    def of(cls, lay_out: LayOut, axes: tuple[Axis, Axis]) -> "Region":
        graph = Graph()
        leaves = {axis.name: graph.leaf(axis.name, (axis.unaligned[0], axis.unaligned[-1])) for axis in axes}
        return cls(axes, tuple(rule for rule in lay_out(leaves).rules if rule.holds != 1))

    def holds_at(self, first: Sequence[int], second: Sequence[int]) -> Flags:
        """Indexed by rule, first size and second size."""
        leaves = {self.axes[0].name: np.array(first)[:, None], self.axes[1].name: np.array(second)[None, :]}
        flags = np.empty((len(self.rules), len(first), len(second)), bool)
        for plane, values in zip(flags, evaluate([rule.holds for rule in self.rules], leaves), strict=True):
            plane[:] = values
        return flags

    @cached_property
    def holds(self) -> Flags:
        return self.holds_at(self.axes[0].values, self.axes[1].values)

    @cached_property
    def fits(self) -> Flags:
        return np.asarray(self.holds.all(axis=0))

    @property
    def feasible(self) -> list[tuple[int, int]]:
        return self.points(self.fits)

    @property
    def broken_rules(self) -> list[Rule]:
        """The rules that some point of the grid breaks."""
        return [rule for rule, plane in zip(self.rules, self.holds, strict=True) if not plane.all()]

    @property
    def blocking_rules(self) -> list[Rule]:
        """If nothing fits: the rules that fail at the smallest point among those that break the fewest."""
        nearest = np.unravel_index(self.holds.sum(axis=0).argmax(), self.fits.shape)
        return [rule for rule, plane in zip(self.rules, self.holds, strict=True) if not plane[nearest]]

    def points(self, chosen: Flags) -> list[tuple[int, int]]:
        return [(self.axes[0].values[i], self.axes[1].values[j]) for i, j in np.argwhere(chosen).tolist()]

    def edges(self, direction: int) -> list[Edge]:
        """For each value of the other axis, how far the axis numbered `direction` can grow."""
        axis, other = self.axes[direction], self.axes[1 - direction]
        if direction == 0:
            coarse, fine = self.holds.swapaxes(1, 2), self.holds_at(axis.unaligned, other.values).swapaxes(1, 2)
        else:
            coarse, fine = self.holds, self.holds_at(other.values, axis.unaligned)
        reach = (fine * np.array(axis.unaligned)).max(axis=2).T.tolist()
        edges = []
        for j, at in enumerate(other.values):
            beyond = max(np.flatnonzero(coarse[:, j].all(axis=0)).tolist(), default=-1) + 1
            failing = [not row[beyond : beyond + 1].all() for row in coarse[:, j]]
            names = tuple(rule.name for rule, fails in zip(self.rules, failing, strict=True) if fails)
            ends = zip(self.rules, reach[j], strict=True)
            by_rule = {rule.name: end for rule, end in ends if end < axis.unaligned[-1]}
            edges.append(Edge(at, axis.values[beyond - 1] if beyond else None, names, by_rule))
        return edges

    def nearest(self, wanted: Mapping[str, int], count: int = 3) -> tuple[dict[str, int], ...]:
        """Sizes that fit and differ from those `wanted` by the smallest factors, none of them behind another."""
        columns = [i for i, axis in enumerate(self.axes) if axis.name in wanted]
        names = [self.axes[i].name for i in columns]
        origin = [wanted[name] for name in names]
        candidates = np.unique(np.array(self.feasible, int).reshape(-1, 2)[:, columns], axis=0)
        distances = np.abs(np.log(np.maximum(candidates, 0.5) / np.maximum(origin, 0.5))).sum(axis=1).round(9)
        found: list[list[int]] = []
        for point in candidates[np.argsort(distances, kind="stable")].tolist():
            if len(found) < count and not any(_behind(point, other, origin) for other in found):
                found.append(point)
        return tuple(dict(zip(names, point, strict=True)) for point in found)

    def to_dict(self) -> dict[str, Any]:
        limits = {
            axis.name: [
                {other.name: at, "largest": largest, "limited_by": list(names), "largest_by_constraint": by_rule}
                for at, largest, names, by_rule in self.edges(direction)
            ]
            for direction, (axis, other) in enumerate((self.axes, self.axes[::-1]))
        }
        return {
            "axes": [axis.name for axis in self.axes],
            "feasible": [list(point) for point in self.feasible],
            "limits": limits,
            "constraints": [{"name": rule.name, "kind": rule.kind, "rule": rule.text} for rule in self.broken_rules],
        }


def _behind(point: Sequence[int], other: Sequence[int], origin: Sequence[int]) -> bool:
    """Whether `other` lies on the way from `origin` to `point`."""
    return all(
        min(start, end) <= between <= max(start, end) for end, between, start in zip(point, other, origin, strict=True)
    )
