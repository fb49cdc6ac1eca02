"""Branch and bound on intervals, over all the branches of a problem."""

from collections.abc import Sequence
from math import inf
from time import monotonic
from typing import NamedTuple

import numpy as np

from opt_model.algebra import Model, Point
from opt_model.algebra.boxes import hull
from opt_model.algebra.intervals import Span
from opt_model.proof.tree import Boxes, Tree, joined

# A pass has a fixed cost of about a thousand boxes, so smaller ones are filled up by halving several times.
PASS_BOXES = 768
MAX_PASS_BOXES = 4096
BEAM_BOXES = 24


class Incumbent(NamedTuple):
    cost: int
    branch: int
    point: Point


class Prover:
    """Keeps, for each branch, the boxes that could still hold a better point than the best one known."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.trees = [Tree(model) for model in models]
        self.best: Incumbent | None = None
        self._open = [[] if tree.model.ruled_out else [tree.root()] for tree in self.trees]
        self._tied: list[list[Boxes]] = [[] for _ in models]  # closed, but may hold a point as good as the best

    @property
    def cutoff(self) -> float:
        return inf if self.best is None else self.best.cost

    def presearch(self, deadline: float = inf) -> None:
        """Follow only the boxes of lowest bound, for a cost to beat. It may find nothing."""
        for branch in self._branches():
            while (boxes := self._next(branch, BEAM_BOXES, fill=False)) and not self._late(deadline):
                if not self._refine(branch, boxes):
                    break
            else:
                self._open[branch] += [boxes] if boxes else []
            if self.best is not None:
                return

    def prune(self, deadline: float = inf, passes: float = inf) -> bool:
        """Close open boxes, for at most `passes` a branch. Returns whether none is left.

        The deadline waits for a first legal point, so that there is always a plan to give.
        """
        for branch in self._branches():
            done = 0
            while done < passes and not self._late(deadline) and (boxes := self._next(branch, MAX_PASS_BOXES // 2)):
                self._refine(branch, boxes)
                done += 1
        return self.lower_bound() >= self.cutoff

    def domains(self, branch: int, at_most: float) -> dict[str, Span] | None:
        """Ranges that hold each of the branch's points that cost `at_most` the cutoff; None if it has none."""
        parts = [boxes.below(at_most + 1) for boxes in self._open[branch] + self._tied[branch]]
        if not any(boxes.size for boxes in parts):
            return None
        return hull(self.trees[branch].leaves, joined(parts).ends)

    def lower_bound(self) -> float:
        return min([self.cutoff, *(int(boxes.bounds.min()) for stack in self._open for boxes in stack)])

    def _late(self, deadline: float) -> bool:
        return self.best is not None and monotonic() > deadline

    def _branches(self) -> list[int]:
        return sorted(range(len(self.trees)), key=lambda branch: self.trees[branch].root_bound)

    def _next(self, branch: int, most: int, fill: bool = True) -> Boxes | None:
        """The lowest of the newest open boxes. Going depth first keeps the stack short."""
        stack, parts = self._open[branch], list[Boxes]()
        while stack and sum(boxes.size for boxes in parts) < (most if fill else 1):
            if (boxes := self._still_open(branch, stack.pop())).size:
                parts.append(boxes)
        if not parts:
            return None
        boxes = joined(parts)
        if boxes.size <= most:
            return boxes
        order = np.argsort(boxes.bounds, kind="stable")
        stack.append(boxes.take(order[most:]))
        return boxes.take(order[:most])

    def _refine(self, branch: int, boxes: Boxes) -> bool:
        """One pass. Returns whether it left any box open."""
        tree = self.trees[branch]
        found, points = tree.refine(boxes, PASS_BOXES)
        if len(points):
            cheapest = points[found.bounds[points].argmin()]
            if found.bounds[cheapest] < self.cutoff:
                self.best = Incumbent(int(found.bounds[cheapest]), branch, tree.point_of(found.ends[cheapest]))
        if (found := self._still_open(branch, found)).size:
            self._open[branch].append(found)
        return found.size > 0

    def _still_open(self, branch: int, boxes: Boxes) -> Boxes:
        if self.best is None:
            return boxes
        if len(tied := np.flatnonzero(boxes.bounds == self.best.cost)):
            self._tied[branch].append(boxes.take(tied))
        return boxes.below(self.best.cost)
