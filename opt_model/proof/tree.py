"""One model's proof tree: its domain, halved again and again, with a lower bound on the cost in every box."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from opt_model.algebra import Model, both
from opt_model.algebra.boxes import LOWER, UPPER, BoxProgram, Ints
from opt_model.algebra.expr import span_of


class Boxes(NamedTuple):
    """Leaves of a tree in which no constraint is known to fail."""

    ends: Ints  # a row for each box: the lower ends of the variables, then their upper ends
    ids: Ints
    bounds: Ints  # no point of the box costs less

    @property
    def size(self) -> int:
        return len(self.ids)

    def take(self, indices: Ints) -> "Boxes":
        return Boxes(self.ends.take(indices, axis=0), self.ids.take(indices), self.bounds.take(indices))

    def below(self, cost: float) -> "Boxes":
        return self.take(np.flatnonzero(self.bounds < cost))


def joined(parts: list[Boxes]) -> Boxes:
    return parts[0] if len(parts) == 1 else Boxes(*map(np.concatenate, zip(*parts, strict=True)))


class Tree:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.leaves = [variable.leaf for variable in model.variables]
        self.root_bound = span_of(model.cost)[0]
        self.size = 1
        self.splits: list[tuple[Ints, Ints]] = []  # the boxes halved in one round, and each one's variable

    def root(self) -> Boxes:
        ends = [[leaf.span[end] for end in (LOWER, UPPER) for leaf in self.leaves]]
        return Boxes(np.array(ends, np.int64), np.zeros(1, np.int64), np.array([self.root_bound]))

    def refine(self, boxes: Boxes, wanted: int) -> tuple[Boxes, Ints]:
        """Halve the boxes until there are about `wanted`, and bound them.

        Returns those that may hold a legal point, and the indices of the single points among them, whose bounds
        are exact costs.
        """
        ends, ids, count = boxes.ends, boxes.ids, len(self.leaves)
        points: list[tuple[Ints, Ints]] = []
        while len(ids) and count:
            widths = ends[:, count:] - ends[:, :count]
            scores = widths * self._weights
            chosen = scores.argmax(axis=1)
            rows = np.arange(len(ids))
            splittable = scores[rows, chosen] > 0
            if not splittable.all():
                points.append((ends[~splittable], ids[~splittable]))
                ends, ids, chosen, rows = (
                    ends[splittable],
                    ids[splittable],
                    chosen[splittable],
                    rows[: splittable.sum()],
                )
            self.splits.append((ids, chosen))
            ends, ids = np.repeat(ends, 2, axis=0), np.arange(self.size, self.size + 2 * len(ids))
            self.size += len(ids)
            cells, lower_end = ends.reshape(-1), rows * (4 * count) + chosen
            middle = (cells.take(lower_end) + cells.take(lower_end + count)) >> 1
            cells[lower_end + count] = middle
            cells[lower_end + 2 * count] = middle + 1
            if 3 * len(ids) > 2 * wanted:
                break
        if points:
            ends, ids = map(np.concatenate, zip((ends, ids), *points, strict=True))
        bounds, possible = self._program(ends)
        found = Boxes(ends, ids, bounds).take(np.flatnonzero(possible))
        return found, np.flatnonzero((found.ends[:, count:] - found.ends[:, :count]) @ self._used == 0)

    def point_of(self, ends: Ints) -> dict[str, int]:
        """The box's first point in the search order."""
        count = len(self.leaves)
        return {v.leaf.name: int(ends[i + count * v.large_first]) for i, v in enumerate(self.model.variables)}

    def level_order(self) -> Ints:
        """For each node, level by level, the variable that it halves, or -1 for a leaf."""
        variables, first_child, size = np.full(self.size, -1), np.zeros(self.size, np.int64), 1
        for ids, chosen in self.splits:
            variables[ids] = chosen
            first_child[ids] = np.arange(size, size + 2 * len(ids), 2)
            size += 2 * len(ids)
        levels = [np.zeros(1, np.int64)]
        while len(parents := levels[-1][variables[levels[-1]] >= 0]):
            levels.append((first_child[parents, None] + (0, 1)).reshape(-1))
        return variables[np.concatenate(levels)]

    @cached_property
    def _program(self) -> BoxProgram:
        possible = both(1, *(constraint.holds for constraint in self.model.constraints))
        return BoxProgram(self.leaves, [(self.model.cost, LOWER), (possible, UPPER)])

    @cached_property
    def _used(self) -> Ints:
        """Halving a variable that neither the cost nor a constraint reads would prove nothing."""
        read = set(self._program.nodes)
        return np.array([leaf in read for leaf in self.leaves], np.int64)

    @cached_property
    def _weights(self) -> np.ndarray:
        return self._used * np.array([variable.weight for variable in self.model.variables], float)
