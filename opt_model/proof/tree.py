"""One model's proof tree: its domain, halved again and again, with a lower bound on the cost in every box."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opt_model.algebra import Model, Point, both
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
        return self.take((self.bounds < cost).nonzero()[0])

    def merged(self) -> "Boxes":
        """One box around them all, which is no leaf."""
        count = self.ends.shape[1] // 2
        ends = np.concatenate([self.ends[:, :count].min(axis=0), self.ends[:, count:].max(axis=0)])
        return Boxes(ends[None], np.array([-1]), self.bounds.min(keepdims=True))


def joined(parts: list[Boxes]) -> Boxes:
    return parts[0] if len(parts) == 1 else Boxes(*map(np.concatenate, zip(*parts, strict=True)))


def halved(ends: Ints, chosen: NDArray[np.signedinteger]) -> Ints:
    """Each box's lower half and then its upper half, along its chosen variable."""
    count = ends.shape[1] // 2
    ends = ends.repeat(2, axis=0)
    cells, lower_end = ends.reshape(-1), np.arange(0, ends.size, 4 * count) + chosen
    upper_end = lower_end + count
    cells[upper_end] = middle = (cells.take(lower_end) + cells.take(upper_end)) >> 1
    cells[upper_end + count] = middle + 1
    return ends


class Tree:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.leaves = [variable.leaf for variable in model.variables]
        self.root_bound = span_of(model.cost)[0]
        self.size = 1
        self._splits: list[tuple[NDArray[np.int32], NDArray[np.int8]]] = []  # each round's boxes and variables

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
            scores = (ends[:, count:] - ends[:, :count]) * self._weights
            chosen = scores.argmax(axis=1)
            if not (widest := scores.reshape(-1).take(np.arange(0, scores.size, count) + chosen)).all():
                points.append((ends[widest == 0], ids[widest == 0]))
                ends, ids, chosen = ends[widest > 0], ids[widest > 0], chosen[widest > 0]
            self._splits.append((ids.astype(np.int32), chosen.astype(np.int8)))
            ends, ids = halved(ends, chosen), np.arange(self.size, self.size + 2 * len(ids))
            self.size += len(ids)
            if 3 * len(ids) > 2 * wanted:
                break
        if points:
            ends, ids = map(np.concatenate, zip((ends, ids), *points, strict=True))
        bounds, possible = self._program(ends)
        found = Boxes(ends, ids, bounds).take(possible.nonzero()[0])
        return found, ((found.ends[:, count:] - found.ends[:, :count]) @ self._weights == 0).nonzero()[0]

    def weigh_at(self, point: Point) -> None:
        """Reorder the variables of weight 1 or less by how much each alone loosens the bound at a good point.

        Halving a variable that hardly matters only doubles the work that is left for the others.
        """
        free = np.flatnonzero([0 < weight <= 1 for weight in self._weights])
        if len(free) < 2:
            return
        (whole,), count, rows = self.root().ends, len(self.leaves), np.arange(len(free))
        probes = np.array([[point[leaf.name] for leaf in self.leaves] * 2] * (len(free) + 1))
        probes[rows, free], probes[rows, count + free] = whole[free], whole[count + free]
        bounds, _ = self._program(probes)
        per_step = ((bounds[-1] - bounds[:-1]).astype(float) + 0.5) / (whole[count + free] - whole[free])
        self._weights[free] = per_step / per_step.max()

    def point_of(self, ends: Ints) -> dict[str, int]:
        """The box's first point in the search order."""
        count = len(self.leaves)
        return {v.leaf.name: int(ends[i + count * v.large_first]) for i, v in enumerate(self.model.variables)}

    def level_order(self, cutoff: float) -> NDArray[np.int8]:
        """For each node, level by level, the variable that it halves, or -1 for a leaf.

        The search halves several times between bounds, so the tree is cut back here to where boxes first close.
        """
        variables, first_child, size = np.full(self.size, -1, np.int8), np.zeros(self.size, np.int32), 1
        for split, chosen in self._splits:
            variables[split] = chosen
            first_child[split] = np.arange(size, size + 2 * len(split), 2)
            size += 2 * len(split)
        ends, ids, _ = self.root()
        levels = [variables[ids]]
        while (levels[-1] >= 0).any():
            bounds, possible = self._program(ends)
            levels[-1][(bounds >= cutoff) | (possible == 0)] = -1
            parents = np.flatnonzero(levels[-1] >= 0)
            ends, ids = halved(ends[parents], levels[-1][parents]), (first_child[ids[parents], None] + (0, 1)).ravel()
            levels.append(variables[ids])
        return np.concatenate(levels)

    @cached_property
    def _program(self) -> BoxProgram:
        possible = both(1, *(constraint.holds for constraint in self.model.constraints))
        return BoxProgram(self.leaves, [(self.model.cost, LOWER), (possible, UPPER)])

    @cached_property
    def _weights(self) -> NDArray[np.float64]:
        """Zero for a variable that neither the cost nor a constraint reads: halving it would prove nothing."""
        read = set(self._program.nodes)
        return np.array([variable.weight * (variable.leaf in read) for variable in self.model.variables], float)
